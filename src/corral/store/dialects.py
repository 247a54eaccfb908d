"""What SQLite and PostgreSQL spell differently."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Integer,
    Select,
    Text,
    func,
    literal_column,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import Boolean, NullType

# PostgreSQL parses no JSON that holds NUL or half a surrogate pair anywhere, so those are taken out first.
_UNFIT = r"'(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\u(?:0000|d[89a-f]..)'"


class _Either(FunctionElement[Any]):
    """The first argument on SQLite, and the second on PostgreSQL."""

    inherit_cache = True


@compiles(_Either)
def _one_of(element: _Either, compiler: SQLCompiler, **options: Any) -> str:
    return f"({compiler.process(list(element.clauses)[compiler.dialect.name == 'postgresql'], **options)})"


def either(sqlite: ColumnElement[Any], postgresql: ColumnElement[Any]) -> ColumnElement[Any]:
    chosen = _Either(sqlite, postgresql)
    chosen.type = NullType() if isinstance(postgresql.type, Boolean) else postgresql.type  # SQLite would get "= 1"
    return chosen


def is_postgresql(engine: Engine | Connection) -> bool:
    return engine.dialect.name == "postgresql"


@contextmanager
def snapshot(engine: Engine) -> Iterator[Connection]:
    """Its queries all see the same commit."""
    with engine.connect() as connection:
        yield connection.execution_options(isolation_level="REPEATABLE READ") if is_postgresql(engine) else connection


def lift_time_limits(connection: Connection) -> None:
    """For the rest of a transaction that handles whole tables. A site may have set them with short queries in mind."""
    if is_postgresql(connection):
        connection.exec_driver_sql(
            "SELECT set_config(name, '0', true) FROM pg_settings "
            "WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')"
        )


def prepared(engine: Engine, query: Select[*tuple[Any, ...]]) -> Callable[[Mapping[str, object]], Sequence[Any]]:
    """For a query that is asked very often. On SQLite, SQLAlchemy's own work would take most of its time."""
    sql = str(query.compile(engine))

    def run(values: Mapping[str, object]) -> Sequence[Any]:
        if is_postgresql(engine):  # whose outages SQLAlchemy tells of
            with engine.connect() as connection:
                return connection.execute(query, values).all()
        with closing(engine.raw_connection()) as own:
            (cursor := own.cursor()).execute(sql, values)
            return cursor.fetchall()

    return run


def least(*values: object) -> ColumnElement[Any]:
    return either(func.min(*values), func.least(*values, type_=Double))


def greatest(*values: object) -> ColumnElement[Any]:
    return either(func.max(*values), func.greatest(*values, type_=Double))


def has_part(column: ColumnElement[str], part: str) -> ColumnElement[bool]:
    """In either case of an ASCII letter."""
    return either(column.contains(part, autoescape=True), column.icontains(part, autoescape=True))


def json_text(column: ColumnElement[str], path: str) -> ColumnElement[Any]:
    """`path` is the code's own, as in `exit.at`, and never a user's."""
    return either(_extracted(column, path), _member(column, path, "#>>"))


def json_number(column: ColumnElement[str], path: str) -> ColumnElement[Any]:
    return either(_extracted(column, path), _member(column, path, "#>>").cast(Double))


def json_flag(column: ColumnElement[str], path: str) -> ColumnElement[bool]:
    """False where it is missing."""
    stated = either(_extracted(column, path) == text("1"), _member(column, path, "#>>") == text("'true'"))
    return stated.is_(True)


def json_length(column: ColumnElement[str], path: str) -> ColumnElement[Any]:
    own = func.json_array_length(column, text(f"'$.{path}'"), type_=Integer)
    return either(own, func.json_array_length(_member(column, path, "#>"), type_=Integer))


def json_items(column: ColumnElement[str], path: str, engine: Engine | Connection) -> ColumnElement[str]:
    """The column of a table that has each item of an array as JSON."""
    if is_postgresql(engine):
        return func.json_array_elements_text(_member(column, path, "#>")).table_valued("value").c.value
    return func.json_each(column, text(f"'$.{path}'")).table_valued("value").c.value


def _extracted(column: ColumnElement[str], path: str) -> ColumnElement[Any]:
    return func.json_extract(column, text(f"'$.{path}'"))


def _member(column: ColumnElement[str], path: str, operator: str) -> ColumnElement[Any]:
    fit = func.regexp_replace(column, literal_column(_UNFIT), literal_column(r"'\1'"), literal_column("'g'"))
    return fit.cast(JSON).op(operator, return_type=Text)(literal_column(f"'{{{path.replace('.', ',')}}}'"))
