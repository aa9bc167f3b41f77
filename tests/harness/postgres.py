"""A PostgreSQL server of the tests' own, on loopback."""

import glob
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from relay.shared.database.postgres import postgres_engine
from relay.shared.database.schema import migrate
from tests.harness.ports import free_port


def find_postgres():
    """The folder of its programs. Debian keeps them off PATH."""
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    initdb = found[-1] if found else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


class Postgres:
    def __init__(self, durable=False):
        self.programs = find_postgres()
        self.folder = Path(tempfile.mkdtemp(prefix="relay-postgres-"))
        self.port = free_port()
        self._durable = durable
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if self._user:
            os.chown(self.folder, self._user, -1)

    def __enter__(self):
        # Texts sort as in most real databases, which is not by their bytes.
        locale = "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"
        self._run("initdb", "-U", "relay", "-A", "trust", "-E", "UTF8", *locale, "--no-sync")
        self.start()
        self._execute("CREATE DATABASE migrated")
        engine = postgres_engine(self.url("migrated"))
        migrate(engine)
        engine.dispose()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c max_connections=300 -c deadlock_timeout=200ms"
        # Tests kill processes, not the machine, so what the system has cached is safe.
        options += "" if self._durable else " -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    def stop(self):
        """Like a crash: it recovers from its log at the next start."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, name):
        return f"postgresql://relay@127.0.0.1:{self.port}/{name}"

    def new_database(self, migrated=True):
        name = f"test{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {'migrated' if migrated else 'template0'}")
        return self.url(name)

    def drop(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, capture_output=True)
