"""Where files wait until they are whole: a folder of the server's alone, on the volume's file system.

It is there only while it is needed, since in a folder that an admin has named, jobs would stumble over it.
"""

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from corral.storage import acting
from corral.storage.descent import FOLDER, STAGING, opened

ABANDONED = 3 * 24 * 3600.0  # after so long without a new piece


@dataclass(slots=True)
class _Use:
    count: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


_uses: dict[tuple[int, int], _Use] = {}  # by the device and inode of the folder above


@contextmanager
def staging(parent: int, guarded: bool = True) -> Iterator[int]:
    """A thread that acts for an account gets a folder within, which it can write to and no job can reach.

    In a claim it cannot be `guarded`: the file system may take root for nobody, and a pod's fsGroup widens all modes.
    """
    identity = acting.current()
    with acting.acting_as(None), _servers(parent, guarded) as folder, ExitStack() as stack:
        if identity:
            with suppress(FileExistsError):
                os.mkdir(str(identity.uid), 0o700, dir_fd=folder)
            own = stack.enter_context(opened(str(identity.uid), FOLDER, folder))
            os.fchown(own, identity.uid, identity.gid)
        with acting.acting_as(identity):
            yield own if identity else folder


@contextmanager
def _servers(parent: int, guarded: bool) -> Iterator[int]:
    above = os.fstat(parent)
    use = _uses.setdefault((above.st_dev, above.st_ino), _Use())
    with use.lock:
        with suppress(FileExistsError):
            os.mkdir(STAGING, 0o700, dir_fd=parent)
        use.count += 1
    try:
        with opened(STAGING, FOLDER, parent) as folder:
            facts = os.fstat(folder)
            if guarded and os.geteuid() == 0 and (facts.st_uid or facts.st_mode & 0o077):
                raise OSError(errno.EPERM, f"its folder {STAGING} is not the server's alone")
            yield folder
    finally:
        with use.lock, suppress(OSError):
            use.count -= 1
            if not use.count:
                with opened(STAGING, FOLDER, parent) as folder:
                    for name in filter(str.isdigit, os.listdir(folder)):
                        with suppress(OSError):
                            os.rmdir(name, dir_fd=folder)
                os.rmdir(STAGING, dir_fd=parent)


def sweep(parent: int, guarded: bool = True) -> None:
    if not os.access(STAGING, os.F_OK, dir_fd=parent):
        return
    with staging(parent, guarded) as folder:
        for _, _, names, inner in os.fwalk(dir_fd=folder):
            for name in names:
                with suppress(OSError):
                    if os.stat(name, dir_fd=inner, follow_symlinks=False).st_mtime < time.time() - ABANDONED:
                        os.unlink(name, dir_fd=inner)
