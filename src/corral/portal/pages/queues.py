"""Each queue's use against its guarantee and its maximum, and the forms with which admins change it."""

from fastapi import APIRouter, Request, Response

from corral.api.gate import Calling
from corral.model.cluster import Queue
from corral.portal import queue_form
from corral.portal.amounts import KINDS, capacity
from corral.portal.edits import edited
from corral.portal.forms import Form, done
from corral.portal.frame import Portal


def add_pages(router: APIRouter, portal: Portal) -> None:
    cluster, listing = portal.services.cluster, portal.link("/queues")

    @router.get("/queues")
    async def queues_page(request: Request) -> Response:
        whole = capacity(cluster.site.nodes)
        return portal.page(request, "queues/list.html", queues=cluster.queues(), whole=whole, kinds=KINDS)

    @router.get("/queues/-/new")  # no queue's name begins with a dash
    async def new_queue_page(request: Request, caller: Calling) -> Response:
        caller.must_be_admin("create a queue")
        return portal.page(request, "queues/form.html", use=None, values=queue_form.fields_of(Queue("")))

    @router.get("/queues/{queue}")
    async def queue_page(request: Request, caller: Calling, queue: str) -> Response:
        caller.must_be_admin("change a queue")
        use, filed = cluster.queue(queue), any(one.name == queue for one in cluster.site.settings.queues)
        return portal.page(request, "queues/form.html", use=use, filed=filed, values=queue_form.fields_of(use.queue))

    @router.post("/queues")
    async def create_queue(caller: Calling, form: Form) -> Response:
        caller.must_be_admin("create a queue")
        name = form.text("name")
        await cluster.set_queue(caller, name, queue_form.keys_for(Queue(name), edited(form)), create=True)
        return done(f"Queue {name} is created.", listing)

    @router.post("/queues/{queue}")
    async def change_queue(caller: Calling, queue: str, form: Form) -> Response:
        caller.must_be_admin("change a queue")
        if not (keys := queue_form.keys_for(cluster.queue(queue).queue, edited(form))):
            return done("Nothing was changed.", listing)
        await cluster.set_queue(caller, queue, keys, create=False)
        return done(f"Queue {queue} is changed.", listing)

    @router.post("/queues/{queue}/reset")
    async def reset_queue(caller: Calling, queue: str) -> Response:
        await cluster.reset_queue(caller, queue)
        return done(f"Queue {queue} is as corral.yaml has it.", listing)

    @router.post("/queues/{queue}/delete")
    async def delete_queue(caller: Calling, queue: str) -> Response:
        await cluster.delete_queue(caller, queue)
        return done(f"Queue {queue} is deleted.", listing)
