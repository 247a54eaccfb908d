"""The key `kubernetes` of `corral.yaml`."""

import re
from collections.abc import Callable
from typing import Annotated

from corral.documents import Section, Text, or_none, scalar
from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.images import parse_image
from corral.model.quantities import parse_size, parse_span
from corral.model.spec import parse_path

OWNER, TENANT = "owner", "tenant"
_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"


def _matching(pattern: str, what: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if len(text) > 253 or not re.fullmatch(pattern, text):
            raise Refusal(f"{quoted(text)} cannot name {what}. Use small letters, digits and -.")
        return text

    return parse


parse_namespace = _matching(_LABEL, "a namespace")


def _parse_mode(text: str) -> str:
    if text.lower() not in (OWNER, TENANT):
        raise Refusal(f"{quoted(text)} is not one of {OWNER}, {TENANT}.{did_you_mean(text, (OWNER, TENANT))}")
    return text.lower()


def _parse_access_mode(text: str) -> str:
    if text not in ("ReadWriteMany", "ReadWriteOnce"):
        raise Refusal(f"{quoted(text)} is not one of ReadWriteMany, ReadWriteOnce.")
    return text


def _parse_volume_size(text: str) -> int:
    if not (size := parse_size(text)):
        raise Refusal(f"{quoted(text)} leaves no room for a file. Write it like 100Gi.")
    return size


def parse_image_name(text: str) -> str:
    parse_image(text)
    return text


class KubernetesSection(Section):
    kubeconfig: Annotated[str | None, scalar(parse_path)] = None  # None: as kubectl does, else the pod's own account
    context: Text | None = None
    namespace: Annotated[str | None, scalar(parse_namespace)] = None  # None: the context's
    mode: Annotated[str, scalar(_parse_mode)] = OWNER
    start_timeout: Annotated[float, scalar(parse_span)] = 600.0  # for the rest of a gang, once a part is up
    max_idle: Annotated[float, scalar(parse_span)] = 6 * 3600.0  # the longest debug hold of a tenant
    gpu_use_every: Annotated[float | None, or_none(parse_span)] = 30.0  # for each pod that has GPUs
    runtime_class: Annotated[str | None, scalar(_matching(rf"{_LABEL}(\.{_LABEL})*", "a RuntimeClass"))] = None
    storage_class: Annotated[str | None, scalar(_matching(rf"{_LABEL}(\.{_LABEL})*", "a StorageClass"))] = None
    volume_size: Annotated[int, scalar(_parse_volume_size)] = 100 * 2**30
    access_mode: Annotated[str, scalar(_parse_access_mode)] = "ReadWriteMany"  # of the claims for volumes
    helper_image: Annotated[str, scalar(parse_image_name)] = "python:3.13-slim"  # reaches the files of claims

    @property
    def is_tenant(self) -> bool:
        return self.mode == TENANT
