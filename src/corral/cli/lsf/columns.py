"""The format that -o takes, such as "jobid:7 stat name:-20 delimiter='|'", and tables printed by it."""

from __future__ import annotations

import json
import re

from corral.cli.lsf.options import is_number
from corral.cli.lsf.rows import tail_of
from corral.cli.terminal import printable
from corral.client import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping


class Columns:
    def __init__(self, text: str, widths: Mapping[str, int], aliases: Mapping[str, str]) -> None:
        """`widths` has each field's usual width."""
        self._delimiter, self._layout = " ", list[tuple[str, int, bool]]()
        if match := re.search(r"""\bdelimiter=(?:'([^']*)'|"([^"]*)"|(\S+))""", text, re.IGNORECASE):
            self._delimiter, text = match[match.lastindex or 0], text[: match.start()] + text[match.end() :]
        for word in text.split():
            name, colon, size = word.lower().partition(":")
            name, digits = aliases.get(name, name), size.removeprefix("-")
            if name not in widths:
                raise Refused(f"<{word}> in the format string is not a valid field name. Known: {' '.join(widths)}")
            if digits and not (is_number(digits) and 0 < int(digits) <= 4096):
                raise Refused(f"<{word}> in the format string needs a width from 1 to 4096.")
            self._layout.append((name, int(digits or widths[name]) if colon else 0, size.startswith("-")))
        if not self._layout:
            raise Refused("The format string names no field.")
        self.names = [name for name, _, _ in self._layout]

    def header(self) -> str:
        return self.line({name: name.upper()[: width or None] for name, width, _ in self._layout})

    def line(self, values: Mapping[str, str]) -> str:
        cells = []
        for name, width, right in self._layout:
            value = printable(values[name]).replace("\n", ";") or "-"
            if width:
                value = tail_of(value, width) if name == "job_name" else value[:width]
            cells.append(value.rjust(width) if right else value.ljust(width))
        return self._delimiter.join(cells)


def print_json(command: str, counted: str, records: Iterable[Mapping[str, str]]) -> None:
    """Laid out as LSF does it, since some scripts read it by the line."""
    listed = [{name.upper(): value for name, value in record.items()} for record in records]
    print(json.dumps({"COMMAND": command, counted: len(listed), "RECORDS": listed}, indent=2, separators=(",", ":")))
