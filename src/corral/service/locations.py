"""Turns the hdfs:// paths of a job into places in volumes."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from corral.config.openpai import OpenPaiSection
from corral.documents import Unreadable, decode
from corral.model import images
from corral.model.errors import Forbidden, NotFound, Refusal, quoted
from corral.model.locations import DEFAULT_FS, Place, names_a_system, parse_location, parse_prefix, resolve, with_names
from corral.model.spec import JobSpec, RegistryLogin, Role, VolumeMount, Whereabouts
from corral.model.volumes import PERSONAL, parse_inner_path, usual_target
from corral.service.callers import Caller
from corral.service.volumes import Volumes

_LOGIN_SECRET = "authFile"
_LONGEST_LOGIN = 2**16
_DATA, _OUTPUT, _ROOT = "PAI_DATA_DIR", "PAI_OUTPUT_DIR", DEFAULT_FS[1:]


@dataclass(frozen=True, slots=True)
class Locations:
    settings: OpenPaiSection
    volumes: Volumes

    def settle(self, caller: Caller, spec: JobSpec) -> tuple[JobSpec, list[str]]:
        """A settled job has no paths left, and stays as it is."""
        if spec.whereabouts is None:
            return spec, []
        settling = _Settling(self, caller, replace(spec, whereabouts=None))
        settling.take(spec.whereabouts)
        if settling.faults:
            raise Refusal("\n".join(settling.faults + settling.advice()))
        return settling.spec, settling.warnings + settling.advice()


class _Settling:
    def __init__(self, locations: Locations, caller: Caller, spec: JobSpec) -> None:
        self._paths, self._volumes, self._caller = locations.settings.paths, locations.volumes, caller
        self.spec = spec
        self.faults: list[str] = []
        self.warnings: list[str] = []
        self._unmapped: dict[str, None] = {}

    def take(self, paths: Whereabouts) -> None:
        if paths.code:
            self._code(paths.code)
        if paths.data:
            self._stated("dataDir", _DATA, paths.data)
        elif self._lacks(_DATA) and self._mentions(_DATA):
            self.warnings.append(f"The command names {_DATA}, which is empty, since the job has no dataDir.")
        if paths.output:
            self._stated("outputDir", _OUTPUT, paths.output)
        # Left empty, either would make $VARIABLE/* mean all that the task can reach.
        folder = re.sub(r"^\.+$|/", "_", self.spec.name or "job")
        self._usual(_OUTPUT, f"Output/{self._caller.name}/{folder}", tell=bool(paths.code or paths.output))
        self._usual(_ROOT, "", tell=False)
        if paths.registry_login and any(role.image for role in self.spec.roles):
            self._login(paths.registry_login)

    def advice(self) -> list[str]:
        if not self._unmapped:
            return []
        entries = ", ".join(f'"{root}": VOLUME' for root in self._unmapped)
        return [
            f"To map it, an admin adds this to corral.yaml and restarts the server: openpai: {{paths: {{{entries}}}}}"
        ]

    def _code(self, text: str) -> None:
        try:
            location, place = self._find(text := self._named(text))
            path, name = self._mount(place), (location.parts or ("code",))[-1]
            if not (self.spec.after or self.spec.condition):  # or an earlier job may yet put it there
                self._must_exist(place)
        except Refusal as refusal:
            self.faults.append(f"codeDir {quoted(text)} cannot be used. {refusal}")
            return
        self._set("PAI_CODE_DIR", path)
        self._warn_of_inner_mappings("PAI_CODE_DIR", location, place)
        self.spec = replace(self.spec, roles=tuple(replace(role, copies={name: path}) for role in self.spec.roles))

    def _must_exist(self, place: Place) -> None:
        """Whatever else stops the server, such as a link out of the volume, may not stop the task."""
        try:
            self._volumes.check_exists(self._caller, place.root, place.parts)
        except NotFound as refusal:
            raise Refusal(f"{refusal} Put the code there with: corral volume put") from None
        except Refusal:
            pass

    def _stated(self, key: str, variable: str, text: str) -> None:
        """Only the command shows for certain that a folder is needed. The job's code may read its variable too."""
        if not self._lacks(variable):
            return
        if not names_a_system(text := self._named(text)):  # a path in the image, as OpenPAI passes it on
            self._set(variable, text)
            return
        try:
            self._give(variable, *self._find(text))
        except Refusal as refusal:
            if self._mentions(variable):
                self.faults.append(f"{key} {quoted(text)} cannot be used, and the command needs it. {refusal}")
            elif variable == _OUTPUT:
                self.warnings.append(f"{key} {quoted(text)} cannot be used, so the usual one is. {refusal}")
            else:
                self.warnings.append(f"{key} {quoted(text)} is only passed on as text, in {variable}. {refusal}")
                self._set(variable, text)

    def _usual(self, variable: str, folder: str, tell: bool) -> None:
        """A folder of the default file system, for which the personal volume stands in."""
        if self.faults or not self._lacks(variable):
            return
        text, is_named = f"{DEFAULT_FS}/{folder}".rstrip("/"), self._mentions(variable)
        try:
            self._give(variable, *self._find(text, advise=is_named))
            return
        except Refusal as refusal:
            cause = f"{quoted(text)} cannot be used. {refusal}"
        try:
            self._give(variable, None, place := Place(PERSONAL, parse_inner_path(folder)))
        except Refusal as refusal:
            self.faults.append(f"{variable} needs a folder. {refusal} Set the variable in jobEnvs or with --env.")
            return
        if tell or is_named:
            self.warnings.append(f"{variable} is {PERSONAL}:{'/'.join(place.parts)}, in your own volume, as {cause}")

    def _give(self, variable: str, location: Place | None, place: Place) -> None:
        self._set(variable, self._mount(place, written=variable == _OUTPUT))
        if location and (variable != _ROOT or self._mentions(_ROOT) or self.spec.roles[0].copies):
            self._warn_of_inner_mappings(variable, location, place)

    def _warn_of_inner_mappings(self, variable: str, location: Place, place: Place) -> None:
        """The task has one folder for the variable, in which a longer mapping does not count."""
        depth = len(location.parts)
        for prefix in self._paths:
            inner = parse_prefix(self._named(prefix))
            if (inner.root, inner.parts[:depth]) != location or not (rest := inner.parts[depth:]):
                continue
            if (meant := self._find(str(inner))[1]) != (reached := Place(place.root, place.parts + rest)):
                path = quoted("/".join((f"${variable}", *rest)))
                self.warnings.append(
                    f"In the task, {path} is {quoted(_in_task(reached))}. As a path of the job's file it would be "
                    f"{quoted(_in_task(meant))}: to use that, name it as dataDir or outputDir."
                )

    def _login(self, text: str) -> None:
        try:
            place = self._find(text := self._named(text))[1]
            content = self._volumes.read_small(self._caller, place.root, "/".join(place.parts), _LONGEST_LOGIN)
            registry, user, password = _three_lines(content)
        except Refusal as refusal:
            self.faults.append(f"authFile {quoted(text)} cannot be used. {refusal}")
            return
        login = RegistryLogin(registry, user, "${{ secrets." + _LOGIN_SECRET + " }}")

        def with_login(role: Role) -> Role:
            """The password goes to no registry but its own."""
            if role.image and images.registry_of(role.image) == registry:
                return replace(role, registry_login=login)
            return role

        roles = tuple(map(with_login, self.spec.roles))
        if roles == self.spec.roles:
            self.warnings.append("authFile has no effect: its first line does not name the registry of the image.")
        else:
            self.spec = replace(self.spec, roles=roles, secrets={**self.spec.secrets, _LOGIN_SECRET: password})

    def _named(self, text: str) -> str:
        return with_names(text, self._caller.name, self.spec.name or "job")

    def _find(self, text: str, advise: bool = True) -> tuple[Place, Place]:
        location = parse_location(text, self._caller.name)
        if place := resolve(location, self._paths, self._caller.name, self.spec.name or "job"):
            return location, place
        if advise:
            self._unmapped[location.root] = None
        raise Refusal("No volume stands for it.")

    def _mount(self, place: Place, written: bool = False) -> str:
        """Gives each role the whole volume, and returns the place's path in the task."""
        if not self._volumes.grant(self._caller, place.root)[1] and written:
            raise Forbidden(f"You may only read the volume {place.root}. Ask an admin for more.")
        target = usual_target(place.root)

        def mounted(role: Role) -> Role:
            if other := next((one for one in role.volumes if one.target == target), None):
                if other.name != place.root:
                    raise Refusal(f"It needs the volume {place.root} at {target}, where {quoted(other)} is.")
                if written and other.read_only:
                    raise Refusal(f"It needs to write to {quoted(other)}.")
                return role
            return replace(role, volumes=(*role.volumes, VolumeMount(place.root, target)))

        self.spec = replace(self.spec, roles=tuple(map(mounted, self.spec.roles)))
        return _in_task(place)

    def _lacks(self, variable: str) -> bool:
        return not all(role.env.get(variable) for role in self.spec.roles)

    def _mentions(self, variable: str) -> bool:
        return any(re.search(rf"\b{variable}\b", role.script or "") for role in self.spec.roles)

    def _set(self, variable: str, value: str) -> None:
        """jobEnvs and --env go over it, unless they leave it empty."""

        def with_value(role: Role) -> Role:
            if role.env.get(variable):
                return role
            folders = (value,) if variable == _OUTPUT and value.startswith("/") else role.folders
            return replace(role, env={**role.env, variable: value}, folders=folders)

        self.spec = replace(self.spec, roles=tuple(map(with_value, self.spec.roles)))


def _in_task(place: Place) -> str:
    return "/".join((usual_target(place.root), *place.parts))


def _three_lines(content: bytes) -> tuple[str, str, str]:
    """No refusal quotes the file."""
    with suppress(Unreadable, ValueError, Refusal):
        registry, user, password = filter(None, map(str.strip, decode(content).split("\n")))
        return images.parse_registry(registry), user, password
    raise Refusal("It must have three lines: the registry (docker.io for Docker Hub), the user and the password.")
