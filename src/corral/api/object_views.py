"""Objects with kubectl's columns and states, and as Kubernetes' API would write them."""

import base64
import json
from collections.abc import Mapping
from datetime import UTC, datetime

from corral import formats
from corral.formats.kubernetes.content import JOB, SEAL, USER
from corral.formats.kubernetes.workloads import INDEX
from corral.model import kinds, workloads
from corral.model.cluster import Node
from corral.model.job import Cause, Job, State
from corral.model.kinds import DEPLOYMENT, POD
from corral.model.objects import CLAIM, CONFIG, SECRET, Stored
from corral.model.quantities import format_size
from corral.model.resources import Resources
from corral.model.volumes import ClaimState
from corral.model.workloads import TaskPod
from corral.service.callers import Caller
from corral.service.cluster import NodeUse
from corral.service.inventory import Found

NONE, UNKNOWN = "<none>", "<unknown>"
_OF_A_KUBELET = ("INTERNAL-IP", "EXTERNAL-IP", "OS-IMAGE", "KERNEL-VERSION", "CONTAINER-RUNTIME")
# Corral has nothing to say in these. They keep the other columns where a script for kubectl looks for them.
FILLERS = ("VOLUMEATTRIBUTESCLASS", "VOLUMEMODE", "VERSION", *_OF_A_KUBELET)
_FAILURES = {Cause.OUT_OF_MEMORY: "OOMKilled", Cause.IMAGE_PULL: "ErrImagePull", Cause.NOT_STARTED: "StartError"}
_FAILURES |= {Cause.TIME_LIMIT: "DeadlineExceeded", Cause.DISK_LIMIT: "Evicted", Cause.LOST: "ContainerStatusUnknown"}
_HINDERED = dict.fromkeys(("quota", "unschedulable", "cluster"), "Pending") | {"init": "PodInitializing"}
_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}
_AGES = ((120, "s"), (600, "ms"), (3 * 3600, "m"), (8 * 3600, "hm"), (2 * 86400, "h"), (8 * 86400, "dh"))

Cells = dict[str, str]


def age(seconds: float) -> str:
    whole = max(0, int(seconds))
    units = next((units for below, units in _AGES if whole < below), "d" if whole < 2 * _UNITS["y"] else "yd")
    first, rest = divmod(whole, _UNITS[units[0]])
    second = rest // _UNITS[units[-1]]
    return f"{first}{units[0]}" + f"{second}{units[-1]}" * bool(second)


def moment(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def pod_state(pod: TaskPod) -> tuple[str, str]:
    """Its phase, and what the column STATUS says."""
    job, task = pod.job, pod.task
    if task is None:
        return ("Failed", "Error") if job.state.final else ("Pending", "Pending")
    if task.restarts and not job.verdict:
        ran = task.exit and task.exit.cause not in (Cause.PREEMPTED, Cause.STALLED)
        return ("Running", "CrashLoopBackOff") if ran else ("Pending", "Pending")
    if task.exit and task.exit.cause is Cause.STALLED and not job.state.final:
        return "Pending", "Pending"
    if result := task.result:
        return ("Succeeded", "Completed") if result.succeeded else ("Failed", _FAILURES.get(result.cause, "Error"))
    if job.state is State.STOPPING:
        return "Running", "Terminating"
    if task.started_at is None:
        code, brief = pod.hindrance or ("", "")
        return "Pending", brief if code == "container" else _HINDERED.get(code, "ContainerCreating")
    return "Running", "Suspended" if job.state is State.SUSPENDED else "Running"


def restarts(pod: TaskPod) -> int:
    return max(0, len(pod.job.attempts) - 1) + (pod.task.key.run if pod.task else 0)


def job_state(job: Job) -> str:
    if job.state is State.SUCCEEDED:
        return "Complete"
    if job.state.final or job.state is State.DEBUGGING:
        return "Failed"
    return "Terminating" if job.stop_requested else "Suspended" if job.paused else "Running"


def counts(job: Job) -> dict[str, int]:
    if array := job.array:
        done = {"succeeded": array.succeeded, "failed": array.failed + array.stopped}
        return {"wanted": len(job.spec.array.indices) if job.spec.array else 0, **done} | dict.fromkeys(
            ("active", "ready"), array.running
        )
    states = [pod_state(pod) for pod in workloads.pods_of(job)]
    phases, wanted = [phase for phase, _ in states], job.spec.task_count
    return {
        "wanted": wanted,
        "succeeded": wanted if job.state is State.SUCCEEDED else phases.count("Succeeded"),
        "failed": 0 if job.state is State.SUCCEEDED else phases.count("Failed"),
        "active": phases.count("Pending") + phases.count("Running"),
        "ready": states.count(("Running", "Running")),
    }


def created_at(found: Found) -> float | None:
    if isinstance(found.thing, Stored):
        return found.thing.created_at
    return found.job.submitted_at if found.job else None


def columns(found: Found, now: float) -> tuple[Cells, Cells]:
    """The usual ones, and those that -o wide adds: kubectl's, and then Corral's own."""
    thing, made = found.thing, created_at(found)
    old = {"AGE": age(now - made) if made else UNKNOWN}
    whose = {"USER": found.user or NONE} | ({"JOB": str(found.job.id)} if found.job else {})
    if isinstance(thing, TaskPod):
        status = pod_state(thing)[1]
        usual = {"READY": f"{int(status == 'Running')}/1", "STATUS": status, "RESTARTS": str(restarts(thing))}
        place = {"IP": thing.address or NONE, "NODE": thing.node or NONE}
        return usual | old, place | dict.fromkeys(("NOMINATED NODE", "READINESS GATES"), NONE) | whose
    if isinstance(thing, Job):
        roles, count = thing.spec.roles, counts(thing)
        wide = {
            "CONTAINERS": ",".join(workloads.containers_of(role)[0] for role in roles),
            "IMAGES": ",".join(role.image or NONE for role in roles),
            "SELECTOR": ",".join(f"{key}={value}" for key, value in _selector(thing).items()) or NONE,
        }
        if found.kind == DEPLOYMENT:
            usual = {"READY": f"{count['ready']}/{count['wanted']}", "UP-TO-DATE": str(count["active"])}
            return usual | {"AVAILABLE": str(count["ready"])} | old, wide | whose
        usual = {"STATUS": job_state(thing), "COMPLETIONS": f"{count['succeeded']}/{count['wanted']}"}
        took = age((thing.ended_at or now) - (thing.started_at or thing.submitted_at))
        return usual | {"DURATION": took} | old, wide | whose
    if isinstance(thing, Stored):
        last, mode = {"VOLUMEATTRIBUTESCLASS": "<unset>"} | old, {"VOLUMEMODE": "Filesystem"}
        if state := found.state:
            usual = {"STATUS": state.phase, "VOLUME": state.volume or NONE, "CAPACITY": state.capacity or NONE}
            usual["ACCESS MODES"] = ",".join(_MODES.get(mode, mode) for mode in state.access_modes) or NONE
            names = {"CLUSTER NAME": state.name, "CORRAL VOLUME": thing.volume or NONE}
            return usual | {"STORAGECLASS": state.storage_class or NONE} | last, mode | names | whose
        if claim := thing.claim:
            usual = {"STATUS": "Bound", "VOLUME": thing.volume or ""}
            usual["CAPACITY"] = format_size(claim.size) if claim.size else NONE
            usual["ACCESS MODES"] = ",".join(_MODES.get(mode, mode) for mode in claim.access_modes) or NONE
            return usual | {"STORAGECLASS": claim.storage_class or NONE} | last, mode | whose
        typed = {"TYPE": thing.type or "Opaque"} if thing.kind == SECRET else {}
        return typed | {"DATA": str(len(thing.sizes))} | old, whose
    if isinstance(thing, NodeUse):
        node = thing.node
        status = "NotReady" if node.is_down else "Ready" + ",SchedulingDisabled" * (node.drained or not node.takes_jobs)
        gpus = "no limit" if node.limits.gpus is None else f"{max(0, thing.free.gpus)}/{node.capacity.gpus}"
        wide = dict.fromkeys(_OF_A_KUBELET, UNKNOWN) | {"FREE GPUS": gpus, "GPU MODEL": node.gpu_model or NONE}
        return {"STATUS": status, "ROLES": NONE} | old | {"VERSION": UNKNOWN}, wide
    return {"STATUS": "Active"} | old, {"RUNNING": str(thing.running), "WAITING": str(thing.waiting)}


def _selector(job: Job) -> Cells:
    """What `get pods -l` finds its pods by."""
    if workloads.kind_of(job) == DEPLOYMENT:
        return workloads.pod_labels(job, job.spec.roles[0])
    return {"batch.kubernetes.io/job-name": workloads.plain_name(job)}


def amounts(resources: Resources) -> Cells:
    cpus = f"{resources.millicpus}m" if resources.millicpus % 1000 else resources.millicpus // 1000
    found = {
        "cpu": cpus,
        "memory": resources.memory and format_size(resources.memory),
        "nvidia.com/gpu": resources.gpus,
    }
    return {name: str(amount) for name, amount in found.items() if amount}


def node_amounts(node: Node, resources: Resources) -> Cells:
    """Without what a quota leaves open."""
    pairs = zip(resources.at_least_nothing(), node.limits, strict=False)
    return amounts(Resources(*(0 if most is None else amount for amount, most in pairs)))


def manifest(found: Found, reader: Caller) -> dict[str, object]:
    """It is rebuilt from what runs, and so differs from the file. Its seal tells `apply` that it means the same."""
    notes = _stated({USER: found.user, JOB: found.job and str(found.job.id)})
    written = _manifest(found, notes)
    applied = found.thing.identity if isinstance(found.thing, Stored) else found.job and found.job.spec.identity
    # With a seal, guesses at what is hidden from the reader could be tried.
    is_open = found.user == reader.name or found.kind in (CLAIM, CONFIG) or (reader.admin and found.kind != SECRET)
    if applied and applied.kind == found.kind and is_open:
        reading = formats.read_jobs(json.dumps(written))
        for copy in filter(None, (*(one.identity for one in reading.jobs), *(one.identity for one in reading.stored))):
            return _manifest(found, notes | {SEAL: applied.seal_for(copy)})
    return written


def _manifest(found: Found, notes: Mapping[str, object]) -> dict[str, object]:
    thing = found.thing
    metadata: dict[str, object] = {"name": found.name, "namespace": found.queue, "labels": dict(found.labels)}
    metadata |= {"creationTimestamp": moment(created_at(found)), "annotations": notes}
    head = {"apiVersion": kinds.api_version(found.kind), "kind": found.kind, "metadata": _stated(metadata)}
    if isinstance(thing, TaskPod):
        return head | _pod(thing)
    if isinstance(thing, Job):
        return head | _job(thing)
    if isinstance(thing, Stored):
        return head | _stored(thing, found.values.data if found.values else {}, found.state)
    if isinstance(thing, NodeUse):
        status = dict.fromkeys(("capacity", "allocatable"), node_amounts(thing.node, thing.node.capacity))
        ready = {"conditions": [{"type": "Ready", "status": str(not thing.node.is_down)}]}
        return head | {"spec": _stated({"unschedulable": thing.node.drained}), "status": status | ready}
    return head | {"status": {"phase": "Active"}}


def _stated(fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value}


def _template(job: Job, role_name: str | None = None) -> dict[str, dict[str, object]]:
    role = job.spec.role(role_name) if role_name else job.spec.roles[0]
    if role.pod and role.pod.template:
        return {"spec": {}, **json.loads(role.pod.template)}
    container = {"name": role.name, "image": role.image, "resources": {"requests": amounts(role.resources)}}
    return {"spec": {"containers": [_stated(container | {"command": list(role.command)})]}}


def _pod(pod: TaskPod) -> dict[str, object]:
    (phase, status), task = pod_state(pod), pod.task
    state: dict[str, object] = {"waiting": {"reason": status}}
    if task and task.result and phase in ("Succeeded", "Failed"):
        times = _stated({"startedAt": moment(task.started_at), "finishedAt": moment(task.result.at)})
        state = {"terminated": {"exitCode": task.result.code, "reason": status, **times}}
    elif task and task.started_at and not task.result:
        state = {"running": {"startedAt": moment(task.started_at)}}
    ready = status == "Running"
    container = {
        "name": workloads.containers_of(pod.role)[0],
        "ready": ready,
        "restartCount": restarts(pod),
        "state": state,
    }
    placed = _stated({"podIP": pod.address, "startTime": task and moment(task.placed_at)})
    conditions = [{"type": "PodScheduled", "status": str(bool(pod.node))}, {"type": "Ready", "status": str(ready)}]
    return {
        "spec": _template(pod.job, pod.role.name)["spec"] | _stated({"nodeName": pod.node}),
        "status": {"phase": phase, "conditions": conditions, **placed, "containerStatuses": [container]},
    }


def _job(job: Job) -> dict[str, object]:
    count, spec, kind = counts(job), job.spec, workloads.kind_of(job)
    assert kind != POD
    if kind == DEPLOYMENT:
        ready = dict.fromkeys(("readyReplicas", "availableReplicas"), count["ready"])
        status = _stated({"replicas": count["active"], **ready})
        template = _template(job)
        metadata = template.setdefault("metadata", {})
        metadata["labels"] = metadata.get("labels") or {"app": job.name[:63].rstrip("-.")}
        selector = {"matchLabels": metadata["labels"]}
        return {"spec": {"replicas": count["wanted"], "selector": selector, "template": template}, "status": status}
    limits = {"backoffLimit": spec.failure_budget, "activeDeadlineSeconds": spec.deadline}
    stated = {key: int(value) for key, value in limits.items() if value is not None}
    stated |= {} if spec.listed_for is None else {"ttlSecondsAfterFinished": int(spec.listed_for)}
    sizes = {"completions": count["wanted"], "parallelism": spec.max_running or count["wanted"]}
    role, state = spec.roles[0], job_state(job)
    if spec.identity and role.min_succeeded:  # a work queue
        del sizes["completions"]
    indexed = role.pod and INDEX in role.pod.main.variables
    modes = _stated({"completionMode": indexed and "Indexed", "suspend": state == "Suspended"})
    status = {name: count[name] for name in ("active", "ready", "succeeded", "failed")}
    status["startTime"] = moment(job.started_at)
    status["completionTime"] = moment(job.ended_at) if state == "Complete" else None
    status["conditions"] = [{"type": state, "status": "True"}] * (state in ("Complete", "Failed", "Suspended"))
    return {"spec": {**sizes, **modes, **stated, "template": _template(job)}, "status": _stated(status)}


def _stored(stored: Stored, values: Mapping[str, str], state: ClaimState | None) -> dict[str, object]:
    if claim := stored.claim:
        size = _stated({"storage": claim.size and format_size(claim.size)})
        spec = {"accessModes": list(claim.access_modes), "resources": {"requests": size}, "volumeName": stored.volume}
        if state:
            spec |= {"volumeName": state.volume, "storageClassName": state.storage_class or claim.storage_class}
            status = {"phase": state.phase, "capacity": _stated({"storage": state.capacity})}
            return {"spec": _stated(spec), "status": _stated(status)}
        return {
            "spec": _stated({**spec, "storageClassName": claim.storage_class}),
            "status": {"phase": "Bound", "capacity": size},
        }
    encoded = {key: base64.b64encode(text.encode(errors="surrogateescape")).decode() for key, text in values.items()}
    if stored.kind == SECRET:
        return _stated({"type": stored.type or "Opaque", "data": encoded})
    texts = {key: text for key, text in values.items() if text.encode(errors="replace").decode() == text}
    return _stated({"data": texts, "binaryData": {key: encoded[key] for key in values if key not in texts}})
