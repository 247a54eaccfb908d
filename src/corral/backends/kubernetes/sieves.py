"""What is taken out of a container's output: the wrapper's words, and what has already come another way."""

from corral.backends.kubernetes.wrapper import read_word

_LONGEST_WORD = 200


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


def advanced(ahead: tuple[int, int], data: bytes) -> tuple[int, int]:
    """An attachment is ahead of the kubelet's log by lines and then bytes, since the two may end lines differently."""
    lines, column = ahead
    if count := data.count(b"\n"):
        return lines + count, len(data) - data.rindex(b"\n") - 1
    return lines, column + len(data)


def caught_up(ahead: tuple[int, int], data: bytes) -> tuple[tuple[int, int], bytes]:
    """How far it still is ahead after this part of the log, and what of the part is new."""
    lines, column = ahead
    if (count := data.count(b"\n")) < lines:
        return (lines - count, column), b""
    data = data.split(b"\n", lines)[-1]
    if 0 <= (end := data.find(b"\n")) <= column:
        return (0, 0), data[end:]
    return (0, max(0, column - len(data))), data[column:]


def without_overlap(logged: bytes, heard: bytes) -> bytes:
    """`heard` without the lines at its start that `logged` ends with. It may begin in the middle of one."""
    old, new = [line.rstrip(b"\r") for line in logged.split(b"\n")[:-1]], heard.split(b"\n")
    plain = [line.rstrip(b"\r") for line in new]
    for count in range(min(len(old), len(new) - 1), 0, -1):
        if old[-count].endswith(plain[0]) and old[len(old) - count + 1 :] == plain[1:count]:
            return b"\n".join(new[count:])
    return heard
