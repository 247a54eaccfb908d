from corral.cli.printer import Printer
from corral.wire.frames import Output


def printed(capfdbinary, *steps):
    printer = Printer({"stdout": 1})
    for step in steps:
        if step == "beat":
            printer.flush()
        else:
            printer.print(Output(source="", label=step[0], attempt=1, stream="stdout", offset=0, data=step[1]))
    printer.end_line()
    return capfdbinary.readouterr().out


def test_lines_of_several_tasks_are_labelled_and_never_mixed(capfdbinary):
    steps = [("a", b"one\ntw"), "beat", ("b", b"\xff\n\n"), ("a", b"o\nend")]
    assert printed(capfdbinary, *steps) == b"[a] one\n[b] \xff\n[b] \n[a] two\n[a] end"


def test_a_progress_bar_shows_before_its_line_ends(capfdbinary):
    steps = [("a", b"\r10%"), "beat", ("a", b"\r20%"), "beat", ("b", b"hello\n"), ("a", b"\r30%\n")]
    assert printed(capfdbinary, *steps) == b"[a] \r10%\r20%\n[b] hello\n[a] \r30%\n"
