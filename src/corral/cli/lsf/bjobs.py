"""`bjobs`."""

from __future__ import annotations

import os

from corral.cli.lsf import listing, selection
from corral.cli.lsf.main import FAILED
from corral.cli.lsf.options import parse
from corral.cli.lsf.rows import FINISHED, SUSPENDED, WAITING, Row, rows_of, short_time, tail_of
from corral.cli.terminal import connect, printable, say
from corral.client import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.cli.lsf.columns import Columns
    from corral.client import Client

_HEADER = "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME"
_ARRAY_HEADER = "JOBID    ARRAY_SPEC  OWNER   NJOBS PEND DONE  RUN EXIT SSUSP USUSP PSUSP"
_ARRAY_COUNTS = {"PEND": 4, "DONE": 4, "RUN": 4, "EXIT": 4, "SSUSP": 5, "USUSP": 5, "PSUSP": 5}  # with their widths
_ABSENT = {"a": "", "p": "pending ", "s": "suspended ", "r": "running ", "d": "DONE/EXIT "}
_REASON_LEVELS = ("p0", "p1", "p2", "p3")


def bjobs(words: list[str]) -> int:
    """bjobs [-a] [-d] [-p] [-r] [-s] [-A] [-w | -l | -UF | -o "FIELD[:[-][WIDTH]]... [delimiter='C']" [-json]]
    [-noheader] [-u USER | -u all] [-q QUEUE] [-J NAME] [-P PROJECT] [-g GROUP] [-m HOST] [ID | "ID[INDICES]"]...
    """
    flags = f"a d p r s A w l X UF noheader json {' '.join(_REASON_LEVELS)}"
    options, ids = parse("bjobs", words, flags, f"o {selection.FILTERS}")
    if options.keys() & _REASON_LEVELS:
        options["p"] = ""
    ids, client, columns = [word for word in ids if word != "0"], connect(), _columns(options)
    if "A" in options:
        return _summarise_arrays(client, options, ids)
    rows, missing = listing.find(client, options, ids)
    if not ids:
        rows.sort(key=lambda row: (row.stat in FINISHED, row.stat in WAITING))
    if columns and "json" in options:
        _print_json(rows, missing, columns)
    else:
        if "l" in options or "UF" in options:
            _print_long(rows, wrap="UF" not in options)
        elif rows:
            _print_table(rows, options, columns)
        _say_absent(bool(rows), missing, options)
    return _exit_code(bool(rows), missing)


def _exit_code(any_found: bool, missing: list[str]) -> int:
    if os.environ.get("LSB_BJOBS_CONSISTENT_EXIT_CODE", "").upper() == "Y":
        return FAILED if missing or not any_found else 0
    return FAILED if missing and not any_found else 0


def _columns(options: dict[str, str]) -> Columns | None:
    text = None if options.keys() & {"A", "l", "UF"} else options.get("o")
    if text is None and not options.keys() & {"A", "l", "UF", "w"}:
        text = os.environ.get("LSB_BJOBS_FORMAT") or None
    if text is None:
        if "json" in options:
            raise Refused('bjobs: -json needs -o, as in: bjobs -o "jobid stat" -json')
        return None
    from corral.cli.lsf import columns, fields

    return columns.Columns(text, {name: width for name, (width, _) in fields.FIELDS.items()}, fields.ALIASES)


def _print_table(rows: list[Row], options: dict[str, str], columns: Columns | None) -> None:
    if columns:
        from corral.cli.lsf.fields import values
    if "noheader" not in options:
        print(columns.header() if columns else _HEADER)
    for row in rows:
        if columns:
            print(columns.line(values(row, columns.names)))
            continue
        print(_line(row, "w" in options))
        if ("p" in options and (row.stat in WAITING or row.is_hindered)) or ("s" in options and row.stat in SUSPENDED):
            print(f" {printable(row.reason)};")


def _line(row: Row, wide: bool) -> str:
    job, hosts, name = row.job, row.host_list, printable(row.name).replace("\n", ";")
    source, submitted = printable(job.submit_host or "-"), short_time(job.submitted_at)
    if wide:
        where = f"{source:<11} {':'.join(hosts) or '   -':<11}"
        return f"{job.id:<7} {job.user:<7} {row.stat:<5} {job.queue:<10} {where} {name:<10} {submitted}"
    where = f"{source:<11.11} {hosts[0] if hosts else '' if row.stat in WAITING else '   -':<11.11}"
    line = f"{job.id:<7} {job.user:<7.7} {row.stat:<5} {job.queue:<10.10} {where} {tail_of(name, 10):<10} {submitted}"
    return line + "".join(f"\n{'':45}{host}" for host in hosts[1:])


def _print_long(rows: list[Row], wrap: bool) -> None:
    from corral.cli.lsf import long_form

    for position, row in enumerate(rows):
        if position:
            print(long_form.RULE)
        long_form.show(long_form.present(row), wrap)


def _print_json(rows: list[Row], missing: list[str], columns: Columns) -> None:
    from corral.cli.lsf.columns import print_json
    from corral.cli.lsf.fields import values

    errors = [{"jobid": word, "error": f"Job <{word}> is not found"} for word in missing]
    print_json("bjobs", "JOBS", [values(row, columns.names) for row in rows] + errors)


def _say_absent(any_found: bool, missing: list[str], options: dict[str, str]) -> None:
    for word in missing:
        say(f"Job <{word}> is not found")
    if any_found or missing:
        return
    kind = next((kind for key, kind in _ABSENT.items() if key in options), "unfinished ")
    place = f" in queue <{options['q']}>" if "q" in options else ""
    if "J" in options:
        say(f"Job <{options['J']}> is not found")
    else:
        say("No job array found" if "A" in options else f"No {kind}job found{place}")


def _summarise_arrays(client: Client, options: dict[str, str], ids: list[str]) -> int:
    named = {word: selection.by_id(client, word) for word in ids}
    missing = [word for word, pick in named.items() if not (pick and pick.job.array)]
    picks = list(named.values()) if ids else selection.matching(client, options, bool(options.keys() & {"a", "d"}))
    arrays = [(pick.job, pick.job.array) for pick in picks if pick and pick.job.array]
    if arrays and "noheader" not in options:
        print(_ARRAY_HEADER)
    for job, array in arrays:
        stats = [row.stat for row in rows_of(client, job)]
        spec = printable(f"{job.name}[{array.indices}]") + (f"%{array.max_running}" if array.max_running else "")
        who = f"{spec} {job.user}" if "w" in options else f"{spec:<8.8} {job.user:>8.8}"
        counts = " ".join(f"{stats.count(stat):>{width}}" for stat, width in _ARRAY_COUNTS.items())
        print(f"{job.id:<7}  {who}   {array.size:>5} {counts}")
    _say_absent(bool(arrays), missing, options)
    return _exit_code(bool(arrays), missing)
