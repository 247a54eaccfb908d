"""Reading a job trace: CSV, also as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress

from corral.documents import Problem, Unreadable, decode
from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.trace import TraceJob

MAX_TRACE_BYTES = 256 * 2**20
REQUIRED = ("job", "submit_s", "run_s", "gpus")
COLUMNS = (*REQUIRED, "user", "queue", "limit_s")
_NUMERIC = ("submit_s", "run_s", "gpus", "limit_s")
_MAX_PROBLEMS = 20
_HEADER_WITHIN = 30  # lines: a title or notes may stand above it

_PLAIN = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1.234 is about one, or over a thousand
_GROUPED = {mark: re.compile(rf"\d{{1,3}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}", re.ASCII) for mark in ".,"}
_OTHER_MARK = {".": ",", ",": "."}

Row = tuple[int, dict[str, str]]


def read_trace(data: bytes) -> list[TraceJob]:
    """Raises `Unreadable` with the first problems."""
    text = _text(data)
    delimiter, header, start = _header(text)
    rows = list(_rows(text, delimiter, header, start))
    decimal = _decimal_mark(rows) or ("." if delimiter == "," else None)
    jobs: dict[str, TraceJob] = {}
    problems = []
    for line, row in rows:
        try:
            job = _job(line, row, decimal)
            if (other := jobs.setdefault(job.name, job)) is not job:
                raise Refusal(f"job {quoted(job.name)} is on line {other.line} too.")
        except Refusal as refusal:
            problems.append(Problem(line, str(refusal)))
            if len(problems) == _MAX_PROBLEMS:
                break
    if problems or not jobs:
        raise Unreadable(*(problems or [Problem(start, "The trace has no jobs below its header.")]))
    return list(jobs.values())


def _text(data: bytes) -> str:
    try:
        return decode(data, MAX_TRACE_BYTES)
    except Unreadable:
        if b"\0" not in data and len(data) <= MAX_TRACE_BYTES:
            with suppress(UnicodeDecodeError):  # a spreadsheet's plain "CSV" on Windows; only names can differ
                return decode(data.decode("cp1252"), MAX_TRACE_BYTES)
        raise


def _header(text: str) -> tuple[str, list[str], int]:
    """The delimiter, the columns' names, and the line that they are on."""
    best: tuple[int, str, list[str], int] = (0, ",", [], 1)
    for number, line in enumerate(text[:100_000].split("\n")[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            names = [_column(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            if (known := len(set(names) & set(COLUMNS))) > best[0]:
                best = (known, delimiter, names, number)
    _, delimiter, names, number = best
    if missing := [name for name in REQUIRED if name not in names]:
        raise Unreadable(Problem(number, f"The header lacks {', '.join(missing)}. A trace has: {','.join(COLUMNS)}"))
    for name in names:
        if name in COLUMNS and names.count(name) > 1:
            raise Unreadable(Problem(number, f"The header has {name} twice."))
        if name not in COLUMNS and (hint := did_you_mean(name, set(COLUMNS) - set(names))):
            raise Unreadable(Problem(number, f"The column {quoted(name)} would be passed over.{hint}"))
    return delimiter, names, number


def _column(cell: str) -> str:
    """`Submit (s)`, `submit-s` and `SubmitS` are all `submit_s`."""
    letters = re.sub(r"[\W_]", "", cell).lower()
    return next((name for name in COLUMNS if name.replace("_", "") == letters), cell.strip())


def _rows(text: str, delimiter: str, header: list[str], start: int) -> Iterator[Row]:
    body = io.StringIO("".join(text.split("\n", start)[start:]))
    reader, line = csv.reader(body, delimiter=delimiter, skipinitialspace=True), start
    try:
        for cells in reader:
            first, line = line + 1, start + reader.line_num
            cells = [cell.strip() for cell in cells]  # noqa: PLW2901
            if any(cells[len(header) :]):
                raise Unreadable(Problem(first, f"This row has more cells than the header's {len(header)}."))
            if line > first and any("\n" in cell for name, cell in zip(header, cells, strict=False) if name in COLUMNS):
                raise Unreadable(Problem(first, "A quote that opens on this line does not close on it."))
            row = dict(zip(header, cells, strict=False))
            repeats_header = not row.get("gpus", "0").isdigit() and _column(row["gpus"]) == "gpus"
            if any(cells) and not repeats_header and not (cells[0].startswith("#") and not row.get("gpus")):
                yield first, row
    except csv.Error as error:
        raise Unreadable(Problem(line + 1, f"This is not CSV: {error}.")) from None


def _decimal_mark(rows: list[Row]) -> str | None:
    """What the first number that can be read in only one way shows."""
    for _, row in rows:
        for name in _NUMERIC:
            cell = row.get(name, "")
            if (
                not cell.isdigit()
                and (marks := [char for char in cell if char in ".,"])
                and not _EITHER.fullmatch(cell)
            ):
                return _OTHER_MARK[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]
    return None


def _job(line: int, row: dict[str, str], decimal: str | None) -> TraceJob:
    if empty := [name for name in REQUIRED if not row.get(name)]:
        raise Refusal(f"{empty[0]} is empty.")
    submit, run, gpus = (_number(name, row[name], decimal) for name in REQUIRED[1:])
    limit = _number("limit_s", row["limit_s"], decimal) if row.get("limit_s") else None
    if gpus % 1:
        raise Refusal(f"gpus {quoted(row['gpus'])} is not a whole number.")
    if limit == 0:
        raise Refusal("limit_s is 0. Leave it empty for no limit.")
    return TraceJob(row["job"], submit, run, int(gpus), row.get("user", ""), row.get("queue", ""), limit, line)


def _number(name: str, cell: str, decimal: str | None) -> float:
    text = cell
    if not (text.isdigit() and text.isascii()):
        text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", cell.removeprefix("'"))
        if decimal is None and _EITHER.fullmatch(text):
            raise Refusal(f"{name} {quoted(cell)} may have decimals or thousands. Save it with no thousands separator.")
        whole, mark, fraction = text.partition(decimal or ".")
        if _GROUPED[thousands := _OTHER_MARK[decimal or "."]].fullmatch(whole):
            whole = whole.replace(thousands, "")
        text = "" if thousands in whole else whole + "." * bool(mark) + fraction
    if not _PLAIN.fullmatch(text) or float(text) > 1e13:
        unit = "" if name == "gpus" else " of seconds"
        raise Refusal(f"{name} {quoted(cell)} is not a number{unit} from 0 up.")
    return float(text)
