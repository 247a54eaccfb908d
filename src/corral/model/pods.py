"""What a task is made of, where its file describes it as a pod: containers, their variables and their folders."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum


class Giver(StrEnum):
    TEXT = "text"  # the key is the value itself
    SECRET = "secret"
    CONFIG = "config"
    TASK = "task"  # a fact of the task. The key is like metadata.name or limits.memory, and the name is a divisor


@dataclass(frozen=True, slots=True)
class Source:
    giver: Giver
    name: str = ""
    key: str | None = field(default=None, repr=False)  # None: all its keys
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Variable:
    name: str  # a prefix, where the source gives all its keys
    source: Source


@dataclass(frozen=True, slots=True)
class GivenFile:
    path: str  # in its shelf. Empty where the source gives all its keys, each under its own name
    source: Source
    mode: int = 0o644


class Backing(StrEnum):
    EMPTY = "empty"  # new for each run of the task, and shared by its containers
    MEMORY = "memory"  # the same, in memory
    CLAIM = "claim"
    HOST = "host"
    FILES = "files"


@dataclass(frozen=True, slots=True)
class Shelf:
    """A folder that the pod's containers can mount."""

    name: str
    backing: Backing
    source: str = ""  # a claim's name, or a path of the node
    size: int | None = None
    files: tuple[GivenFile, ...] = ()


@dataclass(frozen=True, slots=True)
class ShelfMount:
    shelf: str
    target: str
    read_only: bool = False
    sub_path: str = ""


@dataclass(frozen=True, slots=True)
class Container:
    """`$(NAME)` in its command, its arguments and its variables of text stands for an earlier variable."""

    name: str
    image: str
    command: tuple[str, ...] = ()  # none: the image's entry point
    args: tuple[str, ...] = ()  # with neither, the image's own
    workdir: str | None = None
    variables: tuple[Variable, ...] = ()  # a later one beats an earlier
    mounts: tuple[ShelfMount, ...] = ()
    always_pull: bool = False
    user: int | None = None
    group: int | None = None


@dataclass(frozen=True, slots=True)
class Pod:
    """Its role has the resources and the image of `main`, and as its command what `main` states of one."""

    main: Container
    init: tuple[Container, ...] = ()  # each must succeed, in turn, before `main` starts
    shelves: tuple[Shelf, ...] = ()
    pull_secrets: tuple[str, ...] = ()
    host_access: tuple[str, ...] = ()  # the fields that need an admin's consent, such as "hostNetwork"
    needs_cluster: tuple[str, ...] = ()  # the fields that change what runs, and that only Kubernetes can honour
    template: str = field(default="", repr=False)  # the whole pod template, as JSON
    beside: tuple[Container, ...] = ()  # they run with `main`, which takes a cluster


@dataclass(frozen=True, slots=True)
class Identity:
    """An object of a manifest. A queue has one of each kind and name."""

    kind: str  # as Kubernetes spells it, such as "Job"
    name: str | None  # None: it is made from `generate_name`
    namespace: str | None = None
    generate_name: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    digest: str = ""  # of its content, whatever its spelling
    seal: str = ""  # what `get` wrote on it, by which a copy that nobody has edited is known

    def seal_for(self, copy: "Identity") -> str:
        return hashlib.sha256(f"{self.digest} {copy.digest}".encode()).hexdigest()[:16]

    def is_repeated_by(self, other: "Identity") -> bool:
        return other.digest == self.digest or other.seal == self.seal_for(other)


@dataclass(frozen=True, slots=True)
class Claim:
    identity: Identity
    size: int | None = None
    storage_class: str | None = None
    access_modes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Bundle:
    """A Secret or a ConfigMap. Bytes that are not UTF-8 stand as lone surrogates."""

    identity: Identity
    data: dict[str, str] = field(default_factory=dict, repr=False)
    type: str | None = None


def pod_name(name: str, job: int, index: int, tasks: int, kind: str | None) -> str:
    """A Pod has its own name. Those of any other job end in its number, which is unique, and their index."""
    return name if kind == "Pod" else f"{name}-{job}" + f"-{index}" * (tasks > 1)
