"""Reading a supervisor's reports. It runs as the job's account, so none is taken on trust."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from corral.model.job import Cause

LONGEST = 2**22
_LATEST_TIME, _LARGEST_SIZE = 2**35, 2**62


def read(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """Leaves out what is malformed, or was cut short by a crash or a full disk."""
    for line in lines:
        report = None
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            report = _checked(json.loads(line))
        if report:
            yield report


def _checked(report: dict[str, Any]) -> dict[str, Any] | None:
    match report["event"]:
        case "started":
            sound = _is_time(report["at"]) and all(
                _is_count(pid, 2**22) for pid in (report["pid"], report.get("container"))
            )
        case "ended" | "kept":
            Cause(report["cause"])
            sizes = all(_is_count(size, _LARGEST_SIZE) for size in (report["peak"], report.get("disk")))
            sound = _is_time(report["at"]) and _is_count(report["code"], 255) and sizes
            sound = sound and isinstance(report["detail"], str)
        case "left":
            sound = _is_count(report["code"], 255)
        case other:
            sound = other in ("attached", "printed")
    return report if sound else None


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < _LATEST_TIME


def _is_count(value: object, most: int) -> bool:
    return value is None or (isinstance(value, int) and 0 <= value <= most)
