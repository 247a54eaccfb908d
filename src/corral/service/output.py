"""Reading and following the output of a job's tasks, from where a reader left off."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from corral.model.errors import NotFound, Refusal
from corral.model.job import Job, JobId, State, TaskKey
from corral.model.quantities import counted
from corral.service.callers import Caller
from corral.service.cleaned import must_have_logs
from corral.service.control import Control
from corral.service.directory import Directory, check_task
from corral.service.growth import QUICKEST, Follower, Growth
from corral.storage.logs import LogFiles, Run
from corral.store.reader import Reader

BEAT = 1.0  # a follower hears how the job stands at least this often
_PAGE = 200


@dataclass(frozen=True, slots=True)
class Selection:
    task: str | None = None  # ROLE.INDEX, or a whole ROLE
    attempt: int | None = None
    first_attempt: int | None = None  # without `attempt`. The default is the latest, and for an array the first
    tail: int | None = None
    follow: bool = False
    offsets: Mapping[str, int] = field(default_factory=dict)  # how much the reader has of each log
    previous: bool = False  # only the run before the latest, of each task
    runs: frozenset[TaskKey] | None = None  # only these


@dataclass(frozen=True, slots=True)
class Piece:
    key: TaskKey
    label: str  # tells the selected logs apart; empty when there is only one at a time
    run: Run


@dataclass(frozen=True, slots=True)
class Progress:
    """All output up to this view of the job has been given."""

    job: Job
    first_attempt: int
    last: bool


@dataclass(frozen=True, slots=True)
class OutputService:
    control: Control
    directory: Directory
    reader: Reader
    logs: LogFiles
    growth: Growth = field(default_factory=Growth)
    # Of their own, so that no submit waits in line behind hundreds of followers.
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(4, "logs"))
    _faults: dict[TaskKey, int] = field(default_factory=dict)  # the offsets at which logs could not be read

    async def open(self, caller: Caller, reference: str, selection: Selection) -> AsyncIterator[Piece | Progress]:
        """Refuses at once, before anything is streamed."""
        job, of_pod = await self.directory.locate(reference, caller.name)
        caller.must_own(job, "read its logs", is_look=True)
        selection = replace(selection, task=of_pod) if selection.task is None else selection
        _check(job, selection)
        await must_have_logs(job, self.directory, self.logs)
        if selection.previous:
            runs = await asyncio.to_thread(self._previous_runs, job, selection)
            selection = replace(selection, runs=runs, follow=False)
        await self._must_be_readable(job, selection)
        return self._stream(job, selection)

    async def _must_be_readable(self, job: Job, selection: Selection) -> None:
        for key, offset in list(self._faults.items()):
            is_own = job.id in (key.job, JobId(key.job.number))
            if is_own and (str(key) in selection.offsets or _selected(key, selection, _first(job, selection))):
                try:
                    await asyncio.to_thread(self.logs.read, key, offset)
                except OSError as error:
                    what = f"the log of {key.label} of job {key.job}"
                    raise Refusal(f"The server cannot read {what}: {error.strerror}. Tell an admin.") from None
                self._faults.pop(key, None)

    @contextmanager
    def _reading(self, key: TaskKey, offset: int) -> Iterator[None]:
        """A fault cuts the stream. Its reader comes back, as after a restart, and can then be told."""
        try:
            yield
        except OSError:
            self._faults[key] = offset
            raise

    def _previous_runs(self, job: Job, selection: Selection) -> frozenset[TaskKey]:
        """For a task that waits to run again, that is the run which has just ended."""
        latest, previous, serial = dict[object, TaskKey](), dict[object, TaskKey](), 0
        while found := self.reader.tasks_since(job.id, serial, _PAGE):
            serial = found[-1][0]
            for task in (task for _, task in found if _selected(task.key, selection, 1)):
                place = (task.key.job, task.key.label)
                waits = not (job.state.final or job.array) and (task.restarts or not job.attempt)
                if before := task.key if waits else latest.get(place):
                    previous[place] = before
                latest[place] = task.key
        if not previous:
            raise NotFound(f"Job {job.id} has no previous run: it has not been restarted.")
        return frozenset(previous.values())

    async def _stream(self, job: Job, selection: Selection) -> AsyncIterator[Piece | Progress]:
        first = _first(job, selection)
        offsets: dict[TaskKey, int] = {}  # of the logs that may still grow
        serial, tail, told_at = 0, selection.tail, 0.0
        previous = None
        with self.control.watching(job.id.number) as changed, self.control.watching(job.id.number) as woken:
            follower = Follower(self.logs, offsets, woken)
            while not self.control.closing:
                fresh = previous is None or changed.is_set()
                changed.clear()
                woken.clear()
                if fresh:
                    job = await self.directory.get(job.id)  # before the logs: if it has ended, they are complete
                while True:
                    found = await asyncio.to_thread(self.reader.tasks_since, job.id, serial, _PAGE) if fresh else []
                    for serial, task in found:  # noqa: B007 - the last serial is kept for the next query
                        if str(task.key) in selection.offsets:
                            offsets[task.key] = selection.offsets[str(task.key)]
                        elif _selected(task.key, selection, first):
                            offsets[task.key] = start = await self._start(task.key, tail)
                            if start:  # so that a reader who comes back does not get the part before the tail
                                yield Piece(task.key, _label(job, task.key, selection), Run("stdout", start, b""))
                    async for key, run in self._drain(offsets):
                        yield Piece(key, _label(job, key, selection), run)
                        follower.pause = QUICKEST
                    if len(found) < _PAGE:
                        break
                tail = None
                last = not selection.follow or _over(job, selection.attempt)
                if last or previous != (job.state, len(job.attempts)) or time.monotonic() >= told_at + BEAT:
                    previous, told_at = (job.state, len(job.attempts)), time.monotonic()
                    yield Progress(job, first, last)
                if last:
                    return
                if job.array:  # it may change a thousand times a second
                    await asyncio.sleep(0.05)
                await self.growth.wait(follower, told_at + BEAT - time.monotonic())

    async def _start(self, key: TaskKey, tail: int | None) -> int:
        with self._reading(key, 0):
            return 0 if tail is None else await asyncio.to_thread(self.logs.start_of_tail, key, tail)

    async def _drain(self, offsets: dict[TaskKey, int]) -> AsyncIterator[tuple[TaskKey, Run]]:
        """What each log has gained. A complete one is dropped from `offsets`."""
        for key in list(offsets):
            with self._reading(key, offsets[key]):
                complete, size = not self.control.ledger.may_print(key), self.logs.size(key)
            while offsets[key] < size and (runs := await self._read(key, offsets[key])):
                for run in runs:
                    offsets[key] = run.offset + len(run.data)
                    yield key, run
            if complete:
                del offsets[key]

    async def _read(self, key: TaskKey, offset: int) -> list[Run]:
        with self._reading(key, offset):
            return await asyncio.get_running_loop().run_in_executor(self.threads, self.logs.read, key, offset)


def _check(job: Job, selection: Selection) -> None:
    check_task(job, selection.task)
    if selection.attempt is not None:
        may_come = job.array or (selection.follow and not job.state.final)
        if selection.attempt > len(job.attempts) and not may_come:
            made = counted(len(job.attempts), "attempt")
            raise NotFound(f"Job {job.id} has no attempt {selection.attempt}: it has made {made}.")


def _first(job: Job, selection: Selection) -> int:
    return selection.attempt or selection.first_attempt or len(job.attempts) or 1


def _selected(key: TaskKey, selection: Selection, first: int) -> bool:
    if selection.runs is not None:
        return key in selection.runs
    right_attempt = key.attempt == selection.attempt if selection.attempt else key.attempt >= first
    return right_attempt and selection.task in (None, key.role, key.label)


def _over(job: Job, attempt: int | None) -> bool:
    if job.state is State.DEBUGGING:  # its command has ended, and the banner is in the log
        return True
    return job.state.final or any(one.number == attempt and one.ended_at for one in job.attempts)


def _label(job: Job, key: TaskKey, selection: Selection) -> str:
    several_tasks = job.spec.task_count > 1 and not job.spec.lead_only and selection.task != key.label
    return " ".join([str(key.job)] * bool(job.array) + [key.label] * several_tasks)
