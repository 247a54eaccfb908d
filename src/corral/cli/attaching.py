"""`corral attach`, and the part of `corral run -it` that comes after the submit."""

from __future__ import annotations

import argparse
import os
from contextlib import suppress

from corral.cli import console
from corral.cli.entering import JOB_HELP
from corral.cli.following import conclude
from corral.cli.parsing import Command
from corral.cli.terminal import connect, say, status_line
from corral.client import Client, CorralError, Refused
from corral.wire.replies import Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from corral.client.submission import Options


def prepare(args: argparse.Namespace) -> Options:
    """The options that -i and -t stand for. Without a file or a command, the command becomes a shell."""
    if "-" in args.files and args.interactive:
        raise Refused("With -i, standard input is the job's, so it cannot hold the job file.")
    if not args.files and not args.command:
        args.command = ["/bin/sh" if args.image else os.environ.get("SHELL") or "/bin/sh"]
    args.terminal = console.terminal_wanted(args.interactive, args.terminal)
    options: Options = {"interactive": args.interactive, "terminal": args.terminal}
    if args.terminal:
        options["window"] = console.window()
        args.env.insert(0, f"TERM={os.environ.get('TERM') or 'xterm'}")
    return options


def accompany(
    client: Client, job: Job, keyboard: bool, terminal: bool, on_start: Callable[[], None] | None = None
) -> int:
    """Be the job's terminal from its first byte. Nobody would be left to use it after a hang-up, so that stops it."""
    with console.ending_in_order():
        try:
            return _join(client, job, 0, keyboard, terminal, on_start)
        except (console.Signalled, BrokenPipeError) as end:
            with suppress(CorralError):
                client.stop(job)
            if isinstance(end, BrokenPipeError):
                raise
            return end.code


def _join(
    client: Client,
    job: Job,
    offset: int | None,
    keyboard: bool,
    terminal: bool,
    on_start: Callable[[], None] | None = None,
) -> int:
    def show_wait() -> None:
        if (current := client.job(job)).state != "running" and not current.ended:
            status_line.show(current)

    try:
        attachment = client.attach(job, offset=offset, waiting=show_wait)
    except Refused:
        if not (current := client.job(job)).ended:
            raise
        return conclude(current)
    finally:
        status_line.clear()
    with attachment:
        if on_start:
            on_start()
        if console.relay(attachment, keyboard, terminal):
            say(f"\nJob {job.ref} goes on. To return: corral attach {job.ref}. To end it: corral stop {job.ref}")
            return 0
    return conclude(client.wait(job))


def _attach(args: argparse.Namespace) -> int:
    job = (client := connect()).job(args.job)
    if not job.interactive and not job.terminal:
        raise Refused(
            f"Job {job.ref} was not started with -i or -t. "
            f"For its output: corral logs -f {job.ref}. For a shell beside it: corral exec {job.ref}"
        )
    if job.terminal and job.interactive and os.isatty(0) and not job.ended:
        say(f"Attaching to job {job.ref}. Press Enter if no prompt shows. To leave it running, type Enter ~ .")
    try:
        with console.ending_in_order():
            return _join(client, job, 0 if args.replay else None, job.interactive, job.terminal)
    except console.Signalled as signalled:
        return signalled.code


def _declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help=JOB_HELP)
    parser.add_argument("--replay", action="store_true", help="first print all that it has printed so far")


ATTACH = Command(_attach, _declare, "\n    corral attach 7\n    corral attach --replay 7")
