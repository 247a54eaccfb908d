"""Amounts of GPUs, CPUs and memory."""

from typing import NamedTuple

from corral.model.quantities import counted, cpu_count, round_size


class Resources(NamedTuple):
    """A tuple, because the scheduler makes and hashes millions of them."""

    gpus: int = 0
    millicpus: int = 0
    memory: int = 0  # bytes
    tasks: int = 0  # a node may limit their number. Only the scheduler's books count them

    def __add__(self, other: "Resources") -> "Resources":  # type: ignore[override]
        return _make(Resources, (self[0] + other[0], self[1] + other[1], self[2] + other[2], self[3] + other[3]))

    def __sub__(self, other: "Resources") -> "Resources":
        return _make(Resources, (self[0] - other[0], self[1] - other[1], self[2] - other[2], self[3] - other[3]))

    def __mul__(self, times: int) -> "Resources":  # type: ignore[override]
        return _make(Resources, (self[0] * times, self[1] * times, self[2] * times, self[3] * times))

    def holds(self, need: "Resources") -> bool:
        return self[0] >= need[0] and self[1] >= need[1] and self[2] >= need[2] and self[3] >= need[3]

    def room_for(self, need: "Resources") -> int:
        """How many tasks of this size fit. A lack of what they do not need is no obstacle."""
        gpus, millicpus, memory, tasks = need
        room = self[1] // millicpus
        if gpus and self[0] < room * gpus:
            room = self[0] // gpus
        if memory and self[2] < room * memory:
            room = self[2] // memory
        if tasks and self[3] < room * tasks:
            room = self[3] // tasks
        return room if room > 0 else 0

    def least(self, other: "Resources") -> "Resources":
        return _make(Resources, map(min, self, other))

    def at_least_nothing(self) -> "Resources":
        return self if min(self) >= 0 else _make(Resources, [max(0, part) for part in self])

    def amounts(self) -> dict[str, int]:
        """Those that people ask for."""
        return {"gpus": self[0], "millicpus": self[1], "memory": self[2]}

    def __str__(self) -> str:
        return describe_amounts({kind: amount for kind, amount in self.amounts().items() if amount}) or "nothing"


_make = tuple.__new__
NOTHING, ONE_TASK = Resources(), Resources(tasks=1)
_PLENTY = 2**80


class Quota(NamedTuple):
    """Amounts that an admin has set. `None` leaves that kind out of account."""

    gpus: int | None = None
    millicpus: int | None = None
    memory: int | None = None

    @property
    def stated(self) -> dict[str, int]:
        return {kind: amount for kind, amount in zip(self._fields, self, strict=True) if amount is not None}

    @property
    def ceiling(self) -> Resources:
        return Resources(*(_PLENTY if amount is None else amount for amount in (*self, None)))

    def __str__(self) -> str:
        return describe_amounts(self.stated)


def describe_amount(kind: str, amount: int) -> str:
    """One entry of `Resources.amounts` in words."""
    if kind == "gpus":
        return counted(amount, "GPU")
    if kind == "tasks":
        return counted(amount, "pod")
    if kind == "millicpus":
        return counted(cpu_count(amount), "CPU")
    return f"{round_size(amount)} of memory"


def describe_amounts(amounts: dict[str, int]) -> str:
    parts = [describe_amount(kind, amount) for kind, amount in amounts.items()]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
