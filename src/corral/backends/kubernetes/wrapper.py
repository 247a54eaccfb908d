"""What the server and a pod's wrapper say to each other. `wrapper.sh` is the other end."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Kept:
    """The command has ended, and the wrapper stays."""

    code: int
    at: float


@dataclass(frozen=True, slots=True)
class GaveUp:
    """The order to go did not come in time. The wrapper exits without having run the command."""


Word = Kept | GaveUp


def orders(go: bool, keep_until: float | None) -> str:
    """The value of the annotation `names.ORDERS`."""
    raise NotImplementedError


def read_word(line: bytes) -> Word | None:
    """What follows `Names.mark` on a line of the log, or begins the container's termination message."""
    raise NotImplementedError


def visit_command(command: tuple[str, ...], line: str | None, env: dict[str, str]) -> list[str]:
    """For an exec that gets the folder and the variables of the task's command. The parts are those of `Visit`."""
    raise NotImplementedError
