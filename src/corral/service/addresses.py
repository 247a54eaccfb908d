"""Where notifications may go, and sending one there. Apprise is large, so it is imported when first needed."""

import logging
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote, urlencode

from corral.config.settings import MailSettings, NotificationSettings
from corral.model.belongings import EMAIL
from corral.model.errors import Forbidden, Refusal, quoted
from corral.service.callers import Caller

MAX_ADDRESSES = 10
PATIENCE = 15.0
# Other parameters can name a second host, or a file of the server's.
_PLAIN_PARAMETERS = frozenset({"channel", "format", "method", "priority", "tags", "to", "topic", "verify"})
_MAIL_MODES = {
    "starttls": ("mailtos", "starttls", 587),
    "tls": ("mailtos", "ssl", 465),
    "none": ("mailto", "insecure", 25),
}


class Addresses:
    """An address is an e-mail address, which the site's mail server reaches, or an Apprise URL. All calls may block."""

    def __init__(self, settings: NotificationSettings) -> None:
        self._settings = settings

    def check(self, addresses: Sequence[str], caller: Caller) -> None:
        if len(addresses) > MAX_ADDRESSES:
            raise Refusal(f"There may be {MAX_ADDRESSES} addresses to notify, and these are {len(addresses)}.")
        for address in addresses:
            self._service(address, trusted=caller.admin)

    def shown(self, address: str) -> str:
        """Without what may be a token or a password."""
        if EMAIL.fullmatch(address):
            return address
        match = re.match(
            r"([A-Za-z0-9]{1,20}://)(?:[^/?]*@)?([A-Za-z0-9.-]*\.[A-Za-z0-9.-]*(?::\d+)?(?=[/?]|$))?", address
        )
        return f"{match[1]}{match[2] + '/' if match[2] else ''}..." if match else quoted(address[:30])

    def send(self, address: str, title: str, body: str) -> str | None:
        """Returns why it failed. Raises `Refusal` if the settings no longer allow the address."""
        import apprise

        sender, complaints = apprise.Apprise(), list[str]()
        sender.add(self._service(address, trusted=True))
        sent = sender.notify(
            title=title,
            body=body,
            body_format=apprise.NotifyFormat.TEXT,
            log_callback=lambda entry, _: complaints.append(entry.message),
            log_level=logging.WARNING,
        )
        return None if sent else " ".join(complaints)[:300] or "It was not accepted."

    def _service(self, address: str, trusted: bool) -> Any:
        """`trusted` opens every URL, unless the settings have a list."""
        from apprise import Apprise, AppriseAsset
        from apprise.plugins import url_to_dict

        allow, mail, shown = self._settings.allow, self._settings.email, self.shown(address)
        if EMAIL.fullmatch(address):
            if mail is None:
                raise Refusal(f"{shown} cannot be notified: corral.yaml names no mail server under notifications.")
            url, names = _mail_url(mail, address), [address.lower()]
        else:
            parts = url_to_dict(address) if len(address) < 2000 and re.fullmatch(r"\w+://[!-~]*", address) else None
            if not parts:
                raise Refusal(f"{shown} is neither an e-mail address nor an Apprise URL, such as slack://A/B/C.")
            if allow is None and not trusted:
                raise Forbidden(f"{shown} is not allowed. An admin can list it under notifications.allow.")
            if allow is not None and (other := set(parts.get("qsd", ())) - _PLAIN_PARAMETERS):
                raise Forbidden(f"{shown} may not have the parameter {min(other)!r}.")
            scheme, host = f"{parts['schema']}://".lower(), str(parts.get("host") or "").lower()
            url, names = address, [scheme, scheme + host, f"{scheme}{host}:{parts.get('port')}"]
        if allow is not None and not any(fnmatchcase(name, pattern) for name in names for pattern in allow):
            raise Forbidden(f"{shown} is not allowed. The server allows: {', '.join(allow) or 'nothing'}.")
        asset = AppriseAsset(
            app_id="Corral", app_desc="Corral", app_url="", image_url_mask="", image_url_logo="", http_redirects=False
        )
        if (service := Apprise.instantiate(url, asset=asset)) is None:
            raise Refusal(f"Apprise cannot use the address {shown}. Check its parts and tokens.")
        service.socket_connect_timeout = service.socket_read_timeout = PATIENCE
        return service


def _mail_url(mail: MailSettings, to: str) -> str:
    scheme, mode, port = _MAIL_MODES[mail.security]
    login = {"user": mail.username, "pass": mail.password or ""} if mail.username else {}
    query = {
        "smtp": mail.host,
        "mode": mode,
        "from": f"Corral <{mail.sender}>",
        "to": to,
        "format": "text",
        **login,
    }
    return f"{scheme}://_:{mail.port or port}?{urlencode(query, quote_via=quote)}"
