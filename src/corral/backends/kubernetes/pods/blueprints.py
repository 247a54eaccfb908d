"""A task's launch as Kubernetes objects."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from corral.backends.kubernetes import names, wrapper
from corral.backends.kubernetes.capacity.amounts import GPU
from corral.backends.kubernetes.link.connection import Json
from corral.backends.kubernetes.names import Names
from corral.backends.kubernetes.pods import allotments, limitations, siting
from corral.backends.kubernetes.pods.containers import Containers
from corral.backends.kubernetes.pods.parcels import Parcel, in_the_open, pull_secret_data
from corral.backends.kubernetes.pods.stowage import WORKSPACE, Stowage
from corral.backends.protocol import GangLaunch, TaskLaunch
from corral.config.kubernetes import KubernetesSection
from corral.model import pod_reach
from corral.model.errors import Refusal, quoted
from corral.model.job import Job, Placement
from corral.model.kinds import DEPLOYMENT, POD
from corral.model.site_rules import JOB_LISTING
from corral.model.spec import JobSpec, Role

LOOPBACK = "127.0.0.1"
MASTER_PORT, OWN_PORT = 29500, 20000  # each pod has its own address. Named ports follow the latter
SPARE = 3600.0  # for pulls and peers
_LONGEST = 2**31 - 1  # of a deadline
_OF_ANY_POD = ("securityContext", "dnsPolicy", "dnsConfig", "hostAliases", "hostUsers", "os", "runtimeClassName")
_OF_AN_ADMINS = (
    *("hostNetwork", "hostPID", "hostIPC", "serviceAccountName", "automountServiceAccountToken"),
    *("priorityClassName", "resourceClaims", "schedulingGates", "readinessGates", "subdomain"),
)
_HOSTNAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


@dataclass(frozen=True, slots=True)
class Blueprint:
    workload: Json  # a Pod, or a tenant's Job. Its name is `Names.of_task`
    secrets: tuple[Json, ...]  # to be made first
    service: Json | None  # the same for all tasks of the attempt
    containers: tuple[str, ...]  # in the order in which they run. The last is the task's own
    wrapped: bool  # it runs under the wrapper, which takes orders
    waits: bool  # its command starts at the order to go
    workspace: str | None  # the folder in its container that the code must be put into before that
    spare: float  # the seconds of the pod's deadline that are meant for getting started


class Blueprints:
    def __init__(self, names: Names, settings: KubernetesSection, products: siting.Products | None = None) -> None:
        self._names, self._settings, self._products = names, settings, products
        self._last: tuple[Mapping[str, str], frozenset[str], dict[str, Json]] | None = None

    def refusal(self, spec: JobSpec) -> str | None:
        return next(limitations.faults(spec, self._settings), None)

    def warnings(self, spec: JobSpec) -> list[str]:
        found = list(dict.fromkeys(limitations.shortfalls(spec, self._settings)))
        by_label = any(
            allotments.card_of(pod_reach.template_of(role.pod)[1]) == GPU for role in spec.roles if role.gpus
        )
        model = spec.gpu_model if self._settings.is_tenant and by_label else None
        if model and not (self._products and self._products(model)):
            found.append(f"No node is known to have the GPU {quoted(model)}, so it must be the whole {siting.PRODUCT}.")
        return found

    def placement(self, node: str, role: Role, leader: bool, job: Job, index: int) -> Placement:
        attempt = job.attempt.number if job.attempt else len(job.attempts) + 1
        address = self._names.address(job.id, attempt, role.name, index) if job.spec.task_count > 1 else LOOPBACK
        free = (port for port in range(OWN_PORT + 1, 2**16) if port != MASTER_PORT)
        ports = {name: tuple([next(free) for _ in range(count)]) for name, count in role.ports.items()}
        master_port = MASTER_PORT if leader or not job.spec.gang else None
        return Placement(node, address, OWN_PORT, master_port, tuple(range(role.resources.gpus)), ports)

    def of(self, gang: GangLaunch, task: TaskLaunch) -> Blueprint:
        """A `Refusal` completes the sentence "It could not start"."""
        spec, name = gang.spec or JobSpec((task.role,)), self._names.of_task(task.key)
        metadata, stated = _template(task, gang.trusted)
        wrapping = self._wrapping(gang, task, spec)
        parcel = Parcel(f"{name}-given", task.secrets)
        pod = self._fields(gang, task, spec, stated) | self._contents(gang, task, stated, parcel, wrapping)

        is_bare = not self._settings.is_tenant or _may_idle(gang, spec)
        deadline, spare = self._deadline(gang, task, spec, is_bare)
        if deadline:
            pod["activeDeadlineSeconds"] = deadline
        peers = self._names.of_peers(task.key.job, task.key.attempt)
        labels = self._names.labels | {names.PEERS: peers, names.JOB: _job_label(task)}
        own = labels | {names.TASK: name}
        secrets = [_secret(parcel.name, own, "Opaque", parcel.data())] if parcel else []
        pulled = [(one.role.image or "", one.login) for one in (task, *task.init, *task.beside) if one.login]
        logins = list(task.borrowed_logins) if gang.trusted else []
        if pulled:
            logins.insert(0, f"{name}-login")
            secrets.append(_secret(logins[0], own, "kubernetes.io/dockerconfigjson", pull_secret_data(pulled)))
        if logins:
            pod["imagePullSecrets"] = [{"name": one} for one in logins]

        tags = _tags(metadata if gang.trusted else {}, own, wrapping)
        init = [one["name"] for one in pod.get("initContainers", ()) if not allotments.is_sidecar(one)]
        return Blueprint(
            _pod(name, tags, pod) if is_bare else _job(name, own, tags, pod),
            tuple(secrets),
            _service(peers, labels) if spec.task_count > 1 else None,
            (*init, pod["containers"][0]["name"]),
            wrapping is not None,
            wrapping is not None and wrapping.patience is not None,
            WORKSPACE if gang.workspace else None,
            spare,
        )

    def _shared(self, gang: GangLaunch, task: TaskLaunch) -> dict[str, Json]:
        """Made once for all tasks of a launch, or a gang's pods would take time and memory by the square."""
        if not (self._last and self._last[0] is gang.env and self._last[1] == task.secrets):
            self._last = gang.env, task.secrets, in_the_open(gang.env, task.secrets)
        return self._last[2]

    def _wrapping(self, gang: GangLaunch, task: TaskLaunch, spec: JobSpec) -> wrapper.Wrapping | None:
        if not task.command and task.script is None:
            if gang.workspace or gang.is_attended:
                raise Refusal("it states no command, and Corral cannot hold back the entry point of its image")
            return None
        waits = gang.is_attended or gang.workspace is not None or (spec.gang and spec.task_count > 1)
        has_shell = task.script is not None or bool(task.files)  # its end would cost its children their grace
        if not (waits or task.keep or has_shell):
            return None
        keep = task.keep and replace(task.keep, seconds=self._hold(task.keep.seconds))
        patience = 2 * self._settings.start_timeout if waits else None
        return wrapper.Wrapping(self._names.mark(task.key), patience, gang.stop_grace, keep, gang.window is not None)

    def _hold(self, seconds: float) -> float:
        return min(seconds, self._settings.max_idle) if self._settings.is_tenant else seconds

    def _deadline(self, gang: GangLaunch, task: TaskLaunch, spec: JobSpec, is_bare: bool) -> tuple[int | None, float]:
        """With the part of it that is spare."""
        hold = task.keep.seconds if task.keep else (spec.debug and spec.debug_hold) or 0
        needed = gang.time_limit + self._hold(hold) + gang.stop_grace if gang.time_limit else math.inf
        allowed = (is_bare and self._settings.is_tenant and gang.pod_life) or math.inf
        if (seconds := min(needed + SPARE, allowed)) == math.inf:
            return None, SPARE
        return min(math.ceil(seconds), _LONGEST), max(0.0, seconds - needed)

    def _fields(self, gang: GangLaunch, task: TaskLaunch, spec: JobSpec, stated: Json) -> Json:
        """Those of the pod as a whole."""
        key, settings = task.key, self._settings
        peers = self._names.of_peers(key.job, key.attempt)
        pod = {name: stated[name] for name in _OF_ANY_POD + _OF_AN_ADMINS * gang.trusted if name in stated} | {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": math.ceil(gang.stop_grace),
            "enableServiceLinks": False,
            "hostname": self._names.hostname(key.role, key.index),
        }
        if gang.trusted and "serviceAccount" in stated:
            pod.setdefault("serviceAccountName", stated["serviceAccount"])
        if "serviceAccountName" not in pod:
            pod.setdefault("automountServiceAccountToken", False)
        if not pod.get("hostPID"):
            pod["shareProcessNamespace"] = True  # a command that is process 1 could not be signalled
        if spec.task_count > 1:
            pod["subdomain"] = peers
            if pod.get("hostNetwork"):
                pod.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
        elif task.role.pod:
            wanted = (stated.get("hostname", ""), task.env.get("HOSTNAME", ""), pod["hostname"])
            pod["hostname"] = next(name for name in wanted if _HOSTNAME.fullmatch(str(name)))

        card = allotments.card_of(stated) if task.role.gpus else None
        if settings.runtime_class and (card or "runtimeClassName" in pod):
            pod["runtimeClassName"] = (gang.trusted and pod.get("runtimeClassName")) or settings.runtime_class
        if tolerations := siting.tolerations(spec.tolerations, stated, card):
            pod["tolerations"] = tolerations
        if not settings.is_tenant:
            return pod | siting.pinned(task.placement.node)
        if gang.trusted and "topologySpreadConstraints" in stated:
            pod["topologySpreadConstraints"] = stated["topologySpreadConstraints"]
        wishes = {k: one for k, one in stated.get("affinity", {}).items() if gang.trusted or k == "nodeAffinity"}
        return pod | siting.chosen(spec, wishes, card, self._products, {names.PEERS: peers})

    def _contents(
        self, gang: GangLaunch, task: TaskLaunch, stated: Json, parcel: Parcel, wrapping: wrapper.Wrapping | None
    ) -> Json:
        stowage = Stowage(task, stated, parcel, gang.trusted)
        containers = Containers(gang, parcel, stowage, self._settings.is_tenant, self._shared(gang, task))
        resources = allotments.allot(task.role, stated, self._settings.is_tenant)
        first, *beside = stated["containers"]
        main = containers.main(task, first, resources[first["name"]], wrapping)
        init, beside = (
            [containers.other(launch, one, resources[one["name"]]) for launch, one in zip(*pair, strict=True)]
            for pair in ((task.init, stated["initContainers"]), (task.beside, beside))
        )
        return {"containers": [main, *beside], "volumes": stowage.volumes} | ({"initContainers": init} if init else {})


def _template(task: TaskLaunch, trusted: bool) -> tuple[Json, Json]:
    """Its metadata and its spec, which has an entry for each container of the launch."""
    pod = task.role.pod
    if pod and not trusted and (fields := [*pod.host_access, *pod_reach.for_admins(pod)]):
        raise Refusal(f"its pod has {', '.join(fields)}, which needs an admin's consent")
    metadata, spec = pod_reach.template_of(pod)
    by_name = {one["name"]: one for key in ("containers", "initContainers") for one in spec.get(key, ())}

    def stated(launch: TaskLaunch) -> Json:
        name = launch.container.name if launch.container else "main"
        return by_name.get(name) or {"name": name}

    containers = {"containers": list(map(stated, (task, *task.beside))), "initContainers": list(map(stated, task.init))}
    return metadata, spec | containers


def _may_idle(gang: GangLaunch, spec: JobSpec) -> bool:
    kind = spec.identity.kind if spec.identity else None
    return kind in (POD, DEPLOYMENT) or gang.is_attended


def _job_label(task: TaskLaunch) -> str:
    return "-".join(str(part) for part in task.key.job if part is not None)


def _tags(stated: Json, labels: dict[str, str], wrapping: wrapper.Wrapping | None) -> Json:
    def kept(part: str) -> dict[str, str]:
        return {key: value for key, value in stated.get(part, {}).items() if not limitations.RESERVED.match(key)}

    orders = {names.ORDERS: wrapper.orders(wrapping.patience is None, None)} if wrapping else {}
    annotations = kept("annotations") | orders
    return {"labels": kept("labels") | labels} | ({"annotations": annotations} if annotations else {})


def _pod(name: str, tags: Json, spec: Json) -> Json:
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **tags}, "spec": spec}


def _job(name: str, labels: dict[str, str], tags: Json, pod: Json) -> Json:
    spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": JOB_LISTING, "template": {"metadata": tags, "spec": pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": labels}, "spec": spec}


def _secret(name: str, labels: dict[str, str], type: str, data: dict[str, str]) -> Json:
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type, "immutable": True, "data": data}


def _service(name: str, labels: dict[str, str]) -> Json:
    selector = {key: labels[key] for key in (names.INSTALLATION, names.PEERS)}
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "labels": labels}, "spec": spec}
