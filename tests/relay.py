"""Stands before a control plane's API server, under its certificate, and makes the faults that it will not on demand.

It runs in a thread of its own, so it serves a test's own calls as well as a whole server.
"""

import asyncio
import json
import re
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.control_plane import LOOPBACK


@dataclass(frozen=True)
class Request:
    line: str  # such as "GET /api/v1/nodes?limit=500"
    headers: dict[str, str]  # with names in small letters
    body: bytes


@dataclass
class _Fault:
    pattern: str
    times: float
    reply: bytes | None = None
    passes: bool = False  # the API server gets the request all the same


class Relay:
    """A pattern is searched for in `Request.line`. `times` may be `math.inf`, until `mend`."""

    def __init__(self, plane):
        self.requests, self._faults, self._links, self._frozen = [], [], set(), set()
        self.denied = []  # the lines of the requests that the API server has answered with 403
        self._plane, self._is_down, self._last, self._upgrades = plane, False, {}, {}
        self._trusting = ssl.create_default_context(cafile=plane.certificate)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.certificate, plane.certificate.with_suffix(".key"))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run(asyncio.start_server(self._serve, LOOPBACK, 0, ssl=tls, backlog=4096))
        self.url = f"https://{LOOPBACK}:{self._server.sockets[0].getsockname()[1]}"

    def kubeconfig(self, original):
        """The path of a copy that leads here. Its user must have a token."""
        path = original.with_name(f"relayed-{original.name}")
        path.write_text(original.read_text().replace(self._plane.url, self.url))
        return path

    def seen(self, pattern):
        return [one for one in self.requests if re.search(pattern, one.line)]

    def answer(self, pattern, status, body=None, headers=None, times=1):
        """In the API server's place. The body is JSON, bytes, or by default a Status."""
        body = {"kind": "Status", "code": status, "message": f"made-up {status}"} if body is None else body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        fields = {"Content-Type": "application/json", "Content-Length": len(data), "Connection": "close"}
        head = "".join(f"{name}: {value}\r\n" for name, value in (fields | (headers or {})).items())
        self._faults.append(_Fault(pattern, times, f"HTTP/1.1 {status} Made up\r\n{head}\r\n".encode() + data))

    def lose_answer(self, pattern, times=1):
        """The request has its effect, and then the connection breaks."""
        self._faults.append(_Fault(pattern, times, passes=True))

    def swallow(self, pattern, times=1):
        """The request gets no answer, and its connection stays open."""
        self._faults.append(_Fault(pattern, times))

    def freeze(self):
        """The connections that are open go silent and stay open, as those of a laptop that has slept."""
        self._frozen |= set(self._links)

    def cut(self):
        """Breaks the connections that are open."""
        self._run(self._cut())

    def go_down(self):
        self._is_down = True
        self.cut()

    def mend(self):
        self._is_down, self._faults = False, []

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self.go_down()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _cut(self):
        for link in (links := list(self._links)):
            link.cancel()
        await asyncio.gather(*links, return_exceptions=True)

    async def _serve(self, reader, writer):
        link, ends = asyncio.current_task(), [writer]
        self._links.add(link)
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                if not self._is_down:
                    await self._relay(reader, writer, ends, link)
        finally:
            self._links.discard(link)
            self._last.pop(link, None)
            for end in ends:
                with suppress(AttributeError):  # Python 3.11.2, for a TLS transport that is closed already
                    end.transport.abort()

    async def _relay(self, reader, writer, ends, link):
        replies, upstream = await asyncio.open_connection(LOOPBACK, urlsplit(self._plane.url).port, ssl=self._trusting)
        ends.append(upstream)
        muted = asyncio.Event()
        ways = [self._pass_requests(reader, writer, upstream, link, muted), self._pour(replies, writer, link, muted)]
        ways = list(map(asyncio.ensure_future, ways))
        try:
            await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for way in ways:
                way.cancel()
            await asyncio.gather(*ways, return_exceptions=True)
        if link in self._frozen:
            await reader.read()
        writer.close()
        await writer.wait_closed()

    async def _pass_requests(self, reader, writer, upstream, link, muted):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            line, *fields = head.decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (one.partition(": ") for one in fields)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            if link in self._frozen:
                continue
            self.requests.append(request := Request(line.rpartition(" ")[0], headers, body))
            self._last[link] = request.line
            fault = next((one for one in self._faults if one.times and re.search(one.pattern, request.line)), None)
            if fault:
                fault.times -= 1
                if fault.reply:
                    return writer.write(fault.reply)
                if not fault.passes:
                    continue
                muted.set()
            upstream.write(head + body)
            if "upgrade" in headers:  # after one that is refused, the connection carries further requests
                self._upgrades[link] = asyncio.get_running_loop().create_future()
                if await self._upgrades[link]:
                    return await self._pour(reader, upstream, link, muted)

    async def _pour(self, reader, writer, link, muted):
        while (piece := await reader.read(2**16)) and not muted.is_set():
            if upgrade := self._upgrades.pop(link, None):
                upgrade.set_result(piece.startswith(b"HTTP/1.1 101 "))
            if piece.startswith(b"HTTP/1.1 403 "):
                self.denied.append(self._last[link])
            if link not in self._frozen:
                writer.write(piece)
                await writer.drain()
