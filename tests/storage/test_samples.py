import os
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

from corral.model.job import JobId, TaskKey
from corral.model.use import Gauge, Sample, Use, merged
from corral.storage import samples
from corral.storage.logs import SAMPLES, LogFiles

KEY, START = TaskKey(JobId(1), 1, "main", 0), 1_800_000_000


@pytest.fixture
def files(tmp_path):
    made = samples.SampleFiles(logs := LogFiles(tmp_path))
    made.logs, made.path = logs, Path(logs.path(KEY) + SAMPLES)
    return made


def add(files, minutes, cpus=1):
    for minute in minutes:
        files.add(KEY, Sample.of(START + 60 * minute, START + 60 * minute + 60, Use(cpus, 5)))


def ends(files):
    return [(one.end - START) / 60 for one in files.read(KEY)]


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_long_run_stays_small_and_keeps_its_peak_its_mean_its_gap_and_its_latest_detail(files):
    add(files, range(100))
    add(files, [100], cpus=5001)
    add(files, [*range(101, 2000), *range(3000, 6000)])
    whole = merged(found := files.read(KEY))
    assert files.path.stat().st_size <= 52 * 1024
    assert (whole.peaks[Gauge.CPUS], whole.means[Gauge.CPUS]) == (5001, pytest.approx(2))
    assert sum(one.end - one.begin for one in found) == 5000 * 60
    assert ends(files)[-200:] == list(range(5801, 6001))


@pytest.mark.parametrize("damage", [b"torn", bytes(200), b"\xff" * 200, b"\x7f" * 200])
def test_a_damaged_end_costs_no_other_sample(files, damage):
    add(files, [0, 1])
    files.path.write_bytes(files.path.read_bytes() + damage)
    assert ends(files) == [1, 2]
    add(files, [2])
    assert ends(files) == [1, 2, 3]


@pytest.mark.parametrize("count", [3, samples.MOST])
def test_a_full_disk_leaves_a_gap_and_loses_nothing(files, count):
    add(files, range(count))
    with room_for(100), pytest.raises(OSError, match="too large"):
        add(files, [count])
    assert (len(ends(files)), os.listdir(files.path.parent)) == (count, [files.path.name])
    add(files, [count + 1])
    assert ends(files)[-2:] == [count, count + 2]


def test_samples_go_with_the_log(files):
    add(files, [0])
    files.logs.remove(KEY)
    assert (files.read(KEY), os.listdir(files.path.parent)) == ([], [])
