"""`corral logs` and `corral wait`, and following a job for `corral run`."""

from __future__ import annotations

import argparse
import os
import signal
import time

from corral.cli.parsing import Command, whole_number
from corral.cli.pod_flags import aim, declare_pod
from corral.cli.printer import Printer
from corral.cli.terminal import array_counts, connect, is_terminal, say, status_line, way_in
from corral.client import Refused
from corral.wire.frames import Output
from corral.wire.home import INSIDE_JOB, local_home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from corral.wire.frames import Status
    from corral.wire.replies import Job

TIMED_OUT = 124


def stream(frames: Iterable[Output | Status], printer: Printer) -> Job:
    """Print the frames, and return the job as the last one shows it."""
    attempt = None
    try:
        for frame in frames:
            if isinstance(frame, Output):
                if attempt and frame.attempt > attempt and "[" not in frame.label:
                    printer.end_line()
                    say(f"Attempt {attempt} has ended. This is attempt {frame.attempt}.")
                attempt = frame.attempt
                printer.print(frame)
                continue
            job = frame.job
            printer.flush()
            waits = job.state in ("held", "pending", "suspended", "stopping") or job.reason
            if waits and not frame.last and not printer.mid_line:
                status_line.show(job)
            else:
                status_line.clear()
    finally:
        status_line.clear()
        printer.end_line()
    return job


def conclude(job: Job) -> int:
    """Say why a job did not succeed, and return the code to exit with."""
    if job.state == "succeeded":
        return 0
    ending = "was stopped" if job.state == "stopped" else "failed"
    details = [f"({array_counts(job)})"] if job.array else [f"after {job.attempt} attempts"] * (job.attempt > 1)
    cause = f" {job.diagnosis.message} {job.diagnosis.advice}".rstrip() if job.diagnosis else ""
    say(" ".join([f"Job {job.ref} {ending}", *details]) + f".{cause}")
    if job.state == "debugging":
        say(way_in(job))
    return job.exit_code or 1


def _logs(args: argparse.Namespace) -> int:
    client = connect()
    ref, task = aim(client, args.job, args, entering=False)
    frames = client.output(
        ref, follow=args.follow, task=task, attempt=args.attempt, tail=args.tail, previous=args.previous
    )
    job = stream(frames, Printer(dict.fromkeys([args.only] if args.only else ["stdout", "stderr"], 1)))
    if job.started_at is None:
        why = job.reason or job.diagnosis
        say(f"Job {job.ref} has no output: it is {job.state}, and has not run.{f' {why.message}' if why else ''}")
    return 0


def _tail(text: str) -> int | None:
    return None if text == "-1" else whole_number(0)(text)


def _declare_logs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="a number, 7[3] for an array element, a unique name, or a pod")
    parser.add_argument(
        "-f", "--follow", action="store_true", help="go on until the job ends, or is kept for debugging"
    )
    parser.add_argument("--task", metavar="ROLE.INDEX", help="one task, or a whole ROLE; the default is all")
    parser.add_argument("--attempt", metavar="N", type=whole_number(1), help="from 1; the default is the latest")
    parser.add_argument("--tail", metavar="N", type=_tail, help="only the last N lines of each task")
    parser.add_argument("-p", "--previous", action="store_true", help="the run before the latest restart")
    declare_pod(parser)
    parser.add_argument("--all-containers", action="store_true", help=argparse.SUPPRESS)  # they share one log
    parser.add_argument("--only", choices=["stdout", "stderr"], help="one stream; the default is both")


def _wait(args: argparse.Namespace) -> int:
    if bool(args.jobs) == args.all:
        raise Refused("corral wait needs either jobs or --all. See: corral wait --help")
    client, began, codes = connect(), time.time(), dict[str, int]()
    deadline = None if args.timeout is None else time.monotonic() + args.timeout

    def wait_for(job: Job) -> None:
        left = None if deadline is None else max(0, deadline - time.monotonic())
        ended = client.wait(job, left, on_status=status_line.show if is_terminal(2) else None)
        codes[ended.ref] = conclude(ended)

    if args.timeout is not None:  # also for a server that takes the call and never answers
        signal.signal(signal.SIGALRM, _give_up)
        signal.setitimer(signal.ITIMER_REAL, args.timeout + 5)
    try:
        for job in [client.job(name) for name in args.jobs]:
            wait_for(job)
        own = os.environ.get("CORRAL_JOB_ID") if os.environ.get(INSIDE_JOB) == local_home().path else None
        user = client.server().user if args.all else None
        while args.all and (
            jobs := [job for job in client.jobs(since=began, user=user) if job.ref not in codes and job.ref != own]
        ):
            for other in jobs:
                wait_for(other)
    except (TimeoutError, _NoAnswer) as timeout:
        say(f"Timed out after {args.timeout:g} s. {timeout}")
        return TIMED_OUT
    finally:
        status_line.clear()
    return next(filter(None, codes.values()), 0)


class _NoAnswer(Exception):
    pass


def _give_up(*_: object) -> None:
    raise _NoAnswer("The server does not answer.")


def _seconds(text: str) -> float:
    try:
        if 0 <= (seconds := float(text.removesuffix("s"))) < 1e9:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def _declare_wait(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", metavar="JOB", nargs="*", help="the exit code is that of the first which is not 0")
    parser.add_argument(
        "--all", action="store_true", help="until no job is unfinished; those that had already ended do not count"
    )
    parser.add_argument("--timeout", metavar="SECONDS", type=_seconds, help="give up and exit with 124")


LOGS = Command(
    _logs,
    _declare_logs,
    """
    corral logs -f 7
    corral logs 7 --task worker.1 --attempt 2
    corral logs '9[3]' --tail 20
    """,
)
WAIT = Command(
    _wait,
    _declare_wait,
    """
    corral wait 7 8 && echo both succeeded
    corral wait --all --timeout 3600
    """,
)
