"""`corral server backup` and `restore`. They work on the home and the database, not through the server."""

import argparse
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corral.app import backups
from corral.app.settings_file import SettingsFile
from corral.cli import system_server
from corral.cli.terminal import say
from corral.client import CorralError, Refused, personal
from corral.model.errors import Refusal, StorageFailure
from corral.wire.home import INSIDE_JOB, Home


def act(args: argparse.Namespace, home: Home, machine_wide: bool) -> int:
    os.umask(0o077)
    try:
        if args.action == "backup":
            _back_up(home, args.file)
        else:
            _restore(home, args, machine_wide)
    except (Refusal, StorageFailure) as refusal:
        raise Refused(str(refusal)) from None
    return 0


def _back_up(home: Home, file: str | None) -> None:
    if file == "-" and os.isatty(1):
        raise Refused("A backup is not for a terminal. Name a file, or send the output to one.")
    if file and file.endswith("/") and not os.path.isdir(file):
        raise Refused(f"There is no folder {file}. Make it, or name a file.")
    _require_owner(home)
    place = backups.source(home, SettingsFile(Path(home.settings)).settings)
    if file == "-":
        label = backups.back_up(home, place, sys.stdout.buffer)
    else:
        path = Path(os.path.abspath(file or home.backups))
        if not file or os.path.isdir(path):
            path = backups.new_path(path)
        label = backups.back_up(home, place, path)
        print(path)
    say(
        f"The backup has the database, up to job {label.standing.last_job}"
        f"{''.join(f', {name}' for name in label.files)}. It holds secrets, so keep it private.\n"
        f"It leaves out {backups.LEFT_OUT}."
    )


def _restore(home: Home, args: argparse.Namespace, machine_wide: bool) -> None:
    from corral.app.restoring import Restore, Wishes

    if args.file in (None, "", "-"):
        raise Refused("Name the backup's file, as in: corral server restore site.backup")
    if os.environ.get(INSIDE_JOB) == home.path:
        raise Refused("A job cannot restore its own site: the new server would end with the job.")
    _require_owner(home)
    restore = Restore(home, Path(args.file).absolute(), Wishes(args.force, args.rewind, args.latest))
    if home.answers():
        supervised = machine_wide and system_server.has_unit()
        if personal.ran_in_foreground(home) and not supervised:
            raise Refused(
                "The server runs in the foreground. Stop it, restore, and start it again. Jobs that run go on."
            )
        restore.require_start(supervised)
    with _without_server(home, machine_wide):
        try:
            told = restore.run()
        except (Refusal, StorageFailure) as refusal:
            raise Refused(f"{refusal}\nNothing was restored.") from None
        say("\n".join(told))


def _require_owner(home: Home) -> None:
    """Even a look at SQLite makes files, which the server must be able to open."""
    if os.path.isdir(home.path) and (uid := os.stat(home.path).st_uid) != os.geteuid():
        raise Refused(f"{home.path} belongs to the account with uid {uid}. Run this command as that account.")


@contextmanager
def _without_server(home: Home, machine_wide: bool) -> Iterator[None]:
    """A command that would start one meanwhile waits. One that ran in the background is started again."""
    was_running, start = False, system_server.start if machine_wide else personal.start
    try:
        home.create(passable=machine_wide)
        with open(home.start_lock, "a") as starting, open(home.server_lock, "a") as serving:
            fcntl.flock(starting, fcntl.LOCK_EX)
            was_running = system_server.stop(home) if machine_wide else personal.stop(home)
            try:
                fcntl.flock(serving, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refused("Another server has started at once. Stop all of them, and restore then.") from None
            yield
    except KeyboardInterrupt:
        if was_running:
            start(home)
        raise
    except (OSError, Refused) as error:
        fault = f"{error.filename or home.path}: {error.strerror}." if isinstance(error, OSError) else str(error)
        try:
            if was_running:
                start(home)
        except CorralError as second:
            fault += f"\nThe server has stopped, and does not start: {second}"
        raise Refused(fault) from None
    if was_running:
        start(home)
        say("The server runs again.")
