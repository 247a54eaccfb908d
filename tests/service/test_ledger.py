"""Random histories through the real ledger, scheduler and store, with failed commits and restarts among them."""

import asyncio
import os
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from corral.backends.local.devices import Devices
from corral.backends.local.machine import LocalNode
from corral.model import completion, deadlines
from corral.model.affinity import Match, Taint, Toleration
from corral.model.cluster import Node, Queue
from corral.model.errors import Conflict
from corral.model.events import Launch, Order, Resume, Stop, Suspend, TaskEnded, TaskKept, TaskStarted, Tell
from corral.model.findings import Blame, Finding
from corral.model.indices import parse_array
from corral.model.job import Cause, Exit, JobId, State
from corral.model.resources import Quota, Resources
from corral.model.spec import JobSpec, Origin, Role
from corral.scheduling.scheduler import Scheduler, Setup
from corral.service import demands
from corral.service.directory import Directory
from corral.service.dispatch import Dispatch
from corral.service.holdings import Holdings
from corral.service.ledger import Ledger
from corral.store.database import open_database
from corral.store.reader import JobFilter, Reader
from corral.store.writer import Receipt, Writer

NODES = [
    LocalNode(Node("a", Resources(2, 4000)), (0, 1)),
    LocalNode(Node("b", Resources(2, 4000)), (2, 3)),
    LocalNode(Node("c", Resources(1, 1000), taints=(Taint("own"),)), (4,)),
]
QUEUES = (Queue("p", guarantee=Quota(2)), Queue("q", guarantee=Quota(1), max=Quota(3), eligible_per_user=2))


class Hardware(Devices):
    """The part of a backend that the ledger needs."""

    def assign(self, node, role, leader, job, index):
        return super().assign(node, role, leader)


class World:
    def __init__(self, path, seed, ports):
        self.rng, self.engine, self.ports = random.Random(seed), open_database(path), ports
        self.reader, self.known, self.now = Reader(self.engine), [], 0
        self.launched, self.running, self.told_to_stop, self.reports = set(), set(), set(), []
        self.may_stay, self.kept, self.held = set(), {}, set()
        self.restart()

    def restart(self):
        self.writer, devices = Writer(self.engine), Hardware(NODES, self.ports)
        self.scheduler = Scheduler(Setup(tuple(local.node for local in NODES), QUEUES))
        holdings = Holdings(self.scheduler, devices)
        self.ledger = Ledger(holdings, self.reader.job, self.reader.unfinished(), self.writer.last_job)
        self.dispatch = Dispatch(self.ledger, self.scheduler, devices)

    def submit(self):
        rng = self.rng
        roles = tuple(
            Role(
                name,
                replicas=rng.randint(1, 2),
                gpus=rng.choice([0, 1, 1, 2]),
                min_failed=rng.choice([1, 1, 2, None]),
                min_succeeded=rng.choice([None, 1]),
                task_retries=rng.randint(0, 1),
            )
            for name in "xy"[: rng.randint(1, 2)]
        )
        array = parse_array(rng.choice(["1-4", "1-4%2"])) if rng.random() < 0.3 else None
        spec = JobSpec(roles, "job", rng.choice("pq"), rng.randint(0, 1), retries=rng.randint(0, 1), array=array)
        spec = replace(spec, gang=bool(array) or rng.random() < 0.5, platform_retries=rng.randint(0, 1))
        spec = replace(spec, debug=True, debug_hold=50) if rng.random() < 0.4 else spec
        spec = replace(spec, deadline=rng.choice([None, None, 5, 30]), tolerations=(Toleration(),) * rng.randint(0, 1))
        spec = replace(spec, affinity=((Match("metadata.name", "NotIn", ("a",)),),)) if rng.random() < 0.2 else spec
        if not spec.gang:
            spec = replace(spec, max_running=rng.choice([None, 1, 2]), failure_budget=rng.choice([None, 0, 1, 3]))
            if rng.random() < 0.3:
                spec = replace(spec, roles=(replace(roles[0], renews=True), *roles[1:]), time_limit=40)
        if any(self.scheduler.misfit(needs, spec.queue) for needs in demands.needs(spec).values()):
            return []
        after = tuple(rng.sample(self.known, min(len(self.known), rng.choice([0, 0, 0, 1, 2]))))
        spec = replace(spec, after=tuple(map(str, after)))
        number = self.ledger.add(spec, "ada", after, Receipt(Origin("/")), self.now)
        return [JobId(number), *(JobId(number, index) for index in (array.indices if array else ()))]

    def end_a_task(self):
        if self.running:
            key = self.rng.choice(sorted(self.running, key=str))
            endings = [(Cause.EXITED, 0)] * 6 + [(Cause.EXITED, 1)] * 2 + [(Cause.TIME_LIMIT, 143), (Cause.LOST, None)]
            endings += [(Cause.STALLED, None)]
            ending = (Cause.STOPPED, 143) if key in self.told_to_stop else self.rng.choice(endings)
            finding = None if ending[1] == 0 else Finding("x", "", "", blame=self.rng.choice(list(Blame)))
            exit = Exit(self.now, *ending, finding=finding)
            if key in self.kept:  # as a supervisor does: it leaves when told, or when a hold or a failure has timed out
                if self.kept[key].succeeded and key not in self.told_to_stop | self.held:
                    return
                report = TaskEnded(key, replace(self.kept[key], at=self.now))
            elif key in self.may_stay and exit.cause is Cause.EXITED:
                self.kept[key], report = exit, TaskKept(key, exit)
            else:
                report = TaskEnded(key, exit)
            self.running -= {key} if isinstance(report, TaskEnded) else set()
            self.reports += [report] * self.rng.choice([1, 1, 2])

    def round(self, commands=(), submits=0, fails=False):
        self.now += 1
        for report in self.reports:
            self.ledger.report(report)
        for job_id, kind in commands:
            with suppress(Conflict):
                self.ledger.command(job_id, kind(self.now))
        added = [job_id for _ in range(submits) for job_id in self.submit()]
        self.again = self.dispatch.run(self.now)
        if fails:
            self.ledger.undo()
        else:
            self.commit()
            self.known += added
            for job in self.ledger.jobs.values():
                if (due := deadlines.due_at(job)) and due <= self.now and not job.paused:
                    assert job.state in ("stopping", "debugging")
        self.check()

    def commit(self):
        self.writer.commit(self.ledger.changes())
        effects, self.reports = self.ledger.effects, []
        self.ledger.confirm()
        for effect in effects:
            if isinstance(effect, Launch):
                keys = {task.key for task in effect.tasks}
                assert not keys & self.launched
                self.launched |= keys
                self.running |= keys
                self.reports += [TaskStarted(self.now, key) for key in sorted(keys, key=str)]
                job = self.ledger.jobs[effect.tasks[0].key.job]
                self.may_stay |= {
                    one.key for one in effect.tasks if job.spec.debug and completion.may_be_last_try(job, one)
                }
                assert self.now < (deadlines.due_at(job) or self.now + 1)
                assert not completion.winding_down(job)
                assert job.spec.failure_budget is None or completion.failed_runs(job) <= job.spec.failure_budget
                assert len(keys) == job.spec.task_count or not job.spec.gang
                assert all(self.ledger.find(JobId.parse(other)).state == "succeeded" for other in job.spec.after)
            elif isinstance(effect, Tell) and effect.order is Order.STOP:
                self.told_to_stop |= set(effect.keys)
            elif isinstance(effect, Tell) and effect.order is Order.KEEP:
                self.held |= set(effect.keys)

    def check(self):
        jobs = self.ledger.jobs
        assert {job.id: job for job in self.reader.unfinished()} == jobs
        live = [(job, task) for job in jobs.values() for task in job.live_tasks]
        assert {task.key: task for _, task in live} == self.ledger.live
        assert self.running <= set(self.ledger.live)
        held = Counter(thing for _, task in live for thing in (*task.placement.gpus, task.placement.port))
        assert set(held.values()) <= {1}
        for local in NODES:
            here = [
                job.spec.role(task.key.role).resources for job, task in live if task.placement.node == local.node.name
            ]
            assert self.scheduler.free(local.node.name) == local.node.capacity - sum(here, Resources())
            assert self.scheduler.free(local.node.name).holds(Resources())
        for queue in QUEUES:
            assert self.ledger.unfinished[queue.name, "ada"] == sum(
                job.unfinished for job in jobs.values() if job.queue == queue.name
            )
        for job in jobs.values():
            assert job.failures <= job.spec.retries + 1
            assert sum(attempt.excused for attempt in job.attempts) <= job.spec.platform_retries
            assert not any(attempt.hold for attempt in job.attempts[:-1])
            assert len(job.live_tasks) <= (job.spec.max_running or 99)
            nodes = {task.placement.node for task in job.tasks}
            assert job.spec.tolerations or "c" not in nodes
            assert not job.spec.affinity or "a" not in nodes
            if job.hold:
                assert (job.state, job.verdict.state, job.spec.debug) == ("debugging", "failed", True)
            if job.array:
                counts = job.array
                assert len(counts.waiting) + counts.unfinished + counts.succeeded + counts.failed + counts.stopped == 4
                assert counts.debugging == sum(one.number == job.id.number for one in self.ledger.held)
                assert counts.running <= (job.spec.array.max_running or 4)


def test_a_task_that_renews_keeps_its_first_run_and_its_last_ten(tmp_path):
    world = World(tmp_path / "db", 0, range(20000, 30000))
    spec = JobSpec((Role(renews=True),), "job", "p", gang=False, platform_retries=0)
    world.ledger.add(spec, "ada", (), Receipt(Origin("/")), 0)
    while len(world.launched) < 30:
        world.now += 300
        world.reports += [TaskEnded(key, Exit(world.now, Cause.EXITED, 0)) for key in world.running]
        world.running.clear()
        world.round()
    assert [task.key.run for _, task in world.reader.tasks_since(JobId(1), 0, 100)] == [0, *range(20, 30)]
    world.engine.dispose()


@pytest.fixture
def world(tmp_path, request):
    seed = request.param
    made = World(tmp_path / "db", seed, range(20000, 20007 if seed % 5 == 0 else 30000))  # some run out of ports
    yield made
    made.engine.dispose()


@pytest.mark.parametrize("world", range(int(os.environ.get("LEDGER_SEEDS", "15"))), indirect=True)
def test_the_books_balance_and_every_job_ends(world):
    rng = world.rng
    for _ in range(70):
        for _ in range(rng.randint(0, 3)):
            world.end_a_task()
        named = rng.sample(world.known, min(len(world.known), rng.choice([0, 0, 1, 2])))
        commands = [(job_id, rng.choice([Stop, Suspend, Resume, Resume])) for job_id in named]
        world.round(commands, submits=rng.choice([0, 0, 0, 1, 2]), fails=rng.random() < 0.15)
        if rng.random() < 0.05:
            world.restart()

    world.round([(job_id, Resume) for job_id in world.known])
    while world.running or world.reports or world.again:
        assert world.now < 1000
        for _ in range(3):
            world.end_a_task()
        world.round()
    assert world.launched
    assert world.ledger.jobs == {}
    assert all(world.ledger.find(job_id).state.final for job_id in world.known)


def test_starts_and_exits_read_nothing_from_the_store_which_may_be_away(tmp_path):
    world = World(tmp_path / "corral.db", 0, range(20000, 20100))
    ledger, spec = world.ledger, JobSpec((Role(gpus=1),), "job", "p")
    array = ledger.add(replace(spec, array=parse_array("1-3%1")), "ada", (), Receipt(Origin("/")), 0)
    dependent = ledger.add(spec, "ada", (JobId(array, 3),), Receipt(Origin("/")), 0)
    ledger._stored = lambda job_id: pytest.fail(f"{job_id} is read")
    for _ in range(3):
        assert ledger.jobs[JobId(dependent)].waiting_for
        world.dispatch.run(1)
        (key,) = ledger.live
        ledger.report(TaskEnded(key, Exit(2, Cause.EXITED, 0)))
        ledger.confirm()
    assert not ledger.jobs[JobId(dependent)].waiting_for


@pytest.mark.parametrize("world", range(3), indirect=True)
def test_a_listing_from_memory_is_what_the_store_has_even_with_a_commit_under_way(world):
    for _ in range(30):
        world.end_a_task()
        world.round(submits=1)
        for job_id in world.known[-3:]:
            world.ledger.command(job_id, Stop(world.now))
        for states in ((), (State.PENDING, State.HELD), (State.RUNNING, State.FAILED)):
            stored = world.reader.listing(wanted := JobFilter(states, limit=8))
            listed = asyncio.run(Directory(world.reader, world.ledger).listed(wanted))
            assert listed == [job if job.state.final else world.reader.job(job.id) for job in stored]
        world.ledger.undo()


@pytest.mark.parametrize(("change", "states"), [(Stop, ()), (Stop, (State.PENDING,)), (Suspend, (State.PENDING,))])
@pytest.mark.parametrize("world", [1], indirect=True)
def test_a_page_stays_full_and_true_when_a_job_moves_on_after_the_query(world, change, states):
    for _ in range(3):
        world.ledger.add(JobSpec((Role(),), "job", "p"), "ada", (), Receipt(Origin("/")), 0)
    world.commit()

    class Overtaken(Reader):
        def listing_besides(self, *question):
            found = super().listing_besides(*question)
            world.ledger.command(JobId(3), change(1))
            world.commit()
            return found

    listed = asyncio.run(Directory(Overtaken(world.engine), world.ledger).listed(JobFilter(states, limit=2)))
    wanted = [(2, "pending"), (1, "pending")] if states else [(3, "stopped"), (2, "pending")]
    assert [(job.id.number, job.state) for job in listed] == wanted
