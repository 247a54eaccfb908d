import random

import pytest

from corral.backends.local.runtime.log_writer import LogWriter
from corral.model.job import JobId, TaskKey
from corral.storage import open_log
from corral.storage.logs import LogFiles
from corral.storage.open_log import OpenLog

KEY = TaskKey(JobId(7), 1, "main", 0)


@pytest.fixture
def log_of(tmp_path, monkeypatch):
    for name, value in {"BYTES": 64, "LINES": 12, "BLOCK": 50, "STEP": 200}.items():
        monkeypatch.setattr(open_log, name, value)

    def make(text):
        LogWriter((files := LogFiles(tmp_path)).path(KEY)).write(0, text.encode())
        return OpenLog(files, KEY)

    return make


def walk(log, backwards):
    """Its excerpts, which leave no gap, as texts."""
    at, texts = log.size * backwards, []
    while at != log.size * (not backwards):
        one = log.before(at) if backwards else log.after(at)
        assert one.start < one.end
        assert at == (one.end if backwards else one.start)
        at = one.start if backwards else one.end
        texts.append(b"".join(run.data for run in one.runs).decode())
    return texts[::-1] if backwards else texts


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("letters", ["aé語🙂", "aé語🙂" * 5 + "\n", "a\n\n\n", ["a"] * 9 + ["\r\n"]])
def test_excerpts_are_small_and_make_up_the_log_in_whole_characters(log_of, letters, backwards):
    texts = walk(log_of(text := "".join(random.Random(1).choices(letters, k=3000))), backwards)
    assert "".join(texts) == text
    assert all(len(one.encode()) <= 128 and one.count("\n") <= 24 for one in texts)


@pytest.mark.parametrize("backwards", [False, True])
def test_a_long_progress_bar_is_passed_in_strides_and_its_last_state_is_kept(log_of, backwards):
    texts = walk(log_of("before\n" + "".join(f"\r{n:4}" for n in range(1000)) + "\nafter\n"), backwards)
    assert "".join(texts).startswith("before\n")
    assert "".join(texts).endswith("\r 999\nafter\n")
    assert len(texts) < 35


def test_a_long_line_after_a_progress_bar_is_not_passed_over(log_of):
    assert "y" * 300 in "".join(walk(log_of("\r1" * 20 + "\r" + "y" * 300 + "\n"), backwards=False))


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("sought", "forms"), [("Loss (", ["loss (", "LOSS ("]), ("größe", ["GRÖßE", "größe"])])
@pytest.mark.parametrize("filler", [".", "\n", "\r."])
def test_a_search_finds_each_hit_once_and_an_excerpt_shows_it(log_of, sought, forms, filler, backwards):
    rng, text, wanted = random.Random(2), "", []
    for gap in [0, 900, *range(60)]:
        text += filler * gap
        wanted.append((len(text.encode()), len((text := text + rng.choice(forms)).encode())))
    log, found, pauses = log_of(text), [], 0
    at = log.size * backwards
    while at is not None:
        step = log.search(sought, at, backwards)
        found += [step.hit] if step.hit else []
        pauses += step.go_on_at is not None
        at = step.hit[0] + (not backwards) if step.hit else step.go_on_at
    assert found == sorted(wanted, reverse=backwards)
    assert pauses >= 4
    for hit in found:
        runs = log.around(hit).runs
        assert runs[0].offset <= hit[0] < hit[1] <= runs[-1].offset + len(runs[-1].data)
