"""Finds the command, runs it, and turns what it raises into a message and an exit code."""

import io
import os
import sys

from corral import __version__
from corral.cli import parsing
from corral.cli.terminal import say
from corral.client import CorralError

REFUSED, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


def main() -> None:
    _open_closed_streams()
    if "_ARGCOMPLETE" in os.environ:
        from corral.cli.completion import complete

        complete()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except CorralError as error:
        say(str(error))
        code = REFUSED
    except KeyboardInterrupt:
        code = INTERRUPTED
    except OSError as error:  # the client and the commands turn every other one into a CorralError
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would fail again, flushing at exit
        code = BROKEN_PIPE if isinstance(error, BrokenPipeError) else REFUSED
        if code == REFUSED:
            say(f"Cannot write the output: {error.strerror}.")
    sys.exit(code)


def _open_closed_streams() -> None:
    """Or the connection to the server would become descriptor 2, and get the job's stderr."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        if fd:
            setattr(sys, ("stdout", "stderr")[fd - 1], open(fd, "w", closefd=False))  # noqa: SIM115
    os.close(fd)


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    if not words or words[0] in ("-h", "--help"):
        print(parsing.overview())
        return 0
    if words[0] in ("--version", "version"):
        print(f"corral {__version__}")
        return 0
    command = parsing.load(words[0])
    return command.act(parsing.parse(words[0], command, words[1:]))
