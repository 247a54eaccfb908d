"""GPUs, CPUs and memory as pages name, write and add them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from corral.model.cluster import Node
from corral.model.quantities import cpu_count, round_size
from corral.model.resources import Quota


class Kind(NamedTuple):
    key: str  # a field of `Resources` and of `Quota`
    name: str
    spell: Callable[[int], str]
    unit: int  # of a chart's axis


KINDS = {
    "gpus": Kind("gpus", "GPUs", "{:,}".format, 1),
    "cpus": Kind("millicpus", "CPUs", lambda amount: f"{cpu_count(amount):,}", 1000),
    "memory": Kind("memory", "Memory", round_size, 2**30),
}


def capacity(nodes: Sequence[Node]) -> Quota:
    """Of those that take jobs. A namespace's quota may leave a kind open."""
    limits = [node.limits for node in nodes if node.takes_jobs]
    parts = ([one[position] for one in limits] for position in range(len(KINDS)))
    return Quota(*(None if None in part else sum(filter(None, part)) for part in parts))
