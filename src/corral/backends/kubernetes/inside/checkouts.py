"""Checks a job's commit out on the server's machine, by the rules of the local backend, to be sent to a pod."""

import os
import select
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from corral.backends.kubernetes.inside import archives
from corral.backends.kubernetes.output.outlets import as_account
from corral.backends.local.runtime import messages
from corral.backends.local.runtime.checkout import Checkout
from corral.backends.local.runtime.errands import SILENCE, Errands
from corral.backends.local.runtime.spawn import NotStarted
from corral.backends.protocol import GangLaunch, Workspace
from corral.model.errors import Refusal, quoted

_FOR_GUESTS = "nobody"


def entries(
    gang: GangLaunch, code: Workspace, say: Callable[[str], None], abandoned: threading.Event
) -> Generator[archives.Entry, None, None]:
    """It blocks. The checkout is removed when the iterator ends or is closed."""
    if gang.account and os.geteuid():  # the server cannot become the owner, and lends nothing of its own
        gang = replace(gang, guest=True, account=None)
    name = gang.account or (_FOR_GUESTS if gang.guest and not os.geteuid() else None)
    try:
        account = as_account(name)
    except KeyError:
        raise Refusal(
            f"the server's machine has no Unix account {quoted(name)} to fetch its code. Ask an admin"
        ) from None
    folder = tempfile.mkdtemp(prefix="corral-git-")
    try:
        os.chown(folder, owner := account.get("user", os.geteuid()), account.get("group", -1))
        say(_check_out(gang, code, folder, _Git(account, gang.umask & 0o077, abandoned)))
        yield from archives.of_folder(folder, owner)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _check_out(gang: GangLaunch, code: Workspace, folder: str, git: Errands) -> str:
    of_gang = cast(messages.Gang, {"guest": gang.guest, "inherited": dict(gang.inherited)})
    of_task = cast(messages.Task, {"claim": "", "env": {**gang.env, **gang.tasks[0].env}})
    wanted = messages.Workspace(path=folder, store=None, snapshot=None, git=code.git, revision=code.revision)
    note = os.open(f"{code.store}/{code.snapshot}", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        return Checkout(of_gang, of_task, wanted, git).make(note)
    except NotStarted as failure:
        raise Refusal(failure.detail.replace("installed on the node", "installed on the server's machine")) from None
    finally:
        os.close(note)


class _Git(Errands):
    def __init__(self, account: dict[str, Any], umask: int, abandoned: threading.Event) -> None:
        self._account, self._umask, self._abandoned = account, umask, abandoned

    def run(self, command: list[str], env: dict[str, str]) -> tuple[int, str]:
        with subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@"', "sh", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            env=env,
            umask=self._umask,
            start_new_session=True,
            **self._account,
        ) as process:
            assert process.stdout
            said, heard_at, poll = b"", time.monotonic(), select.poll()
            poll.register(process.stdout, select.POLLIN)
            while not self._abandoned.is_set() and time.monotonic() - heard_at < SILENCE:
                if poll.poll(200):
                    if not (data := os.read(process.stdout.fileno(), 2**16)):
                        return process.wait(), said.decode(errors="replace")
                    said, heard_at = said[-8192:] + data, time.monotonic()
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        return 1, f"fatal: nothing has happened for {SILENCE} seconds"
