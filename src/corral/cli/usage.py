"""`corral usage`."""

import argparse
import re
import sys
from datetime import UTC, date, datetime, timedelta

from corral.cli.parsing import Command
from corral.cli.tables import print_json, print_table
from corral.cli.terminal import connect, say
from corral.client import Refused
from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.quantities import parse_duration
from corral.model.spending import KEYS, Share, Spent, as_rows, shares, total
from corral.model.spreadsheets import as_csv

USUAL_DAYS = 30


def _usage(args: argparse.Namespace) -> int:
    now, by = datetime.now(), list(dict.fromkeys(args.by or ["user"]))
    until = _moment(args.until, "--until", now, is_end=True) if args.until is not None else None
    if args.since is None and re.fullmatch(r"\d{4}(-\d\d)?", args.until or ""):
        since = _moment(args.until, "--until", now)
    elif args.since is None:
        last_day = (until - timedelta(microseconds=1) if until else now).date()
        since = datetime.fromordinal(last_day.toordinal() - USUAL_DAYS + 1).astimezone()
    else:
        since = _moment(args.since, "--since", now)
    usage = connect().usage(since, until, args.user)
    lines = [Spent(*(getattr(line, name) for name in Spent._fields)) for line in usage.lines]
    groups, period = shares(lines, by), f"from {_words(since)} to {_words(until) if until else 'now'}"
    if args.json:
        bounds = {"since": _in_utc(since), "until": _in_utc(until) if until else usage.made_at}
        rows = [dict(zip(by, one.names, strict=True)) | _figures(one) for one in groups]
        print_json(bounds | _figures(total(lines)) | {"lines": rows})
    elif args.csv:
        sys.stdout.buffer.write(as_csv(as_rows(lines, by)))
    elif not groups:
        say(f"No job{f' of {args.user}' if args.user else ''} held a GPU {period}.")
    else:
        say(f"GPU-hours {period}")
        whole = total(lines)._replace(names=("total", *[" "] * (len(by) - 1)))
        header = [*map(str.upper, by), "JOBS", "ASKED", "MEASURED", "USED", "BUSY", "NOTE"]
        print_table(header, [_row(one) for one in [*groups, *[whole] * (len(groups) > 1)]])
        if whole.used_gpu_hours is None:
            say("How busy these GPUs were is not known: none was measured.")
    return 0


def _figures(share: Share) -> dict[str, object]:
    return {name: value for name, value in share._asdict().items() if name != "names"}


def _row(share: Share) -> list[object]:
    busy = None if share.busy is None else f"{share.busy:.0%}"
    hours = (share.gpu_hours, share.measured_gpu_hours or None, share.used_gpu_hours)
    return [*share.names, f"{share.jobs:,}", *map(_hours, hours), busy, ""]


def _hours(amount: float | None) -> str | None:
    return None if amount is None else "<0.01" if 0 < amount < 0.005 else f"{amount:,.2f}"


def _words(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M")


def _in_utc(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _moment(text: str, flag: str, now: datetime, is_end: bool = False) -> datetime:
    """A day, a month or a year that ends the period is part of it."""
    try:
        if re.fullmatch(r"\d{4}", text):
            moment = datetime(int(text) + is_end, 1, 1)
        elif re.fullmatch(r"\d{4}-\d\d", text):
            moment = datetime.fromisoformat(f"{text}-01")
            moment = (moment + timedelta(31)).replace(day=1) if is_end else moment
        elif re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            moment = datetime.fromordinal(date.fromisoformat(text).toordinal() + is_end)
        elif re.match(r"\d{4}-", text):
            moment = datetime.fromisoformat(text)
        else:
            moment = now.astimezone() - timedelta(seconds=parse_duration(text))
        if datetime(1970, 1, 1) <= moment.replace(tzinfo=None) <= datetime(3000, 1, 1):
            return moment.astimezone()
    except (ValueError, OverflowError, Refusal):
        pass
    raise Refused(
        f"{flag}: {quoted(text)} is no time from 1970 to 2999. "
        "Write it like 2026-01, 2026-01-31, 2026-01-31T09:00, or 7d for so long ago."
    )


def _keys(text: str) -> list[str]:
    keys = [key.strip() for key in text.lower().split(",")]
    for key in keys:
        if key not in KEYS:
            raise argparse.ArgumentTypeError(
                f"{quoted(key)} is no key.{did_you_mean(key, KEYS)} There are {', '.join(KEYS)}"
            )
    return keys


def _declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by", metavar="KEYS", type=_keys, action="extend", help="user, queue, project, or several: user,queue"
    )
    parser.add_argument("--since", metavar="WHEN", help="2026-01, 2026-01-31 or 7d; by default the period has 30 days")
    parser.add_argument("--until", metavar="WHEN", help="likewise; a day, a month or a year is included")
    parser.add_argument("--user", metavar="NAME", help="for admins: only this user's")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a JSON object")
    form.add_argument("--csv", action="store_true", help="print a table for a spreadsheet")


USAGE = Command(
    _usage,
    _declare,
    "\n    corral usage\n    corral usage --by queue --since 7d"
    "\n    corral usage --by project,user --since 2026-01 --until 2026-03 --csv > quarter.csv",
)
