"""Where the data folders are, and the check that none has been left behind when its setting has changed.

`folders.json` in the home has each one's last place, and whether it held files. A place in the home is noted relative
to it, so that the home can be moved whole.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import permutations
from pathlib import Path

from corral.model.errors import Refusal

RECORD = "folders.json"
_SETTINGS = {"logs": "logs", "uploads": "uploads or storage", "volumes": "storage", "scratch": "scratch"}


class Places:
    def __init__(self, home: str, data: Mapping[str, str], usual: Mapping[str, str], inner_logs: str = "") -> None:
        """`usual` is where each was, if nothing has been noted. `inner_logs` is the server's own folder in `logs`."""
        self._home, self._data, self._usual = home, data, usual
        self.folders = {"home": home, **data} | {"logs": os.path.join(data["logs"], inner_logs).rstrip("/")}
        self._noted = ""

    def check(self, has_tasks: bool) -> None:
        """Raises a `Refusal`, and changes nothing."""
        real = {name: Path(path).resolve() for name, path in self._data.items()}
        for (inner, path), (outer, above) in permutations({**real, "the home": Path(self._home).resolve()}.items(), 2):
            if path.is_relative_to(above) and outer not in ("the home", "scratch"):
                raise Refusal(
                    f"The folder for {outer}, {above}, must not hold {inner}, {path}. Give it one of its own."
                )
        for name, (before, had_files) in self._last().items():
            now = self._data[name]
            has_moved = not is_same_folder(before, now)
            if has_tasks and name != "scratch" and has_moved:
                raise Refusal(
                    f"The folder for {name} has changed from {before} to {now}, and tasks that use it may still run. "
                    f"Set {_SETTINGS[name]} back, and change it when no job runs."
                )
            if has_moved and _holds(before, _is_scratch if name == "scratch" else _is_data):
                raise Refusal(_left_behind(name, before, now))
            if has_moved and name in _STRANGERS and _holds(now, _STRANGERS[name]):
                raise Refusal(f"The folder for {name}, {now}, holds other files. Give it one of its own.")
            is_outside = not all(Path(path).is_relative_to(self._home) for path in (before, now))
            if had_files and is_outside and name != "scratch" and not _holds(now, _is_data):
                raise Refusal(
                    f"The folder for {name}, {now}, is missing or empty, and the server last had files in {before}. "
                    f"Mount its disk, or mend {_SETTINGS[name]}. To go on without them, delete {self._home}/{RECORD}."
                )

    def note(self) -> None:
        """A folder that has lost its files stays noted as having them. A full disk only puts the note off."""
        last = self._last()
        with suppress(OSError):
            record = {
                name: [self._short(path), last[name] == (path, True) or _holds(path, _is_data)]
                for name, path in self._data.items()
            }
            if (text := json.dumps(record) + "\n") != self._noted:
                with open(draft := f"{self._home}/{RECORD}.new", "w") as file:
                    file.write(text)
                os.replace(draft, f"{self._home}/{RECORD}")
                self._noted = text

    def _short(self, path: str) -> str:
        return os.path.relpath(path, self._home) if Path(path).is_relative_to(self._home) else path

    def _last(self) -> dict[str, tuple[str, bool]]:
        last = {name: (self._usual[name], False) for name in self._data}
        with suppress(OSError, ValueError, TypeError, AttributeError):
            record = json.loads(Path(self._home, RECORD).read_bytes())
            last |= {name: (str(Path(self._home, at)), was) for name, (at, was) in record.items() if name in last}
        return last


def is_same_folder(one: str, other: str) -> bool:
    """A link or a mount may lead from one to the other."""
    try:
        return os.path.samefile(one, other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def _holds(folder: str, is_own: Callable[[os.DirEntry[str]], bool]) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as listing:
        return any(map(is_own, listing))
    return False


def _is_data(entry: os.DirEntry[str]) -> bool:
    return entry.name != "lost+found"


def _is_scratch(entry: os.DirEntry[str]) -> bool:
    """That folder may be one like /tmp, with the files of others. An account's own may hold its images."""
    if re.fullmatch(r"account-\d+", entry.name):
        return os.geteuid() == 0 and _holds(entry.path, _is_data)
    is_named_so = re.fullmatch(r"\d+-[0-9a-f]{12}(\.\w+)?", entry.name)
    return bool(is_named_so) and entry.stat(follow_symlinks=False).st_uid == os.geteuid()


def _is_no_store(entry: os.DirEntry[str]) -> bool:
    return _is_data(entry) and not os.path.isdir(f"{entry.path}/incoming")


_STRANGERS: Mapping[str, Callable[[os.DirEntry[str]], bool]] = {
    "logs": lambda entry: _is_data(entry) and not re.fullmatch(r"[0-9a-f]{8}", entry.name),
    "uploads": _is_no_store,  # the server makes that folder private
}


def _left_behind(name: str, before: str, now: str) -> str:
    changed = f"The folder for {name} has changed from {before} to {now}, and the old one still holds files."
    if name == "scratch":
        return (
            f"{changed} Set scratch back, let the jobs that run end, and run corral clean scratch. "
            "Then stop the server, and move any account-* folders over."
        )
    if _holds(now, _is_data):
        return f"{changed} So does the new one. If it is a whole copy, remove or rename the old one."
    old, new = shlex.quote(before), shlex.quote(now)
    return f"{changed} Set {_SETTINGS[name]} back, or stop the server and move them: mv -T {old} {new}"
