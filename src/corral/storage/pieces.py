"""A large file that arrives in pieces, across cut connections and restarts.

Beside its bytes lies a note of how many are sure to be on the disk, and of their checksum. A piece is taken only if
it continues exactly those, so two senders, or two versions, never make one file.
"""

import fcntl
import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

from corral.model.errors import Conflict, NotFound, Refusal, StorageFailure, TooLarge
from corral.model.volumes import Item, Parts, Upload
from corral.storage.descent import explained, opened
from corral.storage.staging import staging
from corral.storage.volume_tree import VolumeTree, write_all


class Pieces:
    def __init__(self, tree: VolumeTree, user: str, key: str) -> None:
        self._tree = tree
        self._name = hashlib.sha256(json.dumps([user, key]).encode()).hexdigest()[:40]
        self._note = f"{self._name}.json"

    def begin(self, path: Parts, wanted: Upload, afresh: bool) -> Upload:
        """What has arrived stays, if it is of the same version."""
        self._tree.check_place(path)
        with self._held(os.O_CREAT) as (drafts, fd):
            upload = self._read(drafts, fd)
            if afresh or upload is None or (upload.size, upload.version) != (wanted.size, wanted.version):
                self._write(drafts, upload := wanted)
            os.ftruncate(fd, upload.received)
            try:
                self._tree.check_room(path, upload.size - upload.received)
            except StorageFailure as failure:  # nothing has failed yet: the file is too large for this disk
                if not upload.received:
                    self._forget(drafts)
                raise TooLarge(str(failure)) from None
            return upload

    def add(self, offset: int, crc32: int, data: bytes) -> Upload:
        """The answer shows whether it was taken."""
        with self._held() as (drafts, fd):
            upload = self._known(drafts, fd)
            if (offset, crc32) != (upload.received, upload.crc32):
                return upload
            if offset + len(data) > upload.size:
                raise Refusal(f"The piece goes past the {upload.size:,} bytes that the upload was begun with.")
            self._tree.check_room((), len(data))
            write_all(fd, data, offset)
            os.fdatasync(fd)
            self._write(drafts, upload := replace(upload, received=offset + len(data), crc32=zlib.crc32(data, crc32)))
            return upload

    def finish(self, item: Item, crc32: int) -> None:
        with self._held() as (drafts, fd):
            upload = self._known(drafts, fd)
            if (upload.received, upload.crc32) != (upload.size, crc32):
                raise Conflict(f"The upload has {upload.received:,} of {upload.size:,} bytes, or another checksum.")
            os.ftruncate(fd, upload.size)
            self._tree.land(drafts, self._name, fd, item)
            self._forget(drafts)

    def abandon(self) -> Upload:
        with self._held() as (drafts, fd):
            upload = self._known(drafts, fd)
            self._forget(drafts)
            return upload

    @contextmanager
    def _held(self, flags: int = 0) -> Iterator[tuple[int, int]]:
        with explained(self._tree.name), staging(self._tree.yard, self._tree.guarded) as drafts:
            try:
                with explained(self._tree.name), self._locked(drafts, flags) as fd:
                    yield drafts, fd
            except StorageFailure:  # a full disk gets its room back
                self._forget(drafts)
                raise

    @contextmanager
    def _locked(self, drafts: int, flags: int) -> Iterator[int]:
        try:
            with opened(self._name, os.O_RDWR | os.O_NOFOLLOW | flags, drafts) as fd:
                fcntl.flock(fd, fcntl.LOCK_EX)
                if not os.path.samestat(os.fstat(fd), os.stat(self._name, dir_fd=drafts)):
                    raise FileNotFoundError  # it was finished while this waited
                yield fd
        except FileNotFoundError:
            raise _unknown() from None

    def _known(self, drafts: int, fd: int) -> Upload:
        if (upload := self._read(drafts, fd)) is None:
            raise _unknown()
        return upload

    def _read(self, drafts: int, fd: int) -> Upload | None:
        with suppress(FileNotFoundError, ValueError, TypeError), opened(self._note, os.O_RDONLY, drafts) as note:
            if (upload := Upload(**json.loads(os.read(note, 65536)))).received <= os.fstat(fd).st_size:
                return upload
        return None

    def _write(self, drafts: int, upload: Upload) -> None:
        with opened(f"{self._note}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, drafts) as note:
            write_all(note, json.dumps(asdict(upload)).encode(), 0)
        os.rename(f"{self._note}.new", self._note, src_dir_fd=drafts, dst_dir_fd=drafts)

    def _forget(self, drafts: int) -> None:
        for name in (self._note, self._name):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=drafts)


def _unknown() -> NotFound:
    return NotFound("There is no such upload. It is finished, or was abandoned. Begin it again.")
