"""Reading a command line as LSF does: words such as -noheader, and letters that may be joined, as in -aJ NAME."""

from corral.client import Refused

# LSF's own, which would otherwise read as joined letters: -gpu as the group "pu".
_OTHER_WORDS = "aff app aps data gpu hms hostfile mig plan prio psum rusage sla ss stat sum uname"


def parse(command: str, words: list[str], flags: str, valued: str = "") -> tuple[dict[str, str], list[str]]:
    """The options without their dash, and the other words. `flags` and `valued` are names with spaces between."""
    plain, with_value = flags.split(), valued.split()
    options, operands, rest = dict[str, str](), list[str](), iter(words)
    for word in rest:
        if word.startswith(("\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}")):
            raise Refused(f"{command}: {word} begins with a long dash, as if pasted from a web page. Type a plain -.")
        if word == "--":
            operands += rest
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
        elif (left := word[1:]) in _OTHER_WORDS.split() and left not in plain:
            raise Refused(f"{command}: Corral does not support the option {word}. See: {command} -h")
        else:
            while left:
                name = left if left in plain or left in with_value else left[0]
                left = left[len(name) :]
                if name in plain:
                    options[name] = ""
                elif name not in with_value:
                    raise Refused(f"{command}: Corral does not support the option {word}. See: {command} -h")
                elif (value := left or next(rest, None)) is None:
                    raise Refused(f"{command}: option requires an argument -- {name}")
                else:
                    options[name], left = value, ""
    return options, operands


def no_operands(command: str, operands: list[str]) -> None:
    if operands:
        raise Refused(f"{command}: {operands[0]!r} is one argument too many. See: {command} -h")


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 16
