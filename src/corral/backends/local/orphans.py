"""Ending the processes of a task whose supervisor was killed, so that they do not keep its GPUs."""

import os
import time
from contextlib import suppress

import psutil

MARK = "CORRAL_CLAIM"  # in every task's environment; its value is unique to the task


def kill_orphans(claim: str, supervisor_pid: int | None, started_at: float | None, uid: int | None) -> None:
    """Kill what carries the task's mark or is left in its supervisor's session, and all that descends from those.

    With `uid`, only that account's processes count: it has had a say in what its supervisor reported.
    """
    deadline = time.monotonic() + 10
    while (found := _find(claim, supervisor_pid, started_at, uid)) and time.monotonic() < deadline:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _find(claim: str, session: int | None, started_at: float | None, uid: int | None) -> set[psutil.Process]:
    # A pid is not reused while its session has members. If it runs again, or the machine has restarted, the
    # session of that number is somebody else's.
    if session and ((started_at or 0) < psutil.boot_time() or runs(session)):
        session = None
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if uid is not None and process.uids().real != uid:
                continue
            if os.getsid(process.pid) == session or process.environ().get(MARK) == claim:
                found |= {process, *process.children(recursive=True)}
    return {process for process in found if runs(process.pid)}


def runs(pid: int, if_hidden: bool = False) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return if_hidden
    except psutil.Error:
        return False
