"""Backups, restores and migrations, on both databases and without a server."""

import gzip
import os
import resource
import shutil
import stat
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from corral.app import backups, residence, whereabouts
from corral.app.folders import data_folders
from corral.app.restoring import Restore, Wishes
from corral.app.settings_file import SettingsFile
from corral.model.errors import Refusal, StorageFailure
from corral.model.job import JobId
from corral.store import archive, dumps, listed, migrating, search, tables
from corral.store.archive import Archive, Rows
from corral.store.database import connect
from corral.store.edits import of_entry
from corral.store.reader import Reader
from corral.store.writer import Changes, Writer
from corral.wire.home import Home
from tests.sites_of_old import LINES, REVISIONS, changing, contents, fill, old_backup, old_rows


class Spot:
    """A home, and the database that its settings name."""

    def __init__(self, path, url=None):
        self.home = Home(path)
        self.home.create()
        self.use(url)

    def use(self, url):
        self.place = url or Path(self.home.database)
        Path(self.home.settings).write_text(f"database: {url or 'sqlite'}\n")

    @property
    def settings(self):
        return SettingsFile(Path(self.home.settings)).settings

    def open(self):
        backups.open_site(self.home, self.settings).dispose()

    def back_up(self, path):
        backups.back_up(self.home, backups.source(self.home, self.settings), path)
        return path

    def restore(self, path, **wishes):
        return "\n".join(Restore(self.home, path, Wishes(**wishes)).run())

    def sql(self, *statements):
        with changing(self.place) as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def jobs(self):
        reader = Reader(engine := connect(self.place))
        found = [reader.job(JobId(number)) for number in range(1, 6)]
        engine.dispose()
        return [job and (job.state, job.in_doubt) for job in found]

    def kept(self):
        return sorted(Path(self.home.backups).glob("*"))


@pytest.fixture
def spot(new_database, tmp_path):
    return Spot(tmp_path / "home", url if isinstance(url := new_database(), str) else None)


@pytest.fixture
def lite(tmp_path):
    return Spot(tmp_path / "lite")


AS_BACKED_UP = [(state, False) for state in ("failed", "succeeded", "running", "pending", "held")]
IN_DOUBT = [*AS_BACKED_UP[:2], ("running", True), ("held", True), ("held", True)]


def holds_all(after, before):
    return all(
        sorted(repr([row[name] for name in rows[0]]) for row in after[table])
        == sorted(repr(list(row.values())) for row in rows)
        for table, rows in before.items()
        if rows and table not in ("alembic_version", "server")
    )


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_filled_database_of_each_version_is_backed_up_and_then_migrated_whole(spot, lite, revision):
    before = contents(fill(spot.place, revision))
    spot.open()
    assert holds_all(after := contents(spot.place), before)
    assert (spot.jobs(), after["alembic_version"]) == (AS_BACKED_UP, [{"version_num": migrating.HEAD}])
    assert after["server"][0].items() >= (before["server"][0] | {"epoch": 1 + (revision != migrating.HEAD)}).items()
    assert {row["user"] for row in after["jobs"]} == {"root"}
    assert len(spot.kept()) == (revision != migrating.HEAD)

    lite.restore(*spot.kept() or [spot.back_up(Path(lite.home.path, "now"))], latest=True)
    restored = contents(lite.place)
    assert restored["audit"].pop()["text"].startswith("restored the backup of")
    assert restored == after | {"server": [after["server"][0] | {"epoch": before["server"][0]["epoch"] + 1}]}


def test_a_migration_that_fails_or_has_no_room_for_its_backup_changes_nothing(spot, monkeypatch):
    before = contents(fill(spot.place, "0004"))
    write, usual = archive.write, resource.getrlimit(resource.RLIMIT_FSIZE)

    def write_to_a_full_disk(file, *rest):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
        try:
            write(file, *rest)
            file.flush()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    with monkeypatch.context() as patch:
        patch.setattr(archive, "write", write_to_a_full_disk)
        with pytest.raises(Refusal, match=r"so it is unchanged: .*before-upgrade-from-0004.*\nMake room"):
            spot.open()
    assert (contents(spot.place), spot.kept()) == (before, [])

    spot.sql("CREATE INDEX jobs_by_user ON jobs (job)")  # in the way of 0006, late
    with pytest.raises(Refusal, match="jobs_by_user"):
        spot.open()
    assert contents(spot.place) == before


def test_a_newer_database_is_left_alone_until_a_restore_replaces_it(spot, tmp_path):
    fill(spot.place, migrating.HEAD)
    spot.sql("UPDATE alembic_version SET version_num = '9999'", "UPDATE server SET last_job = 8")
    before = contents(spot.place)
    for use in (spot.open, lambda: spot.back_up(tmp_path / "new")):
        with pytest.raises(Refusal, match="a newer Corral wrote this database"):
            use()
    with pytest.raises(Refusal, match=r"from a newer release, so its jobs after number 5 .* add --force"):
        spot.restore(old := old_backup(tmp_path / "old"))
    assert (contents(spot.place), spot.kept()) == (before, [])

    assert f"is kept in {spot.home.backups}/before-restore-" in spot.restore(old, force=True)
    assert (spot.jobs(), Archive(*spot.kept()).label.standing.schema) == (IN_DOUBT, "9999")


def test_a_backup_of_the_first_format_restores_with_its_files_and_its_unfinished_jobs_in_doubt(spot, tmp_path):
    (logs := Path(spot.home.logs, old_rows()["server"][0]["installation"][:8])).mkdir(parents=True)
    for name in ("3/3.1.main.0.0.log", "4/4.1.main.0.0.log", "4/4.1.main.0.0.log.streams", "4321/4321.1.main.0.0.log"):
        (logs / name).parent.mkdir(exist_ok=True)
        (logs / name).touch()
    with pytest.raises(Refusal, match="Leave out --latest"):
        spot.restore(old := old_backup(tmp_path / "old"), latest=True)
    told = spot.restore(old)
    assert "may have run since: jobs 3, 4, 5." in told
    assert (spot.jobs(), contents(spot.place)["server"][0]["last_job"]) == (IN_DOUBT, 1_004_000)
    assert [".before-restore-" in path.name for path in sorted(logs.glob("*/*"))] == [False, True, True, False]
    assert Path(spot.home.token).read_text() == "a-token\n"
    assert "V100" in Path(spot.home.path, "corral.from-backup.yaml").read_text()


def test_the_present_database_has_the_last_word_on_jobs_unless_it_is_rewound(spot, tmp_path):
    fill(spot.place, migrating.HEAD)
    spot.sql(
        *(f"DELETE FROM {table} WHERE job IN (1, 5)" for table in ("tasks", "jobs", "submissions")),
        "UPDATE jobs SET progress = replace(progress, 'pending', 'stopped'), ended_at = 1 WHERE job = 4",
        "DELETE FROM belongings",
    )
    spot.restore(old := old_backup(tmp_path / "old"))
    assert spot.jobs() == [*AS_BACKED_UP[:3], ("stopped", False), ("held", True)]
    assert (len((after := contents(spot.place))["belongings"]), after["server"][0]["last_job"]) == (1, 5)
    spot.restore(old, rewind=True)
    assert (spot.jobs(), len(spot.kept())) == (IN_DOUBT, 2)


def test_another_site_is_replaced_only_by_force_and_other_programs_tables_never(spot, tmp_path):
    spot.sql("CREATE TABLE jobs (theirs TEXT)", "INSERT INTO jobs VALUES ('x')")
    with pytest.raises(Refusal, match="already exists" if isinstance(spot.place, str) else "another program"):
        spot.restore(old_backup(tmp_path / "old"))
    spot.sql("ALTER TABLE jobs RENAME TO theirs")
    fill(spot.place, "0005")
    spot.sql("UPDATE server SET installation = 'another'")
    with pytest.raises(Refusal, match="holds another site, with jobs"):
        spot.restore(tmp_path / "old")
    spot.restore(tmp_path / "old", force=True)
    assert Archive(*spot.kept()).label.standing.installation == "another"
    assert isinstance(spot.place, Path) or contents(spot.place)["theirs"] == [{"theirs": "x"}]


def test_a_damaged_database_is_kept_as_it_is(lite, tmp_path):
    whole = fill(lite.place, "0005").read_bytes()
    lite.place.unlink()
    lite.place.symlink_to(tmp_path / "elsewhere.db")
    lite.place.write_bytes(damaged := whole[:8192] + b"\xff" * (len(whole) - 8192))
    with pytest.raises(Refusal, match="To go on from a backup: corral server restore"):
        lite.open()
    assert "was damaged, and is kept as" in lite.restore(old_backup(tmp_path / "old"))
    assert (lite.jobs(), lite.kept()[0].read_bytes(), lite.place.is_symlink()) == (IN_DOUBT, damaged, True)


def test_a_file_that_is_not_a_whole_backup_is_refused_and_changes_nothing(lite, tmp_path):
    before, whole = contents(fill(lite.place, "0005")), gzip.compress(LINES)
    label = Archive(path := old_backup(tmp_path / "file")).label

    def written(label, *pieces):
        with path.open("wb") as file:
            archive.write(file, label, pieces)
        return path.read_bytes()

    faults = {
        "is not a backup": [b"", b"text", lite.place.read_bytes(), gzip.compress(b"text"), whole[:5]],
        "is cut short": [whole[:-1], whole[:1000], gzip.compress(LINES[: LINES.rindex(b"{")])],
        "is damaged": [gzip.compress(LINES.replace(b"ada", b"eve")), whole + whole, whole[:-6] + b"xxxxxx"],
        "a newer Corral made this backup": [
            gzip.compress(LINES.replace(b'"corral_backup":1', b'"corral_backup":2')),
            written(replace(label, standing=replace(label.standing, schema="9999"))),
        ],
        "a table that its version never had": [written(label, Rows("jobs; --", ["a"], [[1]]))],
    }
    for fault, files in faults.items():
        for content in files:
            path.write_bytes(content)
            with pytest.raises(Refusal, match=fault):
                lite.restore(path)
    for at in range(10, len(whole), 97):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        with pytest.raises(Refusal):
            Archive(path)
    assert (contents(lite.place), lite.kept(), list(Path(lite.home.path).glob("*.new*"))) == (before, [], [])


def test_a_backup_is_one_moment_private_and_replaces_only_a_backup(spot, tmp_path, monkeypatch):
    fill(spot.place, migrating.HEAD)
    dump = dumps.dump

    def dump_while_commits_go_on(connection):
        for rows in dump(connection):
            yield rows
            spot.sql("DELETE FROM tasks", "UPDATE server SET last_job = 6")

    monkeypatch.setattr(dumps, "dump", dump_while_commits_go_on)
    (folder := tmp_path / "safe").mkdir()
    made = Archive(spot.back_up(old_backup(folder / "site")))
    counts = {rows.table: len(rows.values) for rows in made.rows()}
    assert counts == {table: len(rows) for table, rows in old_rows().items()}
    assert (os.listdir(folder), stat.S_IMODE(made.path.stat().st_mode)) == (["site"], 0o600)
    with pytest.raises(Refusal, match="exists and is not a backup"):
        spot.back_up(Path(spot.home.settings))


def test_a_server_takes_no_empty_or_outdated_database_for_the_site(lite, postgres, tmp_path):
    fill(lite.place, "0005")
    lite.use(postgres)
    with pytest.raises(Refusal, match=r"holds no site, and this one is still in .*corral.db.\nTo move it"):
        lite.open()
    assert contents(postgres) == {}
    lite.restore(lite.back_up(path := tmp_path / "site"))
    lite.open()
    assert (lite.jobs(), os.path.exists(lite.home.database)) == (AS_BACKED_UP, False)

    lite.use(None)
    with pytest.raises(Refusal, match="still in PostgreSQL's database") as refused:
        lite.open()
    assert "s3cret" not in str(refused.value)
    lite.restore(lite.back_up(path))
    lite.open()
    assert lite.jobs() == AS_BACKED_UP

    lite.use(postgres)
    with pytest.raises(Refusal, match="is older than the database that this site last ran with"):
        lite.open()
    with changing(postgres), pytest.raises(Refusal, match=r"Other servers use .* Stop all of them"):
        lite.restore(path)

    lite.use(None)
    lite.place.unlink()
    Path(lite.home.tasks).mkdir()
    Path(lite.home.tasks, "3-abc.sock").touch()
    with pytest.raises(Refusal, match="Jobs of this site are under way"):
        lite.open()
    assert whereabouts.last_use(lite.home).database is None


def test_a_rehearsal_in_a_new_home_never_reaches_the_sites_own_database(tmp_path, postgres):
    site = Spot(tmp_path / "site", fill(postgres, migrating.HEAD))
    before, path = contents(postgres), site.back_up(tmp_path / "file")
    for number, form in enumerate(["database: {}\nstop_grace: 7s\n", '{{"database": "{}"}}']):
        Path(site.home.settings).write_text(form.format(postgres))
        os.unlink((rehearsal := Spot(tmp_path / str(number))).home.settings)
        rehearsal.restore(site.back_up(path))
        assert (rehearsal.jobs(), rehearsal.settings.database) == (IN_DOUBT, None)
        assert (rehearsal.settings.stop_grace == 7) == (number == 0)
    assert contents(postgres) == before


def site_with_folders_elsewhere(tmp_path, form):
    """Its backup, and the log of a run that has begun since."""
    site, big = Spot(tmp_path / os.fsdecode(b"site\xe9")), tmp_path / "big"
    Path(site.home.settings).write_text(form.replace("BIG", str(big)))
    fill(site.place, migrating.HEAD)
    installation = whereabouts.standing_of(site.place).installation
    whereabouts.note_use(site.home, None, installation, 1)
    path, log = site.back_up(tmp_path / "file"), big / "logs" / installation[:8] / "4/4.1.main.0.0.log"
    log.parent.mkdir(parents=True)
    log.write_text("since")
    return site, path, log


def bare(path):
    os.unlink((spot := Spot(path)).home.settings)
    return spot


def test_a_rehearsal_beside_the_site_gets_data_folders_of_its_own(tmp_path):
    form = "logs: BIG/logs\nstorage: BIG\nuploads: BIG/code\nscratch: BIG/scratch\nstop_grace: 7s\n"
    site, path, log = site_with_folders_elsewhere(tmp_path, form)
    told = (rehearsal := bare(tmp_path / "rehearsal")).restore(path)
    assert ("logs, uploads, storage, scratch" in told, "database is commented" in told) == (True, False)
    folders = data_folders(rehearsal.home, rehearsal.settings).values()
    assert ({os.path.dirname(one) for one in folders}, rehearsal.settings.stop_grace) == ({rehearsal.home.path}, 7)
    rehearsal.restore(path, rewind=True)

    shutil.copy(site.home.settings, rehearsal.home.settings)
    with pytest.raises(Refusal, match=r"(?s)has its logs in .*/big/logs too.*--force"):
        rehearsal.restore(path)
    assert log.read_text() == "since"
    rehearsal.restore(path, force=True)


def test_a_rehearsal_is_refused_whose_data_folders_cannot_be_commented_out(tmp_path):
    _, path, log = site_with_folders_elsewhere(tmp_path, '{"logs": "BIG/logs"}')
    with pytest.raises(Refusal, match="has its logs in"):
        bare(tmp_path / "rehearsal").restore(path)
    assert log.exists()


def test_a_site_keeps_its_data_folders_when_it_moves_or_its_home_is_lost(tmp_path):
    site, path, _ = site_with_folders_elsewhere(tmp_path, "logs: BIG/logs\n")
    (moved := bare(tmp_path / "moved")).restore(path, latest=True)
    os.unlink(site.home.settings)
    site.restore(path)
    assert site.settings.logs == moved.settings.logs == str(tmp_path / "big/logs")
    shutil.rmtree(site.home.path)
    (new := bare(tmp_path / "new")).restore(path)
    assert new.settings.logs == moved.settings.logs


def test_the_tags_and_marks_of_jobs_stay_with_them_through_a_restore(spot, tmp_path):
    def write(*edits):
        with closing(Writer(engine := connect(spot.place))) as writer:
            writer.commit(Changes([], [], {}, writer.last_job, edits=edits))
        engine.dispose()
        return sorted(map(repr, contents(spot.place)["entries"]))

    fill(spot.place, migrating.HEAD)
    write(*search.retagging(1, [], ["old"]), listed.applied(2))
    path = spot.back_up(tmp_path / "file")
    wanted = write(*search.retagging(1, ["old"], ["new"]), *listed.deleted(2), listed.applied(3))
    write(of_entry("group", "since", True))
    spot.restore(path)
    assert sorted(map(repr, contents(spot.place)["entries"])) == wanted


def test_a_site_is_backed_up_and_moved_out_of_a_postgresql_that_is_read_only(tmp_path, postgres, postgres_server):
    site = Spot(tmp_path / "site", fill(postgres, migrating.HEAD))
    site.restore(site.back_up(tmp_path / "first"))
    site.sql(f"ALTER DATABASE {postgres.rpartition('/')[2]} SET default_transaction_read_only = on")
    site.use(None)
    site.restore(site.back_up(tmp_path / "second"))
    assert site.jobs() == AS_BACKED_UP


def test_the_time_limits_of_a_postgresql_cut_no_backup_migration_or_restore(tmp_path, postgres, monkeypatch):
    site = Spot(tmp_path / "site", fill(postgres, "0005") + "?options=-cstatement_timeout%3D1h")
    limits, own_tables = set(), dumps.own_tables

    def noting(connection):
        limits.add(connection.exec_driver_sql("SHOW statement_timeout").scalar())
        return own_tables(connection)

    monkeypatch.setattr(dumps, "own_tables", noting)
    site.open()
    site.restore(site.back_up(tmp_path / "file"))
    assert limits == {"0"}


def test_a_move_that_would_fail_is_refused_while_the_server_still_runs(lite, tmp_path, postgres_server):
    fill(lite.place, migrating.HEAD)
    path = lite.back_up(tmp_path / "file")

    def refused(url, words, more="", **wishes):
        Path(lite.home.settings).write_text(f"container_engine: none\ndatabase: {url}\n{more}")
        with pytest.raises((Refusal, StorageFailure), match=words):
            Restore(lite.home, path, Wishes(**wishes)).require_start(supervised=False)

    url = postgres_server.database()
    refused(postgres_server.for_plain_user(url, owner=False), "permission denied for schema public")
    refused(url + "?options=-cdefault_transaction_read_only%3Don", "read-only")
    refused(url, "with failover, a restore starts no server", "failover: true")
    postgres_server.sql(url, "CREATE TABLE jobs (title text)")
    refused(url, '"jobs" already exists')
    postgres_server.sql(url, "DROP TABLE jobs")
    other = Spot(tmp_path / "other", url)
    residence.move_in(other.home, other.settings)
    refused(url, "belongs to another home folder")
    other.sql("UPDATE server SET last_job = 1")
    refused(url, "holds another site, with jobs")

    lite.use(url := postgres_server.for_plain_user(postgres_server.database()))
    Restore(lite.home, path, Wishes()).require_start(supervised=False)
    assert contents(url) == {}
    whereabouts.note_use(lite.home, url + "_gone", Archive(path).label.standing.installation, 1)
    refused(url, "The site was last there")


def test_the_doctor_and_a_restart_know_a_postgresql_that_no_server_could_use(tmp_path, postgres, postgres_server):
    site, role = Spot(tmp_path / "site", postgres_server.for_plain_user(postgres)), postgres.rpartition("/")[2]
    residence.move_in(site.home, site.settings)
    assert whereabouts.examine(site.home, site.settings)
    with pytest.raises(Refusal, match="belongs to another home folder"):
        whereabouts.examine(Spot(tmp_path / "other").home, site.settings)
    for right in ("SELECT ON tasks", "UPDATE ON server"):
        site.sql(f"REVOKE {right} FROM {role}")
        with pytest.raises(Refusal, match=f"permission denied for table {right.split()[-1]}"):
            whereabouts.examine(site.home, site.settings)


def test_undoing_a_rewind_brings_jobs_back_with_their_tags_and_marks(spot, tmp_path):
    spot.open()
    early = spot.back_up(tmp_path / "early")
    with changing(spot.place) as connection:
        for table in (tables.submissions, tables.jobs):
            connection.execute(table.insert(), [row | {"user": "root"} for row in old_rows()[table.name]])
    with closing(Writer(engine := connect(spot.place))) as writer:
        writer.commit(Changes([], [], {}, 5, edits=[*search.retagging(1, [], ["best"]), *listed.deleted(2)]))
    engine.dispose()
    wanted = contents(spot.place)["entries"]
    spot.restore(early, rewind=True)
    spot.restore(*spot.kept())
    assert (spot.jobs()[:2], contents(spot.place)["entries"]) == (AS_BACKED_UP[:2], wanted)


def test_the_owner_of_a_postgresql_restores_over_tables_that_another_role_has_made(tmp_path, postgres, postgres_server):
    role = postgres.rpartition("/")[2]
    site = Spot(tmp_path / "site", postgres_server.for_plain_user(fill(postgres, migrating.HEAD)))
    postgres_server.sql(postgres, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    postgres_server.sql(postgres, f"ALTER DATABASE {role} OWNER TO corral")
    postgres_server.sql(postgres, "GRANT CREATE ON SCHEMA public TO PUBLIC")
    with pytest.raises(StorageFailure, match="must be owner"):
        whereabouts.require_usable(site.home, site.settings, None, anew=True)
    postgres_server.sql(postgres, f"ALTER DATABASE {role} OWNER TO {role}")
    whereabouts.require_usable(site.home, site.settings, None, anew=True)
    site.restore(site.back_up(tmp_path / "file"))
    assert site.jobs() == AS_BACKED_UP


def test_a_home_that_has_moved_goes_back_to_a_postgresql_that_it_left_while_jobs_ran(tmp_path, postgres):
    site = Spot(tmp_path / "site", fill(postgres, migrating.HEAD))
    residence.move_in(site.home, site.settings)
    os.rename(site.home.path, tmp_path / "moved")
    site, standing = Spot(tmp_path / "moved", postgres), whereabouts.standing_of(postgres)
    whereabouts.require_usable(site.home, site.settings, standing, anew=True)

    Path(site.home.tasks).mkdir(exist_ok=True)
    Path(site.home.tasks, "3-abc.sock").touch()
    with pytest.raises(Refusal, match="belongs to another home folder"):
        whereabouts.require_usable(site.home, site.settings, standing, anew=True)
