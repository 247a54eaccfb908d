"""The audit log. Its entries wait here for the control loop's next commit."""

import logging
import threading
import time
from collections.abc import Callable
from itertools import takewhile

from corral.model.people import Deed

log = logging.getLogger(__name__)

REPEAT = 60.0  # seconds in which a user's last entry, or any of their looks, is not made again
MAX_TEXT = 2000


class Audit:
    """Any thread may note."""

    def __init__(self) -> None:
        self.wake: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._pending: list[Deed] = []
        self._latest: dict[str, Deed] = {}
        self._looks: dict[tuple[str, str], float] = {}  # when each was entered, the oldest first
        self._last_id = 0

    def note(self, user: str, text: str, is_look: bool = False) -> None:
        """Open pages repeat their looks in any order. A change counts again once another has come between."""
        now, text = time.time(), "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:MAX_TEXT])
        with self._lock:
            deed = Deed(max(self._last_id + 1, int(now * 10**6)), now, user, text)
            if not (self._is_new_look(deed) if is_look else self._is_new_change(deed)):
                return
            self._last_id = deed.id
            self._pending.append(deed)
        self.wake()

    def _is_new_look(self, deed: Deed) -> bool:
        for old in list(takewhile(lambda look: abs(deed.at - self._looks[look]) >= REPEAT, self._looks)):
            del self._looks[old]
        if is_new := (deed.user, deed.text) not in self._looks:
            self._looks[deed.user, deed.text] = deed.at
        return is_new

    def _is_new_change(self, deed: Deed) -> bool:
        if (last := self._latest.get(deed.user)) and last.text == deed.text and deed.at < last.at + REPEAT:
            return False
        self._latest[deed.user] = deed
        return True

    def take(self) -> list[Deed]:
        with self._lock:
            taken, self._pending = self._pending, []
        return taken

    def lose(self, deeds: list[Deed]) -> None:
        """Their commit failed. A change failed with it, but a look at a log did not."""
        for deed in deeds:
            log.warning("Not in the audit log, and if it was a change, not made: %s %s", deed.user, deed.text)
        with self._lock:
            self._latest.clear()
            self._looks.clear()
