"""Priorities, arrays, dependencies and retries."""

import itertools

from tests.harness import gate, until

WHOLE_CLUSTER = ("--gpus", "4", "--replicas", "2")


def test_higher_priority_starts_first(site):
    site.submit(gate("go"), *WHOLE_CLUSTER)
    for priority in ("0", "-100", "100"):
        site.submit(f'[ "$RANK" = 1 ] || echo {priority} >> order', "--priority", priority, *WHOLE_CLUSTER)
    site.write("go")
    site.out("wait", "--all")
    assert site.lines("order") == ["100", "0", "-100"]


def test_an_array_runs_each_index_once_within_its_cap(site):
    job = site.submit("echo 1 $CORRAL_ARRAY_INDEX >> log; sleep 0.1; echo -1 0 >> log", "--array", "1-19:2,40%3")
    site.out("wait", job)
    steps = [tuple(map(int, line.split())) for line in site.lines("log")]
    assert sorted(index for change, index in steps if change > 0) == [*range(1, 20, 2), 40]
    assert max(itertools.accumulate(change for change, _ in steps)) <= 3
    assert [element["array_index"] for element in site.json("ls", job)] == [*range(1, 20, 2), 40]


def test_an_array_fails_with_the_code_of_its_first_failed_element(site):
    done = site.run(
        "run", "--array", "0-3", "--", "sh", "-c", "echo hi; exit $((CORRAL_ARRAY_INDEX / 2 * CORRAL_ARRAY_INDEX))"
    )
    job = site.json("ls")[-1]
    assert (done.returncode, job["array"]["succeeded"], job["array"]["failed"]) == (2, 2, 2)
    assert sorted(done.stdout.splitlines()) == [f"[{job['id']}[{index}]] hi" for index in range(4)]
    assert (site.out("logs", f"{job['id']}[1]"), job["diagnosis"]["message"]) == ("hi\n", "Element 2 exited with 2.")


def test_a_huge_array_is_one_record_whose_elements_can_be_named(site):
    job = site.submit("sleep 600", "--array", "1-1000000%2")
    until(lambda: site.client.job(job).array.running == 2)
    site.out("stop", f"{job}[3]", f"{job}[1]")
    site.reaches(f"{job}[4]", "running")
    assert [site.client.job(f"{job}[{i}]").state for i in (1, 2, 3, 999999)] == [
        "stopped",
        "running",
        "stopped",
        "pending",
    ]
    assert "has the elements 1-1000000" in site.refused("show", f"{job}[0]")
    site.out("stop", job)
    assert site.run("wait", job).returncode == 143
    assert (site.client.job(job).array.stopped, site.client.job(f"{job}[999999]").state) == (1000000, "stopped")


def test_after_waits_for_the_success_of_every_job_named(site):
    array = site.submit(gate("go") + "; echo first >> log", "--array", "1-2")
    site.submit("echo first >> log", "--name", "named once")
    last = site.submit("echo last >> log", "--after", array, "--after", "named once")
    assert site.json("show", last)["reason"]["code"] == "dependency"
    site.write("go")
    site.out("wait", last)
    assert site.lines("log") == ["first"] * 3 + ["last"]


def test_a_failure_stops_the_whole_chain_behind_it(site):
    chain = [site.submit(gate("go") + "; exit 1")]
    for flags in ([], ["--array", "1-3"], []):
        chain.append(site.submit("touch ran", "--after", chain[-1], *flags))
    site.write("go")
    assert site.run("wait", chain[-1]).returncode == 1
    chain.append(site.submit("touch ran", "--after", chain[0]))
    assert [site.client.job(job).state for job in chain] == ["failed"] + ["stopped"] * 4
    assert site.client.job(chain[1]).diagnosis.message == f"It never started, because job {chain[0]} failed."
    assert not (site.folder / "ran").exists()


def test_retries_run_a_job_again_and_keep_each_attempts_log(site):
    done = site.run("run", "--retries", "5", "--", "sh", "-c", "echo try $CORRAL_ATTEMPT; [ $CORRAL_ATTEMPT = 3 ]")
    assert (done.returncode, done.stdout) == (0, "try 1\ntry 2\ntry 3\n")
    job = site.json("ls")[-1]["ref"]
    assert [attempt["state"] for attempt in site.json("show", job)["attempts"]] == ["failed", "failed", "succeeded"]
    assert (site.out("logs", job), site.out("logs", job, "--attempt", "1")) == ("try 3\n", "try 1\n")
    assert "it has made 3 attempts" in site.refused("logs", job, "--attempt", "4")


def test_a_task_killed_with_137_is_not_retried_for_ever_and_memory_is_named(site):
    done = site.run("run", "--retries", "2", "--", "sh", "-c", "echo again; kill -KILL $$")
    assert (done.returncode, done.stdout) == (137, "again\n" * 3)
    assert "out of memory" in done.stderr
