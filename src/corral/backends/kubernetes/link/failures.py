"""The ways in which a call to the API server fails, and which of them another try may cure."""

import json
import os
import socket
import ssl
from typing import Any

import aiohttp

BROKEN = (aiohttp.ClientError, OSError)  # a timeout is one of them
LONGEST_WAIT = 60.0
STRANGER = "what answers there is not a Kubernetes API server"  # such as a hotel's sign-in page


class Rejected(Exception):
    """The API server has said no, and would again. Its text is the server's own message."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Unreachable(Exception):
    """No answer for now: the network, the credentials, or a server that is busy or restarting."""

    def __init__(self, phrase: str, wait: float = 0.0) -> None:
        super().__init__(phrase)
        self.wait = wait  # the seconds that the server has asked for


class Lost(Unreachable):
    """No other call would fare better."""


async def raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.status < 300:
        return
    body = b""
    while len(body) < 2**20 and (piece := await response.content.readany()):
        body += piece
    response.release()
    code, status = response.status, _read_status(body)
    asked = response.headers.get("Retry-After", "")
    wait = min(float(asked), LONGEST_WAIT) if asked.isdecimal() else 0.0
    plain = body[:500].decode(errors="replace").strip() if response.content_type == "text/plain" else ""
    message = str(status.get("message") or plain or f"it answers {code} {response.reason}")
    if code in (502, 503, 504) and not status and not plain:  # from a load balancer
        raise Lost(message, wait)
    # Creations that race for one ResourceQuota end in a conflict that is not the caller's.
    raced = response.method == "POST" and status.get("reason") == "Conflict" and "resourcequotas" in message
    # The server itself is well, and a webhook can stay down for days. Whoever makes the object should hear of it.
    unhooked = response.method == "POST" and code == 500 and "failed calling webhook" in message
    if code in (408, 429) or (code >= 500 and not unhooked) or raced:
        raise Unreachable(message, wait)
    raise Rejected(code, str(status.get("reason") or ""), message)


def describe(error: BaseException) -> str:
    """One of `BROKEN` as a phrase about the server."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    elif isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"the proxy {error.host}:{error.port} cannot be reached"
    elif isinstance(error, aiohttp.ClientConnectorError):
        error = error.os_error
    match error:
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answers {error.status} {error.message}"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
        case ssl.SSLError():
            return f"TLS fails ({error.reason or error})"
        case socket.gaierror():
            return "its name cannot be resolved"
        case TimeoutError():
            return "it does not answer"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
        case aiohttp.ClientResponseError():
            return STRANGER
    return "the connection broke"


def _read_status(body: bytes) -> dict[str, Any]:
    try:
        status = json.loads(body)
    except ValueError:
        return {}
    return status if isinstance(status, dict) else {}
