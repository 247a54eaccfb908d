from collections import Counter
from dataclasses import replace

import pytest

from corral.model import arrays, lifecycle
from corral.model.events import Placed, Preempt, Stop, Suspend, TaskEnded
from corral.model.indices import IndexSet
from corral.model.job import Cause, Exit, Placement, State
from corral.model.spec import ArraySpec, JobSpec, Role
from corral.service.vitals import Vitals
from corral.store.writer import Changes

SPEC = JobSpec((Role(gpus=2),), "name", "normal")
PLACED = Placed(100, (("main", 0, Placement("a", "", 1)),))


def commit(vitals, *pairs, tasks=(), now=0):
    vitals.committed(Changes(pairs, tasks, {}, 0), now)


def test_an_array_counts_as_its_elements_whether_they_have_started_or_not():
    array = lifecycle.submitted(1, replace(SPEC, array=ArraySpec(IndexSet.of(range(1000)))), "ada", 40)
    commit(vitals := Vitals([]), (None, array))
    rest, element = arrays.take_element(array, 0)
    placed, _ = lifecycle.apply(element, PLACED)
    commit(vitals, (array, rest := arrays.element_changed(rest, element, placed, 100)), (None, placed))
    queue = vitals.queues["normal"]
    assert (+queue.jobs, queue.pending_gpus, queue.submitted) == ({State.PENDING: 999, State.STARTING: 1}, 1998, 1000)
    assert (sum(queue.waits.counts), queue.waits.total) == (1, 60)
    commit(vitals, (rest, lifecycle.apply(rest, Suspend(101))[0]))
    assert (+queue.jobs, queue.pending_gpus) == ({State.HELD: 999, State.STARTING: 1}, 0)


def test_the_longest_wait_follows_starts_and_moves_and_outlasts_a_restart():
    first, second = (lifecycle.submitted(number, SPEC, "ada", 10 * number) for number in (1, 2))
    vitals = Vitals([second, first])
    assert list(vitals.queues["normal"].pending_since.values()) == [10, 20]
    moved = replace(second, spec=replace(SPEC, queue="short"))
    commit(vitals, (first, lifecycle.apply(first, PLACED)[0]), (second, moved), now=100)
    assert {name: list(one.pending_since.values()) for name, one in vitals.queues.items()} == {
        "normal": [],
        "short": [100],
    }


def test_an_exit_counts_once_though_its_task_changes_again():
    job, _ = lifecycle.apply(lifecycle.submitted(1, replace(SPEC, retries=1), "ada", 0), PLACED)
    ended, _ = lifecycle.apply(job, TaskEnded(job.tasks[0].key, Exit(200, Cause.EXITED, 1)))
    vitals = Vitals([job])
    for before in (job, ended):
        commit(vitals, (before, ended), tasks=[(False, ended.tasks[0])])
    assert vitals.exits == Counter({Cause.EXITED: 1})


@pytest.mark.parametrize(
    ("event", "cause"),
    [(Preempt(150, ""), Cause.PREEMPTED), (Stop(150, idle="it was"), Cause.IDLE), (Stop(150), Cause.STOPPED)],
)
def test_a_stopped_task_counts_under_the_reason_for_the_stop(event, cause):
    job, _ = lifecycle.apply(lifecycle.submitted(1, SPEC, "ada", 0), PLACED)
    told, _ = lifecycle.apply(job, event)
    ended, _ = lifecycle.apply(told, TaskEnded(job.tasks[0].key, Exit(200, Cause.STOPPED, 143)))
    commit(vitals := Vitals([told]), (told, ended), tasks=[(False, ended.tasks[0])])
    assert vitals.exits == Counter({cause: 1})
