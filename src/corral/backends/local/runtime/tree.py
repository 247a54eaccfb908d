"""The processes below a supervisor: adopting them, finding them and signalling them."""

import ctypes
import os
import signal
from contextlib import suppress

_PR_SET_DUMPABLE, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 4, 15, 36
_prctl = ctypes.CDLL(None).prctl
_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def name_process(name: str) -> None:
    """For `top` and `ps`, and so that `pkill python` spares it."""
    _prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)


def forbid_tracing() -> None:
    """Other processes of this account can then neither trace this one, nor read its memory and descriptors."""
    _prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def adopt_orphans() -> None:
    """From now on a descendant that loses its parent, as a daemon does, becomes this process's child."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def send(*signals: signal.Signals) -> tuple[int, int]:
    """Signal every descendant. Returns how many were reached, and how many belong to another account."""
    reached = refused = 0
    for pid in descendants():
        try:
            for number in signals:
                os.kill(pid, number)
            reached += 1
        except PermissionError:
            refused += 1
        except ProcessLookupError:
            pass
    return reached, refused


def freeze() -> None:
    """Stop every descendant, also those that are forked meanwhile."""
    stopped: set[int] = set()
    for _ in range(100):
        if not (found := [pid for pid in descendants() if pid not in stopped]):
            break
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGSTOP)
        stopped.update(found)


def descendants() -> list[int]:
    return below(os.getpid(), table_if_needed())


def table_if_needed() -> dict[int, list[int]] | None:
    return None if _LISTS_CHILDREN else children_by_parent()


def below(ancestor: int, table: dict[int, list[int]] | None) -> list[int]:
    """Parents come before their children."""
    found = [ancestor]
    for pid in found:
        found += _children(pid) if table is None else table.get(pid, [])
    return found[1:]


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as file:
                children += map(int, file.read().split())
    return children


def children_by_parent() -> dict[int, list[int]]:
    """The slow way, for a kernel built without CONFIG_PROC_CHILDREN."""
    table: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            table.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
    return table


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it booted."""
    with suppress(OSError, ValueError, IndexError), open("/proc/vmstat", "rb") as file:
        return int(file.read().partition(b"\noom_kill ")[2].split(None, 1)[0])
    return 0
