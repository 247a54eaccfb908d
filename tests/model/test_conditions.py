"""A condition that shrinks with each piece of news agrees with one that is worked out from all the facts."""

import random

import pytest

from corral.model import conditions, lifecycle
from corral.model.conditions import Condition
from corral.model.events import DependencyEnded, DependencyStarted
from corral.model.job import JobId, State
from corral.model.spec import JobSpec, Role

Kind = conditions.Test


def random_condition(rng, depth=3):
    if depth and rng.random() < 0.7:
        return Condition(rng.choice([Kind.ALL, Kind.ANY]), tuple(random_condition(rng, depth - 1) for _ in "ab"))
    test = rng.choice([Kind.DONE, Kind.ENDED, Kind.EXIT, Kind.STARTED])
    return Condition(test, job=str(rng.randint(1, 4)), codes=rng.choice([(), ((2, 3),)]) * (test is Kind.EXIT))


def holds(condition, started, codes, unknown):
    if condition.parts:
        return (all if condition.test is Kind.ALL else any)(
            holds(one, started, codes, unknown) for one in condition.parts
        )
    number = int(condition.job)
    if number not in codes:
        return unknown or (condition.test is Kind.STARTED and number in started)
    failed = codes[number] in ((2, 3) if condition.codes else (1, 2, 3))
    return {Kind.DONE: codes[number] == 0, Kind.EXIT: failed}.get(condition.test, True)


@pytest.mark.parametrize("seed", range(60))
def test_a_job_is_released_or_stopped_exactly_when_the_facts_say(seed):
    rng, started, codes = random.Random(seed), set(), {}
    condition = random_condition(rng)
    job = lifecycle.submitted(9, JobSpec((Role(),), condition=condition), "ada", 0)
    for number in rng.sample([1, 2, 3, 4] * 2, 8):
        if number in started:
            codes[number] = code = rng.choice([0, 0, 1, 2])
            event = DependencyEnded(1, JobId(number), State.FAILED if code else State.SUCCEEDED, code)
        else:
            started.add(number)
            event = DependencyStarted(1, JobId(number))
        job, _ = lifecycle.apply(job, event)
        sure, possible = (holds(condition, started, codes, unknown) for unknown in (False, True))
        assert job.state == ("pending" if sure else "held" if possible else "stopped")
