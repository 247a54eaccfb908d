import os
from dataclasses import replace

from corral.model.cleaning import Litter, Tally
from corral.storage import marks, old_logs, sizes


def make(folder, *names):
    for name in names:
        (folder / name).mkdir(parents=True)
        (folder / name / "a.log").write_bytes(b"x" * 10_000)


def test_only_the_folders_of_ended_jobs_go_and_few_are_held_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(old_logs, "BATCH", 2)
    make(logs := tmp_path / "logs", "1", "2", "3", "4.going", "5", "007", "notes")
    make(tmp_path, "volume")
    (logs / "6").symlink_to(tmp_path / "volume")
    (logs / "1/link").symlink_to(tmp_path / "volume")
    make(logs / "5", "planted")
    batches = []

    def ended(numbers, before):
        batches.append(numbers)
        return set(numbers) - {2}

    foreseen, tally = Tally(Litter.LOGS, 0, dry_run=True), Tally(Litter.LOGS, 0)
    for one in (foreseen, tally):
        old_logs.clear(str(logs), 100.0, ended, lambda number: number == 3, one)
    assert replace(foreseen, dry_run=False) == tally
    assert sorted(os.listdir(logs)) == ["007", "2", "3", "5", "6", marks.NAME, "notes"]
    assert (tmp_path / "volume/a.log").exists()
    assert sorted(os.listdir(logs / "5")) == ["a.log", "planted"]
    assert (tally.count, tally.failures) == (2, 1)
    assert tally.remarks == [f'{logs}/5 stays: it holds the folder "planted", which Corral did not make.']
    assert max(map(len, batches)) == 2
    marks.advance(str(logs), 50.0)
    assert marks.read(str(logs)) == 100.0


def test_a_folder_is_measured_without_what_its_links_lead_to(tmp_path):
    make(tmp_path, "top/small", "top/big/inner", "top/apart", "outside")
    (tmp_path / "top/big/more").write_bytes(b"x" * 100_000)
    (tmp_path / "top/small/link").symlink_to(tmp_path / "outside")
    size = sizes.size_of(str(tmp_path / "top"), 60, without=[str(tmp_path / "top/apart")])
    assert ([name for _, name in size.largest], size.files, size.is_whole) == (["big", "small"], 7, True)
    assert 120_000 <= size.total == sum(part for part, _ in size.largest) < 150_000


def test_when_its_time_runs_out_a_measure_has_the_running_jobs_and_says_that_it_is_short(tmp_path, monkeypatch):
    make(tmp_path, *map(str, range(50)))
    monkeypatch.setattr(sizes, "time", type("Clock", (), {"monotonic": iter(range(1000)).__next__}))
    size = sizes.size_of(str(tmp_path), 2, first=["37"])
    assert ([name for _, name in size.largest], size.is_whole) == (["37"], False)
