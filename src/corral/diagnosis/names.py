"""Blanks out what a user has named, so that a folder called segfault_logs is not taken for a crash."""

import re
from collections.abc import Callable
from functools import cache

_QUOTED = r"""(?<![\w'"])(['"])(.{1,400}?)\1(?!\w)"""
_PATH = (
    r"(?<![\w.+@~/\\-])(?:[\w.+@~-]*+[/\\][\w.+@~/\\-]*+|--\w[\w-]*+"
    r"|[\w+@~-]++\.(?:py|sh|txt|log|csv|jsonl?|ya?ml|pth?|ckpt|bin|npy|h5)\b(?!\.\w))"
)
# In these lines even a quote of several words is a name or a value.
_ABOUT_A_NAME = (
    r"(?:key|attribute|name|type|value)error: |[^'\"]*(?:\[errno \d+\]|: error: arg)"
    r"|.*['\"](?:: no such file| returned non-zero)"
)
# What follows these is a library's own word.
_BEFORE_A_TERM = r"(?:failure(?: \d+)?|error(?: \d+)?|code|status|signal|instance of|backend|version)[:=]? ?$"
# The parts of paths that the rules look for. A compiled source file tells which library speaks.
_KNOWN_PART = r"dev|shm|sh|env|driver|library|torch_[\da-f_]*|lib(?:cuda|cupti|nvidia-ml)\.so[.\d]*"
_SOURCES = (".c", ".cc", ".cpp", ".cu", ".h", ".hpp")

_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)


def without_names(line: str) -> str:
    """In lower case, with `_` for each file, folder, option and quoted name."""
    line = line.lower()
    about_a_name = ("'" in line or '"' in line) and _compiled(_ABOUT_A_NAME).match(line)

    def unquoted(found: re.Match[str]) -> str:
        before, inside = line[max(0, found.start() - 20) : found.start()], found[2]
        if not about_a_name and (" " in inside or _compiled(_BEFORE_A_TERM).search(before)):
            return found[0]
        return f"{found[1]}{_blank(inside)}{found[1]}"

    plain = _compiled(_QUOTED).sub(unquoted, line)
    return _compiled(_PATH).sub(lambda path: path[0] if path[0].endswith(_SOURCES) else _blank(path[0]), plain)


def _blank(path: str) -> str:
    ending = path[-3:] if path.endswith((".py", ".sh")) else ""
    parts = (part if not part or _compiled(_KNOWN_PART).fullmatch(part) else "_" for part in path.split("/"))
    return "/".join(parts) + ending
