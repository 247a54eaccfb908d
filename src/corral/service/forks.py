"""Runs a function in a copy of this process, where it may take its time and use up what it likes.

A fork is an exact snapshot of the scheduler for the price of a few milliseconds, however long the queue. The copy
must touch nothing but memory: the database's connections and the other threads are the parent's.
"""

import asyncio
import gc
import os
import pickle
import signal
import traceback
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

MAX_SECONDS = 60  # the kernel ends a copy that takes longer


async def in_fork(work: Callable[[], T]) -> T:
    """The snapshot is taken before this first yields."""
    result: T = await asyncio.to_thread(_collect, *_start(work))
    return result


def in_fork_and_wait(work: Callable[[], T]) -> T:
    result: T = _collect(*_start(work))
    return result


def _start(work: Callable[[], object]) -> tuple[int, int]:
    reading, writing = os.pipe()
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking with threads
            pid = os.fork()
    except OSError:
        os.close(reading)
        os.close(writing)
        raise
    if pid:
        os.close(writing)
        return pid, reading
    try:
        gc.disable()  # it would copy every page, and finalise objects whose descriptors are closed
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.dup2(writing, 3)
        for name in os.listdir("/proc/self/fd"):  # above all the server's lock and sockets, which must die with it
            if int(name) > 3:
                os.closerange(int(name), int(name) + 1)
        signal.alarm(MAX_SECONDS)
        os.nice(5)
        with open(3, "wb") as pipe:
            pickle.dump(work(), pipe)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(0)


def _collect(pid: int, reading: int) -> Any:
    with open(reading, "rb") as pipe:
        data = pipe.read()
    os.waitpid(pid, 0)
    if not data:
        raise ChildProcessError("the copy of the server gave no answer")
    return pickle.loads(data)
