"""What proves to the API server who calls. It is renewed when it expires, is turned down, or changes on disk."""

import asyncio
import math
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from corral.backends.kubernetes.link.failures import Lost
from corral.backends.kubernetes.link.kubeconfig import Choice, beside, choose, read_text
from corral.backends.kubernetes.link.openid import OpenId, basic
from corral.backends.kubernetes.link.plugins import Grant, Plugin
from corral.backends.kubernetes.link.routes import Route, pem, tls_context
from corral.config.kubernetes import KubernetesSection, parse_namespace
from corral.model.errors import Refusal, quoted

REREAD = 60.0  # a pod's token is replaced on disk well before it expires
PATIENCE = 10.0  # before a caller hears that a plugin is still at it
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 30.0  # between renewals that do not help
LONGEST_ABSENCE = 900.0  # between runs of a plugin that nobody answers
TURNED_DOWN = "it does not accept the credentials, which may have expired"


@dataclass(frozen=True, slots=True)
class Proof:
    route: Route
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    tls: ssl.SSLContext


@dataclass(frozen=True, slots=True)
class _Reading:
    """What is on disk."""

    choice: Choice
    route: Route
    stored: Grant
    source: Plugin | OpenId | None


class Credentials:
    def __init__(self, settings: KubernetesSection, folder: str) -> None:
        """Raises `Refusal`."""
        self._kubeconfig, self._folder, self._context = settings.kubeconfig, folder, settings.context
        self._reading = self._read()
        choice, self.server = self._reading.choice, self._reading.route.server
        self._context = choice.context  # so that `kubectl config use-context` moves no running server
        try:
            self.namespace = settings.namespace or parse_namespace(choice.namespace)
        except Refusal as refusal:
            raise Refusal(f"{choice.cluster_file}: {refusal}") from None
        self._proof: Proof | None = None  # None: there is none that could work
        self._grant: Grant | None = None  # from the source
        self._renewal: asyncio.Task[None] | None = None
        self._failure = ""
        self._due, self._pause = 0.0, SHORTEST_PAUSE  # by the wall clock, which goes on while a laptop sleeps
        self._renewed_at = self._wasted = 0.0

    async def proof(self) -> Proof:
        """Raises `Lost`."""
        if self._grant and self._grant.expires <= time.time():
            self._drop()
        if not self._renewal and not self._renewed_at <= time.time() < self._due:
            self._renewal = asyncio.create_task(self._renew())
        if not self._proof and (renewal := self._renewal):
            await asyncio.wait([renewal], timeout=PATIENCE)
            if not renewal.done() and (source := self._reading.source):
                raise Lost(_phrase(f"{source.name} has not answered yet, and may wait for a sign-in.{source.said()}"))
        if not self._proof:
            raise Lost(self._failure or TURNED_DOWN)
        return self._proof

    def doubt(self, proof: Proof) -> None:
        """The server has turned it down."""
        if proof is self._proof:
            self._drop()

    def trust(self) -> None:
        """The server has taken one."""
        self._pause, self._wasted = SHORTEST_PAUSE, 0.0

    async def close(self) -> None:
        if renewal := self._renewal:
            renewal.cancel()
            with suppress(asyncio.CancelledError):
                await renewal

    def _drop(self) -> None:
        self._proof = self._grant = None
        self._due = self._renewed_at + (self._pause if self._pause > 2 * SHORTEST_PAUSE else 0)  # the first is at once

    async def _renew(self) -> None:
        began = time.monotonic()
        try:
            await self._reread()
            reading = self._reading
            if reading.source and not self._grant:
                grant = await reading.source.run()
                self._grant = (
                    grant if grant.expires > time.time() else replace(grant, expires=math.inf)
                )  # a wrong clock
            proof = await asyncio.to_thread(_proof, reading, self._grant)
            self._proof, self._failure, wait = self._proof if proof == self._proof else proof, "", REREAD
        except Refusal as refusal:
            self._failure, self._grant = _phrase(str(refusal)), None
            # Each run that waits in vain for a sign-in leaves a page open in the user's browser.
            self._wasted += spent if (spent := time.monotonic() - began) > PATIENCE else 0
            wait = min(max(self._pause, self._wasted), LONGEST_ABSENCE)
        finally:
            self._renewal = None
        longest = LONGEST_PAUSE if self._reading.source else 2.0  # a look at a file costs nothing
        self._renewed_at, self._pause = time.time(), min(self._pause * 2, longest)
        self._due = self._renewed_at + wait

    async def _reread(self) -> None:
        """A file that is gone or broken for now takes away nothing that still works."""
        try:
            reading = await asyncio.to_thread(self._read)
            if reading.route.server != self.server:
                advice = "To follow it: corral server restart"
                raise Refusal(f"The kubeconfig now names the server {reading.route.server}. {advice}")
        except Refusal:
            if self._proof or self._reading.source:
                return
            raise
        if reading.choice.user == self._reading.choice.user and reading.route == self._reading.route:
            reading = replace(reading, source=self._reading.source)
        else:
            self._grant = None
        self._reading = reading

    def _read(self) -> _Reading:
        choice = choose(self._kubeconfig, self._context, self._folder)
        route, user, file = Route.of(choice), choice.user, choice.user_file
        certificate = pem(file, "client-certificate", user.client_certificate, user.client_certificate_data)
        key = pem(file, "client-key", user.client_key, user.client_key_data)
        token = read_text(beside(file, user.token_file)) if user.token_file else user.token
        source: Plugin | OpenId | None = None
        if provider := user.auth_provider:
            if provider.name != "oidc":
                advice = "Get a kubeconfig that has a credential plugin, as kubectl also needs."
                raise Refusal(f"{file}: Kubernetes has retired the auth-provider {quoted(provider.name)}. {advice}")
            source = OpenId(provider.config, choice)
        elif user.exec and not (token or certificate or user.username):
            source = Plugin(user.exec, choice, route)
        reading = _Reading(choice, route, Grant(token.strip(), certificate, key), None if route.is_plain else source)
        _proof(reading, None)
        return reading


def _proof(reading: _Reading, grant: Grant | None) -> Proof:
    route, user, stored = reading.route, reading.choice.user, reading.stored
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    if not route.is_plain:  # kubectl sends no secret in the clear either
        if token := (grant or stored).token:
            headers.append(("Authorization", f"Bearer {token}"))
        elif user.username:
            headers.append(("Authorization", basic(user.username, user.password)))
    file, identity = reading.choice.user_file or reading.choice.cluster_file, grant if grant and grant.key else stored
    if not all(value.isprintable() for _, value in headers):
        raise Refusal(f"{file}: The user's token or name has a line break or a control character in it.")
    try:
        tls = tls_context(route.authority, route.verified, identity.certificate, identity.key)
    except Refusal as refusal:
        raise Refusal(f"{file}: {refusal}") from None
    return Proof(route, tuple((name, value) for name, value in headers if value), tls)


def _phrase(sentences: str) -> str:
    return (sentences[0].lower() + sentences[1:]).rstrip(".")
