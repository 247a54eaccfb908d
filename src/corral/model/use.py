"""What tasks use over time: samples, how they are thinned out, and how those of several tasks add up."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby, pairwise
from operator import mul
from typing import NamedTuple

from corral.model.resources import Resources

UNKNOWN = math.nan


class Gauge(IntEnum):
    CPUS = 0
    MEMORY = 1  # bytes
    GPUS = 2  # two that are each half busy count as one
    GPU_MEMORY = 3


@dataclass(frozen=True, slots=True)
class Use:
    """Of one task, at one look. None is unknown."""

    cpus: float | None = None  # the mean since the look before
    memory: int | None = None
    gpus: tuple[int, ...] | None = None  # how busy each is, in percent
    gpu_memory: int | None = None  # these two, of all its GPUs together
    gpu_capacity: int | None = None


class Sample(NamedTuple):
    """A stretch of time. Each tuple has a number for each `Gauge`, or `UNKNOWN`."""

    begin: float
    end: float
    means: tuple[float, ...]
    peaks: tuple[float, ...]
    gpu_capacity: float

    @classmethod
    def of(cls, begin: float, end: float, use: Use) -> "Sample":
        stated = (use.cpus, use.memory, sum(use.gpus) / 100 if use.gpus else None, use.gpu_memory)
        values = tuple(UNKNOWN if value is None else value for value in stated)
        return cls(begin, end, values, values, use.gpu_capacity or 0)


@dataclass(frozen=True, slots=True)
class Curve:
    """One gauge, with a number for each stretch of a `Plot`."""

    means: tuple[float | None, ...]
    peaks: tuple[float | None, ...]
    requests: tuple[float, ...]  # of the tasks that ran then
    mean: float
    peak: float


@dataclass(frozen=True, slots=True)
class Plot:
    stretches: tuple[tuple[float, float], ...]  # nothing was measured between one's end and a later begin of the next
    curves: dict[Gauge, Curve]  # only of what was measured


def merged(samples: Sequence[Sample], since: float = -math.inf, until: float = math.inf) -> Sample:
    """One for all of them, within these times."""
    begin, end = max(since, samples[0].begin), min(until, samples[-1].end)
    if len(samples) == 1:
        return Sample(begin, end, *samples[0][2:])
    begins, ends, means, peaks, capacities = zip(*samples, strict=True)
    lengths = [stop - start for start, stop in zip((begin, *begins[1:]), (*ends[:-1], end), strict=True)]
    means = tuple(_mean(column, lengths) for column in zip(*means, strict=True))
    return Sample(begin, end, means, tuple(map(_peak, zip(*peaks, strict=True))), max(capacities))


def thinned(samples: Sequence[Sample], most: int) -> list[Sample]:
    """Evenly in time. Means and peaks stay true, and a gap stays if it is longer than a new sample."""
    first = samples[0].begin
    width = (samples[-1].end - first) / most
    return [merged(list(group)) for _, group in groupby(samples, lambda one: (one.begin - first) // width)]


def plot(tasks: Sequence[tuple[Resources, Sequence[Sample]]], most: int) -> Plot:
    """The sum of these tasks, each with its request, in at most so many stretches."""
    if not (tasks := [task for task in tasks if task[1]]):
        return Plot((), {})
    edges = [min(samples[0].begin for _, samples in tasks), *sorted({one.end for _, all in tasks for one in all})]
    if len(edges) > most + 1:
        edges = [edges[0] + (edges[-1] - edges[0]) * step / most for step in range(most)] + edges[-1:]
    parts: list[list[tuple[Resources, Sample]]] = [[] for _ in edges[1:]]
    for request, samples in tasks:
        begins, ends = [one.begin for one in samples], [one.end for one in samples]
        for found, (since, until) in zip(parts, pairwise(edges), strict=True):
            if within := samples[bisect_right(ends, since) : bisect_left(begins, until)]:
                found.append((request, merged(within, since, until)))
    sums = [_summed(found) for found in parts if found]
    lengths, curves = [one.end - one.begin for one, _ in sums], {}
    for gauge in Gauge:
        means, peaks = [one.means[gauge] for one, _ in sums], [one.peaks[gauge] for one, _ in sums]
        if not math.isnan(peak := _peak(peaks)):
            requests = tuple(asked[gauge] for _, asked in sums)
            curves[gauge] = Curve(_stated(means), _stated(peaks), requests, _mean(means, lengths), peak)
    return Plot(tuple((one.begin, one.end) for one, _ in sums), curves)


def _summed(parts: Sequence[tuple[Resources, Sample]]) -> tuple[Sample, tuple[float, ...]]:
    """With the requests. A task counts by the share of the time that it ran, so two in turn count as one.

    Their peaks may not have come at the same moment, so the sum's peak can be too high.
    """
    begin, end = min(one.begin for _, one in parts), max(one.end for _, one in parts)
    shares = [(one.end - one.begin) / (end - begin) for _, one in parts]

    def total(rows: Iterable[Sequence[float]]) -> tuple[float, ...]:
        columns = (_known(column, shares) for column in zip(*rows, strict=True))
        return tuple(sum(map(mul, values, weights)) if values else UNKNOWN for values, weights in columns)

    rows = [one.peaks for _, one in parts]
    peaks = tuple(map(_peak, zip(total(rows), *rows, strict=True)))
    requests = total((asked.millicpus / 1000, asked.memory, asked.gpus, one.gpu_capacity) for asked, one in parts)
    return Sample(begin, end, total(one.means for _, one in parts), peaks, requests[Gauge.GPU_MEMORY]), requests


def _known(values: Sequence[float], weights: Sequence[float]) -> tuple[Sequence[float], Sequence[float]]:
    if not math.isnan(sum(values)):
        return values, weights
    kept = [at for at, value in enumerate(values) if not math.isnan(value)]
    return [values[at] for at in kept], [weights[at] for at in kept]


def _mean(values: Sequence[float], weights: Sequence[float]) -> float:
    values, weights = _known(values, weights)
    return float(sum(map(mul, values, weights)) / sum(weights)) if values else UNKNOWN


def _peak(values: Sequence[float]) -> float:
    return max(_known(values, values)[0], default=UNKNOWN)


def _stated(values: Iterable[float]) -> tuple[float | None, ...]:
    return tuple(None if math.isnan(value) else value for value in values)
