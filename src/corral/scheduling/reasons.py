"""Why a gang does not fit, in words and numbers."""

from collections.abc import Mapping

from corral.model.quantities import counted
from corral.model.resources import Resources, describe_amount
from corral.scheduling.placement import place, room_for
from corral.scheduling.requests import Shape


def misfit(shape: Shape, capacity: Mapping[str, Resources]) -> str | None:
    """Why these nodes could not hold the gang even when idle, with the largest size that would fit."""
    if place(shape, capacity) is not None:
        return None
    for need, count in shape:
        room = sum(room_for(need, node) for node in capacity.values())
        if not room:
            return f"No node can hold a task with {need}. {_largest(need, capacity)}"
        if room < count:
            return f"The nodes hold at most {counted(room, 'task')} with {need} each, not {count:,}."
    return f"The nodes cannot hold all tasks at once: they need {_total(shape)}, and the nodes have {_sum(capacity)}."


def shortfall(shape: Shape, free: Mapping[str, Resources]) -> str:
    """What a gang that fits idle nodes lacks on the busy ones."""
    need, have = _total(shape).amounts(), _sum(free).amounts()
    for kind, amount in need.items():
        if amount > have[kind]:
            left = f"only {describe_amount(kind, have[kind])}" if have[kind] > 0 else "none"
            return f"It needs {describe_amount(kind, amount)}, with {left} free."
    return f"It needs {_total(shape)}. That much is free, but split over the nodes in pieces too small for its tasks."


def _largest(need: Resources, capacity: Mapping[str, Resources]) -> str:
    if need.gpus and not any(node.gpus for node in capacity.values()):
        return "No node has a GPU: the largest size that fits is 0 GPUs."

    def nearness(name: str) -> list[float]:
        have = capacity[name].amounts()
        return sorted(min(1, have[kind] / amount) for kind, amount in need.amounts().items() if amount)

    name = max(capacity, key=nearness)
    return f"The largest size that fits is {capacity[name]}, on node {name}."


def _total(shape: Shape) -> Resources:
    return sum((need * count for need, count in shape), Resources())


def _sum(nodes: Mapping[str, Resources]) -> Resources:
    return sum(nodes.values(), Resources())
