"""The installation's pods, Jobs and their events, as the watches have them, by the name of their task."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from corral.backends.kubernetes.link.connection import EVENTS, JOBS, PODS, Connection, Json
from corral.backends.kubernetes.link.mirror import Mirror
from corral.backends.kubernetes.names import TASK, Names
from corral.backends.kubernetes.tasks import notices
from corral.backends.kubernetes.tasks.notices import Notice
from corral.model.errors import Refusal


@dataclass(slots=True)
class Seen:
    """Of one task. A Job may make a second pod, but only the first is the task's."""

    pod: Json | None = None  # as it was last seen
    job: Json | None = None
    gone: set[str] = field(default_factory=set)  # PODS, JOBS
    present: dict[str, tuple[str, str]] = field(default_factory=dict)  # kind and name of all its objects, by uid
    notice: Notice | None = None
    is_cut_off: bool = False  # its node is down
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def has_job_ended(self) -> bool:
        return self.job is not None and any(self.job["status"].get(count) for count in ("succeeded", "failed"))

    def take(self, kind: str, state: Json) -> None:
        self.present[state["metadata"]["uid"]] = kind, state["metadata"]["name"]
        if kind == JOBS:
            self.job = state
        elif self.pod is None or _is_later(state, self.pod):
            self.notice = self.notice if self.pod else None  # those of its Job are out of date
            self.pod = state
        self.changed.set()

    def lose(self, kind: str, state: Json) -> None:
        self.present.pop(state["metadata"]["uid"], None)
        known = self.job if kind == JOBS else self.pod
        if known and known["metadata"]["uid"] == state["metadata"]["uid"]:
            self.gone.add(kind)
            self.changed.set()


class Sightings:
    def __init__(self, connection: Connection, names: Names, tenant: bool, stray: Callable[[str, Json], None]) -> None:
        """`stray` gets the kind and the state of an object whose task is not in `tasks`."""
        self.tasks: dict[str, Seen] = {}
        self.listed_at = dict.fromkeys((PODS, JOBS), 0.0)  # by `time.monotonic`
        self._namespace, self._stray = connection.namespace, stray
        self._task_of: dict[str, str] = {}  # by an object's own name
        ours = {"labelSelector": f"{names.selector},{TASK}"}
        self._needed = {
            kind: Mirror(
                connection,
                connection.path(kind),
                partial(self._changed, kind),
                ours,
                _slim,
                partial(self._take, kind),
                partial(self._listed, kind),
            )
            for kind in (PODS, JOBS)[: 1 + tenant]
        }
        telling = {"fieldSelector": ",".join(f"reason!={reason}" for reason in notices.ROUTINE)}
        self._events = Mirror(connection, connection.path(EVENTS), self._heard, telling, _slim_event)

    async def run(self) -> None:
        async def events() -> None:
            await asyncio.gather(*(mirror.settled.wait() for mirror in self._needed.values()))
            await self._events.run()

        await asyncio.gather(*(mirror.run() for mirror in self._needed.values()), events())

    async def settled(self) -> None:
        for kind, mirror in self._needed.items():
            await mirror.settled.wait()
            if mirror.denied:
                raise Refusal(f"Corral needs to watch the {kind} of namespace {self._namespace}: {mirror.denied}")

    def _changed(self, kind: str, before: Json | None, after: Json | None) -> None:
        if after:
            self._task_of[after["metadata"]["name"]] = task_of(after)
            if task_of(after) not in self.tasks:
                self._stray(kind, after)
            self._take(kind, after)
        elif before:
            self._task_of.pop(before["metadata"]["name"], None)
            if seen := self.tasks.get(task_of(before)):
                seen.lose(kind, before)

    def _take(self, kind: str, state: Json) -> None:
        if seen := self.tasks.get(task_of(state)):
            seen.take(kind, state)

    def _listed(self, kind: str, began: float) -> None:
        self.listed_at[kind] = began
        for seen in self.tasks.values():
            seen.changed.set()

    def _heard(self, before: Json | None, event: Json | None) -> None:
        name = event["involvedObject"].get("name", "") if event else ""
        if not (event and (seen := self.tasks.get(self._task_of.get(name, name)))):
            return
        notice, of_job = Notice.of(event), event["involvedObject"].get("kind") == "Job"
        if not (of_job and seen.pod) and (seen.notice is None or notice.at >= seen.notice.at):
            seen.notice = notice
            seen.changed.set()


def task_of(state: Json) -> str:
    return str(state["metadata"]["labels"][TASK])


def _is_later(state: Json, known: Json) -> bool:
    """A direct read can overtake the watch, and a pod that has ended stays so."""
    ended = [one.get("status", {}).get("phase") in ("Succeeded", "Failed") for one in (state, known)]
    return bool(state["metadata"]["uid"] == known["metadata"]["uid"]) and ended[0] >= ended[1]


def _slim(state: Json) -> Json:
    about, spec = state["metadata"], state["spec"]
    about.pop("managedFields", None)
    kept = {part: spec[part] for part in ("nodeName", "activeDeadlineSeconds") if part in spec}
    spec = kept | {kind: list(map(_slim_container, spec.get(kind, ()))) for kind in ("containers", "initContainers")}
    return {"metadata": about, "spec": spec, "status": state.get("status", {})}


def _slim_container(container: Json) -> Json:
    return {"resources": {}} | {
        part: container[part] for part in ("name", "resources", "restartPolicy") if part in container
    }


def _slim_event(event: Json) -> Json:
    about = {part: event["metadata"][part] for part in ("name", "uid", "resourceVersion")}
    if not event["involvedObject"].get("name", "").startswith("corral-"):
        return {"metadata": about, "involvedObject": {}}
    parts = ("involvedObject", "reason", "message", "type", "series", "lastTimestamp", "eventTime")
    return {"metadata": about} | {part: event[part] for part in parts if event.get(part)}
