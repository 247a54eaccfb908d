import socket
import threading
from contextlib import closing, suppress

import pytest

from corral.config import read_config
from corral.model.errors import Refusal, StorageFailure
from corral.store import line
from corral.store.database import Unreachable, open_database
from corral.store.reader import Reader
from corral.store.writer import Superseded, Writer
from tests.harness import free_port
from tests.postgres import PASSWORD
from tests.sites_of_old import changing
from tests.store.test_store import new_job


class Cutter:
    """A relay that cuts the next COMMIT off, before or after the server has it, and may then close for good."""

    def __init__(self, port):
        self.cut, self.closes, self._port = None, False, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                for way, pair in (("before", ends), ("after", ends[::-1])):
                    threading.Thread(target=self._relay, args=(way, *pair), daemon=True).start()

    def _relay(self, way, source, target):
        with suppress(OSError), source:
            while (data := source.recv(65536)) and not (self.cut == way and b"COMMIT\0" in data):
                target.sendall(data)
            if data:
                self.cut = None
                if self.closes:
                    self.close()
            source.shutdown(socket.SHUT_RDWR)
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        with suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relayed(postgres, postgres_server):
    with closing(Cutter(postgres_server.port)) as cutter:
        engine = open_database(postgres.replace(f":{postgres_server.port}/", f":{cutter.port}/"))
        with closing(Writer(engine)) as writer:
            yield cutter, writer, Reader(engine)
        engine.dispose()


@pytest.mark.parametrize("way", ["before", "after"])
def test_a_commit_whose_answer_is_lost_is_made_exactly_once(relayed, way):
    cutter, writer, reader = relayed
    cutter.cut = way
    for number in (1, 2):
        writer.commit(new_job(number)[1])
    assert (cutter.cut, sorted(job.id.number for job in reader.unfinished())) == (None, [1, 2])


def test_a_commit_whose_outcome_cannot_be_learnt_is_not_called_a_failure(relayed, monkeypatch):
    monkeypatch.setattr(line, "PATIENCE", 0)
    cutter, writer, _ = relayed
    cutter.cut, cutter.closes = "after", True
    with pytest.raises(line.InDoubt):
        writer.commit(new_job(1)[1])


def test_an_outage_fails_reads_and_commits_only_while_it_lasts(postgres, postgres_server):
    writer, reader = Writer(engine := open_database(postgres)), Reader(engine)
    writer.commit(new_job(1)[1])
    postgres_server.stop("immediate")
    try:
        with pytest.raises(StorageFailure, match=r"Nothing was saved\. Try again once it is back"):
            writer.commit(new_job(2)[1])
        with pytest.raises(Unreachable, match=r"Cannot reach PostgreSQL's database site\d+ on 127.0.0.1"):
            reader.unfinished()
    finally:
        postgres_server.start()
    writer.commit(new_job(2)[1])
    postgres_server.sql(
        postgres, "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'corral'"
    )
    writer.commit(new_job(3)[1])
    assert len(reader.unfinished()) == 3


def test_a_database_that_has_lost_commits_gets_no_more_from_that_server(postgres, postgres_server):
    writer = Writer(open_database(postgres))
    writer.commit(new_job(1)[1])
    postgres_server.sql(postgres, "UPDATE server SET commits = 0")  # as a replica that lagged has it
    with pytest.raises(Superseded):
        writer.commit(new_job(2)[1])


def test_commits_are_synced_whatever_the_database_says_and_nul_finds_nothing(postgres, postgres_server):
    postgres_server.sql(postgres, f"ALTER DATABASE {postgres.rpartition('/')[2]} SET synchronous_commit = off")
    with (engine := open_database(postgres)).connect() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
    assert Reader(engine).named("a\0", 5) == []


def test_each_wrong_database_is_named_without_its_password(postgres, postgres_server):
    postgres_server.sql(postgres, "CREATE TABLE jobs (title text)")
    for url, words in [
        (postgres, 'relation "jobs" already exists'),
        (postgres_server.url("missing"), 'database "missing" does not exist'),
        (postgres.replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
        (postgres.replace(PASSWORD, PASSWORD + "%zz"), "%25 for a %"),
        (postgres.replace(str(postgres_server.port), str(free_port())), "Connection refused"),
        (postgres_server.database("ENCODING SQL_ASCII LOCALE 'C' LOCALE_PROVIDER libc TEMPLATE template0"), "-E UTF8"),
    ]:
        with pytest.raises((Refusal, Unreachable), match=words) as caught:
            open_database(url)
        assert PASSWORD not in str(caught.value)
    assert postgres_server.sql(postgres, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("jobs",)]
    with pytest.raises(Refusal, match=r"corral.yaml:1: database is neither sqlite nor a URL") as caught:
        read_config(f"database: mysql://ada:{PASSWORD}@host/x".encode(), "corral.yaml")
    assert PASSWORD not in str(caught.value)


def test_a_read_without_the_right_or_the_time_fails_like_one_in_an_outage(postgres, postgres_server):
    url, role = postgres_server.for_plain_user(postgres), postgres.rpartition("/")[2]
    reader = Reader(open_database(url + "?options=-clock_timeout%3D50"))
    postgres_server.sql(postgres, f"REVOKE SELECT ON submissions FROM {role}")
    with pytest.raises(Unreachable, match=r"Cannot use PostgreSQL's .*: permission denied for table submissions"):
        reader.submitted_with("ada", "key")
    postgres_server.sql(postgres, f"GRANT SELECT ON submissions TO {role}")
    with changing(postgres) as other:
        other.exec_driver_sql("LOCK TABLE jobs")
        with pytest.raises(Unreachable, match="lock timeout"):
            reader.unfinished()
    assert reader.unfinished() == []


def test_a_commit_without_the_right_does_not_blame_the_disk(postgres, postgres_server):
    url, role = postgres_server.for_plain_user(postgres), postgres.rpartition("/")[2]
    with closing(Writer(engine := open_database(url))) as writer:
        postgres_server.sql(postgres, f"REVOKE UPDATE ON server FROM {role}")
        with pytest.raises(StorageFailure, match=r"permission denied.* Its admin must let Corral write again"):
            writer.commit(new_job(1)[1])
    engine.dispose()
