"""Copies of a task's log in files of its owner's, on the server's machine: LSF's -o and -e."""

import itertools
import os
import pwd
import struct
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from corral.backends.protocol import GangLaunch, TaskLaunch
from corral.model.errors import quoted

_PIECE = 4 * 2**20
_PATIENCE = 30
_APPEND = """
umask "$1"; file=$3
case $file in /*) ;; *) cd "$2" || exit; file=./$file;; esac
case $file in */) file=$file$4;; *) [ ! -d "$file" ] || file=$file/$4;; esac
[ ! -p "$file" ] || { echo "It is a named pipe" >&2; exit 1; }
[ -d "${file%/*}/" ] || mkdir -p "${file%/*}" || exit
[ -z "$5" ] || : >"$file"
exec cat >>"$file"
"""


@dataclass(frozen=True, slots=True)
class Outlet:
    """Where a task's output goes, beside its log. It is stored as JSON, so it holds only text, numbers and flags."""

    output: str = ""
    errors: str = ""
    appends_output: bool = True
    appends_errors: bool = True
    folder: str = "/"
    name: str = ""  # of the files, where a path is a folder
    umask: int = 0o022
    account: str = ""  # empty: the server's
    guest: bool = False

    @classmethod
    def of(cls, gang: GangLaunch, task: TaskLaunch) -> "Outlet":
        output, errors, job = task.role.output, task.role.errors, task.key.job
        if output and errors and output.path == errors.path and not errors.path.endswith("/"):
            errors = None
        if not (output or errors):
            return cls()
        return cls(
            output=output.path if output else "",
            errors=errors.path if errors else "",
            appends_output=not output or output.append,
            appends_errors=not errors or errors.append,
            folder=gang.folder,
            name=f"{job.number}" + f".{job.element}" * (job.element is not None),
            umask=gang.umask,
            account=gang.account or "",
            guest=gang.guest,
        )


class Copier:
    def __init__(self, outlet: Outlet, log: str) -> None:
        self._outlet, self._log = outlet, log
        self._given_up: set[str] = set()

    def copy(self, start: int | None, end: int) -> tuple[int, str]:
        """One piece; without `start`, the first. Returns where it has ended, and lines for the log. It blocks."""
        outlet, offset, complaints = self._outlet, start or 0, ""
        end = min(end, offset + _PIECE)
        runs = _runs(self._log, offset, end)
        for path, ending, appends, parts in (
            (outlet.output, "out", outlet.appends_output, runs[::2] if outlet.errors else runs),
            (outlet.errors, "err", outlet.appends_errors, runs[1::2]),
        ):
            if not path or ending in self._given_up or not (start is None or any(parts)):
                continue
            if fault := self._append(path, ending, b"".join(parts), anew=start is None and not appends):
                self._given_up.add(ending)
                complaints += f"corral: {quoted(path)} cannot be written ({fault}). The output is in the log only\n"
        return end, complaints

    def _append(self, path: str, ending: str, data: bytes, anew: bool) -> str | None:
        """Through a process, which can have the owner's rights and can be given up on."""
        outlet = self._outlet
        if outlet.guest:
            return "the job's owner has no account on the server's machine"
        if outlet.account and os.geteuid():
            return f"the server does not run as root, so it cannot write as {outlet.account}"
        words = [f"{outlet.umask:o}", outlet.folder, path, f"{outlet.name}.{ending}", "anew" * anew]
        try:
            done = subprocess.run(
                ["/bin/sh", "-c", _APPEND, "sh", *words],
                input=data,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={"PATH": os.defpath, "LC_ALL": "C"},
                timeout=_PATIENCE,
                check=False,
                **as_account(outlet.account),
            )
        except KeyError:
            return f"the server's machine has no account {outlet.account}"
        except subprocess.TimeoutExpired:
            return "its file system does not answer"
        except (OSError, ValueError) as error:
            return getattr(error, "strerror", None) or str(error)
        if not done.returncode:
            return None
        said = done.stderr.decode(errors="replace").strip()
        return f"the server cannot enter {quoted(outlet.folder)}" if " cd: " in said else said.rpartition(": ")[2]


def as_account(name: str | None) -> dict[str, Any]:
    """Arguments for `subprocess`. It may block, and raises `KeyError` if there is no such account."""
    if not name or (entry := pwd.getpwnam(name)).pw_uid == os.geteuid():
        return {}
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": os.getgrouplist(name, entry.pw_gid)}


def _runs(log: str, start: int, end: int) -> list[bytes]:
    """Of stdout and of stderr, in turn."""
    data = index = b""
    with suppress(OSError), open(log, "rb") as file:
        data = os.pread(file.fileno(), max(0, end - start), start)
    with suppress(OSError), open(log + ".streams", "rb") as file:
        index = file.read()
    edges = [0, *(max(0, edge - start) for edge in struct.unpack_from(f"<{len(index) // 8}Q", index)), len(data)]
    return [data[first:last] for first, last in itertools.pairwise(edges)]
