"""A supervisor's part in the debug hold: whether the task stays, until when, and the banner that says so."""

from __future__ import annotations

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.backends.local.runtime.messages import Keep

NEVER = float("inf")


class Keeping:
    def __init__(self, keep: Keep | None) -> None:
        self._keep = keep
        self.until = NEVER  # by the wall clock, as the server knows it
        self.held = False  # the hold has begun, through this task or a peer
        self._announced = ""

    def stays(self, code: int, at: float) -> bool:
        """Whether the task stays, now that its command has ended by itself."""
        if self._keep is None or not (code or self._keep["after_success"] or self.held):
            return False
        if code and not self.held:
            self.until, self.held = at + self._keep["seconds"], self._keep["certain"]
        return True

    def hold(self, until: float) -> None:
        self.until, self.held = until, True

    def banner(self, code: int | None) -> bytes:
        """Nothing if the log says all this already."""
        if self._keep is None or not self.held:
            return b""
        end = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(self.until))
        if end == self._announced:
            return b""
        self._announced, job = end, self._keep["job"]
        return (
            f"corral: ---------------- debug hold ----------------\n"
            f"corral: The command exited with code {code}.\n"
            f"corral: This task is kept as it is until {end}.\n"
            f"corral: End the hold:  corral stop {job}\n"
            f"corral: Get in:        {self._keep['way_in']}\n"
        ).encode()
