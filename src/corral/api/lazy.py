"""An application that is built when it is first asked for, so that an idle server does not hold it."""

import asyncio
from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send


class Lazy:
    def __init__(self, build: Callable[[], ASGIApp]) -> None:
        self._build, self._building = build, asyncio.Lock()
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._building:
            app = self._app = self._app or await asyncio.to_thread(self._build)
        await app(scope, receive, send)
