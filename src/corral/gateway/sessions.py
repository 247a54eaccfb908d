"""SSH channels as channels into the task: shells, commands and forwarded ports."""

import asyncio
import os
import re
from collections.abc import Coroutine
from contextlib import closing, suppress

import asyncssh
from asyncssh import SSHReader, SSHServerProcess, SSHWriter
from asyncssh.channel import SSHChannel
from asyncssh.scp import run_scp_server

from corral.gateway.guest import Guest
from corral.gateway.sftp import TaskFiles
from corral.model.access import Channel, Visit, Window
from corral.model.errors import Refusal

UNKNOWN_EXIT = 255  # as ssh's own failures
_SCP_SERVER = re.compile(r"scp( -[dprv])* -[ft] ")  # what `scp -O` asks for


async def run(guest: Guest, process: SSHServerProcess[bytes]) -> None:
    await _while_open(process.channel, _run(guest, process))


async def tunnel(channel: Channel, reader: SSHReader[bytes], writer: SSHWriter[bytes]) -> None:
    async def answer() -> None:
        await _pass_output(channel, writer, writer)
        writer.write_eof()

    async def both_ways() -> None:
        await asyncio.gather(answer(), _pass_input(reader, channel))

    with closing(channel), closing(writer):
        await _while_open(writer.channel, both_ways())


async def _run(guest: Guest, process: SSHServerProcess[bytes]) -> None:
    try:
        if process.subsystem:
            raise Refusal(f"The gateway has no subsystem {process.subsystem!r}.")
        if process.command and _SCP_SERVER.match(process.command) and not await _has_scp(guest):
            files = TaskFiles(process.channel, guest)
            with closing(files.shell):
                if serving := run_scp_server(files, process.command, process.stdin, process.stdout, process.stderr):
                    await serving
            return
        channel = await guest.visit(_visit(process))
    except Refusal as refusal:
        process.stderr.write(os.fsencode(f"{refusal}\r\n"))
        process.exit(UNKNOWN_EXIT)
        return
    with closing(channel):
        feeding = asyncio.create_task(_pass_input(process.stdin, channel))
        try:
            await _pass_output(channel, process.stdout, process.stderr)
            process.stdout.write_eof()
            code = await channel.wait()
        finally:
            feeding.cancel()
    process.exit(UNKNOWN_EXIT if code is None else code)


def _visit(process: SSHServerProcess[bytes]) -> Visit:
    given = process.channel.get_environment_bytes().items()
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in given}
    if process.term_type:
        env["TERM"] = process.term_type
    window = None if process.term_type is None else _window(*process.term_size[:2])
    return Visit(line=process.command, env=env, window=window)


def _window(columns: int, rows: int) -> Window:
    return Window(min(rows, 2**16 - 1) or 24, min(columns, 2**16 - 1) or 80)


async def _has_scp(guest: Guest) -> bool:
    with closing(await guest.visit(Visit(("sh", "-c", "command -v scp")))) as channel:
        while await channel.read():
            pass
        return await channel.wait() == 0


async def _pass_input(reader: SSHReader[bytes], channel: Channel) -> None:
    while True:
        try:
            if not (data := await reader.read(2**18)):
                channel.end_input()
                return
            await channel.write(data)
        except asyncssh.TerminalSizeChanged as size:
            channel.resize(_window(size.width, size.height))
        except (asyncssh.BreakReceived, asyncssh.SignalReceived):
            pass
        except (asyncssh.Error, OSError):
            return


async def _pass_output(channel: Channel, stdout: SSHWriter[bytes], stderr: SSHWriter[bytes]) -> None:
    while chunk := await channel.read():
        writer = stdout if chunk.stream == "stdout" else stderr
        writer.write(chunk.data)
        await writer.drain()


async def _while_open(ssh: SSHChannel[bytes], work: Coroutine[None, None, None]) -> None:
    """Do the work, unless the client closes the channel or the connection first."""
    working, closed = asyncio.create_task(work), asyncio.create_task(ssh.wait_closed())
    try:
        await asyncio.wait([working, closed], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            with suppress(asyncssh.Error, OSError):
                working.result()
    finally:
        working.cancel()
        closed.cancel()
