"""The pages that a browser sees during single sign-on."""

from html import escape

from fastapi.responses import HTMLResponse

PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_HEADERS = PRIVATE | {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_STYLE = (
    ":root{color-scheme:light dark}"
    "body{font:17px/1.5 system-ui,sans-serif;max-width:36em;margin:15vh auto;padding:0 1em}"
    "p{white-space:pre-line;overflow-wrap:anywhere}code{font-size:2em;user-select:all}"
)


def code_page(user: str, url: str, code: str, minutes: int) -> HTMLResponse:
    return _page(
        f"Sign in as {user}",
        f"<p>Paste this code into the terminal where you ran <b>corral login {escape(url)}</b>.</p>"
        f"<p><code>{escape(code)}</code></p>"
        f"<p>It works for {minutes} minutes. <b>If somebody sent you this link, close the page.</b> "
        "With the code, they could run jobs and read files as you.</p>",
    )


def refusal_page(message: str, status: int, url: str) -> HTMLResponse:
    way_back = f'<p><a href="{escape(url)}/sign-in">Go to the portal</a></p>'
    return _page("You are not signed in", f"<p>{escape(message)}</p>{way_back}", status)


def _page(title: str, markup: str, status: int = 200) -> HTMLResponse:
    text = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>Corral: {escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>{markup}</html>"
    )
    return HTMLResponse(text.encode(errors="replace"), status, _HEADERS)
