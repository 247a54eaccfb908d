"""The machine-wide server under a live systemd, installed as docs/machine-wide.md says."""

import json
import re
import shutil
import sys
import tomllib
from contextlib import closing

import pytest

from tests.guest.debian import run
from tests.guest.image import CHECKOUT, cached, debian_image
from tests.guest.machine import Guest
from tests.harness import until

pytestmark = pytest.mark.timeout(1800)

SETTINGS = "/var/lib/corral/corral.yaml"
UNIT_CGROUP = "/sys/fs/cgroup/system.slice/corral.service"
FOR_THE_GUEST = ("--python-version=3.11", "--only-binary=:all:")
WAITS = "sh -c 'echo $$ >> started; until [ -e go ]; do sleep 1; done; echo finished; exit 7'"
SAVES = """[ -e checkpoint ] && exec cat checkpoint
trap 'sleep 3; ip -4 address | grep -q eth0 && echo saved > checkpoint; exit 0' TERM
touch started; sleep 3600 & wait
"""
GROWS = "python3 -c 'import time; hoard = b\"x\" * 400_000_000; time.sleep(600)'"


def libraries():
    """Installed and compiled on the host. Under emulation that would take many minutes."""
    wanted = ["pip", *tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]]

    def install(result, _):
        run(sys.executable, "-m", "pip", "install", *FOR_THE_GUEST, "--target", result, *wanted)

    return cached("libraries", wanted, install)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, CHECKOUT)
    shutil.copytree(CHECKOUT / "deploy", folder / "deploy")
    return folder


@pytest.fixture(scope="module", params=[252, 254])
def installed(request, source):
    with closing(Guest(debian_image(newer_systemd=request.param == 254))) as guest:
        guest.systemd = int(guest.out("systemctl --version").split()[1])
        assert guest.systemd == request.param
        guest.copy(source, "/root/source")
        guest.copy(libraries(), "/opt/corral/lib/python3.11/site-packages")
        steps = re.search(r"```sh\n(.*?)```", (CHECKOUT / "docs/machine-wide.md").read_text(), re.DOTALL)[1]
        offline = steps.replace("-m venv", "-m venv --without-pip")
        offline = offline.replace("bin/pip install .", "bin/python -m pip install --no-index *.whl")
        guest.out(f"useradd --create-home ada; useradd --create-home bob; cd /root/source\n{offline}")
        yield guest


@pytest.fixture
def guest(installed):
    yield installed
    installed.out(f"rm -f /home/*/go /home/*/started; : > {SETTINGS}; systemctl start corral")


def unit(guest, fact):
    return guest.out(f"systemctl show --value --property={fact} corral")


def start_waiting(guest, user):
    job = guest.out(f"corral submit --cpus 0.5 --memory 200Mi -- {WAITS}", user)
    guest.out("until [ -s started ]; do sleep 1; done", user)
    return job


def assert_ends_as_it_should(guest, user, job):
    assert guest.run(f"touch go; corral wait {job}", user).returncode == 7
    assert guest.out(f"wc -l < started; corral logs {job}", user).split() == ["1", "finished"]


def test_the_unit_is_active_only_when_the_server_answers(guest):
    status = json.loads(
        guest.out("systemctl restart corral; test -S /run/corral/server.sock; corral server status --json")
    )
    assert (unit(guest, "ActiveState"), unit(guest, "MainPID")) == ("active", str(status["pid"]))


@pytest.mark.parametrize("user", ["ada", "bob"])
def test_a_job_runs_as_its_owner_and_cannot_speak_for_the_service(guest, user):
    said = guest.out("corral run -- sh -c 'id -un; pwd; echo ${NOTIFY_SOCKET-none}'", user)
    assert said.split() == [user, f"/home/{user}", "none"]


@pytest.mark.parametrize("order", ["systemctl restart corral", "corral server restart", "kill -9 {pid}"])
def test_jobs_go_on_through_a_restart(guest, order):
    jobs, before = {user: start_waiting(guest, user) for user in ("ada", "bob")}, unit(guest, "MainPID")
    guest.out(order.format(pid=before))
    until(lambda: unit(guest, "MainPID") not in ("0", before) and unit(guest, "ActiveState") == "active", 300)
    for user, job in jobs.items():
        assert_ends_as_it_should(guest, user, job)


def test_only_root_stops_and_starts_the_server_and_does_so_through_systemd(guest):
    job = start_waiting(guest, "ada")
    refused = guest.run("corral server stop", "ada")
    assert (refused.returncode, "Only root" in refused.stderr) == (2, True)
    guest.out("corral server stop")
    assert (unit(guest, "ActiveState"), guest.run("corral server status", "ada").returncode) == ("inactive", 1)
    assert "sudo corral server start" in guest.run("corral ls", "bob").stderr
    guest.out("touch go; while kill -0 $(cat started); do sleep 1; done", "ada")
    assert str(json.loads(guest.out("corral server start --json"))["pid"]) == unit(guest, "MainPID")
    assert_ends_as_it_should(guest, "ada", job)


def test_refused_settings_are_named_and_not_tried_again(guest):
    before = unit(guest, "MainPID")
    guest.out(f"echo 'stop_grace: soon' > {SETTINGS}")
    assert (guest.run("corral server restart").returncode, unit(guest, "MainPID")) == (2, before)
    refused = guest.run("corral server stop; corral server start")
    assert (refused.returncode, "corral.yaml:1" in refused.stderr) == (2, True), refused.stderr
    assert guest.run("systemctl start corral").returncode == 1
    assert [unit(guest, fact) for fact in ("SubState", "ExecMainStatus", "NRestarts")] == ["failed", "2", "0"]


def test_a_task_over_its_memory_ends_alone(guest):
    job, server = start_waiting(guest, "bob"), unit(guest, "MainPID")
    greedy = guest.out(f"corral submit --memory 100Mi -- {GROWS}", "ada")
    shown = json.loads(guest.out(f"corral wait {greedy} >&2 || corral show {greedy} --json", "ada"))
    assert (shown["diagnosis"]["code"], unit(guest, "MainPID")) == ("out_of_memory", server)
    assert_ends_as_it_should(guest, "bob", job)


def test_the_kernel_keeps_a_limit_that_the_account_cannot_raise(guest):
    job = start_waiting(guest, "ada")
    guest.out("systemctl daemon-reload; systemctl restart corral")
    cgroup = "/sys/fs/cgroup" + guest.out("cut -d: -f3 /proc/$(cat started)/cgroup", "ada")
    checks = guest.out("corral doctor || true")
    if guest.systemd < 254:
        assert (cgroup, "The kernel keeps them" in checks) == (UNIT_CGROUP, False)
    else:
        assert "The kernel keeps them" in checks
        assert guest.out(f"cat {cgroup}/memory.max {cgroup}/../memory.max").split() == [str(200 << 20), str(328 << 20)]
        for way_out in (
            f"echo max > {cgroup}/../memory.max",
            f"echo $(cat started) > {UNIT_CGROUP}/corral-server/cgroup.procs",
        ):
            assert "Permission denied" in guest.run(way_out, "ada").stderr
    assert_ends_as_it_should(guest, "ada", job)
    until(lambda: not guest.out(f"find {UNIT_CGROUP} -name 'task-*'"))


def test_at_a_reboot_a_job_gets_its_grace_and_is_then_retried(guest):
    guest.write("/home/ada/train.sh", SAVES)
    job = guest.out("corral submit -- sh train.sh; until [ -e started ]; do sleep 1; done", "ada")
    guest.reboot()
    guest.out("test -d /run/corral; until systemctl -q is-active corral; do sleep 1; done")
    shown = json.loads(guest.out(f"corral wait {job} >&2; corral show {job} --json", "ada"))
    assert (shown["state"], len(shown["attempts"])) == ("succeeded", 2)
    assert guest.out(f"corral logs {job}", "ada") == "saved"
