"""Removing the log folders of jobs that are long over, a batch at a time."""

import errno
import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import islice

from corral.model.cleaning import Tally
from corral.model.errors import Refusal, quoted
from corral.storage import marks
from corral.storage.descent import FOLDER, opened

BATCH = 500
_GOING = ".going"  # a folder gets this ending first, so that nobody reads half of a job's logs
_NAME = re.compile(rf"([1-9]\d{{0,17}})(\{_GOING})?", re.ASCII)


def clear(
    folder: str,
    until: float,
    ended: Callable[[Sequence[int], float], Collection[int]],
    is_read: Callable[[int], bool],
    tally: Tally,
) -> None:
    """`ended` picks the jobs that ended before a time. A reader who is halfway through a log gets the rest."""
    with suppress(FileNotFoundError), opened(folder, os.O_RDONLY | os.O_DIRECTORY) as top, os.scandir(top) as listing:
        names = (match for one in listing if (match := _NAME.fullmatch(one.name)) and one.is_dir(follow_symlinks=False))
        is_marked = tally.dry_run
        while batch := list(islice(names, BATCH)):
            tally.go_on()
            numbers = ended([int(name[1]) for name in batch], until)
            for name in (name for name in batch if int(name[1]) in numbers and not is_read(int(name[1]))):
                is_marked = is_marked or marks.advance(folder, until)
                try:
                    tally.add(_remove(top, name[0], tally))
                except FileNotFoundError:  # the listing has met it under both its names
                    continue
                except (OSError, Refusal) as error:
                    tally.fail(f"{folder}/{name[0]}", error)
                is_marked = is_marked or marks.advance(folder, until)  # there may be room for it only now


def _remove(top: int, name: str, tally: Tally) -> int:
    """Returns the bytes that it took. A job's folder holds only files, so one with more is left whole."""
    with opened(name, FOLDER, top) as folder, os.scandir(folder) as listing:
        if inner := next((one.name for one in listing if one.is_dir(follow_symlinks=False)), None):
            raise Refusal(f"it holds the folder {quoted(inner)}, which Corral did not make")
    with opened(name, FOLDER, top) as folder, os.scandir(folder) as listing:
        if not (tally.dry_run or name.endswith(_GOING)):
            try:
                os.rename(name, name + _GOING, src_dir_fd=top, dst_dir_fd=top)
                name += _GOING
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # a longer name may need room
                    raise
        blocks = os.fstat(folder).st_blocks
        for file in listing:
            tally.go_on()
            with suppress(FileNotFoundError):
                blocks += file.stat(follow_symlinks=False).st_blocks
                if not tally.dry_run:
                    os.unlink(file.name, dir_fd=folder)
    if not tally.dry_run:
        os.rmdir(name, dir_fd=top)
    return blocks * 512
