import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.model.errors import Refusal
from corral.model.indices import IndexSet, parse_array
from corral.model.quantities import format_duration, format_size, parse_cpus, parse_duration, parse_size, round_size


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_size, "32Gi", 32 * 2**30),
        (parse_size, "32 GiB", 32 * 2**30),
        (parse_size, "32gb", 32 * 10**9),
        (parse_size, "1.5Ki", 1536),
        (parse_size, "0", 0),
        (parse_duration, "1h30m", 5400),
        (parse_duration, "1.5H", 5400),
        (parse_duration, "2 days", 172800),
        (parse_duration, "250ms", 0.25),
        (parse_cpus, "0.5", 500),
        (parse_cpus, "250m", 250),
        (parse_cpus, 8, 8000),
    ],
)
def test_a_quantity_is_read_as_people_write_it(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "fault"),
    [
        (parse_size, "32 gigs", "is not a size"),
        (parse_size, "4096", "has no unit"),
        (parse_size, "-1Gi", "is not a size"),
        (parse_size, "9999Pi", "is too large"),
        (parse_duration, "30", "needs a unit"),
        (parse_duration, "3:00", "needs a unit"),
        (parse_duration, "1h30", "is not a length of time"),
        (parse_duration, "9999d", "is too long"),
        (parse_cpus, "0", "is not a number of CPUs"),
        (parse_cpus, "nan", "is not a number of CPUs"),
        (parse_array, "5-1", "counts backwards"),
        (parse_array, "1-10%0", "above 0 after the %"),
        (parse_array, "1-10:3,4", "names an index twice"),
        (parse_array, "0-1000000", "The most is 1,000,000"),
    ],
)
def test_a_bad_quantity_is_refused_with_its_fault(parse, text, fault):
    with pytest.raises(Refusal, match=fault):
        parse(text)


@given(st.integers(0, 2**60), st.integers(0, 10**11))
def test_sizes_and_durations_survive_being_written(size, milliseconds):
    assert parse_size(format_size(size)) == size
    assert parse_duration(format_duration(milliseconds / 1000)) == milliseconds / 1000


@given(st.integers(0, 2**60))
def test_a_rounded_capacity_can_be_asked_for(size):
    assert 0.9 * size <= parse_size(round_size(size)) <= size


@given(st.sampled_from([parse_size, parse_duration, parse_cpus, parse_array]), st.text("0123456789.,-:%mhGi \n\0é"))
def test_any_text_is_read_or_refused_on_one_line(parse, text):
    try:
        parse(text)
    except Refusal as refusal:
        assert str(refusal).isprintable()  # noqa: PT017


@given(st.lists(st.integers(0, 45)))
def test_an_index_set_loses_exactly_the_indices_taken_out(taken):
    indices, expected = parse_array("0-20:2,31,33-40,1-9:4").indices, [*range(0, 21, 2), 31, *range(33, 41), 1, 5, 9]
    for index in taken:
        indices, expected = indices.without(index), [other for other in expected if other != index]
    assert (list(indices), len(indices)) == (expected, len(expected))
    assert list(parse_array(str(indices)).indices if indices else IndexSet()) == expected
