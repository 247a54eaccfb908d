"""The launcher: it claims each task and forks its supervisor, which so costs no interpreter start.

Binding the task's socket is the claim, and it succeeds only once. The launcher finishes every whole request that it
has received, also when the server dies, so a crash cannot split a gang.
"""

from __future__ import annotations

import errno
import fcntl
import gc
import json
import os
import signal
import socket
import sys
from contextlib import suppress

from corral.backends.local.runtime import LAUNCHER_LOCK, tree
from corral.backends.local.runtime.supervisor import Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.backends.local.runtime.messages import Gang, Task


def main() -> None:
    os.chdir(sys.argv[2])
    tree.name_process("corral-launcher")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # supervisors report for themselves
    fcntl.flock(os.open(LAUNCHER_LOCK, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    gc.freeze()  # a collection in a supervisor would otherwise copy every page that it shares with the launcher
    _answer(None)
    with suppress(ConnectionResetError):
        for line in sys.stdin.buffer:
            if line.endswith(b"\n"):
                _answer(_launch(json.loads(line)))


def _answer(failure: str | None) -> None:
    with suppress(OSError):
        os.write(0, json.dumps(failure).encode() + b"\n")


def _launch(gang: Gang) -> str | None:
    claimed: list[tuple[Task, socket.socket]] = []
    forked, barrier = False, None
    try:
        if len(gang["tasks"]) > 1 and any(task["container"] for task in gang["tasks"]):  # pulls take unequal times
            barrier = os.pipe()
        for task in gang["tasks"]:
            if listener := _claim(task["claim"]):
                claimed.append((task, listener))
        for task, listener in claimed:
            if os.fork() == 0:
                _become_supervisor(gang, task, listener, barrier)
            forked = True
    except OSError as error:
        # Once a part of the gang runs, the server must watch it. It finds the rest lost, and stops that part.
        return None if forked else f"its supervisor could not be started ({error.strerror})"
    finally:
        for _, listener in claimed:
            listener.close()
        for fd in barrier or ():
            os.close(fd)
    return None


def _claim(claim: str) -> socket.socket | None:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(f"{claim}.sock")
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            return None
        raise
    listener.listen(128)
    return listener


def _become_supervisor(gang: Gang, task: Task, listener: socket.socket, barrier: tuple[int, int] | None) -> None:
    """Never returns."""
    try:
        os.setsid()
        first = 3
        for kept in sorted([listener.fileno(), *(barrier or ()), len(gang["tasks"]) + 16]):
            os.closerange(first, kept)
            first = kept + 1
        null = os.open(os.devnull, os.O_RDWR)
        for standard in (0, 1, 2):  # whoever reads the server's output must not wait for the tasks too
            os.dup2(null, standard)
        os.close(null)
        supervisor = Supervisor(gang, task, listener, barrier)  # named, so that nothing is torn down before the exit
        supervisor.run()
    except BaseException:
        import traceback

        with suppress(OSError), open(task["log"], "a") as log:
            traceback.print_exc(file=log)
    finally:
        os._exit(0)
