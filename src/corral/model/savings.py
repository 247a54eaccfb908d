"""The smaller requests that would have served a job, where what was measured is enough to say so."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from corral.model.job import Cause, Job, State, Task
from corral.model.quantities import MIB, counted, cpu_count, format_duration, format_size, round_duration, round_size
from corral.model.spec import Role
from corral.model.tallies import Tally

GIB = 1024 * MIB
FAR_LESS = 0.5  # a suggestion is at most this share of the request
LEAST_RUN, LEAST_CUT_RUN = 30.0, 3600.0  # seconds: of a job that succeeded, and of one that was stopped or timed out
LEAST_COVERED = 0.8  # the share of each task's run that must have been measured
LEAST_SAMPLES = 10  # of GPUs. Unlike one of CPUs, each shows only a moment
CPU_MARGIN, MEMORY_MARGIN, GPU_MEMORY_MARGIN, TIME_MARGIN = 1.2, 1.5, 1.1, 2.0
LEAST_MEMORY_SAVED, LEAST_TIME_SAVED = GIB, 1800.0
UNTOUCHED = 64 * MIB  # for each GPU. A program that only opens one takes more
_LIMITS = [minutes * 60.0 for minutes in (10, 15, 30, 60, 120, 180, 240, 360, 480, 720, 1080, 1440, 2160)]


@dataclass(frozen=True, slots=True)
class Saving:
    """The amounts are for each task, and written as the key takes them."""

    key: Literal["gpus", "cpus", "memory", "time"]
    role: str | None  # None for the time limit, and in a job of one role
    asked: str
    suggested: str
    evidence: str

    @property
    def message(self) -> str:
        flag = f"{self.key}: {self.suggested}" if self.role else f"--{self.key} {self.suggested}"
        return f"{self.evidence} Try {flag}" + f" for {self.role}" * bool(self.role)


def savings(job: Job) -> list[Saving]:
    """A job that failed may not have reached its peak, and a last attempt may have had only a remnant to do."""
    if job.array or job.outcome is None or not job.attempts:
        return []
    spans = [(one.ended_at or one.started_at) - one.started_at - one.suspended_for for one in job.attempts]
    succeeded = job.state is State.SUCCEEDED
    is_cut = job.state is State.STOPPED or job.outcome.exit.cause is Cause.TIME_LIMIT
    if not (succeeded or is_cut) or spans[-1] < max(LEAST_RUN if succeeded else LEAST_CUT_RUN, sum(spans[:-1])):
        return []
    if any(task.key.run for task in job.tasks):  # only the latest run of each is at hand
        return []
    found = [saving for role in job.spec.roles for saving in _of_role(job, role)]
    return found + (list(_of_time(job.spec.time_limit, sum(spans))) if succeeded else [])


def _of_role(job: Job, role: Role) -> Iterator[Saving]:
    tasks = [task for task in job.tasks if task.key.role == role.name]
    uses = [task.used for task in tasks if task.used]
    if len(uses) < role.replicas:
        return
    name, asked = role.name if len(job.spec.roles) > 1 else None, role.resources
    who = f"Each task of {name}" if name else "Each task" if role.replicas > 1 else "It"

    busy, filled = _peak(tasks, (one.gpus for one in uses)), _peak(tasks, (one.gpu_memory for one in uses))
    room = min(one.gpu_capacity for one in uses)
    is_sampled = all(one.samples is None or one.samples >= LEAST_SAMPLES for one in uses)
    if asked.gpus and is_sampled and busy is not None and filled is not None and room:
        gpus = max(1, math.ceil(busy), math.ceil(filled * GPU_MEMORY_MARGIN / (room / asked.gpus)))
        if busy == 0 and filled < UNTOUCHED * asked.gpus:
            yield Saving("gpus", name, str(asked.gpus), "0", f"{who} never used its {counted(asked.gpus, 'GPU')}.")
        elif gpus <= FAR_LESS * asked.gpus:
            evidence = f"{who} kept at most {busy:.1f} of {asked.gpus} GPUs busy, with {_size(filled)} of GPU memory."
            yield Saving("gpus", name, str(asked.gpus), str(gpus), evidence)

    if (peak := _peak(tasks, (one.cpus for one in uses))) is not None:
        cpus, stated = max(1, math.ceil(peak * CPU_MARGIN)), cpu_count(asked.millicpus)
        if cpus <= FAR_LESS * stated:
            yield Saving("cpus", name, str(stated), str(cpus), f"{who} kept at most {peak:.1f} of {stated} CPUs busy.")

    if (peak := _peak(tasks, (one.memory for one in uses))) is not None:
        # An exit knows of spikes between two samples. An earlier attempt knows only its largest task, of any role.
        spikes = [task.exit.peak_memory or 0 for task in tasks if task.exit]
        peak = max(peak, *spikes, *(one.peak_memory or 0 for one in job.attempts[:-1]))
        memory = _round_memory(peak * MEMORY_MARGIN)
        ran_out = any(one.outcome and one.outcome.exit.cause is Cause.OUT_OF_MEMORY for one in job.attempts)
        if memory <= min(FAR_LESS * asked.memory, asked.memory - LEAST_MEMORY_SAVED) and not ran_out:
            evidence = f"{who} used at most {_size(peak)} of {round_size(asked.memory)} of memory."
            yield Saving("memory", name, format_size(asked.memory), format_size(memory), evidence)


def _of_time(limit: float | None, took: float) -> Iterator[Saving]:
    needed = took * TIME_MARGIN
    enough = next((one for one in _LIMITS if one >= needed), math.ceil(needed / 86400) * 86400)
    if limit and enough <= min(FAR_LESS * limit, limit - LEAST_TIME_SAVED):
        evidence = f"It took {round_duration(took)} of its {format_duration(limit)}."
        yield Saving("time", None, format_duration(limit), format_duration(enough), evidence)


def _peak(tasks: Sequence[Task], tallies: Iterable[Tally | None]) -> float | None:
    """Of the most demanding task, unless any was measured for too little of its run."""
    peaks = []
    for task, tally in zip(tasks, tallies, strict=True):
        ran = task.exit.at - task.started_at if task.exit and task.started_at else math.inf
        if tally is None or ran < LEAST_RUN or tally.seconds < LEAST_COVERED * ran:
            return None
        peaks.append(tally.peak)
    return max(peaks)


def _round_memory(size: float) -> int:
    step = GIB if size > GIB else 256 * MIB
    return max(1, math.ceil(size / step)) * step


def _size(amount: float) -> str:
    return round_size(max(MIB, math.ceil(amount / MIB) * MIB))
