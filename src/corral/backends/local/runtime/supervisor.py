"""The supervisor of one task. It owns the process tree, the deadline, the log and the exit record."""

from __future__ import annotations

import os
import select
import signal
import socket
import time
from contextlib import suppress

from corral.backends.local.runtime import tree
from corral.backends.local.runtime.log_writer import STDERR, STDOUT, LogWriter
from corral.backends.local.runtime.reports import Reports
from corral.backends.local.runtime.spawn import NotStarted, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.backends.local.runtime.messages import Gang, Task

NEVER = float("inf")
LINGER = 1.0  # how long what the command left behind, such as a `tee`, may take to finish by itself
RETRY = 0.1  # between two rounds of SIGKILL, or two tries of a full disk


class Supervisor:
    def __init__(self, gang: Gang, task: Task, listener: socket.socket) -> None:
        self._gang, self._task = gang, task
        self._reports = Reports(task["claim"], listener)
        self._log = LogWriter(task["log"])
        self._poll = select.epoll()  # unlike poll, it lists the two streams in the order in which they got data
        self._pipes: dict[int, int] = {}
        self._reading = False
        self._command = 0
        self._code: int | None = None
        self._cause, self._detail = "exited", ""
        self._peak = 0
        self._alive = True
        self._warn_at = self._kill_at = NEVER
        self._paused_at: float | None = None

    def run(self) -> None:
        tree.name_process("corral-task")
        tree.adopt_orphans()
        signals = self._catch_signals()
        oom_kills = tree.oom_kills()
        try:
            self._start()
        except NotStarted as failure:
            self._cause, self._detail, self._code = "not_started", failure.detail, failure.code
            self._log.write(STDERR, f"corral: {failure.detail}\n".encode(errors="backslashreplace"))
        else:
            self._supervise(signals)
        if self._cause == "exited" and self._code == 128 + signal.SIGKILL and tree.oom_kills() > oom_kills:
            self._cause = "out_of_memory"
        self._reports.send(
            event="ended",
            at=time.time(),
            cause=self._cause,
            code=self._code,
            detail=self._detail,
            peak=self._peak or None,
        )
        self._reports.wait_until_recorded()

    def _catch_signals(self) -> int:
        signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        self._poll.register(signals, select.EPOLLIN)
        self._poll.register(self._reports.listener, select.EPOLLIN)
        return signals

    def _start(self) -> None:
        (out, child_out), (err, child_err) = os.pipe(), os.pipe()
        self._pipes = {out: STDOUT, err: STDERR}
        for pipe in self._pipes:
            os.set_blocking(pipe, False)
        self._set_reading(True)
        self._command = spawn(self._gang, self._task, child_out, child_err)
        os.close(child_out)
        os.close(child_err)
        self._warn_at = time.monotonic() + (self._gang["time_limit"] or NEVER)
        self._reports.send(event="started", at=time.time(), pid=os.getpid())

    def _supervise(self, signals: int) -> None:
        while self._alive:
            self._wait_and_handle(signals)
        for pipe in list(self._pipes):
            self._copy(pipe, 2**20)  # all that a pipe can hold; a process outside the tree may keep it open
        while self._log.stalled and self._cause == "exited":
            self._wait_and_handle(signals)

    def _wait_and_handle(self, signals: int) -> None:
        # While the disk is full the pipes are not read, so the task waits and none of its output is lost.
        self._set_reading(not self._log.stalled)
        due = min(self._kill_at, self._warn_at if self._paused_at is None else NEVER)
        timeout = min(max(0, due - time.monotonic()), RETRY if self._log.stalled else 86400)
        for fd, _ in self._poll.poll(timeout):
            if fd in self._pipes:
                self._copy(fd, 65536)
            elif fd == signals:
                if set(os.read(signals, 4096)) - {signal.SIGCHLD}:
                    self._end("lost", "its supervisor was told to end, as happens when the machine shuts down")
                self._reap()
            elif fd in self._reports.links:
                for order in self._reports.orders(fd):
                    self._obey(order)
            elif fd == self._reports.listener.fileno():
                with suppress(OSError):
                    self._poll.register(self._reports.accept(), select.EPOLLIN)
        self._log.flush()
        self._keep_deadlines()

    def _set_reading(self, reading: bool) -> None:
        if reading != self._reading:
            self._reading = reading
            for pipe in self._pipes:
                if reading:
                    self._poll.register(pipe, select.EPOLLIN | select.EPOLLONESHOT)
                else:
                    self._poll.unregister(pipe)

    def _copy(self, pipe: int, most: int) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(pipe, most)):
                del self._pipes[pipe]
                os.close(pipe)
                return
            self._log.write(self._pipes[pipe], data)
        if self._reading:
            self._poll.modify(pipe, select.EPOLLIN | select.EPOLLONESHOT)  # to the back of the line

    def _reap(self) -> None:
        try:
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = child
                self._peak = max(self._peak, usage.ru_maxrss * 1024)
                if pid == self._command and self._code is None:
                    code = os.waitstatus_to_exitcode(status)
                    self._code = 128 - code if code < 0 else code
                    if self._kill_at == NEVER:
                        self._warn_at = time.monotonic() + LINGER
        except ChildProcessError:
            self._alive = False

    def _obey(self, order: bytes) -> None:
        if order == b"stop":
            self._end("stopped")
        elif order == b"pause" and self._paused_at is None and self._kill_at == NEVER:
            self._paused_at = time.monotonic()
            tree.freeze()
        elif order == b"resume" and self._paused_at is not None:
            self._warn_at += time.monotonic() - self._paused_at  # time spent suspended does not count
            self._paused_at = None
            tree.send(signal.SIGCONT)

    def _keep_deadlines(self) -> None:
        now = time.monotonic()
        if now >= self._warn_at and self._paused_at is None:
            self._end("time_limit")
        if now >= self._kill_at:
            self._kill_at = now + RETRY
            reached, refused = tree.send(signal.SIGKILL)
            if refused and not reached:  # started through sudo, say: waiting would hold the job for ever
                self._log.write(STDERR, b"corral: some processes run under another account and cannot be ended\n")
                self._alive = False

    def _end(self, cause: str, detail: str = "") -> None:
        """Warn the whole tree now, and kill it after the grace. A command that has already exited keeps its cause."""
        self._reap()
        gives_up_output = cause == "stopped" and self._log.stalled
        if self._cause == "exited" and (self._code is None or gives_up_output):
            self._cause, self._detail = cause, detail
        if self._kill_at == NEVER:
            self._warn_at, self._paused_at = NEVER, None
            self._kill_at = time.monotonic() + self._gang["stop_grace"]
            tree.send(signal.SIGTERM, signal.SIGCONT)
