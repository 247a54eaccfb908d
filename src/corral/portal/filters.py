"""How pages write times and amounts."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from corral.formats.hiding import hide_in_name
from corral.model.quantities import counted, format_duration, round_duration, round_size


def moment(at: str | float | None, form: str = "full") -> Markup:
    """`times.js` puts it into the reader's zone. The form "ago" is relative, in either direction."""
    if not at:
        return Markup()
    when = datetime.fromisoformat(at) if isinstance(at, str) else datetime.fromtimestamp(at, UTC)
    text = f"{when:%Y-%m-%d %H:%M:%S} UTC"
    return Markup('<time datetime="{}" data-form="{}">{}</time>').format(when.isoformat(), form, text)


def elapsed(start: str | None, end: str | None = None) -> str:
    """From `start` to `end`, or until now. Seconds show only in the first minutes."""
    if not start:
        return ""
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    seconds = (until - datetime.fromisoformat(start)).total_seconds()
    return round_duration(seconds if seconds < 120 else seconds // 60 * 60)


FILTERS: dict[str, Callable[..., Any]] = {
    "moment": moment,
    "elapsed": elapsed,
    "duration": round_duration,
    "exact_duration": format_duration,
    "size": round_size,
    "mebibytes": lambda amount: round_size(amount * 2**20),
    "counted": counted,
    "job_name": hide_in_name,
    "number": lambda value: f"{value:,}",
}
