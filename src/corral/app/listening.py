"""The server's TCP socket."""

import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from ssl import SSLContext
from typing import Any

from corral.app.settings_file import SettingsFile
from corral.app.tls import context_for
from corral.config.schema import parse_address
from corral.model.errors import Refusal
from corral.wire.addresses import cannot_listen, listening_on, written
from corral.wire.home import Home

# uvicorn's options for whatever answers there. Proxies and the log are Corral's own business.
BARE_HTTP: dict[str, Any] = {
    "lifespan": "off",
    "interface": "asgi3",
    "proxy_headers": False,
    "server_header": False,
    "access_log": False,
    "log_config": None,
}


@dataclass(frozen=True, slots=True)
class Port:
    tcp: socket.socket
    tls: SSLContext | None
    url: str  # the server's


def listen(home: Home, settings: SettingsFile, address: str | None = None) -> Port:
    """`address` is from the command line, and beats the file's."""
    tls = context_for(settings.settings.tls) if settings.settings.tls else None
    try:
        host, port = settings.settings.listen if address is None else parse_address(address)
    except Refusal as refusal:
        raise Refusal(f"--listen: {refusal}") from None
    try:
        tcp = listening_on(host, port) if port else _bind_as_last_time(host, Path(home.last_port))
    except OSError as error:
        fault = cannot_listen(host, port, error)
        if settings.settings.failover and not address:
            advice = "Each server of one machine needs its own: corral serve --listen HOST:PORT"
            fault = cannot_listen(host, port, error, advice)
        raise Refusal(f"{'--listen' if address else settings.path}: {fault}") from None
    return Port(tcp, tls, settings.settings.url or f"http{'s' * bool(tls)}://{written(host, tcp.getsockname()[1])}")


def _bind_as_last_time(host: str, note: Path) -> socket.socket:
    """So that links and open pages outlast a restart. If that port is taken, any will do."""
    with suppress(OSError, ValueError):
        if 0 < (last := int(note.read_text())) < 2**16:
            return listening_on(host, last)
    tcp = listening_on(host, 0)
    with suppress(OSError):  # a full disk must not keep the server from starting
        note.write_text(f"{tcp.getsockname()[1]}\n")
    return tcp
