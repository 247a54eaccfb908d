"""The cgroup under which tasks get their own. Corral touches none that has not been handed to it."""

import logging
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from corral.backends.local.runtime import cgroups
from corral.model.errors import Refusal

log = logging.getLogger(__name__)

OWN = "corral-server"  # a cgroup that has children with limits can hold no process itself
PATIENCE = 5.0


def offered_cgroup(setting: str, process: str = "/proc/self") -> str | None:
    """The one that the settings name, or the process's own if its systemd unit has Delegate=."""
    if setting != "auto":
        return None if setting == "none" else setting.rstrip("/")
    own = (cgroups.of(process) or "").removesuffix(f"/{OWN}")
    if os.path.basename(own).startswith("user@"):  # delegated to the user's systemd, not to us
        return None
    return own if _unit(own).get("Delegate") == "yes" else None


def _unit(path: str) -> dict[str, str]:
    """What systemd says of the unit with this cgroup. Its marks on the cgroup are missing under a user's systemd."""
    if not path.endswith((".service", ".scope")) or not os.access(path, os.W_OK):
        return {}
    manager = "--user" if "/user@" in path else "--system"
    command = ["systemctl", manager, "show", "--property=ControlGroup,Delegate,KillMode", "--", os.path.basename(path)]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE)
    except (OSError, subprocess.TimeoutExpired):
        return {}
    facts = dict(line.partition("=")[::2] for line in done.stdout.splitlines())
    return facts if cgroups.ROOT + facts.get("ControlGroup", "") == path else {}


def fault_of(path: str, process: str = "/proc/self") -> str | None:
    # systemd starts a service in the unit's own cgroup, which the kernel refuses while tasks have limits below it.
    if path.endswith(".service") and cgroups.of(process) == path and _unit(path).get("KillMode") in ("process", "none"):
        return f"a restart would fail while jobs run. The unit needs DelegateSubgroup={OWN}, and systemd 254 or newer"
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
