"""How busy and how full the GPUs of running pods are. The API does not know, so each pod is asked in its turn."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from corral.backends.kubernetes.inside import gpu_query
from corral.backends.kubernetes.inside.gpu_query import NoCluster, NoFigures, NoRight, Row
from corral.backends.kubernetes.link.connection import Connection, Json
from corral.backends.kubernetes.pods.allotments import gpus_in, is_sidecar
from corral.model.job import TaskKey
from corral.model.use import Use

log = logging.getLogger(__name__)

SPACING = 0.1  # the least seconds between two questions. Each is a call to the API server and a process on a node
QUICK_ANSWER = 2.0  # a later one counts from the next pass on
STALE_AFTER = 60.0  # seconds without an answer, after which the one before no longer holds
LONGEST_PAUSE = 600.0  # between two questions that fail

_OFF = "The setting kubernetes.gpu_use_every is none."
_NO_RIGHT = "Corral's account needs get and create on pods/exec, to run nvidia-smi in the pod."
_USUAL = "It takes about a minute, and a pod whose nvidia-smi shows just its own, undivided GPUs."


@dataclass(frozen=True, slots=True)
class _Target:
    pod: str
    containers: Mapping[str, int]  # those that run and have GPUs, with their number
    held: int  # the pod keeps the GPUs of a container that has ended, an init container's too


@dataclass(slots=True)
class _Asked:
    use: Use | None = None
    due: float = 0.0
    failures: int = 0  # in a row
    question: asyncio.Task[None] | None = None
    since: float = math.inf  # when the open question was put


class GpuMeter:
    def __init__(self, connection: Connection, every: float | None) -> None:
        self._connection, self._every = connection, every
        self._asked: dict[TaskKey, _Asked] = {}
        self._turn = asyncio.Lock()
        self.lack = _USUAL if every else _OFF  # why a task has no figures

    @property
    def fresh_for(self) -> float:
        return self._every if self._every and self._asked else math.inf

    async def measure(self, pods: Mapping[TaskKey, Json]) -> dict[TaskKey, Use]:
        """The latest answers. A pod never has two questions open, so a driver that hangs piles up no processes."""
        if self._every is None:
            return {}
        wanted = {key: found for key, pod in pods.items() if (found := _target(pod))}
        for key in self._asked.keys() - wanted.keys():
            if question := self._asked.pop(key).question:
                question.cancel()
        now, fresh = time.monotonic(), []
        for key, target in wanted.items():
            asked = self._asked.setdefault(key, _Asked())
            if asked.due <= now and (asked.question is None or asked.question.done()):
                asked.due = now + self._every
                asked.question = asyncio.create_task(self._ask(key, asked, target, self._every))
                fresh.append(asked.question)
        if fresh:
            await asyncio.wait(fresh, timeout=QUICK_ANSWER)
        oldest = time.monotonic() - STALE_AFTER
        return {key: one.use for key, one in self._asked.items() if one.use and one.since > oldest}

    def close(self) -> None:
        for asked in self._asked.values():
            if asked.question:
                asked.question.cancel()

    async def _ask(self, key: TaskKey, asked: _Asked, target: _Target, every: float) -> None:
        async with self._turn:
            await asyncio.sleep(SPACING)
        asked.since, rows, use = time.monotonic(), list[Row](), None
        late = asyncio.get_running_loop().call_later(STALE_AFTER, _complain, key, "nvidia-smi does not answer")
        try:
            for container, count in target.containers.items():
                if len(found := await gpu_query.ask(self._connection, target.pod, container)) != count:
                    raise NoFigures(f"nvidia-smi shows {len(found)} where {container} has {count}")
                rows += found
            use, asked.failures, self.lack = _use_of(rows, target.held), 0, _USUAL
        except NoCluster:
            pass
        except NoFigures as why:
            self.lack = _NO_RIGHT if isinstance(why, NoRight) else _USUAL
            asked.failures += 1
            asked.due = time.monotonic() + max(every, min(LONGEST_PAUSE, every * 2 ** min(asked.failures - 1, 10)))
            if asked.failures == 2:  # a task that starts or ends can fail once
                _complain(key, f"{why}. {_NO_RIGHT}" if isinstance(why, NoRight) else str(why))
        finally:
            late.cancel()
            asked.use, asked.since = use, math.inf


def _complain(key: TaskKey, why: str) -> None:
    log.warning("The GPUs of task %s of job %s cannot be measured: %s", key.label, key.job, why)


def _target(pod: Json) -> _Target | None:
    """None for a pod without GPUs, and while its init containers run."""
    spec, status = pod["spec"], pod["status"]
    statuses = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    running = {one["name"] for one in statuses if "running" in one.get("state", {})}
    init = spec.get("initContainers", ())
    lasting = {
        one["name"]: count for one in (*spec["containers"], *filter(is_sidecar, init)) if (count := gpus_in(one))
    }
    held, sidecars = sum(lasting.values()), 0
    for one in init:
        held = max(held, sidecars + gpus_in(one))
        sidecars += gpus_in(one) * is_sidecar(one)
    if not held or spec["containers"][0]["name"] not in running:
        return None
    return _Target(pod["metadata"]["name"], {name: count for name, count in lasting.items() if name in running}, held)


def _use_of(rows: list[Row], held: int) -> Use:
    """Each figure is unknown if it is for any of the GPUs. Those of no running container are unused."""
    percents = tuple(row.percent for row in rows if row.percent is not None)
    memories = [(row.used, row.capacity) for row in rows if row.used is not None and row.capacity]
    used, capacity = map(sum, zip(*memories, strict=True)) if rows and len(memories) == len(rows) else (None, None)
    if len(percents) < len(rows) and used is None:
        raise NoFigures("nvidia-smi tells nothing of them, as with MIG")
    gpus = percents + (0,) * (held - len(rows)) if len(percents) == len(rows) else None
    return Use(gpus=gpus, gpu_memory=used, gpu_capacity=capacity)
