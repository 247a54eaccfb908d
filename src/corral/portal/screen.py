"""Output as a terminal would leave it: lines of spans, with the progress bars drawn over and the escapes taken out."""

import codecs
import re
from collections.abc import Iterable

Span = tuple[str, str]  # its text, and its classes in console.css

_TOKENS = re.compile(
    r"(?P<text>[^\x00-\x08\x0a-\x1f\x7f-\x9f]+)"
    r"|\x1b\[(?P<numbers>[0-?]*)[ -/]*(?P<order>[@-~]?)"
    r"|\x1b[\]PX^_][^\x07\x1b\n]*"  # a title or a link. What ends it is taken out by itself
    r"|\x1b[ -/]*[0-~]?"
    r"|(?P<control>.)",
    re.DOTALL,
)
_MAX_SPANS = 500  # in a line that is still drawn over, since each stroke walks them
HIT, ERRORS = "hit", "stderr"


def draw(parts: Iterable[tuple[str, bytes, bool]], ended: bool = True) -> list[list[Span]]:
    """Each part is a stream, its bytes, and whether they are a search's hit. Unless `ended`, half a character waits."""
    screen = _Screen()
    decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in ("stdout", ERRORS)}
    for stream, data, is_hit in parts:
        screen.feed(decoders[stream].decode(data), [ERRORS] * (stream == ERRORS) + [HIT] * is_hit)
    if ended:
        screen.feed("".join(decoder.decode(b"", final=True) for decoder in decoders.values()), [])
    return screen.lines if screen.lines[-1] else screen.lines[:-1]


class _Screen:
    def __init__(self) -> None:
        self.lines: list[list[Span]] = [[]]
        self._widths, self._row, self._column = [0], 0, 0
        self._colour, self._bold = "", False
        self._hit_row = -1

    def feed(self, text: str, marks: list[str]) -> None:
        for token in _TOKENS.finditer(text):
            if token["text"]:
                self._write(token["text"], " ".join(filter(None, [*marks, self._colour, "bold" * self._bold])))
                self._hit_row = self._row if HIT in marks else self._hit_row
            elif token["control"] == "\n":
                self._go_down()
            elif token["control"] == "\r":
                self._column = 0
            elif token["control"] == "\b":
                self._column = max(0, self._column - 1)
            elif token["order"]:
                numbers = [int(one[:4]) if one.isdigit() else 0 for one in token["numbers"].split(";")]
                self._obey(token["order"], numbers)

    def _obey(self, order: str, numbers: list[int]) -> None:
        if order == "m":
            self._set_style(numbers)
        elif order in "AF":
            self._row = max(0, self._row - (numbers[0] or 1))
            self._column = 0 if order == "F" else min(self._column, self._widths[self._row])
        elif order == "G":
            self._column = min(max(0, numbers[0] - 1), self._widths[self._row])
        elif order == "K" and numbers[0] != 1 and self._column * (numbers[0] != 2) < self._widths[self._row]:
            self._make_way()
            self._widths[self._row] = self._column = 0 if numbers[0] == 2 else self._column
            self.lines[self._row] = _slice(self.lines[self._row], 0, self._column)

    def _set_style(self, numbers: list[int]) -> None:
        """Only the sixteen colours of text, which the stylesheet keeps readable."""
        rest = iter(numbers)
        for number in rest:
            if number in (38, 48, 58):
                values = [next(rest, 0) for _ in range(1 if next(rest, 0) == 5 else 3)]
                if number == 38:
                    self._colour = f"c{values[0] % 8}" if len(values) == 1 and values[0] < 16 else ""
            elif number // 10 in (3, 9):
                self._colour = f"c{number % 10}" * (number % 10 < 8)
            elif number in (0, 1, 22):
                self._bold, self._colour = number == 1, self._colour * (number != 0)

    def _go_down(self) -> None:
        self._row, self._column = self._row + 1, 0
        if self._row == len(self.lines):
            self.lines.append([])
            self._widths.append(0)

    def _make_way(self) -> None:
        """A hit is not drawn over, or the reader would be led to nothing."""
        while self._row == self._hit_row or len(self.lines[self._row]) > _MAX_SPANS:
            self._go_down()

    def _write(self, text: str, classes: str) -> None:
        if self._column < self._widths[self._row] and (HIT not in classes or self._row != self._hit_row):
            self._make_way()
        line, width, end = self.lines[self._row], self._widths[self._row], self._column + len(text)
        if self._column < width:
            line[:] = [*_slice(line, 0, self._column), (text, classes), *_slice(line, end, width)]
        elif line and line[-1][1] == classes:
            line[-1] = (line[-1][0] + text, classes)
        else:
            line.append((text, classes))
        self._column, self._widths[self._row] = end, max(width, end)


def _slice(line: list[Span], start: int, end: int) -> list[Span]:
    found, at = [], 0
    for text, classes in line:
        if part := text[max(0, start - at) : max(0, end - at)]:
            found.append((part, classes))
        at += len(text)
    return found
