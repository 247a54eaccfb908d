"""Finds out why a task failed before the job hears of it, since the cause decides about a retry."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from corral.backends.protocol import Backend
from corral.diagnosis import Case, examine
from corral.model.events import TaskEnded, TaskEvent, TaskKept, TaskStarted
from corral.model.findings import SiteRule
from corral.model.job import Cause, Job
from corral.model.spec import Role
from corral.service.launches import Launches
from corral.storage.logs import LogFiles

log = logging.getLogger(__name__)

SHORTEST_SECRET = 4  # hiding a shorter one would garble every line


class Inquests:
    def __init__(self, logs: LogFiles, launches: Launches, backend: Backend, rules: Sequence[SiteRule]) -> None:
        self._logs, self._launches, self._backend, self._rules = logs, launches, backend, rules
        self._thread = ThreadPoolExecutor(1, "inquest")
        self._open = 0

    def pass_on(self, event: TaskEvent, job: Job | None, deliver: Callable[[TaskEvent], None]) -> None:
        """Exits keep their order."""
        if isinstance(event, TaskStarted) or job is None or not (self._open or _may_have_failed(event, job)):
            deliver(event)
            return

        def done(future: "asyncio.Future[TaskEvent]") -> None:
            self._open -= 1
            deliver(future.result())

        self._open += 1
        asyncio.get_running_loop().run_in_executor(self._thread, self._examined, event, job).add_done_callback(done)

    def _examined(self, event: TaskEnded | TaskKept, job: Job) -> TaskEvent:
        if not _may_have_failed(event, job):
            return event
        try:
            role, text = job.spec.role(event.key.role), self._logs.end(event.key)
            for secret in sorted(self._launches.secrets(job).values(), key=len, reverse=True):
                text = text.replace(secret, "***") if len(secret) >= SHORTEST_SECRET else text
            folders = {} if role.image else self._backend.cuda_folders()
            case = Case(event.exit, role, text, job.spec.time_limit, self._library_path(job, role), folders)
            return replace(event, exit=replace(event.exit, finding=examine(case, self._rules)))
        except Exception:  # the exit must be heard of whatever happens here
            log.exception("Cannot examine task %s", event.key)
            return event

    def _library_path(self, job: Job, role: Role) -> str | None:
        inherited = None if role.image else self._launches.origin(job.id.number).environment.get("LD_LIBRARY_PATH", "")
        return role.env.get("LD_LIBRARY_PATH", inherited)


def _may_have_failed(event: TaskEnded | TaskKept, job: Job) -> bool:
    if event.exit.cause is Cause.STOPPED:  # it matters only where a peer may have been quicker to exit
        return job.spec.task_count > 1 and not job.stop_requested
    return not event.exit.succeeded
