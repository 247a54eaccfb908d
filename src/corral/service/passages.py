"""Passages: the ports of tasks that browsers have opened. Each is one session's, and lasts no longer than its right."""

import asyncio
import hmac
import secrets
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from corral.model.access import Channel
from corral.model.errors import Conflict, Forbidden, Refusal, TooOften
from corral.model.job import Job, Task, TaskKey
from corral.model.pod_reach import template_of
from corral.model.spec import SSH_PORT
from corral.service.access import AccessService
from corral.service.callers import Caller
from corral.service.credentials import CredentialService

TICKET_LIFE, IDLE, RECHECK = 60.0, 3600.0, 2.0
MAX_PASSAGES = 20  # of a user. The one that has been idle for longest gives way
MAX_USES = 200  # of a passage at once
CLOSED = "This link has ended. Open the port again from the job's page in Corral."


@dataclass(eq=False, slots=True)
class Passage:
    caller: Caller
    key: TaskKey
    port: int
    name: str = field(default_factory=lambda: secrets.token_hex(12))
    secret: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)  # its browser shows it each time
    tickets: dict[str, float] = field(default_factory=dict, repr=False)  # each is good for the secret once, until then
    used_at: float = field(default_factory=time.monotonic)
    uses: set[asyncio.Timeout] = field(default_factory=set)
    closed: asyncio.Event = field(default_factory=asyncio.Event)


def named_ports(job: Job, task: Task) -> list[tuple[str, int]]:
    """Those that a browser may have a use for: what the task was given, and what its pod declares."""
    found = [(name, port) for name, ports in task.placement.ports.items() if name != SSH_PORT for port in ports]
    for container in template_of(job.spec.role(task.key.role).pod)[1].get("containers", ()):
        declared = (one for one in container.get("ports") or () if one.get("protocol", "TCP") == "TCP")
        found += ((one.get("name") or "", one["containerPort"]) for one in declared if "containerPort" in one)
    return found


class Passages:
    def __init__(self, access: AccessService, credentials: CredentialService) -> None:
        self._access, self._credentials = access, credentials
        self._open: dict[str, Passage] = {}
        self._keepers: set[asyncio.Task[None]] = set()

    async def open(self, caller: Caller, reference: str, task: str | None, port: int) -> tuple[Passage, str]:
        """With a ticket. A session gets the same passage again, so that the job's pages keep what they have stored."""
        if not 0 < port < 65536:
            raise Refusal(f"{port} is not a port. They run from 1 to 65535.")
        key = await self._access.target(caller, reference, task)
        own = [one for one in self._open.values() if one.caller.name == caller.name]
        same = (one for one in own if (one.caller.token, one.key, one.port) == (caller.token, key, port))
        if (passage := next(same, None)) is None:
            if len(own) >= MAX_PASSAGES:
                self._close(min(own, key=lambda one: (bool(one.uses), one.used_at)))
            passage = Passage(caller, key, port)
            self._open[passage.name] = passage
            self._keepers.add(keeper := asyncio.create_task(self._keep(passage)))
            keeper.add_done_callback(self._keepers.discard)
        ticket, passage.used_at = secrets.token_hex(24), time.monotonic()
        passage.tickets = dict([*passage.tickets.items(), (ticket, passage.used_at + TICKET_LIFE)][-10:])
        return passage, ticket

    def redeem(self, name: str, ticket: str) -> Passage:
        passage = self._open.get(name)
        if not passage or passage.tickets.pop(ticket, 0) < time.monotonic():
            raise Forbidden(CLOSED)
        return passage

    def admit(self, name: str, shown: Iterable[str]) -> Passage:
        if not (passage := self._open.get(name)) or not self._holds(passage):
            raise Forbidden(CLOSED)
        if not any(hmac.compare_digest(one.encode(), passage.secret.encode()) for one in shown):
            raise Forbidden("This address works only in the browser that opened it from the job's page in Corral.")
        return passage

    @asynccontextmanager
    async def use(self, passage: Passage) -> AsyncIterator[Channel]:
        """A connection to the port. The block is cut short when the passage closes."""
        if len(passage.uses) >= MAX_USES:
            raise TooOften("There are too many connections to this port. Wait a moment.", 1)
        try:
            async with asyncio.timeout(None) as use:
                passage.uses.add(use)
                key = passage.key
                channel = await self._access.connect(passage.caller, str(key.job), key.label, passage.port)
                try:
                    yield channel
                finally:
                    channel.close()
        except TimeoutError:
            raise Conflict(CLOSED) from None
        finally:
            passage.uses.discard(use)
            passage.used_at = time.monotonic()

    def _holds(self, passage: Passage) -> bool:
        control, caller = self._access.control, self._credentials.still(passage.caller)
        job = control.ledger.committed(passage.key.job)
        if control.closing or not (job and caller and caller.owns(job)):
            return False
        is_wanted = passage.uses or time.monotonic() < passage.used_at + IDLE
        return bool(is_wanted) and any(task.key == passage.key for task in job.live_tasks)

    async def _keep(self, passage: Passage) -> None:
        with self._access.control.watching(passage.key.job.number) as changed:
            while not passage.closed.is_set() and self._holds(passage):
                changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), RECHECK)
        self._close(passage)

    def _close(self, passage: Passage) -> None:
        if self._open.pop(passage.name, None):
            passage.closed.set()
            for use in passage.uses:
                use.reschedule(0)
