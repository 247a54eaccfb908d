"""Where a user's jobs may run, and how much of the machine they may reach."""

from dataclasses import replace

from corral.model.cluster import Queue
from corral.model.errors import Forbidden, quoted
from corral.model.pods import Backing
from corral.model.spec import JobSpec, Role
from corral.service.callers import Caller
from corral.service.site import Site


def may_submit(caller: Caller, queue: Queue) -> bool:
    return caller.admin or queue.members is None or caller.is_among(queue.members)


def queue_for(caller: Caller, site: Site, name: str | None) -> Queue:
    """One who is no member of the default queue, but of a single other, gets that."""
    name = None if site.means_default(name) else name
    if may_submit(caller, queue := site.queue(name)):
        return queue
    own = [one for one in site.queues.values() if may_submit(caller, one)]
    if name is None and len(own) == 1:
        return own[0]
    advice = f"You may use: {', '.join(one.name for one in own)}." if own else "Ask an admin to add you to one."
    raise Forbidden(f"You are no member of queue {queue.name}. {advice}")


def confined(spec: JobSpec, user: str) -> JobSpec:
    """The job of a user without a Unix account: in containers, and with no path of the machine."""
    for role in spec.roles:
        if reach := _reach(role):
            raise Forbidden(
                f"User {user} has no Unix account on the server, so {reach}. "
                f"An admin can give them one: corral user set {user} --account NAME"
            )
    return replace(spec, roles=tuple(replace(role, mount_folder=False) for role in spec.roles))


def _reach(role: Role) -> str | None:
    if not role.image:
        return "their jobs need an image (--image)"
    if role.mounts:
        return f"their jobs cannot have the mount {quoted(role.mounts[0])}, only volumes"
    if role.pod and (shelf := next((one for one in role.pod.shelves if one.backing is Backing.HOST), None)):
        return f"their pods cannot have the hostPath {quoted(shelf.source)}, only claims"
    if role.input or role.output or role.errors:
        return "their jobs cannot read or write a file of the machine as input or output"
    return None
