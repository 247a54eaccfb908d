"""What a task needs, and what nodes and queues offer."""

from dataclasses import dataclass

from corral.model.quantities import counted, cpu_count, round_size


@dataclass(frozen=True, slots=True)
class Resources:
    gpus: int = 0
    millicpus: int = 0
    memory: int = 0  # bytes

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(self.gpus + other.gpus, self.millicpus + other.millicpus, self.memory + other.memory)

    def __sub__(self, other: "Resources") -> "Resources":
        return Resources(self.gpus - other.gpus, self.millicpus - other.millicpus, self.memory - other.memory)

    def __mul__(self, times: int) -> "Resources":
        return Resources(self.gpus * times, self.millicpus * times, self.memory * times)

    def holds(self, need: "Resources") -> bool:
        return self.gpus >= need.gpus and self.millicpus >= need.millicpus and self.memory >= need.memory

    def amounts(self) -> dict[str, int]:
        return {"gpus": self.gpus, "millicpus": self.millicpus, "memory": self.memory}

    def __str__(self) -> str:
        parts = [describe_amount(kind, amount) for kind, amount in self.amounts().items() if amount]
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "nothing"


def describe_amount(kind: str, amount: int) -> str:
    """One entry of `Resources.amounts` in words."""
    if kind == "gpus":
        return counted(amount, "GPU")
    if kind == "millicpus":
        return counted(cpu_count(amount), "CPU")
    return f"{round_size(amount)} of memory"


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    capacity: Resources
    gpu_model: str | None = None


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    default: bool = False
    default_time: float | None = None
    max_time: float | None = None
