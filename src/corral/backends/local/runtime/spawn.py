"""Starting a program with given streams, and nothing else of the supervisor's."""

from __future__ import annotations

import os
import signal

_ALL_SIGNALS = [number for number in signal.valid_signals() if number not in (signal.SIGKILL, signal.SIGSTOP)]


class NotStarted(Exception):
    def __init__(self, detail: str, code: int | None = None, cause: str = "not_started") -> None:
        self.detail, self.code, self.cause = detail, code, cause


def spawn(command: list[str], env: dict[str, str], files: dict[int, int], terminal: bool = False) -> int:
    """`files` maps the program's descriptors to ours. With `terminal`, the first is its controlling terminal.

    It leads a process group of its own, so its `kill 0` spares the supervisor.
    """
    actions: list[tuple[int, ...] | tuple[int, int, str, int, int]] = []
    if terminal:  # the leader of a session gets the first terminal that it opens
        actions.append((os.POSIX_SPAWN_OPEN, 0, os.ttyname(files[0]), os.O_RDWR, 0))
    actions += [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in files.items()]
    if terminal:
        return os.posix_spawnp(
            command[0], command, env, file_actions=actions, setsid=True, setsigdef=_ALL_SIGNALS, setsigmask=()
        )
    return os.posix_spawnp(
        command[0], command, env, file_actions=actions, setpgroup=0, setsigdef=_ALL_SIGNALS, setsigmask=()
    )


def exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return 128 - code if code < 0 else code
