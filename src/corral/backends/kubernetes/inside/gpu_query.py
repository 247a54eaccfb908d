"""Asks nvidia-smi inside a container what its GPUs do. NVIDIA's runtime puts it into each one that has a GPU."""

import asyncio
import re
from contextlib import closing
from typing import NamedTuple

from corral.backends.kubernetes.inside import sockets
from corral.backends.kubernetes.inside.sockets import ERRORS, OUTPUT, STATUS, V4, V5, Socket
from corral.backends.kubernetes.link.connection import PODS, Connection, Rejected, Unreachable
from corral.backends.kubernetes.link.failures import Lost
from corral.model.errors import quoted
from corral.model.quantities import MIB

PROGRAMS = ("nvidia-smi", "/usr/local/nvidia/bin/nvidia-smi")  # GKE mounts it there, which PATH may lack
QUERY = ("--query-gpu=utilization.gpu,memory.used,memory.total", "--format=csv,noheader,nounits")
CORRUPT_INFOROM = 14  # an exit code that only warns: the GPU works, and its row is there
LONGEST = 2**14  # bytes of an answer
_ROW = re.compile(r"(100|\d\d?|\[[^,]*\]), (\d{1,8}|\[[^,]*\]), (\d{1,8}|\[[^,]*\])", re.ASCII)


class Row(NamedTuple):
    """Of one GPU. None is what it does not tell, as with MIG."""

    percent: int | None
    used: int | None  # bytes
    capacity: int | None


class NoFigures(Exception):
    """Its text is a phrase about the pod."""


class NoRight(NoFigures):
    pass


class NoCluster(NoFigures):
    """The API server is out of reach, which says nothing of the pod."""


async def ask(connection: Connection, pod: str, container: str) -> list[Row]:
    """It waits for as long as the program runs, since that could not be ended from here."""
    for program in PROGRAMS:
        status, output, errors = await _run(connection, pod, container, program)
        if status in (0, CORRUPT_INFOROM):
            return read_rows(output)
        words = f"{status if isinstance(status, str) else ''} {output} {errors}".strip()
        if not sockets.MISSING.search(words):
            raise NoFigures(f"nvidia-smi has failed: {quoted(words) if words else f'exit code {status}'}")
    raise NoFigures("it has no nvidia-smi")


def read_rows(text: str) -> list[Row]:
    """The image is the user's, so this may be any text. A real one can add warnings to its rows."""
    rows = []
    for found in filter(None, (_ROW.fullmatch(line.strip()) for line in text.splitlines())):
        percent, used, capacity = (int(cell) if cell.isdecimal() else None for cell in found.groups())
        rows.append(Row(percent, used and used * MIB, capacity and capacity * MIB))
    return rows


async def _run(connection: Connection, pod: str, container: str, program: str) -> tuple[int | str, str, str]:
    """With no shell, which an image may lack."""
    query = [("container", container), ("stdout", "true"), ("stderr", "true")]
    query += (("command", word) for word in (program, *QUERY))
    try:
        async with asyncio.timeout(sockets.PATIENCE):
            socket = Socket(await connection.side_socket(f"{connection.path(PODS, pod)}/exec", query, (V5, V4)))
    except Lost as error:
        raise NoCluster(str(error)) from None
    except (Rejected, Unreachable, TimeoutError) as error:
        kind = NoRight if isinstance(error, Rejected) and error.status == 403 else NoFigures
        raise kind(f"there is no way in: {quoted(str(error) or 'its node does not answer')}") from None
    said = {OUTPUT: b"", ERRORS: b""}
    with closing(socket):
        while message := await socket.receive():
            stream, data = message
            if stream == STATUS:
                output, errors = (one.decode(errors="replace") for one in said.values())
                return sockets.read_status(data), output, errors
            if stream in said:
                said[stream] += data
                if len(said[stream]) > LONGEST:
                    raise NoFigures(f"its nvidia-smi prints over {LONGEST:,} bytes")
    raise NoFigures("the connection broke")
