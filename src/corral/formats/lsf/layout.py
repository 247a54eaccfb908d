"""From slots, spans and amounts to roles: a task for each host, with a CPU for each slot."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from corral.formats.lsf.values import Warn
from corral.model.errors import Refusal
from corral.model.habits import Surroundings
from corral.model.quantities import MAX_SIZE, counted
from corral.model.spec import DEFAULT_ROLE, MAX_GPUS, MAX_TASKS, JobSpec, Role

LAST_ROLE = "last"  # the host that gets the slots left over

Per = Literal["slot", "host", "job"]


class Amount(NamedTuple):
    value: int
    per: Per = "host"

    def on_host(self, slots: int, of: int) -> int:
        return {"host": self.value, "slot": self.value * slots, "job": -(-self.value * slots // of)}[self.per]


@dataclass(slots=True)
class Size:
    """What the options say of a job's size. None where they say nothing."""

    slots: int | None = None
    hosts: int | None = None
    tile: int | None = None  # slots on each host. 0: as many as fit
    gpus: Amount | None = None
    memory: Amount | None = None
    limit: Amount | None = None


def slots_of(role: Role) -> int:
    return -(-role.resources.millicpus // 1000)


def sized(spec: JobSpec, size: Size, surroundings: Surroundings, warn: Warn) -> JobSpec:
    """What `size` leaves open stays as it is in `spec`."""
    if (size.slots, size.hosts, size.tile) != (None, None, None):
        if spec.task_count > 1 and not spec.lead_only:
            raise Refusal("-n and span do not apply to this job, whose tasks each run a command.")
        spec = _spread(spec, _hosts(spec, size, surroundings, warn), surroundings)
    total = sum(slots_of(role) * role.replicas for role in spec.roles)
    return replace(spec, roles=tuple(_with_amounts(role, size, total) for role in spec.roles))


def _hosts(spec: JobSpec, size: Size, surroundings: Surroundings, warn: Warn) -> list[tuple[int, int]]:
    """Pairs of how many hosts, and the slots on each."""
    slots = size.slots or sum(slots_of(role) * role.replicas for role in spec.roles)
    if size.hosts:
        slots = size.slots or (size.hosts * size.tile if size.tile else max(slots, size.hosts))
        if slots < size.hosts:
            raise Refusal(f"{counted(slots, 'slot')} cannot fill {size.hosts:,} hosts. Raise -n.")
        each, more = divmod(slots, size.hosts)
        hosts = [(more, each + 1), (size.hosts - more, each)]
    else:
        tile = slots_of(spec.roles[0]) if size.tile is None and spec.task_count > 1 else size.tile or 0
        if not tile and (tile := _fitting_tile(slots, size.gpus, surroundings)) < slots:
            spread = f"{slots:,} slots do not fit on one host, so the job gets {-(-slots // tile):,} hosts"
            warn(f"{spread}, and its script runs on the first. To choose, add -R 'span[ptile=N]'.")
        hosts = [(slots // tile, tile), (1, slots % tile)]
    hosts = [pair for pair in hosts if all(pair)]
    if (count := sum(count for count, _ in hosts)) > MAX_TASKS:
        raise Refusal(f"The job needs {count:,} hosts. The most is {MAX_TASKS:,}.")
    return hosts


def _fitting_tile(slots: int, gpus: Amount | None, surroundings: Surroundings) -> int:
    """The slots on each of the fewest hosts, as even as they can be."""
    most = surroundings.slots_per_host or slots
    if gpus and gpus.per == "slot" and 0 < gpus.value <= (surroundings.gpus_per_host or 0):
        most = min(most, (surroundings.gpus_per_host or 0) // gpus.value)
    hosts = -(-slots // most)
    return -(-slots // hosts)


def _spread(spec: JobSpec, hosts: list[tuple[int, int]], surroundings: Surroundings) -> JobSpec:
    lead, roles = spec.roles[0], []
    scales = surroundings.lsf.memory_per == "slot" and "lsf" in spec.variables
    names = (lead.name, LAST_ROLE if lead.name != LAST_ROLE else DEFAULT_ROLE)
    for name, (count, slots) in zip(names, hosts, strict=False):
        memory, limit = (
            size * slots // slots_of(lead) if size and scales else size for size in (lead.memory, lead.memory_limit)
        )
        roles.append(
            replace(lead, name=name, replicas=count, millicpus=slots * 1000, memory=memory, memory_limit=limit)
        )
    several = sum(role.replicas for role in roles) > 1
    return replace(spec, roles=tuple(roles), spread=several, lead_only=several)


def _with_amounts(role: Role, size: Size, total: int) -> Role:
    gpus, memory, limit = (
        amount and amount.on_host(slots_of(role), total) for amount in (size.gpus, size.memory, size.limit)
    )
    if (gpus or 0) > MAX_GPUS or max(memory or 0, limit or 0) > MAX_SIZE:
        raise Refusal("The job asks for more GPUs or memory than any host can have.")
    if gpus is not None:
        role = replace(role, gpus=gpus or None)
    if limit is not None:
        follows = limit and role.memory_limit in (None, role.memory)  # nothing was reserved apart from the limit
        role = replace(role, memory_limit=limit, memory=limit if follows or not role.memory else role.memory)
    if memory is not None:
        unlimited = role.memory is None and role.memory_limit is None
        role = replace(role, memory=memory or role.memory_limit, memory_limit=0 if unlimited else role.memory_limit)
    return role if role.memory else replace(role, memory=None, memory_limit=None)
