"""An admin's calls to the API server, on an event loop in a thread of its own. It shares no code with Corral."""

import asyncio
import json
import ssl
import threading
from contextlib import suppress

import aiohttp

GROUPS = {"leases": "apis/coordination.k8s.io/v1", "jobs": "apis/batch/v1"}
GROUPS |= dict.fromkeys(("roles", "rolebindings"), "apis/rbac.authorization.k8s.io/v1")


def path(kind, namespace=None, *rest):
    return "/".join(("", GROUPS.get(kind, "api/v1"), *(("namespaces", namespace) if namespace else ()), kind, *rest))


def path_of(kind, item, *rest):
    return path(kind, item["metadata"].get("namespace"), item["metadata"]["name"], *rest)


class Api:
    def __init__(self, plane):
        self._loop, self._tasks, self._faults = asyncio.new_event_loop(), set(), []
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.wait(self._open(plane))

    def wait(self, work):
        """For the test's own thread."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(180)

    def spawn(self, work):
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(self._ended)
        return task

    async def call(self, method, where, body=None, **query):
        """None if the object is gone, or is there already. It outlasts a restart of the API server."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        options = {"params": query, "data": body and json.dumps(body), "headers": {"Content-Type": kind}}
        while True:
            with suppress(aiohttp.ClientError):
                async with self._session.request(method, where, **options) as reply:
                    if reply.status in (404, 409):
                        return None
                    if reply.ok:
                        return await reply.json()
                    text = await reply.text()
                    if "metadata.uid" in text or "being terminated" in text:
                        return None
                    assert reply.status in (429, 500, 503, 504) or "not yet ready" in text, text
            await asyncio.sleep(0.2)

    async def watch(self, kind, changed, **query):
        """From now on `changed(item, gone)` hears of every such object in the cluster."""
        known = {}

        def hear(item, gone):
            known[item["metadata"]["uid"]] = item
            if gone:
                del known[item["metadata"]["uid"]]
            changed(item, gone)

        async def relist():
            listed = await self.call("GET", path(kind), **query)
            for uid in known.keys() - {item["metadata"]["uid"] for item in listed["items"]}:
                hear(known[uid], True)
            for item in listed["items"]:
                hear(item, False)
            return {**query, "watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}

        async def follow(since):
            while True:
                with suppress(aiohttp.ClientError):
                    async with self._session.get(path(kind), params=since, read_bufsize=2**22) as reply:
                        while reply.ok and (line := await reply.content.readline()):
                            if (event := json.loads(line))["type"] != "ERROR":
                                hear(event["object"], event["type"] == "DELETED")
                await asyncio.sleep(0.2)
                since = await relist()

        self.spawn(follow(await relist()))

    async def stop_tasks(self):
        while tasks := list(self._tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def close(self):
        self.wait(self.stop_tasks())
        self.wait(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._faults:
            raise self._faults[0]

    async def _open(self, plane):
        token = json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"]
        self._session = aiohttp.ClientSession(
            plane.url,
            headers={"Authorization": f"Bearer {token}"},
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.certificate), limit=24),
            timeout=aiohttp.ClientTimeout(),
        )

    def _ended(self, task):
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            task.print_stack()
            self._faults.append(task.exception())
