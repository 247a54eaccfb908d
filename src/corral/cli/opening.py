"""`corral open`."""

import argparse
import getpass
import os
from urllib.parse import quote, urlsplit

from corral.cli import browser
from corral.cli.parsing import Command
from corral.cli.terminal import connect, say
from corral.client.endpoints import Remote


def _open(args: argparse.Namespace) -> int:
    client = connect()
    page = "/" if args.job is None else f"/jobs/{quote(client.job(args.job).ref)}"
    link = client.browser_link(page)
    if not args.print and browser.is_at_hand() and browser.show_privately(link):
        say(f"Opening {link.partition('/sign-in?')[0]}{page} in your browser. If it does not appear, add --print.")
        return 0
    say("Open this link in a browser. It signs you in, and works once, within 5 minutes.")
    print(link, flush=True)
    if not browser.is_at_hand() and (command := _forwarding(link)):
        say(f"If your browser is on another machine, first run there: {command}")
    return 0


def _forwarding(link: str) -> str | None:
    """For a server that only this machine can reach."""
    parts = urlsplit(link)
    if not Remote(f"{parts.scheme}://{parts.netloc}", None).is_loopback:
        return None
    port, host = parts.port or (443 if parts.scheme == "https" else 80), parts.hostname or ""
    ssh_port = os.environ.get("SSH_CONNECTION", "").rpartition(" ")[2]
    flag = f" -p {ssh_port}" if ssh_port.isdigit() and ssh_port != "22" else ""
    try:
        account = f"{getpass.getuser()}@"
    except (KeyError, OSError):  # as in a container run with --user
        account = ""
    return f"ssh -N{flag} -L {port}:{f'[{host}]' if ':' in host else host}:{port} {account}{os.uname().nodename}"


def _declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", nargs="?", help="the default is the home page")
    parser.add_argument("--print", action="store_true", help="print the link, and start no browser")


OPEN = Command(_open, _declare, "\n    corral open\n    corral open 7\n    corral open --print")
