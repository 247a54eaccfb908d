"""`corral stop`, `corral suspend`, `corral resume` and `corral debug`."""

import argparse
from typing import Literal

from corral.cli.parsing import Command
from corral.cli.terminal import connect, say, way_in
from corral.client import Refused


def _command(verb: Literal["stop", "suspend", "resume"], examples: str) -> Command:
    def act(args: argparse.Namespace) -> int:
        commanded = connect().command_many(verb, args.jobs)
        for job in commanded.jobs:
            ended_otherwise = job.ended and job.state != "stopped"
            say(f"Job {job.ref} {'had already' if ended_otherwise else 'is'} {job.state}.")
        if commanded.refusals:
            raise Refused("\n".join(commanded.refusals))
        return 0

    def declare(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("jobs", metavar="JOB", nargs="+", help="a job, a whole array, or 7[3] for one element")

    return Command(act, declare, examples)


def _debug(args: argparse.Namespace) -> int:
    client = connect()
    job = client.job(args.job) if args.hold is None else client.change_hold(args.job, args.hold)
    if job.state != "debugging":
        hint = "" if job.ended else " It would be if it was submitted with --debug, and failed."
        raise Refused(f"Job {job.ref} is not kept for debugging: it {'has' if job.ended else 'is'} {job.state}.{hint}")
    say("\n".join([f"Job {job.ref} failed.{f' {job.diagnosis.message}' if job.diagnosis else ''}", way_in(job)]))
    return 0


def _declare_debug(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="a job that was submitted with --debug, and has failed")
    parser.add_argument(
        "--hold", metavar="TIME", help="end the hold so long from now; max is as late as the queue allows"
    )


DEBUG = Command(
    _debug, _declare_debug, "\n    corral debug 7\n    corral debug 7 --hold 2h\n    corral debug 7 --hold max"
)
STOP = _command("stop", "\n    corral stop 7 8\n    corral stop '9[3]'")
SUSPEND = _command("suspend", "\n    corral suspend 7")
RESUME = _command("resume", "\n    corral resume 7")
