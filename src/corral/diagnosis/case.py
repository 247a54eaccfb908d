"""All that is known about a task that has ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corral.model.job import Exit
from corral.model.spec import Role


@dataclass(frozen=True, slots=True)
class Case:
    exit: Exit
    role: Role
    log: str = field(default="", repr=False)  # the end of its stdout and stderr, as it was written
    time_limit: float | None = None
    library_path: str | None = None  # its LD_LIBRARY_PATH; None if that is not known, as in a container
    # Where the machine has "libcuda.so.1" and "libcupti.so", if the loader does not look there by itself.
    cuda_folders: Mapping[str, str] = field(default_factory=dict)
