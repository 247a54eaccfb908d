"""Restoring a backup, which is also how a site moves to another database.

Jobs cannot be taken back. So where the site's present database can be read, its word on them stands. Where it cannot,
the backup's unfinished jobs are in doubt, and none of them starts anything until it is resumed.
"""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from corral.app import backups, foresight, whereabouts
from corral.app.aftermath import Aftermath
from corral.app.folders import checked_places
from corral.app.owner import this_owner
from corral.app.restored_files import RestoredFiles
from corral.app.whereabouts import Place, shown
from corral.model.errors import Refusal, StorageFailure
from corral.store import dumps, migrating, refilling
from corral.store.archive import Archive, Standing
from corral.store.database import connect
from corral.wire.home import Home

GAP = 1_000_000  # job numbers are skipped, since nothing tells how many were given out after the backup
_SIDE_FILES = ("-wal", "-shm")


@dataclass(frozen=True, slots=True)
class Wishes:
    force: bool = False  # go on although jobs are dropped or stopped
    rewind: bool = False  # do not ask the present database about jobs
    latest: bool = False  # no server has run since the backup


@dataclass(frozen=True, slots=True)
class Kept:
    """A site that the restore takes the place of, and its copy."""

    place: Place
    standing: Standing
    path: Path


class Restore:
    def __init__(self, home: Home, path: Path, wishes: Wishes) -> None:
        """Refuses what can be refused while the server still runs."""
        self._home, self._wishes = home, wishes
        self._backup = Archive(path)
        self._from = self._backup.label.standing
        if not migrating.is_known(self._from.schema):
            raise Refusal(f"{path}: a newer Corral made this backup ({self._backup.label.release!r}). Upgrade Corral.")
        self._files = RestoredFiles(home, self._backup, moves=wishes.latest)
        if sharing := self._files.shared_folder():
            self._require_force(sharing)
        whereabouts.require_variable(home, self._files.settings)
        self._target = whereabouts.place_of(home, self._files.settings.database)
        if not isinstance(self._target, Path):
            whereabouts.standing_of(self._target)
        self._sqlite = Path(home.database).resolve()  # it may be a link to another disk
        self._kept: list[Kept] = []
        self._damaged = False
        self._told: list[str] = []

    def require_start(self, supervised: bool) -> None:
        """For a server that runs, and is to run again afterwards."""
        checked_places(self._home, settings := self._files.settings)
        foresight.require_start(self._home, settings)
        foresight.require_backend(self._home, settings, supervised)
        if settings.failover and not supervised:
            raise Refusal(
                f"{self._home.settings}: with failover, a restore starts no server. Stop all servers, restore, and "
                "start each with: corral serve"
            )
        self._use = whereabouts.last_use(self._home)
        standing = None
        with suppress(dumps.Damaged):
            standing = whereabouts.standing_of(self._target)
        if whereabouts.left_behind(self._home, settings, standing) or (
            standing and whereabouts.is_outdated(standing, self._use)
        ):
            self._foresee_move(standing)
        whereabouts.require_usable(self._home, settings, standing, anew=True)

    def _foresee_move(self, standing: Standing | None) -> None:
        """After a move that is refused, no server starts with these settings."""
        if not isinstance(self._target, Path):
            self._require_unused(self._target)
        sites = [(self._target, standing)]
        if former := whereabouts.former_place(self._home, self._files.settings):
            try:
                with suppress(dumps.Damaged):
                    sites.append((former, whereabouts.standing_of(former)))
            except (dumps.Unusable, StorageFailure) as fault:
                self._go_without(fault)
        self._sequel([Kept(place, found, Path()) for place, found in sites if found])

    def run(self) -> list[str]:
        """Returns what to tell. The caller keeps servers out of the home. After a refusal, nothing has changed."""
        self._use = whereabouts.last_use(self._home)
        self._copy = backups.new_path(Path(self._home.backups), "before-restore")
        with ExitStack() as undo:
            try:
                self._keep_copies(undo)
                with self._new_database() as connection:
                    epoch = self._fill(connection)
                    undo.pop_all()  # a commit that fails may have been made all the same
            except OSError as error:
                raise Refusal(f"{error.filename or self._home.path}: {error.strerror}.") from None
        self._finish(epoch)
        return self._told

    def _keep_copies(self, undo: ExitStack) -> None:
        for place in filter(None, (self._target, whereabouts.former_place(self._home, self._files.settings))):
            try:
                if not isinstance(place, Path):
                    self._require_unused(place)
                if whereabouts.standing_of(place):
                    path = backups.new_path(Path(self._home.backups), "before-restore")
                    self._kept.append(Kept(place, backups.back_up(self._home, place, path).standing, path))
                    undo.callback(path.unlink)
                elif isinstance(place, Path) and whereabouts.has_tables(place):
                    raise Refusal(f"{place}: another program keeps its tables here. Move it away first.")
            except dumps.Damaged:
                self._damaged = True
            except (dumps.Unusable, StorageFailure) as fault:
                if place == self._target:
                    raise
                self._go_without(fault)

    def _go_without(self, fault: Exception) -> None:
        self._require_force(f"{fault}\nThe site was last there. What has happened since the backup is lost.")

    def _require_unused(self, place: Place) -> None:
        deadline = time.monotonic() + 3  # the sessions of a server that has just stopped take a moment to end
        while True:
            with whereabouts.looking_at(place) as connection:
                if not (others := dumps.other_servers(connection)):
                    return
            if time.monotonic() > deadline:
                raise Refusal(f"Other servers use {shown(place)}, from {', '.join(others)}. Stop all of them first.")
            time.sleep(0.1)

    def _require_force(self, loss: str) -> None:
        if not self._wishes.force:
            raise Refusal(f"{loss} To restore all the same, add --force.")

    def _sequel(self, sites: Sequence[Kept]) -> Kept | None:
        """The present state of the backup's own site."""
        own = [kept for kept in sites if kept.standing.installation == self._from.installation]
        sequel = max(own, key=lambda kept: kept.standing.epoch, default=None)
        if self._wishes.rewind or (sequel and not self._follows(sequel.standing)):
            sequel = None
        for kept in sites:
            if kept not in own and kept.standing.last_job:
                self._require_force(f"{shown(kept.place)} holds another site, with jobs. It would be kept as a backup.")
            elif kept in own and not (sequel or self._wishes.rewind) and kept.standing.last_job > self._from.last_job:
                why = "outdated" if migrating.is_known(kept.standing.schema) else "from a newer release"
                self._require_force(
                    f"{shown(kept.place)} is {why}, so its jobs after number {self._from.last_job} cannot be taken "
                    "over. They would be kept only in a backup."
                )
        return sequel

    def _follows(self, present: Standing) -> bool:
        then = self._from
        return (
            migrating.is_known(present.schema)
            and present.schema >= then.schema
            and present.epoch >= then.epoch
            and present.last_job >= then.last_job
            and present.last_serial >= then.last_serial
            and not whereabouts.is_outdated(present, self._use)
        )

    def _fill(self, connection: Connection) -> int:
        """Returns the new epoch, which is beyond that of every server so far."""
        sequel, installation, told = self._sequel(self._kept), self._from.installation, self._told
        doubted = refilling.refill(connection, self._backup, Archive(sequel.path) if sequel else None)
        runs = refilling.runs_of_unfinished(connection)
        aftermath = Aftermath(self._home, self._files.settings, installation, runs)
        own = [self._from, *(kept.standing for kept in self._kept if kept.standing.installation == installation)]
        epoch = 1 + max(one.epoch for one in (self._from, self._use, *(kept.standing for kept in self._kept)) if one)
        last_job = max(one.last_job for one in own)
        made = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(self._backup.label.made_at))
        told.append(f"Restored the backup of {made} into {shown(self._target)}.")
        if sequel:
            told.append("Jobs, nodes, alerts and the audit log are as they were just now, and running jobs go on.")
        elif not self._wishes.latest:
            told.append("Any node or GPU that was taken out of service since the backup is back in it.")
            last_job = (max(last_job, aftermath.highest_job()) + GAP) // 1000 * 1000
            told.append(f"Job numbers go on from {last_job + 1}.")
        elif max(last_job, aftermath.highest_job()) > self._from.last_job or self._has_gone_on():
            raise Refusal(f"The site in {self._home.path} has gone on since that backup. Leave out --latest.")
        else:
            doubted = set()
        if strays := aftermath.strays():
            self._require_force(f"Tasks of {_jobs(strays)} run, which the backup does not know. They would be stopped.")
            told.append(f"Stopped the tasks of {_jobs(strays)} that the backup does not know.")
        if doubted:
            refilling.put_in_doubt(connection, doubted)
            told.append(
                f"Unfinished at the backup, and may have run since: {_jobs(sorted(doubted))}. Tasks that still run go "
                "on, but nothing more of a job starts until: corral resume JOB"
            )
        refilling.go_on_from(connection, epoch, last_job, max(one.last_serial for one in own))
        refilling.note(connection, time.time(), this_owner("", False).name, f"restored the backup of {made}")
        aftermath.end_strays()  # last, since it cannot be undone, and before the commit, so that no crash skips it
        if count := aftermath.set_logs_aside(doubted, self._copy.stem):
            told.append(f"Logs of runs since the backup now end in .{self._copy.stem} ({count:,} of them).")
        return epoch

    def _has_gone_on(self) -> bool:
        own = (kept.standing for kept in self._kept if kept.standing.installation == self._from.installation)
        placed = any(one.last_serial > self._from.last_serial for one in own)
        return placed or whereabouts.is_outdated(self._from, self._use)

    @contextmanager
    def _new_database(self) -> Iterator[Connection]:
        """One transaction. SQLite's is in a new file, since the old one may be damaged."""
        target = self._target
        draft = Path(f"{self._sqlite}.new") if isinstance(target, Path) else None
        if draft:
            _remove(draft)
        engine = connect(draft or target)
        try:
            with dumps.failing_as("restore", engine), engine.begin() as connection:
                yield connection
            if draft:
                with dumps.failing_as("restore", engine):
                    dumps.checkpoint(engine)
                engine.dispose()
                self._clear_sqlite()
                os.replace(draft, self._sqlite)
        finally:
            engine.dispose()
            if draft:
                _remove(draft)

    def _clear_sqlite(self) -> None:
        """Its side files must not meet another database. A damaged one has no copy yet, so it gets one."""
        for ending in ("", *_SIDE_FILES):
            if (path := Path(f"{self._sqlite}{ending}")).exists() and self._damaged:
                Path(self._home.backups).mkdir(0o700, exist_ok=True)
                kept = Path(self._home.backups, f"{self._copy.stem}.damaged.db{ending}")
                shutil.copy(path, kept)
                self._told += [f"{path} was damaged, and is kept as {kept}."] * (not ending)
        for ending in _SIDE_FILES:
            Path(f"{self._sqlite}{ending}").unlink(missing_ok=True)

    def _finish(self, epoch: int) -> None:
        home, installation = self._home, self._from.installation
        for kept in self._kept:
            left = "" if kept.place == self._target or isinstance(kept.place, Path) else " It is no longer used."
            self._told.append(f"What {shown(kept.place)} held is kept in {kept.path}.{left}")
        sites = [one.installation for one in (self._use, *(kept.standing for kept in self._kept)) if one]
        try:
            whereabouts.note_use(home, self._files.settings.database, installation, epoch)
            had_sqlite = self._damaged or any(isinstance(kept.place, Path) for kept in self._kept)
            if had_sqlite and not isinstance(self._target, Path):
                self._clear_sqlite()
                os.unlink(home.database)
            self._told += self._files.put_back(sites[:1] == [installation])
        except OSError as error:
            self._told.append(f"warning: not all files of {home.path} are restored: {error.strerror}. Restore again.")
        self._told.append("Users, tokens, secrets, queues and the list of volumes are as they were at the backup.")


def _remove(database: Path) -> None:
    for ending in ("", *_SIDE_FILES):
        Path(f"{database}{ending}").unlink(missing_ok=True)


def _jobs(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 20:,} more" * (len(numbers) > 20)
    return f"job{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:20]))}{more}"
