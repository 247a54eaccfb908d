"""The client's half of RFC 6455, for binary messages. One thread may receive while others send."""

import base64
import functools
import hashlib
import os
import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from corral.wire.streams import MAX_MESSAGE, SUBPROTOCOL, Malformed

CONTINUATION, BINARY, CLOSE, PING, PONG = 0, 2, 8, 9, 10
_FINAL = _MASKED = 0x80
_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_T = TypeVar("_T")


def handshake() -> tuple[dict[str, str], bytes]:
    """The headers that ask for a WebSocket, and the `Sec-WebSocket-Accept` that a true server answers with."""
    key = base64.b64encode(os.urandom(16)).decode()
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    headers |= {"Sec-WebSocket-Key": key, "Sec-WebSocket-Protocol": SUBPROTOCOL}
    return headers, base64.b64encode(hashlib.sha1((key + _GUID).encode(), usedforsecurity=False).digest())


def frame(opcode: int, payload: bytes) -> bytes:
    size, mask = len(payload), os.urandom(4)
    code, width = (size, 0) if size < 126 else (126, 2) if size < 2**16 else (127, 8)
    head = bytes([_FINAL | opcode, _MASKED | code]) + (size.to_bytes(width) if width else b"")
    masked = bytearray(payload)
    for lane, key in enumerate(mask):
        masked[lane::4] = masked[lane::4].translate(_xor_table(key))
    return head + mask + masked


@functools.cache
def _xor_table(key: int) -> bytes:
    return bytes(byte ^ key for byte in range(256))


class Parser:
    """Bytes from a server in, whole messages and control frames out."""

    def __init__(self) -> None:
        self._buffer, self._fragments = bytearray(), bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> tuple[int, bytes] | None:
        while len(buffer := self._buffer) >= 2:
            final, opcode, size = buffer[0] & _FINAL, buffer[0] & ~_FINAL, buffer[1]
            if opcode not in (CONTINUATION, BINARY, CLOSE, PING, PONG) or size & _MASKED:
                raise Malformed("a WebSocket frame is of no expected kind")
            start = {126: 4, 127: 10}.get(size, 2)
            size = int.from_bytes(buffer[2:start]) if start > 2 else size
            if size + len(self._fragments) > MAX_MESSAGE:
                raise Malformed("a WebSocket message is too long")
            if len(buffer) < start + size:
                break
            payload = bytes(buffer[start : start + size])
            del buffer[: start + size]
            if opcode >= CLOSE or (final and not self._fragments):
                return opcode or BINARY, payload
            self._fragments += payload
            if final:
                whole, self._fragments = bytes(self._fragments), bytearray()
                return BINARY, whole
        return None


class WebSocket:
    """Every method raises `OSError` once the connection is gone, or has been silent for `silence` seconds."""

    def __init__(self, link: socket.socket, silence: float) -> None:
        link.setblocking(False)
        if link.family != socket.AF_UNIX:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link, self._silence, self._parser = link, silence, Parser()
        self._sending = threading.Lock()
        self._in_use = threading.Lock()  # TLS allows one call at a time, so none may block

    def send(self, message: bytes, opcode: int = BINARY) -> None:
        rest = memoryview(frame(opcode, message))
        with self._sending:
            while rest:
                rest = rest[self._when_ready(select.POLLOUT, self._link.send, rest) :]

    def receive(self) -> bytes:
        while True:
            match self._parser.take():
                case None:
                    if not (data := self._when_ready(select.POLLIN, self._link.recv, 2**18)):
                        raise ConnectionError("it closed the connection")
                    self._parser.feed(data)
                case (opcode, payload) if opcode == BINARY:
                    return payload
                case (opcode, payload) if opcode == PING:
                    with suppress(OSError):  # what it sent before it left is still to be read
                        self.send(payload, PONG)
                case (opcode, _) if opcode == CLOSE:
                    raise ConnectionError("it has stopped")

    def interrupt(self) -> None:
        """Make every call fail, also those that wait."""
        with self._in_use, suppress(OSError):
            socket.socket.shutdown(self._link, socket.SHUT_RDWR)  # a TLS socket's own would drop its encryption

    def close(self) -> None:
        self.interrupt()
        with self._sending, self._in_use:
            self._link.close()

    def _when_ready(self, event: int, call: Callable[..., _T], argument: object) -> _T:
        while True:
            with self._in_use:
                try:
                    return call(argument)
                except BlockingIOError:
                    awaited = event
                except ssl.SSLWantReadError:
                    awaited = select.POLLIN
                except ssl.SSLWantWriteError:
                    awaited = select.POLLOUT
                poll = select.poll()
                poll.register(self._link, awaited)
            if not poll.poll(self._silence * 1000):
                raise TimeoutError("it does not answer")
