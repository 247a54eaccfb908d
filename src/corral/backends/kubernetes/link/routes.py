"""The way to the API server: its address, a proxy, and TLS."""

import base64
import os
import ssl
from dataclasses import dataclass, field
from functools import lru_cache

from yarl import URL

from corral.backends.kubernetes.link.kubeconfig import Choice, beside, read_text
from corral.model.errors import Refusal, quoted
from corral.model.networks import parse_address


@dataclass(frozen=True, slots=True)
class Route:
    server: str
    server_name: str | None
    proxy: str | None = field(repr=False)
    authority: str  # as PEM. Empty: those that the machine trusts
    verified: bool

    @classmethod
    def of(cls, choice: Choice) -> "Route":
        cluster, file = choice.cluster, choice.cluster_file
        server = _url(cluster.server, "https")
        if not server or server.user or server.query_string:
            raise Refusal(f"{file}: The cluster's server is not an address. Write it like https://HOST:6443.")
        name = cluster.tls_server_name if server.scheme == "https" else ""
        authority = pem(
            file, "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
        )
        proxy = _proxy(server, cluster.proxy_url, file)
        return cls(str(server).rstrip("/"), name or None, proxy, authority, not cluster.insecure_skip_tls_verify)

    @property
    def is_plain(self) -> bool:
        return self.server.startswith("http:")


def pem(file: str, key: str, path: str, data: str) -> str:
    """Of a kubeconfig's pair of keys, of which one names a file and the other has its content."""
    try:
        if data:
            text = base64.b64decode(data).decode("ascii", "ignore")
        else:
            text = read_text(beside(file, path)).encode("ascii", "ignore").decode() if path else ""
    except Refusal as refusal:
        raise Refusal(f"{file}: Its {key} cannot be read. {refusal}") from None
    except ValueError:
        text = ""
    if (data or path) and "-----END " not in text:
        what = (
            f"{key}-data is not the base64 of a whole PEM file" if data else f"{key} {quoted(path)} is not a PEM file"
        )
        raise Refusal(f"{file}: Its {what}. Get the kubeconfig again.")
    return text


@lru_cache(maxsize=4)  # open connections are used again only under the same context
def tls_context(authority: str, verified: bool = True, certificate: str = "", key: str = "") -> ssl.SSLContext:
    """A `Refusal` says which part is damaged."""
    try:
        context = ssl.create_default_context(cadata=authority or None)
    except (ssl.SSLError, ValueError):
        raise Refusal("The certificate authority is damaged, or is no certificate.") from None
    # As kubectl does. The authorities of older clusters lack extensions that the strict check wants.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verified:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate or key:
        with open(os.memfd_create("identity"), "w") as memory:  # ssl wants a path, and a key belongs on no disk
            print(certificate, key, sep="\n", file=memory, flush=True)
            try:
                context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}", password="")
            except ssl.SSLError:
                raise Refusal("The client certificate and its key are not a pair, or the key has a password.") from None
    return context


def _url(text: str, scheme: str) -> URL | None:
    try:
        url = URL(text.strip() if "://" in text else f"{scheme}://{text.strip()}")
        return url if url.scheme in ("http", "https") and url.host and url.port and " " not in url.host else None
    except ValueError:
        return None


def _proxy(server: URL, stated: str, file: str) -> str | None:
    address = parse_address(server.host or "")
    place = f"{file}: Its proxy-url"
    if not stated and server.host != "localhost" and not (address and address.is_loopback):
        from requests.utils import get_environ_proxies  # which knows the ranges of addresses in NO_PROXY

        stated, place = get_environ_proxies(str(server)).get(server.scheme, ""), f"{server.scheme.upper()}_PROXY"
    if not stated:
        return None
    if not (url := _url(stated, "http")):
        advice = "In place of SOCKS, forward a port with ssh -L, and set the cluster's server and tls-server-name."
        raise Refusal(f"{place} must be an http:// or https:// address. {advice}")
    return str(url)
