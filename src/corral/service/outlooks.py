"""Forecasts for readers who keep asking. Each costs a fork, so one serves until it is old or its job has changed."""

import asyncio
import time
from dataclasses import dataclass, field

from corral.model.job import Job, JobId
from corral.service.callers import Caller
from corral.service.explanations import Prospect
from corral.service.jobs import JobService

LIFE = 20.0  # seconds
PATIENCE = 1.5  # a forecast that takes longer goes on, and a later call gets it


@dataclass(frozen=True, slots=True)
class _Asked:
    at: float
    about: tuple[object, ...]  # what it rests on
    answer: asyncio.Task[tuple[Job, Prospect | None]]
    earlier: Prospect | None


@dataclass(slots=True)
class Outlooks:
    jobs: JobService
    _asked: dict[tuple[JobId, bool], _Asked] = field(default_factory=dict)

    async def of(self, caller: Caller, job: Job) -> Prospect | None:
        """None if no part of the job waits, or the forecast is not ready. `job` is as the caller sees it."""
        if job.state.final:
            return None
        reason = self.jobs.explanations.reasons()(job)
        key, about = (job.id, caller.owns(job)), (job.state, job.spec, len(job.attempts), reason and reason.code)
        asked, now = self._asked.get(key), time.monotonic()
        if asked is None or asked.about != about or (asked.answer.done() and now > asked.at + LIFE):
            earlier = _result(asked) if asked and asked.about == about and not asked.answer.exception() else None
            asked = _Asked(now, about, asyncio.create_task(self.jobs.why(caller, str(job.id))), earlier)
            self._asked = {other: one for other, one in self._asked.items() if now < one.at + 3 * LIFE} | {key: asked}
        await asyncio.wait([asked.answer], timeout=max(0, asked.at + PATIENCE - now))
        return _result(asked)


def _result(asked: _Asked) -> Prospect | None:
    return asked.answer.result()[1] if asked.answer.done() else asked.earlier
