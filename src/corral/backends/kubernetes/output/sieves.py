"""What is taken out of a container's output: the wrapper's words, and what has already come another way."""

from corral.backends.kubernetes.wrapper import read_word

_LONGEST_WORD = 200
# How far an attachment is ahead of the kubelet's log: lines, since the two may end them differently, and then the bytes
# of the unfinished line of each stream.
Lead = tuple[int, int, int]
LEVEL: Lead = (0, 0, 0)


def sift(data: bytes, mark: bytes, mid_line: bool) -> tuple[bytes, list[bytes], bytes]:
    """The output, the words, and an end that may yet become a word. An empty line just before a word is part of it.

    A mark that begins no word is output, as when the job prints the wrapper's text.
    """

    def with_empty_line(start: int) -> int:
        for ending in (b"\r\n", b"\n", *[b"\r"] * (start == len(data))):
            first = start - len(ending)
            if first >= at and data.startswith(ending, first) and (data[first - 1] == 10 if first else not mid_line):
                return first
        return start

    output, words, at = list[bytes](), list[bytes](), 0
    while (start := data.find(mark, at)) >= 0:
        after = start + len(mark)
        end = data.find(b"\n", after, after + _LONGEST_WORD)
        if end < 0 and len(data) < after + _LONGEST_WORD:
            break
        is_word = end >= 0 and read_word(data[after:end])
        output.append(data[at : with_empty_line(start) if is_word else after])
        words += [data[after:end]] * bool(is_word)
        at = end + 1 if is_word else after
    else:
        starts = () if data.endswith(b"\n") else range(max(at, len(data) - len(mark)), len(data))
        start = next((one for one in starts if mark.startswith(data[one:])), len(data))
    held = with_empty_line(start)
    return b"".join([*output, data[at:held]]), words, data[held:]


def advanced(ahead: Lead, data: bytes, is_errors: bool = False) -> Lead:
    lines, *columns = ahead
    _, newline, rest = data.rpartition(b"\n")
    columns[is_errors] = len(rest) + (0 if newline else columns[is_errors])
    return lines + data.count(b"\n"), columns[0], columns[1]


def caught_up(ahead: Lead, data: bytes) -> tuple[Lead, bytes]:
    """How far the attachment still is ahead after this part of the log, and what of the part is new."""
    lines, output, errors = ahead
    if (count := data.count(b"\n")) < lines:
        return (lines - count, output, errors), b""
    data, column = data.split(b"\n", lines)[-1], output + errors
    if 0 <= (end := data.find(b"\n")) <= column:
        return LEVEL, data[end:]
    return (0, max(0, column - len(data)), 0), data[column:]


def without_overlap(logged: bytes, heard: bytes) -> bytes:
    """`heard` without the lines at its start that `logged` ends with. It may begin in the middle of one."""
    old, new = [line.rstrip(b"\r") for line in logged.split(b"\n")[:-1]], heard.split(b"\n")
    plain = [line.rstrip(b"\r") for line in new]
    for count in range(min(len(old), len(new) - 1), 0, -1):
        if old[-count].endswith(plain[0]) and old[len(old) - count + 1 :] == plain[1:count]:
            return b"\n".join(new[count:])
    return heard
