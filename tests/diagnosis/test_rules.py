import pytest

from corral.diagnosis.rules import diagnose
from corral.model.job import Cause, Exit, Outcome, State
from corral.model.spec import JobSpec, Role

SPEC = JobSpec((Role("worker", replicas=2, memory=2**30),), time_limit=5400)


@pytest.mark.parametrize(
    ("cause", "exit_code", "code", "words"),
    [
        (
            Cause.OUT_OF_MEMORY,
            137,
            "out_of_memory",
            "out of memory. Its largest process peaked at 3Gi. It asked for 1Gi.",
        ),
        (Cause.EXITED, 137, "signal", "most often means out of memory"),
        (Cause.TIME_LIMIT, 137, "time_limit", "Task worker.1 reached the time limit of 1h30m."),
        (Cause.EXITED, 139, "signal", "SIGSEGV (139)"),
        (Cause.EXITED, 127, "command_not_found", "a program was not found"),
        (Cause.EXITED, 255, "user_error", "Task worker.1 exited with 255."),
    ],
)
def test_an_exit_is_named_for_its_cause(cause, exit_code, code, words):
    found = diagnose(SPEC, Outcome(State.FAILED, Exit(0, cause, exit_code, peak_memory=3 * 2**30), "worker", 1))
    assert found.code == code
    assert words in found.message


def test_a_job_that_succeeded_or_was_stopped_needs_no_diagnosis():
    assert diagnose(SPEC, Outcome(State.SUCCEEDED, Exit(0, Cause.EXITED, 0))) is None
    assert diagnose(SPEC, Outcome(State.STOPPED, Exit(0, Cause.STOPPED, 143))) is None
