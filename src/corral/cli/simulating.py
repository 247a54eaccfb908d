"""`corral simulate`. It needs no server."""

import argparse
import csv
import io
import os
import re
import time
from collections.abc import Callable
from dataclasses import asdict

from corral.cli.parsing import Command, whole_number
from corral.cli.tables import print_facts, print_json
from corral.cli.terminal import brief, is_terminal, say, status_line
from corral.client import Refused
from corral.client.submission import read_input
from corral.config import Settings, read_config
from corral.documents import MAX_BYTES, Unreadable
from corral.formats.trace import MAX_TRACE_BYTES, read_trace
from corral.model.cluster import Node, Policy
from corral.model.errors import Refusal, quoted
from corral.model.quantities import counted
from corral.model.resources import Resources
from corral.model.spec import MAX_GPUS
from corral.scheduling.scheduler import Setup
from corral.scheduling.simulation import Figures, Schedule, figures, simulate

MAX_NODES = 100_000
_AMPLE_CPUS = 10**9  # a trace knows only GPUs


def _simulate(args: argparse.Namespace) -> int:
    setup = _setup(args)
    try:
        jobs = read_trace(read_input(args.trace, MAX_TRACE_BYTES))
    except Unreadable as fault:
        raise Refused("\n".join(problem.at(args.trace) for problem in fault.problems)) from None
    if args.out and args.out == args.html:
        raise Refused("--out and --html name the same file.")
    for path in filter(None, [args.out, args.html]):  # before the long run
        if not os.access(os.path.dirname(path) or ".", os.W_OK) or os.path.isdir(path):
            raise Refused(f"{path}: cannot write there.")
        if os.path.exists(path) and any(
            os.path.samefile(path, own) for own in filter(os.path.exists, [args.trace, args.config or ""])
        ):
            raise Refused(f"{path}: that would overwrite the input.")
    try:
        schedule = simulate(jobs, setup, _progress(len(jobs)))
    except Refusal as refusal:
        raise Refused(f"{args.trace}:{refusal}") from None
    finally:
        status_line.clear()
    if setup.queues and (unknown := {job.queue for job in jobs} - {"", *(queue.name for queue in setup.queues)}):
        say(f"warning: the default queue stands in for unknown ones: {quoted(', '.join(sorted(unknown)))}")
    if schedule.refused:
        job, why = schedule.refused[0]
        say(f"warning: the queues refuse {counted(len(schedule.refused), 'job')}, first on line {job.line}: {why}")
    result = figures(schedule)
    if args.out:
        _write(args.out, _as_csv(schedule))
    if args.html:
        from corral.cli.charts import report

        _write(args.html, report(f"{os.path.basename(args.trace)}, policy {setup.policy}", schedule, _facts(result)))
    if args.json:
        print_json({"policy": setup.policy.value} | asdict(result))
    else:
        print_facts([("Policy", setup.policy), *_facts(result)])
    return 0


def _setup(args: argparse.Namespace) -> Setup:
    try:
        settings = read_config(read_input(args.config, MAX_BYTES), args.config) if args.config else Settings(queues=())
    except Refusal as refusal:
        raise Refused(str(refusal)) from None
    if args.nodes and args.gpus_per_node:
        nodes = [Node(str(number), Resources(args.gpus_per_node, _AMPLE_CPUS)) for number in range(args.nodes)]
    elif settings.nodes and not (args.nodes or args.gpus_per_node):
        nodes = [Node(one.name, Resources(one.gpus, _AMPLE_CPUS), takes_jobs=one.takes_jobs) for one in settings.nodes]
    else:
        raise Refused("corral simulate needs --nodes and --gpus-per-node, or else a --config that lists nodes.")
    return Setup(tuple(nodes), settings.queues, Policy(args.policy or settings.policy), settings.stop_grace)


def _progress(total: int) -> Callable[[int], None]:
    """A terminal gets a live line, and a log a line every ten seconds."""
    live, last = is_terminal(2), time.monotonic()

    def show(done: int) -> None:
        nonlocal last
        if time.monotonic() > last + (0.1 if live else 10):
            last = time.monotonic()
            (status_line.draw if live else say)(f"{done:,} of {total:,} jobs ({done / total:.0%})")

    return show


def _facts(result: Figures) -> list[tuple[str, str]]:
    def wait(seconds: float) -> str:
        return f"{seconds:,.0f} s" + (f" ({brief(seconds)})" if seconds >= 60 else "")

    return [
        ("Jobs", f"{result.jobs:,}"),
        ("Mean wait", wait(result.mean_wait_s)),
        ("95th percentile", wait(result.p95_wait_s)),
        ("Longest wait", wait(result.max_wait_s)),
        ("Utilisation", f"{result.utilisation:.1%}"),
        *(
            (name, f"{count:,}")
            for name, count in (("Preemptions", result.preemptions), ("Refused", result.refused))
            if count
        ),
    ]


def _as_csv(schedule: Schedule) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["job", "start_s", "end_s", "nodes"])
    for stretch in sorted(schedule.stretches, key=lambda one: (one.start, one.job.line)):
        is_formula = bool(re.match(r"(?!-\d+$)[-=+@]", stretch.job.name))  # a spreadsheet would run it
        name = "'" * is_formula + stretch.job.name
        times = (repr(seconds).removesuffix(".0") for seconds in (stretch.start, stretch.end))
        writer.writerow([name, *times, ";".join(map(str, stretch.nodes))])
    return text.getvalue()


def _write(path: str, text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}.") from None


def _declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "trace", metavar="TRACE.csv", help="with the columns job,submit_s,run_s,gpus,user,queue,limit_s"
    )
    parser.add_argument("--nodes", metavar="N", type=whole_number(1, MAX_NODES), help="how many nodes")
    parser.add_argument("--gpus-per-node", metavar="G", type=whole_number(1, MAX_GPUS), help="the GPUs of each")
    parser.add_argument("--policy", choices=[one.value for one in Policy], help="the default is the settings' policy")
    parser.add_argument(
        "--config", metavar="FILE", help="a corral.yaml: its queues, policy, and nodes if none are given"
    )
    parser.add_argument("--out", metavar="FILE", help="write job,start_s,end_s,nodes for each stretch of running")
    parser.add_argument("--html", metavar="FILE", help="draw waits and GPU use over time")
    parser.add_argument("--json", action="store_true", help="print a JSON object")


SIMULATE = Command(
    _simulate,
    _declare,
    """
    corral simulate trace.csv --nodes 20 --gpus-per-node 8 --policy easy
    corral simulate trace.csv --config corral.yaml --html report.html
    """,
)
