"""What `describe` says of an object."""

import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from corral.api import object_views, views
from corral.api.object_views import NONE, Cells, age, amounts, moment
from corral.model import workloads
from corral.model.job import Cause, Job, JobId
from corral.model.objects import CONFIG, Stored
from corral.model.pods import Container
from corral.model.spec import Role
from corral.model.workloads import TaskPod
from corral.service.cluster import NodeUse
from corral.service.explanations import Prospect
from corral.service.inventory import Found
from corral.service.jobs import JobService
from corral.wire import replies

_ON_THE_NODE = {  # hindrances that are no failure to schedule
    "pulling": ("Normal", "Pulling"),
    **dict.fromkeys(("gang", "init"), ("Normal", "Starting")),
    **dict.fromkeys(("kubernetes", "container", "cluster"), ("Warning", "Failed")),
    "quota": ("Warning", "FailedCreate"),
}
_LEFT_OUT = ("AGE", "USER", "FREE GPUS", *object_views.FILLERS)  # other lines tell them, or there is nothing to
_TITLES = {"STORAGECLASS": "StorageClass", "GPU MODEL": "GPU Model"}


def waits(found: Found) -> bool:
    if isinstance(found.thing, TaskPod):
        return _waits(found.thing)
    if (job := found.job) is None or job.state.final:
        return False
    return bool(job.array) or any(map(_waits, workloads.pods_of(job)))


def _waits(pod: TaskPod) -> bool:
    phase, status = object_views.pod_state(pod)
    return phase == "Pending" or status == "CrashLoopBackOff"


def with_hindrance(service: JobService, found: Found) -> Found:
    pod = found.thing
    if isinstance(pod, TaskPod) and pod.task and (reason := service.explanations.hindrance(pod.job, pod.task)):
        return replace(found, thing=replace(pod, hindrance=(reason.code, reason.brief)))
    return found


def describe(service: JobService, found: Found, why: replies.Why | None) -> Cells:
    thing, job = found.thing, found.job
    facts = {"Name": found.name, "Namespace": found.queue, "User": found.user, "Labels": _lines(found.labels, "=")}
    facts["Created"] = moment(object_views.created_at(found))
    usual, wide = object_views.columns(found, time.time())
    if isinstance(thing, TaskPod):
        facts |= _pod(thing)
    else:
        cells = usual | ({} if job else wide)
        facts |= {_TITLES.get(name, name.title()): cell for name, cell in cells.items() if name not in _LEFT_OUT}
    if isinstance(thing, Job):
        names = [pod.name for pod in workloads.pods_of(thing)] if not thing.array else []
        facts["Pods"] = "\n".join(names[:20] + [f"and {len(names) - 20:,} more"] * (len(names) > 20))
        facts["Containers"] = "\n".join(map(_container, thing.spec.roles))
    elif isinstance(thing, Stored) and thing.kind == CONFIG and found.values:
        facts["Data"] = "\n".join(f"{key}:\n----\n{text}" for key, text in found.values.data.items()) or NONE
    elif isinstance(thing, Stored) and not thing.claim:
        facts["Data"] = _lines({key: f"{size} bytes" for key, size in thing.sizes.items()})
    elif found.state:
        facts["Events"] = "\n".join(found.state.events) or NONE
    elif isinstance(thing, NodeUse):
        sizes = {"Capacity": thing.node.capacity, "Free": thing.free}
        sizes |= {"Other Pods": thing.node.taken} if any(thing.node.taken) else {}
        facts |= {title: _lines(object_views.node_amounts(thing.node, size)) for title, size in sizes.items()}
        facts["Closed"] = thing.node.closed
        facts |= {"Jobs": ", ".join(map(str, thing.jobs)), "Drained": thing.drain_reason or thing.node.overload}
    if job:
        facts["Corral Job"] = f"{job.id}, {job.state}"
        if cause := service.diagnosis(job, job.verdict):
            facts["Diagnosis"] = f"{cause.message} {cause.advice}"
        facts["Events"] = _events(job, why, any(node.is_quota for node in service.site.nodes))
    return {name: text for name, text in facts.items() if text}


def reasons(service: JobService, jobs: Sequence[Job]) -> dict[JobId, replies.Why]:
    """Without forecasts, which are too slow for many."""
    reason_of, committed = service.explanations.reasons(), service.control.ledger.committed
    waiting = [job for job in jobs if (now := committed(job.id)) and now.state is job.state]
    return {job.id: views.forecast(Prospect(why, None, None)) for job in waiting if (why := reason_of(job))}


def _lines(pairs: Mapping[str, str], between: str = ": ") -> str:
    return "\n".join(f"{key}{between}{value}" for key, value in pairs.items()) or NONE


def _pod(pod: TaskPod) -> dict[str, str | None]:
    (phase, status), task, kind = object_views.pod_state(pod), pod.task, workloads.kind_of(pod.job)
    result, init = task.result if task else None, pod.role.pod.init if pod.role.pod else ()
    return {
        "Node": pod.node or NONE,
        "IP": pod.address,
        "Start Time": moment(task.started_at if task else None),
        "Status": phase,
        "Reason": None if status == phase else status,
        "Exit Code": None if result is None or result.code is None else str(result.code),
        "Restart Count": str(object_views.restarts(pod)),
        "Controlled By": None if kind == "Pod" else f"{kind}/{workloads.plain_name(pod.job)}",
        "Init Containers": "\n".join(_section(one.name, {"Image": one.image, **_stated(one)}) for one in init),
        "Containers": _container(pod.role),
    }


def _container(role: Role) -> str:
    requests = ", ".join(f"{name}={amount}" for name, amount in amounts(role.resources).items())
    stated = _stated(role.pod.main) if role.pod else {"Command": shlex.join(role.command)}
    return _section(
        role.pod.main.name if role.pod else role.name, {"Image": role.image, **stated, "Requests": requests}
    )


def _stated(container: Container) -> Cells:
    return {
        "Command": shlex.join(container.command),
        "Args": shlex.join(container.args),
        "Environment": ", ".join(one.name or f"all of {one.source.name}" for one in container.variables),
        "Mounts": ", ".join(f"{one.target} from {one.shelf}" for one in container.mounts),
    }


def _section(name: str, facts: Mapping[str, str | None]) -> str:
    return "\n".join([f"{name}:", *(f"  {key + ':':<13}{text}" for key, text in facts.items() if text)])


def _events(job: Job, why: replies.Why | None, in_quota: bool) -> str:
    reason, deed = ("Admitted", "handed to Kubernetes") if in_quota else ("Scheduled", "placed")
    now, events = time.time(), [("Normal", "Queued", job.submitted_at, f"Submitted to queue {job.queue}.")]
    for attempt in job.attempts[-5:]:
        events.append(("Normal", reason, attempt.started_at, f"Attempt {attempt.number} was {deed}."))
        if attempt.ended_at and (outcome := attempt.outcome):
            ending = "was preempted" if outcome.state == "pending" else f"has {outcome.state}"
            ending = "did not come up" if outcome.exit.cause is Cause.STALLED else ending
            level, end = ("Normal", "Completed") if outcome.state == "succeeded" else ("Warning", "Ended")
            events.append((level, end, attempt.ended_at, f"Attempt {attempt.number} {ending}."))
    if why and why.reason.code == job.state:  # it has its place
        events += [("Normal", "Starting", now, why.reason.message)] * (job.state == "starting")
    elif why and why.reason.code in _ON_THE_NODE:
        events.append((*_ON_THE_NODE[why.reason.code], now, why.reason.message))
    elif why and why.reason.code == "retry_pause":
        events.append(("Warning", "BackOff", now, why.reason.message))
    elif why:
        start = "" if why.starts_in_s is None else f" It should start in {age(why.starts_in_s)}."
        events.append(("Warning", "FailedScheduling", now, why.reason.message + start))
        events += [("Normal", "Suggestion", now, one.message) for one in why.suggestions]
    rows = [("Type", "Reason", "Age", "Message"), *((*one[:2], age(now - one[2]), one[3]) for one in events)]
    return "\n".join(f"{level:<9}{reason:<18}{old:<7}{message}" for level, reason, old, message in rows)
