import random
import sys

import psutil

from tests.harness import gate


def test_output_is_binary_safe(site):
    data = random.Random(0).randbytes(3_000_000)
    (site.folder / "data").write_bytes(data)
    assert site.out("run", "--", "cat", "data", text=False) == data
    job = site.client.jobs()[-1]
    assert site.out("logs", job.ref, text=False) == b"".join(site.client.logs(job)) == data


def test_output_arrives_while_the_job_runs_even_from_python_and_without_a_newline(site):
    program = f"import os; print('first', end=''); os.system({gate('go')!r}); print(' second')"
    job = site.out("submit", "--", sys.executable, "-c", program).strip()
    following = site.spawn("logs", "-f", job)
    assert following.stdout.read(5) == "first"
    assert site.out("logs", job) == "first"
    site.write("go")
    assert (following.stdout.read(), following.wait(60)) == (" second\n", 0)


def test_logs_prints_both_streams_or_one_or_the_tail(site):
    job = site.submit(f"echo a; echo b >&2; {gate('go')}; echo c")
    following = site.spawn("logs", "-f", job)
    assert following.stdout.read(4) == "a\nb\n"
    site.write("go")
    site.out("wait", job)
    assert site.out("logs", job) == "a\nb\nc\n"
    assert (site.out("logs", job, "--only", "stderr"), site.out("logs", job, "--tail", "2")) == ("b\n", "b\nc\n")


def test_one_task_can_be_picked(site):
    site.out("wait", job := site.submit("echo rank $RANK", "--replicas", "2"))
    assert site.out("logs", job) == "[main.0] rank 0\n[main.1] rank 1\n"
    assert site.out("logs", job, "--task", "main.1") == "rank 1\n"
    assert "Its tasks are: main.0 to main.1." in site.refused("logs", job, "--task", "main.2")


def test_the_end_of_the_output_survives_a_tee_that_outlives_the_command(site):
    assert site.out("run", site.write("job.yaml", "run: echo last > >(sleep 0.1; cat)")) == "last\n"


def test_a_large_log_does_not_pile_up_in_the_server_when_its_reader_stalls(site):
    size, server = 400 * 2**20, psutil.Process(site.server_pid())
    before = server.memory_info().rss
    running = site.spawn("run", "--", "head", "-c", str(size), "/dev/zero", text=False)
    received = len(running.stdout.read(1))
    site.out("wait", "--all")
    most = 0
    while data := running.stdout.read(2**23):
        received, most = received + len(data), max(most, server.memory_info().rss)
    for log in site.home.glob(f"logs/*/{site.client.jobs()[-1].id}/*"):
        log.unlink()
    assert received == size
    assert most - before < size / 10


def test_a_log_that_the_server_cannot_read_is_told_of_and_not_waited_for(site):
    job = site.submit("echo whole", "--array", "1-2")
    site.out("wait", job)
    (log,) = site.home.glob(f"logs/*/{job}/{job}_2.*.log")
    kept = log.rename(log.with_name("kept"))
    log.symlink_to(log.name)  # root would read a file of any mode
    for words in ([job], [f"{job}[2]", "--tail", "1"], [job, "-f"]):
        done = site.run("logs", *words, timeout=20)
        assert (done.returncode, f"cannot read the log of main.0 of job {job}[2]" in done.stderr) == (2, True)
    assert site.out("logs", f"{job}[1]") == "whole\n"
    kept.replace(log)
    assert site.out("logs", f"{job}[2]") == "whole\n"
