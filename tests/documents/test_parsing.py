import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.documents import Null, Unreadable, dump, parse


def root(text):
    [document], problems = parse(text)
    assert problems == []
    return document.root


def faults(text):
    try:
        return parse(text)[1]
    except Unreadable as fault:
        return list(fault.problems)


def test_scalars_stay_as_written():
    assert root("[1.10, 007, true, no, 2024-01-02, 0x1F, !!str 5]") == [
        "1.10",
        "007",
        "true",
        "no",
        "2024-01-02",
        "0x1F",
        "5",
    ]


def test_only_a_null_without_quotes_is_null():
    assert [isinstance(item, Null) for item in root("[~, null, 'null', '']")] == [True, True, False, False]


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later_ones():
    tree = root("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\nd: *a\n")
    assert tree["c"] == {"x": "3", "y": "1", "z": "2"}
    assert tree["d"] == {"x": "1", "y": "1"}


def test_tabs_that_do_not_indent_are_white_space():
    assert root("a:\t1\t# one\n\t\nb: 2\t\nc: |\n  x\n  \ty\n") == {"a": "1", "b": "2", "c": "x\n\ty\n"}


def test_json_with_tabs_and_surrogate_pairs_is_read():
    assert root('{\n\t"a": "\\ud83d\\ude00",\n\t"b":1\n}') == {"a": "😀", "b": "1"}


def test_a_non_breaking_space_inside_a_value_is_kept():
    assert root("a: x\u00a0y\nb: |\n  \u00a0z\n") == {"a": "x\u00a0y", "b": "\u00a0z\n"}


def test_empty_documents_are_skipped():
    assert [document.root for document in parse("---\na: 1\n---\n# none\n---\nb: 2\n---\n")[0]] == [
        {"a": "1"},
        {"b": "2"},
    ]


def test_a_path_has_the_line_of_its_key_item_or_fragment():
    [document], _ = parse("a:\n  b:\n    - x\n    - |\n      one\n      two\nc: two\n")
    assert document.line(("a", "b")) == 2
    assert document.line(("a", "b", 1)) == 4
    assert document.line(("a", "b", 1), "two") == 6
    assert document.line(("a", "absent")) == 1


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3", 3, '"a" is there twice, first on line 1'),
        ("a:\n\tb: 1", 2, "tab"),
        ("a: echo\tb", 1, "tab"),
        ("a:\n\u00a0\u00a0b: 1", 2, "non-breaking space"),
        ("a: 1\nb:\u00a02\nc: 3", 2, "non-breaking space"),
        ("a: 1\nb: !include x", 2, "tag"),
        ("a: !!python/object/apply:os.getcwd []", 1, "tag"),
        ("a: ! grep x", 1, "tag"),
        ("a: &>log train", 1, "anchor"),
        ("a: 1\nrun: echo a: b", 2, "Put the value in quotes"),
        ('a: 1\nrun: "$PYTHON" train.py', 2, "follows a closing quote"),
        ('a: "x\nb: 1\nc: 2', 1, "never closed"),
        ("a: [x, y\nb: 1", 1, "not closed"),
        ("a: 1\nb:2\nc: 3", 2, "the space after it"),
        ("a:\n    b: 1\n  c: 2", 3, "indentation"),
        ('a: "\\d"', 1, "backslash"),
        ('a: "\\ud800"', 1, "half of a character"),
        ('a: "\\UFFFFFFFF"', 1, "not valid YAML"),
        ("%YAML 1.9\n---\na: 1", 1, "not valid YAML"),
        ("a: 1\n[b]: 2", 2, "a key must be text"),
        ("a: 1\n<<: 2", 2, "takes a mapping"),
        ("```yaml\na: 1\n```\n", 1, "Markdown"),
        ("a: 1\nb: *.txt", 2, "alias"),
    ],
)
def test_a_slip_gets_one_plain_message_with_its_line(text, line, words):
    [problem] = faults(text)
    assert problem.line == line
    assert words in problem.message


DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(35))
MERGING = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(35))
DEEPENING = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
HOSTILE = {
    "doubling aliases": (DOUBLING, "expand to more than 50,000 values"),
    "doubling merges": (MERGING, "expand to more than 50,000 values"),
    "repeated text": (f"a: &a {'x' * 10_000}\nb: [{'*a,' * 500}]", "4 MiB of text"),
    "recursive alias": ("a: &a [*a]", "never end"),
    "depth through aliases": (DEEPENING, "nested"),
    "brackets": ("[" * 100_000, "nested"),
    "dashes": ("- " * 100_000, "nested"),
    "many items": ("- a\n" * 100_000, "more than 10,000"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_file_that_would_cost_too_much_is_refused(kind):
    text, words = HOSTILE[kind]
    [problem] = faults(text)
    assert words in problem.message


AWKWARD = st.text(" \t\n\r\x85\u2028\u00a0\ufeff\x1b#:-?,[]{}&*!|>'\"%@`\\<~a1é😀.", max_size=8) | st.sampled_from(
    ["null", "~", "<<", "true", "1.10", "---", "a\n---\nb", "=", "a\n\n"]
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(AWKWARD, AWKWARD)
def test_any_text_is_written_so_that_it_reads_back(key, value):
    text = dump([{"map": {key: value}, "block": [value], "flow": (value, key), "last": value}] * 2)
    documents, problems = parse(text)
    assert problems == []
    expected = {"map": {key: value}, "block": [value], "flow": [value, key], "last": value}
    assert [document.root for document in documents] == [expected] * 2
    assert not isinstance(documents[0].get(("last",)), Null)
