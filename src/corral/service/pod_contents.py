"""The values of a pod's variables, arguments and files."""

import posixpath
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace

from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.expansion import MOST_IN_ALL, Overgrown, expand
from corral.model.pods import Bundle, Container, Giver, Pod, Shelf, Source
from corral.model.spec import Role
from corral.service import environment
from corral.service.objects import Objects
from corral.service.pod_facts import Facts

MOST_TEXT = 2**17  # the kernel's limit for one argument or variable
_KINDS = {Giver.SECRET: "Secret", Giver.CONFIG: "ConfigMap"}

Outside = Callable[[str, str], Bundle | None]  # by kind and name


class Lacking(Refusal):
    """What may be there at the submit and gone at the launch. `fault` completes "It could not start"."""

    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(f"{fault[0].upper()}{fault[1:]}. {advice}")
        self.fault = fault


def containers(role: Role, pod: Pod) -> list[Container]:
    """In their order. A mount gives way to a `--volume` or a `--mount` at its place."""
    taken = {posixpath.normpath(one.target) for one in role.volumes}
    taken |= {posixpath.normpath(one.target) for one in role.mounts}

    def as_run(container: Container) -> Container:
        mounts = (replace(one, target=posixpath.normpath("/" + one.target.lstrip("/"))) for one in container.mounts)
        return replace(container, mounts=tuple(one for one in mounts if one.target not in taken))

    return [as_run(one) for one in (*pod.init, *pod.beside, pod.main)]


def shelves(role: Role, pod: Pod) -> list[Shelf]:
    """Those that are mounted."""
    names = {mount.shelf for container in containers(role, pod) for mount in container.mounts}
    return [shelf for shelf in pod.shelves if shelf.name in names]


class Contents:
    """For one submit or one launch, so it reads each Secret and ConfigMap once. It may block."""

    def __init__(self, objects: Objects, user: str, queue: str, facts: Facts, outside: Outside | None = None) -> None:
        """`outside` finds those that Corral does not hold."""
        self._outside = outside
        self._objects, self._user, self._queue, self._facts = objects, user, queue, facts
        self._bundles: dict[tuple[str, str], Bundle | None] = {}

    def bundle(self, kind: str, name: str) -> Bundle | None:
        if (kind, name) not in self._bundles:
            own = self._objects.bundle(self._user, self._queue, kind, name)
            self._bundles[kind, name] = own or (self._outside(kind, name) if self._outside else None)
        return self._bundles[kind, name]

    def secrets(self) -> list[Bundle]:
        """Those that have been read."""
        return [bundle for (kind, _), bundle in self._bundles.items() if bundle and kind == "Secret"]

    def filled_in(
        self, container: Container, beneath: Mapping[str, str], above: Mapping[str, str]
    ) -> tuple[Container, dict[str, str]]:
        """With its variables. `$(NAME)` also finds those `beneath`, which they beat, and those `above`."""
        own: dict[str, str] = {}
        known, size = ChainMap(dict(above), own, dict(beneath)), 0
        for variable in container.variables:
            source = variable.source
            if source.key is not None and (variable.name in above or environment.is_reserved(variable.name)):
                continue
            for key, text in self._values(source).items():
                name = variable.name + key * (source.key is None)
                if not environment.is_reserved(name):
                    own[name] = _expanded(text, known) if source.giver is Giver.TEXT else text
                    size = _checked(f"the variable {quoted(name)}", f"{name}={own[name]}", size)
        words = []
        for word in (*container.command, *container.args):
            words.append(_expanded(word, known))
            size = _checked(f"an argument of container {container.name}", words[-1], size)
        count = len(container.command)
        return replace(container, command=tuple(words[:count]), args=tuple(words[count:]), variables=()), own

    def files(self, shelf: Shelf) -> tuple[tuple[str, str, int], ...]:
        files = {}
        for given in shelf.files:
            for key, text in self._values(given.source).items():
                if leads_out(path := given.path or key) or (path := posixpath.normpath(path)) == ".":
                    raise Refusal(
                        f"{quoted(path)} cannot name a file of volume {shelf.name}. Write it like conf/a.yaml."
                    )
                files[path] = (path, text, given.mode & 0o777)
        return tuple(files.values())

    def _values(self, source: Source) -> Mapping[str, str]:
        key = source.key or ""
        if source.giver is Giver.TEXT:
            return {"": key}
        if source.giver is Giver.TASK:
            return {"": self._facts.get(key, source.name)}
        kind = _KINDS[source.giver]
        if (bundle := self.bundle(kind, source.name)) is None and not source.optional:
            whose = f"{self._user} has" if kind == "Secret" else "there is"
            raise Lacking(
                f"its pod needs the {kind} {quoted(source.name)}, and {whose} none in queue {self._queue}"
                + " or in the cluster" * bool(self._outside),
                f"Make it first, with: corral apply -n {self._queue} -f FILE",
            )
        data = bundle.data if bundle else {}
        if source.key is None:
            return data
        if key not in data and not source.optional:
            hint = did_you_mean(key, list(data)).strip() or "Add the key, or say `optional: true`."
            raise Lacking(f"the {kind} {source.name} has no key {quoted(key)}", hint)
        return {key: data[key]} if key in data else {}


def leads_out(path: str) -> bool:
    return path.startswith("/") or ".." in path.split("/") or "\0" in path


def _expanded(text: str, values: Mapping[str, str]) -> str:
    try:
        return expand(text, values)
    except Overgrown:
        raise _too_long("a $(NAME) in it") from None


def _checked(what: str, text: str, size: int) -> int:
    """Returns the size of all so far."""
    if "\0" in text:
        raise Lacking(f"{what} holds a NUL character, which no program can be given", "Mount it as a file.")
    if (own := len(text.encode(errors="replace"))) >= MOST_TEXT or size + own > MOST_IN_ALL:
        raise _too_long(what)
    return size + own


def _too_long(what: str) -> Lacking:
    return Lacking(f"{what} is more than a program can be given (128Ki each, 2Mi in all)", "Mount it as a file.")
