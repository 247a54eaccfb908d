"""What Kubernetes' events and refusals say about a task that has not started."""

import re
from dataclasses import dataclass

from corral.backends.kubernetes.link.connection import Json
from corral.backends.protocol import Hindrance

PULLING = "pulling"
ROUTINE = ("Scheduled", "Created", "Started", "Killing", "SuccessfulCreate", "SuccessfulDelete", "Completed")
_PASSING = re.compile(r"status unknown for quota|serviceaccount \S+ not found|failed calling webhook|try again")
_LASTING = re.compile(r"forbidden|denied|is invalid")
_NO_NEWS = re.compile(r"(?<=\.) (?:no new claims to deallocate, )?preemption: .*")  # why it evicts nobody
_ABOUT = re.compile(r'^(?:Error creating: )?(?:[\w.]+ "[^"]*" is forbidden: )?')


@dataclass(frozen=True, slots=True)
class Notice:
    reason: str
    message: str
    warns: bool = True
    at: str = ""  # such texts sort by time

    @classmethod
    def of(cls, event: Json) -> "Notice":
        at = event.get("series", {}).get("lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
        return cls(event.get("reason", ""), event.get("message", ""), event.get("type") == "Warning", (at or "")[:19])

    @property
    def refusal(self) -> str | None:
        """Why the pod will never be made. It completes the sentence "It could not start"."""
        if self.reason != "FailedCreate" or self._is_quota or _PASSING.search(self.message):
            return None
        return f"Kubernetes refused its pod: {self._gist}" if _LASTING.search(self.message) else None

    @property
    def hindrance(self) -> Hindrance | None:
        if self._is_quota:
            return Hindrance("quota", "the namespace's quota is used up", f"Kubernetes says: {self._gist}")
        if self.reason == "Pulling":
            return Hindrance(PULLING, "pulling its image", f"Kubernetes says: {self._gist}")
        if self.reason == "FailedScheduling":
            why = _NO_NEWS.sub("", self._gist)
            return Hindrance("unschedulable", "Kubernetes has no node for it", f"Kubernetes says: {why}")
        return Hindrance("kubernetes", self.reason, f"Kubernetes says: {self._gist}") if self.warns else None

    @property
    def _is_quota(self) -> bool:
        return "exceeded quota" in self.message

    @property
    def _gist(self) -> str:
        return _ABOUT.sub("", self.message).strip()
