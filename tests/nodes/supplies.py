"""What a kubelet gives a container: its image, its variables and its volumes."""

import json
import re
from base64 import b64decode

from tests.nodes.api import path
from tests.nodes.sandboxes import PATH, hand_over, make_folder

LOGIN = ("ada", "open: sesame")  # for an image with "private" in its name
PROJECTED = ("secret", "configMap", "downwardAPI")


class Lacking(Exception):
    """The pod waits, and the kubelet tries again."""


def expanded(text, env):
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda match: "$" if match[0] == "$$" else env.get(match[1], match[0]), text)


def hostname(pod):
    return pod["spec"].get("hostname") or pod["metadata"]["name"][:63].rstrip("-.")


class Supplies:
    def __init__(self, api, pod, folder, claims, address):
        self.pod, self._api, self._folder, self._claims, self._address = pod, api, folder, claims, address
        self._volumes, self._following = {}, []

    async def pull(self, image):
        if "missing" in image:
            raise Lacking("not found")
        for secret in self.pod["spec"].get("imagePullSecrets", ()) if "private" in image else ():
            data = await self._data("secret", secret | {"optional": True})
            login = json.loads(data.get(".dockerconfigjson", "{}")).get("auths", {}).get(image.split("/")[0], {})
            pair = (login.get("username"), login.get("password"))
            if pair == LOGIN or b64decode(login.get("auth", "")).decode() == ":".join(LOGIN):
                return
        if "private" in image:
            raise Lacking("pull access denied, repository does not exist or may require authorization")

    async def variables(self, container):
        """Those that `$(NAME)` can stand for, and then all."""
        env = {}
        for source in container.get("envFrom", ()):
            kind = "secret" if "secretRef" in source else "configMap"
            data = await self._data(kind, source[f"{kind}Ref"])
            env |= {source.get("prefix", "") + key: value.decode(errors="replace") for key, value in data.items()}
        for one in container.get("env", ()):
            [(kind, source)] = one.get("valueFrom", {"value": one.get("value", "")}).items()
            if kind == "value":
                env[one["name"]] = expanded(source, env)
            elif kind == "fieldRef":
                env[one["name"]] = self._field(source["fieldPath"])
            elif (key := source["key"]) in (data := await self._data(kind.removesuffix("KeyRef"), source)):
                env[one["name"]] = data[key].decode(errors="replace")
            elif not source.get("optional"):
                where = f"{kind[0].upper()}{kind[1:-6]} {self.pod['metadata']['namespace']}/{source['name']}"
                raise Lacking(f"couldn't find key {key} in {where}")
        return env, {"PATH": PATH, "HOSTNAME": hostname(self.pod), "HOME": "/root"} | env

    async def make_volumes(self):
        for volume in self.pod["spec"].get("volumes", ()):
            try:
                if volume["name"] not in self._volumes:
                    self._volumes[volume["name"]] = await self._make(volume)
            except Lacking as error:
                raise Lacking(f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}') from None

    def refresh(self, pod):
        self.pod = pod
        for folder, item in self._following:
            _project(folder, item, self._field(item["fieldRef"]["fieldPath"]).encode())

    def mounts(self, container):
        """As options of bwrap."""
        words = []
        for mount in sorted(container.get("volumeMounts", ()), key=lambda one: one["mountPath"].rstrip("/").count("/")):
            folder, writable = self._volumes[mount["name"]]
            source, target = make_folder(folder / mount.get("subPath", "")).resolve(), mount["mountPath"]
            words += ["--bind" if writable and not mount.get("readOnly") else "--ro-bind", source, target]
        return words

    async def _make(self, volume):
        """Its folder, and whether that can be written."""
        if claim := volume.get("persistentVolumeClaim"):
            if not (found := await self._get("persistentvolumeclaims", claim["claimName"])):
                raise Lacking(f'persistentvolumeclaims "{claim["claimName"]}" not found')
            return make_folder(self._claims / found["metadata"]["uid"]), not claim.get("readOnly")
        folder, [kind] = make_folder(self._folder / "volumes" / volume["name"]), volume.keys() - {"name"}
        if kind == "emptyDir":
            return folder, True
        if kind not in (*PROJECTED, "projected"):
            raise Lacking(f"this node has no volumes of the kind {kind}")
        for source in volume[kind].get("sources", [volume]):
            for part in source.keys() & PROJECTED:
                await self._fill(folder, part, source[part], {"mode": volume[kind].get("defaultMode", 0o644)})
        return folder, False

    async def _fill(self, folder, kind, source, defaults):
        if kind == "downwardAPI":
            self._following += [(folder, defaults | item) for item in source.get("items", ())]
            self.refresh(self.pod)
            return
        data = await self._data(kind, {"name": source.get("secretName")} | source)
        for item in source.get("items") or [{"key": key, "path": key} for key in data]:
            if item["key"] in data:
                _project(folder, defaults | item, data[item["key"]])
            elif not source.get("optional"):
                raise Lacking(f"references non-existent {kind.lower()} key: {item['key']}")

    async def _get(self, kind, name):
        return await self._api.call("GET", path(kind, self.pod["metadata"]["namespace"], name))

    async def _data(self, kind, source):
        if not (found := await self._get(f"{kind.lower()}s", source["name"]) or {}) and not source.get("optional"):
            raise Lacking(f'{kind.lower()} "{source["name"]}" not found')
        read = b64decode if kind == "secret" else str.encode
        data = {key: read(value) for key, value in found.get("data", {}).items()}
        return data | {key: b64decode(value) for key, value in found.get("binaryData", {}).items()}

    def _field(self, where):
        known = self.pod | {"status": {"podIP": self._address, "hostIP": "127.0.0.1"}}
        part, name, key = re.fullmatch(r"(\w+)\.(\w+)(?:\['(.*)'\])?", where).groups()
        value = known[part].get(name, {})
        if isinstance(value, dict):
            return value.get(key, "") if key else "\n".join(f"{k}={json.dumps(value[k])}" for k in sorted(value))
        return value


def _project(folder, item, content):
    """As a kubelet lays it out: a link into `..data`, where a file changes in one step."""
    make_folder((file := folder / "..data" / item["path"]).parent)
    (draft := folder / "..draft").write_bytes(content)
    hand_over(draft).chmod(item["mode"])
    draft.replace(file)
    if not (link := folder / item["path"].split("/")[0]).is_symlink():
        link.symlink_to(f"..data/{link.name}")
