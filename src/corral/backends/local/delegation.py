"""The cgroup under which tasks get their own. Corral touches none that has not been handed to it."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from corral.backends.local.runtime import cgroups
from corral.model.errors import Refusal

log = logging.getLogger(__name__)

OWN = "corral-server"  # a cgroup that has children with limits can hold no process itself


def offered_cgroup(setting: str) -> str | None:
    """The one that the settings name, or the server's own if systemd has marked it with Delegate=."""
    if setting != "auto":
        return None if setting == "none" else setting.rstrip("/")
    own = (cgroups.of() or "").removesuffix(f"/{OWN}")
    if os.path.basename(own).startswith("user@"):  # delegated to the user's systemd, not to us
        return None
    for mark in ("user.delegate", "trusted.delegate"):
        with suppress(OSError):
            if own and os.getxattr(own, mark) == b"1" and Path(own, "cgroup.type").exists():
                return own
    return None


def fault_of(path: str) -> str | None:
    try:
        if "memory" not in Path(path, "cgroup.controllers").read_text().split():
            return "it lacks the memory controller"
    except OSError:
        return "it is not a cgroup of version 2"
    return None if os.access(f"{path}/cgroup.subtree_control", os.W_OK) else "this account may not change it"


def delegated_cgroup(setting: str) -> str | None:
    """Move the server into it, and make it ready for tasks."""
    if (path := offered_cgroup(setting)) is None:
        return None
    if (fault := fault_of(path)) is None:
        try:
            os.makedirs(f"{path}/{OWN}", exist_ok=True)
            for pid in ["0", *Path(path, "cgroup.procs").read_text().split()]:
                with suppress(ProcessLookupError):
                    cgroups.write(f"{path}/{OWN}", "cgroup.procs", pid)
            cgroups.write(path, "cgroup.subtree_control", "+memory")
            return path
        except OSError as error:
            fault = f"the server cannot move into it ({error.strerror})"
    if setting != "auto":
        raise Refusal(f"The cgroup {path} of corral.yaml cannot be used: {fault}.")
    log.warning("The cgroup %s is not used: %s. Supervisors watch the memory instead", path, fault)
    return None
