"""Sign-ins of clients that keep the password, and sign in anew whenever they have something to ask."""

from dataclasses import replace

from corral.service.credentials import MAX_TOKENS, CredentialService


async def sign_in_briefly(
    credentials: CredentialService, name: str, password: str, address: str, label: str, life: float
) -> str:
    """The token. Sessions of this label take half of the user's room at most, so that they push out no others."""
    token, secret = await credentials.sign_in(name, password, address, label)
    tokens = credentials.roster.tokens
    async with credentials.registrar.turn:
        if token.id in tokens:
            alike = [one for one in tokens.values() if one.session and (one.user, one.name) == (name, label)]
            surplus = sorted(alike, key=lambda one: -one.created_at)[MAX_TOKENS // 2 :]
            brief = replace(token, expires_at=min(token.expires_at, token.created_at + life))
            changes = [tokens.change(token.id, brief), *credentials.dropping(surplus)]
            await credentials.registrar.commit(None, None, *changes)
    return secret
