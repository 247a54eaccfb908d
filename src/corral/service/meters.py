"""Measures what running tasks use, and tells what a job has used."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from corral.backends.protocol import Backend
from corral.model import use
from corral.model.errors import NotFound, Refusal
from corral.model.job import Job, Task, TaskKey
from corral.model.quantities import counted
from corral.model.use import Gauge, Plot, Sample, Use
from corral.service.callers import Caller
from corral.service.cleaned import word_of_cleaning
from corral.service.control import Control
from corral.service.directory import Directory, check_task
from corral.storage.samples import SampleFiles
from corral.store.reader import Reader

log = logging.getLogger(__name__)

QUICK, USUAL = 2.0, 10.0  # seconds between two passes. The first, while any task is younger than `YOUNG`
TOO_YOUNG, YOUNG = 0.5, 120.0
COST = 0.01  # the most of one core that measuring takes
IDLE_BELOW, IDLE_AFTER = 5, 300.0  # percent, and seconds
MOST_STRETCHES, LEAST_STRETCHES, MOST_PARTS = 400, 40, 20_000  # of a plot. A part is one task in one stretch
PLOT_COST = 0.05  # the most of one core that a page takes which keeps asking for the same plot
_PAGE = 500


@dataclass(frozen=True, slots=True)
class JobUse:
    job: Job
    attempt: int | None  # None before its first
    task: str | None
    plot: Plot
    unmeasured: Mapping[Gauge, str]  # why, for each gauge that the tasks have and the plot lacks, if that is known


@dataclass(frozen=True, slots=True)
class _Latest:
    at: float
    use: Use
    quiet_since: float | None  # of its GPUs
    busy_at: float = 0.0


class QuietSpell(NamedTuple):
    seconds: float  # for which all of a task's GPUs have been measured as unused
    busy_at: float  # when this server last saw one of them work, or 0


class MeterService:
    def __init__(
        self, control: Control, directory: Directory, reader: Reader, backend: Backend, files: SampleFiles
    ) -> None:
        self._control, self._directory, self._reader = control, directory, reader
        self._backend, self._files = backend, files
        self._latest: dict[TaskKey, _Latest] = {}
        self._writing: float | None = None  # the time of the samples that only some files have yet
        self._complaint = ""
        self._plots: dict[object, asyncio.Task[Plot]] = {}

    def latest(self, key: TaskKey) -> Use | None:
        return latest.use if (latest := self._latest.get(key)) else None

    def is_idle(self, key: TaskKey) -> bool:
        """Whether all its GPUs have been measured as unused for `IDLE_AFTER`."""
        return self.quiet_spell(key).seconds >= IDLE_AFTER

    def quiet_spell(self, key: TaskKey) -> QuietSpell:
        if (latest := self._latest.get(key)) is None:
            return QuietSpell(0, 0)
        return QuietSpell(0 if latest.quiet_since is None else latest.at - latest.quiet_since, latest.busy_at)

    async def of_job(self, caller: Caller, reference: str, task: str | None, attempt: int | None) -> JobUse:
        """The sum of its tasks, or of those that `task` names as ROLE or ROLE.INDEX. By default, the latest attempt."""
        job, of_pod = await self._directory.locate(reference, caller.name)
        caller.must_own_unrecorded(job, "see what it uses")
        if job.array:
            raise Refusal(f"Job {job.id} is an array. Name one of its elements, as {job.id}[INDEX].")
        check_task(job, task := task or of_pod)
        if attempt is not None and not 1 <= attempt <= len(job.attempts):
            made = counted(len(job.attempts), "attempt")
            raise NotFound(f"Job {job.id} has no attempt {attempt}: it has made {made}.")
        attempt = attempt or len(job.attempts) or None
        plot = await self._shared_plot(job, task, attempt)
        roles = (role for role in job.spec.roles if task is None or role.name in (task, task.rpartition(".")[0]))
        gauges = Gauge if any(role.resources.gpus for role in roles) else (Gauge.CPUS, Gauge.MEMORY)
        lacking = (gauge for gauge in gauges if gauge not in plot.curves)
        cleaned = await word_of_cleaning(job, self._directory, self._files.logs)
        reasons = dict.fromkeys(Gauge, cleaned) if cleaned else self._backend.unmeasured
        return JobUse(job, attempt, task, plot, {gauge: reasons[gauge] for gauge in lacking if gauge in reasons})

    async def _shared_plot(self, job: Job, task: str | None, attempt: int | None) -> Plot:
        """One of a thousand tasks takes seconds, so each is kept for a time that grows with its cost."""
        key, loop = (job.id, job.state, task, attempt), asyncio.get_running_loop()

        def timed(before: float) -> tuple[Plot, float]:
            began = time.thread_time()
            return self._plot(job, task, attempt, before), time.thread_time() - began

        async def make() -> Plot:
            cost = 0.0
            try:
                plot, cost = await asyncio.to_thread(timed, self._writing or time.time())
                return plot
            finally:
                loop.call_later(cost / PLOT_COST, self._plots.pop, key)

        if key not in self._plots:
            self._plots[key] = loop.create_task(make())
        return await asyncio.shield(self._plots[key])

    def _plot(self, job: Job, task: str | None, attempt: int | None, before: float) -> Plot:
        keys, serial = list[TaskKey](), 0
        while found := self._reader.tasks_since(job.id, serial, _PAGE):
            serial = found[-1][0]
            keys += (one.key for _, one in found if one.key.attempt == attempt)
        keys = [key for key in keys if task in (None, key.role, key.label)]
        stretches = max(LEAST_STRETCHES, min(MOST_STRETCHES, MOST_PARTS // max(1, len(keys))))

        def samples(key: TaskKey) -> list[Sample]:
            whole = [one for one in self._files.read(key) if one.end < before]
            return use.thinned(whole, 2 * stretches) if len(whole) > 3 * stretches else whole  # for memory's sake

        return use.plot([(job.spec.role(key.role).resources, samples(key)) for key in keys], stretches)

    async def run(self) -> None:
        live = self._control.ledger.live
        while True:
            await self._control.has_tasks.wait()
            rest, passed_at, has_measured = 0.0, 0.0, False
            while live:
                await asyncio.sleep(pause := max(QUICK, rest))
                now, rest = time.time(), 0.0
                tasks = [task for task in live.values() if task.started_at and abs(now - task.started_at) >= TOO_YOUNG]
                is_young = any(now - (task.started_at or 0) < YOUNG or task.key not in self._latest for task in tasks)
                if (tasks or has_measured) and (is_young or time.monotonic() - passed_at >= USUAL):
                    rest, passed_at, has_measured = await self._pass(tasks, pause), time.monotonic(), bool(tasks)
            self._control.has_tasks.clear()
            if has_measured:
                await self._pass([], 0)

    async def _pass(self, tasks: list[Task], pause: float) -> float:
        """Returns the seconds to rest."""
        try:
            found = await self._backend.measure(tasks)
            self._writing = now = time.time()
            cost = await asyncio.to_thread(self.record, found.uses, now, 3 * (pause + USUAL))
            return max(found.fresh_for, (found.cost + cost) / COST)
        except Exception as error:  # the jobs matter more than their plots
            self._latest = {}
            self._complain(error)
            return USUAL
        finally:
            self._writing = None

    def record(self, uses: Mapping[TaskKey, Use], now: float, longest: float) -> float:
        """Returns the CPU time that it took. It blocks.

        A sample reaches back to the task's last one, unless that is older than `longest`, as after the machine slept.
        """
        began, latest = time.thread_time(), {}
        for key, found in uses.items():
            before = self._latest.get(key)
            is_busy = bool(found.gpus and max(found.gpus) >= IDLE_BELOW)
            busy_at = now if is_busy else before.busy_at if before else 0
            if before and not 0 < now - before.at <= longest:
                before = None
            quiet_since = now if before is None or before.quiet_since is None else before.quiet_since
            latest[key] = _Latest(now, found, quiet_since if found.gpus and not is_busy else None, busy_at)
            try:
                if before:
                    self._files.add(key, Sample.of(before.at, now, found))
            except OSError as error:
                self._complain(error)
        self._latest = latest
        return time.thread_time() - began

    def _complain(self, error: Exception) -> None:
        complaint = error.strerror if isinstance(error, OSError) else None
        if self._complaint != (complaint := complaint or type(error).__name__):
            self._complaint = complaint
            trace = None if isinstance(error, OSError) else error
            log.warning("What tasks use cannot be recorded, so their plots have a gap: %s", complaint, exc_info=trace)
