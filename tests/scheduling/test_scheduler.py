import random

import pytest

from corral.model.indices import IndexSet
from corral.model.resources import Node, Resources
from corral.scheduling.requests import Request, RequestId
from corral.scheduling.scheduler import Scheduler


def cluster(*gpus):
    return Scheduler([Node(f"n{i}", Resources(count, 8000, 64 * 2**30)) for i, count in enumerate(gpus)])


def request(job, gpus, tasks=1, copies=1, **fields):
    return Request(RequestId(job), ((Resources(gpus, 1000), tasks),), IndexSet.of(range(copies)), **fields)


def started(scheduler, *requests):
    for one in requests:
        scheduler.submit(one)
    return [(start.unit.job, [node for node, _ in start.slots]) for start in scheduler.plan(0).starts]


def test_higher_priority_goes_first_and_then_the_older_job():
    assert started(cluster(2), request(1, 1), request(2, 1), request(3, 1, priority=5)) == [(3, ["n0"]), (1, ["n0"])]


def test_a_small_job_takes_the_fullest_node_and_leaves_the_other_whole():
    assert started(cluster(4, 4), request(1, 1), request(2, 2), request(3, 4)) == [
        (1, ["n0"]),
        (2, ["n0"]),
        (3, ["n1"]),
    ]


def test_a_gang_takes_nothing_until_all_of_it_fits():
    scheduler, gang = cluster(4, 4), request(2, 4, tasks=2)
    assert started(scheduler, request(1, 1), gang) == [(1, ["n0"])]
    assert scheduler.free("n1").gpus == 4
    assert scheduler.explain(gang).message == "It needs 8 GPUs, with only 7 GPUs free."


def test_an_array_at_its_cap_does_not_block_others():
    scheduler, array = cluster(4), request(1, 1, copies=10, max_running=2)
    assert [job for job, _ in started(scheduler, array, request(2, 1))] == [1, 1, 2]
    assert scheduler.explain(array).code == "array_limit"


def test_a_job_that_the_nodes_have_become_too_small_for_does_not_block_others():
    scheduler, large = cluster(4), request(1, 8)
    assert started(scheduler, large, request(2, 1)) == [(2, ["n0"])]
    assert scheduler.explain(large).code == "too_large"


@pytest.mark.parametrize(
    ("gpus", "tasks", "message"),
    [
        (8, 1, "The largest size that fits is 4 GPUs, 8 CPUs and 64Gi of memory, on node n1."),
        (2, 4, "The nodes hold at most 3 tasks with 2 GPUs and 1 CPU each, not 4."),
    ],
)
def test_a_misfit_names_the_largest_size_that_fits(gpus, tasks, message):
    assert cluster(2, 4).misfit(request(1, gpus, tasks).shape).endswith(message)


@pytest.mark.parametrize("seed", range(30))
def test_no_node_is_overfilled_and_everything_that_fits_starts_once(seed):
    rng = random.Random(seed)
    sizes = [rng.choice([1, 2, 4, 8]) for _ in range(rng.randint(1, 4))]
    scheduler, running, expected, seen = cluster(*sizes), [], set(), []
    for job in range(400):
        one = request(job, rng.choice([0, 1, 2, 4]), rng.randint(1, 3), rng.randint(1, 3), priority=rng.randint(0, 2))
        if job < 40 and not scheduler.misfit(one.shape):
            scheduler.submit(one)
            expected |= {(job, copy, one.shape[0][1]) for copy in one.copies}
        if running and (job >= 40 or rng.random() < 0.5):
            scheduler.release(running.pop(rng.randrange(len(running))).unit)
        starts = scheduler.plan(job).starts
        running += starts
        seen += [(start.unit.job, start.unit.copy, len(start.slots)) for start in starts]
        for index, size in enumerate(sizes):
            used = sum((need for one in running for node, need in one.slots if node == f"n{index}"), Resources())
            assert Resources(size, 8000).holds(used)
    assert sorted(seen) == sorted(expected)
