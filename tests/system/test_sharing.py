"""Backfill, reclaim, limits and explanations against a live server."""

import pytest

from tests.harness import gate, until

ONE_NODE = "nodes: [{name: a, cpus: 16, gpus: 4}]\nstop_grace: 20s\n"
TWO_QUEUES = ONE_NODE + "queues:\n  vision: {guarantee: {gpus: 2}}\n  speech: {guarantee: {gpus: 2}}\n"
CHECKPOINTS = "trap 'echo saved >> log; exit 0' TERM; echo attempt $CORRAL_ATTEMPT >> log; " + gate("finish")


def states(site):
    return [job["state"] for job in site.json("ls")]


def test_backfill_why_and_its_suggestions_agree_with_what_then_happens(make_site):
    site = make_site(ONE_NODE)
    site.submit(gate("go"), "--gpus", "2", "--time", "3h")
    large = site.submit("sleep 600", "--gpus", "4", "--time", "1h")
    long = site.submit("sleep 600", "--gpus", "1", "--time", "5h")
    assert [job["reason"] and job["reason"]["brief"] for job in site.json("ls")] == [
        None,
        "needs 4 GPUs, only 2 GPUs free",
        "would delay job 2",
    ]

    why = site.json("why", large)
    assert (why["reason"]["code"], why["starts_in_s"]) == ("resources", pytest.approx(3 * 3600, abs=120))
    assert "With 2 GPUs it would start" in why["suggestions"][0]["message"]
    why = site.json("why", long)
    assert (why["reason"]["code"], why["starts_in_s"]) == ("reservation", pytest.approx(4 * 3600, abs=120))
    assert why["suggestions"] == [
        {"message": "With --time 2h it would start now.", "flags": "--time 2h", "starts_in_s": 0}
    ]
    told = site.run("submit", "--dry-run", "--gpus", "1", "--time", "5h", "--", "true").stderr
    assert "Job 2 has a reservation" in told
    assert "With --time 2h it would start now." in told

    site.out("wait", site.submit("true", "--gpus", "1", "--time", "2h"))
    site.write("go")
    site.reaches(large, "running")
    assert states(site) == ["succeeded", "running", "pending", "succeeded"]
    assert site.json("why", large)["reason"]["code"] == "running"


def test_a_forecast_follows_dependencies_and_admits_what_it_cannot_know(site):
    first = site.submit("sleep 600", "--time", "1h")
    array = site.submit("true", "--after", first, "--array", "1-6%2", "--time", "10m")
    last = site.submit("true", "--after", array)
    why = site.json("why", last)
    assert (why["reason"]["code"], why["starts_in_s"]) == ("dependency", pytest.approx(5400, abs=120))
    assert site.json("why", f"{array}[3]")["starts_in_s"] == pytest.approx(4200, abs=120)
    unknown = site.json("why", site.submit("true", "--after", last))
    assert (unknown["starts_in_s"], "no time limit" in unknown["basis"]) == (None, True)


def test_why_tells_of_a_preemption_to_come_a_requeued_element_and_a_doomed_dependency(make_site):
    site = make_site(TWO_QUEUES)
    array = site.submit("sleep 600", "--gpus", "2", "--array", "1-2", "--queue", "speech")
    assert "It preempts borrowed jobs" in site.run("submit", "--dry-run", "--gpus", "2", "--", "true").stderr
    claimant = site.submit(f"trap '' TERM; echo up > up; {gate('go')}", "--gpus", "2")
    site.lines("up")
    assert site.json("why", array)["reason"]["code"] == "resources"
    after = site.submit("true", "--after", claimant)
    site.out("stop", claimant)
    assert "will never start" in site.out("why", after)
    site.write("go")


def test_a_borrower_is_warned_requeued_and_uses_no_retry(make_site):
    site = make_site(TWO_QUEUES)
    own = site.submit("sleep 600", "--gpus", "2", "--queue", "speech")
    borrower = site.submit(CHECKPOINTS, "--gpus", "2", "--queue", "speech")
    site.lines("log")
    claimant = site.submit(gate("go"), "--gpus", "2", "--queue", "vision")
    site.reaches(claimant, "running")
    assert (site.lines("log"), states(site)) == (["attempt 1", "saved"], ["running", "pending", "running"])
    site.write("go")
    site.write("finish")
    site.out("wait", borrower)
    attempts = site.json("show", borrower)["attempts"]
    assert [attempt["state"] for attempt in attempts] == ["preempted", "succeeded"]
    assert f"queue vision took its guarantee back for job {claimant}" in attempts[0]["diagnosis"]["message"]
    assert site.json("show", own)["attempt"] == 1


def test_a_reclaim_goes_on_through_a_server_kill_and_takes_no_second_victim(make_site):
    site = make_site(TWO_QUEUES.replace("speech: {guarantee: {gpus: 2}}", "speech:"))
    slow = f"trap '{gate('saved')}; exit 0' TERM; echo up >> up; while :; do sleep 0.05; done"
    for _ in range(2):
        site.submit(slow, "--gpus", "2", "--queue", "speech")
    site.lines("up", 2)
    claimant = site.submit("sleep 600", "--gpus", "2")
    site.kill_server()
    why = site.json("why", claimant)
    assert (why["reason"]["code"], why["starts_in_s"] <= 20) == ("preempting", True)
    site.write("saved")
    site.reaches(claimant, "running")
    assert states(site) == ["running", "pending", "running"]


def test_one_task_of_a_job_that_is_no_gang_is_preempted_alone(make_site):
    site = make_site(TWO_QUEUES)
    file = site.write("job.yaml", f"queue: speech\ngang: false\nreplicas: 2\ngpus: 2\nrun: {gate('go')}")
    job = site.out("submit", file).strip()
    site.out("run", "--gpus", "2", "--", "true")
    site.write("go")
    site.out("wait", job)
    assert [(task.restarts, task.restarted_after) for task in site.client.job(job).tasks] == [
        (0, None),
        (1, "preempted"),
    ]


def test_satori_holds_the_fifth_waiting_job_and_refuses_the_101st(make_site):
    site = make_site("preset: satori\n" + ONE_NODE)
    jobs = [site.submit(gate("go") if n == 0 else "sleep 600", "--gpus", "4") for n in range(7)]
    until(lambda: states(site) == ["running"] + ["pending"] * 4 + ["held"] * 2)
    assert site.json("why", jobs[5])["reason"]["code"] == "eligible_limit"
    site.kill_server()
    site.write("go")
    until(lambda: states(site) == ["succeeded", "running"] + ["pending"] * 4 + ["held"])

    refusal = site.refused("submit", "--array", "1-95", "--", "true")
    assert "100 unfinished jobs" in refusal
    assert "has 6, and this would add 95" in refusal
    site.submit("true", "--array", "1-94")
    assert "queued_per_user" in site.refused("submit", "--", "true")
    site.out("stop", jobs[6])
    site.submit("true")


def test_queues_change_while_jobs_run_and_the_changes_last(make_site):
    site = make_site(ONE_NODE)
    site.out("queue", "create", "vision", "--max", "gpus=1,cpus=4", "--default-time", "2h", "--default")
    _, second = (site.submit("sleep 600", "--gpus", "1") for _ in range(2))
    assert site.json("why", second)["reason"]["code"] == "queue_max"
    assert "runs at most 1 GPU" in site.refused("submit", "--gpus", "2", "--", "true")
    site.out("queue", "set", "vision", "--max", "none", "--gpus-per-user", "2")
    site.reaches(second, "running")
    site.out("queue", "close", "vision")
    site.kill_server()

    old, vision = site.json("queue")
    expected = {"default": True, "closed": True, "default_time_s": 7200, "gpus_per_user": 2, "running": 2, "waiting": 0}
    assert (old["default"], expected.items() <= vision.items(), vision["max"]["gpus"]) == (False, True, None)
    assert site.refused("submit", "--", "true") == "Queue vision is closed to new jobs."
    site.out("queue", "set", "default", "--default", "--max-time", "1h")
    assert "2 unfinished jobs" in site.refused("queue", "delete", "vision")
    site.stop_jobs()
    site.out("queue", "delete", "vision")
    site.out("queue", "reset", "default")
    assert [(queue["name"], queue["default"], queue["max_time_s"]) for queue in site.json("queue")] == [
        ("default", True, None)
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("queue create normal --max 3", "exists already"),
        ("queue create a:b", "is not a valid name"),
        ("queue set nromal --max 1", 'Did you mean "normal"?'),
        ("queue set normal --max gpu=1", 'Did you mean "gpus"?'),
        ("queue set normal --max 2 --guarantee 4", "The guarantee of 4 GPUs is above the max of 2 GPUs."),
        ("queue set short --default-time 2h", "longer than max_time 1h"),
        ("queue set normal --max-time 5", "needs a unit"),
        ("queue set normal", "needs something to change"),
        ("queue delete short", "comes from the settings"),
        ("node drain c", 'There is no node "c".'),
        ("submit --gpus 1 --gpu-model H100 -- true", "The models are: V100."),
        ("submit --project= -- true", '--project "" cannot name a project.'),
        ("submit --node-label rack=1 -- true", 'No node has the label "rack=1".'),
    ],
)
def test_a_bad_change_is_refused_and_changes_nothing(site, words, message):
    before = site.client.queues()
    assert message in site.refused(*words.split())
    assert site.client.queues() == before


def test_jobs_keep_off_drained_and_control_nodes_and_go_where_they_ask(make_site):
    site = make_site(
        "nodes:\n- {name: control, takes_jobs: false}\n- {name: a, cpus: 4, gpus: 1, gpu_model: NVIDIA A10}\n"
        "- {name: b, cpus: 4, gpus: 1, gpu_model: NVIDIA A100, labels: {rack: 2}}"
    )
    for flags, node in [([], "a"), (["--gpus", "1", "--gpu-model", "A100"], "b"), (["--node-label", "rack=2"], "b")]:
        assert site.out("run", *flags, "--", "printenv", "CORRAL_NODE") == f"{node}\n"
    site.reaches(site.submit("sleep 600", "--exclusive"), "running")
    site.out("node", "drain", "b", "--reason", "new fan")
    site.kill_server()
    waiting = site.submit("true", "--node-label", "rack=2")
    assert site.json("why", waiting)["reason"]["code"] == "drained"
    nodes = [(node["state"], node["drain_reason"], node["free_cpus"]) for node in site.json("node")[1:]]
    assert nodes == [("ready", None, 0), ("drained", "new fan", 4)]
    site.out("node", "resume", "b")
    site.out("wait", waiting)


def test_top_counts_the_jobs_of_a_queue_that_has_left_the_settings(make_site):
    rest = "nodes: [{name: a, cpus: 4, gpus: 1}]\nstop_grace: 1s\ncontainer_engine: none\n"
    site = make_site(rest + "queues: {normal: {default: true}, old: {}}")
    jobs = [site.submit("sleep 600", "--gpus", "1", "--queue", "old") for _ in range(3)]
    site.reaches(jobs[0], "running")
    (site.home / "corral.yaml").write_text(rest + "queues: {normal: {default: true}}")
    site.out("server", "restart")
    assert "1/1 GPUs held, 1 running, 2 waiting" in site.out("top")
    assert [queue.name for queue in site.client.queues()] == ["normal"]
    site.stop_jobs()
    assert [queue.name for queue in site.client.overview().queues] == ["normal"]
