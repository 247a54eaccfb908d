"""Which database holds the site of a home. A server never goes on with an empty or an outdated one in its place."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter
from sqlalchemy import Connection, inspect

from corral.app.traces import claims_in, pods_in
from corral.config import Settings
from corral.model.errors import Refusal, StorageFailure
from corral.store import dumps, migrating
from corral.store.archive import Standing, replacing
from corral.store.database import connect, name_of
from corral.store.dialects import snapshot
from corral.store.writer import Writer
from corral.wire.home import DATABASE, Home

log = logging.getLogger(__name__)

Place = Path | str  # SQLite's file, or PostgreSQL's URL
MOVE = "corral server backup site.backup && corral server restore site.backup"


@dataclass(frozen=True, slots=True)
class LastUse:
    database: str | None = field(repr=False)  # the setting
    installation: str
    epoch: int
    by_variable: bool = False
    reached: tuple[int, int] = (0, 0)  # its last job and serial are no lower than these


def place_of(home: Home, database: str | None) -> Place:
    return database or Path(home.database)


def shown(place: Place) -> str:
    return name_of(connect(place))


def last_use(home: Home) -> LastUse | None:
    with suppress(FileNotFoundError, ValueError):
        return TypeAdapter(LastUse).validate_json(Path(home.last_use).read_bytes())
    return None


def note_use(home: Home, database: str | None, installation: str, epoch: int) -> None:
    _note(home, LastUse(database, installation, epoch, database == os.environ.get(DATABASE, "").strip()))


def note_progress(home: Home, writer: Writer) -> None:
    """So that a copy of the database from earlier in this server's own time is known to be outdated."""
    with suppress(OSError):
        use, reached = last_use(home), writer.reached
        if use and (use.installation, use.epoch) == (writer.installation, writer.epoch) and use.reached != reached:
            _note(home, replace(use, reached=reached))


def _note(home: Home, use: LastUse) -> None:
    """A full disk must not keep a server from starting."""
    try:
        with replacing(Path(home.last_use)) as file:
            file.write(json.dumps(asdict(use)).encode() + b"\n")
    except OSError as error:
        log.warning("Cannot write %s: %s", home.last_use, error.strerror)


def require_variable(home: Home, settings: Settings) -> None:
    """A shell that merely lacks it, as under sudo, must not be taken to ask for SQLite."""
    if not settings.database and DATABASE not in os.environ and (use := last_use(home)) and use.by_variable:
        raise Refusal(
            f"This site got its database from the variable {DATABASE}, which is not set here. Set it again, "
            "or make it empty to move the site to SQLite."
        )


def former_place(home: Home, settings: Settings) -> Place | None:
    """Where the site was until the setting changed. Earlier releases had only SQLite, and left no note."""
    before = use.database if (use := last_use(home)) else None
    if before == settings.database or not (before or Path(home.database).exists()):
        return None
    return place_of(home, before)


@contextmanager
def looking_at(place: Place) -> Iterator[Connection]:
    """It migrates nothing, and disturbs no server."""
    engine = connect(place, only_reads=True)
    try:
        with dumps.failing_as("open the database", engine), snapshot(engine) as connection:
            yield connection
    finally:
        engine.dispose()


def standing_of(place: Place) -> Standing | None:
    if isinstance(place, Path) and not place.exists():
        return None
    with looking_at(place) as connection:
        return dumps.standing(connection)


def has_tables(path: Path) -> bool:
    if not path.exists():
        return False
    with looking_at(path) as connection:
        return bool(inspect(connection).get_table_names())


def is_outdated(standing: Standing, use: LastUse | None) -> bool:
    """Whether a server of this home has run with a later state of the same site."""
    if use is None or standing.installation != use.installation:
        return False
    return (standing.epoch, standing.last_job, standing.last_serial) < (use.epoch, *use.reached)


def left_behind(home: Home, settings: Settings, standing: Standing | None) -> Place | None:
    """Where the site still is, if the database of the settings, which has this standing, does not hold it."""
    if (former := former_place(home, settings)) is None:
        return None
    site = last_use(home) or standing_of(former)
    return former if site and not (standing and standing.installation == site.installation) else None


def check(home: Home, settings: Settings) -> None:
    """Before a server makes or changes any table."""
    require_variable(home, settings)
    use, former = last_use(home), former_place(home, settings)
    standing = standing_of(place := place_of(home, settings.database))
    way_back = f"change database in {home.settings} back"
    if former and left_behind(home, settings, standing):
        traces = [home.database] * isinstance(former, Path) + [home.last_use] * bool(use)
        raise Refusal(
            f"{shown(place)} holds {'another' if standing else 'no'} site, and this one is still in {shown(former)}.\n"
            f"To move it, with its running jobs: {MOVE}\n"
            f"Otherwise {way_back}. To go on without this site, move away {' and '.join(traces)}."
        )
    if standing and migrating.is_known(standing.schema) and is_outdated(standing, use):
        raise Refusal(
            f"{shown(place)} is older than the database that this site last ran with, so jobs could run twice.\n"
            + (f"That is {shown(former)}: {way_back}. " if former else "")
            + f"To go on with the older one: {MOVE}"
        )
    if use and (standing is None or standing.installation != use.installation) and _has_tasks(home):
        raise Refusal(
            f"Jobs of this site are under way, and {shown(place)} {'holds another site' if standing else 'is empty'}.\n"
            f"Put the database back, or restore a backup: corral server restore FILE\n"
            f"If none of those jobs runs any more, remove {home.last_use} to go on without them."
        )


def examine(home: Home, settings: Settings) -> Standing | None:
    """Refuses what the next server would find wrong with its database, and changes nothing."""
    try:
        check(home, settings)
        if standing := standing_of(place := place_of(home, settings.database)):
            migrating.require_known(standing.schema, shown(place))
        require_usable(home, settings, standing)
    except StorageFailure as failure:
        raise Refusal(str(failure)) from None
    return standing


def require_usable(home: Home, settings: Settings, standing: Standing | None, anew: bool = False) -> None:
    """A PostgreSQL must take writes, give the rights, and be this home's. With `anew`, it is to be restored into."""
    if not settings.database:
        return
    from corral.app import residence

    engine = connect(settings.database)
    try:
        with dumps.failing_as("use the database", engine), engine.connect() as connection:
            migrating.rehearse(connection, anew)
    finally:
        engine.dispose()
    if standing and migrating.is_known(standing.schema):
        residence.require_own(home, settings, _has_tasks(home) if anew else None)  # a restore replaces its jobs


def _has_tasks(home: Home) -> bool:
    return bool(claims_in(home) or pods_in(home))
