"""Whole tables out of a database and into one, whatever its kind and the version of its tables."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import Connection, Engine, MetaData, Table, select, text
from sqlalchemy.exc import DBAPIError

from corral.model.errors import Refusal
from corral.store.archive import Rows, Standing
from corral.store.database import in_words, name_of
from corral.store.dialects import is_postgresql, lift_time_limits
from corral.store.migrating import own_revision
from corral.store.tables import metadata, server, submissions

_AT_ONCE = 200  # rows. One may be a whole job file with its environment
_OTHER_SERVERS = text("""
    SELECT DISTINCT coalesce(host(client_addr), 'this machine') FROM pg_stat_activity
    WHERE datname = current_database() AND starts_with(application_name, 'corral') AND pid <> pg_backend_pid()
""")


class Unusable(Refusal):
    """The database has turned a statement down."""


class Damaged(Unusable):
    """SQLite's file is no longer one that it can read."""


@contextmanager
def failing_as(deed: str, engine: Engine) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        message = f"{name_of(engine)}: cannot {deed}: {in_words(cause)}."
        is_damaged = getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        if is_damaged or "Could not decode to UTF-8" in message:
            message = message.partition(" with text ")[0].rstrip(".")  # that may be a secret
            raise Damaged(f"{message}. To go on from a backup: corral server restore FILE") from error
        raise Unusable(message) from error


def standing(connection: Connection) -> Standing | None:
    """None if the database holds no site. Every version has these columns."""
    if (schema := own_revision(connection, name_of(connection.engine))) is None:
        return None
    facts = select(server.c.installation, server.c.epoch, server.c.last_job, server.c.last_serial)
    return Standing(schema, *connection.execute(facts).one())


def other_servers(connection: Connection) -> list[str]:
    """The addresses from which they are connected to PostgreSQL's database."""
    return sorted(connection.scalars(_OTHER_SERVERS))


def checkpoint(engine: Engine) -> None:
    """SQLite's own file then holds all. Closing would do the same, and keep quiet about a full disk."""
    with closing(engine.raw_connection()) as connection:
        connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def own_tables(connection: Connection) -> list[Table]:
    """As they are in this database, each after those that it refers to. It may hold another program's too."""
    (found := MetaData()).reflect(connection, only=lambda name, _: name in metadata.tables)
    return sorted(found.sorted_tables, key=lambda one: one.name != submissions.name)


def dump(connection: Connection) -> Iterator[Rows]:
    lift_time_limits(connection)
    for one in own_tables(connection):
        query = select(one).execution_options(yield_per=_AT_ONCE)
        for piece in connection.execute(query).partitions():
            yield Rows(one.name, one.c.keys(), list(map(tuple, piece)))


def insert(connection: Connection, into: Table, rows: Rows) -> None:
    quote = connection.dialect.identifier_preparer.quote
    where = f"{quote(into.name)} ({', '.join(quote(into.c[name].name) for name in rows.columns)})"
    cursor = connection.connection.cursor()
    if is_postgresql(connection):
        with cursor.copy(f"COPY {where} FROM STDIN") as copy:
            for values in rows.values:
                copy.write_row(values)
    else:
        cursor.executemany(f"INSERT INTO {where} VALUES ({', '.join('?' * len(rows.columns))})", rows.values)
    cursor.close()
