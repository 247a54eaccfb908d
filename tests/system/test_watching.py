"""/metrics, the log, `corral top` and `corral usage`, on a server whose first GPU is 80% busy."""

import csv
import json
import os
import re
import select
import shutil
import subprocess
import termios
import urllib.request
from contextlib import closing
from pathlib import Path
from urllib.error import HTTPError

import pytest
from prometheus_client.parser import text_string_to_metric_families

from corral.client import Unauthorized
from corral.model import lifecycle
from corral.model.events import Placed, TaskEnded, TaskStarted
from corral.model.job import Cause, Exit, Placement
from corral.model.spec import JobSpec, Origin, Role
from corral.model.tallies import Tally, Used
from corral.store.database import open_database
from corral.store.writer import Changes, Receipt, Writer
from tests.harness import ROOT, Site, gate, need, until

SETTINGS = """
nodes: [{name: a, cpus: 8, memory: 64Gi, gpus: 1}]
queues: {normal: {default: true, guarantee: {gpus: 1}, max: {gpus: 2}}}
container_engine: none
log: {format: json}
"""
MONITORING = ROOT / "deploy/monitoring"
NOON = 1_768_478_400  # of 2026-01-15, in UTC


def store_old_jobs(home):
    """Two hours of 4 GPUs each, of which only the first was measured."""
    engine = open_database(Path(home, "corral.db"))
    tally = Tally(7200, 1, 1)
    for number, project, used in ((1, "=cats", Used(tally, None, tally)), (2, None, None)):
        spec = JobSpec((Role(gpus=4, millicpus=8000),), "old", "normal", project=project)
        job = lifecycle.submitted(number, spec, "ada", NOON)
        job, _ = lifecycle.apply(job, Placed(NOON, (("main", 0, Placement("a", "", 1, gpus=(0, 1, 2, 3))),)))
        key = job.tasks[0].key
        for event in (TaskStarted(NOON, key), TaskEnded(key, Exit(NOON + 7200, Cause.EXITED, 0), used)):
            job, _ = lifecycle.apply(job, event)
        with closing(Writer(engine)) as writer:
            writer.commit(Changes([(None, job)], [(True, job.tasks[0])], {number: Receipt(Origin("/"))}, number))
    engine.dispose()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need("gcc")
    with closing(Site(root := tmp_path_factory.mktemp("watched"), SETTINGS)) as site:
        library = root / "libnvidia-ml.so.1"
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, ROOT / "tests/backends/fake_nvml.c"], check=True)
        site.env |= {"LD_LIBRARY_PATH": str(root), "TZ": "UTC"}
        store_old_jobs(site.home)
        site.out("server", "start")
        site.scraper = site.out("token", "create", "prometheus", "--metrics").strip()
        yield site


def get(site, path="/metrics", token=None):
    headers = {"Authorization": f"Bearer {token or site.scraper}"}
    try:
        with urllib.request.urlopen(urllib.request.Request(site.client.server().url + path, headers=headers)) as answer:
            return answer.read().decode()
    except HTTPError as error:
        with error:
            return error.code


def scrape(site):
    samples = (one for family in text_string_to_metric_families(get(site)) for one in family.samples)
    return {(one.name.removeprefix("corral_"), *one.labels.values()): one.value for one in samples}


def test_a_job_shows_in_the_metrics_in_top_in_usage_and_in_the_log(site):
    need("promtool")
    before, owner, other = scrape(site), site.person(), site.person()
    job = owner.submit(gate("go") + " # hunter2", "--gpus", "1")
    waiting = other.client.submit(["true"], gpus=1, array="1-5000", name='sweep "x"')
    now = until(lambda: ("gpu_busy_ratio", "0", "a") in (found := scrape(site)) and found)
    expected = {
        ("gpu_busy_ratio", "0", "a"): 0.8,
        ("node_tasks", "a", "normal"): 1,
        ("node_free_gpus", "a"): 0,
        ("queue_jobs", "normal", "running"): 1,
        ("queue_jobs", "normal", "pending"): 5000,
        ("queue_pending_gpus", "normal"): 5000,
    }
    assert {key: now[key] for key in expected} == expected
    assert now["queue_longest_wait_seconds", "normal"] > 0
    assert now["loop_commit_seconds_count",] > before["loop_commit_seconds_count",]

    # Jobs and users add no label's value, and everything that the rules and the dashboard name is there.
    assert {value for key in now for value in key[1:]} - {value for key in before for value in key[1:]} <= {"0"}
    checked = subprocess.run(["promtool", "check", "metrics"], input=get(site), text=True, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    texts = [(MONITORING / name).read_text() for name in ("rules.yml", "dashboard.json")]
    until(lambda: set(re.findall(r"corral_(\w+)", "".join(texts))) <= {key[0] for key in scrape(site)})

    rows = [line.split() for line in owner.out("top").splitlines()]
    assert ["a", "ready", "1/1", "8", "80%"] in [row[:5] for row in rows]
    assert ["normal", "1", "5,000", "1", "1", "2"] in rows
    (seen,) = other.client.overview().tasks
    assert (seen.job, seen.name, seen.gpu_percent, seen.used_memory_mb) == (job, "sh", None, None)

    until(lambda: owner.client.usage().used_gpu_hours)
    other.client.stop(waiting)
    site.write("go")
    site.reaches(job, "succeeded")
    shutil.rmtree(site.home / "logs")
    usage = owner.json("usage")
    assert 0 < usage["measured_gpu_hours"] < usage["gpu_hours"]
    assert usage["used_gpu_hours"] == pytest.approx(0.8 * usage["measured_gpu_hours"])
    assert owner.client.job(job).suggestions == []

    text = (site.home / "server.log").read_text()
    lines = list(map(json.loads, text.splitlines()))
    own = [line for line in lines if line.get("job") == job]
    assert [line["event"] for line in own] == ["job.submitted", "task.placed", "task.ended", "job.succeeded"]
    assert own[2].items() >= {"user": owner.name, "node": "a", "devices": [0], "exit_code": 0}.items()
    assert any(line.get("event") == "audit" and owner.name in line["message"] for line in lines)
    assert "hunter2" not in text


def test_a_wrong_password_is_logged_without_a_name_that_may_be_one(site):
    user = site.person()
    for name in (user.name, "hunter3"):
        with pytest.raises(Unauthorized):
            user.client.sign_in(name, "wrong password")
    text = (site.home / "server.log").read_text()
    failed = [line for line in map(json.loads, text.splitlines()) if line.get("event") == "sign_in.failed"]
    assert [(line.get("user"), line["address"]) for line in failed] == [(user.name, "127.0.0.1"), (None, "127.0.0.1")]
    assert "hunter3" not in text


def test_top_goes_on_through_a_restart_and_gives_the_terminal_back(site):
    ours, theirs = os.openpty()
    before, seen = termios.tcgetattr(theirs), bytearray()

    def shows(text):
        seen.extend(os.read(ours, 2**16) if select.select([ours], [], [], 0)[0] else b"")
        return text in seen

    site.env |= {"TERM": "xterm", "COLUMNS": "100", "LINES": "20"}
    top = site.spawn("top", "--interval", "0.2", stdin=theirs, stdout=theirs)
    until(lambda: shows(b"GPUs held"))
    site.out("server", "stop")
    until(lambda: shows(b"No answer"))
    site.out("server", "start")
    site.client.drain_node("a", "new fans")
    until(lambda: shows(b"new fans"))
    site.client.resume_node("a")
    os.write(ours, b"q")
    until(lambda: shows(b"\x1b[?1049l"))
    assert (top.wait(60), termios.tcgetattr(theirs)) == (0, before)
    os.close(ours)
    os.close(theirs)


def test_prometheus_token_opens_nothing_else_and_users_get_none(site):
    paths = ("/api/v1/jobs", "/api/v1/me", "/rest-server/api/v2/jobs", "/jobs", "/metrics/../api/v1/jobs")
    assert {get(site, path) for path in paths} == {403}
    user = site.person()
    assert get(site, token=user.token) == 403
    assert "Only an admin" in user.refused("token", "create", "mine", "--metrics")


def test_usage_tells_unknown_from_unused_in_every_form_as_the_portal_does(site):
    period = ("--since", "2026-01", "--until", "2026-01-15")
    assert [line.split() for line in site.out("usage", "--by", "project", *period).splitlines()] == [
        ["PROJECT", "JOBS", "ASKED", "MEASURED", "USED", "BUSY"],
        ["-", "1", "8.00", "-", "-", "-"],
        ["=cats", "1", "8.00", "8.00", "2.00", "25%"],
        ["total", "2", "16.00", "8.00", "2.00", "25%"],
    ]
    half = site.json("usage", "--since", "2026-01-15T13:00", "--until", "2026-01")
    assert half["lines"] == [{"user": "ada", "gpu_hours": 8, "jobs": 2, "measured_gpu_hours": 4, "used_gpu_hours": 1}]
    admin, table = (
        (site.home / "token").read_text().strip(),
        site.out("usage", "--by=user,queue,project", "--csv", *period),
    )
    rows = list(csv.reader(table.splitlines()))
    assert rows == list(csv.reader(get(site, "/usage.csv?from=2026-01-01&to=2026-01-15", admin).splitlines()))
    assert [(row[2], row[-1]) for row in rows[1:]] == [("", ""), ("'=cats", "2.0")]
    page = get(site, "/usage?from=2026-01-01&to=2026-01-15", admin)
    assert ("25% of the 8.00 that were measured" in page, "Unknown" in page) == (True, True)
    year = site.json("usage", "--by", "user", "--by", "project", "--since", "2026", "--until", "2026")
    assert {("ada", ""), ("ada", "=cats")} <= {(line["user"], line["project"] or "") for line in year["lines"]}
    assert [year["since"][-1], year["until"][-1]] == ["Z", "Z"]
    assert "Write it like 2026-01" in site.refused("usage", "--since", "2026-02-30")


def test_usage_until_a_month_or_a_year_has_all_of_it_and_no_more(site):
    for period in ("2026", "2026-01", "2026-02", "2999"):
        alone, both = (site.json("usage", "--until", period, *since) for since in ([], ["--since", period]))
        assert (alone["since"], alone["until"]) == (both["since"], both["until"])
    assert site.json("usage", "--until", "2026-01-31")["since"] == site.json("usage", "--since", "2026-01-02")["since"]


def test_show_and_the_jobs_page_suggest_a_smaller_request_to_those_who_may_see_its_use(site):
    advice = "It kept at most 1.0 of 8 CPUs busy. Try --cpus 2"
    assert advice in site.out("show", "1")
    assert advice in get(site, "/jobs/1", (site.home / "token").read_text().strip())
    assert site.person().client.job(1).suggestions == site.client.job(2).suggestions == []
