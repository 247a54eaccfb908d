import logging
from dataclasses import replace

import pytest

from corral.model import lifecycle
from corral.model.cluster import Node
from corral.model.events import Placed, Preempt, Resume, Stop, Suspend, TaskEnded, TaskStarted
from corral.model.job import Cause, Exit, JobId, Placement, TaskKey
from corral.model.resources import Resources
from corral.model.spec import JobSpec, Role
from corral.service.chronicle import Chronicle
from corral.store.writer import Changes

KEY = TaskKey(JobId(1), 1, "main", 0)


@pytest.fixture
def told(caplog):
    caplog.set_level(logging.INFO)
    return lambda *names: [tuple(map(record.fields.get, names)) for record in caplog.records]


def test_a_job_is_followed_through_a_suspension_and_a_preemption(told):
    job = lifecycle.submitted(1, JobSpec((Role(),), "name", "normal"), "ada", 0)
    running = [Placed(1, (("main", 0, Placement("a", "", 1)),)), TaskStarted(2, KEY), Suspend(3), Resume(4)]
    for event in (*running, Preempt(5, ""), TaskEnded(KEY, Exit(6, Cause.STOPPED, 143)), Stop(7)):
        before, (job, _) = job, lifecycle.apply(job, event)
        tasks = [(not before.tasks, task) for task in job.tasks]
        Chronicle(()).committed(Changes([(before, job)], tasks, {}, 1), [], ())
    assert told("event", "cause", "by") == [
        ("task.placed", None, None),
        ("job.suspended", None, "user"),
        ("job.running", None, None),
        ("task.ended", "preempted", None),
        ("job.pending", "preempted", None),
        ("job.stopped", "stopped", None),
    ]


def test_a_run_ends_before_the_one_that_takes_its_place(told):
    place = Placed(1, (("main", 0, Placement("a", "", 1)),))
    job, _ = lifecycle.apply(lifecycle.submitted(1, JobSpec((Role(),), "name", "normal", retries=1), "ada", 0), place)
    ended, _ = lifecycle.apply(job, TaskEnded(KEY, Exit(600, Cause.EXITED, 1)))
    again, _ = lifecycle.apply(ended, replace(place, at=600))
    tasks = [(False, ended.tasks[0]), (True, again.tasks[0])]
    Chronicle(()).committed(Changes([(job, again)], tasks, {}, 1), [], ())
    assert told("event", "attempt") == [("task.ended", 1), ("task.placed", 2)]


def test_only_the_nodes_that_have_changed_are_told_of(told):
    a, b, c, d = (Node(name, Resources()) for name in "abcd")
    Chronicle((a, b, c)).committed(Changes([], [], {}, 0), [], (a, replace(b, is_down=True), d))
    assert told("event", "node") == [("node.down", "b"), ("node.gone", "c"), ("node.ready", "d")]
