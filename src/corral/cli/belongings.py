"""`corral secret` and `corral notify`."""

import argparse
import getpass
import os

from corral.cli.parsing import Command
from corral.cli.phrases import local_time
from corral.cli.tables import print_facts, print_json, print_table
from corral.cli.terminal import connect, say
from corral.client import Refused
from corral.client.submission import file_label, read_input
from corral.documents import Unreadable, decode
from corral.model.errors import quoted

_LISTING = ("ls", "list", "show")


def _secret(args: argparse.Namespace) -> int:
    client = connect()
    if args.action != "set" and (args.registry or args.username or args.from_file):
        raise Refused("--registry, --username and --from-file go with: corral secret set")
    if args.action not in _LISTING and args.name is None:
        raise Refused(f"corral secret {args.action} needs the secret's name.")
    if args.value or "=" in (args.name or ""):
        raise Refused("A value is no argument: ps and your shell's history would show it. Type it or pipe it in.")
    if args.action == "set":
        secret = client.set_secret(args.name, _value(args), registry=args.registry, username=args.username)
        use = (
            f"Images from {secret.registry} are pulled with it."
            if secret.registry
            else f"Use it with: --secret {secret.name}"
        )
        say(f"Secret {secret.name} is stored. {use}")
    elif args.action == "rm":
        say(f"Secret {client.delete_secret(args.name).name} is removed.")
    elif (secrets := [one for one in client.secrets() if args.name in (None, one.name)]) and not args.json:
        print_table(
            ["SECRET", "CHANGED", "NOTE"],
            [
                [one.name, local_time(one.changed_at), one.registry and f"login of {one.username} at {one.registry}"]
                for one in secrets
            ],
        )
    elif args.json:
        print_json([one.to_json() for one in secrets])
    else:
        if args.name:
            raise Refused(f"You have no secret {quoted(args.name)}.")
        say("No secrets. Store one with: corral secret set NAME")
    return 0


def _value(args: argparse.Namespace) -> str:
    """An editor's byte-order mark and line ends are no part of it."""
    if args.from_file is None and os.isatty(0):
        try:
            return getpass.getpass("Password: " if args.registry else "Value: ")
        except EOFError:
            return ""
    path = args.from_file or "-"
    try:
        text = decode(read_input(path))
    except Unreadable:
        raise Refused(f"{file_label(path)} is too large, or is not text. Store other data as base64.") from None
    return text if "\n" in text.rstrip("\n") else text.rstrip("\n")


def _declare_secret(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=[*_LISTING, "set", "rm"],
        default="ls",
        help="set asks for the value, or reads it from standard input",
    )
    parser.add_argument("name", metavar="NAME", nargs="?", help="also the name of its variable in a job")
    parser.add_argument("value", nargs="?", help=argparse.SUPPRESS)
    parser.add_argument("--from-file", metavar="FILE", help="read the value from a text file")
    parser.add_argument("--registry", metavar="HOST", help="the value is the password for this registry's images")
    parser.add_argument("--username", metavar="NAME", help="the user at that registry")
    parser.add_argument(
        "--password-stdin", dest="from_file", action="store_const", const="-", help="as for docker login"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def _notify(args: argparse.Namespace) -> int:
    client = connect()
    if (args.action == "set") != bool(args.addresses) or (args.on and args.action != "set"):
        raise Refused("Addresses and --on go with set, as in: corral notify set ada@lab.org --on start,end")
    if args.action in ("set", "off"):
        settings = client.set_notifications(args.addresses, args.on)
    else:
        settings = client.test_notifications() if args.action == "test" else client.notifications()
    if args.json:
        print_json(settings.to_json())
    elif args.action == "test":
        failures = [f"{one.to}: {one.failure}" for one in settings.unsent]
        say("\n".join(failures) or f"A test message has gone to {', '.join(settings.to)}.")
    else:
        if settings.to:
            print_facts([("To", "\n".join(settings.to)), ("On", ", ".join(settings.on))])
        else:
            say("You get no notifications. To get them: corral notify set ADDRESS")
        if settings.unsent:
            rows = [[one.job, one.to, one.tries, one.failure] for one in settings.unsent]
            print_table(["JOB", "NOT YET SENT TO", "TRIES", "NOTE"], rows)
    return 1 if args.action == "test" and settings.unsent else 0


def _declare_notify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=[*_LISTING, "set", "off", "test"],
        default="show",
        help="show also lists what could not be sent yet",
    )
    parser.add_argument("addresses", metavar="ADDRESS", nargs="*", help="an e-mail address, or an Apprise URL")
    parser.add_argument("--on", metavar="OCCASIONS", help="of start, end, failure and hold; the default is end,hold")
    parser.add_argument("--json", action="store_true", help="print a JSON object")


SECRET = Command(
    _secret,
    _declare_secret,
    """
    corral secret set HF_TOKEN < token.txt
    corral secret set ghcr --registry ghcr.io --username ada
    corral secret rm HF_TOKEN
    """,
)
NOTIFY = Command(
    _notify,
    _declare_notify,
    """
    corral notify set ada@lab.org slack://T0/B0/xyz --on failure
    corral notify test
    corral notify off
    """,
)
