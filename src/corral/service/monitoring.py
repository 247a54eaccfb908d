"""The figures that Prometheus scrapes. Labels name only what admins set up: queues, nodes and their GPUs."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

from corral.model.alerts import AlertKind
from corral.model.cluster import NODE_STATES
from corral.model.job import Cause, State, Task
from corral.model.resources import Quota, Resources
from corral.service.alerts import AlertService
from corral.service.callers import Caller
from corral.service.cluster import ClusterService
from corral.service.meters import MeterService
from corral.service.vitals import Spread, Vitals

__all__ = ["Metric", "MonitoringService", "Spread"]

_UNITS = (("gpus", "GPUs", 1), ("cpus", "CPUs", 1000), ("memory_bytes", "Memory", 1))  # in the order of `Resources`
_TASK_STATES = ("starting", "running", "suspended", "debugging")


@dataclass(frozen=True, slots=True)
class Metric:
    kind: Literal["gauge", "counter", "histogram"]
    name: str  # without the prefix, and without a counter's _total
    help: str
    labels: tuple[str, ...]
    series: Mapping[Any, float | Spread]  # by a tuple with a text for each label


@dataclass(frozen=True, slots=True)
class MonitoringService:
    cluster: ClusterService
    meters: MeterService
    alerts: AlertService
    outage: Callable[[], str | None] = lambda: None  # of the backend's cluster

    def metrics(self, caller: Caller) -> list[Metric]:
        """It costs the number of queues, nodes and running tasks. Any thread may read what it returns."""
        caller.must_be_admin("read the metrics. Prometheus gets a token from: corral token create NAME --metrics")
        return [*self._server(caller), *self._queues(), *self._nodes(), *self._tasks(), *_loop(self._vitals)]

    @property
    def _vitals(self) -> Vitals:
        return self.cluster.control.vitals

    def _server(self, caller: Caller) -> Iterator[Metric]:
        yield _gauge("leader", "1 on the server that schedules.", "", {(): 1})
        yield _gauge("cluster_reachable", "0 while Kubernetes does not answer.", "", {(): self.outage() is None})
        kinds = Counter(alert.trouble.kind for alert in self.alerts.active())
        yield _gauge("alerts", "Open alerts, as corral alerts lists them.", "kind", {(k,): kinds[k] for k in AlertKind})
        if token := self.cluster.roster.tokens.get(caller.token or ""):
            yield _gauge("token_expiry_timestamp_seconds", "When this scrape's token ends.", "", {(): token.expires_at})

    def _queues(self) -> Iterator[Metric]:
        uses, known, now = {use.queue.name: use for use in self.cluster.queues()}, self._vitals.queues, time.time()
        for name in [name for name, one in known.items() if name not in uses and not one.jobs.total()]:
            del known[name]  # it has been deleted
        queues = {(name,): known[name] for name in sorted({*uses, *known})}
        yield _gauge(
            "queue_jobs",
            "Unfinished jobs. An array counts as its elements.",
            "queue state",
            {(*key, state): one.jobs[state] for key, one in queues.items() for state in State if not state.final},
        )
        pending = {key: one.pending_gpus for key, one in queues.items()}
        yield _gauge("queue_pending_gpus", "GPUs that pending jobs ask for.", "queue", pending)
        waits = {key: max(0, now - next(iter(one.pending_since.values()), now)) for key, one in queues.items()}
        yield _gauge("queue_longest_wait_seconds", "For how long the oldest pending job has been so.", "queue", waits)
        closed = {(name,): use.queue.closed for name, use in uses.items()}
        yield _gauge("queue_closed", "1 if it takes no new jobs.", "queue", closed)
        yield from _amounts("queue", "allocated", "that its jobs hold", {name: use.used for name, use in uses.items()})
        guarantees = {name: use.queue.guarantee for name, use in uses.items()}
        yield from _amounts("queue", "guaranteed", "in its guarantee, if it has one", guarantees)
        limits = {name: use.queue.max for name, use in uses.items()}
        yield from _amounts("queue", "max", "that it may hold, if that is limited", limits)
        submitted = {key: one.submitted for key, one in queues.items()}
        yield Metric("counter", "jobs_submitted", "Jobs and array elements submitted.", ("queue",), submitted)
        ended = {(*key, state): one.ended[state] for key, one in queues.items() for state in State if state.final}
        yield Metric("counter", "jobs_ended", "Jobs, and elements that had started.", ("queue", "state"), ended)
        spreads = {key: deepcopy(one.waits) for key, one in queues.items()}
        yield Metric("histogram", "job_wait_seconds", "From a job's submit to its first start.", ("queue",), spreads)

    def _nodes(self) -> Iterator[Metric]:
        site = self.cluster.site
        yield _gauge(
            "node_state",
            "1 for the state that the node is in.",
            "node state",
            {(node.name, state): node.state == state for node in site.nodes for state in NODE_STATES},
        )
        yield from _amounts("node", "capacity", "that it has", {node.name: node.limits for node in site.nodes})
        free = {node.name: _free(node.limits, site.scheduler.free(node.name)) for node in site.nodes}
        yield from _amounts("node", "free", "that nothing holds, whatever its state", free)

    def _tasks(self) -> Iterator[Metric]:
        ledger, meters = self.cluster.control.ledger, self.meters
        states: Counter[tuple[str, ...]] = Counter({(state,): 0 for state in _TASK_STATES})
        counts: Counter[tuple[str, ...]] = Counter()
        measured: Counter[str] = Counter()
        held, cpus, memory, busy, idle = (dict[tuple[str, ...], float]() for _ in range(5))
        for one in self.cluster.site.nodes:
            held[one.name,] = idle[one.name,] = 0
        for key, task in ledger.live.items():
            job, node = ledger.jobs[key.job], (task.node,)
            states[_task_state(task, job.paused),] += 1
            counts[task.node, job.queue] += 1
            _add(held, node, len(task.placement.gpus))
            _add(idle, node, len(task.placement.gpus) * meters.is_idle(key))
            if use := meters.latest(key):
                _add(cpus, node, use.cpus)
                _add(memory, node, use.memory)
                for gpu, percent in zip(task.placement.gpus, use.gpus or (), strict=False):
                    is_taken = (task.node, str(gpu)) in busy  # each pod counts its GPUs from 0
                    busy[task.node, str(measured[task.node] if is_taken else gpu)] = percent / 100
                    measured[task.node] += 1
        yield _gauge("tasks", "Tasks that hold resources.", "state", states)
        yield _gauge("node_tasks", "Its tasks from each queue that has any there.", "node queue", counts)
        yield _gauge("node_allocated_gpus", "GPUs that its tasks hold.", "node", held)
        yield _gauge("node_idle_gpus", "GPUs of tasks that have left all theirs unused for 5 minutes.", "node", idle)
        yield _gauge("node_used_cpus", "CPUs that its tasks keep busy, where that is measured.", "node", cpus)
        yield _gauge("node_used_memory_bytes", "Memory that its tasks use, where that is measured.", "node", memory)
        yield _gauge("gpu_busy_ratio", "How busy a task keeps this GPU, where that is measured.", "node gpu", busy)
        exits: dict[tuple[str, ...], float] = {(cause,): self._vitals.exits[cause] for cause in Cause}
        del exits[Cause.DEPENDENCY,]  # it ends jobs that have no task
        yield Metric("counter", "tasks_ended", "Runs of tasks, by what ended them.", ("cause",), exits)


def _loop(vitals: Vitals) -> Iterator[Metric]:
    for name, text, spread in (
        ("loop_plan_seconds", "A round of the control loop until its commit: events and the plan.", vitals.planning),
        ("loop_commit_seconds", "A commit, with readying the launches that follow from it.", vitals.committing),
    ):
        yield Metric("histogram", name, text, (), {(): deepcopy(spread)})
    yield _gauge("loop_round_age_seconds", "For how long the present round has lasted.", "", {(): vitals.round_age})
    yield Metric("counter", "commit_failures", "Commits that the database refused.", (), {(): vitals.failed_commits})
    yield _gauge("commits_failing", "1 if the last commit failed.", "", {(): vitals.is_failing})


def _gauge(name: str, help: str, labels: str, series: Mapping[Any, float]) -> Metric:
    return Metric("gauge", name, help, tuple(labels.split()), series)


def _amounts(owner: str, name: str, which: str, amounts: Mapping[str, Quota | Resources]) -> Iterable[Metric]:
    for at, (unit, noun, scale) in enumerate(_UNITS):
        stated = ((key, amount[at]) for key, amount in amounts.items())
        series: dict[tuple[str, ...], float] = {(key,): one / scale for key, one in stated if one is not None}
        yield _gauge(f"{owner}_{name}_{unit}", f"{noun} {which}.", owner, series)


def _free(limits: Quota, free: Resources) -> Quota:
    return Quota(*(None if most is None else max(0, left) for most, left in zip(limits, free, strict=False)))


def _add(sums: dict[tuple[str, ...], float], key: tuple[str, ...], amount: float | None) -> None:
    if amount is not None:
        sums[key] = sums.get(key, 0) + amount


def _task_state(task: Task, is_paused: bool) -> str:
    if task.kept:
        return "debugging"
    return "starting" if task.started_at is None else "suspended" if is_paused else "running"
