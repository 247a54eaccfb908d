"""The file of a backup, which is the same for every database. It is written and read as a stream.

It is lines of JSON in gzip: a `Label`, then for each table a heading and an array for each row, and last the SHA-256 of
all the lines before. Every release must go on reading every earlier format.
"""

import gzip
import hashlib
import json
import os
import secrets
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import TypeAdapter

from corral.model.errors import Refusal

FORMAT = 1
_BEGINNING = b'{"corral_backup":'
_LONGEST_LINE = 2**28  # far beyond any row
_PIECE = 2**20  # bytes of rows that are in memory together
_dumps = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True, slots=True)
class Standing:
    """Which site a database holds, and how far it has come."""

    schema: str
    installation: str
    epoch: int
    last_job: int
    last_serial: int


@dataclass(frozen=True, slots=True)
class Label:
    standing: Standing
    made_at: float
    release: str
    files: Mapping[str, str] = field(default_factory=dict, repr=False)  # by name, in Latin-1, which fits any bytes
    home: str = ""  # the folder in which it was made, if it says


@dataclass(frozen=True, slots=True)
class Rows:
    """Some of a table's rows."""

    table: str
    columns: Sequence[str]
    values: Sequence[Sequence[Any]]


def write(file: BinaryIO, label: Label, pieces: Iterable[Rows]) -> None:
    digest, table = hashlib.sha256(), None
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:

        def put(lines: Iterable[object]) -> None:
            digest.update(data := "".join(_dumps(line) + "\n" for line in lines).encode())
            packed.write(data)

        put([{"corral_backup": FORMAT} | asdict(label)])
        for rows in pieces:
            if rows.table != table:
                put([{"table": (table := rows.table), "columns": rows.columns}])
            put(rows.values)
        put([{"sha256": digest.hexdigest()}])


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A private file that takes the name only once it is whole and on the disk."""
    folder, draft = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY), f".corral-{secrets.token_hex(8)}.part"
    try:
        try:  # a file without a name leaves nothing behind when its writer is killed
            fd, named = os.open(path.parent, os.O_WRONLY | os.O_TMPFILE, 0o600), False
        except OSError:
            fd, named = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), True
        with open(fd, "wb") as file:
            yield file
            file.flush()
            os.fsync(fd)
            if not named:
                os.link(f"/proc/self/fd/{fd}", draft, dst_dir_fd=folder)
        os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        os.fsync(folder)
    finally:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        os.close(folder)


def is_backup(path: Path) -> bool:
    """By its beginning alone."""
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as packed:
        return packed.read(len(_BEGINNING)) == _BEGINNING
    return False


class Archive:
    """A backup that has been read to its end, and found whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            if not path.is_file():
                path.stat()
                raise Refusal(f"{path} is not a file. Name one that `corral server backup` has made.")
            if not is_backup(path):
                raise Refusal(f"{path} is not a backup of Corral. Name one that `corral server backup` has made.")
            lines = self._lines()
            head = json.loads(next(lines))
            if (version := head.pop("corral_backup")) != FORMAT:
                raise Refusal(f"{path}: a newer Corral made this backup (format {int(version)}). Upgrade Corral.")
            self.label = TypeAdapter(Label).validate_python(head)
            for _ in lines:
                pass

    def rows(self) -> Iterator[Rows]:
        with self._reading():
            next(lines := self._lines())
            heading: dict[str, Any] = {}
            values, size = list[list[Any]](), 0
            for line in lines:
                if values and (size > _PIECE or line.startswith(b"{")):
                    yield Rows(heading["table"], heading["columns"], values)
                    values, size = [], 0
                if line.startswith(b"{"):
                    heading = json.loads(line)
                    continue
                values.append(row := json.loads(line))
                size += len(line)
                if len(row) != len(heading["columns"]):
                    raise ValueError
            if values:
                yield Rows(heading["table"], heading["columns"], values)

    def _lines(self) -> Iterator[bytes]:
        digest = hashlib.sha256()
        with gzip.open(self.path) as packed:
            while not (line := packed.readline(_LONGEST_LINE)).startswith(b'{"sha256":'):
                if not line.endswith(b"\n"):
                    raise EOFError
                digest.update(line)
                yield line
            if json.loads(line)["sha256"] != digest.hexdigest() or packed.read(1):
                raise ValueError

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Refusal:
            raise
        except EOFError:
            raise Refusal(f"{self.path} is cut short. Copy it again, or use another backup.") from None
        except (gzip.BadGzipFile, zlib.error, ValueError, KeyError, TypeError, RecursionError):
            raise Refusal(f"{self.path} is damaged. Copy it again, or use another backup.") from None
        except OSError as error:
            raise Refusal(f"{self.path}: {error.strerror}.") from None
