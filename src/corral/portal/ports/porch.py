"""What a request for a job's port passes: the one-time link, the cookie that it leaves, and where it comes from."""

from html import escape

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Message, Receive, Scope, Send

from corral.api.answers import as_error
from corral.model.errors import Conflict, Forbidden, Refusal
from corral.portal.ports import relays
from corral.portal.ports.crossing import OURS, Crossing, cookies_of
from corral.service.passages import Passages

_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_STYLE = ":root{color-scheme:light dark}body{max-width:32rem;margin:20vh auto;padding:1rem;font:16px/1.5 system-ui}"
_NOTICE = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    "<title>{title} · Corral</title><style>{style}</style><main><h1>{title}</h1><p>{text}</p></main></html>"
)


class Porch:
    def __init__(self, passages: Passages, entry: str) -> None:
        self._passages, self._entry = passages, entry

    async def serve(self, name: str, secure: bool, scope: Scope, receive: Receive, send: Send) -> None:
        request, answered = HTTPConnection(scope), False
        origin = f"http{'s' * secure}://{request.headers.get('host', '').lower()}"

        async def sending(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            if scope["path"] == self._entry and scope.get("method") == "GET":
                await self._enter(name, secure, request)(scope, receive, send)
                return
            shown = (value for key, value in cookies_of(request.headers) if key == OURS + name)
            passage = self._passages.admit(name, shown)
            _check_source(request, origin)
            relay = relays.exchange if scope["type"] == "http" else relays.converse
            async with self._passages.use(passage) as channel:
                await relay(channel, Crossing(name, origin, passage.port), scope, receive, sending)
        except Refusal as refusal:
            if not answered:  # or else the connection is cut, which tells the browser that the answer is not whole
                await _notice(refusal, scope)(scope, receive, send)

    def _enter(self, name: str, secure: bool, request: HTTPConnection) -> Response:
        passage = self._passages.redeem(name, request.query_params.get("ticket", ""))
        response = RedirectResponse("/", 303, _PRIVATE)
        response.set_cookie(OURS + name, passage.secret, secure=secure, httponly=True)
        return response


def _check_source(request: HTTPConnection, origin: str) -> None:
    """Another job's page may count as the same site, and its requests then carry this one's cookie."""
    said = request.headers
    is_visit = said.get("sec-fetch-dest") == "document" and request.scope.get("method") == "GET"
    is_foreign = said.get("sec-fetch-site") in ("same-site", "cross-site") and not is_visit
    stated = said.get("origin", origin).lower()
    if is_foreign or (stated != origin and said.get("sec-fetch-site") != "same-origin"):
        raise Forbidden("A page of another site may not use this port.")


def _notice(refusal: Refusal, scope: Scope) -> Response:
    waits = isinstance(refusal, Conflict)
    again = waits and scope.get("method") == "GET"
    title = "The job does not answer" if waits else "This port is not open to you"
    text = _NOTICE.format(title=title, style=_STYLE, text=escape(f"{refusal}{' This page keeps trying.' * again}"))
    headers = _PRIVATE | ({"Refresh": "3"} if again else {})
    return HTMLResponse(text, 502 if waits else as_error(refusal).status_code, headers)
