import pytest

from corral.model import lifecycle
from corral.model.errors import Conflict
from corral.model.events import (
    Alarm,
    DependencyEnded,
    Forget,
    Launch,
    Order,
    PauseEnded,
    Placed,
    Preempt,
    Resume,
    Stop,
    Suspend,
    TaskEnded,
    TaskStarted,
    Tell,
)
from corral.model.job import Cause, Exit, JobId, Placement
from corral.model.spec import JobSpec, Role

SPOT = Placement("a", "127.0.0.1", 20000)


class Story:
    def __init__(self, *roles, after=(), **fields):
        self.job = lifecycle.submitted(1, JobSpec(roles or (Role(),), **fields), "ada", 0, after)

    def happen(self, event):
        self.job, self.effects = lifecycle.apply(self.job, event)
        return self

    def place(self):
        wanted = [(role.name, i, SPOT) for role in self.job.spec.roles for i in lifecycle.unplaced(self.job, role)]
        return self.happen(Placed(1, tuple(wanted)))

    def start(self):
        for task in self.place().effects[0].tasks:
            self.happen(TaskStarted(2, task.key))
        return self

    def key(self, label):
        return next(task.key for task in self.job.tasks if task.key.label == label)

    def end(self, label, code, cause=Cause.EXITED):
        return self.happen(TaskEnded(self.key(label), Exit(3, cause, code)))

    @property
    def result(self):
        return self.job.state, self.job.exit_code


def test_a_gang_is_launched_as_one_and_runs_when_all_its_tasks_do():
    story = Story(Role(replicas=2)).place()
    assert story.effects == [Launch(story.job.tasks)]
    assert story.happen(TaskStarted(2, story.key("main.0"))).job.state == "starting"
    assert story.happen(TaskStarted(2, story.key("main.1"))).job.state == "running"


def test_a_native_job_waits_for_all_its_tasks():
    story = Story(Role("a"), Role("b")).start()
    assert story.end("a.0", 0).result == ("running", None)
    assert story.end("b.0", 0).result == ("succeeded", 0)


def test_the_first_failure_stops_the_peers_and_gives_the_job_its_code():
    story = Story(Role(replicas=2)).start().end("main.1", 7)
    assert story.effects == [Forget(story.key("main.1")), Tell(Order.STOP, (story.key("main.0"),))]
    assert story.result == ("stopping", None)
    assert story.end("main.0", 143, Cause.STOPPED).result == ("failed", 7)


def test_a_role_that_reaches_its_success_threshold_ends_the_job():
    story = Story(Role("server"), Role("worker", replicas=2, min_succeeded=2)).start().end("worker.0", 0)
    assert story.job.state == "running"
    assert story.end("worker.1", 0).end("server.0", 143, Cause.STOPPED).result == ("succeeded", 0)


@pytest.mark.parametrize(
    ("min_failed", "result"), [(2, ("failed", 5)), (3, ("succeeded", 0)), (None, ("succeeded", 0))]
)
def test_failures_below_the_threshold_are_borne(min_failed, result):
    story = Story(Role(replicas=3, min_failed=min_failed)).start()
    assert story.end("main.0", 0).end("main.1", 4).end("main.2", 5).result == result


def test_a_task_killed_for_memory_is_retried_only_as_often_as_asked():
    story = Story(retries=2)
    states = [story.start().end("main.0", 137, Cause.OUT_OF_MEMORY).job.state for _ in range(3)]
    assert states == ["pending", "pending", "failed"]


def test_a_job_that_keeps_failing_fast_pauses_ever_longer():
    story, pauses = Story(retries=7), []
    for _ in range(7):
        job = story.happen(PauseEnded(1)).place().happen(TaskEnded(story.key("main.0"), Exit(1, Cause.EXITED, 1))).job
        pauses.append((job.retry_at or 1) - 1)
    assert pauses == [0, 0, 0, 1, 2, 4, 8]
    assert (job.state, lifecycle.wants_resources(job)) == ("held", False)
    assert story.happen(Stop(2)).result == ("stopped", 143)


def test_a_preempted_job_uses_no_retry_and_one_that_was_done_stays_done():
    story = Story().start().happen(Preempt(2, "why")).end("main.0", 0, Cause.STOPPED)
    assert (story.job.state, story.job.failures) == ("pending", 0)
    assert story.start().happen(Preempt(2, "why")).end("main.0", 0).result == ("succeeded", 0)
    assert (
        Story().start().happen(Preempt(2, "why")).happen(Stop(2)).end("main.0", 143, Cause.STOPPED).job.state
        == "stopped"
    )


def test_task_retries_count_only_outside_a_gang():
    role = Role(replicas=2, task_retries=1)
    assert Story(role).start().end("main.0", 1).job.state == "stopping"
    story = Story(role, gang=False).start().end("main.0", 1)
    assert (story.job.state, list(lifecycle.unplaced(story.job, role))) == ("running", [0])
    assert story.start().key("main.0").run == 1
    assert story.end("main.0", 1).job.state == "stopping"


def test_a_program_that_exits_with_0_when_warned_has_still_not_succeeded():
    assert Story().start().end("main.0", 0, Cause.TIME_LIMIT).result == ("failed", 143)
    assert Story().start().happen(Stop(2)).end("main.0", 0, Cause.STOPPED).result == ("stopped", 143)


def test_a_stop_cancels_the_retry_of_a_failing_job():
    story = Story(Role(replicas=2), retries=5).start().end("main.0", 1).happen(Stop(3))
    assert story.end("main.1", 143, Cause.STOPPED).result == ("failed", 1)


def test_a_job_stopped_before_it_starts_has_no_exit_code():
    assert Story().happen(Stop(1)).result == ("stopped", None)


def test_suspending_holds_a_waiting_job_and_pauses_a_running_one():
    story = Story().happen(Suspend(1))
    assert (story.job.state, lifecycle.wants_resources(story.job)) == ("held", False)
    story.happen(Resume(1)).start().happen(Suspend(2))
    assert (story.job.state, story.effects) == ("suspended", [Tell(Order.PAUSE, (story.key("main.0"),))])
    with pytest.raises(Conflict, match="being stopped"):
        story.happen(Stop(3)).happen(Resume(3))


def test_a_job_waits_for_all_its_dependencies_and_stops_if_one_fails():
    one, two = JobId(8), JobId(9, 3)
    story = Story(after=(one, two)).happen(DependencyEnded(1, one, lifecycle.State.SUCCEEDED))
    assert story.job.state == "held"
    story.happen(DependencyEnded(1, two, lifecycle.State.FAILED))
    assert (story.job.state, story.job.outcome.exit.detail) == ("stopped", "job 9[3] failed")


def test_a_report_from_an_earlier_attempt_changes_nothing():
    story = Story(retries=1).start()
    old = story.key("main.0")
    before = story.end("main.0", 1).start().job
    story.happen(TaskEnded(old, Exit(9, Cause.EXITED, 0)))
    assert (story.job, story.effects) == (before, [Forget(old)])


def test_a_gang_that_stalls_waits_again_ever_longer_and_uses_no_retry():
    story, pauses = Story(Role(replicas=2)), []
    for _ in range(7):
        story.place().end("main.1", None, Cause.STALLED)
        assert Tell(Order.STOP, (story.key("main.0"),)) in story.effects
        assert story.end("main.0", 143, Cause.STOPPED).result == ("held", None)
        pauses.append(story.job.retry_at - 3)
        assert story.happen(PauseEnded(story.job.retry_at)).job.state == "pending"
    assert pauses == [2, 6, 18, 54, 162, 300, 300]
    assert story.start().end("main.0", 0).end("main.1", 0).result == ("succeeded", 0)


def test_a_stall_outside_a_gang_spends_none_of_the_failure_budget():
    story = Story(Role(), gang=False, failure_budget=0).place().end("main.0", None, Cause.STALLED)
    assert story.happen(PauseEnded(story.job.retry_at)).start().end("main.0", 0).result == ("succeeded", 0)


@pytest.mark.parametrize(("finished_at", "state"), [(50, "succeeded"), (150, "failed")])
def test_news_of_a_success_before_the_deadline_counts_though_it_comes_after(finished_at, state):
    story = Story(deadline=100).start().happen(Alarm(120))
    assert story.happen(TaskEnded(story.key("main.0"), Exit(finished_at, Cause.EXITED, 0))).job.state == state
