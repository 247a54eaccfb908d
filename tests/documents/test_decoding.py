import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.documents import MAX_BYTES, Problem, Unreadable, decode

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def refusal(data):
    with pytest.raises(Unreadable) as caught:
        decode(data)
    [problem] = caught.value.problems
    return problem


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(st.text("az :é語😀", min_size=1), max_size=4),
    st.sampled_from(ENCODINGS),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
)
def test_every_encoding_mark_and_line_end_reads_like_a_clean_file(lines, encoding, mark, newline):
    lines = ["run: x", *lines]
    assert decode((mark + newline.join(lines)).encode(encoding)) == "\n".join(lines)


def test_files_joined_with_cat_lose_each_mark():
    assert decode("\ufeffa: 1\n---\n\ufeffb: 2\n".encode()) == "a: 1\n---\nb: 2\n"


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        ("a: 1\r\nname: café\n".encode("cp1252"), 2, "not valid UTF-8"),
        ("a: 1\nb: 2".encode("utf-16")[:-1], 2, "not valid UTF-16"),
        (b"\x7fELF\x02\x01\0\0\xff", 1, "binary"),
        (b"a: 1\nb: 2\n\0", 3, "binary"),
        (b"a: 1\nb: \x1b[31m", 2, "U+001B"),
        ("a: \udc80", 1, "U+DC80"),
    ],
)
def test_what_is_not_text_is_refused_with_its_line(data, line, words):
    problem = refusal(data)
    assert problem.line == line
    assert words in problem.message


def test_the_size_limit_counts_bytes():
    assert len(decode(b"#" * MAX_BYTES)) == MAX_BYTES
    assert "1 MiB" in refusal(b"#" * (MAX_BYTES + 1)).message
    assert "1 MiB" in refusal("é" * (MAX_BYTES // 2 + 1)).message


def test_a_problem_names_its_file_and_line():
    assert Problem(7, "No.").at("train.yaml") == "train.yaml:7: No."
    assert Problem(None, "No.").at("train.yaml") == "train.yaml: No."
