"""The routes for signing in and out. Those under /login are public."""

from urllib.parse import quote, urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from corral.api import pages
from corral.api.answers import answer, as_error, schema_of
from corral.api.bodies import Body
from corral.api.gate import Address, Calling
from corral.api.key_routes import add_key_routes
from corral.api.peers import is_everywhere, reachable
from corral.api.people_routes import token_view
from corral.model.errors import Refusal, StorageFailure
from corral.service.services import Services
from corral.service.sign_on import CODE_LIFE, TRIP
from corral.wire import people
from corral.wire.replies import API
from corral.wire.sign_in import BrowserCode, Identity, WaysIn


class SessionBody(Body):
    label: str = Field(default="", description="Tells this session from the user's others, as a machine's name does.")


class SignInBody(SessionBody):
    user: str
    password: str


class CodeBody(SessionBody):
    code: str = Field(description="What the browser has shown.")
    verifier: str = Field(description="The text whose SHA-256, in hexadecimal, was the link's `challenge`.")


class IdentityBody(Body):
    subject: str = Field(description="The provider's `sub` claim. An empty one unlinks the user.")


def add_sign_in_routes(router: APIRouter, services: Services, url: str) -> None:
    a_token, sign_on = schema_of(people.Token), services.sign_on

    @router.get("/login", response_model=schema_of(WaysIn))
    async def ways_in() -> Response:
        return answer(WaysIn(sso=f"{url}{API}/login/sso" if sign_on.settings else None))

    @router.post("/login", response_model=a_token)
    async def sign_in(body: SignInBody, address: Address) -> Response:
        token, secret = await services.credentials.sign_in(body.user, body.password, address, body.label)
        return answer(token_view(token, token.id, secret))

    @router.post("/login/sso", response_model=a_token)
    async def finish_sign_on(body: CodeBody) -> Response:
        token, secret = await sign_on.redeem(body.code, body.verifier, body.label)
        return answer(token_view(token, token.id, secret))

    @router.post("/logout", response_model=a_token)
    async def sign_out(caller: Calling) -> Response:
        """Revoke the token that makes this call."""
        return answer(token_view(await services.credentials.sign_out(caller), caller.token))

    @router.post("/browser-codes", status_code=201, response_model=schema_of(BrowserCode))
    async def create_browser_code(caller: Calling) -> Response:
        """Let one browser in as the caller. Its session ends, at the latest, with the token that makes this call."""
        code = services.browsers.invite(caller)
        return answer(BrowserCode(code=code, seconds=CODE_LIFE, portal=reachable(url)), 201, pages.PRIVATE)

    @router.put("/users/{user}/identity", response_model=schema_of(Identity))
    async def link_user(caller: Calling, user: str, body: IdentityBody) -> Response:
        """Let a person from the provider sign in as a user who exists."""
        linked = await sign_on.link(caller, user, body.subject)
        return answer(Identity(user=linked.name, subject=body.subject or None))

    _add_browser_routes(router, services, url)
    add_key_routes(router, services.ssh_keys, url)


def _add_browser_routes(router: APIRouter, services: Services, url: str) -> None:
    sign_on, callback = services.sign_on, f"{url}{API}/login/sso/callback"
    path, secure = urlsplit(callback).path, url.startswith("https:")

    @router.get("/login/sso", include_in_schema=False)
    async def start_sign_on(challenge: str = "", next: str | None = None) -> Response:
        try:
            if sign_on.settings and is_everywhere(urlsplit(url).hostname or ""):
                raise Refusal("The provider needs a URL to send you back to. An admin must set url in corral.yaml.")
            if next is None:
                departure = await sign_on.depart_for_terminal(callback, challenge)
            else:
                departure = await sign_on.depart_for_portal(callback, next)
        except Refusal as refusal:
            return _refused(refusal, url)
        response = RedirectResponse(departure.link, 303, pages.PRIVATE)
        response.set_cookie(_cookie(departure.state), departure.ticket, TRIP, path=path, secure=secure, httponly=True)
        return response

    @router.get("/login/sso/callback", include_in_schema=False)
    async def return_from_provider(request: Request, state: str = "") -> Response:
        try:
            arrival = await sign_on.arrive(callback, request.cookies.get(_cookie(state), ""), request.query_params)
        except (Refusal, StorageFailure) as refusal:
            return _refused(refusal, url)
        response: Response
        if arrival.is_for_portal:
            link = f"{url}/sign-in?next={quote(arrival.errand, safe='')}#code={services.browsers.welcome(arrival)}"
            response = RedirectResponse(link, 303, pages.PRIVATE)
        else:
            response = pages.code_page(arrival.user, url, sign_on.hand_over(arrival), CODE_LIFE // 60)
        response.delete_cookie(_cookie(state), path, secure=secure, httponly=True)
        return response


def _cookie(state: str) -> str:
    """One for each trip, since a browser may make several at once."""
    return f"corral_sign_on_{state[:12]}"


def _refused(refusal: Exception, url: str) -> Response:
    status = as_error(refusal).status_code
    return pages.refusal_page(str(refusal), 403 if status == 401 else status, url)  # a 401 must name a way to try again
