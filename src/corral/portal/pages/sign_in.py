"""Signing in and out."""

from fastapi import APIRouter, Request, Response

from corral.api.gate import Address, Calling
from corral.portal.forms import Form, done
from corral.portal.frame import Portal
from corral.portal.wing import cookie_name


def add_pages(router: APIRouter, portal: Portal) -> None:
    credentials, cookie = portal.services.credentials, cookie_name(portal.services)

    @router.get("/sign-in")
    async def sign_in_page(request: Request) -> Response:
        return portal.page(request, "sign_in.html")

    @router.post("/sign-in")
    async def sign_in(form: Form, address: Address) -> Response:
        token, secret = await credentials.sign_in(form.text("user"), form.raw("password"), address, "browser")
        response = done(go=portal.link("/"), token=secret)
        life, secure = int(token.expires_at - token.created_at), portal.url.startswith("https:")
        value, path = credentials.viewing_pass(token), portal.link("/")
        response.set_cookie(cookie, value, life, path=path, secure=secure, httponly=True)
        return response

    @router.post("/sign-out")
    async def sign_out(caller: Calling) -> Response:
        await credentials.sign_out(caller)
        response = done(go=portal.link("/sign-in"), token="")
        response.delete_cookie(cookie, portal.link("/"))
        return response
