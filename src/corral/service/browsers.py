"""The use cases for letting a browser in: by a password, or by a code that works once.

`held` is the token that the browser has already, if any. A browser keeps one, so a new session ends the old.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from corral.model.errors import Conflict, Forbidden, Unauthorized
from corral.model.people import Token
from corral.service.callers import Caller
from corral.service.credentials import CredentialService
from corral.service.sign_on import CODE_LIFE, MAX_CODES, Arrival

WORTH_KEEPING = 24 * 3600.0  # of a session's life


@dataclass(frozen=True, slots=True)
class _Invitation:
    user: str
    parent: str | None  # the id of the token that asked
    expires_at: float


@dataclass(frozen=True, slots=True)
class BrowserService:
    credentials: CredentialService
    clock: Callable[[], float] = time.time
    _invitations: dict[str, _Invitation] = field(default_factory=dict, repr=False)

    def takes_passwords(self) -> bool:
        return any(user.password_hash and not user.removed for user in self.credentials.roster.users.values())

    def invite(self, caller: Caller) -> str:
        if caller.application:
            raise Forbidden("An application's token cannot sign a browser in. Sign in with: corral login")
        if (token := self.credentials.roster.tokens.get(caller.token or "")) and token.parent:
            raise Forbidden("This token is a browser's, and cannot sign another in. Sign in with: corral login")
        return self._code(caller.name, caller.token)

    def welcome(self, arrival: Arrival) -> str:
        """The code for one whom the provider has signed in."""
        return self._code(arrival.user, None)

    async def by_password(self, name: str, password: str, address: str, label: str, held: str) -> tuple[Token, str]:
        session = await self.credentials.sign_in(name, password, address, label)
        async with self.credentials.registrar.turn:
            await self._end(self._session(held))
        return session

    async def by_code(self, code: str, label: str, held: str, may_switch: bool) -> tuple[Token, str]:
        """Anybody can send a link, so it takes `may_switch` to change the user of a browser."""
        async with self.credentials.registrar.turn:
            given, old = self._invitations.get(code), self._session(held)
            if given is None or given.expires_at <= self.clock():
                raise Unauthorized("This link has been used, or has expired. For a new one, run: corral open")
            if not self.credentials.still(Caller(given.user, False, token=given.parent)):
                raise Unauthorized("The sign-in that made this link has ended.")
            if old and old.user != given.user and not may_switch:
                raise Conflict(f"This browser is signed in as {old.user}, and the link is for {given.user}.")
            parent = self.credentials.roster.tokens.get(given.parent or "")
            if old and (old.id == given.parent or (old.user == given.user and self._is_lasting(old))):
                session = old, held  # its other tabs go on, with their terminals
            else:
                session = await self.credentials.open_session(given.user, label, parent)
                await self._end(old)
            self._invitations.pop(code, None)
        return session

    def _code(self, user: str, parent: str | None) -> str:
        surplus = [code for code, one in self._invitations.items() if one.user == user][: 1 - MAX_CODES]
        for old in {*surplus, *(code for code, one in self._invitations.items() if one.expires_at <= self.clock())}:
            del self._invitations[old]
        self._invitations[code := secrets.token_hex(16)] = _Invitation(user, parent, self.clock() + CODE_LIFE)
        return code

    def _is_lasting(self, session: Token) -> bool:
        life = session.expires_at - session.created_at
        return session.expires_at - self.clock() > min(WORTH_KEEPING, life / 2)

    def _session(self, held: str) -> Token | None:
        with suppress(Unauthorized):
            token = self.credentials.roster.tokens.get(self.credentials.by_token(held).token or "")
            return token if token and token.session else None
        return None

    async def _end(self, session: Token | None) -> None:
        if session and session.id in self.credentials.roster.tokens:
            await self.credentials.registrar.commit(None, None, *self.credentials.dropping([session]))
