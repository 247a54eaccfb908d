"""`corral doctor`."""

import argparse
import os
import sys
from dataclasses import asdict

from corral.cli.parsing import Command
from corral.cli.tables import print_json, print_table
from corral.cli.terminal import say
from corral.client import Refused
from corral.wire.home import Home


def _doctor(args: argparse.Namespace) -> int:
    if not sys.platform.startswith("linux"):
        raise Refused("corral doctor checks a machine that runs jobs, and those run Linux.")
    from corral.app.doctor import checks

    if os.environ.get("CORRAL_URL"):
        say("This checks the machine that you are on, not the server at CORRAL_URL.")
    found = list(checks(Home()))
    if args.json:
        print_json(list(map(asdict, found)))
    else:
        rows = [[one.name, one.status, " ".join([*one.message.splitlines(), one.advice]).strip()] for one in found]
        print_table(["CHECK", "STATE", "FINDING"], rows)
    return int(any(one.status == "failed" for one in found))


DOCTOR = Command(
    _doctor,
    lambda parser: parser.add_argument("--json", action="store_true", help="print a JSON list"),
    "\n    corral doctor\n    corral doctor --json",
)
