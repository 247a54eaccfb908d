"""Which jobs a command means: by number, as in 7 or 7[1-5], or by the options -u, -q, -J, -P, -g and -m."""

from __future__ import annotations

from corral.cli.lsf.options import is_number
from corral.cli.lsf.rows import UNFINISHED, Row, rows_of, spans
from corral.client import NotFound, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from corral.client import Client
    from corral.wire.replies import Job

FILTERS = "u q J P g m"


class Pick:
    """A job, or some of an array's elements."""

    def __init__(self, job: Job, elements: list[range] | None = None) -> None:
        self.job, self.elements = job, elements

    def rows(self, client: Client, finished: bool = True) -> Iterator[Row]:
        for row in rows_of(client, self.job, finished):
            if self.elements is None or (row.index is not None and any(row.index in one for one in self.elements)):
                yield row


def check_ids(words: list[str]) -> None:
    for word in words:
        if not is_number(_split(word)[0]):
            raise Refused(f"{word}: Illegal job ID.")


def by_id(client: Client, word: str) -> Pick | None:
    number, elements = _split(word)
    if not is_number(number):
        raise Refused(f"{word}: Illegal job ID.")
    try:
        if elements and len(elements) == 1 and elements[0].stop == elements[0].start + 1:
            if elements[0].start or client.job(int(number)).array:
                return Pick(client.job(f"{int(number)}[{elements[0].start}]"))
            elements = None  # $LSB_JOBID[$LSB_JOBINDEX], of a job that is no array
        job = client.job(int(number))
    except NotFound:
        return None
    return Pick(job, elements) if job.array or elements is None else None


def matching(client: Client, options: dict[str, str], finished: bool, ever: bool = False) -> list[Pick]:
    """The oldest first, and without -u only the caller's. `finished` adds the recent jobs, and `ever` all."""
    if "q" in options and options["q"] not in [queue.name for queue in client.queues()]:
        raise Refused(f"{options['q']}: No such queue")
    nodes = client.nodes() if "m" in options else []
    unknown = set(options.get("m", "").split()) - {node.name for node in nodes}
    if unknown and not any(node.quota for node in nodes):  # behind a quota, the hosts are not known
        raise Refused(f"{min(unknown)}: Bad host name, host group name or cluster name")
    options = options if "u" in options else options | {"u": client.server().user}
    name, elements = _split(options.get("J", "*"))
    picks = []
    for job in client.jobs(all=ever, states=() if finished else UNFINISHED):
        if not passes(job, options):
            continue
        if fits(job.name, options.get("J", "*")):
            picks.append(Pick(job))
        elif job.array and fits(job.name, name):
            picks.append(Pick(job, elements))
    return picks


def passes(job: Job, options: dict[str, str]) -> bool:
    group = options.get("g", "").rstrip("/")
    return (
        options.get("u", "all") in ("all", job.user)
        and options.get("q", job.queue) == job.queue
        and ("P" not in options or options["P"] == (job.project or "default"))
        and f"{job.group or ''}/".startswith(f"{group}/")
    )


def runs_on(row: Row, options: dict[str, str]) -> bool:
    return "m" not in options or not row.hosts.keys().isdisjoint(options["m"].split())


def fits(name: str, pattern: str) -> bool:
    """Only * is special. Brackets are part of many names."""
    first, *parts = pattern.split("*")
    if not parts or not name.startswith(first):
        return name == pattern
    rest = name[len(first) :]
    for part in filter(None, parts[:-1]):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return rest.endswith(parts[-1])


def _split(word: str) -> tuple[str, list[range] | None]:
    head, bracket, tail = word.rpartition("[")
    try:
        if bracket and tail.endswith("]") and len(tail) < 2**16 and (elements := spans(tail[:-1])):
            return head, elements
    except ValueError:
        pass
    return word, None
