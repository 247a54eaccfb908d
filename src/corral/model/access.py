"""Getting inside a task. A program in it, its terminal and its ports are all reached as a `Channel`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol


class Window(NamedTuple):
    rows: int
    columns: int


@dataclass(frozen=True, slots=True)
class Visit:
    """A program to run beside a task's command, in the same folder, environment and container."""

    command: tuple[str, ...] = ()  # its arguments as they are
    line: str | None = None  # or a line for the task's shell, as ssh sends it. With neither, the shell itself
    env: Mapping[str, str] = field(default_factory=dict)  # on top of the task's
    window: Window | None = None  # it gets a terminal of this size, and so has only one output stream


class Chunk(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes


class Channel(Protocol):
    """One coroutine may read while another writes. Neither buffers much: a slow end holds the other back."""

    async def read(self) -> Chunk | None:
        """None once the output has ended."""

    async def write(self, data: bytes) -> None:
        """What the other end no longer takes is dropped."""

    def end_input(self) -> None: ...

    def resize(self, window: Window) -> None: ...

    async def wait(self) -> int | None:
        """The program's exit code, 128+n after signal n. None for a port, and when it is not known."""

    def close(self) -> None:
        """Must be called. A visit that still runs is hung up on; the task's own command goes on."""
