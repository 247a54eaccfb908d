"""`corral stop`, `corral suspend` and `corral resume`."""

import argparse

from corral.cli.parsing import Command
from corral.cli.terminal import connect, say
from corral.client import Refused


def _command(verb: str, examples: str) -> Command:
    def act(args: argparse.Namespace) -> int:
        client, faults = connect(), []
        for name in args.jobs:  # one wrong name does not spare the other jobs
            try:
                job = getattr(client, verb)(name)
            except Refused as refusal:
                faults.append(str(refusal))
            else:
                ended_otherwise = job.ended and job.state != "stopped"
                say(f"Job {job.ref} {'had already' if ended_otherwise else 'is'} {job.state}.")
        if faults:
            raise Refused("\n".join(faults))
        return 0

    def declare(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("jobs", metavar="JOB", nargs="+", help="a job, a whole array, or 7[3] for one element")

    return Command(act, declare, examples)


STOP = _command("stop", "\n    corral stop 7 8\n    corral stop '9[3]'")
SUSPEND = _command("suspend", "\n    corral suspend 7")
RESUME = _command("resume", "\n    corral resume 7")
