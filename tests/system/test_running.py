"""One command, from the submit to its exit code."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from datetime import datetime

import pytest

from tests.harness import alive, gate, until


def test_run_keeps_the_streams_apart_and_exits_with_the_commands_code(site):
    done = site.run("run", "--", "sh", "-c", "echo out; echo err >&2; exit 7")
    assert (done.returncode, done.stdout) == (7, "out\n")
    said = r"Job (\d+) is submitted. Its page: http.*/jobs/\1\nerr\nJob \1 failed. The command exited with 7. .*\n"
    assert re.fullmatch(said, done.stderr)


def test_arguments_reach_the_program_unchanged(site):
    words = [
        b"",
        b" a  b ",
        b"$HOME",
        b"*",
        b"--",
        b"--help",
        b"'\"\\",
        b"a\nb",
        b"\xff\xfe",
        "é".encode(),
        b"${{ secrets.x }}",
    ]
    assert site.out("run", "--", "printf", r"%s\0", *words, text=False).split(b"\0")[:-1] == words


def test_a_job_gets_the_submitters_folder_environment_and_umask(site):
    (folder := site.folder / "a b\udce9").mkdir()
    script = 'pwd; echo "$MINE $EXTRA"; umask; cat'
    env = site.env | {"MINE": "x=\udcff", "EXTRA": "old"}
    printed = site.out(
        "run", "--env", "EXTRA=a=b", "--", "sh", "-c", script, cwd=folder, env=env, umask=0o027, text=False
    )
    assert printed == os.fsencode(folder) + b"\nx=\xff a=b\n0027\n"


def test_a_job_inherits_no_signal_state_descriptors_or_limits_from_the_server(site):
    script = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/$$/fd; ulimit -n"
    blocked, ignored, *descriptors, limit = site.out("run", "--", "sh", "-c", script).splitlines()
    assert [int(line.split()[1], 16) & (2**31 - 1) for line in (blocked, ignored)] == [0, 0]
    assert descriptors == ["0", "1", "2"]
    assert int(limit) == resource.getrlimit(resource.RLIMIT_NOFILE)[0]


@pytest.mark.parametrize(
    ("command", "code", "diagnosis"),
    [
        (["no-such-program"], 127, "command_not_found"),
        (["./plain.txt"], 126, "permission_denied"),
        (["sh", "-c", "kill -SEGV $$"], 139, "signal"),
        (["sh", "-c", "kill 0"], 143, "signal"),
    ],
)
def test_a_command_that_cannot_run_or_is_killed_gets_the_shells_code(site, command, code, diagnosis):
    site.write("plain.txt")
    job = site.out("submit", "--", *command).strip()
    assert site.run("wait", job).returncode == code
    assert site.json("show", job)["diagnosis"]["code"] == diagnosis


def test_a_script_without_a_first_line_runs_under_sh(site):
    (site.folder / site.write("script", 'echo "$1"')).chmod(0o755)
    assert site.out("run", "--", "./script", "a b") == "a b\n"


def test_a_job_whose_folder_is_gone_fails_with_that_cause(site):
    first = site.submit(gate("go"))
    (folder := site.folder / "gone").mkdir()
    job = site.out("submit", "--after", first, "--", "true", cwd=folder).strip()
    folder.rmdir()
    site.write("go")
    done = site.run("wait", job)
    assert done.returncode == 1
    assert f'its folder "{folder}" cannot be entered' in done.stderr


def test_a_job_is_found_the_moment_its_submit_returns(site):
    for _ in range(30):
        job = site.client.submit(["true"])
        assert site.client.job(job.id).ref == job.ref
        assert site.client.jobs(limit=1)[0].ref == job.ref


def test_show_and_ls_give_the_promised_json(site):
    job = site.submit("exit 3", "--name", "a/b c?", "--gpus", "2", "--memory", "1Gi", "--queue", "short")
    site.run("wait", job)
    shown, listed = site.json("show", "a/b c?"), site.json("ls", "--state", "failed", "--limit", "1")
    assert listed == [{key: shown[key] for key in listed[0]}]
    expected = {
        "id": int(job),
        "queue": "short",
        "state": "failed",
        "exit_code": 3,
        "time_limit_s": 600,
        "memory_mb": 1024,
    }
    assert expected.items() <= shown.items()
    times = [datetime.fromisoformat(shown[f"{step}_at"]) for step in ("submitted", "started", "ended")]
    assert times == sorted(times)
    assert {"role": "main", "index": 0, "node": "a", "gpus": [0, 1]}.items() <= shown["tasks"][0].items()
    assert [attempt["exit_code"] for attempt in shown["attempts"]] == [3]


def test_flags_beat_the_file(site):
    file = site.write(
        "job.yaml", "name: old\ngpus: 1\nimage: x\nenv: {A: file, B: file}\nrun: echo $A $B $CUDA_VISIBLE_DEVICES"
    )
    assert site.out("run", file, "--gpus", "2", "--env", "A=flag", "--no-image", "--name", "new") == "flag file 0,1\n"
    assert site.json("ls")[-1]["name"] == "new"


def test_submit_prints_each_jobs_number_and_keeps_the_file(site):
    text = "# mine\nrun: exit 4\n"
    one, two = site.out("submit", site.write("one.yaml", text), "--priority", "-1", "-", input="run: exit 5").split()
    assert site.run("wait", one, two).returncode == 4
    assert site.run("wait", two, one).returncode == 5
    assert (site.out("show", one, "--source"), site.json("show", one)["name"]) == (text, "one")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_on_windows_runs_like_a_clean_one(site, encoding):
    (site.folder / "job.yaml").write_bytes("run: |\r\n  echo é\r\n  echo two\r\n".encode(encoding))
    assert site.out("run", "job.yaml", text=False) == "é\ntwo\n".encode()


def test_a_dry_run_submits_nothing(site):
    site.reaches(site.submit("sleep 60", "--gpus", "4", "--replicas", "2"), "running")
    before = site.json("ls")
    assert "It would start now." in site.run("submit", "--dry-run", "--", "true").stderr
    assert "It would wait.\nIt needs 1 GPU" in site.run("run", "--dry-run", "--gpus", "1", "--", "true").stderr
    assert site.json("ls") == before


def test_wait_gives_up_with_124_and_wait_all_outlasts_every_job(site):
    job = site.submit(gate("go"))
    site.submit("echo done > file", "--after", job)
    assert site.run("wait", job, "--timeout", "0.2").returncode == 124
    waiting = site.spawn("wait", "--all")
    site.write("go")
    assert waiting.wait(60) == 0
    assert (site.folder / "file").read_text() == "done\n"


def test_ctrl_c_on_run_stops_the_job(site):
    running = site.spawn("run", "--", "sh", "-c", "echo $CORRAL_JOB_ID; sleep 60")
    job = running.stdout.readline().strip()
    running.send_signal(signal.SIGINT)
    assert running.wait(60) == 130
    assert site.json("show", job)["state"] == "stopped"


def test_ctrl_c_stops_the_job_also_when_it_ends_the_reader_first(site):
    running = site.spawn("run", "--", "sh", "-c", "while :; do echo $CORRAL_JOB_ID; done")
    job = running.stdout.readline().strip()
    running.send_signal(signal.SIGINT)
    running.stdout.close()
    assert running.wait(60) == 130
    assert site.client.wait(job, 60).state == "stopped"


def test_closed_streams_do_no_harm(site):
    script = "corral run -- sh -c 'echo x; echo y >&2; exit 6' <&- >&- 2>&-"
    assert subprocess.run(script, shell=True, env=site.env).returncode == 6


def test_a_job_gets_the_submitters_limit_of_open_files(site):
    script = "ulimit -Sn 300; corral run -- sh -c 'ulimit -Sn'"
    assert subprocess.run(script, shell=True, env=site.env, capture_output=True, text=True).stdout == "300\n"


def test_a_script_stays_in_its_folder_and_hands_no_descriptor_down(site):
    file = site.write("job.yaml", 'run: |\n  cd "$(dirname "$0")"; pwd\n  test ! -e /proc/self/fd/9\n  nothing-like-it')
    done = site.run("run", file)
    assert (done.returncode, done.stdout) == (127, f"{site.folder}\n")
    assert "line 3: nothing-like-it: command not found" in done.stderr


def test_wait_all_inside_a_job_does_not_wait_for_that_job(site):
    assert site.run("run", "--", "corral", "wait", "--all", "--timeout", "30").returncode == 0


def test_wait_keeps_its_timeout_when_the_server_hangs(site):
    job, server = site.submit("sleep 600"), site.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        assert site.run("wait", job, "--timeout", "0").returncode == 124
    finally:
        os.kill(server, signal.SIGCONT)


def test_a_job_goes_on_when_its_reader_leaves(site):
    running = site.spawn("run", "--", "sh", "-c", "while :; do echo $CORRAL_JOB_ID; sleep 0.05; done")
    job = running.stdout.readline().strip()
    running.stdout.close()
    assert running.wait(60) == 141
    assert f"corral stop {job}" in running.stderr.read()
    assert site.json("show", job)["state"] == "running"


def test_a_job_submitted_by_a_job_does_not_inherit_its_place(site):
    inner = "import json, os; print(json.dumps(dict(os.environ)))"
    outer = site.write(
        "job.yaml",
        json.dumps(
            {
                "ports": {"web": 1},
                "variables": "openpai",
                "array": "3",
                "run": ["corral", "run", "--", sys.executable, "-c", inner],
            }
        ),
    )
    job = site.out("submit", outer).strip()
    site.out("wait", job)
    env = json.loads(until(lambda: site.out("logs", f"{job}[3]", "--only", "stdout")))
    assert (env["CORRAL_JOB_ID"], env["CORRAL_ARRAY_INDEX"]) == (str(int(job) + 1), "")
    assert not [name for name in env if name.startswith("PAI_") or name.endswith("_web")]


def test_a_supervisor_that_takes_a_second_task_hands_nothing_of_the_first_on(make_site):
    site = make_site("nodes: [{name: a, cpus: 1}]")
    script = "echo $PPID $CORRAL_ARRAY_INDEX $(ls /proc/$$/fd) $(ls /proc/$PPID/fd | wc -l); exit $CORRAL_ARRAY_INDEX"
    job = site.submit(script, "--array", "1-30")
    site.client.wait(job)
    lines = [b"".join(site.client.logs(f"{job}[{index}]")).split() for index in range(1, 31)]
    assert [int(line[1]) for line in lines] == [one.exit_code for one in site.client.jobs(array=job)] == [*range(1, 31)]
    supervisors = {line[0] for line in lines}
    assert len(supervisors) < 30
    assert not {fd for line in lines for fd in line[2:-1]} - {b"0", b"1", b"2", b"3", b"4"}  # with the shell's pipe
    assert max(int(line[-1]) for line in lines) < 20
    until(lambda: not any(map(alive, supervisors)))
