"""What Corral adds to a job, as ratios against baselines measured in the same run. Exits with 1 if a target is missed.

    python benchmarks/overhead.py [--rounds N] [--log-gb N] [MEASURE...]

It measures the `corral` that is installed beside this Python, on a server of its own in a scratch folder.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import corral as package

CORRAL, BSUB, BJOBS = (str(Path(sys.executable).with_name(name)) for name in ("corral", "bsub", "bjobs"))
PYTHON = [sys.executable, "-c", "pass"]
MB = 10**6


def timed(*command, stdin=None):
    start = time.perf_counter()
    subprocess.run(command, input=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def corral(*words):
    return subprocess.run([CORRAL, *words], capture_output=True, check=True, text=True).stdout.strip()


def server():
    return psutil.Process(json.loads(corral("server", "status", "--json"))["pid"])


def ratio(name, ours, baseline, rounds, target):
    """The two take turns, so that a slow moment of the machine falls on both."""
    pairs = [(ours(), baseline()) for _ in range(rounds)]
    mine, theirs = map(statistics.median, zip(*pairs, strict=True))
    return name, mine / theirs, target, "x", f"{mine * 1000:,.1f} ms against {theirs * 1000:,.1f} ms"


def submit(args):
    def once():
        seconds = timed(CORRAL, "submit", "--", "true")
        corral("wait", "--all")  # so that the job does not run beside the baseline
        return seconds

    yield ratio("submit -- true / python -c pass", once, lambda: timed(*PYTHON), args.rounds, 4)


def lsf(args):
    def once():
        seconds = timed(BSUB, stdin=b"#BSUB -J bench\n#BSUB -W 5\ntrue\n")
        corral("wait", "--all")
        return seconds

    yield ratio("bsub < script / python -c pass", once, lambda: timed(*PYTHON), args.rounds, 4)
    jobs = [corral("submit", "--cpus", "2", "--", "sleep", "600") for _ in range(10)]  # one runs, and nine wait
    yield ratio("bjobs of 10 / python -c pass", lambda: timed(BJOBS), lambda: timed(*PYTHON), args.rounds, 4)
    corral("stop", *jobs)
    while json.loads(corral("ls", "--state", "stopping", "--json")):
        time.sleep(0.1)


def run(args):
    yield ratio(
        "run -- true / python -c pass",
        lambda: timed(CORRAL, "run", "--", "true"),
        lambda: timed(*PYTHON),
        args.rounds,
        8,
    )


def array(_):
    yield ratio(
        "array of 1,000 / xargs -P2",
        lambda: timed(CORRAL, "run", "--array", "1-1000", "--", "true"),
        lambda: timed("xargs", "-P2", "-n1", "sh", "-c", "true", stdin=b"x\n" * 1000),
        3,
        10,
    )


def idle(_):
    main = server()
    processes = [main, *main.children()]  # the launcher counts as part of the server
    time.sleep(1)
    before, start = [sum(process.cpu_times()[:2]) for process in processes], time.perf_counter()
    time.sleep(20)
    used = sum(sum(process.cpu_times()[:2]) for process in processes) - sum(before)
    yield "idle server, CPU", 100 * used / (time.perf_counter() - start), 1, "%", "of one core, over 20 s"
    yield "idle server, memory", sum(p.memory_info().rss for p in processes) / MB, 120, "MB", "RSS, with the launcher"


def supervisor(_):
    job = corral("submit", "--", "sh", "-c", "echo $PPID; sleep 60")
    while not (pid := corral("logs", job)):
        time.sleep(0.1)
    corral("server", "stop")  # the worst case: no launcher is left to share pages with
    yield "supervisor, own memory", psutil.Process(int(pid)).memory_full_info().uss / MB, 8, "MB", "USS, launcher gone"
    corral("stop", job)


def large_log(args):
    size, process = int(args.log_gb * 10**9), server()
    before, most, received = process.memory_info().rss, 0, 0
    start = time.perf_counter()
    command = [CORRAL, "run", "--", "head", "-c", str(size), "/dev/zero"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        while data := reader.stdout.read(2**24):
            received, most = received + len(data), max(most, process.memory_info().rss)
    assert received == size
    speed = size / MB / (time.perf_counter() - start)
    yield f"{args.log_gb:g} GB log, server growth", (most - before) / MB, 10, "MB", f"streamed at {speed:,.0f} MB/s"


MEASURES = {measure.__name__: measure for measure in (submit, lsf, run, array, idle, supervisor, large_log)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--log-gb", type=float, default=10, help="needs as much free space in TMPDIR")
    args = parser.parse_args()
    if unknown := set(args.measures) - set(MEASURES):
        parser.error(f"no such measure: {', '.join(unknown)}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ.pop("CORRAL_URL", None)
    compileall.compile_dir(package.__path__[0], quiet=1)  # as pip does when it installs; an editable install may not be
    missed = False
    with tempfile.TemporaryDirectory() as home:
        os.environ["CORRAL_HOME"] = home
        Path(home, "corral.yaml").write_text("nodes: [{name: bench, cpus: 2}]\n")
        try:
            corral("run", "--", "true")
            for measure in args.measures or MEASURES:
                for name, value, target, unit, detail in MEASURES[measure](args):
                    missed |= value > target
                    verdict = "MISSED" if value > target else "ok"
                    print(f"{name:<34}{value:7.2f} {unit:<3} target {target:<4} {verdict:<7}{detail}", flush=True)
        finally:
            corral("server", "stop")
    sys.exit(missed)


if __name__ == "__main__":
    main()
