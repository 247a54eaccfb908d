"""Which nodes a gang goes to."""

from collections.abc import Mapping

from corral.model.resources import Resources
from corral.scheduling.requests import Shape


def room_for(need: Resources, free: Resources) -> int:
    """How many tasks of this size fit."""
    pairs = ((free.gpus, need.gpus), (free.millicpus, need.millicpus), (free.memory, need.memory))
    return max(0, min(have // want for have, want in pairs if want))


def place(shape: Shape, free: Mapping[str, Resources]) -> tuple[tuple[str, Resources], ...] | None:
    """A node for every task, or None. The largest tasks go first, each to the fullest node that holds it."""
    left = dict(free)
    chosen: list[list[str]] = [[] for _ in shape]
    for part in sorted(range(len(shape)), key=lambda part: _size(shape[part][0]), reverse=True):
        need, count = shape[part]
        for node in sorted(left, key=lambda node: _size(left[node])):
            if tasks := min(count - len(chosen[part]), room_for(need, left[node])):
                chosen[part] += [node] * tasks
                left[node] -= need * tasks
        if len(chosen[part]) < count:
            return None
    return tuple((node, need) for (need, _), nodes in zip(shape, chosen, strict=True) for node in nodes)


def _size(resources: Resources) -> tuple[int, int, int]:
    return resources.gpus, resources.millicpus, resources.memory
