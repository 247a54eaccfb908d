"""Only the GPUs are stand-ins."""

import getpass
import resource
import subprocess
import sys

from tests.gpus import Driver
from tests.harness import BIN, gate, until
from tests.system.test_notifications import hook  # noqa: F401

SETTINGS = """
nodes: [{name: a, cpus: 16, memory: 8Gi, gpus: 4}]
queues: {normal: {default: true}, strict: {}}
stop_grace: 1s
container_engine: none
"""
SHOW = "echo $CUDA_VISIBLE_DEVICES"


def begin(make_site, alerts, hook):  # noqa: F811
    site = make_site(f"{SETTINGS}alerts: {alerts}\n")
    driver = Driver(site, 4)
    site.out("notify", "set", f"{hook.url}/admin", "--on", "hold")
    return site, driver


def titles(site, count):
    return until(lambda: len(found := [alert.title for alert in site.client.alerts()]) == count and [found])[0]


def told(hook, count):  # noqa: F811
    until(lambda: len(hook.posts) >= count)
    return [(path, body["title"]) for path, body in hook.posts]


def withheld(site):
    return [one.message for one in site.client.nodes()[0].withheld]


def restart(site):
    until(lambda: not site.client.notifications().unsent)
    site.kill_server()
    site.out("server", "start")


def test_a_broken_gpu_is_out_of_service_until_an_admin_puts_it_back(make_site, hook):  # noqa: F811
    site, driver = begin(make_site, "{every: 1h}", hook)  # so only a task's start and end bring a look
    assert not driver.is_open()
    first = site.submit(f"{SHOW} > first; {gate('go')}", "--gpus", "2")
    last = site.submit("sleep 600", "--gpus", "1")
    assert site.lines("first") == ["0,1"]
    until(driver.is_open)
    site.out("node", "resume", "a", "--gpu", "3")  # it returns after a look, so Xids are heard by now
    driver.xid(0, 31)  # the program's own fault
    driver.xid(1, 119)
    whole, small = site.submit(SHOW, "--gpus", "4"), site.submit(SHOW, "--gpus", "2")
    site.write("go")
    assert site.client.wait(first, 60).state == site.client.wait(small, 60).state == "succeeded"
    assert site.out("logs", small) == "0,3\n"
    xid = "GPU 1 of node a had Xid 119 (its GSP timed out)"
    assert told(hook, 1) == [("/admin", xid)]
    why = site.json("why", whole)
    assert (why["reason"]["code"], why["starts_in_s"]) == ("gpu_out", None)
    assert why["reason"]["message"].endswith(f"out of service: {xid}.")
    assert site.out("node").splitlines()[1].split()[:3] == ["a", "ready", "2/4"]
    hosts = subprocess.run([BIN / "bhosts", "-o", "ngpus ngpus_alloc"], env=site.env, capture_output=True, text=True)
    assert hosts.stdout.split()[2:] == ["3", "1"]
    assert "corral node resume a --gpu 1" in site.out("alerts")
    assert site.person().client.alerts() == []

    # Card 0 goes, so the driver now calls the broken card 0, and the card of the running job 1.
    driver.unplug(0)
    restart(site)
    assert titles(site, 2) == ["GPU 0 of node a has fallen off the bus", xid]
    assert site.out("run", "--gpus", "1", "--", "sh", "-c", SHOW) == "GPU-3\n"
    assert "still off the bus" in site.refused("node", "resume", "a", "--gpu", "0")
    assert "is not missing" in site.refused("node", "forget", "a", "--gpu", "1")
    assert "Its GPUs are: 0, 1, 2, 3." in site.refused("node", "drain", "a", "--gpu", "4")
    assert [title for _, title in told(hook, 2)] == [xid, "GPU 0 of node a has fallen off the bus"]

    driver.set(0)
    driver.set(2, ecc=2)
    site.client.drain_gpu("a", 3, "runs hot")
    assert withheld(site)[2:] == ["GPU 2 had an uncorrectable ECC error", "GPU 3 is drained: runs hot"]
    until(lambda: f"Job {last} still has it" in site.client.alerts()[0].detail)
    site.client.stop(last)
    for gpu in range(4):
        assert site.client.job(whole).state == "pending"
        site.client.resume_gpu("a", gpu)
    assert site.client.wait(whole, 60).state == "succeeded"
    assert (titles(site, 0), len(site.json("alerts", "--all")), withheld(site)) == ([], 3, [])
    until(lambda: not driver.is_open())


def test_a_driver_that_is_stuck_lets_a_job_end_and_keeps_its_gpu_from_the_next(make_site, hook):  # noqa: F811
    site, driver = begin(make_site, "{every: 1h}", hook)
    first, second = site.submit(gate("go"), "--gpus", "4"), site.submit(SHOW, "--gpus", "1")
    site.reaches(first, "running")
    (stuck := driver.folder / "stuck").touch()
    driver.set(0, ecc=1)
    site.write("go")
    site.reaches(first, "succeeded")
    assert "GPU 0 of node a is being checked" in site.client.job(second).reason.message
    stuck.unlink()
    assert site.client.wait(second, 60).state == "succeeded"
    assert site.out("logs", second) == "1\n"


def test_a_gpu_that_a_process_holds_is_not_handed_out_until_that_ends(make_site, hook):  # noqa: F811
    site, driver = begin(make_site, "{every: 1s, ignore_processes: [ollama*]}", hook)

    def process(*words, **options):
        site._spawned.append(subprocess.Popen(words, stdin=subprocess.PIPE, **options))
        return site._spawned[-1].pid

    job = site.submit(f"echo $$ > pid; env > env; {gate('go')}", "--gpus", "1")
    own, after = int(site.lines("pid")[0]), site.submit(SHOW, "--gpus", "4")
    daemons = [process(name, executable="cat") for name in ("/usr/bin/nvidia-cuda-mps-server", "ollama_runner", "Xorg")]
    harmless = [(1, "C", pid, 4000) for pid in daemons] + [
        (2, "CG", process("cat"), 200),
        (2, "G", process("cat"), 9000),
    ]
    harmless += [(0, "C", own, 900), (0, "C", 2**22 + 1, 900)]  # the second may be the job's, in another namespace
    stranger = process(sys.executable, "-c", "input()", "<b>\x1b[2J\n", "--password=hunter2hunter2")
    driver.list(*harmless, (3, "M", stranger, 2048))
    user = getpass.getuser()
    assert titles(site, 1) == [f"A process of {user} holds GPU 3 of node a outside any job"]
    assert withheld(site) == ["GPU 3 is held by a process outside its jobs"]
    shown = site.out("alerts")
    assert f"GPU 3, pid {stranger}, 2Gi: " in shown
    assert ("<b>\\x1b[2J\\n" in shown, "hunter2" in shown) == (True, False)
    restart(site)
    assert site.client.job(after).reason.code == "gpu_out"

    driver.list((0, "C", own, 900))
    titles(site, 0)
    env = dict(line.split("=", 1) for line in site.lines("env") if line.startswith("CORRAL_"))
    driver.list((0, "C", process("/bin/cat", env=env), 900))  # as one that the job had a daemon start
    site.write("go")
    site.client.wait(job, 60)
    assert site.client.job(after).reason.code == "gpu_out"
    assert [title for _, title in told(hook, 2)][1:] == [f"A process of {user} holds GPU 0 of node a after job {job}"]
    driver.list()
    assert site.client.wait(after, 60).state == "succeeded"
    assert titles(site, 0) == []

    (driver.folder / "unloaded").touch()
    assert titles(site, 1) == ["NVIDIA's driver fails: Driver Not Loaded"]
    assert site.client.nodes()[0].free_gpus == 0
    (driver.folder / "unloaded").unlink()
    assert (titles(site, 0), withheld(site)) == ([], [])

    # As on a full disk: the GPU is kept from jobs and the admin is told, once, though nothing can be saved.
    told(hook, 3)
    until(lambda: not site.client.notifications().unsent)
    limits = resource.prlimit(pid := site.server_pid(), resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
    driver.set(2, lost=True)
    assert told(hook, 4)[3:] == [("/admin", "GPU 2 of node a has fallen off the bus")]
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    assert site.out("run", "--gpus", "3", "--", "sh", "-c", SHOW) == "GPU-0,GPU-1,GPU-3\n"
    assert len(hook.posts) == 4


def test_an_idle_jobs_owner_is_warned_and_a_queue_may_stop_it(make_site, hook):  # noqa: F811
    site, driver = begin(make_site, "{every: 1s, idle_after: 1s}\nnotifications: {allow: ['json://']}", hook)
    assert "needs a unit" in site.refused("queue", "set", "strict", "--stop-idle", "5")
    assert "stops idle jobs 1s after the warning" in site.out("queue", "set", "strict", "--stop-idle", "1s")
    ada, other = site.person("ada"), site.person()
    ada.out("notify", "set", f"{hook.url}/ada", "--on", "failure")
    for card in (0, 1, 2):
        driver.set(card, percent=0)
    lazy = ada.submit("sleep 600", "--gpus", "1", "--name", "lazy")
    doomed = ada.submit("sleep 600", "--gpus", "1", "--name", "doomed", "--queue", "strict")
    half_busy = ada.submit("sleep 600", "--gpus", "2", "--queue", "strict")
    ended = ada.client.wait(doomed, 60)
    assert (ended.state, ended.exit_code, ended.diagnosis.code) == ("stopped", 143, "idle")
    assert ended.diagnosis.message.endswith("and queue strict stops such jobs.")
    warnings = [("/ada", f"Job {lazy} (lazy) leaves 1 GPU idle"), ("/ada", f"Job {doomed} (doomed) leaves 1 GPU idle")]
    assert sorted(told(hook, 2)) == warnings
    assert titles(ada, 1) == [warnings[0][1]]
    assert "leaves 1 GPU idle" in ada.out("show", lazy)
    assert (other.client.alerts(cleared=True), other.client.job(lazy).warnings) == ([], [])
    until(lambda: not ada.client.notifications().unsent)
    restart(site)
    assert titles(ada, 1) == [warnings[0][1]]
    driver.set(0, percent=60)
    titles(ada, 0)
    assert [ada.client.job(job).state for job in (lazy, half_busy)] == ["running"] * 2
    assert len(hook.posts) == 2


def test_a_restore_puts_no_broken_gpu_and_no_drained_node_back_and_repeats_no_alert(make_site, hook):  # noqa: F811
    site, driver = begin(make_site, "{every: 1h}", hook)
    site.client.drain_gpu("a", 3, "runs hot")
    site.out("server", "backup", "old")
    site.submit(gate("go"), "--gpus", "2")
    until(driver.is_open)
    site.client.resume_gpu("a", 3)
    driver.xid(1, 119)
    site.out("node", "drain", "a", "--reason", "repair")
    site.write("go")
    titles(site, 1)
    until(lambda: told(hook, 1) and not site.client.notifications().unsent)
    (alert,) = site.client.alerts()

    site.out("server", "restore", "old")
    assert (withheld(site), site.client.nodes()[0].drain_reason) == (
        ["GPU 1 had Xid 119 (its GSP timed out)"],
        "repair",
    )
    assert [(one.id, one.raised_at) for one in site.client.alerts()] == [(alert.id, alert.raised_at)]
