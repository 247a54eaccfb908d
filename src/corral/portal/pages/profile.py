"""The user's own page: password, tokens and sessions, SSH keys, and notifications."""

import time

from fastapi import APIRouter, Request, Response

from corral.api.gate import Address, Calling
from corral.api.peers import reachable
from corral.model.errors import Conflict, Refusal
from corral.model.quantities import counted
from corral.portal.forms import Form, done
from corral.portal.frame import Portal
from corral.service.credentials import USUAL_LIFE
from corral.service.people import UserChange


def add_pages(router: APIRouter, portal: Portal) -> None:
    services = portal.services

    @router.get("/profile")
    async def profile(request: Request, caller: Calling) -> Response:
        tokens, now = services.credentials.tokens(caller)[::-1], time.time()
        return portal.page(
            request,
            "profile/page.html",
            user=services.people.user(caller, caller.name),
            tokens=[one for one in tokens if not one.session],
            sessions=[one for one in tokens if one.session and one.expires_at > now],
            now=now,
            usual_life=min(USUAL_LIFE, services.credentials.limits.token),
            server=reachable(portal.url),
            keys=services.ssh_keys.keys(caller),
            ssh_port=services.ssh_keys.listening,
            subscription=services.belongings.subscription(caller),
            unsent=await services.belongings.unsent(caller),
            shown=services.belongings.addresses.shown,
        )

    _add_account_forms(router, portal)
    _add_key_forms(router, portal)
    _add_notification_forms(router, portal)


def _add_account_forms(router: APIRouter, portal: Portal) -> None:
    people, credentials = portal.services.people, portal.services.credentials

    @router.post("/profile/email")
    async def set_email(caller: Calling, form: Form) -> Response:
        user = await people.change_user(caller, caller.name, UserChange(email=form.text("email")))
        return done(f"Your e-mail address is {'saved' if user.email else 'removed'}.")

    @router.post("/profile/password")
    async def set_password(caller: Calling, form: Form, address: Address) -> Response:
        if form.raw("password") != form.raw("again"):
            raise Refusal("The two new passwords differ. Type them again.")
        await credentials.set_password(caller, caller.name, form.raw("password"), form.raw("old") or None, address)
        if credentials.still(caller) is None:  # the session that had let this browser in was one of the others
            return done("Your password is set. Sign in with it.", go=portal.link("/sign-in"), token="")
        return done("Your password is set, and your other sessions have ended.")

    @router.post("/profile/tokens")
    async def create_token(caller: Calling, form: Form) -> Response:
        token, secret = await credentials.create_token(caller, form.text("name"), form.text("lasts") or None)
        return done(name=token.name, secret=secret)

    @router.post("/profile/tokens/revoke")
    async def revoke_token(caller: Calling, form: Form) -> Response:
        token = await credentials.revoke(caller, form.text("id"))
        notice = f"The session {token.name} has ended." if token.session else f"The token {token.name} is revoked."
        return done(notice) if credentials.still(caller) else done(notice, go=portal.link("/sign-in"), token="")


def _add_key_forms(router: APIRouter, portal: Portal) -> None:
    keys = portal.services.ssh_keys

    @router.post("/profile/keys")
    async def add_keys(caller: Calling, form: Form) -> Response:
        return done(f"Added {counted(len(await keys.add(caller, form.text('text'))), 'key')}.")

    @router.post("/profile/keys/remove")
    async def remove_key(caller: Calling, form: Form) -> Response:
        await keys.remove(caller, form.text("key"))
        return done("The key is removed.")


def _add_notification_forms(router: APIRouter, portal: Portal) -> None:
    belongings = portal.services.belongings
    shown = belongings.addresses.shown

    @router.post("/profile/addresses")
    async def add_address(caller: Calling, form: Form) -> Response:
        own = belongings.subscription(caller)
        await belongings.subscribe(caller, [*own.to, form.text("address")], ",".join(own.on))
        return done(f"Notifications now go to {shown(form.text('address'))}")

    @router.post("/profile/addresses/remove")
    async def remove_address(caller: Calling, form: Form) -> Response:
        """An address may hold a token, so the page knows it by its place and by what is shown of it."""
        own, meant = belongings.subscription(caller), form.raw("address")
        kept = [to for place, to in enumerate(own.to) if f"{place} {shown(to)}" != meant]
        if len(kept) == len(own.to):
            raise Conflict("Your addresses have changed meanwhile. Look at them again.")
        await belongings.subscribe(caller, kept, ",".join(own.on))
        return done("The address is removed.")

    @router.post("/profile/occasions")
    async def set_occasions(caller: Calling, form: Form) -> Response:
        if not (addresses := belongings.subscription(caller).to):
            raise Refusal("Add an address first.")
        await belongings.subscribe(caller, addresses, ",".join(form.all("on")))
        return done("Your choice is saved.")

    @router.post("/profile/addresses/try")
    async def try_out(caller: Calling) -> Response:
        if failed := await belongings.try_out(caller):
            raise Refusal("\n".join(f"The test did not reach {shown(one.to)}: {one.failure}" for one in failed))
        return done("A test has gone to each address.")
