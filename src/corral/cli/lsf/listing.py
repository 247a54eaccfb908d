"""What `bjobs` and `bhist` share: from the options to the rows that they show."""

from __future__ import annotations

from corral.cli.lsf import selection
from corral.cli.lsf.rows import FINISHED, SUSPENDED, WAITING, Row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.client import Client

_STATS = {"d": FINISHED, "e": ("EXIT",), "p": WAITING, "r": ("RUN",), "s": SUSPENDED}


def find(client: Client, options: dict[str, str], ids: list[str], ever: bool = False) -> tuple[list[Row], list[str]]:
    """The rows, and those of `ids` that name no job. A job that is named is shown also when it has ended."""
    stats = set() if "a" in options else {stat for key, stats in _STATS.items() if key in options for stat in stats}
    finished = "a" in options or "EXIT" in stats or bool(ids)
    rows, missing = list[Row](), list[str]()
    selection.check_ids(ids)
    for word in dict.fromkeys(ids):
        pick = selection.by_id(client, word)
        found = list(pick.rows(client)) if pick else []
        rows += [row for row in found if selection.passes(row.job, options)]
        missing += [word] * (not found)
    for pick in () if ids else selection.matching(client, options, finished, ever):
        rows += pick.rows(client, finished)
    rows = [row for row in rows if not stats or row.stat in stats or ("p" in options and row.is_hindered)]
    return [row for row in rows if selection.runs_on(row, options)], missing
