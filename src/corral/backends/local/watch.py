"""The server's connection to one supervisor: its reports come in, and orders go out."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from corral.backends.local import orphans, reports
from corral.backends.local.metering import Whereabouts
from corral.model.events import Order, TaskEnded, TaskEvent, TaskKept, TaskStarted
from corral.model.job import Cause, Exit, TaskKey


class Watch:
    def __init__(
        self,
        key: TaskKey,
        claim: str,
        folder_fd: int,
        report: Callable[[TaskEvent], None],
        clean_up: Callable[[], None],
    ) -> None:
        """`clean_up` removes what a lost supervisor has left, and may block."""
        self._key, self._claim, self._report, self._clean_up = key, claim, report, clean_up
        self._path = f"/proc/self/fd/{folder_fd}/{claim}"  # a socket's path is short, and the folder's may be long
        self._socket: socket.socket | None = None
        self._orders: dict[Order | None, bytes] = {}
        self._received = b""
        self._start: dict[str, Any] = {}
        self._ended = False

    def resume(self) -> None:
        """After a restart. What is on record is reported at once."""
        self._read_record()
        if not self._ended:
            self.connect()

    def connect(self) -> None:
        """Call this once the task is claimed. The supervisor repeats all its reports to each new connection."""
        try:
            try:
                self._socket = link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
                link.connect(self.address)
            except (ConnectionRefusedError, FileNotFoundError):
                self.close()
                self._supervisor_gone()
                return
        except OSError:  # it is too busy to answer, or the server is out of descriptors
            self.close()
            asyncio.get_running_loop().call_later(0.1, self.connect)
            return
        asyncio.get_running_loop().add_reader(link.fileno(), self._read, link)
        self._send(*self._orders)

    @property
    def address(self) -> str:
        return self._path + ".sock"

    @property
    def whereabouts(self) -> Whereabouts | None:
        """None for a container whose processes cannot be seen from here."""
        if (inside := self._start.get("container", 0)) is None:
            return Whereabouts(pid) if (pid := self._start["pid"]) else None
        return Whereabouts(inside, True, bool(self._start.get("cgroup"))) if inside else None

    def foreign_uid(self) -> int | None:
        """That of the task's account, if it is not the server's."""
        with suppress(OSError):
            if (uid := os.stat(self.address).st_uid) != os.geteuid():
                return uid
        return None

    def tell(self, order: Order, value: float | None = None) -> None:
        """The latest of each kind is repeated to a new connection, but a signal or a warning is sent once."""
        kind = order if order in (Order.LIMIT, Order.SIGNAL, Order.WARN) else None
        self._orders[kind] = (f"{order}\n" if value is None else f"{order}:{value}\n").encode()
        self._send(kind)

    def _send(self, *kinds: Order | None) -> None:
        if self._socket and kinds:
            with suppress(OSError):  # it has just ended, and `_read` is about to learn of it
                self._socket.send(b"".join(self._orders[kind] for kind in kinds))
            self._orders.pop(Order.SIGNAL, None)
            self._orders.pop(Order.WARN, None)

    def close(self) -> None:
        if self._socket:
            asyncio.get_running_loop().remove_reader(self._socket.fileno())
            self._socket.close()
            self._socket = None

    def end(self, exit: Exit) -> None:
        if not self._ended:
            self._ended = True
            self.close()
            self._report(TaskEnded(self._key, exit))

    def _read(self, link: socket.socket) -> None:
        try:
            data = link.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        *lines, self._received = (self._received[-reports.LONGEST :] + data).split(b"\n")
        self._take(lines)
        if not data and not self._ended:
            self.close()
            self.connect()  # which finds it gone

    def _take(self, lines: list[bytes]) -> None:
        for report in reports.read(lines):
            if report["event"] == "ended":
                if report.get("untidy") and not self._ended:
                    asyncio.get_running_loop().run_in_executor(None, self._clean_up)
                self.end(_exit(report))
            elif report["event"] == "kept":
                self._report(TaskKept(self._key, _exit(report)))
            elif report["event"] == "started" and not self._start:
                self._start = report
                self._report(TaskStarted(report["at"], self._key))

    def _read_record(self) -> None:
        with suppress(FileNotFoundError), open(self._path + ".record", "rb") as record:
            self._take(record.read(4 * reports.LONGEST).split(b"\n"))

    def _supervisor_gone(self) -> None:
        self._read_record()
        if self._ended:
            return
        detail = "its supervisor was killed, or the machine restarted"

        def remove_all() -> None:
            orphans.kill_orphans(self._claim, self._start.get("pid"), self._start.get("at"), self.foreign_uid())
            self._clean_up()

        sweep = asyncio.get_running_loop().run_in_executor(None, remove_all)
        sweep.add_done_callback(lambda _: self.end(Exit(time.time(), Cause.LOST, detail=detail)))

    def remove(self) -> None:
        for suffix in (".record", ".sock"):
            with suppress(FileNotFoundError):
                os.unlink(self._path + suffix)


def _exit(report: dict[str, Any]) -> Exit:
    cause = Cause(report["cause"])
    return Exit(report["at"], cause, report["code"], report["detail"], report["peak"], report.get("disk"))
