"""The admins' pages for users, groups and the audit log."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from corral.api.gate import Address, Calling
from corral.model.people import GROUP, User
from corral.portal.edits import edited
from corral.portal.forms import Form, done
from corral.portal.frame import Portal
from corral.service.people import UserChange

USERS_PER_PAGE, DEEDS_PER_PAGE = 100, 50


async def _for_admins(caller: Calling) -> None:
    caller.must_be_admin("manage users and groups, or read the audit log")


def add_pages(router: APIRouter, portal: Portal) -> None:
    own = APIRouter(prefix="/people", dependencies=[Depends(_for_admins)])
    for add in (_add_users, _add_groups, _add_audit):
        add(own, portal)
    router.include_router(own)


def _add_users(router: APIRouter, portal: Portal) -> None:
    people, listing = portal.services.people, portal.link("/people")

    @router.get("")
    async def users_page(
        request: Request, caller: Calling, q: str = "", page: Annotated[int, Query(ge=1)] = 1
    ) -> Response:
        wanted = q.strip().casefold()
        users = [
            user
            for user in people.users(caller)
            if any(wanted in text.casefold() for text in (user.name, user.email or "", *user.all_groups))
        ]
        shown, more = users[(page - 1) * USERS_PER_PAGE :][:USERS_PER_PAGE], len(users) > page * USERS_PER_PAGE
        groups = people.roster.groups.all()
        return portal.page(request, "people/users.html", users=shown, q=q, page=page, more=more, groups=groups)

    @router.get("/users/{user}")
    async def user_page(request: Request, caller: Calling, user: str) -> Response:
        found, groups = people.user(caller, user), people.roster.groups.all()
        values = _fields_of(found) | {GROUP + one.name: "on" * (one.name in found.groups) for one in groups}
        is_owner = user == people.roster.owner
        return portal.page(request, "people/user.html", user=found, groups=groups, values=values, is_owner=is_owner)

    @router.post("/users")
    async def add_user(caller: Calling, form: Form) -> Response:
        change = UserChange(
            admin="admin" in form or None,
            join=form.all("groups"),
            account=form.text("account") or None,
            email=form.text("email") or None,
        )
        user = await people.add_user(caller, form.text("name"), change, form.raw("password") or None)
        return done(f"The user {user.name} is added.")

    @router.post("/users/{user}")
    async def change_user(caller: Calling, user: str, form: Form) -> Response:
        changes = edited(form)
        groups = {name.removeprefix(GROUP): value for name, value in changes.items() if name.startswith(GROUP)}
        change = UserChange(
            admin=bool(changes["admin"]) if "admin" in changes else None,
            join=tuple(name for name, ticked in groups.items() if ticked),
            leave=tuple(name for name, ticked in groups.items() if not ticked),
            account=changes.get("account"),
            email=changes.get("email"),
            disabled=bool(changes["disabled"]) if "disabled" in changes else None,
        )
        await people.change_user(caller, user, change)
        after = portal.link("/") if user == caller.name and change.admin is False else listing
        return done(f"The user {user} is changed." if changes else "Nothing was changed.", after)

    @router.post("/users/{user}/password")
    async def set_password(caller: Calling, address: Address, user: str, form: Form) -> Response:
        await portal.services.credentials.set_password(caller, user, form.raw("password"), None, address)
        return done(f"{user} has a new password, and is signed out everywhere.")

    @router.post("/users/{user}/remove")
    async def remove_user(caller: Calling, user: str) -> Response:
        await people.remove_user(caller, user)
        return done(f"The user {user} is removed.", listing)


def _fields_of(user: User) -> dict[str, str]:
    texts = {"email": user.email or "", "account": user.account or ""}
    return texts | {"admin": "on" * user.admin, "disabled": "on" * user.disabled}


def _add_groups(router: APIRouter, portal: Portal) -> None:
    people = portal.services.people

    @router.get("/groups")
    async def groups_page(request: Request, caller: Calling) -> Response:
        members = defaultdict(list)
        for user in people.users(caller):
            for group in user.all_groups:
                members[group].append(user.name)
        return portal.page(request, "people/groups.html", groups=people.roster.groups.all(), members=members)

    @router.post("/groups")
    async def add_group(caller: Calling, form: Form) -> Response:
        group = await people.set_group(caller, form.text("name"), True, form.text("description"))
        return done(f"The group {group.name} is added.")

    @router.post("/groups/{group}")
    async def change_group(caller: Calling, group: str, form: Form) -> Response:
        await people.set_group(caller, group, False, form.text("description"))
        return done(f"The group {group} is changed.")

    @router.post("/groups/{group}/remove")
    async def remove_group(caller: Calling, group: str) -> Response:
        await people.remove_group(caller, group)
        return done(f"The group {group} is removed.")


def _add_audit(router: APIRouter, portal: Portal) -> None:
    @router.get("/audit")
    async def audit_page(
        request: Request, caller: Calling, user: str = "", before: Annotated[int | None, Query(ge=0, lt=2**62)] = None
    ) -> Response:
        deeds = await portal.services.people.deeds(caller, user.strip() or None, before, DEEDS_PER_PAGE + 1)
        shown, more = deeds[:DEEDS_PER_PAGE], len(deeds) > DEEDS_PER_PAGE
        return portal.page(request, "people/audit.html", deeds=shown, more=more, user=user, before=before)
