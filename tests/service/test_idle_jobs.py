from types import SimpleNamespace

import pytest

from corral.model import lifecycle
from corral.model.events import Placed, TaskStarted
from corral.model.job import Placement
from corral.model.spec import JobSpec, Role
from corral.model.use import Use
from corral.service.idle_jobs import IdleWatch
from corral.service.meters import MeterService


def warning_and_stop(every, busy_from):
    """When they come for a pod that is asked so often, with idle_after 300 s and stop_idle 60 s."""
    job = lifecycle.submitted(1, JobSpec((Role(gpus=1),), "name", "normal"), "ada", 0)
    job, _ = lifecycle.apply(job, Placed(0, (("main", 0, Placement("a", "", 1, gpus=(0,))),)))
    job, _ = lifecycle.apply(job, TaskStarted(0, key := job.tasks[0].key))
    raised, control = [], SimpleNamespace(ledger=SimpleNamespace(live={key: job.tasks[0]}, jobs={job.id: job}))
    site = SimpleNamespace(
        settings=SimpleNamespace(
            alerts=SimpleNamespace(idle_after=300), kubernetes=SimpleNamespace(gpu_use_every=every)
        ),
        scheduler=SimpleNamespace(books=SimpleNamespace(queue=lambda _: SimpleNamespace(stop_idle=60))),
    )
    alerts = SimpleNamespace(
        find=lambda *_: raised[0] if raised else None,
        report=lambda *_: raised.append(SimpleNamespace(raised_at=now)),
        active=lambda _: [],
    )
    meters = MeterService(None, None, None, None, SimpleNamespace(add=lambda *_: None))
    for now in range(0, 3000, 10):
        meters.record({key: Use(gpus=(90 * (now - now % every >= busy_from),))}, now, 60)
        if IdleWatch(control, site, meters, alerts).look(now):
            return raised[0].raised_at, now
    return raised[0].raised_at if raised else None, None


@pytest.mark.parametrize(
    ("every", "busy_from", "expected"),
    [(600, 10, (None, None)), (100, 410, (400, None)), (100, 9000, (400, 560))],
)
def test_a_pod_is_neither_warned_nor_stopped_on_a_look_from_before_it_was_due(every, busy_from, expected):
    assert warning_and_stop(every, busy_from) == expected
