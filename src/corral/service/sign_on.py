"""Single sign-on by OpenID Connect: a browser's trip to the provider, and the code that passes it to a terminal."""

import asyncio
import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from corral.config.oidc import OidcSection
from corral.model.errors import NotFound, Refusal, TooOften, Unauthorized, quoted
from corral.model.people import Token, User
from corral.service.callers import Caller
from corral.service.claims import read_claims
from corral.service.credentials import CredentialService
from corral.service.identities import Identities

if TYPE_CHECKING:
    from corral.service.provider import Provider

T = TypeVar("T")

TRIP, CODE_LIFE = 15 * 60, 5 * 60  # seconds
MAX_WAITING, MAX_CODES = 32, 10  # calls to the provider; codes of one user
MAX_PAGE = 1500  # bytes
_LETTERS = "23456789ABCDEFGHJKMNPQRSTVWXYZ"  # none that looks like another
_AGAIN = "Start again, in the portal or with: corral login"


@dataclass(frozen=True, slots=True)
class Departure:
    """The browser goes to `link`, and keeps `ticket` until it comes back with `state`. The server keeps nothing."""

    link: str
    state: str
    ticket: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Arrival:
    user: str
    errand: str  # a terminal's challenge, or the portal's page that was wanted

    @property
    def is_for_portal(self) -> bool:
        return self.errand.startswith("/")


@dataclass(slots=True)
class _Handover:
    user: str
    challenge: str
    expires_at: float
    session: tuple[Token, str] | None = field(default=None, repr=False)  # for a call that is repeated


class SignOnService:
    def __init__(self, settings: OidcSection | None, credentials: CredentialService) -> None:
        self.settings, self.credentials = settings, credentials
        self._key, self._threads, self._waiting = secrets.token_bytes(32), ThreadPoolExecutor(4, "sign-on"), 0
        self._provider: Provider | None = None
        self._handovers: dict[str, _Handover] = {}

    async def depart(self, callback: str, errand: str) -> Departure:
        """`callback` is the URL that the provider knows for this server."""
        ticket = f"{int(time.time()) + TRIP}.{secrets.token_hex(16)}.{errand.encode().hex()}"
        state, nonce, verifier = self._derive(ticket)
        link = await self._ask(lambda provider: provider.link(callback, state, nonce, verifier))
        return Departure(link, state, ticket)

    async def arrive(self, callback: str, ticket: str, answer: Mapping[str, str]) -> Arrival:
        """`answer` is the query that the provider sent the browser back with."""
        identities, (state, nonce, verifier) = self._identities(), self._derive(ticket)
        if not hmac.compare_digest(state.encode(), answer.get("state", "").encode(errors="replace")):
            raise Refusal(f"This sign-in is over, or was not started in this browser, which needs cookies. {_AGAIN}")
        deadline, _, errand = ticket.split(".")
        if time.time() > int(deadline):
            raise Refusal(f"This sign-in took too long. {_AGAIN}")
        if not (code := answer.get("code")):
            said = answer.get("error_description") or answer.get("error", "nothing")
            raise Refusal(f"The provider did not sign you in. It says: {quoted(said)}.")
        claims = await self._ask(lambda provider: provider.claims(callback, code, answer.get("iss"), nonce, verifier))
        return Arrival(await identities.admit(read_claims(identities.settings, claims)), bytes.fromhex(errand).decode())

    async def depart_for_terminal(self, callback: str, challenge: str) -> Departure:
        """`challenge` is the SHA-256 of a verifier that only the terminal has."""
        if not re.fullmatch(r"[0-9a-f]{64}", challenge):
            raise Refusal("The link is not whole. Copy all of it from the terminal.")
        return await self.depart(callback, challenge)

    async def depart_for_portal(self, callback: str, page: str) -> Departure:
        """`page` travels in a cookie, so a long one gives way to the home page."""
        fits = page.startswith("/") and page.isprintable() and len(page.encode()) <= MAX_PAGE
        return await self.depart(callback, page if fits else "/")

    def hand_over(self, arrival: Arrival) -> str:
        """A code for the browser to show. A session takes both it and the terminal's verifier."""
        self._forget_expired()
        for old in [code for code, one in self._handovers.items() if one.user == arrival.user][: 1 - MAX_CODES]:
            del self._handovers[old]
        code = "".join(secrets.choice(_LETTERS) for _ in range(12))
        self._handovers[code] = _Handover(arrival.user, arrival.errand, time.time() + CODE_LIFE)
        return "-".join((code[:4], code[4:8], code[8:]))

    async def redeem(self, code: str, verifier: str, label: str) -> tuple[Token, str]:
        self._forget_expired()
        handover = self._handovers.get(re.sub(r"[\s-]", "", code).upper())
        challenge = hashlib.sha256(verifier.encode(errors="replace")).hexdigest()
        if handover is None or not hmac.compare_digest(challenge.encode(), handover.challenge.encode()):
            raise Unauthorized("The code is wrong, has expired, or belongs to another link. Run corral login again.")
        async with self.credentials.registrar.turn:
            handover.session = handover.session or await self.credentials.open_session(handover.user, label)
        return handover.session

    async def link(self, caller: Caller, name: str, subject: str) -> User:
        caller.must_be_in_person()
        caller.must_be_admin("link a user to single sign-on")
        return await self._identities().link(caller, name, subject)

    def _identities(self) -> Identities:
        if self.settings is None:
            raise NotFound("This server has no single sign-on. Its corral.yaml would need the key oidc.")
        return Identities(self.settings, self.credentials)

    def _forget_expired(self) -> None:
        self._handovers = {code: one for code, one in self._handovers.items() if one.expires_at > time.time()}

    def _derive(self, ticket: str) -> list[str]:
        """The state, the nonce and the PKCE verifier. A state that fits shows that this server made the ticket."""
        return [
            hmac.new(self._key, f"{purpose} {ticket}".encode(errors="replace"), "sha256").hexdigest()
            for purpose in ("state", "nonce", "verifier")
        ]

    async def _ask(self, question: Callable[["Provider"], T]) -> T:
        """In threads of its own, so that a provider that hangs holds up nothing else."""
        settings = self._identities().settings

        def ask() -> T:
            from corral.service.provider import Provider

            self._provider = self._provider or Provider(settings)
            return question(self._provider)

        if self._waiting >= MAX_WAITING:
            raise TooOften("The server is busy with sign-ins. Try again in a moment.", 5)
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, ask)
        finally:
            self._waiting -= 1
