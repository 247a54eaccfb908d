"""Jobs as LSF sees them: a row for each job or array element, in one of seven states."""

from __future__ import annotations

import time
from datetime import datetime

from corral.wire.replies import FINAL_STATES, STATES, Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from corral.client import Client
    from corral.wire.replies import JobDetail, Why

UNFINISHED = tuple(state for state in STATES if state not in FINAL_STATES)
WAITING, SUSPENDED, FINISHED = ("PEND", "PSUSP"), ("PSUSP", "USUSP", "SSUSP"), ("DONE", "EXIT")
_STATS = {"held": "PEND", "pending": "PEND", "succeeded": "DONE", "failed": "EXIT", "stopped": "EXIT"}
_TERMINATIONS = {
    "time_limit": "TERM_RUNLIMIT: job killed after reaching LSF run time limit",
    "out_of_memory": "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit",
    "preempted": "TERM_PREEMPT: job killed after preemption",
    "stalled": "TERM_OTHER: job did not come up on its hosts in time",
    "dependency": "TERM_ORPHAN_SYSTEM: orphaned job terminated automatically by LSF",
}


class Row:
    """The elements that have no record of their own share one `job`, and differ in `index`."""

    def __init__(self, client: Client, job: Job, index: int | None = None) -> None:
        self.client, self.job, self.index = client, job, job.array_index if index is None else index
        self.stat = stat_of(job.state, job.suspended_by)

    @property
    def ref(self) -> str:
        return f"{self.job.id}{self._suffix}"

    @property
    def name(self) -> str:
        return self.job.name + self._suffix

    @property
    def _suffix(self) -> str:
        return "" if self.index is None else f"[{self.index}]"

    @property
    def detail(self) -> JobDetail:
        if self.job.ref not in _details:
            _details[self.job.ref] = self.client.job(self.job)
        return _details[self.job.ref]

    @property
    def why(self) -> Why:
        """For an element without a record, that of its array's next element."""
        if self.job.ref not in _whys:
            _whys[self.job.ref] = self.client.why(self.job)
        return _whys[self.job.ref]

    @property
    def has_record(self) -> bool:
        return self.index == self.job.array_index

    @property
    def slots(self) -> int:
        return sum(self.hosts.values()) or whole(self.job.cpus)

    @property
    def hosts(self) -> dict[str, int]:
        """With the slots on each."""
        return {} if self.stat in WAITING else {name: whole(cpus) for name, cpus in self.job.hosts.items()}

    @property
    def host_list(self) -> list[str]:
        return [name if slots == 1 else f"{slots}*{name}" for name, slots in self.hosts.items()]

    @property
    def command(self) -> str:
        role = self.detail.roles[0]
        return ";".join(role.script.strip().splitlines()) if role.script else " ".join(role.command)

    @property
    def is_hindered(self) -> bool:
        """It has its hosts, which LSF calls RUN, and something keeps it from starting there."""
        return self.job.state == "starting" and self.job.reason is not None

    @property
    def reason(self) -> str:
        """Why it waits or is suspended."""
        if self.stat == "PSUSP":
            return "Job was suspended by the user while pending"
        if self.stat == "USUSP":
            return "Job was suspended by the user while running"
        if self.stat not in ("PEND", "SSUSP") and not self.is_hindered:
            return ""
        usual = "New job is waiting for scheduling" if self.stat == "PEND" else "Host load exceeded threshold"
        reason = self.job.reason or (None if self.has_record else self.why.reason)  # an array that runs has none
        return reason.message.removesuffix(".") if reason else usual

    @property
    def termination(self) -> str:
        """LSF's words for an end that was not the command's own."""
        if self.stat != "EXIT":
            return ""
        usual = "TERM_OWNER: job killed by owner" if self.job.state == "stopped" else ""
        return _TERMINATIONS.get(self.job.diagnosis.code if self.job.diagnosis else "", usual)

    def changes(self) -> list[tuple[float, str]]:
        """When it entered each of LSF's states, from its submit on."""
        found = [(seconds(self.job.submitted_at), "PEND")]
        if not self.detail.array:  # or it has no record, and this history is its array's
            found += [(seconds(change.at), stat_of(change.state, change.note)) for change in self.detail.history]
        if self.job.ended and found[-1][1] != self.stat:
            found.append((seconds(self.job.ended_at or self.job.submitted_at), self.stat))
        elif self.detail.array:
            found.append((found[0][0], self.stat))
        return [change for before, change in zip([(0, ""), *found], found, strict=False) if change[1] != before[1]]

    def times(self) -> dict[str, int]:
        """The seconds that it has spent in each state."""
        spent, changes = dict.fromkeys(("PEND", "PSUSP", "RUN", "USUSP", "SSUSP", "UNKWN"), 0.0), self.changes()
        for (since, stat), (until, _) in zip(changes, [*changes[1:], (time.time(), "")], strict=True):
            if stat in spent:
                spent[stat] += max(0, until - since)
        return {stat: round(length) for stat, length in spent.items()}


_details: dict[str, JobDetail] = {}
_whys: dict[str, Why] = {}


def stat_of(state: str, suspended_by: str | None) -> str:
    if state == "suspended":
        return "SSUSP" if suspended_by == "system" else "USUSP"
    return "PSUSP" if state == "held" and suspended_by else _STATS.get(state, "RUN")


def rows_of(client: Client, job: Job, finished: bool = True) -> Iterator[Row]:
    """The job, or an array's elements by index. Without `finished`, those that have ended are left out."""
    if job.array is None:
        yield from [Row(client, job)] * (finished or not job.ended)
        return
    # The array was read first, so an element that has started since then is among these.
    recorded = {one.array_index: one for one in client.jobs(array=job, states=() if finished else UNFINISHED)}
    waiting = _unrecorded(job, state="held" if job.suspended_by else "pending", diagnosis=None)
    stopped = _unrecorded(job, state="stopped", diagnosis=None if job.started_at else job.diagnosis)
    unstarted = set() if job.ended else set(indices(job.array.unstarted))
    for index in sorted(indices(job.array.indices)):
        element = recorded.get(index) or (waiting if index in unstarted else stopped)
        if finished or not element.ended:
            yield Row(client, element, index)


def _unrecorded(array: Job, **changes: object) -> Job:
    values = dict(vars(array))
    values.update(changes, array=None, hosts={}, started_at=None, exit_code=None, hold=None, attempt=0)
    return Job(**values)


def spans(text: str) -> list[range]:
    """Of a list such as 1-100:2,200. Raises `ValueError`."""
    found = []
    for part in filter(None, text.split(",")):
        ends, _, step = part.partition(":")
        first, dash, last = ends.partition("-")
        found.append(range(int(first), int(last if dash else first) + 1, int(step or 1)))
    return found


def indices(text: str) -> Iterator[int]:
    return (index for span in spans(text) for index in span)


def whole(cpus: float) -> int:
    """A slot is a CPU, or a part of one."""
    return int(-(-cpus // 1))


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def short_time(at: str | float | None) -> str:
    return time.strftime("%b %e %H:%M", time.localtime(seconds(at) if isinstance(at, str) else at)) if at else ""


def long_time(at: str | float) -> str:
    return time.strftime("%a %b %e %H:%M:%S", time.localtime(seconds(at) if isinstance(at, str) else at))


def tail_of(name: str, width: int) -> str:
    """LSF keeps the end of a name that is too long, where the index is."""
    return name if len(name) <= width else "*" + name[len(name) - width + 1 :]
