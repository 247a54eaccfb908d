"""`corral exec`, `corral run -it` and `corral attach`, on pipes and on a real terminal."""

import os
import random
import signal
import subprocess
import sys

import psutil
import pytest

from corral import NotFound, Refused
from tests.harness import alive, gate, until
from tests.inside import Pty, idle_job, through_url, use_as_a_terminal

BYTES = random.Random(0).randbytes(5 * 2**20 + 1)


@pytest.mark.parametrize("remote", [False, True])
def test_a_program_has_the_tasks_folder_and_environment_and_gives_its_code(site, remote):
    job, folder = idle_job(site)
    script = 'pwd; echo "$MARK $EXTRA $1"; cat; echo complaint >&2; exit 3'
    words = ["exec", job, "--env", "EXTRA=a=b", "--", "sh", "-c", script, "sh", "--"]
    done = site.run(*words, input="not passed on", env=through_url(site) if remote else site.env)
    assert (done.returncode, done.stdout, done.stderr) == (3, f"{folder}\ninside a=b --\n", "complaint\n")


@pytest.mark.parametrize("remote", [False, True])
def test_pipes_carry_any_bytes_both_ways_at_once(site, remote):
    env = through_url(site) if remote else site.env
    assert site.out("exec", "-i", idle_job(site)[0], "--", "cat", input=BYTES, text=False, env=env) == BYTES


def test_signals_and_programs_that_cannot_start_give_a_shells_codes(site):
    job, _ = idle_job(site)
    assert site.run("exec", job, "--", "sh", "-c", "kill -9 $$").returncode == 137
    done = site.run("exec", job, "--", "no-such-program")
    assert (done.returncode, "no-such-program" in done.stderr) == (127, True)


def test_without_a_terminal_the_shell_reads_its_input_and_t_is_ignored(site):
    job, _ = idle_job(site)
    assert site.out("exec", job, input="echo $MARK\n") == "inside\n"
    done = site.run("exec", "-it", job, "--", "cat", input="a\x03\n")
    assert (done.stdout, "not a terminal" in done.stderr) == ("a\x03\n", True)


def test_what_cannot_be_entered_is_refused_plainly(site):
    job, _ = idle_job(site)
    site.out("wait", ended := site.submit("true"))
    assert "no job 99999" in site.refused("exec", "99999", "--", "true")
    assert ended in site.refused("exec", ended, "--", "true")
    assert "other.3" in site.refused("exec", job, "--task", "other.3", "--", "true")
    assert "--" in site.refused("exec", job, "ls", "-l")
    assert "variable" in site.refused("exec", job, "--env", "=x", "--", "true")
    assert "CORRAL_TOKEN" in site.refused("exec", job, "--", "true", env=through_url(site) | {"CORRAL_TOKEN": "wrong"})
    assert "corral exec" in site.refused("attach", job)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_client_that_ends_hangs_up_on_its_program_even_with_both_directions_blocked(site, number):
    job, folder = idle_job(site)
    with open("/dev/zero") as zeros:
        client = site.spawn("exec", "-i", job, "--", "sh", "-c", "echo $$ > pid; exec yes", stdin=zeros)
    (pid,) = site.lines(folder / "pid")
    client.stdout.readline()
    client.send_signal(number)
    until(lambda: not alive(pid))
    assert site.client.job(job).state == "running"


def test_input_flows_while_nobody_reads_the_output_and_the_server_holds_little(site):
    job, folder = idle_job(site)
    server = psutil.Process(site.server_pid())
    with site.client.spawn(job, "yes & head -c 100000000 | wc -c > count; wait") as stream:
        before = server.memory_info().rss
        stream.write(bytes(10**8))
        assert site.lines(folder / "count") == ["100000000"]
        assert server.memory_info().rss - before < 20 * 2**20


def test_the_python_client_runs_programs_and_raises_typed_errors(site):
    job, _ = idle_job(site)
    assert site.client.exec(job, "tr a-z A-Z; echo $X >&2", input=b"abc", env={"X": "y"}) == (0, b"ABC", b"y\n")
    assert site.client.exec(job, ["printf", os.fsdecode(b"\xff")]).stdout == b"\xff"
    assert site.client.exec(job, ["true"], input=BYTES).exit_code == 0
    with pytest.raises(NotFound):
        site.client.exec(10**9, ["true"])
    with pytest.raises(Refused, match="NUL"):
        site.client.exec(job, ["a\0"])


@pytest.mark.parametrize("remote", [False, True])
def test_exec_is_a_real_terminal(site, remote):
    with Pty(site, "exec", "-it", idle_job(site)[0], env=through_url(site) if remote else None) as pty:
        use_as_a_terminal(pty)


def test_run_is_a_real_terminal(site):
    with Pty(site, "run", "-it") as pty:
        use_as_a_terminal(pty)


@pytest.mark.parametrize("end", ["signal", "server", "escape", "stop"])
def test_the_terminal_is_restored_however_exec_ends(make_site, end):
    job, _ = idle_job(site := make_site())
    with Pty(site, "exec", job) as pty:
        pty.answers("echo $MARK", "inside")
        assert not pty.restored
        {
            "signal": pty.process.terminate,
            "server": site.kill_server,
            "escape": lambda: pty.type("~."),
            "stop": lambda: site.client.stop(job),
        }[end]()
        codes = {"signal": [143], "server": [255], "escape": [255], "stop": range(1, 256)}[end]
        assert (pty.exit_code() in codes, pty.restored) == (True, True)


def test_the_terminal_is_given_back_while_exec_is_paused_from_outside(site):
    with Pty(site, "exec", idle_job(site)[0]) as pty:
        pty.answers("echo $MARK", "inside")
        pty.process.send_signal(signal.SIGTSTP)
        until(lambda: psutil.Process(pty.process.pid).status() == psutil.STATUS_STOPPED)
        assert pty.restored
        pty.process.send_signal(signal.SIGCONT)
        until(lambda: not pty.restored)
        pty.answers("echo $MARK$MARK", "insideinside")


def test_a_job_that_is_held_for_debugging_can_be_entered_and_copied_from(site):
    assert site.run("run", "--debug", "--env", "X=kept", "--", "sh", "-c", "echo left > file; exit 3").returncode == 3
    job = site.client.jobs()[-1].ref
    assert site.out("exec", job, "--", "sh", "-c", "echo $X") == "kept\n"
    site.out("cp", f"{job}:file", "copy")
    assert site.lines("copy") == ["left"]


def test_run_passes_piped_input_and_keeps_the_streams_apart(site):
    done = site.run("run", "-i", "--", "sh", "-c", "cat; echo complaint >&2; exit 4", input=BYTES, text=False)
    assert (done.returncode, done.stdout == BYTES, b"complaint\n" in done.stderr) == (4, True, True)


def test_ctrl_c_stops_an_interactive_job_that_waits(site):
    site.submit(gate("never"), "--gpus", "4", "--replicas", "2")
    with Pty(site, "run", "-it", "--gpus", "1") as pty:
        pty.shows("It needs 1 GPU")
        pty.type("\x03")
        assert (pty.exit_code(), pty.restored) == (130, True)
    assert site.client.jobs()[-1].state == "stopped"


def test_an_interactive_job_that_waits_does_so_through_a_restart(make_site):
    (site := make_site()).submit(gate("go"), "--gpus", "4", "--replicas", "2")
    with Pty(site, "run", "-it", "--gpus", "1") as pty:
        pty.shows("It needs 1 GPU")
        site.out("server", "stop")
        site.write("go")
        site.out("server", "start")
        pty.answers("echo up$((1+1))", "up2")
        pty.type("exit 0\n")
        assert pty.exit_code() == 0


def test_a_hang_up_stops_an_interactive_job(site):
    with Pty(site, "run", "-it") as pty:
        pty.answers("echo up$((1+1))", "up2")
        pty.hang_up()
        assert pty.exit_code() == 129
    assert site.client.wait(site.client.jobs()[-1], 60).ended


def test_an_interactive_job_goes_on_through_a_restart_and_shows_each_byte_once(make_site):
    with Pty(site := make_site(), "run", "-it") as pty:
        pty.answers(f"x=kept; echo once$((1+1)); {gate('go')}; echo meanwhile$((1+1))", "once2")
        site.kill_server()
        site.write("go")
        pty.shows("meanwhile2")
        pty.answers("echo $x$x", "keptkept")
        pty.type("exit 5\n")
        assert (pty.exit_code(), pty.seen.count("once2")) == (5, 1)


def test_an_interactive_job_can_be_left_and_attached_to(site):
    with Pty(site, "run", "-it") as pty:
        pty.answers("x=kept; echo set$((1+1))", "set2")
        pty.type("~.")
        pty.shows("corral attach")
        assert pty.exit_code() == 0
    with Pty(site, "attach", "--replay", site.client.jobs()[-1].ref) as pty:
        pty.shows("set2")
        pty.answers("echo $x$x", "keptkept")
        pty.type("exit 6\n")
        assert (pty.exit_code(), pty.restored) == (6, True)


def test_a_plain_run_loads_nothing_for_streams(site):
    command = [sys.executable, "-X", "importtime", "-m", "corral", "run", "--", "true"]
    report = subprocess.run(command, env=site.env, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.partition("| corral\n")[2].splitlines()}
    assert not loaded & {"typing", "threading", "ssl", "tarfile", "termios", "corral.wire.streams"}
