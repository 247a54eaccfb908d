"""The client's calls for signing in, and for SSH keys. What they need is loaded on first use."""

from __future__ import annotations

import os

from corral.client.connection import Connection
from corral.client.endpoints import Named, Remote
from corral.client.errors import NotFound, Refused, Unauthorized
from corral.client.http import quote, segment
from corral.wire.home import Home
from corral.wire.people import Token
from corral.wire.sign_in import BrowserCode, SshKey, SshPort, WaysIn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Self

    from corral.client.clusters import Cluster


class SignInCalls:
    """Part of `Client`. A sign-in returns a token for a new `Client`, and `label` tells it from the user's others."""

    _connection: Connection

    @classmethod
    def of_cluster(cls, cluster: Cluster, on_outage: Callable[[str], None] | None = None) -> Self:
        """For one that need not be stored yet. Nothing is taken from the environment."""
        client = cls.__new__(cls)
        client._connection = Connection(Named(cluster, Home(), None), on_outage)
        return client

    def ways_in(self) -> WaysIn:
        try:
            answer = self._connection.call("GET", "/login")
        except (Unauthorized, NotFound):  # as under a wrong path
            answer = None
        if not isinstance(answer, dict) or "sso" not in answer:
            raise self._connection.stranger("no way to sign in")
        return WaysIn.from_json(answer)

    def sign_in(self, user: str, password: str, label: str = "") -> Token:
        body = {"user": user, "password": password, "label": label}
        return Token.from_json(self._connection.call("POST", "/login", body))

    def sign_on(self, visit: Callable[[str], str], label: str = "") -> Token:
        """Single sign-on. `visit` gets a link for a browser, and returns the code that the browser shows in the end."""
        import hashlib

        if not (start := self.ways_in().sso):
            raise Refused("The server has no single sign-on. Sign in with --user NAME, or with --token-stdin.")
        verifier = os.urandom(32).hex()
        code = visit(f"{start}?challenge={hashlib.sha256(verifier.encode()).hexdigest()}")
        body = {"code": code, "verifier": verifier, "label": label}
        return Token.from_json(self._connection.call("POST", "/login/sso", body))

    def sign_out(self) -> Token:
        """Revoke this client's token."""
        return Token.from_json(self._connection.call("POST", "/logout"))

    def browser_link(self, page: str = "/") -> str:
        """It signs one browser in as this client's user, within a few minutes, and leads to that page of the portal."""
        try:
            given = BrowserCode.from_json(self._connection.call("POST", "/browser-codes"))
        except NotFound:
            raise Refused(f"There is no portal on {self._connection.endpoint}, which runs an older Corral.") from None
        return f"{self._portal(given.portal)}/sign-in?next={quote(page)}#code={given.code}"

    def job_link(self, portal: str, ref: str) -> str:
        """The page of a job. `portal` is what its submit has answered."""
        return f"{self._portal(portal)}/jobs/{quote(ref)}"

    def _portal(self, stated: str) -> str:
        """The URL by which this client has come works from here, also through a tunnel."""
        return endpoint.url if isinstance(endpoint := self._connection.endpoint, Remote) else stated

    def link_user(self, name: str, subject: str) -> None:
        """For admins: let the provider's user with this `sub` claim sign in as `name`. An empty one unlinks."""
        self._connection.call("PUT", f"/users/{segment(name, 'a user')}/identity", {"subject": subject})

    def ssh_keys(self, user: str | None = None) -> list[SshKey]:
        return list(map(SshKey.from_json, self._connection.call("GET", _keys(user))))

    def add_ssh_keys(self, text: str, user: str | None = None) -> list[SshKey]:
        """`text` is that of a `.pub` file, or several such lines. All are added or none."""
        if "PRIVATE KEY" in text or "PuTTY-User-Key-File" in text:
            raise Refused("That is a PRIVATE key, so it was not sent. Never share it. Give the file that ends in .pub.")
        return list(map(SshKey.from_json, self._connection.call("POST", _keys(user), {"text": text})))

    def remove_ssh_key(self, key: str, user: str | None = None) -> SshKey:
        """By its fingerprint, the start of that, or its comment."""
        return SshKey.from_json(self._connection.call("DELETE", f"{_keys(user)}&key={quote(key)}"))

    def ssh_port(self) -> SshPort:
        """`NotFound` if the server has none."""
        return SshPort.from_json(self._connection.call("GET", "/ssh-port"))


def _keys(user: str | None) -> str:
    return "/ssh-keys?" + ("" if user is None else f"user={quote(user)}")
