from datetime import datetime

import pytest

from corral.model.errors import Refusal
from corral.portal.periods import find_zone, read_period


def test_a_day_runs_from_midnight_to_midnight_in_the_readers_zone():
    since, until = read_period("2026-03-29", "2026-03-29", find_zone("Europe/Paris")).span
    assert (since, until - since) == (datetime.fromisoformat("2026-03-28T23:00Z").timestamp(), 23 * 3600)


@pytest.mark.parametrize("name", ["", "Europe", "Mars/Olympus", "zone.tab", "leapseconds", "a\0"])
def test_what_is_no_zone_is_not_found(name):
    assert find_zone(name) is None


@pytest.mark.parametrize("day", ["soon", "2026-02-30", "0001-01-01", "9999-12-31"])
def test_what_is_no_day_is_refused(day):
    with pytest.raises(Refusal, match="Write it like 2026-01-31"):
        read_period("", day, None)
