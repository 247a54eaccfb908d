"""Ways to reach a server: the personal server's socket, and a URL, which may be that of a named cluster."""

from __future__ import annotations

import os
import socket
import time

from corral.client.errors import Refused, Unreachable
from corral.wire.home import INSIDE_JOB, Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.client.clusters import Cluster

_PORTS = {"http": 80, "https": 443}
_SELECTORS = ("CORRAL_URL", "CORRAL_TOKEN", "CORRAL_CLUSTER", "CORRAL_HOME")  # they would lead a job from its server
TAKEOVER = 20.0  # how long a new command waits for a standby
FOREGROUND_GRACE = 5.0  # for whoever runs `corral serve` to start it again, before a personal server takes its place


class Personal:
    prefix = ""

    def __init__(self, home: Home, autostart: bool) -> None:
        self.home, self.headers = home, {"Host": "localhost"}
        self.variables = {"CORRAL_URL": "", "CORRAL_HOME": home.path}  # lead another process to the same server
        self._autostart, self._reached = autostart, False

    def __str__(self) -> str:
        return f"the server in {self.home.path}"

    def connect(self, lost_at: float | None) -> socket.socket:
        """`lost_at` is when a call in progress lost its server. An `OSError` means: try again."""
        try:
            link = self.home.open_socket()
        except (FileNotFoundError, ConnectionRefusedError):
            if host := self.home.leader():
                raise self._without_leader(host, lost_at) from None
            if not self._autostart:
                raise Unreachable(f"No server is running in {self.home.path}.") from None
            if not self._may_start(lost_at):
                raise
            from corral.client import personal

            personal.start(self.home)
            link = self.home.open_socket()
        except OSError as error:
            raise Unreachable(f"{self.home.path} cannot be used as CORRAL_HOME: {error.strerror}.") from None
        self._reached = True
        return link

    def expects_return(self) -> bool:
        return True

    def _without_leader(self, host: str, lost_at: float | None) -> Exception:
        """With failover, commands start no server, and wait for a standby to take over."""
        here = host == os.uname().nodename
        if self._autostart and (lost_at is None or time.monotonic() < lost_at + TAKEOVER or (here and self._reached)):
            return ConnectionError("no server has taken over")
        if here:
            return Unreachable(
                f"No server leads in {self.home.path}. Servers that stand by lead once PostgreSQL answers.\n"
                "If none runs, start each with: corral serve\n"
                "If failover is now off: corral server start"
            )
        return Unreachable(f"The last to lead {self.home.path} is the server on {host}. Go there, or use: corral login")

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


def plain_url(url: str) -> str:
    """One spelling for each server, so that a token is matched to its own."""
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(text := url.strip())
        host, usual = parts.hostname or "", _PORTS[parts.scheme]
        if not (text.isascii() and text.isprintable()) or " " in text or len(text) > 1000 or parts.port == 0:
            raise ValueError
        if not all(0 < len(label) < 64 for label in host.removesuffix(".").split(".")):
            raise ValueError
    except (ValueError, KeyError):
        raise Refused(f"{url[:200]!r} is not a server's URL. Write it like http://127.0.0.1:8080.") from None
    port = "" if parts.port in (None, usual) else f":{parts.port}"
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{parts.path.rstrip('/')}"


class Remote:
    def __init__(self, url: str, token: str | None, ca: str | None = None) -> None:
        from urllib.parse import urlsplit

        self.url = plain_url(url)
        parts = urlsplit(self.url)
        self._address = (parts.hostname or "", parts.port or _PORTS[parts.scheme])
        self.prefix, self.headers = parts.path, {"Host": parts.netloc}
        self.variables = {"CORRAL_URL": self.url}
        self.encrypted, self._ca, self._reached = parts.scheme == "https", ca, False
        self.answered = False  # in HTTP, which the connection tells
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()) or len(token) > 4096:
                raise Refused("The token holds characters that no token has. Copy it again.")
            self.headers["Authorization"] = f"Bearer {token}"

    def __str__(self) -> str:
        return f"the server at {self.url}"

    @property
    def is_loopback(self) -> bool:
        host = self._address[0]
        return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdigit())

    def connect(self, lost_at: float | None) -> socket.socket:
        if lost_at and self._reached and not (self.encrypted or self.answered):
            from corral.client import trust

            trust.refuse_if_encrypted(self._address, self.url)
        try:
            link = socket.create_connection(self._address, timeout=10)
        except TimeoutError:  # which an outage would take for the long silence of a server that was reached
            raise ConnectionError("timed out") from None
        if self.encrypted:
            from corral.client import trust

            link = trust.secure(link, self._address[0], self.url, self._ca)
        self._reached = True
        return link

    def expects_return(self) -> bool:
        """A URL that has never answered is more likely wrong than down."""
        return self._reached


class Named(Remote):
    """A cluster from the user's list. `token` is used in place of the stored one."""

    def __init__(self, cluster: Cluster, home: Home, token: str | None) -> None:
        super().__init__(cluster.url, token or cluster.token, cluster.ca)
        self.name, self._fails_over = cluster.name, bool(cluster.failover)
        self.variables |= {"CORRAL_HOME": home.path, "CORRAL_CLUSTER": cluster.name}
        if not token:
            self.variables["CORRAL_TOKEN"] = ""  # one that the other process has is for another server
        # Loopback alone proves nothing: it may be a tunnel.
        here = self.is_loopback and cluster.host == os.uname().nodename.partition(".")[0]
        self._shares_files = here if cluster.shares_files is None else cluster.shares_files

    def expects_return(self) -> bool:
        """During a takeover, nothing may listen at its address."""
        return self._fails_over or super().expects_return()

    def passed_on(self, environment: dict[str, str], terminal: bool) -> dict[str, str]:
        """What a job may inherit. A laptop's variables hold its secrets, and paths that mean nothing elsewhere."""
        kept = {name: value for name, value in environment.items() if name not in _SELECTORS}
        if self._shares_files:
            return kept
        own = {_spelled(name): _spelled(value) for name, value in os.environb.items()}
        return {name: value for name, value in kept.items() if own.get(name) != value or (terminal and name == "TERM")}


def _spelled(text: bytes) -> str:
    """As a submit does, whatever this process's locale."""
    return text.decode(errors="surrogateescape")
