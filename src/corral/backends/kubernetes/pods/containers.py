"""The containers of a task's pod."""

import posixpath
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from corral.backends.kubernetes import wrapper
from corral.backends.kubernetes.link.connection import Json
from corral.backends.kubernetes.pods import allotments
from corral.backends.kubernetes.pods.parcels import Parcel, Variables, escaped
from corral.backends.kubernetes.pods.stowage import WORKSPACE, Stowage, place_of, volume_variable
from corral.backends.protocol import GangLaunch, TaskLaunch
from corral.model.errors import Refusal
from corral.model.pods import Giver

_DEVICES = "NVIDIA_VISIBLE_DEVICES"  # it chooses the GPUs, whatever the pod has been granted
_NODE, _SCRIPT = "CORRAL_NODE", "script"
_RUN_SCRIPT = (
    *("/bin/sh", "-c", 'exec "$(command -v bash || echo /bin/sh)" "$@"', "sh", "-e", "-c"),
    *(f"(set -o pipefail) 2>/dev/null && set -o pipefail; . {wrapper.GIVEN}/{_SCRIPT}", "job"),
)
_MOST_TEXT = 2**16  # well below the kernel's limit for one variable
_PASSED_ON = (
    *("ports", "securityContext", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe"),
    *("resizePolicy", "stdin", "stdinOnce", "tty", "imagePullPolicy"),
)


@dataclass(frozen=True, slots=True)
class Containers:
    gang: GangLaunch
    parcel: Parcel
    stowage: Stowage
    is_tenant: bool
    shared: Mapping[str, Json]  # entries for the gang's `env`, which names all peers and so can be large

    def other(self, launch: TaskLaunch, stated: Json, resources: Json) -> Json:
        """An init container, or one beside the task's own."""
        container, variables = self._begin(launch, stated, resources)
        if allotments.is_sidecar(stated):
            container["restartPolicy"] = "Always"
        return container | _as_it_is(launch, launch.command, variables) | {"env": variables.entries}

    def main(self, launch: TaskLaunch, stated: Json, resources: Json, wrapping: wrapper.Wrapping | None) -> Json:
        container, variables = self._begin(launch, stated, resources)
        files = {**launch.files, **({} if launch.script is None else {_SCRIPT: launch.script + "\n"})}
        if files:
            container["volumeMounts"].append(self.stowage.given(files))
        for name in launch.files:
            variables.set_as_it_is(name, f"{wrapper.GIVEN}/{name}")
        if self.gang.interactive or self.gang.window:
            terminal = self.gang.window is not None
            container |= {"stdin": True, "tty": terminal, "stdinOnce": not terminal}  # or its input could never end

        command = launch.command if launch.script is None else _RUN_SCRIPT
        if wrapping:
            container["volumeMounts"].append(self.stowage.orders())
            container["command"] = [escaped(word) for word in wrapper.ENTRY]
            variables.set_as_it_is(wrapper.PROGRAM, wrapping.program)
            self._hand_over(launch, command, variables)
        else:
            container |= _as_it_is(launch, command, variables)
        return container | {"env": variables.entries}

    def _begin(self, launch: TaskLaunch, stated: Json, resources: Json) -> tuple[Json, Variables]:
        role, of_pod = launch.role, launch.container
        if not role.image:
            raise Refusal("it has no image, and this site runs jobs on Kubernetes")
        folder = self._folder(launch)
        container: Json = {key: stated[key] for key in _PASSED_ON if key in stated} | {
            "name": stated["name"],
            "image": role.image,
            "resources": resources | {key: one for key, one in stated.get("resources", {}).items() if key == "claims"},
            "volumeMounts": self.stowage.mounts(launch, stated, folder),
        }
        if launch.login:  # so that a copy on the node lets nobody past a password
            container["imagePullPolicy"] = "Always"
        elif not (of_pod and of_pod.always_pull) or role.image.startswith("localhost/"):
            container.setdefault("imagePullPolicy", "IfNotPresent")
        if devices := self.stowage.devices(stated):
            container["volumeDevices"] = devices

        borrowed = of_pod.variables if of_pod and self.gang.trusted else ()
        variables = Variables(self.parcel, launch.late, open_ended=bool(borrowed))
        for one in borrowed:
            kind = "secretRef" if one.source.giver is Giver.SECRET else "configMapRef"
            entry = {kind: {"name": one.source.name, "optional": one.source.optional}}
            container.setdefault("envFrom", []).append(entry | ({"prefix": one.name} if one.name else {}))
        own = {volume_variable(bind.name): place_of(bind.target, folder) for bind in launch.volumes}
        if self.gang.workspace:  # a folder that the runtime made in it would be root's, and in the way of the code
            container["volumeMounts"].insert(0, self.stowage.workspace())
            own[wrapper.WORKDIR], folder = folder or WORKSPACE, WORKSPACE
        if folder:
            container["workingDir"] = folder
        self._set_variables(launch, own, variables, allotments.has_gpus(resources))
        for entry in stated.get("env", ()):
            if "fileKeyRef" in entry.get("valueFrom", ()) and entry["name"] != _DEVICES:
                variables.add(entry)
        return container, variables

    def _folder(self, launch: TaskLaunch) -> str | None:
        workdir = launch.role.workdir
        if self.gang.workspace:
            return posixpath.normpath(posixpath.join(WORKSPACE, workdir or ""))
        return workdir and place_of(workdir, None)

    def _set_variables(self, launch: TaskLaunch, own: dict[str, str], variables: Variables, has_gpus: bool) -> None:
        usual = {"PYTHONUNBUFFERED": "1"} | ({"TMPDIR": wrapper.SCRATCH} if launch.role.disk else {})
        own = own | {"CORRAL_SCRATCH": wrapper.SCRATCH}
        own |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if has_gpus else {_DEVICES: "void"}
        hidden = (_DEVICES, wrapper.PROGRAM, wrapper.COMMAND, wrapper.WORKDIR, *own, *launch.files)
        if self.is_tenant:  # its placement names the whole cluster
            variables.add({"name": _NODE, "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}})
            hidden += (_NODE,)
        shared = dict(self.shared)
        for name in (*hidden, *usual, *launch.env):
            shared.pop(name, None)
        variables.add(*shared.values())
        rest = {name: self.gang.env[name] for name in sorted(self.gang.env.keys() - shared.keys())}
        for name, text in {**usual, **rest, **launch.env}.items():
            if name not in hidden:
                variables.set(name, text)
        for name, text in own.items():
            variables.set_as_it_is(name, text)

    def _hand_over(self, launch: TaskLaunch, command: Sequence[str], variables: Variables) -> None:
        """The command as a line of shell. What must not stand in the pod is a variable of its own."""
        if strange := [name for name in launch.env if not (name.isascii() and name.isidentifier())]:
            command = ("env", "--", *(f"{name}={launch.env[name]}" for name in strange), *command)  # sh drops them
        words, size = [], 0
        for number, word in enumerate(command):
            spelt = shlex.quote(word)
            if not variables.is_plain(word) or self.parcel.is_secret(word) or size + 4 * len(spelt) > _MOST_TEXT:
                variables.set(name := f"CORRAL_WORD_{number}", word)
                spelt = f'"${name}"'
            words.append(spelt)
            size += 4 * len(spelt) + 1
        variables.set(wrapper.COMMAND, " ".join(words))


def _as_it_is(launch: TaskLaunch, command: Sequence[str], variables: Variables) -> Json:
    """Without a command, the image's entry point gets the arguments."""
    key, words = ("command", command) if command or not launch.container else ("args", launch.container.args)
    return {key: list(map(variables.word, words))} if words else {}
