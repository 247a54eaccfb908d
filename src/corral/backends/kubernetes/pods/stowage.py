"""A pod's volumes, and each container's mounts of them."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from corral.backends.kubernetes import wrapper
from corral.backends.kubernetes.link.connection import Json
from corral.backends.kubernetes.names import ORDERS
from corral.backends.kubernetes.pods import allotments
from corral.backends.kubernetes.pods.parcels import Parcel
from corral.backends.protocol import POD_WORKSPACE, Stock, TaskLaunch
from corral.model.errors import Refusal, quoted
from corral.model.pod_reach import CLUSTER_PROJECTIONS, foreign_kind
from corral.model.pods import Backing, GivenFile, Giver, ShelfMount
from corral.model.spec import Role

WORKSPACE, SHARED_MEMORY = POD_WORKSPACE, "/dev/shm"
USUAL_SHARED_MEMORY = 4 * 2**30
_PASSED_ON = ("mountPropagation", "recursiveReadOnly")


class Stowage:
    def __init__(self, task: TaskLaunch, stated: Json, parcel: Parcel, trusted: bool) -> None:
        """`stated` is the spec of the pod's template. Nothing of it that names an object is used unless `trusted`."""
        self._parcel, self._trusted = parcel, trusted
        self._stated = {volume["name"]: volume for volume in stated.get("volumes", ())}
        self._regroups = "fsGroup" in stated.get("securityContext", ())
        self._stocks = {stock.shelf.name: stock for stock in task.stocks}
        self._volumes: dict[str, Json] = {}
        self._claims: dict[str, str] = {}  # the kubelet hangs on a claim that is two volumes of one pod

    @property
    def volumes(self) -> list[Json]:
        return [{"name": name, **source} for name, source in self._volumes.items()]

    def mounts(self, launch: TaskLaunch, stated: Json, folder: str | None) -> list[Json]:
        """What every container has. `folder` is where it starts."""
        written = {_target(mount["mountPath"]): mount for mount in stated.get("volumeMounts", ())}
        mounts = [self._own("scratch", {"emptyDir": {}}, wrapper.SCRATCH)]
        for one in launch.container.mounts if launch.container else ():
            mounts.append(self._of_shelf(one, written.get(one.target, {})))
        for mount in written.values():
            if self._is_foreign(mount["name"]):
                mounts.append(mount)
        for bind in launch.volumes:
            mounts.append(self._of_claim(bind.source, place_of(bind.target, folder), bind.read_only))
        size = allotments.size(_shared_memory(launch.role))
        shared = {"emptyDir": {"medium": "Memory", "sizeLimit": size}}
        if not any(mount["mountPath"] == SHARED_MEMORY for mount in mounts):
            name = written.get(SHARED_MEMORY, {}).get("name")
            if name in self._stocks:
                mounts.append(self._of_shelf(ShelfMount(name, SHARED_MEMORY), {}))
            else:
                mounts.append(self._own("shm", shared, SHARED_MEMORY))
        for name in _otherwise_used(stated):
            if not self._is_foreign(name) and name not in self._stocks:
                self._volumes[name] = {"emptyDir": self._stated.get(name, {}).get("emptyDir", {})}
        return list({mount["mountPath"]: mount for mount in mounts}.values())

    def devices(self, stated: Json) -> list[Json]:
        """Claims in block mode, which only the namespace can have."""
        for device in stated.get("volumeDevices", ()):
            self._volumes[device["name"]] = _source(self._stated.get(device["name"], {"emptyDir": {}}))
        return list(stated.get("volumeDevices", ()))

    def workspace(self) -> Json:
        return self._own("code", {"emptyDir": {}}, WORKSPACE)

    def orders(self) -> Json:
        item = {"path": wrapper.ORDERS_FILE, "fieldRef": {"fieldPath": f"metadata.annotations['{ORDERS}']"}}
        return self._own("orders", {"downwardAPI": {"items": [item]}}, wrapper.ORDERS_FOLDER) | {"readOnly": True}

    def given(self, files: Mapping[str, str]) -> Json:
        items = [{"key": self._parcel.put(text), "path": name} for name, text in files.items()]
        source = {"secret": {"secretName": self._parcel.name, "items": items, "defaultMode": 0o755}}
        return self._own("given", source, wrapper.GIVEN) | {"readOnly": True}

    def _own(self, word: str, source: Json, target: str) -> Json:
        name = f"corral-{word}"
        while name in self._stated or name in self._stocks:
            name += "-x"
        self._volumes.setdefault(name, source)
        return {"name": name, "mountPath": target}

    def _is_foreign(self, name: str) -> bool:
        """Whether only Kubernetes has volumes of its type. It is then added as it is."""
        if not (self._trusted and foreign_kind(volume := self._stated.get(name, {}))):
            return False
        self._volumes[name] = _source(volume)
        return True

    def _of_claim(self, source: str, target: str, read_only: bool, inner: str = "", key: str = "subPath") -> Json:
        claim, _, folder = source.partition("/")
        if folder and inner and not self._trusted:  # the kubelet follows a link to anywhere in the claim
            raise Refusal(f"its {key} {quoted(inner)} is in a volume that shares its claim. Mount the whole volume")
        if folder and self._regroups and not (read_only or self._trusted):
            raise Refusal("its fsGroup would change the files of other volumes in the same claim. Take it out")
        if claim not in self._claims:
            volume = {
                "persistentVolumeClaim": {"claimName": claim, "readOnly": True}
            }  # or fsGroup would change its files
            self._claims[claim] = self._own(f"claim-{len(self._claims)}", volume, target)["name"]
        if not read_only:
            self._volumes[self._claims[claim]] = {"persistentVolumeClaim": {"claimName": claim}}
        return _mount(self._claims[claim], target, read_only, key, "/".join(filter(None, (folder, inner))))

    def _of_shelf(self, mount: ShelfMount, written: Json) -> Json:
        stock = self._stocks[name := mount.shelf]
        read_only, more = mount.read_only or stock.read_only, {k: written[k] for k in _PASSED_ON if k in written}
        key, inner = (
            ("subPathExpr", written["subPathExpr"]) if "subPathExpr" in written else ("subPath", mount.sub_path)
        )
        if stock.shelf.backing is Backing.CLAIM:
            assert stock.source
            return self._of_claim(stock.source, mount.target, read_only, inner, key) | more
        self._volumes[name] = self._source_of(stock)
        return _mount(name, mount.target, read_only, key, inner) | more

    def _source_of(self, stock: Stock) -> Json:
        shelf, stated = stock.shelf, self._stated.get(stock.shelf.name, {})
        if shelf.backing is Backing.HOST:
            return {"hostPath": {**stated.get("hostPath", {}), "path": shelf.source}}
        if shelf.backing is not Backing.FILES:
            medium = stated.get("emptyDir", {}).get("medium") or "Memory" * (shelf.backing is Backing.MEMORY)
            limit = {"sizeLimit": allotments.size(shelf.size)} if shelf.size else {}
            return {"emptyDir": ({"medium": medium} if medium else {}) | limit}
        items = [{"key": self._parcel.put(text), "path": path, "mode": mode} for path, text, mode in stock.files]
        sources = [{"secret": {"name": self._parcel.name, "items": items}}] if items else []  # no items: all keys
        if self._trusted:
            sources += map(_borrowed, stock.borrowed)
            projections = stated.get("projected", {}).get("sources", ())
            sources += (one for one in projections if any(key in one for key in CLUSTER_PROJECTIONS))
        whole = [one.mode & 0o777 for one in stock.borrowed if one.source.key is None]
        return {"projected": {"sources": sources, **({"defaultMode": whole[0]} if whole else {})}}


def place_of(target: str, folder: str | None) -> str:
    return _target(posixpath.join(folder or "/", target))


def volume_variable(name: str) -> str:
    return "CORRAL_VOLUME_" + re.sub(r"\W", "_", name)


def _target(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _mount(name: str, target: str, read_only: bool, key: str, inner: str) -> Json:
    return (
        {"name": name, "mountPath": target}
        | ({"readOnly": True} if read_only else {})
        | ({key: inner} if inner else {})
    )


def _source(volume: Json) -> Json:
    return {key: value for key, value in volume.items() if key != "name"}


def _borrowed(file: GivenFile) -> Json:
    source = file.source
    items = {} if source.key is None else {"items": [{"key": source.key, "path": file.path, "mode": file.mode & 0o777}]}
    kind = "secret" if source.giver is Giver.SECRET else "configMap"
    return {kind: {"name": source.name, "optional": source.optional, **items}}


def _otherwise_used(container: Json) -> Iterator[str]:
    for variable in container.get("env", ()):
        reference = variable.get("valueFrom", {}).get("fileKeyRef")
        if isinstance(reference, dict) and "volumeName" in reference:
            yield str(reference["volumeName"])


def _shared_memory(role: Role) -> int:
    return role.shared_memory or (max(2**26, role.memory // 2) if role.memory else USUAL_SHARED_MEMORY)
