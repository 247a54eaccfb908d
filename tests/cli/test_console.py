import pytest

from corral.cli.console import Escape


@pytest.mark.parametrize(
    ("typed", "passed", "left"),
    [
        (b"~.x", b"", True),
        (b"a\r~.", b"a\r", True),
        (b"a~.", b"a~.", False),
        (b"~~.", b"~.", False),
        (b"~/", b"~/", False),
    ],
)
def test_only_a_tilde_and_a_dot_at_the_start_of_a_line_leave(typed, passed, left):
    escape = Escape()
    assert b"".join(escape.filter(bytes([key])) for key in typed if not escape.seen) == passed
    assert escape.seen == left
