"""The two ways to reach a server: the personal server's socket, and a URL."""

import os
import socket
import time

from corral.client.errors import Refused, Unreachable
from corral.wire.home import INSIDE_JOB, Home

FOREGROUND_GRACE = 5.0  # for whoever runs `corral serve` to start it again, before a personal server takes its place


class Personal:
    prefix = ""

    def __init__(self, home: Home, autostart: bool) -> None:
        self.home, self.headers = home, {"Host": "localhost"}
        self.variables = {"CORRAL_URL": "", "CORRAL_HOME": home.path}  # lead another process to the same server
        self._autostart = autostart

    def __str__(self) -> str:
        return f"the server in {self.home.path}"

    def connect(self, lost_at: float | None) -> socket.socket:
        """`lost_at` is when a call in progress lost its server. An `OSError` means: try again."""
        try:
            link = self.home.open_socket()
        except (FileNotFoundError, ConnectionRefusedError):
            if not self._autostart:
                raise Unreachable(f"No server is running in {self.home.path}.") from None
            if not self._may_start(lost_at):
                raise
            from corral.client import personal

            personal.start(self.home)
            link = self.home.open_socket()
        except OSError as error:
            raise Unreachable(f"{self.home.path} cannot be used as CORRAL_HOME: {error.strerror}.") from None
        return link

    def expects_return(self) -> bool:
        return True

    def _may_start(self, lost_at: float | None) -> bool:
        if os.environ.get(INSIDE_JOB) == self.home.path:
            return False  # the server would be part of this job's process tree, and end with it
        if lost_at is None:
            return True
        if not os.path.isdir(self.home.path):
            raise Unreachable(f"{self.home.path} has been removed, and the server with it.")
        from corral.client import personal

        killed = os.path.exists(self.home.socket)  # one that was stopped on purpose stays stopped
        return killed and (not personal.ran_in_foreground(self.home) or time.monotonic() > lost_at + FOREGROUND_GRACE)


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        from urllib.parse import urlsplit

        try:
            parts = urlsplit(url.strip())
            self._address = (parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme])
            if parts.scheme not in ("http", "https") or not parts.hostname or not url.isascii() or " " in url.strip():
                raise ValueError
        except (ValueError, KeyError):
            raise Refused(f"{url!r} is not a server's URL. Write it like http://127.0.0.1:8080.") from None
        self.prefix, self.headers = parts.path.rstrip("/"), {"Host": parts.netloc.rpartition("@")[2]}
        self._url, self._tls, self._reached = f"{parts.scheme}://{self.headers['Host']}", parts.scheme == "https", False
        self.variables = {"CORRAL_URL": self._url + self.prefix}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise Refused("The token holds characters that no token has. Copy it again.")
            self.headers["Authorization"] = f"Bearer {token}"

    def __str__(self) -> str:
        return f"the server at {self._url}"

    def connect(self, lost_at: float | None) -> socket.socket:
        link = socket.create_connection(self._address, timeout=10)
        if self._tls:
            import ssl

            link = ssl.create_default_context().wrap_socket(link, server_hostname=self._address[0])
        self._reached = True
        return link

    def expects_return(self) -> bool:
        """A URL that has never answered is more likely wrong than down."""
        return self._reached
