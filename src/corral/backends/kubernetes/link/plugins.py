"""Runs a kubeconfig's credential plugin. The library's way has no time limit, and cannot tell what it waits for."""

import asyncio
import base64
import json
import math
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO

from corral.backends.kubernetes.link.kubeconfig import Choice, Exec, beside
from corral.backends.kubernetes.link.routes import Route
from corral.model.errors import Refusal, quoted

TIME_LIMIT = 120.0  # enough to sign in with a browser


@dataclass(frozen=True, slots=True)
class Grant:
    token: str = field(default="", repr=False)
    certificate: str = ""
    key: str = field(default="", repr=False)
    expires: float = math.inf


class Plugin:
    def __init__(self, wanted: Exec, choice: Choice, route: Route) -> None:
        """Raises `Refusal` if it cannot be run."""
        self.name = f"The credential plugin {quoted(wanted.command)}"
        self._errors = -1  # the descriptor of its stderr, while it runs
        path = beside(choice.user_file, wanted.command) if "/" in wanted.command else wanted.command
        if not (program := shutil.which(path)):
            advice = _one_line(wanted.hint) or "Install it, or give its whole path."
            raise Refusal(f"{choice.user_file}: {self.name} is not on the server's PATH, or is no program. {advice}")
        if wanted.interactive == "Always":
            advice = "A server has none: set its interactiveMode to IfAvailable."
            raise Refusal(f"{choice.user_file}: {self.name} wants a terminal. {advice}")
        spec: dict[str, object] = {"interactive": False}
        if wanted.wants_cluster:
            spec["cluster"] = _cluster(choice, route)
        request = json.dumps({"apiVersion": wanted.version, "kind": "ExecCredential", "spec": spec}, default=str)
        self._command = [program, *wanted.args]
        self._env = {one.name: one.value for one in wanted.env} | {"KUBERNETES_EXEC_INFO": request}

    def said(self) -> str:
        """A sentence with a leading space, or nothing. While it runs, this may be where to sign in."""
        if self._errors < 0:
            return ""
        text = os.pread(self._errors, 600, max(os.fstat(self._errors).st_size - 600, 0)).decode(errors="replace")
        return f" It says: {_one_line(text)}" if text.strip() else ""

    async def run(self) -> Grant:
        """Raises `Refusal`."""
        # Not pipes, which a browser that it has started would hold open.
        with open(os.memfd_create("out"), "w+b") as out, open(os.memfd_create("err"), "w+b") as errors:  # noqa: ASYNC230
            self._errors = errors.fileno()
            try:
                code, said = await self._exit_code(out, errors), self.said()
            except TimeoutError:
                raise Refusal(f"{self.name} did not end in time. Sign in with kubectl.{self.said()}") from None
            except (OSError, ValueError) as error:
                raise Refusal(f"{self.name} cannot be run: {getattr(error, 'strerror', error)}.") from None
            finally:
                self._errors = -1
            if code:
                raise Refusal(f"{self.name} has failed with the exit code {code}.{said}")
            return self._read(os.pread(out.fileno(), 2**20, 0))

    async def _exit_code(self, out: IO[bytes], errors: IO[bytes]) -> int:
        process = await asyncio.create_subprocess_exec(
            *self._command,
            env=os.environ | self._env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
            start_new_session=True,  # so that it cannot ask at the terminal of `corral serve`
        )
        try:
            async with asyncio.timeout(TIME_LIMIT):
                return await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    def _read(self, printed: bytes) -> Grant:
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            status = json.loads(printed)["status"]
            parts = (status.get(key) or "" for key in ("token", "clientCertificateData", "clientKeyData"))
            token, certificate, key = (part.strip() for part in parts)
            end = status.get("expirationTimestamp")
            if token or (certificate and key):
                return Grant(token, certificate, key, datetime.fromisoformat(end).timestamp() if end else math.inf)
        raise Refusal(f"{self.name} did not print an ExecCredential with a token or a certificate.")


def _cluster(choice: Choice, route: Route) -> dict[str, object]:
    own = (one.extension for one in choice.cluster.extensions if one.name == "client.authentication.k8s.io/exec")
    told = {
        "server": route.server,
        "tls-server-name": route.server_name,
        "insecure-skip-tls-verify": not route.verified,
        "certificate-authority-data": base64.b64encode(route.authority.encode()).decode(),
        "proxy-url": choice.cluster.proxy_url,
        "config": next(own, None),
    }
    return {key: value for key, value in told.items() if value}


def _one_line(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))
