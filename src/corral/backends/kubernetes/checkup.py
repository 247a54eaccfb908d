"""Whether the cluster and the account are fit to run jobs. Nothing here changes anything."""

import asyncio
import logging
import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from corral.backends.checks import Check
from corral.backends.kubernetes.capacity.machines import slim_node
from corral.backends.kubernetes.link import connection as connections
from corral.backends.kubernetes.link.connection import NODES, Connection, Json, Rejected, Unreachable
from corral.backends.kubernetes.rights import Right, rights
from corral.backends.kubernetes.tasks.notes import FOLDER, Notes, place_of
from corral.config.kubernetes import KubernetesSection
from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.quantities import counted

OLDEST = (1, 30)  # whose exec can be told that its input has ended
PATIENCE = 20.0
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def check_cluster(settings: KubernetesSection, folder: str) -> list[Check]:
    try:
        connection = Connection(settings, folder)
    except Refusal as refusal:
        return [Check("kubeconfig", "failed", str(refusal))]
    logging.getLogger(connections.__name__).disabled = True  # a finding says the same
    return [*_jobs_elsewhere(connection, settings, folder), *asyncio.run(_Checkup(connection, settings).run())]


def require_same_place(settings: KubernetesSection, folder: str) -> None:
    """Raises `Refusal` if jobs run in another cluster, namespace or mode, or if the kubeconfig cannot work."""
    _check_place(Connection(settings, folder), settings, folder)


def _check_place(connection: Connection, settings: KubernetesSection, folder: str) -> None:
    notes = Notes(Path(folder, FOLDER))
    with suppress(OSError):  # the home of another account
        if notes.any():
            notes.check_place(place_of(connection.server, connection.namespace, settings.mode))


def _jobs_elsewhere(connection: Connection, settings: KubernetesSection, folder: str) -> list[Check]:
    try:
        _check_place(connection, settings, folder)
    except Refusal as refusal:
        return [Check("jobs", "failed", f"No server starts with these settings. {refusal}")]
    return []


class _Checkup:
    def __init__(self, connection: Connection, settings: KubernetesSection) -> None:
        self._connection, self._settings = connection, settings

    async def run(self) -> list[Check]:
        found, server = [], self._connection.server
        await self._connection.open()
        try:
            async for check in self._checks():
                found.append(check)
        except (Unreachable, Rejected) as error:
            advice = "See whether kubectl works here, with the same kubeconfig."
            found.append(Check("cluster", "failed", f"{server} cannot be used: {str(error).rstrip('.')}.", advice))
        finally:
            await self._connection.close()
        return found

    async def _checks(self) -> AsyncIterator[Check]:
        yield await self._version()
        yield await self._account()
        if not await self._may_anything():
            advice = "Check its spelling in kubernetes.namespace, or ask its admin to add you."
            yield Check("rights", "failed", f"It has no rights in the namespace {self._connection.namespace}.", advice)
            return
        lacks = [one for one in await asyncio.gather(*map(self._lack, rights(self._settings.is_tenant))) if one]
        for check in lacks or [Check("rights", "ok", f"It has all that {self._settings.mode} mode uses.")]:
            yield check
        with suppress(Rejected):  # which a check of the rights has told
            yield await self._nodes()
        with suppress(Rejected):  # Corral needs no such right
            yield await self._storage()

    async def _version(self) -> Check:
        version = str((await self._first_answer()).get("gitVersion"))
        message = f"{self._connection.server} answers, with Kubernetes {version}."
        if (numbers := re.match(r"v(\d+)\.(\d+)", version)) and tuple(map(int, numbers.groups())) < OLDEST:
            return Check("cluster", "warning", message, "Corral is made for {}.{} and later.".format(*OLDEST))
        return Check("cluster", "ok", message)

    async def _first_answer(self) -> Json:
        """One try, so that what is plainly wrong is told at once."""
        async with self._connection.stream("/version", silence=PATIENCE):
            return await self._call("GET", "/version")

    async def _account(self) -> Check:
        who, namespace = "The kubeconfig's user", self._connection.namespace
        with suppress(Rejected):
            review = await self._call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
            who = review["status"]["userInfo"]["username"]
        try:
            await self._call("GET", f"/api/v1/namespaces/{namespace}")
        except Rejected as rejected:
            if rejected.status == 404:
                advice = "Create it, or set kubernetes.namespace."
                return Check("account", "failed", f"There is no namespace {namespace}.", advice)
        return Check("account", "ok", f"{who}, in the namespace {namespace}.")

    async def _may_anything(self) -> bool:
        """Listing and watching do not count: an owner may do that in any namespace, also in one that is mistyped."""
        for right in rights(self._settings.is_tenant):
            verbs = set(right.verbs) - {"list", "watch"}
            if any(await asyncio.gather(*(self._may(right, verb) for verb in verbs))):
                return True
        return False

    async def _lack(self, right: Right) -> Check | None:
        answers = await asyncio.gather(*(self._may(right, verb) for verb in right.verbs))
        if not (verbs := [verb for verb, allowed in zip(right.verbs, answers, strict=True) if not allowed]):
            return None
        where = "the whole cluster" if right.everywhere else self._connection.namespace
        resource = f"{right.resource}.{right.group}" if right.group else right.resource
        message = f"It may not {', '.join(verbs)} {resource} in {where}."
        return Check("rights", "failed" if right.vital else "warning", message, right.cost)

    async def _may(self, right: Right, verb: str) -> bool:
        resource, _, part = right.resource.partition("/")
        asked = {"group": right.group, "resource": resource, "subresource": part, "verb": verb}
        asked["namespace"] = "" if right.everywhere else self._connection.namespace
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool((await self._call("POST", path, {"spec": {"resourceAttributes": asked}}))["status"]["allowed"])

    async def _nodes(self) -> Check:
        listed = await self._call("GET", self._connection.path(NODES) + "?resourceVersion=0")
        every = [slim_node(one)["node"] for one in listed["items"]]
        if not (nodes := [node for node in every if not node.closed]):
            message = f"The cluster has {counted(len(every), 'node')}, and none takes pods."
            return Check("nodes", "failed", message, "See: kubectl get nodes")
        gpus: Counter[str] = Counter()
        for node in nodes:
            gpus[node.gpu_model or "unlabelled"] += node.capacity.gpus
        usable = f"Pods can go to {len(nodes):,} of {counted(len(every), 'node')}"
        if not gpus.total():
            advice = "Jobs can run on CPUs only. GPUs need NVIDIA's device plugin, or its GPU operator."
            return Check("nodes", "warning", f"{usable}, and none has nvidia.com/gpu.", advice)
        models = ", ".join(f"{count:,} {model}" for model, count in (+gpus).most_common())
        return Check("nodes", "ok", f"{usable}, with {counted(gpus.total(), 'GPU')}: {models}.")

    async def _storage(self) -> Check:
        classes = [
            one["metadata"] for one in (await self._call("GET", "/apis/storage.k8s.io/v1/storageclasses"))["items"]
        ]
        names, wanted = [one["name"] for one in classes], self._settings.storage_class
        usual = next((one["name"] for one in classes if one.get("annotations", {}).get(_IS_DEFAULT) == "true"), None)
        if (chosen := wanted or usual) in names:
            return Check("storage", "ok", f"Volumes are {self._settings.access_mode} claims of the class {chosen}.")
        message = f"There is no StorageClass {quoted(wanted)}." if wanted else "There is no default StorageClass."
        choice = f"Set kubernetes.storage_class to one of {', '.join(names)}." if names else "Install a provisioner."
        advice = f"Volumes will get no storage.{did_you_mean(wanted or '', names) or ' ' + choice}"
        return Check("storage", "warning", message, advice)

    async def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        return await self._connection.call(method, path, body, patience=PATIENCE)
