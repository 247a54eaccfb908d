"""A stream to a job's own command. The command outlives the server, so this stream picks itself up again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

from corral.client.connection import FOREVER, Connection, Outage
from corral.client.dialing import dial
from corral.client.stream import Chunk, Disconnected, Stream


class Attachment:
    """As a `Stream`. It reconnects within `read`, so some thread must read. Closing it leaves the job running."""

    def __init__(
        self, connection: Connection, job_path: str, offset: int | None, waiting: Callable[[], None] | None
    ) -> None:
        self._connection, self._path, self._offset = connection, job_path, offset
        self._window: tuple[int, int] | None = None
        self._input_ended = self._over = False
        self._replaced = threading.Condition()
        self._stream = self._dial(waiting, resumed=False)

    def read(self) -> Chunk | None:
        while True:
            try:
                chunk = self._stream.read()
            except Disconnected:
                self._resume()
                continue
            if chunk and self._offset is not None:
                self._offset += len(chunk.data)
            return chunk

    def __iter__(self) -> Iterator[Chunk]:
        return iter(self.read, None)

    def write(self, data: bytes) -> None:
        while True:
            stream = self._stream
            before = stream.written
            with suppress(Disconnected):
                return stream.write(data)
            data = data[stream.written - before :]
            with self._replaced:
                while self._stream is stream and not self._over:
                    self._replaced.wait()
            if self._over:
                raise BrokenPipeError("the stream takes no more input")

    def end_input(self) -> None:
        with self._replaced:
            self._input_ended = True
            self._stream.end_input()

    def resize(self, rows: int, columns: int) -> None:
        with self._replaced:
            self._window = (rows, columns)
            self._stream.resize(rows, columns)

    def close(self) -> None:
        with self._replaced:
            self._over = True
            self._stream.close()
            self._replaced.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _resume(self) -> None:
        if self._stream.input_under_way and self._connection.on_outage:
            self._connection.on_outage("The server went away while input was on its way. Some of it may be lost.")
        stream = self._dial(None, resumed=True)
        with self._replaced:
            if self._window:
                stream.resize(*self._window)
            if self._input_ended:
                stream.end_input()
            if self._over:
                stream.close()
            self._stream = stream
            self._replaced.notify_all()

    def _dial(self, waiting: Callable[[], None] | None, resumed: bool) -> Stream:
        outage = Outage(self._connection, FOREVER, resumed)
        while True:
            try:
                return dial(self._connection, self._path, {"to": "command", "offset": self._offset}, waiting, outage)
            except Disconnected as error:
                outage.endure(ConnectionError(error))
