"""YAML's syntax errors in plain words. The parser's own words are never passed on: they quote the file's text."""

import bisect
import itertools
import re
from collections.abc import Sequence

from ruamel.yaml.error import MarkedYAMLError

from corral.documents.problems import MAX_PROBLEMS, Problem

QUOTE_IT = "Put the value in quotes, or write it as a block after |."

_ODD_SPACE = "\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000"
# Where a space would be part of the structure: in the indentation, or on either side of a key's colon.
_ODD_SPACE_IN_STRUCTURE = re.compile(rf"^[ -]*+(?:[\w.-]++(?:: *+)?)?[{_ODD_SPACE}]", re.MULTILINE)
_INDENTATION = "The indentation of this line does not fit the lines above."
_PARTLY_QUOTED = re.compile(r"(?:^ *-|:) +[\"'\[{]")
_ESCAPE = "A backslash in double quotes starts an escape, and this one is not valid. Use single quotes."


def explain(error: MarkedYAMLError, text: str) -> Problem:
    problem, context = error.problem or "", error.context or ""
    lines = text.rstrip("\n").split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    opened = min(error.context_mark.line + 1, line) if error.context_mark else line

    if lines[line - 1].startswith("```"):
        return Problem(line, "This line is the fence of a Markdown code block. Remove both lines with ```.")
    if "'\\t'" in problem or (re.search(r"^ *\t|[^:\s] *\t *[^\s#]", lines[line - 1]) and "quoted" not in context):
        return Problem(line, "This line has a tab where YAML allows only spaces. Replace it with spaces.")
    if "mapping values are not allowed" in problem:
        if lines[line - 1].count(": ") + lines[line - 1].endswith(":") > 1:
            return Problem(line, f'YAML reads the ": " inside this value as the start of a mapping. {QUOTE_IT}')
        return Problem(
            line,
            'A key cannot start here. Check the indentation, and that the line above has ": " after its key. '
            'If the ": " is part of a command, put the command in quotes.',
        )
    if "double-quoted" in context:
        return Problem(line, _ESCAPE)
    if "quoted scalar" in context:
        return Problem(opened, "The quote that opens on this line is never closed.")
    if "simple key" in context:
        return Problem(opened, 'This line is not "key: value". It lacks the colon, the space after it, or indentation.')
    if "flow" in context:
        return Problem(opened, f"A [ or {{ on this line is not closed, or its items lack a comma. {QUOTE_IT}")
    if "cannot start any token" in problem or any(word in context for word in ("alias", "anchor", "tag", "node")):
        return Problem(line, f"A value on this line starts with a character that is special in YAML. {QUOTE_IT}")
    if "block scalar" in context:
        return Problem(line, "A block starts with | or > at the end of a line, with its text indented evenly below.")
    if "block" in context or "document start" in problem:
        column = error.problem_mark.column if error.problem_mark else 0
        if _PARTLY_QUOTED.search(lines[line - 1][:column]):
            return Problem(line, "Text follows a closing quote or bracket. Write the whole value as a block after |.")
        return Problem(line, _INDENTATION)
    return Problem(line, "This line is not valid YAML.")


def odd_spaces(text: str, verbatim: Sequence[tuple[int, int]], last_line: int | None = None) -> list[Problem]:
    """The spaces that came along from a web page, outside the `verbatim` extents of quoted and block values."""

    def is_verbatim(position: int) -> bool:
        before = bisect.bisect_right(verbatim, (position, len(text))) - 1
        return before >= 0 and position < verbatim[before][1]

    found = (match.end() - 1 for match in _ODD_SPACE_IN_STRUCTURE.finditer(text) if not is_verbatim(match.end() - 1))
    problems = []
    for position in itertools.islice(found, MAX_PROBLEMS + 1):
        line = text.count("\n", 0, position) + 1
        if last_line is None or line <= last_line:
            kind = "a non-breaking space" if text[position] in "\u00a0\u202f" else "an unusual space"
            problems.append(Problem(line, f"This line has {kind} (U+{ord(text[position]):04X}). Type a plain space."))
    return problems
