"""The server's TCP socket."""

import socket
from contextlib import suppress
from pathlib import Path

from corral.app.settings_file import SettingsFile
from corral.model.errors import Refusal
from corral.wire.home import Home


def listen(home: Home, settings: SettingsFile) -> tuple[socket.socket, str]:
    """The socket, and the server's URL."""
    host, port = settings.settings.listen
    shown = f"[{host}]" if ":" in host else host
    try:
        tcp = _bind(host, port) if port else _bind_as_last_time(host, Path(home.last_port))
    except OSError as error:
        why = str(error.strerror).partition(" (while")[0]
        raise Refusal(f"{settings.path}: cannot listen on {shown}:{port}: {why}. Port 0 takes a free one.") from None
    return tcp, settings.settings.url or f"http{'s' * bool(settings.settings.tls)}://{shown}:{tcp.getsockname()[1]}"


def _bind_as_last_time(host: str, note: Path) -> socket.socket:
    """So that links and open pages outlast a restart. If that port is taken, any will do."""
    with suppress(OSError, ValueError):
        if 0 < (last := int(note.read_text())) < 2**16:
            return _bind(host, last)
    tcp = _bind(host, 0)
    with suppress(OSError):  # a full disk must not keep the server from starting
        note.write_text(f"{tcp.getsockname()[1]}\n")
    return tcp


def _bind(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
