"""Where the API server is, and what proves to it who calls."""

import os
import ssl
from dataclasses import dataclass

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from corral.config.kubernetes import KubernetesSection
from corral.model.errors import Refusal


@dataclass(frozen=True, slots=True)
class Proof:
    headers: dict[str, str]
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None


class Credentials:
    def __init__(self, settings: KubernetesSection, folder: str) -> None:
        paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
        if settings.kubeconfig:
            paths = os.path.join(folder, os.path.expanduser(settings.kubeconfig))
        if not (config := KubeConfigMerger(paths).config):
            raise Refusal(f"There is no kubeconfig at {paths}.")
        self._loader = KubeConfigLoader(config, settings.context, config_base_path=None)
        self._loader._load_cluster_info()
        self.server: str = self._loader.host
        self.namespace: str = settings.namespace or (self._loader.current_context or {})["context"].get(
            "namespace", "default"
        )
        self._proof: Proof | None = None

    async def proof(self) -> Proof:
        if not self._proof:
            await self._loader.load_and_set(found := Configuration())
            tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
            if found.cert_file:
                tls.load_cert_chain(found.cert_file, found.key_file)
            token = found.api_key.get("BearerToken")
            self._proof = Proof({"Authorization": token} if token else {}, tls, found.tls_server_name, found.proxy)
        return self._proof

    def doubt(self, proof: Proof) -> None:
        self._proof = None

    async def close(self) -> None:
        self._proof = None
