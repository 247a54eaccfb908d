"""`corral lsf env`."""

import argparse
import shlex

from corral.cli.lsf import configuration
from corral.cli.parsing import Command
from corral.cli.terminal import connect


def _print_variables(args: argparse.Namespace) -> int:
    client = connect()
    variables = {"CORRAL_LSF": "corral", "LSF_ENVDIR": configuration.renew_files(client, client.server())}
    for name, value in variables.items():
        print(f"setenv {name} {shlex.quote(value)};" if args.csh else f"export {name}={shlex.quote(value)}")
    return 0


def _declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["env"], help="they lead to lsf.conf, which has the unit of memory")
    parser.add_argument("--csh", action="store_true", help="for csh and tcsh")


LSF = Command(_print_variables, _declare, '\n    eval "$(corral lsf env)"    # in ~/.bashrc')
