"""`bpeek`."""

from corral.cli.lsf import selection
from corral.cli.lsf.options import no_operands, parse
from corral.cli.lsf.rows import WAITING, Row
from corral.cli.printer import Printer
from corral.cli.terminal import connect
from corral.client import Client, Refused
from corral.wire.frames import Output
from corral.wire.replies import Job


def bpeek(words: list[str]) -> int:
    """bpeek [-f] [-q QUEUE | -m HOST | -J NAME | ID | "ID[INDEX]"]

    Without an ID it takes your latest job that fits. -f goes on until the job ends.
    """
    options, ids = parse("bpeek", words, "f", "q m J")
    no_operands("bpeek", ids[1:])
    client, follow = connect(), "f" in options
    job = client.job(_choose(client, options, ids))
    if job.started_at is None and (job.ended or not follow):
        raise Refused(f"Job <{job.ref}> : Not yet started.")
    role = job.roles[0]
    sections = [["stdout"], ["stderr"]] if role.errors and not follow else [["stdout", "stderr"]]
    for position, streams in enumerate(sections):
        print("\n" * position + f"<< output from {streams[0]} >>", flush=True)
        printer = Printer(dict.fromkeys(streams, 1))
        for frame in client.output(job, follow=follow, task=f"{role.name}.0"):
            if isinstance(frame, Output):
                printer.print(frame)
        printer.end_line()
    return 0


def _choose(client: Client, options: dict[str, str], ids: list[str]) -> Job | str:
    if ids:
        picks = list(filter(None, [selection.by_id(client, ids[0])]))
    else:  # one that has ended is the last resort
        picks = sorted(selection.matching(client, options, finished=True), key=lambda pick: not pick.job.ended)
    for pick in reversed(picks):
        if not pick.elements and "m" not in options:
            return pick.job
        if rows := [row for row in pick.rows(client) if selection.runs_on(row, options)]:
            return max(rows, key=_has_output).ref
    name = ids[0] if ids else options.get("J")
    raise Refused(f"Job <{name}> is not found" if name else "No matching job found")


def _has_output(row: Row) -> bool:
    return row.stat not in WAITING
