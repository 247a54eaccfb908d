"""Which of the partly used nodes a job joins. Long jobs go together, so that the other nodes empty sooner."""

import math
from collections.abc import Mapping
from itertools import islice

from corral.model.resources import Resources
from corral.scheduling.nodes import Host, Nodes
from corral.scheduling.requests import ENDLESS, Request, Slots

NODES_COMPARED = 32  # keeps the cost of a start the same on a cluster of any size
SOON = 3600.0  # a node that empties earlier counts as busy for this long


def pack(nodes: Nodes, request: Request, at_most: Mapping[Host, Resources], now: float) -> Slots | None:
    """Like `Nodes.place`, and finds room exactly when that does. Only a job of one task with GPUs may go elsewhere.

    A node costs its free GPUs, and one more for each doubling of the time until it is empty. The cheapest is taken,
    but never a whole node in place of a used one.
    """
    needs = request.needs
    slots = nodes.place(needs, at_most)
    if slots is None or len(slots) > 1:
        return slots
    ((name, need),) = slots
    best = nodes.by_name[name]
    if not need.gpus or _is_whole(best):
        return slots
    least = _cost(best, request.time_limit, now)
    for host in islice(nodes.fullest_first(best.free.gpus), NODES_COMPARED):
        if host.free.gpus >= least:
            break
        free = host.free.least(at_most[host]) if host in at_most else host.free
        if _is_whole(host) or not free.room_for(need) or not host.suits(needs, need):
            continue
        if (cost := _cost(host, request.time_limit, now)) < least:
            best, least = host, cost
    return ((best.name, need),)


def _is_whole(host: Host) -> bool:
    return host.free.gpus == host.capacity.gpus


def _cost(host: Host, time_limit: float, now: float) -> float:
    busy_for = max(end for end, amount in host.held.values() if amount.gpus) - now
    return host.free.gpus + math.log2(max(1.0, min(time_limit, ENDLESS) / max(busy_for, SOON)))
