"""Seeded random clusters and histories, checked against books that the test keeps itself."""

import os
import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from corral.model.affinity import Match, Taint, Toleration
from corral.model.cluster import Node, NodeChoice, Policy, Queue
from corral.model.indices import IndexSet
from corral.model.job import JobId
from corral.model.resources import NOTHING, Quota, Resources
from corral.scheduling.forecast import forecast
from corral.scheduling.replay import Replay
from corral.scheduling.requests import NEVER, Needs, Request, RequestId
from corral.scheduling.scheduler import Scheduler, Setup

SEEDS = range(int(os.environ.get("SCHEDULER_SEEDS", "55")))
CHOICES = [
    NodeChoice(avoided=("n0",)),
    NodeChoice(tolerations=(Toleration("own"),)),
    NodeChoice(affinity=((Match("r", "Gt", ("1",)),), (Match("metadata.name", "In", ("n0",)),))),
]


def random_setup(rng, guarantees=True, limits=True):
    nodes = [
        Node(
            f"n{i}",
            Resources(rng.choice([2, 4, 4, 8]), rng.choice([8000, 16000]), 16),
            rng.choice("XY"),
            {"r": rng.choice("12")},
            taints=(Taint("own"),) * (i == 3),
            max_tasks=3 if i == 1 else None,
        )
        for i in range(rng.randint(1, 5))
    ]

    def maybe(allowed, *values):
        return rng.choice([None, None, *values]) if allowed else None

    queues = [
        Queue(
            name,
            guarantee=Quota(maybe(guarantees, 2, 4, 4)),
            max=Quota(maybe(limits, 4, 8), maybe(limits, 12000)),
            gpus_per_user=maybe(limits, 4),
            eligible_per_user=maybe(limits, 2),
        )
        for name in "abc"[: rng.randint(1, 3)]
    ]
    return Setup(tuple(nodes), tuple(queues), rng.choice([Policy.DEFAULT] * 3 + [Policy.EASY, Policy.FIFO]), grace=30)


def random_requests(rng, setup, count=50, endless=True, priorities=True):
    scheduler, requests, now = Scheduler(setup), [], 0
    while len(requests) < count:
        now += rng.choice([0, 0, 10, 300, 2000])
        shape = tuple(
            (
                Resources(rng.choice([0, 1, 1, 2, 4]), rng.choice([1000, 4000]), rng.choice([0, 4]), 1),
                rng.choice([1, 1, 2, 3]),
            )
            for _ in range(rng.choice([1, 1, 1, 2]))
        )
        needs = Needs(
            shape, rng.choice([None] * 5 + ["X"]), rng.choice([()] * 5 + [(("r", "1"),)]), rng.random() < 0.05
        )
        needs = needs._replace(spread=rng.random() < 0.15, choice=rng.choice([None] * 9 + CHOICES))
        queue = rng.choice(setup.queues).name
        if not scheduler.misfit(needs, queue):
            limit = rng.choice([100, 600, 3600, 20000, *[NEVER] * endless])
            copies = IndexSet.of(range(rng.choice([1, 1, 1, 4])))
            priority = rng.choice([0, 0, 0, 1, -1]) * priorities
            cap = rng.choice([None, 2])
            requests.append(
                Request(RequestId(len(requests)), needs, copies, rng.choice("uvw"), queue, now, limit, priority, cap)
            )
    return requests


def random_churn(rng, setup):
    """When the nodes change, and to what. In the end they are as they were."""
    nodes, changes, now = list(setup.nodes), [], 0
    for _ in range(60):
        now += rng.choice([1, 50, 400, 2000])
        usual = setup.nodes[position := rng.randrange(len(nodes))]
        taken = Resources(rng.choice([0, 0, 1, 2]), rng.choice([100, 4000, 8000]), rng.choice([0, 8]), 1)
        closed, smaller = (
            replace(usual, drained=True, closed="cordoned"),
            replace(usual, capacity=Resources(2, 4000, 8)),
        )
        nodes[position] = rng.choice([*[usual] * 4, *[replace(usual, taken=taken)] * 5, closed, smaller, None])
        changes.append((now, tuple(filter(None, nodes))))
    return [*changes, (now + 1, setup.nodes)]


class History:
    def __init__(self, setup, requests, to_their_limits=False, churn=()):
        def end_of(allocation):
            limit = allocation.request.time_limit
            share = 1 if to_their_limits else random.Random(str(allocation.unit)).choice([0.1, 0.5, 1])
            return allocation.started_at + share * min(limit, 30000)

        self.setup, self.scheduler, self.arrivals = setup, Scheduler(setup), list(requests)
        self.churn = list(churn)
        self.replay = Replay(self.scheduler, end_of)
        self.now, self.running, self.done, self.plans, self.leaving = 0, {}, [], [], set()

    def next_time(self):
        arrival, change = (one.submitted_at for one in self.arrivals[:1]), (at for at, _ in self.churn[:1])
        return min([self.replay.next_end, self.scheduler.due or NEVER, *arrival, *change])

    def steps(self):
        while (now := self.next_time()) < NEVER:
            self.now = now
            while self.churn and self.churn[0][0] <= now:
                self.setup = replace(self.setup, nodes=self.churn.pop(0)[1])
                self.scheduler.configure(self.setup)
            for allocation, done in self.replay.finish(now):
                del self.running[allocation.unit]
                self.leaving.discard(allocation.unit)
                self.done += [allocation.unit] * done
            while self.arrivals and self.arrivals[0].submitted_at <= now:
                self.scheduler.submit(self.arrivals.pop(0))
            plan = self.replay.plan(now)
            self.running |= {start.unit: start for start in plan.starts}
            self.leaving |= {unit for unit, _ in plan.preemptions}
            self.plans.append((now, plan))
            assert len(self.plans) < 5000, "it goes round in circles"
            yield plan

    def run(self):
        for _ in self.steps():
            pass
        return self


def assert_within_bounds(history):
    nodes = {node.name: node for node in history.setup.nodes}
    used, sharers = defaultdict(Resources), defaultdict(set)
    for unit, allocation in history.running.items():
        request, needs = allocation.request, allocation.request.needs
        assert [need for _, need in allocation.slots] == [need for need, count in needs.shape for _ in range(count)]
        assert not needs.spread or len(dict(allocation.slots)) == len(allocation.slots)
        for name, need in allocation.slots:
            assert not needs.choice or name not in needs.choice.avoided
            assert name != "n3" or needs.tolerations
            assert not (needs.choice and needs.choice.affinity) or name == "n0" or nodes[name].labels["r"] == "2"
            assert not (needs.gpu_model and need.gpus) or nodes[name].gpu_model == needs.gpu_model
            assert set(needs.labels) <= set(nodes[name].labels.items())
            sharers[name].add(unit)
            for account in (name, request.queue, (request.queue, request.user)):
                used[account] += need
    for name, node in nodes.items():
        assert node.room.holds(used[name])
        assert len(sharers[name]) == 1 or not any(history.running[one].request.needs.exclusive for one in sharers[name])
    for queue in history.setup.queues:
        assert queue.max.ceiling.holds(used[queue.name])
        assert all(used[queue.name, user].gpus <= (queue.gpus_per_user or 999) for user in "uvw")
    for job, count in Counter(unit.job for unit in history.running).items():
        assert all(count <= (one.request.max_running or 99) for one in history.running.values() if one.unit.job == job)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_bound_is_passed_gangs_are_whole_and_every_job_ends_once(seed):
    setup = random_setup(rng := random.Random(seed))
    history = History(setup, requests := random_requests(rng, setup))
    for _ in history.steps():
        assert_within_bounds(history)
        reasons, books = history.scheduler.reasons(history.now), history.scheduler.books
        assert all(reasons.explain(request) for own in books.requests.values() for request in own.values())
    assert sorted(history.done) == [(one.id.job, "", copy) for one in requests for copy in one.copies]


@pytest.mark.parametrize("seed", SEEDS)
def test_while_nodes_come_go_and_are_taken_jobs_start_only_where_there_is_room_and_all_end(seed):
    setup = random_setup(rng := random.Random(seed))
    requests = [
        one._replace(stalled_on=rng.choice([()] * 4 + [(frozenset({"n1"}), frozenset({"n0"}))]))
        for one in random_requests(rng, setup, count=30)
    ]
    history = History(setup, requests, churn=random_churn(rng, setup))
    for plan in history.steps():
        nodes, used = {node.name: node for node in history.setup.nodes}, defaultdict(Resources)
        for name, need in (slot for one in history.running.values() for slot in one.slots):
            used[name] += need
        for name, need in (slot for start in plan.starts for slot in start.slots):
            assert not nodes[name].drained
            assert all(left >= 0 for left, asked in zip(nodes[name].room - used[name], need, strict=True) if asked)
        reasons, books = history.scheduler.reasons(history.now), history.scheduler.books
        assert all(reasons.explain(request) for own in books.requests.values() for request in own.values())
        for host in books.nodes.hosts:
            assert sum((amount for _, amount in host.held.values()), host.free) == nodes[host.name].room
        assert books.nodes.free == sum((host.free.at_least_nothing() for host in books.nodes.open), NOTHING)
    assert sorted(history.done) == [(one.id.job, "", copy) for one in requests for copy in one.copies]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_events_give_the_same_plans(seed):
    setup = random_setup(rng := random.Random(seed))
    requests = random_requests(rng, setup)
    asked = History(setup, requests)
    for _ in asked.steps():  # and asking why changes nothing
        asked.scheduler.reasons(asked.now).window()
    assert History(setup, requests).run().plans == asked.plans


@pytest.mark.parametrize("seed", SEEDS)
def test_neither_backfill_nor_a_change_of_other_nodes_delays_a_reservation(seed):
    setup = random_setup(rng := random.Random(seed), guarantees=False, limits=seed % 2)
    spare = Node("spare", Resources(0, 100))  # too small for any job
    versions = [(), (spare,), (replace(spare, taken=Resources(0, 50)),)]
    churn = [(at, (*setup.nodes, *rng.choice(versions))) for at in range(0, 30000, 700) if seed % 4 > 1]
    history = History(setup, random_requests(rng, setup, endless=seed % 3 == 0, priorities=False), churn=churn)
    promised = {}
    for plan in history.steps():
        for start in plan.starts:
            assert history.now <= promised.pop(start.request.id, NEVER)
        books = history.scheduler.books
        if (first := books.firm and books.first) and (window := history.scheduler.reasons(history.now).window()):
            promised[first] = min(history.now + window + 1e-6, promised.get(first, NEVER))
    assert not promised


@pytest.mark.parametrize("seed", SEEDS)
def test_only_borrowers_are_preempted_and_their_claimant_starts_within_the_grace(seed):
    setup = random_setup(rng := random.Random(seed))
    history, due = History(setup, random_requests(rng, setup)), {}
    guarantees = {queue.name: queue.guarantee.gpus or 0 for queue in setup.queues}

    def gpus_of(queue):
        return sum(one.request.needs.total.gpus for one in history.running.values() if one.request.queue == queue)

    for plan in history.steps():
        for start in plan.starts:
            assert history.now <= due.pop(start.request.id, NEVER)
        for unit, claimant in plan.preemptions:
            victim = history.running[unit]
            assert victim.started_at < history.now
            assert victim.request.queue != claimant.queue
            never_guaranteed = victim.request.needs.exclusive or not victim.request.needs.total.gpus
            assert gpus_of(victim.request.queue) > guarantees[victim.request.queue] or never_guaranteed
            assert claimant.needs.total.gpus <= guarantees[claimant.queue]
            due[claimant.id] = history.now + setup.grace
    assert not due


@pytest.mark.parametrize("seed", SEEDS)
def test_the_forecast_is_exact_when_jobs_run_to_their_limits_and_nothing_arrives(seed):
    setup = random_setup(rng := random.Random(seed))
    requests = random_requests(rng, setup, count=25, endless=False)

    def until_the_last_arrival():
        history = History(setup, requests, to_their_limits=True)
        next(plan for plan in history.steps() if not history.arrivals)
        return history

    real = until_the_last_arrival()
    asked_at, waiting, seen = real.now, list(real.scheduler.books.requests), len(real.plans)
    starts = [start for _, plan in real.run().plans[seen:] for start in plan.starts]
    for job in rng.sample(waiting, min(4, len(waiting))):
        copy = until_the_last_arrival()
        expected = forecast(copy.scheduler, asked_at, JobId(job), returning=frozenset(copy.replay._returning))
        assert expected.start == next(start.started_at for start in starts if start.unit.job == job)
