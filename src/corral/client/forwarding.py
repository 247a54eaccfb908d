"""A local port whose connections go to a port in a task."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from corral.client.errors import CorralError, Refused
from corral.client.stream import Stream
from corral.wire.addresses import cannot_listen

LOOPBACK = "127.0.0.1"


class Forward:
    """It listens on `port` from the start, in threads of its own. Closing it cuts its connections."""

    def __init__(self, port: int, connect: Callable[[], Stream], on_error: Callable[[str], None] | None) -> None:
        try:
            self._listener = socket.create_server((LOOPBACK, port), backlog=512)
        except OSError as error:
            fault = cannot_listen(LOOPBACK, port, error)
            raise Refused(fault[0].upper() + fault[1:]) from None
        self.port: int = self._listener.getsockname()[1]
        self._connect, self._on_error, self._closed = connect, on_error, False
        self._links: set[socket.socket] = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        for link in (self._listener, *self._links.copy()):
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        while not self._closed:
            try:
                link, _ = self._listener.accept()
            except OSError:  # closed, or out of descriptors until a connection ends
                time.sleep(0.1)
                continue
            self._links.add(link)
            threading.Thread(target=self._serve, args=[link], daemon=True).start()

    def _serve(self, link: socket.socket) -> None:
        try:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._connect() as stream:
                threading.Thread(target=self._send, args=[link, stream], daemon=True).start()
                for chunk in stream:
                    link.sendall(chunk.data)
                link.shutdown(socket.SHUT_WR)
                stream.wait()
        except CorralError as error:
            if self._on_error and not self._closed:
                self._on_error(str(error))
        except OSError:
            pass  # the local program has left
        finally:
            self._links.discard(link)
            with link, suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _send(self, link: socket.socket, stream: Stream) -> None:
        try:
            while data := link.recv(2**18):
                stream.write(data)
        except (BrokenPipeError, CorralError):
            pass  # `_serve` passes on the rest of the output
        except OSError:
            stream.close()
        else:
            (stream.close if self._closed else stream.end_input)()
