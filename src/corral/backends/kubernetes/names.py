"""What an installation's objects are called, and the labels by which it knows them."""

import hashlib
import re
from dataclasses import dataclass

from corral.model.job import JobId, TaskKey

INSTALLATION = "corral/installation"  # on all that it has made. It touches nothing else
TASK = "corral/task"  # on a task's pod, Job and Secrets: the task's name
PEERS = "corral/peers"  # on the pods of an attempt and on their Service: its name
JOB = "corral/job"  # for people
ORDERS = "corral/orders"  # an annotation, which the pod's wrapper reads


@dataclass(frozen=True, slots=True)
class Names:
    installation: str

    @property
    def selector(self) -> str:
        return f"{INSTALLATION}={self.installation}"

    @property
    def labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/managed-by": "corral", INSTALLATION: self.installation}

    def of_task(self, key: TaskKey) -> str:
        """Making the object of this name is the claim to the task. It leaves room for an ending of 6 characters."""
        return f"corral-{_job(key.job)}-{self.hostname(key.role, key.index)}"[:46].rstrip("-") + self._tag(str(key), 10)

    def of_peers(self, job: JobId, attempt: int) -> str:
        """Each attempt has its own Service, so that no cache of DNS leads to an earlier one."""
        return f"corral-{_job(job)}" + self._tag(f"{job}/{attempt}", 6)

    def hostname(self, role: str, index: int) -> str:
        plain = re.fullmatch(r"[a-z][a-z0-9]{0,39}", role)
        word = role if plain else role.lower().replace("_", "-").strip("-")[:40] + self._tag(role, 4)
        return f"{word.lstrip('-')}-{index}"

    def address(self, job: JobId, attempt: int, role: str, index: int) -> str:
        """Pods of the same namespace find it through their search path."""
        return f"{self.hostname(role, index)}.{self.of_peers(job, attempt)}"

    def mark(self, key: TaskKey) -> str:
        """It begins the lines that the task's wrapper prints for the server alone."""
        return "corral" + self._tag(f"mark/{key}", 24)

    def _tag(self, text: str, length: int) -> str:
        return "-" + hashlib.sha256(f"{self.installation}/{text}".encode()).hexdigest()[:length]


def _job(job: JobId) -> str:
    return str(job.number) if job.element is None else f"{job.number}-{job.element}"
