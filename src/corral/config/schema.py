"""The keys of `corral.yaml`."""

import ipaddress
import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, Field, GetPydanticSchema

from corral.config.alerts import AlertSection
from corral.config.disks import DiskAlertSection, RetentionSection
from corral.config.kubernetes import KubernetesSection
from corral.config.oidc import OidcSection
from corral.config.openpai import OpenPaiSection
from corral.config.presets import PRESETS
from corral.config.sharing import (
    LimitSection,
    TlsSection,
    parse_absolute,
    parse_database,
    parse_network,
    parse_port_url,
    parse_url,
)
from corral.documents import Flag, Section, Text, or_none, parse_whole, scalar, text_or_list, whole
from corral.model.affinity import Taint, parse_taint
from corral.model.belongings import EMAIL
from corral.model.cluster import Policy
from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.findings import Blame
from corral.model.images import parse_image
from corral.model.people import parse_member
from corral.model.people import parse_name as parse_person
from corral.model.quantities import parse_cpus, parse_duration, parse_size, parse_span, parse_time_limit
from corral.model.spec import MAX_GPUS, MAX_PLATFORM_RETRIES, parse_disk

_ADDRESS = re.compile(r"(?:\[([^\]]+)\]|([A-Za-z0-9][A-Za-z0-9._-]{0,252})):(\d{1,5})", re.ASCII)
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}")


def parse_name(text: str) -> str:
    """Of a node or a queue."""
    if not _NAME.fullmatch(text):
        raise Refusal(
            f"{quoted(text)} is not a valid name. Use 1 to 63 letters, digits, _, . and -, with no . or - first."
        )
    return text


def parse_address(text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or (match[1] and not _is_ipv6(match[1])):
        raise Refusal(f'{quoted(text)} is not HOST:PORT. Write it like 127.0.0.1:8080 or "[::1]:8080".')
    if int(match[3]) > 65535:
        raise Refusal(f"{quoted(text)} has a port above 65535. Port 0 takes a free one.")
    return match[1] or match[2], int(match[3])


def _is_ipv6(host: str) -> bool:
    try:
        ipaddress.IPv6Address(host)
    except ValueError:
        return False
    return host.isprintable()


def _parse_node_memory(text: str) -> int:
    if not (size := parse_size(text)):
        raise Refusal(f"{quoted(text)} leaves no room for a job. Leave it out to use this machine's.")
    return size


def _parse_hold(text: str) -> float:
    return 0.0 if text.strip() == "0" else parse_duration(text)


def _parse_lease(text: str) -> float:
    if not 2 <= (seconds := parse_duration(text)) <= 600:
        raise Refusal(f"{quoted(text)} is not between 2s and 10m.")
    return seconds


def _parse_code(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", text):
        raise Refusal(f"{quoted(text)} cannot be a code. Use up to 40 small letters, digits and _, like nfs_stale.")
    return text


def _parse_pattern(text: str) -> str:
    import regex  # which runs the rules; a site without any need not load it

    try:
        if regex.compile(text).search(""):
            raise Refusal(f"{quoted(text)} matches every line.")
    except (regex.error, OverflowError, RecursionError) as error:
        raise Refusal(f"{quoted(text)} is not a regular expression: {error}.") from None
    return text


def _parse_sender(text: str) -> str:
    if not EMAIL.fullmatch(text):
        raise Refusal(f"{quoted(text)} is not an e-mail address.")
    return text


def _parse_host(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}", text):
        raise Refusal(f"{quoted(text)} is not a host's name. Its port goes under port.")
    return text


def _parse_allowed(text: str) -> str:
    if not re.fullmatch(r"[^\s@/]+@[^\s@/]+|[A-Za-z0-9*]+://[^\s@/]*", text):
        raise Refusal(f'{quoted(text)} fits no address. Write it like "*@lab.org", slack:// or jsons://hooks.lab.org.')
    return text.lower()


def _one_of(choices: Collection[str]) -> GetPydanticSchema:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise Refusal(f"{quoted(text)} is not one of {', '.join(choices)}.{did_you_mean(text, choices)}")
        return text.lower()

    return scalar(parse)


def _parse_load(text: str) -> float:
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", text.strip()):
        raise Refusal(f"{quoted(text)} is not a load for each CPU. Write it like 1.5.")
    return float(text)


class ThresholdSection(Section):
    load: Annotated[float | None, scalar(_parse_load)] = None
    resume_load: Annotated[float | None, scalar(_parse_load)] = None
    disk_free: Annotated[int | None, scalar(parse_size)] = None
    resume_disk_free: Annotated[int | None, scalar(parse_size)] = None
    disk: Annotated[str | None, scalar(parse_absolute)] = None
    every: Annotated[float, scalar(parse_span)] = 30.0


class LsfSection(Section):
    memory_unit: Annotated[str, _one_of(["kb", "mb", "gb", "tb"])] = "mb"
    memory_per: Annotated[str, _one_of(["host", "slot"])] = "host"


def _parse_log_size(text: str) -> int:
    if (size := parse_size(text)) < 2**16:
        raise Refusal(f"{quoted(text)} is too small for a log. The least is 64Ki.")
    return size


class LogSection(Section):
    format: Annotated[str | None, _one_of(["text", "json"])] = None
    level: Annotated[str | None, _one_of(["info", "warning"])] = None
    file_size: Annotated[int | None, scalar(_parse_log_size)] = None


class NodeSection(Section):
    required = ("name",)

    name: Annotated[str, scalar(parse_name)] = ""
    cpus: Annotated[int | None, scalar(parse_cpus)] = None
    memory: Annotated[int | None, scalar(_parse_node_memory)] = None
    gpus: Annotated[int, whole(0, MAX_GPUS)] = 0
    gpu_model: Text | None = None
    labels: dict[str, Text] | None = None
    taints: list[Annotated[Taint, scalar(parse_taint)]] | None = None
    takes_jobs: Flag = True
    gpu_memory: Annotated[int | None, scalar(parse_size)] = None
    thresholds: ThresholdSection | None = None


class QuotaSection(Section):
    gpus: Annotated[int, whole(0, 10**7)] | None = None
    cpus: Annotated[int | None, scalar(parse_cpus)] = None
    memory: Annotated[int | None, scalar(parse_size)] = None


Count = Annotated[int | None, or_none(lambda text: parse_whole(text, 1, 10**9))]


def _parse_members(value: str | list[str]) -> tuple[str, ...] | None:
    """`all` takes the list away."""
    if isinstance(value, str) and value.strip().lower() == "all":
        return None
    return tuple(
        dict.fromkeys(map(parse_member, filter(str.strip, value.split(",")) if isinstance(value, str) else value))
    )


class QueueSection(Section):
    default: Flag = False
    closed: Flag = False
    guarantee: QuotaSection = Field(default_factory=QuotaSection)
    max: QuotaSection = Field(default_factory=QuotaSection)
    eligible_per_user: Count = None
    queued_per_user: Count = None
    gpus_per_user: Annotated[int | None, or_none(lambda text: parse_whole(text, 0, 10**7))] = None
    default_time: Annotated[float | None, or_none(parse_time_limit)] = None
    max_time: Annotated[float | None, or_none(parse_time_limit)] = None
    debug_hold: Annotated[float | None, or_none(_parse_hold)] = None
    max_disk: Annotated[int | None, or_none(parse_disk)] = None
    members: Annotated[tuple[str, ...] | None, text_or_list(), AfterValidator(_parse_members)] = None
    image: Annotated[str | None, or_none(parse_image)] = None
    stop_idle: Annotated[float | None, or_none(parse_time_limit)] = None


class RuleSection(Section):
    required = ("code", "message")

    code: Annotated[str, scalar(_parse_code)] = ""
    message: Text = ""
    advice: Text = ""
    pattern: Annotated[str | None, scalar(_parse_pattern)] = None
    exit_code: Annotated[int, whole(1, 255)] | None = None
    blame: Annotated[str, _one_of(list(Blame))] = Blame.JOB


class MailSection(Section):
    required = ("host", "from")
    private = True

    host: Annotated[str, scalar(_parse_host)] = ""
    port: Annotated[int, whole(1, 65535)] | None = None
    sender: Annotated[str, scalar(_parse_sender)] = Field("", alias="from")
    security: Annotated[str, _one_of(["starttls", "tls", "none"])] = "starttls"
    username: Text | None = None
    password: Text | None = None


class NotificationSection(Section):
    email: MailSection | None = None
    allow: list[Annotated[str, scalar(_parse_allowed)]] | None = None


class ConfigFile(Section):
    preset: Annotated[str | None, _one_of(PRESETS)] = None
    policy: Annotated[str | None, _one_of(list(Policy))] = None
    listen: Annotated[tuple[str, int] | None, scalar(parse_address)] = None
    backend: Annotated[str, _one_of(["local", "kubernetes"])] = "local"
    kubernetes: KubernetesSection | None = None
    database: Annotated[str | None, scalar(parse_database)] = None
    failover: Flag = False
    lease: Annotated[float | None, scalar(_parse_lease)] = None
    adopt: Text | None = None
    nodes: list[NodeSection] | None = None
    queues: dict[str, QueueSection] | None = None
    stop_grace: Annotated[float | None, scalar(parse_duration)] = None
    debug_hold: Annotated[float | None, scalar(_parse_hold)] = None
    platform_retries: Annotated[int, whole(0, MAX_PLATFORM_RETRIES)] | None = None
    diagnosis: list[RuleSection] | None = None
    container_engine: Annotated[str, _one_of(["auto", "podman", "docker", "none"])] = "auto"
    scratch: Annotated[str | None, scalar(parse_absolute)] = None
    cgroup: Annotated[str, scalar(lambda text: text if text in ("auto", "none") else parse_absolute(text))] = "auto"
    notifications: NotificationSection = Field(default_factory=NotificationSection)
    alerts: AlertSection = Field(default_factory=AlertSection)
    thresholds: ThresholdSection | None = None
    log: LogSection = Field(default_factory=LogSection)
    lsf: LsfSection = Field(default_factory=LsfSection)
    url: Annotated[str | None, scalar(parse_url)] = None
    port_url: Annotated[str | None, scalar(parse_port_url)] = None
    tls: TlsSection | None = None
    proxies: list[Annotated[str, scalar(parse_network)]] | None = None
    ssh_listen: Annotated[tuple[str, int] | None, scalar(parse_address)] = None
    oidc: OidcSection | None = None
    guest_account: Annotated[str | None, scalar(lambda text: parse_person(text, "Unix account"))] = None
    storage: Annotated[str | None, scalar(parse_absolute)] = None
    logs: Annotated[str | None, scalar(parse_absolute)] = None
    uploads: Annotated[str | None, scalar(parse_absolute)] = None
    retention: RetentionSection = Field(default_factory=RetentionSection)
    disk_alert: DiskAlertSection = Field(default_factory=DiskAlertSection)
    limits: LimitSection = Field(default_factory=LimitSection)
    openpai: OpenPaiSection = Field(default_factory=OpenPaiSection)
