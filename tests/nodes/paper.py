"""Nodes that exist only as objects. Nothing runs on them: the test says what becomes of each pod."""

import asyncio
import itertools

from tests.harness import free_port
from tests.nodes import statuses
from tests.nodes.api import Api, path, path_of

ENDED = ("Succeeded", "Failed")


class PaperNodes:
    """They finish off deleted pods, and bind every claim whose storage class has no "missing" in its name.

    A `pod` is an object, or a name. With `at_once="run"` every pod runs as soon as it is bound, and with "end" it
    succeeds. The API server's calls for logs and exec are refused.
    """

    def __init__(self, plane, at_once=None):
        self.api, self.names, self.port = Api(plane), set(), free_port()
        self._at_once, self._pods, self._silent, self._claims = at_once, {}, set(), set()
        self._addresses = (f"10.244.{number // 250}.{number % 250 + 2}" for number in itertools.count())
        self.api.wait(self._open())

    def add(self, *names, cpus=8, memory="64Gi", gpus=0, gpu_model="V100", labels=None, taints=(), pods=110):
        size = {"cpu": str(cpus), "memory": memory, "pods": str(pods), "ephemeral-storage": "500Gi"}
        marks = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        if gpus:
            size["nvidia.com/gpu"], marks["nvidia.com/gpu.product"] = str(gpus), gpu_model
        self.api.wait(_all(self._add(name, size, marks | (labels or {}), list(taints)) for name in names))
        return self

    def remove(self, name):
        """As an admin deletes a node: its pods stay until the control plane collects them."""
        self._silent.add(name)
        self.api.wait(self.api.call("DELETE", path("nodes", None, name)))

    def set_ready(self, name, ready):
        """False is NotReady. None is unreachable: it reports nothing more, and its deleted pods linger."""
        self.api.wait(self._set_ready(name, ready))

    def pods(self):
        return list(self._pods.copy().values())

    def run(self, pod):
        self.api.wait(self._set(self._find(pod), _run))

    def end(self, pod, code=0, reason=None, message=None, container=None):
        """`container` names an init container that ends so. `message` is what it left at `terminationMessagePath`."""
        self.api.wait(self._set(self._find(pod), lambda *facts: _end(*facts, code, reason, message, container)))

    def oom_kill(self, pod):
        self.end(pod, 137, "OOMKilled")

    def evict(self, pod, message=statuses.EVICTED):
        self.api.wait(self._set(self._find(pod), _kill, ("Evicted", message)))

    def expire(self, pod):
        self.api.wait(self._set(self._find(pod), _kill, ("DeadlineExceeded", statuses.LATE)))

    def fail_pull(self, pod):
        image = statuses.containers_of(pod := self._find(pod))[0]["image"]
        self.warn(pod, "Failed", f'Failed to pull image "{image}": {statuses.pull_failure(image)}')
        self._hold(pod, statuses.backing_off(image))

    def warn(self, pod, reason, message):
        self.api.wait(self.post_event(self._find(pod), reason, message))

    def close(self):
        self.api.wait(self._close())
        self.api.close()

    async def post_event(self, pod, reason, message):
        await self.api.call("POST", path("events", pod["metadata"]["namespace"]), statuses.event(pod, reason, message))

    async def report(self, pod, status):
        while pod["spec"]["nodeName"] in self._silent:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        change = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        await self.api.call("PATCH", path_of("pods", pod, "status"), change)

    async def let_go(self, pod):
        last = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        await self.api.call("DELETE", path_of("pods", pod), last)

    async def _open(self):
        await self.api.watch("pods", self._pod_changed, fieldSelector="spec.nodeName!=")
        await self.api.watch("persistentvolumeclaims", self._claim_changed)
        self.api.spawn(self._renew_leases())

    async def _close(self):
        await self.api.stop_tasks()
        await _all(self.api.call("DELETE", path("nodes", None, name)) for name in self.names)
        await _all(self.api.call("DELETE", path("leases", "kube-node-lease", name)) for name in self.names)
        await _all(self.let_go(pod) for pod in self.pods())

    async def _add(self, name, size, labels, taints):
        status = {
            "capacity": size,
            "allocatable": size,
            "conditions": _conditions(True),
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
        }
        node = {"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}}, "status": status}
        assert await self.api.call("POST", path("nodes"), node | {"spec": {"taints": taints}}), f"{name} exists"
        self.names.add(name)
        self._silent.discard(name)
        await self.api.call("PATCH", path("nodes", None, name), {"spec": {"taints": taints}})  # it is born not-ready

    async def _set_ready(self, name, ready):
        (self._silent.add if ready is None else self._silent.discard)(name)
        change = {"status": {"conditions": _conditions(ready)}}
        node = await self.api.call("PATCH", path("nodes", None, name, "status"), change)
        keys = {False: "node.kubernetes.io/not-ready", None: "node.kubernetes.io/unreachable"}
        taints = [one for one in node["spec"].get("taints", ()) if one["key"] not in keys.values()]
        taints += [] if ready else [{"key": keys[ready], "effect": "NoSchedule"}]
        await self.api.call("PATCH", path("nodes", None, name), {"spec": {"taints": taints}})

    async def _renew_leases(self):
        while True:
            await asyncio.sleep(15)  # the control plane gives up on a node after 50 seconds
            for name in self.names - self._silent:
                spec = {"holderIdentity": name, "renewTime": statuses.stamp().replace("Z", ".000000Z")}
                lease = {"metadata": {"name": name}, "spec": spec}
                if not await self.api.call("PATCH", path("leases", "kube-node-lease", name), lease):
                    await self.api.call("POST", path("leases", "kube-node-lease"), lease)

    def _pod_changed(self, pod, gone):
        if pod["spec"]["nodeName"] in self.names:
            before = self._pods.get(uid := pod["metadata"]["uid"])
            self._pods[uid] = pod
            if gone:
                del self._pods[uid]
            self._attend(pod, before, gone)

    def _attend(self, pod, before, gone):
        if gone:
            return
        if "deletionTimestamp" in pod["metadata"]:
            if not before or "deletionTimestamp" not in before["metadata"]:
                self.api.spawn(self._finish_off(pod))
        elif self._at_once and not before:
            self.api.spawn(self._set(pod, {"run": _run, "end": _end}[self._at_once]))

    async def _finish_off(self, pod):
        if pod["status"]["phase"] not in ENDED:
            await self._set(pod, lambda pod, states: _kill(pod, states, 143))
        await self.let_go(pod)

    def _find(self, pod):
        """As it is now."""
        if isinstance(pod, str):
            found = self.api.wait(self.api.call("GET", path("pods"), fieldSelector=f"metadata.name={pod}"))
            [pod] = (one for one in found["items"] if one["spec"].get("nodeName") in self.names)
            return pod
        return self.api.wait(self.api.call("GET", path_of("pods", pod)))

    def _hold(self, pod, state):
        self.api.wait(self._set(pod, lambda pod, states: states | {statuses.containers_of(pod)[0]["name"]: state}))

    async def _set(self, pod, change, failure=None):
        address = pod["status"].get("podIP") or next(self._addresses)
        started = pod["status"].get("startTime") or statuses.stamp()
        await self.report(pod, statuses.status(pod, change(pod, statuses.states_of(pod)), address, started, failure))

    def _claim_changed(self, claim, gone):
        name, spec = "pvc-" + claim["metadata"]["uid"], claim["spec"]
        if gone:
            self.api.spawn(self.api.call("DELETE", path("persistentvolumes", None, name)))
        elif not (name in self._claims or spec.get("volumeName") or "missing" in spec.get("storageClassName", "")):
            self._claims.add(name)
            volume = {
                "capacity": spec["resources"]["requests"],
                "claimRef": {key: claim["metadata"][key] for key in ("name", "namespace", "uid")},
                "csi": {"driver": "folders.test", "volumeHandle": name},
                **{key: spec.get(key) for key in ("accessModes", "storageClassName", "volumeMode")},
            }
            made = {"metadata": {"name": name}, "spec": volume}
            self.api.spawn(self.api.call("POST", path("persistentvolumes"), made))


async def _all(calls):
    await asyncio.gather(*calls)


def _conditions(ready):
    status, reason, message = {
        True: ("True", "KubeletReady", "kubelet is posting ready status"),
        False: ("False", "KubeletNotReady", "container runtime is down"),
        None: ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status."),
    }[ready]
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), statuses.stamp())
    return [{"type": "Ready", "status": status, "reason": reason, "message": message, **times}]


def _run(pod, states):
    mains = {one["name"] for one in pod["spec"]["containers"]}
    return {name: statuses.running() if name in mains else statuses.terminated(old, 0) for name, old in states.items()}


def _end(pod, states, code=0, reason=None, message=None, container=None):
    last, states = container or pod["spec"]["containers"][0]["name"], dict(states)
    for name, old in states.items():
        if name == last:
            states[name] = statuses.terminated(old, code, reason, message)
            if container:
                break
        elif "terminated" not in old:
            states[name] = statuses.terminated(old, 0)
    return states


def _kill(_, states, code=137):
    ends = {"running": lambda old: statuses.terminated(old, code), "waiting": lambda _: statuses.never_ran()}
    return {name: ends.get(next(iter(old)), dict)(old) for name, old in states.items()}
