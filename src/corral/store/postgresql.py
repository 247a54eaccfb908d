"""Connections to a PostgreSQL server."""

from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Engine, create_engine

from corral.model.errors import Refusal

# Unless the URL says otherwise, a server that has gone silent is given up within seconds.
_USUAL = {
    "application_name": "corral",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
    "target_session_attrs": "read-write",
}
_SESSION = """
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
SET standard_conforming_strings = on; SET jit = off
"""


class _WithoutNul(StrDumperUnknown):
    """PostgreSQL's text cannot hold NUL. No stored name has one, but what somebody looks for may."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\ufffd"))


def options_of(url: str) -> dict[str, Any]:
    """libpq reads the URL, so several hosts, sslmode, PGPASSWORD and ~/.pgpass work as they do for psql."""
    try:
        stated = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except psycopg.Error:  # its message may quote the password
        raise Refusal(
            "database: PostgreSQL cannot read this URL. Write it like postgresql://corral:PASSWORD@host:5432/corral, "
            "with %25 for a % in the password, %40 for @ and %2F for /, and only libpq's own options after a ?."
        ) from None
    return _USUAL | stated | {"client_encoding": "UTF8"}


def engine_for(url: str, only_reads: bool = False) -> Engine:
    options = options_of(url)

    def connect() -> psycopg.Connection[Any]:
        try:
            connection = psycopg.connect(**options)
        except psycopg.OperationalError as error:
            if not (only_reads and "read-only" in str(error)):
                raise
            anyhow: dict[str, Any] = {"target_session_attrs": "primary"}  # a replica may lag
            connection = psycopg.connect(**options | anyhow)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise psycopg.OperationalError(f"its encoding is {encoding}. Make one with: createdb -E UTF8 -T template0")
        connection.adapters.register_dumper(str, _WithoutNul)
        connection.execute(_SESSION)
        connection.commit()
        return connection

    where = ":".join(filter(None, map(options.get, ("host", "port"))))
    shown = URL.create(
        "postgresql+psycopg", database=f"{options.get('dbname', '')} on {where or 'this machine'}".strip()
    )
    return create_engine(shown, creator=connect, pool_size=8, max_overflow=-1, pool_pre_ping=True, hide_parameters=True)
