"""A namespace's ResourceQuotas, and what others use of them, as one stand-in `Node`."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from corral.backends.kubernetes.capacity import amounts
from corral.backends.kubernetes.capacity.amounts import CPU, GPU, LIMITS, MEMORY, REQUESTS
from corral.backends.kubernetes.link.connection import Json
from corral.model.cluster import AMPLE, Node
from corral.model.resources import NOTHING, ONE_TASK, Resources

_ALL_PODS, _JOBS = "all pods", "jobs"
# A quota's key -> which of `Resources` it bounds, and what counts against it.
_KEYS = {
    **dict.fromkeys((CPU, f"{REQUESTS}.{CPU}"), ("millicpus", REQUESTS)),
    **dict.fromkeys((MEMORY, f"{REQUESTS}.{MEMORY}"), ("memory", REQUESTS)),
    f"{REQUESTS}.{GPU}": ("gpus", REQUESTS),
    f"{LIMITS}.{CPU}": ("millicpus", LIMITS),
    f"{LIMITS}.{MEMORY}": ("memory", LIMITS),
    "pods": ("tasks", REQUESTS),
    "count/pods": ("tasks", _ALL_PODS),
    "count/jobs.batch": ("tasks", _JOBS),
}


@dataclass(frozen=True, slots=True)
class Traits:
    """What a quota's scopes ask of a pod. The defaults are those of Corral's own."""

    best_effort: bool = False
    priority_class: str = ""
    terminating: bool | None = None  # None: that differs from job to job


@dataclass(frozen=True, slots=True)
class Bound:
    quota: str
    kind: str  # a field of `Resources`
    measure: str
    most: int
    scopes: tuple[Json, ...]

    def covers(self, traits: Traits) -> bool:
        return all(_in_scope(scope, traits) for scope in self.scopes)


def slim_quota(quota: Json) -> Json:
    """Its status changes with every pod, and is left out."""
    spec = quota.get("spec", {})
    scopes = (
        *({"scopeName": name, "operator": "Exists"} for name in spec.get("scopes", ())),
        *spec.get("scopeSelector", {}).get("matchExpressions", ()),
    )
    bounds = [
        Bound(quota["metadata"]["name"], *_KEYS[key], amounts.amount(most, 1000 if key.endswith(CPU) else 1), scopes)
        for key, most in spec.get("hard", {}).items()
        if key in _KEYS
    ]
    return {"bounds": [bound for bound in bounds if bound.covers(Traits())]}


def slim_pod(pod: Json) -> Json:
    spec, status = pod["spec"], pod.get("status", {})
    sides = () if status.get("phase") in ("Succeeded", "Failed") else (REQUESTS, LIMITS)
    traits = Traits(
        status.get("qosClass") == "BestEffort", spec.get("priorityClassName", ""), "activeDeadlineSeconds" in spec
    )
    uses = {side: amounts.of_pod(pod, side) for side in sides}
    return {"traits": traits, "uses": uses | {_ALL_PODS: ONE_TASK}}


def slim_job(job: Json) -> Json:
    return {"traits": Traits(), "uses": {_JOBS: ONE_TASK}}


def bounds_of(quotas: Iterable[Json]) -> Iterator[Bound]:
    return (bound for quota in quotas for bound in quota["bounds"])


def stand_in(namespace: str, bounds: Iterable[Bound], others: Collection[Json], members: tuple[Node, ...]) -> Node:
    """The tightest bound of each kind decides. A task's limits are taken to be its requests."""
    most, left = AMPLE._asdict(), AMPLE._asdict()
    for bound in bounds:
        counted = (one["uses"].get(bound.measure, NOTHING) for one in others if bound.covers(one["traits"]))
        used = sum(getattr(use, bound.kind) for use in counted)
        most[bound.kind] = min(most[bound.kind], bound.most)
        left[bound.kind] = min(left[bound.kind], max(0, bound.most - used))
    size = Resources(**most)
    return Node(
        namespace,
        size._replace(tasks=0),
        max_tasks=size.tasks if size.tasks < AMPLE.tasks else None,
        taken=size - Resources(**left),
        is_quota=True,
        members=members,
    )


def _in_scope(scope: Json, traits: Traits) -> bool:
    if scope["scopeName"] == "PriorityClass":
        operator, name = scope["operator"], traits.priority_class
        found = bool(name) and (operator in ("Exists", "DoesNotExist") or name in scope.get("values", ()))
        return found == (operator in ("Exists", "In"))
    return {
        "BestEffort": traits.best_effort,
        "NotBestEffort": not traits.best_effort,
        "Terminating": traits.terminating is True,
        "NotTerminating": traits.terminating is False,
    }.get(scope["scopeName"], False)
