"""Getting a token from a person at a terminal: by a password, by single sign-on, or as it is."""

import argparse
import os
import sys

from corral.cli import browser, prompts
from corral.cli.terminal import say
from corral.client import Client, Refused
from corral.client.clusters import Cluster
from corral.client.endpoints import Remote


def token_for(cluster: Cluster, args: argparse.Namespace) -> str:
    client, label = Client.of_cluster(cluster, on_outage=say), os.uname().nodename
    ways = client.ways_in()  # so that nobody types a password for a wrong URL
    if not ((server := Remote(cluster.url, None)).encrypted or server.is_loopback):
        say(f"warning: {cluster.url} is plain HTTP. Anybody on the way can read your password and your token.")
    if args.token_stdin:
        return _secret("Token", "token").strip()
    if args.sso or (ways.sso and not args.user and not args.password_stdin):
        return client.sign_on(lambda link: _visit(link, cluster.url), label).token or ""
    if not os.isatty(0) and not (args.user and args.password_stdin):
        raise Refused("There is no terminal to ask at. Give --user NAME and --password-stdin, or --token-stdin.")
    user = args.user or _ask(f"User [{cluster.user}]" if cluster.user else "User") or cluster.user
    if not user:
        raise Refused("No user was given.")
    return client.sign_in(user, _secret("Password", "password"), label).token or ""


def _secret(prompt: str, what: str) -> str:
    lines = [prompts.typed(prompt)] if os.isatty(0) else prompts.piped_lines()
    if len(lines) != 1 or not lines[0].strip():
        raise Refused(f"No {what} was given." if len(lines) < 2 else f"Standard input must have one line: the {what}.")
    return lines[0]


def _ask(prompt: str) -> str:
    print(f"{prompt}: ", end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline(1000).decode(errors="replace").strip()


def _visit(link: str, url: str) -> str:
    """The code travels from the browser to the terminal, so a link that is passed on gains its sender nothing."""
    say(f"Open this link in a browser, on any machine:\n\n  {link}\n")
    if not link.startswith(f"{url}/"):
        say(f"warning: The link does not lead to {url}. Go on only if both are the same server.")
    elif os.isatty(0) and browser.is_at_hand():
        browser.show(link)
    if not (code := _ask("Code that the browser shows")):
        raise Refused("No code was given. To sign in with a password instead: corral login --user NAME")
    return code
