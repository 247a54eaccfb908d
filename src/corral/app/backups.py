"""Backing a site up: its database, and the small files of its home. No server is needed, and none is disturbed."""

import logging
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import Connection, Engine

from corral import __version__
from corral.app import whereabouts
from corral.app.whereabouts import Place, shown
from corral.config import Settings
from corral.model.errors import Refusal
from corral.store import archive, dumps, migrating
from corral.store.archive import Label
from corral.store.database import open_database
from corral.wire.home import Home

log = logging.getLogger(__name__)

LEFT_OUT = "logs, the files of volumes, uploaded code, and files that the settings name, such as TLS keys"


def small_files(home: Home) -> list[Path]:
    return [Path(path) for path in (home.settings, home.token, home.ssh_key)]


def source(home: Home, settings: Settings) -> Place:
    """The database of the settings, unless the site has yet to move there."""
    standing = whereabouts.standing_of(place := whereabouts.place_of(home, settings.database))
    if former := whereabouts.left_behind(home, settings, standing):
        standing = whereabouts.standing_of(place := former)
    if standing is None:
        raise Refusal(f"{shown(place)} holds no site, so there is nothing to back up.")
    migrating.require_known(standing.schema, shown(place))
    return place


def new_path(folder: Path, occasion: str = "corral") -> Path:
    """A name that is not taken."""
    stem = f"{occasion}-{time.strftime('%Y%m%d-%H%M%S')}"
    stems = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return folder / f"{next(one for one in stems if not any(folder.glob(f'{one}.*')))}.backup"


def back_up(home: Home, place: Place, target: Path | BinaryIO) -> Label:
    with whereabouts.looking_at(place) as connection:
        try:
            return _save(home, connection, target) if isinstance(target, Path) else _write(home, connection, target)
        except OSError as error:
            where = f" to {target}" if isinstance(target, Path) else ""
            raise Refusal(f"Cannot write the backup{where}: {error.strerror}.") from None


def open_site(home: Home, settings: Settings) -> Engine:
    """The database for a server, if it is the right one. Older tables are backed up, and then migrated."""
    whereabouts.check(home, settings)
    place = whereabouts.place_of(home, settings.database)
    return open_database(place, lambda connection: _before_migration(home, place, connection))


def _before_migration(home: Home, place: Place, connection: Connection) -> None:
    """The name has no time in it, so a migration that fails at each start cannot fill the disk."""
    standing = dumps.standing(connection)
    assert standing
    path = Path(home.backups, f"before-upgrade-from-{standing.schema}-{standing.installation[:8]}.backup")
    log.info("Backing up to %s, before the tables are migrated", path)
    try:
        _save(home, connection, path)
    except OSError as error:
        raise Refusal(
            f"{shown(place)} is from an earlier release, and is backed up before it is migrated. That has failed, "
            f"so it is unchanged: {path}: {error.strerror}.\nMake room, or let {home.backups} be a link to a folder "
            "that has some."
        ) from None


def _save(home: Home, connection: Connection, path: Path) -> Label:
    if path.parent == Path(home.backups):
        path.parent.mkdir(0o700, exist_ok=True)
    if path.exists() and not (path.is_file() and (archive.is_backup(path) or not path.stat().st_size)):
        raise Refusal(f"{path} exists and is not a backup, so it is not replaced. Choose another name.")
    with archive.replacing(path.resolve()) as file:
        return _write(home, connection, file)


def _write(home: Home, connection: Connection, file: BinaryIO) -> Label:
    files = {}
    for path in small_files(home):
        try:
            with suppress(FileNotFoundError):
                files[path.name] = path.read_bytes().decode("latin-1")
        except OSError as error:
            raise Refusal(f"{path} cannot be backed up: {error.strerror}.") from None
    standing = dumps.standing(connection)
    assert standing
    label = Label(standing, time.time(), __version__, files, home.path)
    archive.write(file, label, dumps.dump(connection))
    file.flush()
    return label
