"""The life of one pod on a working node. No container is ever started twice."""

import asyncio
import shutil
import time

from tests.nodes import statuses
from tests.nodes.containers import CannotStart, Container
from tests.nodes.sandboxes import hand_over, make_folder
from tests.nodes.supplies import Lacking, Supplies, expanded, hostname

RETRY = 0.5  # seconds, where a kubelet would take ten and more


class Stopped(Exception):
    pass


class Pod:
    def __init__(self, nodes, pod, address):
        self.object, self.address, self.containers, self.sandbox = pod, address, {}, None
        self.states, self.reason = statuses.at_first(pod), None
        self._nodes, self._folder = nodes, make_folder(nodes.ground.root / "pods" / pod["metadata"]["uid"])
        self._supplies = Supplies(nodes.api, pod, self._folder, nodes.ground.root / "claims", address)
        self._started, self._failure, self._timers, self._ends = time.time(), None, [], []
        self._stopping, self._deleted, self._gone, self._telling = *(asyncio.Event() for _ in range(3)), asyncio.Lock()
        self.hosts = self._folder / "hosts"
        self.hosts.touch()

    def update(self, pod, gone):
        self.object = pod
        self._supplies.refresh(pod)
        if gone:
            self._gone.set()
        if gone or "deletionTimestamp" in pod["metadata"]:
            self._deleted.set()
            self.stop(0 if gone else pod["metadata"].get("deletionGracePeriodSeconds", 0))
        elif seconds := pod["spec"].get("activeDeadlineSeconds"):
            self._after(self._started + seconds - time.time(), self.fail, "DeadlineExceeded", statuses.LATE)

    def fail(self, reason, message, grace=None):
        if not self._stopping.is_set():
            self._failure = (reason, message)
            self.stop(self.object["spec"]["terminationGracePeriodSeconds"] if grace is None else grace)

    def stop(self, grace):
        if not self._stopping.is_set():
            self._stopping.set()
            for container in self.containers.values():
                container.terminate()
        self._after(max(grace, 2), self.kill)  # a kubelet never gives less

    def kill(self):
        for container in self.containers.values():
            container.kill()

    async def live(self):
        try:
            await self._run()
            await self._deleted.wait()
            await self._nodes.let_go(self.object)
            await self._gone.wait()
        finally:
            for timer in self._timers:
                timer.cancel()
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _run(self):
        try:
            await self._tell()
            await self._patiently(self._supplies.make_volumes, self._cannot_mount)
            self.sandbox = self._nodes.ground.sandbox(hostname(self.object), self.address)
            await self.sandbox.ready()
            self._nodes.publish_names()
            await self._run_containers()
        except Stopped:
            await asyncio.gather(*self._ends)
            self.states |= {name: statuses.never_ran() for name, state in self.states.items() if "waiting" in state}
        finally:
            self._stopping.set()
            self.kill()
            if self.sandbox:
                sandbox, self.sandbox = self.sandbox, None
                await sandbox.close()
        self._nodes.publish_names()
        await self._tell(last=True)

    async def _run_containers(self):
        for one in self.object["spec"].get("initContainers", ()):
            end = await self._start(one)
            if one.get("restartPolicy") != "Always" and await end:
                break
        else:
            await asyncio.gather(*[await self._start(one) for one in self.object["spec"]["containers"]])
        self.stop(self.object["spec"]["terminationGracePeriodSeconds"])  # what is left is sidecars
        await asyncio.gather(*self._ends)

    async def _start(self, spec):
        """Returns a task, which gives its exit code."""
        name, supplies = spec["name"], self._supplies
        await self._patiently(lambda: supplies.pull(spec["image"]), lambda cause: self._cannot_pull(spec, cause))
        own, env = await self._patiently(lambda: supplies.variables(spec), lambda why: self._cannot_make(name, why))
        (note := self._folder / f"{name}.note").touch()
        layout = [*self._nodes.ground.image(spec["image"]), "--ro-bind", self.hosts, "/etc/hosts"]
        layout += [*supplies.mounts(spec), "--bind", hand_over(note), spec["terminationMessagePath"]]
        command = [expanded(word, own) for word in (*spec.get("command", ()), *spec.get("args", ()))] or ["sh"]
        container = Container(spec, env)
        await container.start(self.sandbox, command, layout, self.object["spec"].get("shareProcessNamespace"))
        self.containers[name], self.states[name] = container, statuses.running()
        self._ends.append(end := self._nodes.api.spawn(self._follow(container, note)))
        if self._stopping.is_set():
            container.kill()
        self._nodes.publish_names()
        await asyncio.wait([end], timeout=0.05)  # a kubelet often misses that a short command ran
        if not end.done():
            await self._tell()
        return end

    async def _follow(self, container, note):
        name = container.spec["name"]
        try:
            code, reason, message = await container.wait(), self.reason, note.read_bytes()[-4096:]
        except CannotStart as error:
            code, reason, message = 128, "StartError", f"failed to create containerd task: {error}".encode()
        if code and not message and container.spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            message = b"".join(text for _, text in container.log.entries[-80:])[-2048:]
        self.states[name] = statuses.terminated(self.states[name], code, reason, message.decode(errors="replace"))
        if any("running" in state for state in self.states.values()):
            await self._tell()
        return code

    async def _patiently(self, attempt, complain):
        said = None
        while not self._stopping.is_set():
            try:
                return await attempt()
            except Lacking as error:
                if said != (said := str(error)):
                    await complain(said)
            await asyncio.sleep(RETRY)
        raise Stopped

    async def _cannot_mount(self, message):
        await self._nodes.post_event(self.object, "FailedMount", message)

    async def _cannot_make(self, name, message):
        await self._nodes.post_event(self.object, "Failed", f"Error: {message}")
        self.states[name] = statuses.waiting("CreateContainerConfigError", message)
        await self._tell()

    async def _cannot_pull(self, spec, cause):
        message = statuses.pull_failure(image := spec["image"], cause)
        await self._nodes.post_event(self.object, "Failed", f'Failed to pull image "{image}": {message}')
        for state in (statuses.waiting("ErrImagePull", message), statuses.backing_off(image, cause)):
            self.states[spec["name"]] = state
            await self._tell()

    async def _tell(self, last=False):
        async with self._telling:
            address = self.address if self.sandbox or self.containers else None
            facts = (self.states, address, statuses.stamp(self._started), self._failure if last else None)
            await self._nodes.report(self.object, statuses.status(self.object, *facts))

    def _after(self, seconds, *call):
        self._timers.append(asyncio.get_running_loop().call_later(seconds, *call))
