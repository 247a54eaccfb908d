"""From bytes, as any editor saves them, to text with plain newlines."""

import codecs
import re

from corral.documents.problems import Problem, Unreadable

MAX_BYTES = 2**20

# UTF-32 comes first: its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
)
# Without a mark, the zero bytes around the first character, which is ASCII, tell the encoding.
_OPENINGS = (
    (rb"\0\0\0[\t\n\r -~]", "UTF-32-BE"),
    (rb"[\t\n\r -~]\0\0\0", "UTF-32-LE"),
    (rb"\0[\t\n\r -~]", "UTF-16-BE"),
    (rb"[\t\n\r -~]\0", "UTF-16-LE"),
)
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# Files that were joined with `cat` have a mark at the start of each part.
_LINE_START_MARKS = re.compile(r"^\ufeff+", re.MULTILINE)


def decode(data: bytes | str, max_bytes: int = MAX_BYTES) -> str:
    """Raises `Unreadable` for a file that is too large, or is not text."""
    if len(data) > max_bytes or (isinstance(data, str) and len(data.encode(errors="replace")) > max_bytes):
        advice = " Keep code and data in files of their own." * (max_bytes == MAX_BYTES)
        raise Unreadable(Problem(None, f"The file is larger than {max_bytes >> 20} MiB.{advice}"))
    text = _plain_newlines(data if isinstance(data, str) else _characters(data))
    text = _LINE_START_MARKS.sub("", text).removesuffix("\x1a")  # the end-of-file byte of Windows' `copy`
    if found := _NOT_TEXT.search(text):
        if found[0] == "\0":
            message = "This looks like a binary file: it has a NUL byte. Corral reads text files."
        else:
            message = f"This line has the character U+{ord(found[0]):04X}, which is not text. Remove it."
        raise Unreadable(Problem(text.count("\n", 0, found.start()) + 1, message))
    return text


def _characters(data: bytes) -> str:
    marked = (name for mark, name in _MARKS if data.startswith(mark))
    guessed = (name for opening, name in _OPENINGS if re.match(opening, data))
    encoding = next(marked, None) or next(guessed, "UTF-8")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = _plain_newlines(data[: error.start].decode(encoding, "replace")).count("\n") + 1
        if encoding == "UTF-8" and b"\0" in data:
            message = "This looks like a binary file. Corral reads text files."
        else:
            message = f"This line is not valid {encoding} text. Save the file as UTF-8."
        raise Unreadable(Problem(line, message)) from None


def _plain_newlines(text: str) -> str:
    # CR CR LF is what a second conversion to Windows' line ends leaves.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
