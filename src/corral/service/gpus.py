"""Keeps unhealthy and held GPUs from jobs, and lets an admin take one out or put it back."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from corral.backends.protocol import Gpus, Survey
from corral.model.alerts import AlertKind, Trouble
from corral.model.errors import Conflict, NotFound, Refusal, StorageFailure
from corral.model.gpus import Card, GpuBook, Ground, Health, Outage, Stray
from corral.service import gpu_words
from corral.service.alerts import AlertService
from corral.service.callers import Caller
from corral.service.cluster import check_reason
from corral.service.control import Control
from corral.service.roster import Roster
from corral.service.site import Site
from corral.store import edits, tables
from corral.store.reader import Reader

log = logging.getLogger(__name__)

ENTRY = tables.GPUS
COST = 0.005  # the most of one core that the regular looks take


def book_at_start(reader: Reader, found: Sequence[Card], in_use: bool, watches: bool) -> GpuBook:
    """Where nothing watches, nothing would keep jobs off a missing GPU, so it is left out."""
    book = reader.entries(ENTRY, GpuBook).get(ENTRY, GpuBook())
    if watches:
        return book.meeting(found, in_use)
    return (book if in_use else replace(book, cards=())).meeting([card for card in found if card.uuid], in_use)


class GpuService:
    """As with alerts, memory leads: a broken GPU is kept from jobs even while nothing can be saved."""

    def __init__(
        self, control: Control, site: Site, roster: Roster, alerts: AlertService, gpus: Gpus | None, book: GpuBook
    ) -> None:
        self._control, self._site, self._roster, self._alerts = control, site, roster, alerts
        self._gpus, self._settings = gpus, site.settings.alerts
        self._book, self._saved = book, GpuBook()
        self._survey, self._looked_at = Survey(), 0.0
        self._first_seen: dict[tuple[AlertKind, str], float] = {}
        self._turn, self._news = asyncio.Lock(), asyncio.Event()
        if gpus:
            gpus.follow(self._check)
            self._withhold()

    def standing(self, node: str) -> dict[int, Outage | None]:
        """For each GPU of the node that an admin can take out or put back."""
        nodes = self._gpus.nodes if self._gpus else {}
        return {gpu: self._book.outage(gpu) for gpu, name in nodes.items() if name == node}

    async def drain(self, caller: Caller, node: str, gpu: int, reason: str) -> None:
        """A task that has it goes on."""
        self._check_rights(caller, node, gpu)
        check_reason(reason)
        outage = Outage(Ground.DRAINED, "is drained" + f": {reason}" * bool(reason))

        def change(book: GpuBook) -> GpuBook:
            if (known := book.outage(gpu)) and known.ground is not Ground.DRAINED:
                raise Conflict(f"GPU {gpu} of node {node} is out of service already: it {known.why}.")
            return book.with_outage(gpu, outage)

        await self._change(caller, f"drained GPU {gpu} of node {node}" + f": {reason}" * bool(reason), change)

    async def resume(self, caller: Caller, node: str, gpu: int) -> None:
        """The ECC errors that it has had so far no longer count."""
        self._check_rights(caller, node, gpu)

        def change(book: GpuBook) -> GpuBook:
            if (health := self._survey.health.get(gpu, Health())).lost:
                raise Conflict(
                    f"GPU {gpu} of node {node} is still off the bus. Reboot the machine first. "
                    f"If it was taken out for good: corral node forget {node} --gpu {gpu}"
                )
            book = book if health.ecc_errors is None else book.accepting(gpu, health.ecc_errors)
            return book.with_outage(gpu, None)

        await self._change(caller, f"resumed GPU {gpu} of node {node}", change)

    async def forget(self, caller: Caller, node: str, gpu: int) -> None:
        """It leaves its node at the next start of the server at which no task has a GPU."""
        self._check_rights(caller, node, gpu)

        def change(book: GpuBook) -> GpuBook:
            if not (self._survey.failure or self._survey.health.get(gpu, Health()).lost):
                hint = f"To keep jobs off it: corral node drain {node} --gpu {gpu}"
                raise Conflict(f"GPU {gpu} of node {node} is not missing. {hint}")
            return book.with_outage(gpu, Outage(Ground.REMOVED, "was removed"))

        await self._change(caller, f"forgot GPU {gpu} of node {node}", change)

    async def run(self) -> None:
        while self._gpus is None:
            if nodes := self._site.nodes:  # none while the cluster cannot be reached
                self._settle_lasting(AlertKind.GPU, [gpu_words.unallocatable(one) for one in nodes if one.withheld])
            await asyncio.sleep(self._settings.every)
        while True:
            self._news.clear()
            if self._book != self._saved:
                with suppress(StorageFailure):
                    async with self._turn:
                        await self._control.store(edits.of_entry(ENTRY, ENTRY, self._book))
                        self._saved = self._book
            if self._looked_at or not self._gpus.is_watching:
                self._raise_alerts(self._gpus)
            due = self._looked_at + max(self._settings.every, self._survey.cost / COST)
            try:
                async with asyncio.timeout(due - time.monotonic() if self._gpus.is_watching else None):
                    await self._news.wait()
            except TimeoutError:
                await self._check()

    async def _check(self) -> None:
        async with self._turn:
            await self._look()

    async def _look(self) -> None:
        if not (self._gpus and self._gpus.is_watching):
            return
        try:
            self._survey = await self._gpus.look()
        except Exception:  # the jobs matter more, and what was seen last still holds
            log.exception("The GPUs cannot be checked")
        self._looked_at = time.monotonic()
        for gpu, health in self._survey.health.items():
            self._book = self._book.after(gpu, health, self._settings.xids)
        self._withhold()

    def _withhold(self) -> None:
        assert self._gpus
        reasons = {one.gpu: "is held by a process outside its jobs" for one in self._survey.strays}
        if self._survey.failure:
            reasons = {card.number: "has no working driver" for card in self._book.cards}
        outages = {gpu: outage.why for gpu in self._gpus.nodes if (outage := self._book.outage(gpu))}
        self._gpus.withhold(reasons | outages)
        self._news.set()

    async def _change(self, caller: Caller, note: str, change: Callable[[GpuBook], GpuBook]) -> None:
        def store(_: float) -> GpuBook:
            self._control.ledger.edits.append(edits.of_entry(ENTRY, ENTRY, book := change(self._book)))
            caller.note(note)
            return book

        async def commit() -> None:
            async with self._turn:
                await self._look()
                self._book = self._saved = await self._control.call(store)
                self._withhold()
            await self._control.call(lambda _: None)  # a round, from which the site has it

        await asyncio.shield(commit())

    def _check_rights(self, caller: Caller, node: str, gpu: int) -> None:
        caller.must_be_admin("take a GPU out of service, or put it back")
        self._site.node(node)
        if self._gpus is None:
            raise Refusal(
                f"Kubernetes picks the GPUs of a pod, so Corral cannot keep jobs off one. Try: corral node drain {node}"
            )
        if self._gpus.nodes.get(gpu) != node:
            own = ", ".join(map(str, self.standing(node)))
            raise NotFound(f"Node {node} has no GPU {gpu}. {f'Its GPUs are: {own}.' if own else 'It has none.'}")

    def _raise_alerts(self, gpus: Gpus) -> None:
        self._alerts.settle(AlertKind.GPU, self._faults(gpus))
        if self._survey.failure:
            return
        groups = defaultdict[tuple[str, str | None], list[Stray]](list)
        for one in self._survey.strays:
            groups[gpus.nodes[one.gpu], one.account].append(one)
        troubles = [gpu_words.strays(*place, found, self._user_of(place[1])) for place, found in groups.items()]
        self._settle_lasting(AlertKind.STRAY, troubles)

    def _faults(self, gpus: Gpus) -> Iterator[Trouble]:
        if self._survey.failure:
            yield gpu_words.driver(self._survey.failure)
        for gpu, node in gpus.nodes.items():
            if (outage := self._book.outage(gpu)) and outage.ground is Ground.FAULT:
                live = self._control.ledger.live
                job = next((key.job for key, task in live.items() if gpu in task.placement.gpus), None)
                yield gpu_words.fault(self._book, node, gpu, outage.why, job)

    def _settle_lasting(self, kind: AlertKind, troubles: list[Trouble]) -> None:
        """What is gone by the next regular look is worth no message."""
        now = self._looked_at if self._gpus else time.monotonic()
        self._first_seen = {(kind, one.subject): self._first_seen.get((kind, one.subject), now) for one in troubles}
        lasting = (
            one
            for one in troubles
            if self._alerts.find(kind, one.subject) or now - self._first_seen[kind, one.subject] >= self._settings.every
        )
        self._alerts.settle(kind, lasting)

    def _user_of(self, account: str | None) -> str | None:
        """Nobody, where several share the account: the command may be private."""
        users = [user.name for user in self._roster.everybody() if account and user.account == account]
        return users[0] if len(users) == 1 else None
