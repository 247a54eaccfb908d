"""Getting into a task that runs, or is held."""

import random
import socket
from contextlib import suppress

import pytest

from tests.harness import need, until
from tests.inside import Pty, openssh, plant_tree, snapshot, use_as_a_terminal

IDLE = "trap exit TERM; echo up; sleep 600 & wait"
BYTES = random.Random(0).randbytes(300_000)


def test_a_failed_job_is_held_entered_kept_longer_and_let_go(place):
    job = place.submit("echo clue > left; exit 3", "--debug-hold=10m")
    assert place.end(job) == ("debugging", 3)
    assert place.out("exec", job, "--", "cat", "left") == "clue\n"
    assert 3500 < place.client.change_hold(job, "1h").hold.seconds_left <= 3600
    until(lambda: any(f"corral exec -it {job}" in line for line in place.log(job)))
    place.out("debug", job, "--hold=1s")
    assert place.reaches(job, "failed").exit_code == 3


def test_exec_carries_input_both_outputs_and_the_code(place):
    job = place.begin(IDLE, "--env=MARK=inside")
    done = place.client.exec(job, ["sh", "-c", "cat; echo $MARK $MORE >&2; exit 5"], input=BYTES, env={"MORE": "too"})
    assert (done.exit_code, done.stdout == BYTES, done.stderr) == (5, True, b"inside too\n")
    assert place.run("exec", job, "--", "no-such-program").returncode == 127
    with Pty(place, "exec", "-it", job, "--", "sh") as pty:
        use_as_a_terminal(pty)


@pytest.mark.same_for_a_tenant
def test_a_folder_is_copied_in_and_out(place):
    job, tree = place.begin(IDLE), plant_tree(place.folder / "tree")
    place.out("cp", "tree", f"{job}:there")
    assert place.out("exec", job, "--", "cat", "there/two words") == "two words"
    place.out("cp", f"{job}:there", "back")
    assert snapshot(place.folder / "back") == snapshot(tree)


def test_a_port_is_forwarded(place):
    job = place.begin("trap exit TERM; busybox nc -ll -p $CORRAL_PORT -e cat & echo $CORRAL_PORT; wait")

    def echo(port):
        with socket.create_connection(("127.0.0.1", port), timeout=60) as link, link.makefile("rb") as answer:
            link.sendall(BYTES[:50_000])
            with suppress(ConnectionError):  # nothing listens yet
                return answer.read(50_000)

    with place.client.forward(job, int(place.log(job)[0])) as forward:
        assert until(lambda: echo(forward.port)) == BYTES[:50_000]


@pytest.mark.same_for_a_tenant
def test_ssh_and_scp_reach_the_task(place):
    need("ssh")
    host = f"corral-{place.begin(IDLE, '--env=MARK=inside')}"
    (place.folder / "sent").write_bytes(BYTES)
    openssh(place, "scp", "sent", f"{host}:arrived")
    assert openssh(place, "ssh", host, "echo $MARK; cat arrived").stdout == b"inside\n" + BYTES


def test_an_interactive_job_is_a_real_terminal(place):
    with Pty(place, "run", "-it", *place.flags, "--", "sh") as pty:
        use_as_a_terminal(pty)


@pytest.mark.same_for_a_tenant
def test_an_interactive_job_reads_its_input_to_the_end(place):
    done = place.run("run", "-i", *place.flags, "--", "sort", input="b\na\n")
    assert (done.returncode, done.stdout) == (0, "a\nb\n")
