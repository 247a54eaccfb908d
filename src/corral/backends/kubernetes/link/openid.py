"""The token of a kubeconfig's `oidc` provider, renewed at its issuer and written back as kubectl does."""

import asyncio
import base64
import json
import logging
import math
import os
import shutil
import ssl
import tempfile
import time
from contextlib import suppress
from typing import Any

import aiohttp
from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.openid import OpenIDRequestor
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from corral.backends.kubernetes.link.failures import BROKEN, describe
from corral.backends.kubernetes.link.kubeconfig import Choice, read_text
from corral.backends.kubernetes.link.plugins import Grant
from corral.backends.kubernetes.link.routes import pem, tls_context
from corral.model.errors import Refusal

TIME_LIMIT = 30.0
_AUTHORITY = "idp-certificate-authority"

log = logging.getLogger(__name__)


class _Issuer(OpenIDRequestor):
    """The library's own would send the refresh token to a server whose certificate it has not checked."""

    def __init__(self, config: dict[str, str], tls: ssl.SSLContext) -> None:
        super().__init__(config["client-id"], config.get("client-secret", ""), config["idp-issuer-url"])
        self._tls = tls

    def _client_session(self) -> aiohttp.ClientSession:
        headers = self._default_headers
        if self._client_secret:
            headers["Authorization"] = basic(self._client_id, self._client_secret)
        connector = aiohttp.TCPConnector(ssl=self._tls)
        return aiohttp.ClientSession(headers=headers, connector=connector, raise_for_status=True, trust_env=True)

    async def _post(self, client: aiohttp.ClientSession, *args: Any, **kwargs: Any) -> Any:
        return await super()._post(client, *args, data=kwargs["data"] | {"client_id": self._client_id})


class OpenId:
    name = "The issuer of the kubeconfig's token"

    def __init__(self, config: dict[str, Any], choice: Choice) -> None:
        self._config = {key: str(value) for key, value in config.items() if value}
        self._file, self._user = choice.user_file, choice.user_name
        path, data = (self._config.get(key, "") for key in (_AUTHORITY, f"{_AUTHORITY}-data"))
        self._authority = pem(self._file, _AUTHORITY, path, data)
        self._used = False

    def said(self) -> str:
        return ""

    async def run(self) -> Grant:
        """The stored token, the first time and if it lasts, and otherwise a new one. Raises `Refusal`."""
        used, self._used = self._used, True
        stored = _grant(self._config.get("id-token", ""))
        if not used and stored.token and stored.expires > time.time():
            return stored
        if not {"refresh-token", "client-id", "idp-issuer-url"} <= self._config.keys():
            raise Refusal(f"The token in {self._file} holds no more, and cannot be renewed. Get the kubeconfig again.")
        renewed = await self._renew()
        self._config |= renewed
        try:
            await asyncio.to_thread(self._store, renewed)
        except (OSError, Refusal, YAMLError, LookupError, TypeError) as error:
            why = getattr(error, "strerror", None) or "it has changed"
            log.warning("The renewed token cannot be written to %s (%s), so kubectl may lose access.", self._file, why)
        return _grant(renewed["id-token"])

    async def _renew(self) -> dict[str, str]:
        issuer = _Issuer(self._config, await asyncio.to_thread(tls_context, self._authority))
        old, name = self._config["refresh-token"], f"The issuer {self._config['idp-issuer-url']}"
        try:
            async with asyncio.timeout(TIME_LIMIT):
                answer = await issuer.refresh_token(old)
            return {"id-token": str(answer["id_token"]), "refresh-token": str(answer.get("refresh_token") or old)}
        except BROKEN as error:
            raise Refusal(f"{name} is out of reach: {describe(error)}.") from None
        except (ConfigException, ValueError, KeyError, TypeError):
            raise Refusal(f"{name} does not renew the token in {self._file}. Get the kubeconfig again.") from None

    def _store(self, renewed: dict[str, str]) -> None:
        """Many issuers take each refresh token only once, so the file must get the next."""
        yaml, path = YAML(), os.path.realpath(self._file)
        yaml.width = 2**20
        config = yaml.load(read_text(path))
        users = {str(one["name"]): one for one in reversed(config["users"])}
        users[self._user]["user"]["auth-provider"]["config"].update(renewed)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
            with open(draft := os.path.join(folder, "config"), "wb") as file:
                yaml.dump(config, file)
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(path, draft)
            os.replace(draft, path)


def basic(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def _grant(token: str) -> Grant:
    expires = math.inf
    with suppress(ValueError, LookupError, TypeError):
        expires = float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    return Grant(token, expires=expires)
