"""A simulated schedule as one HTML page, with no scripts and nothing loaded from elsewhere."""

import itertools
import math
from collections.abc import Iterable, Sequence
from html import escape

from corral.scheduling.simulation import Schedule

BINS = 240
WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 900, 220, 56, 10, 28
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_STYLE = """
:root { color-scheme: light dark; --grid: #8884; --a: #2f7ed8; --b: #e07b28 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 920px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem; overflow-wrap: anywhere } h2 { font-size: 1rem; margin: 1.6rem 0 .2rem }
dl { display: flex; flex-wrap: wrap; gap: .6rem 2.2rem } dt, text, small { opacity: .7 }
dd { margin: 0; font-weight: 600 }
svg { width: 100%; height: auto } text { font-size: 12px; fill: currentColor } line { stroke: var(--grid) }
.a { color: var(--a) } .b { color: var(--b) } h2 span { font-weight: 400; margin-left: 1rem }
path { stroke: currentColor; stroke-width: 1.2; fill: currentColor; fill-opacity: .2; stroke-linejoin: round }
"""


def report(title: str, schedule: Schedule, facts: Sequence[tuple[str, str]]) -> str:
    figures = "".join(f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>" for name, value in facts)
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        f'<meta name="viewport" content="width=device-width"><title>{escape(title)}</title><style>{_STYLE}</style>'
        f"<h1>{escape(title)}</h1><dl>{figures}</dl>{_charts(schedule) if schedule.stretches else ''}</html>\n"
    )


def _charts(schedule: Schedule) -> str:
    stretches = schedule.stretches
    begin = min(one.job.submit for one in stretches)
    span = max(1.0, max(one.end for one in stretches) - begin)

    def position(time: float) -> float:
        return (time - begin) / span * BINS

    running = [(position(one.start), position(one.end), one.job.gpus) for one in stretches]
    present = [(position(one.job.submit), position(one.end), one.job.gpus) for one in stretches if one.complete]
    used = _averages(running)
    waiting = [max(0.0, there - busy) for there, busy in zip(_averages(present), used, strict=True)]
    waits: list[list[float]] = [[] for _ in range(BINS)]
    for one in stretches:
        if one.complete:
            waits[min(BINS - 1, int(position(one.job.submit)))].append(one.start - one.job.submit)
    longest = [max(some, default=0) for some in waits]
    unit, seconds = _unit(max(longest))
    wait_series = [
        ("b", "longest", [wait / seconds for wait in longest]),
        ("a", "mean", [sum(some) / max(1, len(some)) / seconds for some in waits]),
    ]
    return (
        _chart(f"GPUs in use, of {schedule.gpus:,}", [("a", "", used)], span, schedule.gpus)
        + _chart("GPUs that waiting jobs ask for", [("b", "", waiting)], span)
        + _chart(f"Wait in {unit}, by time of submit", wait_series, span)
        + f"<p><small>Time is in {_unit(span)[0]} since the first submit.</small></p>"
    )


def _averages(spells: Iterable[tuple[float, float, int]]) -> list[float]:
    """Each bin's mean of the GPUs that the spells hold."""
    steps, edges = [0.0] * (BINS + 2), [0.0] * (BINS + 2)
    for start, end, gpus in spells:
        for at, change in ((start, gpus), (end, -gpus)):
            steps[int(at) + 1] += change
            edges[int(at)] += change * (1 - at % 1)
    return [level + edge for level, edge in zip(itertools.accumulate(steps), edges, strict=True)][:BINS]


def _chart(title: str, series: Sequence[tuple[str, str, list[float]]], span: float, top: float = 0) -> str:
    top = top or max(1.0, *(max(values) for _, _, values in series))
    wide, high, length = WIDTH - LEFT - 16, HEIGHT - TOP - BOTTOM, span / _unit(span)[1]
    parts = []
    for tick in _ticks(top, 4):
        y = TOP + high * (1 - tick / top)
        parts.append(f'<line x1="{LEFT}" x2="{LEFT + wide}" y1="{y:.1f}" y2="{y:.1f}"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{tick:,g}</text>')
    for tick in _ticks(length, 8):
        parts.append(
            f'<text x="{LEFT + wide * tick / length:.1f}" y="{HEIGHT - 8}" text-anchor="middle">{tick:,g}</text>'
        )
    for colour, _, values in series:
        outline = "".join(f"V{TOP + high * (1 - value / top):.1f}h{wide / BINS:.3f}" for value in values)
        parts.append(f'<path class="{colour}" d="M{LEFT} {TOP + high}{outline}V{TOP + high}"/>')
    legend = "".join(f'<span class="{colour}">&#9632; {name}</span>' for colour, name, _ in series if name)
    svg = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{"".join(parts)}</svg>'
    return f"<h2>{title}{legend}</h2>{svg}"


def _unit(seconds: float) -> tuple[str, int]:
    return next((unit for unit in _UNITS if seconds >= 3 * unit[1]), _UNITS[-1])


def _ticks(top: float, about: int) -> list[float]:
    power = 10.0 ** math.floor(math.log10(top / about))
    step = min((power * factor for factor in (1, 2, 5, 10)), key=lambda step: abs(top / step - about))
    return [step * count for count in range(int(top / step + 1e-9) + 1)]
