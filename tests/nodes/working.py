"""Nodes that really run their pods, as unprivileged processes. This is no kubelet, and it sets no limits.

An image with "busybox" in its name has busybox alone, and any other has this machine's /usr. One with "missing" in its
name cannot be pulled, and one with "private" needs a pull secret with `supplies.LOGIN`. Every container runs as root
of a user namespace, whatever its security context says. Pods reach each other and nothing else.
"""

from tests.nodes import statuses
from tests.nodes.api import path
from tests.nodes.paper import PaperNodes
from tests.nodes.pods import Pod
from tests.nodes.sandboxes import Ground, make_folder
from tests.nodes.streams import Streams
from tests.nodes.supplies import hostname

# With these the API server passes a WebSocket on as it is, where it would translate to SPDY.
API_FLAGS = {"feature-gates": "TranslateStreamCloseWebsocketRequests=false,PortForwardWebsockets=false"}


class WorkingNodes(PaperNodes):
    def __init__(self, plane):
        self.ground, self._certificate, self._living, self._services = Ground(), plane.certificate, {}, {}
        super().__init__(plane)

    def claim_folder(self, namespace, name):
        claim = self.api.wait(self.api.call("GET", path("persistentvolumeclaims", namespace, name)))
        return make_folder(self.ground.root / "claims" / claim["metadata"]["uid"])

    def oom_kill(self, pod):
        def kill(living):
            living.reason = "OOMKilled"
            living.kill()

        self._act_on(pod, kill)

    def evict(self, pod, message=statuses.EVICTED):
        self._act_on(pod, lambda living: living.fail("Evicted", message, grace=0))

    def publish_names(self):
        """Each pod's /etc/hosts stands in for the cluster's DNS."""
        pods = [pod for pod in self._living.values() if pod.sandbox]
        for pod in pods:
            lines = ["127.0.0.1 localhost", f"{pod.address} {hostname(pod.object)}"]
            for service in self._services.values():
                if service["metadata"]["namespace"] == pod.object["metadata"]["namespace"]:
                    lines += (f"{peer.address} {name}" for peer in pods for name in _names(service, peer))
            with pod.hosts.open("r+") as file:  # it is mounted, and must never be seen empty
                file.write("\n".join(lines).ljust(pod.hosts.stat().st_size - 1) + "\n")

    async def _open(self):
        await self.ground.ready()
        self._streams = Streams(self._named, self.api.spawn)
        self.port = await self._streams.open(0, self._certificate)
        await self.api.watch("services", self._service_changed)
        await super()._open()

    async def _close(self):
        await self._streams.close()
        await super()._close()
        await self.ground.close()

    def _attend(self, pod, before, gone):
        if (uid := pod["metadata"]["uid"]) not in self._living:
            if gone:
                return
            self._living[uid] = Pod(self, pod, next(self._addresses))
            self.api.spawn(self._living[uid].live()).add_done_callback(lambda _: self._living.pop(uid))
        self._living[uid].update(pod, gone)

    def _service_changed(self, service, gone):
        self._services[service["metadata"]["uid"]] = service
        if gone:
            del self._services[service["metadata"]["uid"]]
        self.publish_names()

    def _named(self, namespace, name):
        for uid, pod in self._pods.items():
            if (pod["metadata"]["namespace"], pod["metadata"]["name"]) == (namespace, name):
                return self._living.get(uid)
        return None

    def _act_on(self, pod, action):
        async def act(uid):
            action(self._living[uid])

        self.api.wait(act(self._find(pod)["metadata"]["uid"]))


def _names(service, pod):
    spec, about, name = service["spec"], pod.object["metadata"], service["metadata"]["name"]
    selects = spec.get("selector") and spec["selector"].items() <= about.get("labels", {}).items()
    ready = all("running" in pod.states[one["name"]] for one in pod.object["spec"]["containers"])
    if not selects or spec.get("clusterIP") != "None" or about["namespace"] != service["metadata"]["namespace"]:
        return []
    if not (ready or spec.get("publishNotReadyAddresses")):
        return []
    is_named = pod.object["spec"].get("hostname") and pod.object["spec"].get("subdomain") == name
    endings = ("", *(f".{about['namespace']}{rest}" for rest in ("", ".svc", ".svc.cluster.local")))
    return [
        start + ending for start in (name, *[f"{hostname(pod.object)}.{name}"] * bool(is_named)) for ending in endings
    ]
