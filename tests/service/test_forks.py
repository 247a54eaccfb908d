import asyncio
import os
import select

import pytest

from corral.service.forks import in_fork


def test_the_loop_goes_on_while_a_copy_works_on_its_own_snapshot(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    state = ["before"]

    async def main():
        answer = asyncio.create_task(in_fork(lambda: (fifo.read_text(), state.pop())))
        await asyncio.sleep(0)
        state[0] = "after"
        fifo.write_text("the loop ran")
        return await answer

    assert (asyncio.run(main()), state) == (("the loop ran", "before"), ["after"])


def test_a_copy_holds_none_of_the_servers_descriptors():
    reading, writing = os.pipe()
    os.dup2(writing, 200)
    assert asyncio.run(in_fork(lambda: os.path.exists("/proc/self/fd/200"))) is False
    for fd in (writing, 200):
        os.close(fd)
    assert select.select([reading], [], [], 0)[0]
    os.close(reading)


def test_a_copy_that_fails_is_an_error_and_no_answer():
    with pytest.raises(ChildProcessError):
        asyncio.run(in_fork(lambda: 1 / 0))
