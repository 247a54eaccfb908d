"""Calls to the API server, with the user's credentials."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import aiohttp

from corral.config.kubernetes import KubernetesSection

Json = dict[str, Any]
Query = Mapping[str, str] | Sequence[tuple[str, str]]

PODS, SECRETS, SERVICES, EVENTS, JOBS = "pods", "secrets", "services", "events", "jobs"
CLAIMS, QUOTAS, NODES = "persistentvolumeclaims", "resourcequotas", "nodes"


class Rejected(Exception):
    """The API server has said no, and would again. Its text is the server's own message."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Unreachable(Exception):
    """No answer for now: the network, the credentials, or a server that is busy or restarting."""


class Connection:
    namespace: str
    server: str  # its URL
    fault: str | None  # why the last call got no answer, as a phrase. None while calls work

    def __init__(self, settings: KubernetesSection, folder: str) -> None:
        """It makes no call. Raises `Refusal` for a kubeconfig that cannot work. Paths are relative to `folder`."""
        raise NotImplementedError

    async def open(self) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError

    def path(self, kind: str, name: str = "", everywhere: bool = False) -> str:
        """Of a collection in the namespace, or in the whole cluster, or of one object."""
        raise NotImplementedError

    async def call(
        self, method: str, path: str, body: Json | None = None, query: Query = (), patience: float | None = None
    ) -> Json:
        """It tries again until there is an answer, or raises `Unreachable` after `patience`. PATCH is a merge patch."""
        raise NotImplementedError

    def stream(self, path: str, query: Query = ()) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """One try of a GET that lasts. Entering raises `Rejected` or `Unreachable`, and reading `Unreachable`."""
        raise NotImplementedError

    async def socket(self, path: str, query: Query, protocols: Sequence[str]) -> aiohttp.ClientWebSocketResponse:
        """One try. Raises `Rejected`, with the server's message, or `Unreachable`."""
        raise NotImplementedError
