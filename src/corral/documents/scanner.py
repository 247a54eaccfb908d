"""Two corrections to ruamel.yaml's scanner."""

import re
from typing import Any

from ruamel.yaml.scanner import Scanner

from corral.documents.problems import Problem, Unreadable

MAX_DEPTH = 40
TOO_DEEP = f"Values are nested more than {MAX_DEPTH} levels deep here."

_BLANKS = re.compile(r"[ \t]*+")


class TolerantScanner(Scanner):
    def scan_to_next_token(self) -> Any:
        """YAML 1.2 allows a tab between tokens, at the end of a line and on a blank one. The base class does not."""
        reader = self.reader
        super().scan_to_next_token()
        while reader.peek() == "\t":
            text, here = reader.buffer, reader.pointer
            blanks = _BLANKS.match(text, here)
            end = blanks.end() if blanks else here
            if text[end] not in "#\n\0" and _BLANKS.fullmatch(text, here - reader.column, here):
                break  # it indents a value, which is an error
            reader.forward(end - here)
            super().scan_to_next_token()

    def fetch_flow_collection_start(self, *arguments: Any, **keywords: Any) -> None:
        """The base class reads a thousand brackets ahead, in quadratic time, before the parser sees the first."""
        if self.flow_level > MAX_DEPTH:
            raise Unreadable(Problem(self.reader.line + 1, TOO_DEEP))
        super().fetch_flow_collection_start(*arguments, **keywords)
