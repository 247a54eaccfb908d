"""A run of whole days in the reader's time zone, as a page's address names it."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from corral.model.errors import Refusal, quoted

DAY = timedelta(1)


@dataclass(frozen=True, slots=True)
class Period:
    first: date
    last: date
    zone: tzinfo

    @property
    def span(self) -> tuple[float, float]:
        since, until = (datetime.combine(day, time(), self.zone) for day in (self.first, self.last + DAY))
        return since.timestamp(), until.timestamp()


def find_zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name) if re.fullmatch(r"[\w+-]{1,30}(/[\w+-]{1,30}){0,2}", name, re.ASCII) else None
    except (LookupError, ValueError, OSError):
        return None


def usual_periods(zone: tzinfo) -> dict[str, Period]:
    today = datetime.now(zone).date()
    month = today.replace(day=1)
    return {
        "Today": Period(today, today, zone),
        "7 days": Period(today - 6 * DAY, today, zone),
        "30 days": Period(today - 29 * DAY, today, zone),
        "This month": Period(month, today, zone),
        "Last month": Period((month - DAY).replace(day=1), month - DAY, zone),
        "This year": Period(month.replace(month=1), today, zone),
    }


def read_period(first: str, last: str, zone: tzinfo | None) -> Period:
    """By default it ends today, and has 30 days."""
    end = _day(last) if last else datetime.now(zone or UTC).date()
    return Period(_day(first) if first else end - 29 * DAY, end, zone or UTC)


def _day(text: str) -> date:
    try:
        if 1970 <= (day := date.fromisoformat(text)).year < 3000:
            return day
    except ValueError:
        pass
    raise Refusal(f"{quoted(text)} is not a day from 1970 to 2999. Write it like 2026-01-31.")
