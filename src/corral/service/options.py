"""The options of a submit, laid over a job. Options beat the file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from corral.model.errors import Refusal, quoted
from corral.model.indices import parse_array
from corral.model.quantities import parse_cpus, parse_size, parse_time_limit
from corral.model.spec import (
    MAX_GPUS,
    MAX_PRIORITY,
    MAX_RETRIES,
    MAX_TASKS,
    JobSpec,
    Role,
    parse_job_name,
    parse_variable_name,
)

Typed = str | int | float | None


@dataclass(frozen=True, slots=True)
class Options:
    """As the user typed them."""

    name: str | None = None
    queue: str | None = None
    gpus: Typed = None
    cpus: Typed = None
    memory: Typed = None
    time: Typed = None
    replicas: Typed = None
    priority: Typed = None
    retries: Typed = None
    array: Typed = None
    image: str | None = None
    no_image: bool = False
    gpu_model: str | None = None
    node_labels: Mapping[str, str] = field(default_factory=dict)
    exclusive: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    after: tuple[str, ...] = ()


def _whole(least: int, most: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        text = str(value).strip()
        if not re.fullmatch(r"[-+]?\d{1,18}", text, re.ASCII) or not least <= int(text) <= most:
            raise Refusal(f"{quoted(value)} is not a whole number from {least:,} to {most:,}.")
        return int(text)

    return parse


Fields = dict[str, tuple[str, Callable[[object], object]]]  # option -> (the field that it sets, its parser)
_JOB_FIELDS: Fields = {
    "name": ("name", parse_job_name),
    "queue": ("queue", str),
    "time": ("time_limit", parse_time_limit),
    "priority": ("priority", _whole(-MAX_PRIORITY, MAX_PRIORITY)),
    "retries": ("retries", _whole(0, MAX_RETRIES)),
    "array": ("array", parse_array),
    "gpu_model": ("gpu_model", lambda model: model or None),
}
_ROLE_FIELDS: Fields = {
    "gpus": ("gpus", _whole(0, MAX_GPUS)),
    "cpus": ("millicpus", parse_cpus),
    "memory": ("memory", parse_size),
    "replicas": ("replicas", _whole(1, MAX_TASKS)),
    "image": ("image", str),
}


class Overlay:
    """Options that have been read. Making one raises a `Refusal` that names every bad option."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._faults: list[str] = []
        self._job, self._role = self._read(_JOB_FIELDS), self._read(_ROLE_FIELDS)
        for name in options.env:
            self._parse("env", parse_variable_name, name)
        if options.no_image:
            self._role |= {"image": None, "registry_login": None}
            if options.image is not None:
                self._faults.append("--image and --no-image contradict each other. Give one.")
        if self._faults:
            raise Refusal("\n".join(self._faults))

    def over(self, spec: JobSpec) -> JobSpec:
        if "replicas" in self._role and len(spec.roles) > 1:
            names = ", ".join(role.name for role in spec.roles)
            raise Refusal(f"--replicas does not say which role it means ({names}). Set each role's count in the file.")
        roles = tuple(map(self._over_role, spec.roles))
        options = self._options
        labels, exclusive = {**spec.node_labels, **options.node_labels}, spec.exclusive or options.exclusive
        after = (*spec.after, *options.after)
        return replace(spec, **self._job, roles=roles, after=after, node_labels=labels, exclusive=exclusive)

    def _over_role(self, role: Role) -> Role:
        changed = replace(role, **self._role, env={**role.env, **self._options.env})
        if role.min_succeeded == role.replicas:  # "all of them" stays all of them
            return replace(changed, min_succeeded=changed.replicas)
        return changed

    def _read(self, fields: Fields) -> dict[str, Any]:
        typed = {option: value for option in fields if (value := getattr(self._options, option)) is not None}
        return {fields[option][0]: self._parse(option, fields[option][1], value) for option, value in typed.items()}

    def _parse(self, option: str, parse: Callable[[object], object], value: object) -> object:
        try:
            return parse(value)
        except Refusal as refusal:
            self._faults.append(f"--{option} {refusal}")
            return None
