"""What a job file leaves to the site and the moment, so that reading it needs neither settings nor a clock."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class LsfSettings:
    memory_unit: str = "MB"  # of a bare number: KB, MB, GB or TB, in powers of 1024
    memory_per: Literal["slot", "host"] = "host"


@dataclass(frozen=True, slots=True)
class Surroundings:
    lsf: LsfSettings = LsfSettings()
    slots_per_host: int | None = None  # the CPUs of the largest node. None offline
    gpus_per_host: int | None = None
    now: float | None = None  # None offline
    utc_offset: int = 0  # of the submitter, in seconds
