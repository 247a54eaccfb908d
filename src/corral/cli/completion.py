"""Completion for bash and zsh, from the same parsers that read the command line."""

import argparse

from argcomplete import autocomplete, shellcode
from argcomplete.completers import FilesCompleter, SuppressCompleter

from corral.cli import parsing
from corral.client import Client, CorralError
from corral.wire.replies import STATES


def complete() -> None:
    """Answers the shell, and ends the process."""
    completers = {
        **dict.fromkeys(("job", "jobs", "after"), _jobs),
        **dict.fromkeys(
            ("file", "files", "trace", "config", "out", "html", "from_file", "source", "target"), FilesCompleter()
        ),
        "state": lambda **_: STATES,
    }
    root = argparse.ArgumentParser(prog="corral")
    commands = root.add_subparsers()
    for name, (_, summary) in parsing.COMMANDS.items():
        parser = commands.add_parser(name, help=summary)
        parsing.load(name).declare(parser)
        for action in parser._actions:
            if action.dest in completers:
                action.completer = completers[action.dest]  # type: ignore[attr-defined]
    autocomplete(root, always_complete_options=False, default_completer=SuppressCompleter())


def _jobs(**_: object) -> dict[str, str]:
    try:
        jobs = Client(autostart=False).jobs(limit=100)  # a Tab must not start a server
    except CorralError:
        return {}
    return {job.ref: f"{job.name}, {job.state}" for job in jobs}


def _print_code(args: argparse.Namespace) -> int:
    print(shellcode(["corral"], shell=args.shell))
    return 0


COMPLETION = parsing.Command(
    _print_code,
    lambda parser: parser.add_argument("shell", choices=["bash", "zsh"], help="in zsh, run compinit first"),
    """
    eval "$(corral completion bash)"    # in ~/.bashrc
    eval "$(corral completion zsh)"     # in ~/.zshrc
    """,
)
