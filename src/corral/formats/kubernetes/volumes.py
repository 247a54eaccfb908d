"""A pod's volumes, and where its containers mount them."""

import math
import posixpath
from collections.abc import Iterator

from corral.formats.kubernetes.parts import Part, check_unique
from corral.formats.kubernetes.sources import FACTS, read_fact
from corral.model.errors import quoted
from corral.model.pod_reach import CLUSTER_PROJECTIONS, OWN_KINDS
from corral.model.pods import Backing, GivenFile, Giver, Shelf, ShelfMount, Source

_GIVERS = {"secret": Giver.SECRET, "configMap": Giver.CONFIG}


class Volumes:
    def __init__(self, pod: Part) -> None:
        parts = pod.parts("volumes")
        check_unique(parts, "name")
        self._parts = {part.text("name"): part for part in parts}
        self._all_named = not pod.failed("volumes") and "" not in self._parts and pod.is_sound()
        self.shelves = {shelf.name: shelf for part in parts if (shelf := _shelf(part))}

    def mounts(self, container: Part) -> Iterator[ShelfMount]:
        entries = container.parts("volumeMounts")
        check_unique(entries, "mountPath")
        for entry in entries:
            name, target = entry.text("name"), _target(entry)
            sub_path = _inner_path(entry, "subPath")
            if shelf := self.shelves.get(name):
                locked = shelf.backing is Backing.FILES or self._parts[name].part(OWN_KINDS[0]).flag("readOnly")
                yield ShelfMount(name, target, locked or entry.flag("readOnly"), sub_path)
            elif name and name not in self._parts and self._all_named:
                hint = entry.report.hint(name, self._parts) or " Add it under the pod's volumes."
                entry.error("name", f"The pod has no volume {quoted(name)}.{hint}")


def _target(mount: Part) -> str:
    """Container runtimes take a relative path from the root."""
    written = mount.text("mountPath")
    target = posixpath.normpath("/" + written.lstrip("/"))
    if written and (target == "/" or not target.isprintable() or len(target) > 4096):
        mount.error("mountPath", f"mountPath {quoted(written)} is no place for a volume. Write it like /data.")
    elif target.split("/")[1] == ".corral":
        mount.error("mountPath", f"mountPath {quoted(written)} leads into /.corral, which is Corral's own.")
    return target


def _inner_path(part: Part, key: str) -> str:
    path = part.text(key)
    if path.startswith("/") or ".." in path.split("/") or not path.isprintable() or len(path) > 4096:
        part.error(key, f"{key} {quoted(path)} must lead into the volume, with no / first and no .. in it.")
    return "" if (path := posixpath.normpath(path)) == "." else path


def _shelf(volume: Part) -> Shelf | None:
    """None for a kind that only a cluster has. A volume of no kind is an emptyDir."""
    name = volume.text("name")
    kind = volume.choice(kinds) if (kinds := [key for key in volume.values if key != "name"]) else "emptyDir"
    if kind is None or kind not in OWN_KINDS:
        return None
    source = volume.part(kind)
    if kind == "persistentVolumeClaim":
        return Shelf(name, Backing.CLAIM, source.text("claimName"))
    if kind == "hostPath":
        if not (path := source.text("path")).startswith("/") or ".." in path.split("/") or not path.isprintable():
            source.error("path", f"path {quoted(path)} must start with / and have no .. in it.")
        return Shelf(name, Backing.HOST, path)
    if kind == "emptyDir":
        if (medium := source.text("medium")) not in ("", "Memory") and not medium.startswith("HugePages"):
            source.error("medium", f"medium {quoted(medium)} is not known. Use Memory, or leave it out for a disk.")
        size = math.ceil(source.quantity("sizeLimit") or 0) or None
        return Shelf(name, Backing.MEMORY if medium else Backing.EMPTY, size=size)
    mode = source.values.get("defaultMode", 0o644)
    files: list[GivenFile] = []
    for owner in source.parts("sources") if kind == "projected" else [volume]:
        if (key := owner.choice((*_GIVERS, "downwardAPI", *CLUSTER_PROJECTIONS))) and key not in CLUSTER_PROJECTIONS:
            files += _files(owner.part(key), _GIVERS.get(key), mode)
    return Shelf(name, Backing.FILES, files=tuple(files))


def _files(source: Part, giver: Giver | None, mode: int) -> Iterator[GivenFile]:
    name, optional = source.text("secretName") or source.text("name"), source.flag("optional")
    if giver and "items" not in source:
        yield GivenFile("", Source(giver, name, None, optional), mode)
    for item in source.parts("items"):
        if not (path := _inner_path(item, "path")):
            item.error("path", "path must name a file in the volume.")
        if giver:
            yield GivenFile(path, Source(giver, name, item.text("key"), optional), item.values.get("mode", mode))
        elif item.choice(FACTS):
            yield GivenFile(path, read_fact(item, in_file=True), item.values.get("mode", mode))
