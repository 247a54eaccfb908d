"""Warns the owner of a job that leaves its GPUs idle, and stops it later if its queue says so."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from corral.formats.hiding import hide_in_name
from corral.model.alerts import AlertKind, Trouble
from corral.model.errors import StorageFailure
from corral.model.events import Stop
from corral.model.job import Job, State
from corral.model.quantities import counted, format_duration, round_duration
from corral.service.alerts import AlertService
from corral.service.control import Control
from corral.service.meters import IDLE_BELOW, MeterService
from corral.service.occasions import clock
from corral.service.site import Site


@dataclass(frozen=True, slots=True)
class IdleWatch:
    control: Control
    site: Site
    meters: MeterService
    alerts: AlertService

    async def run(self) -> None:
        while True:
            for stop in self.look(time.time()):
                with suppress(StorageFailure):
                    await self.control.call(partial(self._stop, *stop))
            if not self.alerts.active(AlertKind.IDLE):
                await self.control.has_tasks.wait()
            await asyncio.sleep(self.site.settings.alerts.every)

    def look(self, now: float) -> list[tuple[Job, str]]:
        """Raises and clears the alerts. Returns the jobs to stop, with the reason."""
        ledger, after = self.control.ledger, self.site.settings.alerts.idle_after
        # A pod's figures stand until it is asked again, so their last seconds prove nothing.
        unseen = (cluster.gpu_use_every or 0) if (cluster := self.site.settings.kubernetes) else 0
        going, stops = set(), []
        for job_id in {key.job for key, task in ledger.live.items() if task.placement.gpus}:
            if after is None or (job := ledger.jobs[job_id]).state is not State.RUNNING:
                continue
            grace = self.site.scheduler.books.queue(job.queue).stop_idle
            subject = f"{job.id}/{len(job.attempts)}/{grace}"  # so a new rule of its queue brings a new warning
            spells = [self.meters.quiet_spell(task.key) for task in job.live_tasks if task.placement.gpus]
            resumed = job.suspensions[-1][0] if job.suspensions else 0
            quiet = min(now - resumed, *(spell.seconds for spell in spells)) - unseen
            alert = self.alerts.find(AlertKind.IDLE, subject)
            if alert and max(resumed, *(spell.busy_at for spell in spells)) < alert.raised_at:
                going.add(subject)
                # A new server has not seen what the job did meanwhile, so it first watches for itself.
                if grace and now >= alert.raised_at + grace + unseen and quiet >= min(after, grace):
                    idle = round_duration(after + now - alert.raised_at)
                    stops.append((job, f"its GPUs were idle for {idle}, and queue {job.queue} stops such jobs"))
            elif not alert and quiet >= after:
                going.add(subject)
                self.alerts.report(_warning(job, subject, after, grace and now + grace), job.spec.notify)
        for alert in self.alerts.active(AlertKind.IDLE):
            if alert.trouble.subject not in going:
                self.alerts.clear(AlertKind.IDLE, alert.trouble.subject)
        return stops

    def _stop(self, seen: Job, why: str, now: float) -> None:
        if (job := self.control.ledger.jobs.get(seen.id)) is seen:  # or else the next look decides anew
            self.control.ledger.apply(job.id, Stop(now, idle=why))


def _warning(job: Job, subject: str, after: float, end: float | None) -> Trouble:
    gpus = sum(len(task.placement.gpus) for task in job.live_tasks)
    lines = [
        f"Its GPU use has stayed below {IDLE_BELOW}% for {format_duration(after)} or more.",
        f"Queue {job.queue} stops it at {clock(end)}, unless it uses a GPU before then." if end else "",
        f"If it is done or stuck, leave the room to others: corral stop {job.id.in_shell}",
    ]
    title = f"Job {job.id} ({hide_in_name(job.name)}) leaves {counted(gpus, 'GPU')} idle"
    detail = "\n".join(filter(None, lines))
    return Trouble(AlertKind.IDLE, subject, title, detail, job=str(job.id), user=job.user, tells_admins=False)
