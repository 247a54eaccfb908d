"""How long a pod that does not come up, or whose node is silent, is waited for."""

import math

from corral.backends.kubernetes.tasks.ground import Ground
from corral.backends.kubernetes.tasks.musters import Muster
from corral.backends.kubernetes.tasks.notes import Note
from corral.backends.kubernetes.tasks.sightings import Seen
from corral.backends.kubernetes.tasks.verdicts import Sight
from corral.model.job import NODE_LOST, Cause, Exit
from corral.model.quantities import format_duration

# Neither is ever longer than `start_timeout`.
SHORT = 60.0  # for what passes quickly or not at all
SILENCE = 300.0  # as long as Kubernetes waits for a node before it evicts

ABSENCE = 90.0  # a run asks far more often, unless its machine sleeps or its cluster is away


class Patience:
    def __init__(self, ground: Ground, muster: Muster | None) -> None:
        self._ground, self._muster, self._timeout = ground, muster, ground.settings.start_timeout
        self._since: dict[str, float] = {}  # of each trouble that lasts
        self._asked_at = 0.0
        self.due = math.inf

    def ending(self, sight: Sight, seen: Seen, note: Note, now: float) -> Exit | None:
        """Why the task is given up now. Else `due` says when to ask again."""
        troubles = self._of_node(sight, note, now)
        if seen.pod and not note.started_at:
            troubles |= self._of_start(sight, seen, now)
        elif not (seen.pod or self._ground.settings.is_tenant) and seen.notice:  # it holds a node's room for nothing
            troubles["making"] = (self._timeout, self._stalled(sight, seen, self._timeout, now))
        if not note.started_at and not sight.started_at:
            troubles |= self._of_gang(sight, seen, now)
        if self._ground.connection.fault:  # nothing is known meanwhile
            troubles = {}
        earlier = self._since if now - self._asked_at < ABSENCE else {}
        self._since, self._asked_at = {name: earlier.get(name, now) for name in troubles}, now
        ends = [(self._since[name] + seconds, exit) for name, (seconds, exit) in troubles.items()]
        self.due, exit = min(ends, key=lambda end: end[0], default=(math.inf, None))
        return exit if self.due <= now else None

    def _of_node(self, sight: Sight, note: Note, now: float) -> dict[str, tuple[float, Exit]]:
        room, troubles = self._ground.room, dict[str, tuple[float, Exit]]()
        lost = Exit(now, Cause.LOST, detail=f"{NODE_LOST} {sight.node}")
        if sight.node and room.is_down(sight.node):
            is_gone = not self._ground.settings.is_tenant and all(node.name != sight.node for node in room.nodes)
            troubles["node"] = (min(self._timeout, 5.0 if is_gone else SILENCE), lost)
        if sight.gone_by and sight.disruption:  # without a kubelet, the pod stays for ever
            overdue = Exit(now, Cause.LOST, detail=sight.disruption)
            troubles["deletion"] = (note.grace + min(self._timeout, 10.0), lost if "node" in troubles else overdue)
        return troubles

    def _of_start(self, sight: Sight, seen: Seen, now: float) -> dict[str, tuple[float, Exit]]:
        short, placed = min(SHORT, self._timeout), not self._ground.settings.is_tenant
        if sight.hopeless:
            return {"container": (short, sight.hopeless)}
        if not sight.node and sight.hindrance:  # a tenant's pod waits its turn
            return {"room": (short, self._stalled(sight, seen, short, now))} if placed else {}
        is_pulling = seen.notice is not None and seen.notice.reason == "Pulling"
        if (sight.node or placed) and not (sight.begun or is_pulling):
            return {"pod": (self._timeout, self._stalled(sight, seen, self._timeout, now))}
        return {}

    def _of_gang(self, sight: Sight, seen: Seen, now: float) -> dict[str, tuple[float, Exit]]:
        if not (self._muster and self._muster.is_gang and self._muster.since):
            return {}
        return {"gang": (self._timeout, self._stalled(sight, seen, self._timeout, now))}

    def _stalled(self, sight: Sight, seen: Seen, seconds: float, now: float) -> Exit:
        hindrance = sight.hindrance or (seen.notice and seen.notice.hindrance)
        why = f". {hindrance.message}" if hindrance else ""
        detail = f"its pod was not running after {format_duration(seconds)}{why}"
        return Exit(now, Cause.STALLED, detail=detail, culprit=sight.node)
