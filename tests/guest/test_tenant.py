"""What only a real kubelet can show, to a tenant: its own words for each way that a pod ends."""

import pytest

from tests.contract.places import on_a_real_node
from tests.harness import until

pytestmark = pytest.mark.timeout(1800)
ONCE = "--platform-retries=0"


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    with on_a_real_node(tmp_path_factory.mktemp("tenant"), "tenant") as one:
        yield one


def cause(place, job):
    return place.client.wait(job, 600).diagnosis.code


def test_a_task_that_passes_a_limit_or_cannot_start_gets_its_cause(place):
    jobs = {
        "disk_full": place.submit("dd if=/dev/zero of=/big bs=1M count=30; sleep 900", "--disk=10Mi", "--cpus=0.5"),
        "out_of_memory": place.submit("x=$(yes | head -c 200000000)", "--memory=32Mi"),
        "image_pull": place.out("submit", "--image=localhost/missing:1", ONCE, "--", "true").strip(),
        "command_not_found": place.out("submit", "--", "no-such-program").strip(),
    }
    assert {code: cause(place, job) for code, job in jobs.items()} == {code: code for code in jobs}


def test_a_polite_exit_is_no_success_when_the_pod_is_taken_away(place):
    deleted, drained = (place.begin("trap 'exit 0' TERM; echo up; while sleep 1; do :; done", ONCE) for _ in range(2))
    place.kubectl("delete", "pods", "--selector", f"corral/job={deleted}", "--wait=false")
    place.kubectl("drain", "guest", "--delete-emptydir-data", "--pod-selector", f"corral/job={drained}")
    place.kubectl("uncordon", "guest")
    assert [cause(place, job) for job in (deleted, drained)] == ["lost", "evicted"]
    assert place.log(deleted)[0] == "up"


def test_a_pod_keeps_to_its_time_limit_while_no_server_runs(place):
    job = place.begin("echo up; sleep 3000", "--time=40s")
    until(lambda: place.objects("pods", f"corral/job={job}")[0]["spec"]["activeDeadlineSeconds"] < 600)
    place.kill_server()
    until(lambda: place.objects("pods", f"corral/job={job}")[0]["status"]["phase"] == "Failed", 600)
    assert cause(place, job) == "time_limit"
    until(lambda: not place.remains(), place.patience)


def test_a_gang_talks_and_is_held_and_entered(place):
    script = """if [ $RANK = 0 ]; then nc -l -p $MASTER_PORT >/heard; cat /heard; exit 3
    else until echo hello | nc $MASTER_ADDR $MASTER_PORT; do sleep 1; done; fi"""
    job = place.submit(script, "--replicas=2", "--debug")
    assert place.end(job) == ("debugging", 3)
    assert place.out("exec", job, "--", "cat", "/heard") == "hello\n"
    place.out("stop", job)
    until(lambda: not place.remains(), place.patience)
