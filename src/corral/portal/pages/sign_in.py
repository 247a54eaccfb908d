"""Signing in and out."""

import re
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, Request, Response

from corral.api.gate import Address, Calling
from corral.model.errors import Forbidden
from corral.model.people import Token
from corral.portal.forms import Form, done
from corral.portal.frame import Portal
from corral.portal.wing import cookie_name
from corral.wire.replies import API

_ELSEWHERE = re.compile(r"^/(/|(api|rest-server|sign-in|static)(/|$))|\\|/\.\.?(/|$)")
# In this order, since each also claims to be some of the later ones.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chrome", "Safari": "Safari"}
_SYSTEMS = {"Android": "Android", "Mobile": "iOS", "Mac OS": "macOS", "Windows": "Windows", "Linux": "Linux"}


def own_page(wanted: str) -> str:
    """The home page, in place of whatever could lead out of the portal."""
    path = unquote(re.split(r"[?#]", wanted)[0])
    return wanted if re.fullmatch(r"/[!-~]*", wanted) and not _ELSEWHERE.search(path) else "/"


def _label(request: Request) -> str:
    """It tells a session from the user's others."""
    agent = request.headers.get("user-agent", "")
    browser = next((name for sign, name in _BROWSERS.items() if sign in agent), "A browser")
    return next((f"{browser} on {name}" for sign, name in _SYSTEMS.items() if sign in agent), browser)


def _held(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def add_pages(router: APIRouter, portal: Portal) -> None:
    services, cookie = portal.services, cookie_name(portal.services)

    async def from_own_page(request: Request) -> None:
        """Or another site could sign its visitors in as a user of its choice."""
        site = request.headers.get("sec-fetch-site")
        if site != "same-origin" if site else portal.front.is_from_another_site(request.headers):
            raise Forbidden("A page of another site may not sign you in.")
        if "text/html" in request.headers.get("accept", ""):  # the answer would be shown, token and all
            raise Forbidden("Signing in needs JavaScript.")

    def let_in(request: Request, form: Form, token: Token, secret: str, notice: str = "") -> Response:
        response = done(notice, go=portal.link(own_page(form.text("next"))), token=secret)
        value, life = services.credentials.viewing_pass(token), int(token.expires_at - token.created_at)
        secure = request.headers.get("origin", portal.url).startswith("https:")
        response.set_cookie(cookie, value, life, path=portal.link("/"), secure=secure, httponly=True)
        return response

    @router.get("/sign-in")
    async def sign_in_page(request: Request, next: str = "/") -> Response:
        wanted = own_page(next)
        job = re.match(r"/jobs/(\d+)(?=[/?]|$)", wanted)
        return portal.page(
            request,
            "sign_in.html",
            wanted=wanted,
            command=f"corral open {job[1]}" if job else "corral open",
            passwords=services.browsers.takes_passwords(),
            provider=services.sign_on.settings and f"{portal.url}{API}/login/sso?next={quote(wanted, safe='')}",
        )

    @router.post("/sign-in", dependencies=[Depends(from_own_page)])
    async def sign_in(request: Request, form: Form, address: Address) -> Response:
        user, password = form.text("user"), form.raw("password")
        session = await services.browsers.by_password(user, password, address, _label(request), _held(request))
        return let_in(request, form, *session)

    @router.post("/sign-in/code", dependencies=[Depends(from_own_page)])
    async def sign_in_by_code(request: Request, form: Form) -> Response:
        held = _held(request)
        token, secret = await services.browsers.by_code(form.text("code"), _label(request), held, "switch" in form)
        return let_in(request, form, token, secret, "" if secret == held else f"You are signed in as {token.user}.")

    @router.post("/sign-out")
    async def sign_out(caller: Calling) -> Response:
        await services.credentials.sign_out(caller)
        response = done("You are signed out.", go=portal.link("/sign-in"), token="")
        response.delete_cookie(cookie, portal.link("/"))
        return response
