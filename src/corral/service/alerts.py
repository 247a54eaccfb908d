"""Keeps the alerts that watches raise, and tells of each episode once."""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from corral.model.alerts import Alert, AlertKind, Trouble
from corral.model.belongings import Message
from corral.model.errors import StorageFailure
from corral.model.job import JobId
from corral.service.callers import Caller
from corral.service.chronicle import about
from corral.service.control import Control
from corral.service.outbox import Outbox
from corral.service.roster import Roster
from corral.store import edits, tables
from corral.store.reader import Reader

log = logging.getLogger(__name__)

ENTRY = tables.ALERT
HISTORY = 100  # cleared alerts of each kind, so that a thousand idle jobs push out no broken GPU
RETRY_AFTER = 5.0


class AlertService:
    """Memory leads and the store follows, since a full disk is among the things to tell of.

    Changes are made on the event loop, and neither wait nor fail. Any thread may read.
    """

    def __init__(self, control: Control, reader: Reader, roster: Roster, outbox: Outbox) -> None:
        self._control, self._roster, self._outbox = control, roster, outbox
        self._alerts = {alert.number: alert for alert in reader.entries(ENTRY, Alert).values()}
        self._open = {_key(one.trouble): one for one in self._alerts.values() if one.cleared_at is None}
        self._last = max(self._alerts, default=0)
        self._unsaved: set[int] = set()
        self._untold: list[Message] = []
        self._changed = asyncio.Event()

    def active(self, kind: AlertKind | None = None) -> list[Alert]:
        """The newest first."""
        found = (alert for alert in list(self._open.values()) if kind in (None, alert.trouble.kind))
        return sorted(found, key=lambda alert: -alert.number)

    def find(self, kind: AlertKind, subject: str) -> Alert | None:
        return self._open.get((kind, subject))

    def listing(self, caller: Caller, cleared: bool = False) -> list[Alert]:
        """Those that concern the caller: the active ones, and then the cleared ones if they are wanted."""
        past = (alert for alert in list(self._alerts.values()) if alert.cleared_at) if cleared else ()
        alerts = [*self.active(), *sorted(past, key=lambda alert: (-(alert.cleared_at or 0), -alert.number))]
        return [alert for alert in alerts if caller.admin or alert.trouble.user == caller.name]

    def about(self, job: JobId) -> list[Trouble]:
        """An array has those of its elements."""
        troubles = (alert.trouble for alert in self.active())
        return [one for one in troubles if one.job and str(job) in (one.job, one.job.partition("[")[0])]

    def report(self, trouble: Trouble, to: Sequence[str] = ()) -> None:
        """Begin an episode, or renew the words of the one that goes on. `to` beats its user's own addresses."""
        if known := self._open.get(_key(trouble)):
            if known.trouble != trouble:
                self._put(replace(known, trouble=trouble))
            return
        self._last += 1
        self._put(alert := Alert(self._last, trouble, time.time()))
        log.warning("Alert %d: %s", alert.number, trouble.title, extra=_fields("alert.raised", alert))
        body = "\n".join(filter(None, [trouble.detail, "More: corral alerts"]))
        self._untold += self._outbox.letters(self._audience(trouble, to), trouble.job or "", trouble.title, body)

    def clear(self, kind: AlertKind, subject: str) -> None:
        if (alert := self.find(kind, subject)) is None:
            return
        self._put(replace(alert, cleared_at=time.time()))
        log.info("Alert %d is over: %s", alert.number, alert.trouble.title, extra=_fields("alert.cleared", alert))
        past = [one for one in self._alerts.values() if one.cleared_at and one.trouble.kind is kind]
        for old in sorted(past, key=lambda one: one.cleared_at or 0)[:-HISTORY]:
            del self._alerts[old.number]
            self._unsaved.add(old.number)

    def settle(self, kind: AlertKind, troubles: Iterable[Trouble]) -> None:
        """These are all of their kind that there are now."""
        found = {trouble.subject: trouble for trouble in troubles}
        for alert in self.active(kind):
            if alert.trouble.subject not in found:
                self.clear(kind, alert.trouble.subject)
        for trouble in found.values():
            self.report(trouble)

    async def run(self) -> None:
        """An alert and its messages share a commit, so the next server neither repeats nor forgets them."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            numbers, messages, self._unsaved, self._untold = self._unsaved, self._untold, set(), []
            rows = [edits.of_entry(ENTRY, str(number), self._alerts.get(number)) for number in numbers]
            try:
                await self._control.store(*rows, *map(edits.of_message, messages))
                if messages:
                    self._outbox.filled.set()
            except StorageFailure:
                self._unsaved |= numbers
                failed = await asyncio.gather(*map(self._outbox.send, messages))
                self._untold += (message for message, again in zip(messages, failed, strict=True) if again)
                await asyncio.sleep(RETRY_AFTER)
                self._changed.set()

    def _put(self, alert: Alert) -> None:
        self._alerts[alert.number] = self._open[_key(alert.trouble)] = alert
        if alert.cleared_at:
            del self._open[_key(alert.trouble)]
        self._unsaved.add(alert.number)
        self._changed.set()

    def _audience(self, trouble: Trouble, to: Sequence[str]) -> Mapping[str, Sequence[str]]:
        audience: dict[str, Sequence[str]] = {}
        for name, subscription in self._outbox.subscriptions.items():
            if (user := self._roster.find(name)) is None or user.disabled:
                continue
            if name == trouble.user or (trouble.tells_admins and (user.admin or user.claimed_admin)):
                audience[name] = subscription.to
        return audience | ({trouble.user: to} if trouble.user and to else {})


def _fields(event: str, alert: Alert) -> dict[str, object]:
    one = alert.trouble
    return about(event, alert=alert.number, kind=one.kind, node=one.node, job=one.job, user=one.user)


def _key(trouble: Trouble) -> tuple[AlertKind, str]:
    return trouble.kind, trouble.subject
