"""A real PostgreSQL on loopback. Under root it runs as `nobody`."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.harness import free_port, need

DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
PASSWORD = "s3cret"


class Postgres:
    def __init__(self):
        self._bin = DEBIAN[-1] if DEBIAN else Path(shutil.which("initdb") or "/missing/initdb").parent
        need(str(self._bin / "initdb"))
        need("psycopg", module=True)
        self.root, self.port, self._numbers = (
            Path(tempfile.mkdtemp(prefix="corral-pg-")),
            free_port(),
            itertools.count(),
        )
        self._account = {}
        (self.root / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.root, self.root / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        # English order, as most real ones have it.
        locale = ("--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en")
        self._run("initdb", "--username=corral", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", *locale)
        settings = f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n"
        with open(self.root / "data/postgresql.conf", "a") as file:
            file.write(settings)
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "--log=log", "--timeout=120")

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._run("pg_ctl", "stop", f"--mode={mode}")

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def url(self, name="postgres"):
        return f"postgresql://corral:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def database(self, options=""):
        """The URL of a new, empty one."""
        self.sql(self.url(), f"CREATE DATABASE {(name := f'site{next(self._numbers)}')} {options}")
        return self.url(name)

    def for_plain_user(self, url, owner=True):
        """The same database for a new role, which is no superuser and is named like it."""
        name = url.rpartition("/")[2]
        self.sql(url, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        if owner:
            self.sql(url, f"ALTER DATABASE {name} OWNER TO {name}")
        return url.replace("//corral:", f"//{name}:")

    def sql(self, url, statement):
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            return cursor.fetchall() if (cursor := connection.execute(statement)).description else None

    def close(self):
        if (self.root / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.root)

    def _run(self, program, *words):
        command = [self._bin / program, "--pgdata=data", *words]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, env={}, **self._account)
        assert done.returncode == 0, done.stdout + done.stderr
