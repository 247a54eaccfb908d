import random

import pytest

from corral.backends.local.runtime.log_writer import LogWriter
from corral.model.job import JobId, TaskKey
from corral.storage import logs
from corral.storage.logs import LogFiles

KEY = TaskKey(JobId(7), 1, "main", 0)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(logs, "PIECE", 64)
    monkeypatch.setattr(logs, "_MAX_RUNS", 4)


@pytest.mark.parametrize("seed", range(20))
def test_every_byte_comes_back_on_its_stream_from_any_offset(tmp_path, seed):
    rng, files, written = random.Random(seed), LogFiles(tmp_path), []
    writer = LogWriter(files.path(KEY))
    for _ in range(60):
        stream, data = rng.randrange(2), rng.randbytes(rng.choice([1, 2, 3, 100]))
        writer.write(stream, data)
        written += [(("stdout", "stderr")[stream], byte) for byte in data]
    offset = start = rng.choice([0, rng.randrange(len(written))])
    read = []
    while runs := files.read(KEY, offset):
        assert sum(len(run.data) for run in runs) <= logs.PIECE
        read += [(run.stream, byte) for run in runs for byte in run.data]
        offset = runs[-1].offset + len(runs[-1].data)
    assert read == written[start:]


@pytest.mark.parametrize("lines", [0, 1, 2, 30, 100, 500])
@pytest.mark.parametrize("ending", [b"", b"no newline"])
def test_a_tail_is_the_last_lines(tmp_path, lines, ending):
    files, text = LogFiles(tmp_path), b"".join(b"x" * (n % 7) + b"\n" for n in range(100)) + ending
    LogWriter(files.path(KEY)).write(0, text)
    expected = text.splitlines(keepends=True)[-lines:] if lines else []
    assert text[files.start_of_tail(KEY, lines) :] == b"".join(expected)


def test_a_task_that_printed_nothing_has_an_empty_log(tmp_path):
    files = LogFiles(tmp_path)
    assert (files.size(KEY), files.read(KEY, 0), files.start_of_tail(KEY, 5)) == (0, [], 0)
