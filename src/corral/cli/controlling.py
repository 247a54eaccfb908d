"""`corral stop`, `corral suspend` and `corral resume`."""

import argparse
from typing import Literal

from corral.cli.parsing import Command
from corral.cli.terminal import connect, say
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


STOP = _command("stop", "\n    corral stop 7 8\n    corral stop '9[3]'")
SUSPEND = _command("suspend", "\n    corral suspend 7")
RESUME = _command("resume", "\n    corral resume 7")
