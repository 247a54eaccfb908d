"""The real commands, through the API server, into pods whose image has only busybox."""

import os
import random
import re
import socket
from contextlib import closing
from subprocess import PIPE

import pytest

from tests.harness import need, until
from tests.inside import Pty, openssh, plant_tree, snapshot, use_as_a_terminal
from tests.nodes.sites import ClusterSite
from tests.repositories import Repository

BYTES = random.Random(0).randbytes(3 * 2**20 + 1)
IMAGE = ("--image", "busybox")


@pytest.fixture(scope="module")
def site(control_plane, tmp_path_factory):
    with closing(ClusterSite(tmp_path_factory.mktemp("inside"), control_plane)) as one:
        yield one


@pytest.fixture(scope="module")
def job(site):
    job = site.submit("exec nc -ll -p 7000 -e cat", *IMAGE)
    site.reaches(job, "running")
    return job


def without_times(root):
    return {name: (mode, held[0] if isinstance(held, tuple) else held) for name, (mode, held) in snapshot(root).items()}


def test_a_program_gets_any_bytes_and_the_end_of_its_input(site, job):
    odd = os.fsdecode(b"\xff\\n%s\n")
    script = 'cat; printf %s "$0$GIVEN" >&2; exit 3'
    done = site.client.exec(job, ["sh", "-c", script, odd], input=BYTES, env={"GIVEN": "a 'b"})
    assert (done.exit_code, done.stdout, done.stderr) == (3, BYTES, os.fsencode(odd) + b"a 'b")


def test_a_missing_program_is_named(site, job):
    done = site.run("exec", job, "--", "nonesuch", input="")
    assert (done.returncode, done.stdout) == (127, "")
    assert re.search("nonesuch.*not found", done.stderr)


def test_a_visit_has_a_real_terminal(site, job):
    with Pty(site, "exec", "-it", job) as pty:
        use_as_a_terminal(pty)


@pytest.mark.parametrize("script", ["echo on; sleep 601; :", "yes 601; :"])
def test_a_visit_is_hung_up_on_when_its_client_goes(site, job, script):
    with site.client.spawn(job, ["sh", "-c", script]) as stream:
        stream.read()
    until(lambda: b" 601" not in site.client.exec(job, ["ps", "-o", "args"]).stdout)


def test_cp_scp_and_sftp_need_only_busybox(site, job):
    need("ssh")
    tree = plant_tree(site.folder / "tree")
    site.out("cp", "tree", f"{job}:/tmp/tree")
    site.out("cp", f"{job}:/tmp/tree", "back")
    assert snapshot(site.folder / "back") == snapshot(tree)
    (site.folder / "bytes").write_bytes(BYTES)
    openssh(site, "scp", "bytes", f"corral-{job}:/tmp/bytes")
    assert openssh(site, "ssh", f"corral-{job}", "cat /tmp/bytes").stdout == BYTES


def test_a_port_is_forwarded(site, job):
    until(lambda: b":7000" in site.client.exec(job, ["netstat", "-ltn"]).stdout)
    faults = []
    with site.client.forward(job, 7000) as there, socket.create_connection(("127.0.0.1", there.port), 60) as link:
        link.sendall(BYTES[:100_000])
        link.shutdown(socket.SHUT_WR)
        assert link.makefile("rb").read(100_000) == BYTES[:100_000]
    with (
        site.client.forward(job, 7001, on_error=faults.append) as there,
        socket.create_connection(("127.0.0.1", there.port), 60) as link,
    ):
        assert link.recv(1) == b""
    assert faults in ([], ["Nothing listens on port 7001 in the task."])  # a slow node's refusal only closes it


def test_an_interactive_command_has_its_input_and_both_streams(site):
    done = site.run("run", "-i", *IMAGE, "--", "sh", "-c", "cat; echo end >&2; exit 4", input="one\ntwo")
    assert (done.returncode, done.stdout) == (4, "one\ntwo")
    assert "\nend\n" in done.stderr


def test_a_terminal_lets_go_when_the_debug_hold_begins(site):
    with Pty(site, "run", "-it", "--debug", *IMAGE, "--", "sh", "-c", "printf 'a? '; read a; exit 3") as pty:
        pty.shows("a? ")
        pty.type("co")  # as the wrapper's mark begins
        pty.shows("co")
        pty.type("\n")
        assert pty.exit_code() == 3
    (held,) = [one for one in site.client.jobs() if one.state == "debugging"]
    site.client.stop(held)
    assert " kept 3 " not in site.out("logs", held.ref)


def test_a_terminal_and_a_log_outlast_the_server(site):
    counting = "i=0; until [ -e /tmp/end ]; do echo $((i += 1)); sleep 0.01; done; printf last"
    job = site.submit(counting, *IMAGE)
    piped = site.spawn("run", "-i", *IMAGE, "--", "sh", "-c", "echo on; cat; echo off; sleep 600", stdin=PIPE)
    assert piped.stdout.readline() == "on\n"
    with Pty(site, "run", "-it", *IMAGE, "--", "sh") as pty:
        pty.answers("printf 'name%s? ' $((1+1)); read name", "name2? ")
        until(lambda: site.out("logs", job))
        site.kill_server()
        site.out("ls")
        pty.answers("Ada\necho hello $name", "hello Ada")
        use_as_a_terminal(pty)
    assert piped.stdout.readline() == "off\n"
    print("late", file=piped.stdin, flush=True)
    assert any("Further input is dropped" in line for line in piped.stderr)
    assert pty.seen.count("name2? ") == 1
    site.out("exec", job, "--", "touch", "/tmp/end", input="")
    site.out("wait", job)
    *numbers, last = site.out("logs", job).split("\n")
    assert (numbers, last) == ([str(number + 1) for number in range(len(numbers))], "last")


def test_an_upload_arrives_with_its_modes_and_links(site):
    tree = plant_tree(site.folder / "code")
    (tree / "deep").chmod(0o555)
    job = site.submit("sleep 600", *IMAGE, "--upload", "code")
    site.reaches(job, "running")
    site.out("cp", f"{job}:.", "arrived")
    assert without_times(site.folder / "arrived") == without_times(tree)
    site.client.stop(job)


def test_a_commit_is_checked_out_by_the_server(site):
    repository = Repository(site.folder / "lab")
    first, _ = repository.commit("one"), repository.commit("two")
    done = site.run("run", *IMAGE, "--git", "./lab", "--revision", first, "--", "cat", "note", ".git/HEAD")
    assert done.stdout == f"one{first}\n"
    assert f"the code is commit {first}" in done.stderr
    done = site.run("run", *IMAGE, "--git", "./lab", "--revision", "nonesuch", "--", "true")
    assert done.returncode == 1
    assert 'has no branch, tag or commit "nonesuch"' in done.stderr
