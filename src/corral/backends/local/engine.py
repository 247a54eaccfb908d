"""Finding the container engine, and what it can do."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from corral.backends.local.runtime import cgroups
from corral.backends.local.runtime.messages import Engine
from corral.model.errors import quoted
from corral.model.spec import JobSpec

PATIENCE = 20.0


class Engines:
    """It looks when a job first needs one, and again until one works."""

    def __init__(self, choice: str) -> None:
        self._kinds = {"auto": ["podman", "docker"], "none": []}.get(choice, [choice])
        self._lock = threading.Lock()
        self.found: Engine | None = None
        self.fault = "container_engine is none in corral.yaml"

    def find(self) -> Engine | None:
        """It may block."""
        with self._lock:
            faults = []
            for kind in self._kinds if self.found is None else ():
                if isinstance(probed := _probe(kind), str):
                    faults.append(probed)
                else:
                    self.found = probed
                    break
            self.fault = "; ".join(faults) or self.fault
            return self.found

    def refusal(self, spec: JobSpec) -> str | None:
        if (image := next((role.image for role in spec.roles if role.image), None)) and not self.find():
            return (
                f"The job asks for the image {quoted(image)}, and this server cannot run containers ({self.fault}). "
                "Add --no-image to run it directly on the machine."
            )
        return None

    def warnings(self, spec: JobSpec) -> list[str]:
        asks = any(role.image and role.millicpus for role in spec.roles)
        if asks and self.found and "cpu" not in self.found["limits"]:
            return [f"{self.found['kind']} cannot limit CPUs here, so the container may use more than it asks for."]
        return []


def _probe(kind: str) -> Engine | str:
    """The engine, or what is wrong with it."""
    if (path := shutil.which(kind)) is None:
        return f"{kind} is not installed"
    try:
        done = subprocess.run(
            [path, "info", "--format={{json .}}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return (
            f"{kind} does not answer" if isinstance(error, subprocess.TimeoutExpired) else f"{kind}: {error.strerror}"
        )
    try:
        info = json.loads(done.stdout)
    except ValueError:
        info = {}
    if "host" in info and not done.returncode:  # also where `docker` is podman under that name
        return Engine(kind="podman", path=path, limits=_podman_limits(info["host"]))
    if info.get("ServerVersion"):
        flags = {"cpu": "CpuCfsQuota", "memory": "MemoryLimit", "pids": "PidsLimit"}
        return Engine(kind="docker", path=path, limits=[name for name, flag in flags.items() if info.get(flag)])
    said = info.get("ServerErrors") or done.stderr.strip().splitlines() or ["it gives no reason"]
    return f"{kind} does not work: {said[-1].removeprefix('Error: ').rstrip('.?')[:300]}"


def _podman_limits(host: dict[str, Any]) -> list[str]:
    """It lists the controllers of its caller's cgroup. But systemd puts a container elsewhere, with all that it has."""
    controllers = host.get("cgroupControllers") or ()
    if (host.get("cgroupManager"), host.get("cgroupVersion")) == ("systemd", "v2"):
        uid = os.getuid()
        manager = f"user.slice/user-{uid}.slice/user@{uid}.service" if uid else ""
        with suppress(OSError):
            controllers = Path(cgroups.ROOT, manager, "cgroup.controllers").read_text().split()
    return [name for name in ("cpu", "memory", "pids") if name in controllers]
