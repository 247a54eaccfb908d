"""The use cases for a user's secrets and notifications."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from corral.model.belongings import USUAL_OCCASIONS, Message, Secret, Subscription, parse_occasions
from corral.model.errors import NotFound, Refusal, did_you_mean, quoted
from corral.model.images import parse_registry
from corral.model.spec import parse_secret_name
from corral.service import environment
from corral.service.addresses import Addresses
from corral.service.callers import Caller
from corral.service.control import Control
from corral.service.outbox import Outbox
from corral.store import edits
from corral.store.reader import Reader

MAX_SECRETS = 200
MAX_SECRET_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class BelongingsService:
    control: Control
    reader: Reader
    addresses: Addresses
    outbox: Outbox

    async def secrets(self, caller: Caller) -> list[Secret]:
        return await asyncio.to_thread(self.reader.secrets, caller.name)

    async def set_secret(
        self, caller: Caller, name: str, value: str, registry: str | None, username: str | None
    ) -> Secret:
        """No refusal quotes the value."""
        if environment.is_reserved(parse_secret_name(name)):
            raise Refusal(f"{name} cannot name a secret: Corral sets that variable.")
        if not value or "\0" in value:
            raise Refusal("The value is empty." if not value else "The value has a NUL character. Store it as base64.")
        if len(value.encode(errors="replace")) > MAX_SECRET_BYTES:
            raise Refusal(f"The value is over {MAX_SECRET_BYTES >> 10} KiB.")
        if (registry is None) != (username is None):
            raise Refusal("A registry's login needs both --registry and --username.")
        if username is not None and not (username and username.isprintable() and ":" not in username):
            raise Refusal(f"{quoted(username)} cannot be a user's name at a registry.")
        secret = Secret(name, value, time.time(), None if registry is None else parse_registry(registry), username)
        if len({name, *(one.name for one in await self.secrets(caller))}) > MAX_SECRETS:
            raise Refusal(f"Each user may store {MAX_SECRETS} secrets. Remove one first.")
        await self.control.store(edits.of_secret(caller.name, name, secret))
        return secret

    async def delete_secret(self, caller: Caller, name: str) -> Secret:
        known = {one.name: one for one in await self.secrets(caller)}
        if name not in known:
            raise NotFound(f"You have no secret {quoted(name)}.{did_you_mean(name, known)}")
        await self.control.store(edits.of_secret(caller.name, name, None))
        return known[name]

    def subscription(self, caller: Caller) -> Subscription:
        return self.outbox.subscriptions.get(caller.name, Subscription())

    async def subscribe(self, caller: Caller, to: Sequence[str], on: str | None) -> None:
        subscription = Subscription(tuple(dict.fromkeys(to)), USUAL_OCCASIONS if on is None else parse_occasions(on))
        await asyncio.to_thread(self.addresses.check, subscription.to, caller)
        await self.control.store(edits.of_subscription(caller.name, subscription if to else None))
        self.outbox.subscriptions[caller.name] = subscription
        while not to and (unsent := await self.unsent(caller)):
            await asyncio.gather(*(self.control.store(edits.of_message(one, done=True)) for one in unsent))

    async def unsent(self, caller: Caller) -> list[Message]:
        return await asyncio.to_thread(self.reader.messages, caller.name, 100)

    async def try_out(self, caller: Caller) -> list[Message]:
        """Returns the messages that could not be sent."""
        if not (addresses := self.subscription(caller).to):
            raise Refusal("You have no addresses yet. Set them with: corral notify set ADDRESS")
        body, now = f"Notifications of {caller.name}'s jobs arrive here.", time.time()
        messages = [Message("", caller.name, "", to, "Corral: a test", body, now, now) for to in addresses]
        return list(filter(None, await asyncio.gather(*map(self.outbox.send, messages))))
