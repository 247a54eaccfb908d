from corral.model.cluster import Node, Queue
from corral.model.indices import IndexSet
from corral.model.resources import Quota, Resources
from corral.scheduling.agenda import bookings
from corral.scheduling.requests import NEVER, Needs, Request, RequestId
from corral.scheduling.scheduler import Scheduler, Setup

QUEUES = (Queue("open"), Queue("capped", max=Quota(2)), Queue("owed", guarantee=Quota(8)))


def booked(*jobs):
    """Each job is its queue, its GPUs and its time limit, and comes a second after the last."""
    scheduler = Scheduler(Setup((Node("a", Resources(8, 8000, 2**30)),), QUEUES, grace=30))
    for now, (queue, gpus, limit) in enumerate(jobs):
        needs = Needs(((Resources(gpus, 1000), 1),))
        scheduler.submit(Request(RequestId(now), needs, IndexSet.of([0]), "ada", queue, now, limit))
        scheduler.plan(now)
    return [(one.standing, one.amount.gpus, one.start, one.end) for one in bookings(scheduler, len(jobs))]


def test_only_the_first_in_line_has_a_reservation():
    assert booked(("open", 6, 100), ("open", 8, 50), ("open", 8, 50)) == [
        ("runs", 6, 0, 100),
        ("reserved", 8, 100, 150),
    ]


def test_behind_a_job_without_a_limit_its_time_is_unknown():
    assert booked(("open", 6, NEVER), ("open", 8, 50))[1] == ("reserved", 8, NEVER, NEVER)


def test_a_job_at_its_queues_maximum_waits_for_room_there():
    assert booked(("capped", 2, 100), ("capped", 2, 50))[1] == ("awaits_limit", 2, 100, 150)


def test_a_job_that_preempts_starts_when_its_victim_has_left():
    assert booked(("open", 8, 900), ("owed", 4, 50)) == [("runs", 8, 0, 31), ("claims", 4, 31, 81)]
