"""What one run of a task has used, summed up. It is stored with the task, and so outlasts the samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from corral.model.use import Gauge, Sample


@dataclass(frozen=True, slots=True)
class Tally:
    """Of one gauge."""

    seconds: float  # for which it was measured
    mean: float
    peak: float


@dataclass(frozen=True, slots=True)
class Used:
    """None was never measured."""

    cpus: Tally | None = None
    memory: Tally | None = None
    gpus: Tally | None = None
    gpu_memory: Tally | None = None
    gpu_capacity: float = 0.0  # the memory of all its GPUs
    samples: int | None = None  # None where they were not counted


def used_in(samples: Sequence[Sample]) -> Used | None:
    if not samples:
        return None
    cpus, memory, gpus, gpu_memory = (tally(samples, gauge) for gauge in Gauge)
    return Used(cpus, memory, gpus, gpu_memory, max(one.gpu_capacity for one in samples), len(samples))


def tally(samples: Sequence[Sample], gauge: Gauge, since: float = -math.inf, until: float = math.inf) -> Tally | None:
    seconds = total = peak = 0.0
    for one in samples:
        if (length := min(one.end, until) - max(one.begin, since)) > 0 and not math.isnan(one.means[gauge]):
            seconds, total, peak = seconds + length, total + length * one.means[gauge], max(peak, one.peaks[gauge])
    return Tally(round(seconds, 3), round(total / seconds, 4), round(peak, 4)) if seconds else None
