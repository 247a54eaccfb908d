"""What a pod counts as against a node or a quota, by Kubernetes' own formula."""

import math
from collections.abc import Mapping
from functools import lru_cache

from corral.backends.kubernetes.link.connection import Json
from corral.model.quantities import read_quantity
from corral.model.resources import NOTHING, ONE_TASK, Resources

GPU, CPU, MEMORY = "nvidia.com/gpu", "cpu", "memory"
REQUESTS, LIMITS = "requests", "limits"


@lru_cache(maxsize=1024)
def amount(quantity: str, scale: int = 1) -> int:
    return max(0, math.ceil((read_quantity(quantity) or 0) * scale))


def resources(listed: Mapping[str, str] | None) -> Resources:
    if not listed:
        return NOTHING
    return Resources(amount(listed.get(GPU, "0")), amount(listed.get(CPU, "0"), 1000), amount(listed.get(MEMORY, "0")))


def of_pod(pod: Json, side: str = REQUESTS) -> Resources:
    """The most that it needs at one time: while it runs, or during an init container beside the earlier sidecars."""
    spec, status = pod["spec"], pod.get("status", {})
    statuses = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    granted = {one["name"]: _stated(one, side) for one in statuses}

    def of(container: Json) -> Resources:  # one that is being resized counts as the larger
        return _most(resources(_stated(container, side)), resources(granted.get(container["name"])))

    sidecars = starting = NOTHING
    for container in spec.get("initContainers", ()):
        starting = _most(starting, sidecars + of(container))
        if container.get("restartPolicy") == "Always":
            sidecars += of(container)
    total = _most(starting, sum(map(of, spec["containers"]), sidecars))
    whole = _stated(spec, side)
    if CPU in whole:
        total = total._replace(millicpus=resources(whole).millicpus)
    if MEMORY in whole:
        total = total._replace(memory=resources(whole).memory)
    overhead = resources(spec.get("overhead"))
    if side == LIMITS:  # it does not make a limit where there is none
        overhead = Resources(*(extra if limit else 0 for extra, limit in zip(overhead, total, strict=True)))
    return total + overhead + ONE_TASK


def _stated(holder: Json, side: str) -> Mapping[str, str]:
    stated: Mapping[str, str] = holder.get("resources", {}).get(side, {})
    return stated


def _most(one: Resources, other: Resources) -> Resources:
    return Resources(*map(max, one, other))
