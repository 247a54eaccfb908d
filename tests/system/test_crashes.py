"""The server is killed, and nothing that it acknowledged is lost or run twice."""

import os
import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import psutil
import pytest

from corral import Client, Unreachable
from tests.harness import alive, gate, until


def test_jobs_go_on_without_the_server_and_their_output_and_codes_arrive(make_site):
    site = make_site()
    ended = site.submit(f"echo before; echo $PPID > one; {gate('go')}; echo after; exit 5")
    running = site.submit(f"echo $CUDA_VISIBLE_DEVICES > gpus; {gate('never')}", "--gpus", "2")
    limited = site.submit("echo $PPID > two; sleep 600", "--time", "3s")
    dependent = site.submit("true", "--after", ended)
    supervisors = site.lines("one") + site.lines("two")
    site.kill_server()
    site.write("go")
    until(lambda: not any(map(alive, supervisors)))

    assert (site.run("wait", ended).returncode, site.out("logs", ended)) == (5, "before\nafter\n")
    assert site.client.job(limited).diagnosis.code == "time_limit"
    assert [site.client.job(job).state for job in (running, dependent)] == ["running", "stopped"]
    assert [*site.lines("gpus"), site.out("run", "--gpus", "2", "--", "printenv", "CUDA_VISIBLE_DEVICES")] == [
        "0,1",
        "2,3\n",
    ]
    site.out("stop", running)
    assert site.run("wait", running).returncode == 143


def test_run_logs_and_wait_carry_on_with_no_help(make_site):
    site = make_site()
    run = site.spawn("run", "--", "sh", "-c", f"echo one; {gate('go')}; echo two; exit 3")
    assert run.stdout.readline() == "one\n"
    wait, logs = site.spawn("wait", "1"), site.spawn("logs", "-f", "1")
    assert logs.stdout.readline() == "one\n"
    site.kill_server()
    site.write("go")
    assert [(one.stdout.read(), one.wait(60)) for one in (run, logs, wait)] == [("two\n", 3), ("two\n", 0), ("", 3)]


def test_a_server_that_was_stopped_on_purpose_is_waited_for_and_not_restarted(make_site):
    site = make_site()
    run = site.spawn("run", "--", "sh", "-c", f"echo one; {gate('go')}; echo two")
    assert run.stdout.readline() == "one\n"
    site.out("server", "stop")
    until(lambda: "to come back" in run.stderr.readline())
    assert site.run("server", "status").returncode == 1
    site.write("go")
    site.out("server", "start")
    assert (run.stdout.read(), run.wait(60)) == ("two\n", 0)


def test_a_suspended_job_stays_suspended_through_a_restart(make_site):
    site = make_site()
    job = site.submit("echo $$ > pid; sleep 600")
    shell = psutil.Process(int(site.lines("pid")[0]))
    site.out("suspend", job)
    site.kill_server()
    assert site.json("show", job)["state"] == "suspended"
    until(lambda: shell.status() == psutil.STATUS_STOPPED)
    site.out("resume", job)
    until(lambda: shell.status() != psutil.STATUS_STOPPED)


@pytest.mark.parametrize("request_arrives", [True, False])
def test_a_gang_that_was_committed_but_not_yet_launched_runs_once(make_site, request_arrives):
    site = make_site()
    site.out("server", "start")
    (launcher,) = psutil.Process(site.server_pid()).children()
    launcher.suspend()
    job = site.submit("echo $RANK >> runs", "--replicas", "3")
    assert site.json("show", job)["state"] == "starting"
    site.kill_server()
    waiting = site.spawn("wait", job)
    (launcher.resume if request_arrives else launcher.kill)()
    assert waiting.wait(60) == 0
    assert sorted(site.lines("runs")) == ["0", "1", "2"]


def test_a_killed_launcher_is_replaced(make_site):
    site = make_site()
    running = site.submit(gate("go"))
    site.reaches(running, "running")
    (launcher,) = psutil.Process(site.server_pid()).children()
    launcher.suspend()
    waiting = site.submit("echo ran >> runs")
    launcher.kill()
    site.write("go")
    site.out("wait", running, waiting)
    assert site.lines("runs") == ["ran"]


def test_after_a_power_cut_an_attempt_in_doubt_is_lost_and_not_repeated(make_site):
    site = make_site()
    site.out("server", "start")
    (launcher,) = psutil.Process(site.server_pid()).children()
    launcher.suspend()
    job = site.submit("touch ran", "--platform-retries=0")
    site.kill_server()
    launcher.kill()
    with closing(sqlite3.connect(site.home / "corral.db")) as database, database:
        database.execute("UPDATE tasks SET record = json_set(record, '$.placed_at', ?)", [psutil.boot_time() - 60])
    assert site.run("wait", job).returncode == 1
    assert site.client.job(job).diagnosis.code == "lost"
    assert not (site.folder / "ran").exists()


@pytest.mark.parametrize("seed", range(int(os.environ.get("CRASH_SEEDS", "1"))))
def test_every_acknowledged_job_runs_exactly_once_through_kills_at_random_points(make_site, seed):
    site, rng, done = make_site(), random.Random(seed), threading.Event()
    counting = "i=0; until [ -e go ]; do i=$((i+1)); echo $i; sleep 0.02; done; echo $i > count; exit 9"
    follower = site.spawn("run", "--", "sh", "-c", counting)
    first = follower.stdout.readline()
    acknowledged = []

    def keep_submitting(rng):
        while not done.is_set():
            tag, code = f"{rng.getrandbits(64):x}", rng.choice([0, 0, 3])
            shape = rng.choice([{}, {"replicas": 2, "gpus": 1}, {"array": "1-3%2"}, {"retries": 1}])
            name = f"{tag}.$CORRAL_ARRAY_INDEX.$CORRAL_ATTEMPT.$RANK"
            code *= "replicas" not in shape  # a failure would stop the peer, perhaps before it has written
            script = f"echo {name} >> runs; sleep {rng.choice([0, 0, 0.1, 0.3])}; echo {tag}; exit {code}"
            acknowledged.append((site.client.submit(["sh", "-c", script], folder=site.folder, **shape), tag, code))
            time.sleep(rng.uniform(0, 0.05))

    submitters = [threading.Thread(target=keep_submitting, args=[random.Random(f"{seed} {n}")]) for n in range(3)]
    for thread in submitters:
        thread.start()
    try:
        killed = None
        for _ in range(10):
            killed = until(lambda killed=killed: (pid := _lock_holder(site)) != killed and pid)
            if rng.random() < 0.75:  # otherwise it dies as it starts or recovers
                until(lambda: _answers(site))
            time.sleep(rng.uniform(0, 0.7))
            os.kill(killed, signal.SIGKILL)
    finally:
        done.set()
        for thread in submitters:
            thread.join()
    site.write("go")

    expected = Counter()
    for job, tag, code in acknowledged:
        ended = site.client.wait(job, 120)
        assert (ended.state, ended.exit_code) == ("failed" if code else "succeeded", code)
        elements, attempts = ["1", "2", "3"] if job.array else [""], range(1, 2 + job.retries * bool(code))
        expected.update(f"{tag}.{e}.{a}.{rank}" for e in elements for a in attempts for rank in range(job.task_count))
        assert b"".join(site.client.logs(job)) == f"{tag}\n".encode() * len(elements) * job.task_count
    assert Counter(site.lines("runs")) == expected
    assert (first + follower.stdout.read()).split() == [str(n + 1) for n in range(int(site.lines("count")[0]))]
    assert follower.wait(60) == 9
    assert len(site.client.jobs(all=True)) == len(acknowledged) + 1
    assert [(node.free_gpus, node.free_cpus) for node in site.client.nodes()] == [(4, 8), (4, 8)]
    assert os.listdir(site.home / "tasks") == ["launcher.lock"]


def _lock_holder(site):
    pid = int((site.home / "server.lock").read_text().split()[0])
    return alive(pid) and pid


def _answers(site):
    with suppress(Unreachable):
        return Client(home=site.home, autostart=False).server()
