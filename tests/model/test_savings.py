from dataclasses import replace

import pytest

from corral.model import lifecycle
from corral.model.events import Placed, Stop, TaskEnded, TaskStarted
from corral.model.job import Cause, Exit, Placement
from corral.model.savings import savings
from corral.model.spec import JobSpec, Role
from corral.model.tallies import Tally, Used, used_in
from corral.model.use import Sample, Use

GIB, HOUR = 2**30, 3600
BIG = Role(gpus=4, millicpus=16_000, memory=64 * GIB)
SMALLER = {"gpus": "1", "cpus": "3", "memory": "5Gi", "time": "2h"}


def used(seconds=HOUR, cpus=2, memory=3 * GIB, gpus=0.9, gpu_memory=20 * GIB):
    peaks = (cpus, memory, gpus, gpu_memory)
    return Used(*(None if peak is None else Tally(seconds, peak / 2, peak) for peak in peaks), 4 * 40 * GIB)


def attempt(job, uses, took=HOUR, cause=Cause.EXITED, code=0, peak=None):
    start = job.attempts[-1].ended_at if job.attempts else 1000
    places = tuple((role.name, at, Placement("a", "", 1)) for role in job.spec.roles for at in range(role.replicas))
    job, _ = lifecycle.apply(job, Placed(start, places))
    for task in job.tasks:
        job, _ = lifecycle.apply(job, TaskStarted(start, task.key))
    if cause is Cause.STOPPED:
        job, _ = lifecycle.apply(job, Stop(start + took))
    for task, one in zip(job.tasks, uses, strict=True):
        job, _ = lifecycle.apply(job, TaskEnded(task.key, Exit(start + took, cause, code, peak_memory=peak), one))
    return job


def submitted(*roles, **fields):
    return lifecycle.submitted(1, JobSpec(roles or (BIG,), **{"time_limit": 24 * HOUR} | fields), "ada", 0)


def suggested(job):
    return {one.key: one.suggested for one in savings(job)}


def without(*keys):
    return {key: value for key, value in SMALLER.items() if key not in keys}


def test_each_suggestion_gives_its_evidence_and_leaves_a_margin():
    assert [one.message for one in savings(attempt(submitted(), [used()]))] == [
        "It kept at most 0.9 of 4 GPUs busy, with 20Gi of GPU memory. Try --gpus 1",
        "It kept at most 2.0 of 16 CPUs busy. Try --cpus 3",
        "It used at most 3Gi of 64Gi of memory. Try --memory 5Gi",
        "It took 1h of its 1d. Try --time 2h",
    ]


@pytest.mark.parametrize(
    ("use", "ending", "expected"),
    [
        (used(cpus=7, memory=22 * GIB, gpus=2.1), {}, {"time": "2h"}),
        (used(gpu_memory=100 * GIB), {}, without("gpus")),  # a model that is spread over them
        (used(gpus=0, gpu_memory=0), {}, SMALLER | {"gpus": "0"}),
        (used(gpus=0, gpu_memory=GIB), {}, SMALLER),
        (replace(used(gpus=0, gpu_memory=0), samples=9), {}, without("gpus")),  # it may have worked between them
        (replace(used(), samples=10), {}, SMALLER),
        (used(gpus=None), {}, without("gpus")),
        (used(gpu_memory=None), {}, without("gpus")),
        (None, {}, {"time": "2h"}),
        (used(seconds=HOUR / 2), {}, {"time": "2h"}),
        (used(), {"peak": 40 * GIB}, without("memory")),
        (used(20), {"took": 20}, {}),
        (used(13 * HOUR), {"took": 13 * HOUR}, without("time")),
        (used(), {"code": 1}, {}),
        (used(), {"cause": Cause.STOPPED}, without("time")),
        (used(), {"cause": Cause.TIME_LIMIT, "code": 143}, without("time")),
        (used(600), {"cause": Cause.STOPPED, "took": 600}, {}),
    ],
)
def test_nothing_is_suggested_on_too_little_evidence_or_for_a_small_gain(use, ending, expected):
    assert suggested(attempt(submitted(), [use], **ending)) == expected


def test_a_request_that_is_small_already_is_left_alone():
    job = submitted(Role(memory=GIB), time_limit=1800)
    assert savings(attempt(job, [used(60, cpus=0, memory=2**20)], took=60)) == []


def test_the_most_demanding_task_of_each_role_decides():
    job = submitted(replace(BIG, name="train", replicas=2), replace(BIG, name="feed", replicas=2), time_limit=None)
    found = savings(attempt(job, [used(), used(cpus=12, gpus=4), used(), None]))
    assert [one.message for one in found] == [
        "Each task of train used at most 3Gi of 64Gi of memory. Try memory: 5Gi for train"
    ]


def test_earlier_attempts_count():
    job = submitted(retries=1)
    ran_out = attempt(job, [None], cause=Cause.OUT_OF_MEMORY, code=137)
    assert suggested(attempt(ran_out, [used()])) == without("memory") | {"time": "4h"}
    assert savings(attempt(attempt(job, [None], took=5 * HOUR, code=1), [used()])) == []


def test_a_tally_counts_only_the_time_in_which_its_gauge_was_measured():
    samples = [
        Sample.of(0, 10, Use(1, 5, (100, 50))),
        Sample.of(10, 20, Use(3, 5)),
        Sample.of(50, 80, Use(1, 5, (50, 0))),
    ]
    assert used_in(samples) == Used(Tally(50, 1.4, 3), Tally(50, 5, 5), Tally(40, 0.75, 1.5), None, samples=3)
    assert used_in([]) is None
