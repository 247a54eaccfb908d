"""Calls to the API server, with the user's credentials."""

import asyncio
import json
import logging
import random
import time
from asyncio import sslproto
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp

from corral.backends.kubernetes.link.credentials import TURNED_DOWN, Credentials
from corral.backends.kubernetes.link.failures import BROKEN, STRANGER, Lost, describe, raise_for_status
from corral.backends.kubernetes.link.failures import Rejected as Rejected
from corral.backends.kubernetes.link.failures import Unreachable as Unreachable
from corral.backends.kubernetes.link.wires import Pieces, Wires
from corral.config.kubernetes import KubernetesSection

Json = dict[str, Any]
Query = Mapping[str, str] | Sequence[tuple[str, str]]
T = TypeVar("T")

PODS, SECRETS, SERVICES, EVENTS, JOBS = "pods", "secrets", "services", "events", "jobs"
CLAIMS, QUOTAS, NODES = "persistentvolumeclaims", "resourcequotas", "nodes"

CALLS_AT_ONCE = 32
OPENINGS_AT_ONCE, OPENING_TIME = 16, 2.0
TLS_BUFFER = 2**15  # asyncio's own is 256 KiB, which each running task's log would hold
CONNECT_TIME = 15.0
ANSWER_TIME = 70.0  # the API server itself gives up on a call after 60 seconds
WARMING_TIME = 30.0

log = logging.getLogger(__name__)


def pauses() -> Iterator[float]:
    """The seconds between tries: growing, and uneven so that callers spread out."""
    longest = 0.1
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(longest * 2, 5.0)


class Connection:
    namespace: str
    server: str  # its URL
    fault: str | None  # why the last call got no answer, as a phrase. None while calls work

    def __init__(self, settings: KubernetesSection, folder: str) -> None:
        """It makes no call. Raises `Refusal` for a kubeconfig that cannot work. Paths are relative to `folder`."""
        self._credentials = Credentials(settings, folder)
        self.namespace, self.server, self.fault = self._credentials.namespace, self._credentials.server, None
        self.confirm_lead: Callable[[], Awaitable[None]] | None = None  # awaited before all that changes the cluster
        self._wires = Wires()
        self._turns, self._openings = asyncio.Semaphore(CALLS_AT_ONCE), asyncio.Semaphore(OPENINGS_AT_ONCE)
        self._session: aiohttp.ClientSession | None = None
        self._lost, self._back_at = False, 0.0
        self._warm_at = 0.0  # until then, the server may be one that is still starting

    async def open(self) -> None:
        sslproto.SSLProtocol.max_size = TLS_BUFFER
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=self._wires.make),
            headers={"User-Agent": "corral", "Accept": "application/json, */*"},
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIME),
            cookie_jar=aiohttp.DummyCookieJar(),
            raise_for_status=raise_for_status,
        )

    async def close(self) -> None:
        session, self._session = self._session, None
        await self._credentials.close()
        if session:
            await session.close()

    def path(self, kind: str, name: str = "", everywhere: bool = False) -> str:
        """Of a collection in the namespace, or in the whole cluster, or of one object."""
        group = "/apis/batch/v1" if kind == JOBS else "/api/v1"
        scope = "" if everywhere or kind == NODES else f"/namespaces/{self.namespace}"
        return f"{group}{scope}/{kind}" + (f"/{quote(name)}" if name else "")

    async def call(
        self, method: str, path: str, body: Json | None = None, query: Query = (), patience: float | None = None
    ) -> Json:
        """It tries again until there is an answer, or raises `Unreachable` after `patience`. PATCH is a merge patch.

        An earlier try may have had its effect, so a POST can meet its own object (409) and a DELETE none (404).
        """
        last, waits = None, pauses()
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while True:
                    try:
                        async with self._turns:
                            return await self._call_once(method, path, body, query)
                    except Unreachable as error:
                        last, self.fault = error, str(error)
                        await asyncio.sleep(error.wait + next(waits))
        raise last or Unreachable(self.fault or "it does not answer")

    @asynccontextmanager
    async def stream(
        self, path: str, query: Query = (), silence: float | None = None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """One try of a GET that lasts. Entering raises `Rejected` or `Unreachable`, and reading `Unreachable`.

        The bytes come in pieces as they arrive, which are not lines. `silence` is the longest that a live one has.
        """
        async with nullcontext() if silence else self._opening():  # a watch waits behind no logs
            response = await self._try(lambda session, how: session.get(self.server + path, params=query, **how))
        try:
            yield Pieces(response, silence, self._wires.break_all)
        finally:
            response.release()

    async def socket(self, path: str, query: Query, protocols: Sequence[str]) -> aiohttp.ClientWebSocketResponse:
        """One try. Raises `Rejected`, with the server's message, or `Unreachable`."""
        if self.confirm_lead:
            await self.confirm_lead()
        return await self._try(self._upgrade(path, query, protocols))

    async def side_socket(self, path: str, query: Query, protocols: Sequence[str]) -> aiohttp.ClientWebSocketResponse:
        """For a look that changes nothing. Its failure, as with a node that hangs, says nothing of the cluster."""
        return await self._send(self._upgrade(path, query, protocols))

    def _upgrade(
        self, path: str, query: Query, protocols: Sequence[str]
    ) -> Callable[[aiohttp.ClientSession, Json], Awaitable[aiohttp.ClientWebSocketResponse]]:
        url = self.server + path
        return lambda session, how: session.ws_connect(url, params=query, protocols=protocols, **how)

    @asynccontextmanager
    async def _opening(self) -> AsyncIterator[None]:
        """Thousands of handshakes at once would all run out of time. One that waits for a dead node gives way."""
        await self._openings.acquire()
        turn = asyncio.ensure_future(asyncio.sleep(OPENING_TIME))
        turn.add_done_callback(lambda _: self._openings.release())
        try:
            yield
        finally:
            turn.cancel()

    async def _call_once(self, method: str, path: str, body: Json | None, query: Query) -> Json:
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"

        async def send(session: aiohttp.ClientSession, how: Json) -> Json:
            payload = None if data is None else aiohttp.BytesPayload(data, content_type=form)
            async with session.request(method, self.server + path, params=query, data=payload, **how) as response:
                with suppress(ValueError):
                    if isinstance(answer := json.loads(await response.read()), dict):
                        return answer
            raise Lost(STRANGER)

        if method != "GET" and self.confirm_lead:
            await self.confirm_lead()
        return await self._try(send)

    async def _try(self, send: Callable[[aiohttp.ClientSession, Json], Awaitable[T]]) -> T:
        began = time.monotonic()
        warming = self._lost or began < self._warm_at
        try:
            answer = await self._send(send)
        except Lost as error:
            if began >= self._back_at:  # else it is old news
                self._note_loss(str(error))
            raise
        except Rejected as error:
            self._note_answer()
            if error.status == 403 and warming and time.monotonic() < self._warm_at:
                await self._ask_if_ready()
                raise Unreachable("it is starting, and does not know the account's rights yet") from error
            raise
        self._note_answer()
        return answer

    async def _send(self, send: Callable[[aiohttp.ClientSession, Json], Awaitable[T]], again: bool = True) -> T:
        proof = await self._credentials.proof()
        if not (session := self._session):
            raise Unreachable("the connection is closed")
        route = proof.route
        how = {"headers": proof.headers, "ssl": proof.tls, "server_hostname": route.server_name, "proxy": route.proxy}
        try:
            async with asyncio.timeout(ANSWER_TIME):
                return await send(session, how)
        except BROKEN as error:
            raise Lost(describe(error)) from error
        except Rejected as error:
            if error.status != 401:
                raise
        self._credentials.doubt(proof)
        if again:
            return await self._send(send, again=False)
        raise Lost(TURNED_DOWN)

    async def _ask_if_ready(self) -> None:
        async def send(session: aiohttp.ClientSession, how: Json) -> None:
            async with session.get(self.server + "/readyz", **how):
                self._warm_at = 0.0

        with suppress(Rejected, Unreachable):
            await self._send(send)

    def _note_loss(self, why: str) -> None:
        if not self._lost:
            log.warning("The cluster at %s is out of reach: %s. Corral keeps trying.", self.server, why)
        self._lost, self.fault = True, why

    def _note_answer(self) -> None:
        if self._lost:
            log.warning("The cluster at %s answers again.", self.server)
            self._back_at = time.monotonic()
            self._warm_at = self._back_at + WARMING_TIME
        self._lost, self.fault = False, None
        self._credentials.trust()
