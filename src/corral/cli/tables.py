"""Tables and JSON on stdout. A terminal gets colour and wrapping, and a pipe plain aligned text."""

import json
import os
import textwrap
from collections.abc import Sequence

from corral.cli.terminal import is_terminal, printable

_WRAPPED = {"NAME": 16, "NOTE": 20, "PORTS": 20, "FINDING": 20}  # the width below which each is hard to read
_SPARE_COLUMNS = (
    "AGE",
    "QUEUE",
    "STARTED",
    "GPU MODEL",
    "FREE MEMORY",
    "TIME",
    "GPUS",
    "PORTS",
    "MAX",
    "NOTE",
    "FREE CPUS",
)
STATE_STYLES = {
    "held": "magenta",
    "pending": "yellow",
    "starting": "cyan",
    "running": "cyan",
    "suspended": "magenta",
    "debugging": "bold red",
    "stopping": "yellow",
    "succeeded": "green",
    "failed": "red",
    "stopped": "dim",
    "ok": "green",
    "warning": "yellow",
}


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if is_terminal(1) else None))


def print_lines(lines: Sequence[str]) -> None:
    """Sentences. A terminal gets them wrapped at spaces."""
    for line in map(printable, lines):
        print(
            textwrap.fill(line, os.get_terminal_size(1).columns or 80, break_on_hyphens=False)
            if is_terminal(1)
            else line
        )


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """The last column is free text: it may wrap, and is left out when no row has any. Other gaps show a dash."""
    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    cells = [[*(cell or "-" for cell in row[:-1]), row[-1]] for row in cells]
    if not any(row[-1] for row in cells):
        header, cells = header[:-1], [row[:-1] for row in cells]
    if is_terminal(1):
        _print_rich(header, cells)
        return
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *cells)))


def print_facts(facts: Sequence[tuple[str, str]]) -> None:
    """A name and a value on each line. Empty values are left out."""
    facts = [(name, printable(value.rstrip())) for name, value in facts if value]
    if is_terminal(1):
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        grid = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        for name, value in facts:
            grid.add_row(Text(name), Text(value, STATE_STYLES.get(value.split()[0], "") if name == "State" else ""))
        Console().print(grid)
        return
    width = max(len(name) for name, _ in facts) + 2
    for name, value in facts:
        print(name.ljust(width) + value.replace("\n", "\n" + " " * width))


def _narrowed(header: Sequence[str], cells: list[list[str]], width: int) -> tuple[Sequence[str], list[list[str]]]:
    """Leave columns out, the least needed first, until the rest can be read."""

    def needed(position: int, title: str) -> int:
        return 2 + min(_WRAPPED.get(title, width), max(len(row[position]) for row in [header, *cells]))

    for spare in _SPARE_COLUMNS:
        if spare in header[1:] and sum(needed(*column) for column in enumerate(header)) > width + 2:
            at = header.index(spare)
            header, cells = [*header[:at], *header[at + 1 :]], [row[:at] + row[at + 1 :] for row in cells]
    return header, cells


def _print_rich(header: Sequence[str], cells: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    header, cells = _narrowed(header, cells, console.width)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in header:
        wraps = title in _WRAPPED and title != "NAME"
        most = max(12, console.width // 4) if title == "NAME" else None
        table.add_column(title, no_wrap=not wraps, max_width=most, overflow="fold" if wraps else "ellipsis")
    for row in cells:
        styles = (
            STATE_STYLES.get(cell, "") if title == "STATE" else "" for title, cell in zip(header, row, strict=True)
        )
        table.add_row(*map(Text, row, styles))
    console.print(table)
