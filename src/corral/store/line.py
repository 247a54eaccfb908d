"""The writer's own connection. Each commit checks that this server is the latest, and its outcome is never guessed."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar, TypeVarTuple

from sqlalchemy import Delete, Engine, Insert, PoolProxiedConnection, Table, UpdateBase, bindparam, select
from sqlalchemy.exc import DBAPIError

from corral.model.errors import StorageFailure
from corral.store.database import NOT_ALLOWED, Unreachable, in_words, name_of
from corral.store.dialects import is_postgresql
from corral.store.edits import Edit
from corral.store.tables import server

PATIENCE = 60.0  # seconds of asking whether a commit was made, when the database went away before it answered

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
Rows = Sequence[Mapping[str, object]]
_FENCE = server.update().where(server.c.epoch == bindparam("own_epoch"), server.c.commits == bindparam("own_commits"))
_STANDING = select(server.c.epoch, server.c.commits)


class Superseded(Exception):
    """Another server has opened the database since this one did, or it has gone back to an earlier state."""


class InDoubt(Exception):
    """A commit may or may not have been made, or cannot be acted on. Only a server that starts anew can go on."""


def patiently(read: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """For what must follow a commit, and so cannot be given up."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return read(*arguments)
        except Unreachable as error:
            if time.monotonic() > deadline:
                raise InDoubt(*error.args) from error
            time.sleep(0.2)


@cache
def delete_by(table: Table, *columns: str) -> Delete:
    return table.delete().where(*(table.c[name] == bindparam(name) for name in columns))


@cache
def insert_into(table: Table) -> Insert:
    return table.insert()


class Line:
    def __init__(self, engine: Engine) -> None:
        """Take over: from here on, no earlier server can commit."""
        self._engine = engine
        try:
            with engine.begin() as connection:
                connection.execute(server.update().values(epoch=server.c.epoch + 1))
                self.server = connection.execute(select(server)).one()
        except DBAPIError as error:
            raise self._failure(error.orig) from error
        self._commits: int = self.server.commits
        self._compiled: dict[tuple[object, ...], str] = {}
        self._connection: PoolProxiedConnection | None = None

    def commit(
        self, counters: Mapping[str, int], statements: Sequence[tuple[UpdateBase, Rows]], edits: Sequence[Edit]
    ) -> None:
        """A `StorageFailure` means that nothing was saved."""
        fence = {**counters, "own_epoch": self.server.epoch, "own_commits": self._commits, "commits": self._commits + 1}
        doubted_at: float | None = None
        while True:
            was_open, is_sent = self._connection is not None, False
            try:
                connection = self._begin()
                if self._run(_FENCE, [fence]) == 1:
                    doubted_at = None
                    self._write(statements, edits)
                    is_sent = True
                    connection.commit()
                else:
                    self._check_made(doubted_at is not None)
                self._commits += 1
                return
            except (self._engine.dialect.loaded_dbapi.Error, Unreachable) as error:
                is_cut = self._roll_back()
                if is_cut and is_sent:
                    doubted_at = time.monotonic()
                elif doubted_at is not None:
                    if time.monotonic() > doubted_at + PATIENCE:
                        raise InDoubt(f"{name_of(self._engine)} went away during a commit, and is not back.") from error
                    time.sleep(0.2)
                elif not (is_cut and was_open):  # one that a restart of the database has cut is simply made again
                    raise self._failure(error, is_cut) from error
            except BaseException:
                self._roll_back()
                raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _begin(self) -> PoolProxiedConnection:
        if self._connection is None:
            self._connection = self._engine.raw_connection()
            self._cursor = self._connection.cursor()
        if not is_postgresql(self._engine):  # psycopg begins by itself
            self._cursor.execute("BEGIN")
        return self._connection

    def _write(self, statements: Sequence[tuple[UpdateBase, Rows]], edits: Sequence[Edit]) -> None:
        for statement, rows in statements:
            self._run(statement, rows)
        for edit in edits:
            found = self._run(delete_by(edit.table, *edit.key), [edit.key])
            if edit.values and (found or not edit.only_replaces):
                self._run(insert_into(edit.table), [{**edit.key, **edit.values}])

    def _check_made(self, is_possible: bool) -> None:
        """The counters are not as this server left them: only its own unanswered commit may have moved them."""
        self._cursor.execute(str(_STANDING.compile(self._engine)))
        if tuple(self._cursor.fetchone() or ()) != (self.server.epoch, self._commits + 1) or not is_possible:
            raise Superseded
        self._roll_back()

    def _roll_back(self) -> bool:
        """Returns whether there is no connection any more."""
        if self._connection:
            with suppress(self._engine.dialect.loaded_dbapi.Error):
                self._connection.rollback()
                return False
            self._connection.invalidate()
            self._connection = None
        return True

    def _run(self, statement: UpdateBase, rows: Rows) -> int:
        """SQLAlchemy writes the SQL, and the driver runs it: the way between them takes half of a small commit."""
        if (sql := self._compiled.get(key := (statement, *rows[0]))) is None:
            columns = [name for name in rows[0] if name in statement.table.c]
            sql = self._compiled[key] = str(statement.compile(self._engine, column_keys=columns))
        if len(rows) == 1:
            self._cursor.execute(sql, rows[0])
        else:
            self._cursor.executemany(sql, rows)
        return self._cursor.rowcount

    def _failure(self, error: BaseException | None, is_cut: bool = False) -> StorageFailure:
        advice = "Try again once it is back." if is_cut else "If the disk is full, free some space and try again."
        if getattr(error, "sqlstate", None) in NOT_ALLOWED:
            advice = "Its admin must let Corral write again."
        return StorageFailure(
            f"Cannot write to {name_of(self._engine)}: {in_words(error)}. Nothing was saved. {advice}"
        )
