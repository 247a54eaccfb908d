"""Against a model of the kubelet's reader, which can be cut at any byte. test_inside.py has the real way."""

import asyncio
import errno
import os
import pwd
import random
import tempfile
from contextlib import asynccontextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from corral.backends.kubernetes.link.connection import Rejected, Unreachable
from corral.backends.kubernetes.output import journal, readings, scribe, sieves
from corral.backends.kubernetes.output.transcripts import Outlet, Transcript
from corral.backends.kubernetes.wrapper import Kept
from corral.model.job import JobId, TaskKey
from corral.storage.logs import LogFiles

MARK, KEY = "corral-0123456789abcdef01234567", TaskKey(JobId(7), 1, "main", 0)
WORD, SECOND, START = f"{MARK} kept 3 1000\n".encode(), 10**9, 1_800_000_000 * 10**9
SEEDS = int(os.environ.get("TRANSCRIPT_SEEDS", "20"))


class Kubelet:
    """It stands in for the connection. `files` has each container's entries: a time, and a line or a part of one."""

    fault = None

    def __init__(self, chance=None, **files):
        self.files, self.chance, self.cuts, self.failure, self.readings = files, chance or random.Random(0), 0, None, 0
        self.complaint, self.is_up = b"", asyncio.Event()
        self.is_up.set()

    def path(self, kind, name):
        return name

    async def call(self, method, path):
        await self.is_up.wait()

    @asynccontextmanager
    async def stream(self, path, query):
        self.readings += 1
        if self.failure:
            raise self.failure
        since = datetime.fromisoformat(query["sinceTime"]).timestamp() * SECOND if "sinceTime" in query else 0
        text, begins = b"", True
        for at, part in self.files[query["container"]]:
            zone = timezone(timedelta(hours=at // SECOND % 2))
            stamp = datetime.fromtimestamp(at // SECOND, zone).isoformat().replace("+00:00", "Z")
            text += (f"{stamp[:19]}.{at % SECOND:09}{stamp[19:]} ".encode() * begins + part) * (at >= since)
            begins = part.endswith(b"\n")
        yield self._pieces(text + self.complaint, query["follow"] == "true")

    async def _pieces(self, text, following):
        if is_cut := self.chance.random() < self.cuts:
            text = text[: self.chance.randint(0, len(text))]
        while text:
            size = self.chance.choice((1, 7, 40, 300, 5000, 5000))
            yield text[:size]
            text = text[size:]
        if is_cut and not (following and self.chance.random() < 0.5):
            raise Unreachable("the connection broke")


class Bench:
    def __init__(self, folder):
        self.folder, self.logs, self.words = folder, LogFiles(folder), []

    def open(self, kubelet, *containers, outlet=None):
        paths = self.logs.path(KEY), str(self.folder / "state")
        transcript = Transcript(kubelet, *paths, MARK, outlet or Outlet(), self.words.append)
        for name in containers:
            transcript.follow("pod", name, name != "main")
        return transcript

    def text(self, stream=None):
        return b"".join(run.data for run in self.logs.read(KEY, 0) if stream in (None, run.stream))


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(readings, "FIRST_PAUSE", 0)
    monkeypatch.setattr(scribe, "RETRY_DISK", 0.001)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def stamped(*lines, start=START):
    return [(start + number * SECOND, line) for number, line in enumerate(lines)]


async def comes(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0)


def printed(chance):
    """Entries, and what the log must have of them."""
    entries, wanted, at = [], b"", START
    odd = (b"", b"same", b"10%\r20%\r", b"corral-01", b"2027-01-15T08:00:00.000000000Z x", MARK.encode() + b"' no word")
    for _ in range(chance.randint(0, 40)):
        line = chance.choice((*odd, chance.randbytes(chance.randint(1, 300)).replace(b"\n", b""))) + b"\n"
        is_word = chance.random() < 0.1
        wanted += b"" if is_word else line
        for one in [b"\n", WORD] if is_word else [line]:
            at += chance.choice((0, 0, 1, -1000, -SECOND // 5, SECOND // 3, 30 * SECOND))
            for start in range(0, len(one), 100):
                entries.append((at + start * SECOND // 20, one[start : start + 100]))
            at = entries[-1][0]
    last = chance.choice((b"", b"no newline", b"corral-0"))
    return entries + [(at, last)] * bool(last), wanted + last


class Killed(Exception):
    pass


@pytest.mark.parametrize("first", range(0, SEEDS, 20))
def test_no_byte_is_lost_or_doubled_by_cuts_and_kills(tmp_path, monkeypatch, first):
    write = journal._write

    async def trial(seed):
        chance, bench, dead = random.Random(seed), Bench(tmp_path / str(seed)), False
        entries, wanted = printed(chance)
        kubelet = Kubelet(chance, setup=stamped(b"ready\n"), main=[])

        def mortal(path, data, append):
            nonlocal dead
            if not dead and chance.random() >= risk:
                return write(path, data, append)
            if not dead and path.endswith(".log"):
                write(path, data[: chance.randint(0, len(data))], append)
            dead = True
            raise Killed

        monkeypatch.setattr(journal, "_write", mortal)
        for shown in [*sorted(chance.randint(0, len(entries)) for _ in range(5)), len(entries)]:
            kubelet.files["main"], kubelet.cuts, risk, dead = entries[:shown], 0.5, 0.05, False
            transcript = bench.open(kubelet, "setup", "main")
            for _ in range(chance.randint(1, 300)):
                await asyncio.sleep(0)
            transcript.close()
            await asyncio.gather(transcript._work, return_exceptions=True)
        kubelet.cuts, risk, dead = 0, 0, False
        bench.words.clear()
        await bench.open(kubelet, "setup", "main").finish(gone=False)
        assert bench.text("stdout") == b"ready\n" + wanted, seed
        assert bench.text("stderr") == b"corral: init container setup\n", seed
        assert set(bench.words) == {Kept(3, 1000) for _, part in entries if part == WORD}, seed

    for seed in range(first, first + 20):
        asyncio.run(trial(seed))


@pytest.mark.parametrize(("kept", "is_told"), [(1, False), (3, True)])
def test_a_rotation_is_told_if_it_has_taken_the_place_reached(bench, kept, is_told):
    async def main():
        entries = stamped(b"a\n", b"b\n", b"c\n", b"d\n")
        kubelet = Kubelet(main=entries[:2])
        transcript = bench.open(kubelet, "main")
        await comes(lambda: bench.text() == b"a\nb\n")
        kubelet.files["main"] = entries[kept:]
        await transcript.finish(gone=False)

    asyncio.run(main())
    assert bench.text("stdout") == (b"a\nb\nd\n" if is_told else b"a\nb\nc\nd\n")
    assert bench.text("stderr").count(b"Output may be missing here") == is_told


def test_a_word_may_follow_an_unfinished_line():
    assert sieves.sift(b"50%" + WORD + b"next\n", MARK.encode(), False) == (b"50%next\n", [b" kept 3 1000"], b"")


def test_a_kubelets_complaint_is_no_output(bench):
    async def main():
        kubelet = Kubelet(main=stamped(b"a\n"))
        kubelet.complaint = b"failed to create fsnotify watcher: too many open files"
        transcript = bench.open(kubelet, "main")
        await comes(lambda: kubelet.readings > 3)
        kubelet.files["main"], kubelet.complaint = stamped(b"a\n", b"b\n"), b""
        await transcript.finish(gone=False)

    asyncio.run(main())
    assert bench.text() == b"a\nb\n"


@pytest.mark.parametrize("failure", [Unreachable("no route to host"), Rejected(404, "NotFound", "no route to host")])
def test_one_line_says_that_no_kubelet_answers(bench, failure):
    async def main():
        kubelet = Kubelet()
        kubelet.failure = failure
        for _ in range(2):
            await bench.open(kubelet, "setup", "main").finish(gone=False)

    asyncio.run(main())
    assert bench.text().splitlines()[1:] == [b"corral: the output could not be fetched: no route to host"]


def test_the_end_waits_for_the_api_server_and_for_the_disk(bench, monkeypatch):
    refused = []

    def full(path, data, append):
        refused.append(path)
        raise OSError(errno.ENOSPC, "No space left on device")

    async def main():
        kubelet = Kubelet(main=stamped(b"a\n", b"b\n"))
        kubelet.failure, kubelet.fault = Unreachable("connection refused"), "connection refused"
        kubelet.is_up.clear()
        finishing = asyncio.create_task(bench.open(kubelet, "main").finish(gone=False))
        await comes(lambda: kubelet.readings)
        with monkeypatch.context() as patch:
            patch.setattr(journal, "_write", full)
            kubelet.failure = None
            kubelet.is_up.set()
            await comes(lambda: len(refused) > 5)
            assert not finishing.done()
        await finishing

    asyncio.run(main())
    assert bench.text() == b"a\nb\n"


def test_an_attachment_and_the_log_bring_each_line_once():
    ahead = sieves.advanced(sieves.advanced(sieves.LEVEL, b"one\r\ntw"), b"o\r\n$ ")
    ahead, fresh = sieves.caught_up(ahead, b"one\ntwo\n$")
    assert (fresh, sieves.caught_up(ahead, b" ls\nfile\n")) == (b"", (sieves.LEVEL, b"ls\nfile\n"))
    assert sieves.without_overlap(b"one\ntwo\nthree\n", b"wo\r\nthree\r\nfour\r\n$ ") == b"four\r\n$ "
    assert sieves.without_overlap(b"one\n", b"two\n") == b"two\n"


def copy_out(bench, outlet):
    async def main():
        kubelet = Kubelet(main=stamped(b"a\n"))
        transcript = bench.open(kubelet, "main", outlet=outlet)
        await comes(lambda: transcript.scribe.progress.copied == bench.logs.size(KEY) > 0)
        transcript.close()
        kubelet.files["main"] = stamped(b"a\n", b"b\n")
        transcript = bench.open(kubelet, "main", outlet=outlet)
        transcript.say("corral: note\n")
        await transcript.finish(gone=False)

    asyncio.run(main())


def test_copies_go_on_after_a_restart(bench, tmp_path):
    (tmp_path / "-out").write_text("old\n")
    copy_out(bench, Outlet("-out", "new/", appends_output=False, folder=str(tmp_path), name="7", umask=0o027))
    assert (tmp_path / "-out").read_text() == "a\nb\n"
    assert (tmp_path / "new/7.err").read_text() == "corral: note\n"
    assert (tmp_path / "new/7.err").stat().st_mode & 0o777 == 0o640


def test_the_last_line_is_copied_and_no_note_is_left(bench, tmp_path):
    async def main():
        transcript = bench.open(Kubelet(), outlet=Outlet("out", folder=str(tmp_path)))
        transcript.say("corral: its image cannot be pulled\n")
        transcript.remove()
        await transcript.scribe.settle()

    asyncio.run(main())
    assert (tmp_path / "out").read_text() == "corral: its image cannot be pulled\n"
    assert not (tmp_path / "state").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
def test_copies_are_written_with_the_owners_rights(bench):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        Path(folder, "roots").write_text("mine\n")
        copy_out(bench, Outlet("out", "roots", folder=folder, account="nobody"))
        assert Path(folder, "out").stat().st_uid == pwd.getpwnam("nobody").pw_uid
        assert Path(folder, "roots").read_text() == "mine\n"
    assert b'"roots" cannot be written (Permission denied)' in bench.text("stderr")
