"""Bringing a database's tables up to date. Alembic is loaded only when there is something to migrate."""

import uuid
from collections.abc import Callable

from sqlalchemy import (
    Column,
    Connection,
    Engine,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    false,
    func,
    inspect,
    select,
)

from corral.model.errors import Refusal
from corral.store.dialects import is_postgresql, lift_time_limits
from corral.store.tables import metadata, server

HEAD = "0006"  # the revisions count up from 0001
_LOCK = 0x636F7272616C  # of PostgreSQL's advisory locks: two servers may start at once
_OWNS_SCHEMA = "SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = current_schema()"

_version = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def bring_up_to_date(engine: Engine, name: str, back_up: Callable[[Connection], None] | None = None) -> None:
    """All or nothing. `back_up` gets the tables just as the migration will, and may refuse."""
    with engine.begin() as connection:
        lift_time_limits(connection)
        if is_postgresql(engine):
            connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
        if (current := own_revision(connection, name)) is None:
            _create(connection)
        elif current != HEAD:
            require_known(current, name)
            if is_postgresql(engine):  # each commit begins with this table, so an older server makes none meanwhile
                connection.exec_driver_sql(f"LOCK TABLE {server.name} IN EXCLUSIVE MODE")
            if back_up:
                back_up(connection)
            migrate(connection)
            connection.execute(server.update().values(epoch=server.c.epoch + 1))  # nor any later


def rehearse(connection: Connection, anew: bool = False) -> None:
    """Fails where PostgreSQL would turn a server's start down, or with `anew` a restore. It changes nothing."""
    with connection.begin() as trial:
        connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
        if (current := revision_of(connection)) is None:
            _create(connection)
        else:
            connection.execute(server.update().values(epoch=server.c.epoch).where(false()))
            names = [name for name in inspect(connection).get_table_names() if name in metadata.tables]
            for name in names:
                connection.execute(select(1).select_from(metadata.tables[name]).where(false()))
            if anew or current != HEAD:
                Table("corral_trial", MetaData(), Column("one", String)).create(connection)
                if anew and connection.exec_driver_sql(_OWNS_SCHEMA).scalar():
                    names = []  # a restore only drops them, which the schema's owner may too
                for name in names:  # only its owner may, and unlike a change to the table it holds no server up
                    connection.exec_driver_sql(f"COMMENT ON TABLE {name} IS NULL")
        trial.rollback()


def own_revision(connection: Connection, name: str) -> str | None:
    """As `revision_of`, but another program's is refused."""
    if (current := revision_of(connection)) is not None and not _is_revision(current):
        raise Refusal(f"{name}: another program keeps its tables here. Give Corral a database of its own.")
    return current


def is_known(revision: str) -> bool:
    return _is_revision(revision) and "0001" <= revision <= HEAD


def require_known(revision: str, name: str) -> None:
    if not is_known(revision):
        raise Refusal(f"{name}: a newer Corral wrote this database (version {revision}). Upgrade Corral to open it.")


def forget_revision(connection: Connection) -> None:
    _version.drop(connection)


def _is_revision(text: str) -> bool:
    return text.isdigit() and len(text) == len(HEAD)


def revision_of(connection: Connection) -> str | None:
    """None where Corral has no tables yet."""
    return connection.scalar(select(_version.c.version_num)) if inspect(connection).has_table(_version.name) else None


def migrate(connection: Connection, revision: str = HEAD) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "corral.store:migrations")
    command.upgrade(config, revision)


def _create(connection: Connection) -> None:
    metadata.create_all(connection, checkfirst=False)
    _version.create(connection, checkfirst=True)
    connection.execute(_version.insert().values(version_num=HEAD))
    connection.execute(server.insert().values(installation=uuid.uuid4().hex, epoch=0, last_job=0, last_serial=0))
