"""GPU use through a real API server, from pods whose jobs bring a stand-in for nvidia-smi."""

import asyncio
import json
import random
import re
import urllib.request
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest

from corral.backends.kubernetes import gpu_metering
from corral.backends.kubernetes.gpu_metering import GpuMeter
from corral.backends.kubernetes.inside import gpu_query
from corral.backends.kubernetes.inside.gpu_query import PROGRAMS, QUERY, Row, read_rows
from corral.backends.kubernetes.link.connection import Rejected
from corral.backends.kubernetes.link.failures import Lost
from corral.model.job import JobId, TaskKey
from corral.model.use import Use
from tests.harness import Site, free_port, until
from tests.nodes.sites import ClusterSite

MIB, KEY = 2**20, TaskKey(JobId(1), 1, "main", 0)
SETTINGS = """
queues: {normal: {default: true}, strict: {stop_idle: 1s}}
alerts: {every: 1s, idle_after: 1s}
stop_grace: 1s
"""


@pytest.fixture(scope="module")
def site(control_plane, tmp_path_factory):
    root, often = tmp_path_factory.mktemp("gpu_use"), {"gpu_use_every": "1s"}
    with closing(ClusterSite(root, control_plane, settings=SETTINGS, kubernetes=often)) as one:
        yield one


def submit(site, gpus, answer, *flags, place="/tmp/bin/nvidia-smi"):
    """`answer` is the script of its nvidia-smi, which counts its runs in /tmp/runs."""
    program = f'#!/bin/sh\necho >> /tmp/runs; [ "$*" = "{" ".join(QUERY)}" ] || exit 2\n{answer}\n'
    script = f'mkdir -p $(dirname {place}); echo "$PROGRAM" > /new; chmod +x /new; mv /new {place}; sleep 600'
    variables = ("--env", f"PROGRAM={program}", "--env", "PATH=/tmp/bin:/bin")
    return site.submit(script, "--image", "busybox", "--gpus", str(gpus), *variables, *flags)


def rows(*percents):
    return "; ".join(f"echo '{percent}, 1000, 4000'" for percent in percents)


def percents(site):
    return {task.job: task.gpu_percent for task in site.client.overview().tasks}


def metric(site, name):
    headers = {"Authorization": f"Bearer {site.client.create_token(uuid4().hex).token}"}
    request = urllib.request.Request(f"{site.client.server().url}/metrics", headers=headers)
    with urllib.request.urlopen(request) as answer:
        return sorted(map(float, re.findall(rf"^corral_{name}\b.* (\S+)$", answer.read().decode(), re.M)))


def test_use_reaches_the_views_and_an_idle_job_is_warned_and_stopped(site):
    busy = submit(site, 2, rows(90, 70) + "; echo WARNING: infoROM is corrupted; exit 14", place=PROGRAMS[1])
    others = [submit(site, 1, rows(percent), "--name", "lazy") for percent in (0, 1, 2)]
    doomed = submit(site, 1, rows(0), "--queue", "strict")
    ended = site.client.wait(doomed, 60)
    assert (ended.state, ended.diagnosis.code) == ("stopped", "idle")
    warnings = [f"Job {job} (lazy) leaves 1 GPU idle" for job in others]
    until(lambda: sorted(alert.title for alert in site.client.alerts()) == warnings)
    until(lambda: percents(site) == {busy: [90, 70], **{job: [at] for at, job in enumerate(others)}})
    assert metric(site, "gpu_busy_ratio") == [0, 0.01, 0.02, 0.7, 0.9]  # some share a node
    use = until(lambda: (found := site.client.use(busy)).gpus and found)
    assert (use.gpus.peak, use.gpu_memory_mb.peak) == (pytest.approx(1.6), 2000)
    assert "may not list" in use.unmeasured["cpus"] or "metrics-server" in use.unmeasured["cpus"]
    site.stop_jobs()
    usage = site.client.usage()
    assert 0 < usage.used_gpu_hours < usage.measured_gpu_hours < usage.gpu_hours


def test_a_pod_that_gives_no_true_answer_is_never_idle_and_the_log_says_why(site):
    answers = {
        "echo '[N/A], [Insufficient Permissions], [Insufficient Permissions]'": "as with MIG",
        rows(0, 0): "shows 2 where main has 1",
        "echo 'Failed to initialize NVML: Unknown Error'; exit 255": 'has failed: "Failed to initialize NVML',
        "yes 0, 0, 0": "prints over",
    }
    jobs = {submit(site, 1, answer, "--queue", "strict"): why for answer, why in answers.items()}
    jobs[site.submit("sleep 600", "--image", "busybox", "--gpus", "1", "--queue", "strict")] = "has no nvidia-smi"
    stuck = submit(site, 1, "sleep 600", "--queue", "strict")
    log = site.home / "server.log"
    for job, why in jobs.items():
        (line,) = until(lambda job=job: re.findall(f"of job {job} cannot be measured: .*", log.read_text()))
        assert why in line
    assert until(lambda: site.client.exec(stuck, ["cat", "/tmp/runs"]).stdout) == b"\n"
    assert percents(site) == dict.fromkeys([*jobs, stuck])
    assert "nvidia-smi" in site.client.use(stuck).unmeasured["gpus"]
    assert (site.client.alerts(), "out of reach" in log.read_text()) == ([], False)
    site.stop_jobs()


def test_the_metrics_and_an_alert_say_whether_the_cluster_answers(site, tmp_path):
    site.start()
    assert metric(site, "cluster_reachable") == [1]
    (config := tmp_path / "kubeconfig").write_text(
        re.sub(r"https://127\.0\.0\.1:\d+", f"https://127.0.0.1:{free_port()}", Path(site.kubeconfig).read_text())
    )
    settings = f"backend: kubernetes\nkubernetes: {{kubeconfig: {config}, mode: owner}}\nalerts: {{every: 100ms}}"
    with closing(Site(tmp_path, settings)) as away:
        away.start()
        assert metric(away, "cluster_reachable") == [0]
        (alert,) = until(away.client.alerts)
        assert (alert.kind, "connection refused" in alert.detail) == ("cluster", True)
        away.out("server", "stop")
        (away.home / "corral.yaml").write_text("container_engine: none")
        until(lambda: not away.client.alerts())


def container(name, *percents, then="sleep 600", **more):
    script = f'mkdir -p $(dirname $0); printf "#!/bin/sh\\n{rows(*percents)}" > /new; chmod +x /new; mv /new $0; {then}'
    size = {"limits": {"nvidia.com/gpu": len(percents)}}
    return {"name": name, "image": "busybox", "command": ["sh", "-c", script, PROGRAMS[1]], "resources": size, **more}


def test_every_gpu_of_a_pod_has_a_figure_whichever_container_asked_for_it(site):
    pods = {
        (1, 90): ([container("main", 1)], [container("side", 90, restartPolicy="Always")]),
        (50, 0): ([container("main", 50)], [container("first", 9, 9, then="true")]),
        (60, 0): ([container("main", 60), container("brief", 9, then="true")], []),
    }
    for at, (containers, init) in enumerate(pods.values()):
        spec = {"containers": containers, "initContainers": init, "restartPolicy": "Never"}
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"several{at}"}, "spec": spec}
        site.out("apply", "-f", site.write("pod.json", json.dumps(manifest)))
    until(lambda: {tuple(one or ()) for one in percents(site).values()} == set(pods), 30)
    assert "6/8 GPUs held" in site.out("top")
    site.stop_jobs()


def pod(running=True, **gpus):
    containers = [{"name": name, "resources": {"limits": {"nvidia.com/gpu": str(n)}}} for name, n in gpus.items()]
    statuses = [{"name": name, "state": {"running" if running else "waiting": {}}} for name in gpus]
    return {"metadata": {"name": "p"}, "spec": {"containers": containers}, "status": {"containerStatuses": statuses}}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(gpu_metering, "time", clock)
    monkeypatch.setattr(gpu_metering, "SPACING", 0)
    monkeypatch.setattr(gpu_metering, "QUICK_ANSWER", 0.5)
    return clock


def test_an_answer_holds_until_the_next_but_not_while_that_hangs(clock, monkeypatch):
    asked = []

    async def ask(connection, pod, container):
        asked.append((clock.now, container))
        await asyncio.sleep(0 if clock.now < 60 else 600)
        return [Row(clock.now, 1, 4)] * {"main": 2, "beside": 1}[container]

    async def passes():
        meter, found = GpuMeter(None, 30), {}
        assert await meter.measure({KEY: pod(running=False, main=2)}) == {}
        assert await GpuMeter(None, None).measure({KEY: pod(main=2)}) == {}
        for now in (0, 15, 30, 60, 105, 135):
            clock.now = now
            found[now] = (await meter.measure({KEY: pod(main=2, plain=0, beside=1)})).get(KEY)
        await meter.measure({})
        await asyncio.sleep(0)
        assert len(asyncio.all_tasks()) == 1
        return found

    monkeypatch.setattr(gpu_query, "ask", ask)
    first, second = (Use(gpus=(percent,) * 3, gpu_memory=3, gpu_capacity=12) for percent in (0, 30))
    assert asyncio.run(passes()) == {0: first, 15: first, 30: second, 60: second, 105: second, 135: None}
    assert asked == [(0, "main"), (0, "beside"), (30, "main"), (30, "beside"), (60, "main")]


def test_without_the_right_it_is_named_and_the_cluster_is_asked_ever_less_often(clock, caplog):
    asked = []

    async def refuse(*_):
        asked.append(clock.now)
        raise Rejected(403, "Forbidden", "no")

    async def passes():
        for now in range(0, 2400, 30):
            clock.now = now
            assert await meter.measure({KEY: pod(main=1)}) == {}

    meter = GpuMeter(SimpleNamespace(side_socket=refuse, path=lambda *_: ""), 30)
    asyncio.run(passes())
    assert asked == [0, 30, 90, 210, 450, 930, 1530, 2130]
    assert "pods/exec" in meter.lack
    assert "pods/exec" in caplog.text


def test_an_outage_of_the_cluster_is_blamed_on_no_pod_and_delays_no_later_look(clock, caplog):
    asked = []

    async def fail(*_):
        asked.append(clock.now)
        raise Lost("connection refused")

    async def passes():
        for now in range(0, 300, 30):
            clock.now = now
            assert await meter.measure({KEY: pod(main=1)}) == {}

    meter = GpuMeter(SimpleNamespace(side_socket=fail, path=lambda *_: ""), 30)
    asyncio.run(passes())
    assert (asked, caplog.messages) == (list(range(0, 300, 30)), [])


def test_the_log_names_a_task_whose_nvidia_smi_hangs(clock, monkeypatch, caplog):
    monkeypatch.setattr(gpu_metering, "STALE_AFTER", 0.01)
    monkeypatch.setattr(gpu_query, "ask", lambda *_: asyncio.sleep(600))
    asyncio.run(GpuMeter(None, 30).measure({KEY: pod(main=1)}))
    assert caplog.messages == ["The GPUs of task main.0 of job 1 cannot be measured: nvidia-smi does not answer"]


def test_rows_are_read_among_warnings_and_no_text_breaks_that():
    text = "WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n0, 0, 81559\r\n100, 3, 4\n[N/A], 5, [N/A]\n101, 1, 1\n"
    assert read_rows(text) == [Row(0, 0, 81559 * MIB), Row(100, 3 * MIB, 4 * MIB), Row(None, 5 * MIB, None)]
    chance, pieces = random.Random(0), ["0", "99", "-1", "1e9", "9" * 5000, "\u0663", "nan", "[N/A]", "[", "", "\0"]
    found = [row for _ in range(2000) for row in read_rows(", ".join(chance.choices(pieces, k=chance.randint(2, 4))))]
    assert found
    assert {row.percent for row in found} <= {0, 99, None}
    assert {size for row in found for size in row[1:]} <= {0, 99 * MIB, None}
