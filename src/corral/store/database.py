"""Opening the database, and putting its faults into words."""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection, Engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError

from corral.model.errors import Refusal, StorageFailure
from corral.store import sqlite
from corral.store.dialects import is_postgresql
from corral.store.migrating import bring_up_to_date

NOT_ALLOWED = ("42501", "25006")  # PostgreSQL's codes for a missing right, and for being read-only
# Its codes that tell of its own state, and not of the query: those, a lack of room or time, or a lost race.
_FOR_NOW = (*NOT_ALLOWED, "40", "53", "55P03", "57")


class Unreachable(StorageFailure):
    """The database does not answer, or turns a sound query down, for now."""


def open_database(place: Path | str, back_up: Callable[[Connection], None] | None = None) -> Engine:
    """A SQLite file or a PostgreSQL URL, with its tables up to date."""
    engine = connect(place)
    try:
        bring_up_to_date(engine, name_of(engine), back_up)
    except BaseException as error:
        engine.dispose()
        if isinstance(error, DBAPIError):
            raise Refusal(f"{name_of(engine)}: cannot open the database: {in_words(error.orig)}.") from error
        raise
    return engine


def connect(place: Path | str, only_reads: bool = False) -> Engine:
    """It touches no table. While PostgreSQL is away, each query raises `Unreachable`.

    One that is read-only counts as away, unless the caller `only_reads`.
    """
    if isinstance(place, Path):
        return sqlite.engine_for(place)
    try:
        from corral.store import postgresql
    except ImportError as error:
        raise Refusal(
            f"PostgreSQL needs the package {error.name or 'psycopg'}. "
            'Install Corral with its extra, as in: pip install ".[postgres]"'
        ) from None
    engine = postgresql.engine_for(place, only_reads)

    @event.listens_for(engine, "handle_error")
    def name_outage(context: ExceptionContext) -> None:
        if context.is_pre_ping:
            return
        error = context.original_exception
        if context.is_disconnect or context.connection is None:
            raise Unreachable(f"Cannot reach {name_of(engine)}: {in_words(error)}.")
        if (getattr(error, "sqlstate", None) or "").startswith(_FOR_NOW):
            raise Unreachable(f"Cannot use {name_of(engine)}: {in_words(error)}.")

    return engine


def name_of(engine: Engine) -> str:
    """For messages. It holds no password."""
    return f"PostgreSQL's database {engine.url.database}" if is_postgresql(engine) else str(engine.url.database)


def in_words(error: BaseException | None) -> str:
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")
