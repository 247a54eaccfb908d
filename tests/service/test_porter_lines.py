"""The line to a porter, whose pod is here a process in a folder."""

import asyncio
import sys
from asyncio.subprocess import PIPE

import pytest

from corral.model.access import Chunk
from corral.model.errors import NotFound, Refusal
from corral.model.volumes import ClusterClaim, Entry, Item
from corral.service import porter_lines
from corral.service.porter_lines import Lines
from corral.storage.errands import Errands
from corral.storage.parcels import HEAD, pack
from corral.storage.porter import DONE, READY, Sender

CLAIM, SENDER = ClusterClaim("data"), Sender("data", "ada", False)


class Process:
    def __init__(self, process):
        self.process, self.closed = process, asyncio.Event()

    async def read(self):
        for stream in ("stdout", "stderr"):
            if data := await getattr(self.process, stream).read(65536):
                return Chunk(stream, data)
        return None

    async def write(self, data):
        self.process.stdin.write(data)

    def close(self):
        self.process.stdin.close()
        self.closed.set()


class Keeper:
    def __init__(self, folder, program):
        self.folder, self.program, self.started = folder, program, []

    async def run_python(self, claim, program):
        command = (sys.executable, "-I", "-S", "-c", self.program or program)  # which can import no installed package
        process = await asyncio.create_subprocess_exec(*command, cwd=self.folder, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        self.started.append(Process(process))
        return self.started[-1]


def with_line(folder, act, program=None):
    async def run():
        lines = Lines(keeper := Keeper(folder, program))
        try:
            return await asyncio.wait_for(act(lambda *call: lines.do(CLAIM, SENDER, *call), keeper.started), 60)
        finally:
            for one in keeper.started:
                one.close()
                await one.process.wait()

    return asyncio.run(run())


def test_errands_at_once_share_one_porter_and_one_that_is_given_up_harms_no_other(tmp_path):
    async def act(do, started):
        contents = [bytes([n]) * 300_000 for n in range(9)]
        puts = [asyncio.create_task(do(Errands.put, [Item((str(n),), content=contents[n])])) for n in range(9)]
        await puts[0]
        puts.pop().cancel()
        await asyncio.gather(*puts)
        found = await do(Errands.read_many, [(str(n),) for n in range(8)] + [("none",)])
        assert [one and one[1] for one in found] == [*contents[:8], None]
        with pytest.raises(NotFound, match='There is no "data:none"'):
            await do(Errands.stat, ("none",), False)
        assert len(started) == 1

    with_line(tmp_path, act)


def test_an_idle_line_is_closed_and_the_next_errand_opens_another(tmp_path, monkeypatch):
    async def act(do, started):
        await do(Errands.stat, (), False)
        monkeypatch.setattr(porter_lines, "IDLE", 0.01)
        (tmp_path / "lost+found").mkdir()
        assert not await do(Errands.holds_files)
        await started[0].closed.wait()
        monkeypatch.undo()
        (tmp_path / "more").touch()
        assert await do(Errands.holds_files)
        assert len(started) == 2

    with_line(tmp_path, act)


def entry(path="a", size=1, version="1"):
    return pack(1, [DONE, Entry(path, "file", size, 0o644, 0, version)])


@pytest.mark.parametrize(
    "answer",
    [
        entry(path="../a"),
        entry(size="1"),
        entry(version="1\r\nSet-Cookie: a"),
        pack(1, [DONE]),
        pack(7, [DONE, None]),
        HEAD.pack(1, 2**31, 0),
        HEAD.pack(1, 1, 0) + b"\x80",
    ],
    ids=["path", "type", "version", "shape", "number", "length", "text"],
)
def test_what_is_no_answer_is_refused(tmp_path, answer):
    script = f"import os, sys; i = sys.stdin.buffer; i.readline(); os.write(1, {pack(READY, None)}); i.read(1); "
    with pytest.raises(Refusal, match="has sent what is no answer"):
        with_line(tmp_path, lambda do, _: do(Errands.stat, ("a",), False), script + f"os.write(1, {answer}); i.read()")


def test_a_porter_that_cannot_begin_is_quoted(tmp_path):
    with pytest.raises(Refusal, match="has ended: too old"):
        with_line(tmp_path, lambda do, _: do(Errands.holds_files), "input(); raise SystemExit('too old')")
