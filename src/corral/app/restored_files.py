"""Putting a backup's small files back into a home."""

import re
from contextlib import suppress
from pathlib import Path

from corral.app import whereabouts
from corral.app.folders import data_folders
from corral.app.settings_file import SettingsFile
from corral.config import Settings, read_config
from corral.model.errors import Refusal
from corral.storage.places import is_same_folder
from corral.store.archive import Archive, Label, replacing
from corral.wire.home import Home

_DATABASE = re.compile(rb"^(?=(database|failover|adopt) *:)", re.MULTILINE)
_FOLDER_KEYS = ("logs", "uploads", "storage", "scratch")
_FOLDERS = re.compile(rf"^(?=({'|'.join(_FOLDER_KEYS)}) *:)".encode(), re.MULTILINE)


class RestoredFiles:
    """The home's own settings stay, since they say where the site is to go."""

    def __init__(self, home: Home, backup: Archive, moves: bool = False) -> None:
        """With `moves`, the site leaves the home in which the backup was made, unless a server still runs there."""
        self._home = home
        first = _first_home(home, backup.label)
        self._first = None if first and moves and not first.answers() else first
        self._files = {name: text.encode("latin-1") for name, text in backup.label.files.items()}
        self._path = Path(home.settings)
        self._theirs = self._files.get(self._path.name, b"")
        self._adopted = None if _content(self._path).strip() else _without_database(self._theirs)
        self._left_out = set(_FOLDERS.findall(self._adopted)) if self._adopted and self._first else set()
        if self._adopted and self._left_out:
            self._adopted = _FOLDERS.sub(b"# ", self._adopted)
        self.settings = self._read(backup) if self._adopted else SettingsFile(self._path).settings

    def _read(self, backup: Archive) -> Settings:
        settings = read_config(self._adopted or b"", f"{self._path} as {backup.path} has it")
        if settings.database:  # in a form of YAML that no line of its own holds
            self._adopted = None
            return SettingsFile(self._path).settings
        return settings

    def shared_folder(self) -> str | None:
        """Tells of a data folder that the first home has too. Each would take the other's files for its own."""
        if self._first is None:
            return None
        with suppress(Refusal):  # settings that cannot be read name no folder
            theirs = data_folders(self._first, SettingsFile(Path(self._first.settings)).settings)
            for name, path in data_folders(self._home, self.settings).items():
                if name in theirs and is_same_folder(path, theirs[name]):
                    return (
                        f"The same site is still in {self._first.path}, and has its {name} in {path} too. "
                        f"For a rehearsal, write a {self._path} that names other folders."
                    )
        return None

    def put_back(self, is_same_site: bool) -> list[str]:
        """Returns what to tell. A site keeps its token and key, which may have been changed for a reason."""
        wanted = {Path(path): self._files.get(Path(path).name) for path in (self._home.token, self._home.ssh_key)}
        wanted = {path: data for path, data in wanted.items() if not (is_same_site and path.exists())}
        wanted[self._path] = self._adopted
        changed = {path: data for path, data in wanted.items() if data and data != _content(path)}
        told = [f"Restored {', '.join(path.name for path in changed)}."] if changed else []
        if self._adopted and self._first and self._left_out:
            keys = ", ".join(key for key in _FOLDER_KEYS if key.encode() in self._left_out)
            told.append(f"In {self._path}, the folders of the site in {self._first.path} are commented out: {keys}.")
        if self._adopted and _DATABASE.search(self._theirs):
            told.append(f"In {self._path}, database is commented out, since the first site may still be using it.")
        elif not self._adopted and self._theirs.strip() and self._theirs != _content(self._path):
            changed[beside := self._path.with_suffix(".from-backup.yaml")] = self._theirs
            told.append(f"{self._path} stays as it is. The backup's differs, and is now {beside.name}.")
        for path, data in changed.items():
            with replacing(path) as file:
                file.write(data)
        return told


def _first_home(home: Home, label: Label) -> Home | None:
    """The one in which the backup was made, if that is another and still has the site."""
    if not label.home or is_same_folder(home.path, (first := Home(label.home)).path):
        return None
    try:
        use = whereabouts.last_use(first)
    except OSError as error:
        return first if isinstance(error, PermissionError) else None  # it may be another account's
    return first if use and use.installation == label.standing.installation else None


def _content(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""


def _without_database(text: bytes) -> bytes:
    """A restore that is only a rehearsal must never reach the database of the site itself."""
    return _DATABASE.sub(b"# ", text)
