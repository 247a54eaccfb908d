"""The names of container images, read as Docker reads them."""

import re

from corral.model.errors import Refusal, quoted

DOCKER_HUB = "docker.io"
_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io", "registry.hub.docker.com")
_HOST = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::\d{1,5})?"
_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"(?:{_HOST}/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@[a-z0-9]+:[0-9a-f]{{32,}})?", re.ASCII
)


def parse_image(value: object) -> str:
    if len(image := str(value)) > 500 or not _IMAGE.fullmatch(image):
        advice = "Write it in lower case, like ubuntu:24.04 or host:5000/team/x:1."
        raise Refusal(f"{quoted(image)} cannot name an image. {advice}")
    return image


def parse_registry(value: object) -> str:
    """Also from a URL, as `docker login` takes one."""
    host = re.sub(r"^https?://", "", str(value).strip().lower()).partition("/")[0]
    if len(host) > 255 or not re.fullmatch(_HOST, host, re.ASCII):
        raise Refusal(f"{quoted(value)} is not a registry's host. Write it like ghcr.io or host:5000.")
    return DOCKER_HUB if host in _HUB_ALIASES else host


def registry_of(image: str) -> str:
    return parse_registry(in_full(image))


def in_full(image: str) -> str:
    """With its registry. Podman, unlike Docker, assumes none."""
    first, slash, _ = image.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first or first != first.lower()):
        return image
    return f"{DOCKER_HUB}/{image}" if slash else f"{DOCKER_HUB}/library/{image}"
