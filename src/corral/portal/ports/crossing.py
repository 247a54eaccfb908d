"""What becomes of headers on their way between a browser and a job.

The job sees requests for localhost, as it would behind `corral forward`, and no cookie of Corral's. Browsers do not
keep the cookies of two ports apart, so those that a job hides from scripts are renamed, and go back to it alone.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from starlette.datastructures import Headers

OURS = "corral_"  # every cookie of Corral's begins so
Pairs = list[tuple[str, str]]

_OF_ONE_HOP = {
    "connection",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
    "proxy-connection",
}
_NOT_PASSED_IN = re.compile(r"host|cookie|forwarded|x-forwarded-.*|x-real-ip|proxy-authorization")
# These would act on the whole host, and so on the portal. The date is the server's own to give.
_NOT_PASSED_OUT = {"clear-site-data", "strict-transport-security", "alt-svc", "set-cookie2", "date"}


def cookies_of(headers: Headers) -> Iterator[tuple[str, str]]:
    """All of them, also where several have one name."""
    for cookie in ";".join(headers.getlist("cookie")).split(";"):
        name, equals, value = cookie.strip().partition("=")
        if equals:
            yield name, value


@dataclass(frozen=True, slots=True)
class Crossing:
    passage: str
    origin: str  # as the browser knows it
    port: int  # the task's

    @property
    def host(self) -> str:
        return f"localhost:{self.port}"

    def inward(self, headers: Headers) -> Pairs:
        """Without Host."""
        passed = [
            (name, value.replace(self.origin, f"http://{self.host}", 1) if name in ("origin", "referer") else value)
            for name, value in _end_to_end(headers.items())
            if not _NOT_PASSED_IN.fullmatch(name)
        ]
        own = f"{OURS}{self.passage}."
        cookies = [
            f"{name.removeprefix(own)}={value}"
            for name, value in cookies_of(headers)
            if name.startswith(own) or not _is_ours(name)
        ]
        return [*passed, ("cookie", "; ".join(cookies))] if cookies else passed

    def outward(self, headers: Iterable[tuple[str, str]]) -> Pairs:
        own = rf"^https?://(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):{self.port}(?=[/?#]|$)"
        passed = []
        for name, value in _end_to_end(headers):
            if name == "set-cookie":
                passed += [(name, cookie)] if (cookie := self._confined(value)) else []
            elif name not in _NOT_PASSED_OUT:
                passed.append((name, re.sub(own, lambda _: self.origin, value) if name == "location" else value))
        return passed

    def _confined(self, cookie: str) -> str | None:
        pair, *rest = (part.strip() for part in cookie.split(";"))
        name, equals, _ = pair.partition("=")
        if not (name and equals) or _is_ours(name):  # one without a name is sent back as its bare value
            return None
        kinds = [part.partition("=")[0].strip().lower() for part in rest]
        kept = (part for part, kind in zip(rest, kinds, strict=True) if kind != "domain")
        return "; ".join([f"{OURS}{self.passage}." * ("httponly" in kinds) + pair, *kept])


def _is_ours(name: str) -> bool:
    return re.match(rf"\W*(__\w+-)*{OURS}", name, re.IGNORECASE) is not None


def _end_to_end(headers: Iterable[tuple[str, str]]) -> Pairs:
    pairs = [(name.lower(), value) for name, value in headers]
    named = {one.strip().lower() for name, value in pairs if name == "connection" for one in value.split(",")}
    chunked = {"content-length"} if any(name == "transfer-encoding" for name, _ in pairs) else set()
    return [(name, value) for name, value in pairs if name not in _OF_ONE_HOP | named | chunked]
