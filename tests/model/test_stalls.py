from corral.model import lifecycle, stalls
from corral.model.events import PauseEnded, Placed, TaskEnded
from corral.model.job import Cause, Exit, Placement
from corral.model.spec import JobSpec, Role


def after(gang, *ends):
    """Each end is a node, the cause of the task's end there, and the culprit."""
    job = lifecycle.submitted(1, JobSpec((Role(task_retries=9),), gang=gang, retries=9), "ada", 0, ())
    for at, (node, cause, culprit) in enumerate(ends):
        job, _ = lifecycle.apply(job, Placed(at * 1000, (("main", 0, Placement(node, node, 1)),)))
        job, _ = lifecycle.apply(job, TaskEnded(job.tasks[0].key, Exit(at * 1000, cause, 1, culprit=culprit)))
        job, _ = lifecycle.apply(job, PauseEnded(at * 1000 + 999))
    return stalls.of_job(job, "" if gang else "main")


def test_the_stalls_in_a_row_are_remembered_the_latest_first():
    ends = [("a", Cause.STALLED, "a"), ("b", Cause.EXITED, None), ("c", Cause.STALLED, None), ("d", Cause.STALLED, "d")]
    for gang in (True, False):
        assert after(gang, *ends) == ({"d"}, {"c"})
        assert after(gang, *ends[:2]) == ()


def test_the_pause_after_a_stall_grows_only_with_the_stalls_in_a_row():
    job, pauses = lifecycle.submitted(1, JobSpec((Role(),), gang=False), "ada", 0, ()), []
    for cause in (Cause.PREEMPTED, Cause.PREEMPTED, Cause.STALLED, Cause.STALLED):
        job, _ = lifecycle.apply(job, Placed(0, (("main", 0, Placement("a", "a", 1)),)))
        job, _ = lifecycle.apply(job, TaskEnded(job.tasks[0].key, Exit(0, cause)))
        pauses.append(job.retry_at)
        job, _ = lifecycle.apply(job, PauseEnded(0))
    assert pauses == [None, None, 2, 6]
