"""From a submit to the job's end."""

import pytest

from tests.contract.places import Local
from tests.harness import gate, until

IDLE = "echo up; exec sleep 600"
SCRIPT = """
name: script
interpreter: sh -e
env: {PRICE: "$$5 $(HOME) 'and' more"}
run: |
  printf '%s\\n' "$PRICE" '$$ $(CORRAL_ROLE)' é
  false
  echo not reached
"""
TALK = """
if [ $RANK = 0 ]; then busybox nc -l -p $MASTER_PORT -e echo hello from $CORRAL_INDEX of $WORLD_SIZE; exit; fi
until busybox nc $MASTER_ADDR $MASTER_PORT </dev/null 2>/dev/null | grep hello; do sleep 0.05; done
"""


@pytest.mark.same_for_a_tenant
def test_run_prints_the_output_and_ends_with_the_code(place):
    done = place.run("run", *place.flags, "--", "sh", "-c", "echo out; printf unfinished; exit 3")
    assert (done.returncode, done.stdout.rstrip("\n")) == (3, "out\nunfinished")


def test_each_end_has_its_code_and_its_cause(place):
    fine, crashed = place.submit("true"), place.submit("echo 'No space left on device' >&2; exit 1")
    absent = place.out("submit", *place.flags, "--", "no-such-program").strip()
    assert [place.end(job) for job in (fine, crashed, absent)] == [("succeeded", 0), ("failed", 1), ("failed", 127)]
    assert [place.client.job(job).diagnosis.code for job in (crashed, absent)] == ["disk_full", "command_not_found"]


def test_a_log_is_followed_while_it_grows_and_is_whole_afterwards(place):
    job = place.submit(f"echo first; {gate('go')}; seq 5000; printf '%40000s\\n' wide; {gate('end')}; echo last")
    follower = place.spawn("logs", "--follow", job)
    assert follower.stdout.readline() == "first\n"
    place.reaches(job, "running")
    place.client.exec(job, ["touch", "go"])
    rest = [*map(str, range(1, 5001)), "wide".rjust(40000)]
    assert [follower.stdout.readline() for _ in rest] == [f"{line}\n" for line in rest]
    place.client.exec(job, ["touch", "end"])  # only now: a slow containerd drops what is unread at the exit
    assert follower.stdout.read() == "last\n"
    assert (place.end(job), place.log(job)) == (("succeeded", 0), ["first", *rest, "last"])


@pytest.mark.same_for_a_tenant
def test_a_task_gets_its_variables_and_secrets(place):
    place.client.set_secret("TOKEN", "hush $(CORRAL_ROLE)")
    script = '[ "$TOKEN" = "$(printf "h%s $%s" ush "(CORRAL_ROLE)")" ] && echo "$CORRAL_JOB_ID $CORRAL_JOB_NAME $GIVEN"'
    job = place.submit(script, "--secret=TOKEN", "--env=GIVEN=a $$ b", "--name=vars")
    assert (place.end(job), place.log(job)) == (("succeeded", 0), [f"{job} vars a $$ b"])
    assert "hush" not in place.out("show", job, "--json")


@pytest.mark.same_for_a_tenant
def test_a_script_arrives_as_it_was_written(place):
    job = place.out("submit", *place.flags, place.write("job.yaml", SCRIPT)).strip()
    assert (place.end(job), place.log(job)) == (("failed", 1), ["$$5 $(HOME) 'and' more", "$$ $(CORRAL_ROLE)", "é"])


def test_a_stop_asks_first_and_then_kills(place):
    wait = "echo up; while :; do sleep 0.05; done"
    polite, deaf = place.begin(f"trap 'echo saved; exit 9' TERM; {wait}"), place.begin(f"trap '' TERM; {wait}")
    place.out("stop", polite, deaf)
    assert (place.end(polite), place.end(deaf)) == (("stopped", 9), ("stopped", 137))
    assert place.log(polite)[-1] == "saved"


def test_a_job_fails_at_its_time_limit(place):
    job = place.submit(IDLE, "--time=1s")
    assert (place.end(job)[0], place.client.job(job).diagnosis.code) == ("failed", "time_limit")


@pytest.mark.same_for_a_tenant
def test_a_suspended_job_stands_still_until_it_is_resumed(place):
    job = place.begin(f"echo $$; {gate('go')}; echo on")
    place.out("suspend", job)
    place.reaches(job, "suspended")
    until(lambda: place.is_frozen(job))
    place.out("resume", job)
    place.reaches(job, "running")
    place.client.exec(job, ["touch", "go"])
    assert (place.end(job), place.log(job)[1:]) == (("succeeded", 0), ["on"])


def test_a_failed_job_is_tried_again(place):
    job = place.submit("echo try $CORRAL_ATTEMPT; [ $CORRAL_ATTEMPT = 2 ]", "--retries=3")
    assert (place.end(job), place.client.job(job).attempt) == (("succeeded", 0), 2)
    assert [place.log(job, attempt=number) for number in (1, 2)] == [["try 1"], ["try 2"]]


@pytest.mark.same_for_a_tenant
def test_each_element_of_an_array_runs_once(place):
    job = place.submit("echo element $CORRAL_ARRAY_INDEX", "--array=1,5,9%2")
    assert place.end(job) == ("succeeded", 0)
    assert [place.log(f"{job}[{index}]") for index in (1, 5, 9)] == [[f"element {index}"] for index in (1, 5, 9)]


def test_the_tasks_of_a_gang_reach_each_other(place):
    job = place.submit(TALK, "--replicas=2")
    assert (place.end(job), place.log(job, task="main.1")) == (("succeeded", 0), ["hello from 0 of 2"])


def test_one_failed_task_stops_its_peers(place):
    job = place.submit(f"[ $RANK = 0 ] || exit 6; {IDLE}", "--replicas=2")
    assert (place.end(job), place.client.job(job).diagnosis.task) == (("failed", 6), "main.1")


def test_a_job_waits_until_its_gpus_are_free(place):
    holder = place.begin(IDLE, "--gpus=4", f"--replicas={place.gpus // 4}")
    waiter = place.submit("echo $PET_NPROC_PER_NODE", "--gpus=3")
    until(lambda: "gpu" in place.out("why", waiter).lower())
    assert place.client.job(waiter).state in ("pending", "starting")
    place.out("stop", holder)
    assert (place.end(waiter), place.log(waiter)) == (("succeeded", 0), ["3"])


def test_jobs_outlive_a_killed_server_and_run_once(place):
    script = "cat /proc/sys/kernel/random/uuid; {}; echo after; exit 4"
    ending, lasting = (place.begin(script.format(gate(name))) for name in ("go", "later"))
    marks = {job: place.log(job)[0] for job in (ending, lasting)}
    place.kill_server()
    place.let_go_unseen(ending)
    assert (place.end(ending), place.client.job(lasting).state) == (("failed", 4), "running")
    place.client.exec(lasting, ["touch", "later"])
    for job, mark in marks.items():
        assert (place.end(job), place.client.job(job).attempt, place.log(job)) == (("failed", 4), 1, [mark, "after"])


def test_the_server_names_its_backend(place):
    assert place.client.server().backend == ("local" if isinstance(place, Local) else "kubernetes")
