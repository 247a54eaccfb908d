"""Starting and stopping the personal server."""

import os
import shutil
import socket
import subprocess

import pytest

from corral import __version__
from tests.harness import alive, free_port, gate, until

pytestmark = pytest.mark.real_start


def test_twenty_commands_that_race_start_one_server(make_site):
    site = make_site(None)
    site.home.rmdir()
    racers = [site.spawn("submit", "--", "true") for _ in range(20)]
    assert sorted(int(racer.communicate(timeout=120)[0]) for racer in racers) == list(range(1, 21))
    site.out("wait", "--all")
    assert (site.home / "server.log").read_text().count("is ready") == 1
    assert site.home.stat().st_mode & 0o777 == 0o700


def test_start_status_and_stop(make_site):
    site = make_site()
    assert site.run("server", "status").returncode == 1
    assert "No server was running" in site.run("server", "stop").stderr
    status = site.json("server", "start")
    assert (status["version"], status["url"].rpartition(":")[0]) == (__version__, "http://127.0.0.1")
    assert site.json("server", "start") == site.json("server", "status") == status
    site.out("server", "stop")
    until(lambda: not alive(status["pid"]))


def test_a_home_of_any_spelling_and_far_deeper_than_a_socket_path_works(make_site, tmp_path):
    site = make_site(root=tmp_path.joinpath(*["a long folder ?#%é" * 3] * 5))
    assert site.out("run", "--", "echo", "deep") == "deep\n"


def test_serve_runs_in_the_foreground_and_only_once(make_site):
    site = make_site()
    serving = site.spawn("serve")
    until(lambda: "Serving" in serving.stderr.readline())
    assert site.json("server", "status")["pid"] == serving.pid
    assert "already running" in site.refused("serve")
    job = site.submit("sleep 600")
    site.reaches(job, "running")
    serving.terminate()
    serving.communicate(timeout=60)  # which also shows that no supervisor holds its output open
    assert serving.returncode == 0
    assert site.json("show", job)["state"] == "running"


@pytest.mark.parametrize("command", [["ls"], ["serve"], ["server", "start"]])
def test_broken_settings_are_refused_with_every_fault_and_its_line(make_site, command):
    site = make_site("nodes:\n  - {name: a, memory: lots}\nstop_grase: 5s\n")
    first, second = site.refused(*command).splitlines()
    assert first.startswith(f'{site.home}/corral.yaml:2: memory "lots" is not a size.')
    assert second.startswith(f"{site.home}/corral.yaml:3:")
    assert 'Did you mean "stop_grace"?' in second


def test_changed_settings_are_pointed_out_and_a_restart_applies_only_good_ones(make_site):
    site = make_site()
    pid = site.json("server", "start")["pid"]
    (site.home / "corral.yaml").write_text("nodes: [")
    assert "corral server restart" in site.run("submit", "--", "true").stderr
    assert "corral.yaml:1" in site.refused("server", "restart")
    assert alive(pid)
    (site.home / "corral.yaml").write_text("nodes: [{name: new}]")
    site.out("server", "restart")
    assert [node["name"] for node in site.json("node")] == ["new"]


def test_a_server_that_works_is_not_stopped_for_one_that_could_not_start(make_site):
    site = make_site(own := f"listen: 127.0.0.1:{free_port()}\nssh_listen: 127.0.0.1:{free_port()}\n")
    site.reaches(site.submit(gate("go")), "running")
    pid, file = site.server_pid(), site.home / "corral.yaml"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "{}:{}".format(*taken.getsockname())
        faults = {
            f"listen: {address}": "already in use",
            f"ssh_listen: {address}": "ssh_listen: cannot listen",
            "tls: {certificate: /no/cert.pem, key: /no/key.pem}": "/no/cert.pem does not exist",
            f"cgroup: {site.folder}": "not a cgroup of version 2",
            "backend: kubernetes": "still under way with backend: local",
        }
        for text, words in faults.items():
            file.write_text(f"{text}\ncontainer_engine: none")
            assert words in site.refused("server", "restart")
            assert words in site.run("doctor").stdout
    site.write("go")
    site.out("wait", "1")
    until(lambda: not any(site.home.glob("tasks/*.sock")))
    file.write_text("backend: kubernetes\nkubernetes: {kubeconfig: /no/config}")
    assert "/no/config" in site.refused("server", "restart")
    assert site.server_pid() == pid
    file.write_text(own)
    assert site.json("server", "restart")["pid"] != pid


def test_jobs_wait_for_gpus_that_a_renamed_node_still_holds(make_site):
    site = make_site("nodes: [{name: old, gpus: 2}]")
    site.reaches(site.submit(gate("go"), "--gpus", "2"), "running")
    waiting = site.submit("true", "--gpus", "1", "--array", "1-3")
    (site.home / "corral.yaml").write_text("nodes: [{name: new, gpus: 2}]")
    site.out("server", "restart")
    assert site.json("why", waiting)["reason"]["code"] == "shortage"
    site.write("go")
    site.out("wait", waiting)


def test_a_server_with_few_descriptors_runs_fewer_tasks_at_once(make_site):
    site = make_site("nodes: [{name: a, cpus: 200}]")
    subprocess.run("ulimit -n 100; corral server start", shell=True, env=site.env, check=True, capture_output=True)
    job = site.submit(gate("go"), "--array", "1-120")
    until(lambda: site.client.job(job).array.running == 36)
    site.write("go")
    site.out("wait", job)
    assert (site.home / "server.log").read_text().count("is ready") == 1


def test_the_users_own_modules_do_not_shadow_the_servers(make_site):
    site = make_site()
    site.write("secrets.py", "raise SystemExit")
    assert site.out("run", "--", "printenv", "PYTHONPATH", env=site.env | {"PYTHONPATH": "."}) == ".\n"


def test_a_port_in_use_is_named(make_site):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        assert f"cannot listen on {address}: Address already in use" in make_site(f"listen: {address}").refused("ls")


def test_a_home_that_is_a_file_is_named(make_site):
    site = make_site()
    path = str(site.folder / site.write("file"))
    assert site.refused("ls", env=site.env | {"CORRAL_HOME": path}).startswith(f"{path} cannot be used as CORRAL_HOME")


def test_a_server_whose_home_is_removed_ends(make_site):
    site = make_site()
    pid = site.json("server", "start")["pid"]
    shutil.rmtree(site.home)
    until(lambda: not alive(pid))
    assert not site.home.exists()


def test_the_server_keeps_no_descriptor_of_the_command_that_started_it(make_site):
    site, (reading, writing) = make_site(), os.pipe()
    site.out("ls", pass_fds=[writing], stdin=subprocess.DEVNULL)
    os.close(writing)
    with open(reading) as pipe:
        assert pipe.read() == ""
