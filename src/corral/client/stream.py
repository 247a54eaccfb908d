"""The client's end of a stream: a program in a task, its terminal, or one of its ports."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, Self

from corral.client.errors import CorralError, NotFound, Refused, Unreachable
from corral.client.websocket import WebSocket
from corral.wire import streams
from corral.wire.streams import Kind, Malformed

_ERRORS: dict[object, type[CorralError]] = {"not_found": NotFound, "internal": CorralError}


class Disconnected(Unreachable):
    """The server went away under an open stream."""


class Chunk(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes


class Completed(NamedTuple):
    """`exit_code` is 128+n after signal n, and None where the task ended under the program."""

    exit_code: int | None
    stdout: bytes
    stderr: bytes


class Stream:
    """One thread may read while another writes. A slow end holds the other back, so little is buffered.

    Close it, or use it in `with`: a program that still runs is then hung up on. If the server goes away, calls
    raise `Unreachable`.
    """

    def __init__(self, socket: WebSocket, server: str) -> None:
        self.task: str | None = None  # as ROLE.INDEX
        self.written = 0  # bytes
        self._socket, self._server, self._changed = socket, server, threading.Condition()
        self._chunks: deque[Chunk] = deque()
        self._credit, self._owed = streams.WINDOW, 0
        self._ready = self._output_ended = self._input_ended = self._over = False
        self._code: int | None = None
        self._fault: CorralError | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    def open(self, request: dict[str, object], waiting: Callable[[], None] | None) -> None:
        """`waiting` is called twice a second until the server is ready."""
        self._send(streams.encode_fields(Kind.OPEN, **request))
        while not self._until(lambda: self._ready, 0.5 if waiting else None):
            if waiting:
                waiting()

    def read(self) -> Chunk | None:
        """The next piece of output, or None once it has ended."""
        self._until(lambda: bool(self._chunks) or self._output_ended)
        with self._changed:
            if not self._chunks:
                return None
            chunk = self._chunks.popleft()
            self._owed += len(chunk.data)
            granted = self._owed if self._owed >= streams.WINDOW // 4 else 0
            self._owed -= granted
        if granted:
            self._send(streams.encode_fields(Kind.CREDIT, bytes=granted))
        return chunk

    def __iter__(self) -> Iterator[Chunk]:
        return iter(self.read, None)

    def write(self, data: bytes) -> None:
        """Waits while the other end takes no more. Raises `BrokenPipeError` once it has ended."""
        done = 0
        while done < len(data):
            with self._changed:
                self._changed.wait_for(lambda: self._credit or self._over)
                if self._over or self._input_ended:
                    raise self._fault or BrokenPipeError("the stream takes no more input")
                size = min(len(data) - done, self._credit, streams.MAX_DATA)
                self._credit -= size
                self.written += size
            self._send(streams.encode(Kind.INPUT, data[done : done + size]))
            done += size

    @property
    def input_under_way(self) -> bool:
        """Whether the server has yet to pass on some of what was written."""
        return self._credit < streams.WINDOW

    def end_input(self) -> None:
        self._input_ended = True
        self._send(streams.encode(Kind.END))

    def resize(self, rows: int, columns: int) -> None:
        self._send(streams.encode_fields(Kind.RESIZE, rows=rows, columns=columns))

    def wait(self) -> int | None:
        """The exit code, as in `Completed`. Output that has not been read is dropped."""
        while self.read():
            pass
        self._until(lambda: self._over and not self._fault)
        return self._code

    def communicate(self, input: bytes | Iterable[bytes] = b"") -> Completed:
        """Write all the input while collecting all the output, and wait for the end."""
        faults: list[Exception] = []

        def feed() -> None:
            try:
                for piece in [input] if isinstance(input, bytes) else input:
                    self.write(piece)
                self.end_input()
            except BrokenPipeError:
                pass
            except Exception as fault:
                faults.append(fault)
                self.close()

        threading.Thread(target=feed, daemon=True).start()
        output = {"stdout": bytearray(), "stderr": bytearray()}
        for chunk in self:
            output[chunk.stream] += chunk.data
        code = self.wait()
        if faults:
            raise faults[0]
        return Completed(code, bytes(output["stdout"]), bytes(output["stderr"]))

    def close(self) -> None:
        self._finish(None)
        self._socket.interrupt()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _until(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._over, timeout)
            if self._fault and not condition():
                raise self._fault
            return condition() or self._over

    def _send(self, message: bytes) -> None:
        with suppress(OSError):  # `_listen` finds out too, after the last of what the server has sent
            self._socket.send(message)

    def _listen(self) -> None:
        try:
            while not self._over:
                kind, payload = streams.decode(self._socket.receive())
                with self._changed:
                    self._take(kind, payload)
                    self._changed.notify_all()
        except OSError as error:
            self._finish(Disconnected(f"Lost the connection to {self._server}: {error.strerror or error}."))
        except Malformed as error:
            self._finish(CorralError(f"Cannot understand {self._server}: {error}."))
        finally:
            self._socket.close()

    def _take(self, kind: Kind, payload: bytes) -> None:
        match kind:
            case Kind.STDOUT | Kind.STDERR if payload:
                self._chunks.append(Chunk("stdout" if kind is Kind.STDOUT else "stderr", payload))
            case Kind.CREDIT:
                self._credit += streams.number(payload, "bytes", streams.WINDOW)
            case Kind.READY:
                self._ready, self.task = True, streams.fields(payload).get("task")
            case Kind.END:
                self._output_ended = True
            case Kind.EXIT:
                self._code = streams.fields(payload).get("code")
                self._finish(None)
            case Kind.ERROR:
                error = streams.fields(payload)
                self._finish(_ERRORS.get(error.get("code"), Refused)(error.get("message")))

    def _finish(self, fault: CorralError | None) -> None:
        with self._changed:
            if not self._over:
                self._over, self._fault = True, fault
                self._changed.notify_all()
