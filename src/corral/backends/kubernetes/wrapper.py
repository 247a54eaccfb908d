"""What the server and a pod's wrapper say to each other. `wrapper.sh` is the other end.

The wrapper prints a word on stderr as a newline, the mark, a space, the word and a newline. The first newline ends a
line that the command has left open, so an empty line just before a word is not the job's.
"""

import math
import re
import shlex
import signal
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from corral.backends.protocol import POD_FILES, Keep

NAME = "corral-wrapper"  # the last argument of its shells, by which `processes.sh` spares them
PROGRAM, COMMAND = "CORRAL_WRAPPER", "CORRAL_COMMAND"  # variables, so that no `pkill -f` of the job finds the wrapper
WORKDIR = "CORRAL_WORKDIR"  # where the command starts, if that folder comes only with the code
ENTRY = ("/bin/sh", "-c", f'eval "${PROGRAM}"', NAME)

HOME = "/.corral"
SCRATCH, GIVEN, ORDERS_FOLDER = f"{HOME}/scratch", POD_FILES, f"{HOME}/orders"
ORDERS_FILE = "orders"
LAST_WORDS = "/dev/termination-log"

_WORD = re.compile(rb"\s*(?:gave-up|kept (\d{1,3}) (\d{1,12}))\s*")
_SHELL = '"$(command -v bash || echo /bin/sh)"'


@dataclass(frozen=True, slots=True)
class Kept:
    """The command has ended, and the wrapper stays."""

    code: int
    at: float


@dataclass(frozen=True, slots=True)
class GaveUp:
    """The order to go did not come in time. The wrapper exits without having run the command."""


Word = Kept | GaveUp


@dataclass(frozen=True, slots=True)
class Wrapping:
    mark: str
    patience: float | None  # how long it waits for the order to go. None: it does not wait
    grace: float
    keep: Keep | None = None
    terminal: bool = False
    orders: str = f"{ORDERS_FOLDER}/{ORDERS_FILE}"
    scratch: str = SCRATCH
    last_words: str = LAST_WORDS

    @property
    def program(self) -> str:
        """The value of `PROGRAM`."""
        values = {
            "mark": self.mark,
            "waits": "yes" * (self.patience is not None),
            "patience": math.ceil(self.patience or 0),
            "grace": math.ceil(self.grace),
            "keep": math.ceil(self.keep.seconds) if self.keep else "",
            "after_success": "yes" * bool(self.keep and self.keep.after_success),
            "terminal": "yes" * self.terminal,
            "orders": self.orders,
            "pipe": f"{self.scratch}/.exit",
            "last_words": self.last_words,
        }
        header = " ".join(f"corral_{name}={shlex.quote(str(value))}" for name, value in values.items())
        return f"{header}\n{_text('processes.sh')}\n{_text('wrapper.sh')}"


def orders(go: bool, keep_until: float | None) -> str:
    """The value of the annotation `names.ORDERS`."""
    return ("go" if go else "wait") + ("" if keep_until is None else f" {math.ceil(keep_until)}")


def read_word(line: bytes) -> Word | None:
    """What follows `Names.mark` on a line of the log, or begins the container's termination message."""
    if not (found := _WORD.fullmatch(line.partition(b"\n")[0])):
        return None
    return Kept(int(found[1]), float(found[2])) if found[1] else GaveUp()


def visit_command(command: tuple[str, ...], line: str | None, env: dict[str, str]) -> list[str]:
    """For an exec that gets the folder and the variables of the task's command. The parts are those of `Visit`."""
    enter = f'unset {PROGRAM} {COMMAND}; [ -z "${{{WORKDIR}-}}" ] || cd "${WORKDIR}" 2>/dev/null; '
    enter += "".join(f"export {name}={shlex.quote(value)}; " for name, value in env.items() if _is_plain(name))
    words = command or (() if line is None else ("-c", line))
    return ["/bin/sh", "-c", enter + ('exec "$@"' if command else f'exec {_SHELL} "$@"'), "sh", *words]


def signal_command(*numbers: signal.Signals) -> list[str]:
    """For an exec that signals all the processes of its container, but for the wrapper. It works without one, too."""
    rounds = "; ".join(f"corral_each kill -{number.name.removeprefix('SIG')}" for number in numbers)
    one_line = re.sub(r"(?<!\{)(?<! do)\n", "; ", _text("processes.sh")).replace("\n", " ")  # or it would find itself
    return ["/bin/sh", "-c", f"exec 2>/dev/null; {one_line}; {rounds}; exit 0", NAME]


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier()


@cache
def _text(name: str) -> str:
    """Without comments and indentation, since every pod carries it."""
    text = Path(__file__).with_name(name).read_text()
    lines = (re.sub(r"(^|\s)#( .*|$)", "", line).strip() for line in text.splitlines())
    return "\n".join(filter(None, lines))
