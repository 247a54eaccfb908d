"""Storage that outlasts jobs, and who may use it."""

import posixpath
import re
from dataclasses import dataclass
from typing import Literal

from corral.model.errors import Refusal, quoted
from corral.model.spec import VolumeMount, parse_path

PERSONAL = "personal"  # to each user, the name of their own volume. To an admin, personal@ada is ada's
MAX_MOUNTS = 100  # of one role
MAX_DEPTH = 100  # of folders in a path
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}")
_OF_A_USER = re.compile(rf"{PERSONAL}@[A-Za-z0-9_][A-Za-z0-9_.@-]{{0,63}}")

Kind = Literal["file", "folder", "link", "other"]
Parts = tuple[str, ...]  # a path in a volume, as `parse_inner_path` gives it


@dataclass(frozen=True, slots=True)
class ClusterClaim:
    """The PersistentVolumeClaim that holds a volume's files. What it leaves open is as the settings say."""

    name: str
    borrowed: bool = False  # it was there already, so Corral never makes, changes or deletes it
    size: int | None = None
    storage_class: str | None = None
    access_modes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ClaimState:
    """What the cluster says of a claim."""

    name: str
    phase: str  # Pending, Bound, Lost or Terminating
    ours: bool = False  # this installation has made it
    volume: str | None = None  # the PersistentVolume
    capacity: str | None = None
    storage_class: str | None = None
    access_modes: tuple[str, ...] = ()
    events: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Volume:
    name: str
    readers: tuple[str, ...] = ()  # members, as `people.parse_member` reads them
    writers: tuple[str, ...] = ()
    path: str | None = None  # a folder that an admin has named. None: the server keeps its files
    owner: str | None = None  # of a personal volume
    claim: tuple[str, str] | None = None  # the queue, whose members may write too, and the claim that it was made for
    maker: str | None = None  # who made that claim
    kept_in: ClusterClaim | None = None  # None: on a cluster, in a claim that is named after the volume

    @property
    def full_name(self) -> str:
        """It means the same to everybody."""
        return f"{PERSONAL}@{self.owner}" if self.owner else self.name


@dataclass(frozen=True, slots=True)
class Entry:
    """What a path in a volume names."""

    path: str
    kind: Kind
    size: int
    mode: int
    modified_ns: int
    version: str  # it changes with the content
    target: str | None = None  # of a link


@dataclass(frozen=True, slots=True)
class Item:
    """Something to be put into a volume."""

    path: Parts
    kind: Kind = "file"
    mode: int | None = None
    modified_ns: int | None = None
    content: bytes = b""
    target: str = ""


@dataclass(frozen=True, slots=True)
class Upload:
    """A file that is arriving in pieces."""

    size: int
    version: str  # of the source, in its sender's terms
    received: int = 0
    crc32: int = 0  # of what is received


def parse_volume_name(value: object, new: bool = False) -> str:
    name = str(value)
    if not (_NAME.fullmatch(name) or _OF_A_USER.fullmatch(name)):
        raise Refusal(f"{quoted(value)} cannot name a volume. Use up to 63 letters, digits, _, . and -.")
    if new and name.partition("@")[0].lower() == PERSONAL:
        raise Refusal(f"The name {PERSONAL} is taken: it is each user's own volume. Choose another.")
    return name


def is_object_name(text: str) -> bool:
    """Whether Kubernetes could have a claim, a Secret or a ConfigMap of this name."""
    return len(text) <= 253 and all(re.fullmatch("[a-z0-9]([a-z0-9-]*[a-z0-9])?", one) for one in text.split("."))


def usual_target(name: str) -> str:
    return f"/mnt/{name}"


def parse_volume_mount(value: object) -> VolumeMount:
    name, *rest = parse_path(value).split(":")
    mode = rest.pop().lower() if rest and rest[-1].lower() in ("ro", "rw") else "rw"
    if name.startswith(("/", ".", "~")):
        raise Refusal(f"{quoted(name)} is a path, and no volume's name. A container gets a folder with --mount.")
    if len(rest) > 1 or "" in rest:
        raise Refusal(f"{quoted(value)} is not NAME[:PATH][:ro]. Write it like data, data:/data or data:/data:ro.")
    name = parse_volume_name(name)
    return VolumeMount(name, parse_target(rest[0]) if rest else usual_target(name), mode == "ro")


def parse_target(text: str) -> str:
    target = posixpath.normpath(re.sub("/+", "/", parse_path(text)))
    parts = target.split("/")
    if target in ("/", ".") or ".." in text.split("/") or target.startswith("~"):
        raise Refusal(f"A volume cannot be at {quoted(text)}. Name a folder like /data or ./data, without .. or ~.")
    if not parts[0] and parts[1] in (".corral", "proc", "sys", "dev"):
        raise Refusal(f"A volume cannot be at {quoted(text)}, since a task needs /{parts[1]} as it is.")
    if any(len(part.encode()) > 255 for part in parts):
        raise Refusal(f"{quoted(text)} has a name of over 255 bytes.")
    return f"./{target}" if target.lower() in ("ro", "rw") else target  # or it would be read back as a mode


def parse_inner_path(text: str) -> Parts:
    """It starts at the volume's top, with or without a slash. A name that is not UTF-8 has Python's surrogates."""
    try:
        raw = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raw = b"\0"
    if b"\0" in raw:
        raise Refusal(f"{quoted(text)} is not a path.")
    parts = tuple(part for part in raw.split(b"/") if part not in (b"", b"."))
    if b".." in parts:
        raise Refusal(f"{quoted(text)} has a .. in it. Write the path from the top of the volume.")
    if len(raw) > 4096 or len(parts) > MAX_DEPTH or any(len(part) > 255 for part in parts):
        raise Refusal(f"{quoted(text)} is too long. A path has up to {MAX_DEPTH} names of 255 bytes, 4096 in all.")
    return tuple(part.decode(errors="surrogateescape") for part in parts)


def link_stays_inside(path: Parts, target: str) -> bool:
    """A .. after a name could undo another link, so it counts only at the start."""
    try:
        parse_inner_path(rest := re.sub(r"^(\.\.?(/+|\Z))+", "", target))
    except Refusal:
        return False
    ups = target.removesuffix(rest).split("/").count("..")
    return bool(target) and len(target) < 4096 and not target.startswith("/") and ups < len(path)
