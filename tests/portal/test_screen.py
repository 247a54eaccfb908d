import pytest

from corral.portal.screen import draw


def texts(lines):
    return ["".join(text for text, _ in line) for line in lines]


@pytest.mark.parametrize(
    ("printed", "left"),
    [
        (b"a\r\n\r\nb", ["a", "", "b"]),
        (b" 10%\r 50%\r100%\n", ["100%"]),
        (b"a long one\rshort\n", ["shortg one"]),
        (b"a long one\r\x1b[Kshort\x1b[K", ["short"]),
        (b"a long one\x1b[2K\x1b[1Gshort", ["short"]),
        (b"1/9\b\b\b2/9", ["2/9"]),
        (b"outer 0\n\rinner 0\x1b[A\router 1\n\rinner 1\x1b[A", ["outer 1", "inner 1"]),
        (b"\x1b]0;title\x07\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b[?25l\x1b(B\x00\x1b[3", ["link"]),
        (b"\x1b[999999999999G\x1b[99Aa\xff\tb", ["a\ufffd\tb"]),
    ],
)
def test_output_is_left_as_on_a_terminal(printed, left):
    assert texts(draw([("stdout", printed, False)])) == left


def test_colours_and_streams_become_classes():
    parts = [("stdout", b"\x1b[1;31ma\x1b[0;38;2;1;31;1mb\x1b[38;5;10;44mc\x1b[m", False), ("stderr", b"d", False)]
    assert draw(parts) == [[("a", "c1 bold"), ("b", ""), ("c", "c2"), ("d", "stderr")]]


def test_a_character_waits_for_its_other_half():
    parts = [("stdout", b"\xc3", False), ("stderr", b"!", False), ("stdout", b"\xa9\xc3", False)]
    assert (texts(draw(parts, ended=False)), texts(draw(parts))) == (["!é"], ["!é\ufffd"])


def test_a_hit_is_not_drawn_over():
    parts = [
        ("stdout", b"loss 1.0\rloss ", False),
        ("stdout", b"nan", True),
        ("stdout", b"\rloss 2.0\rloss 3.0", False),
    ]
    assert draw(parts) == [[("loss ", ""), ("nan", "hit")], [("loss 3.0", "")]]
