"""A throwaway PostgreSQL server, from the installed binaries."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.programs import UNPRIVILEGED, free_port, require, wait_until

PASSWORD = "throwaway-secret"


def postgres_program(name):
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return require(name, path=os.pathsep.join(map(str, installed)))


class Postgres:
    """Started by `with`. Given a `primary`, it is that server's standby."""

    def __init__(self, parent=None, primary=None, has_socket=False):
        self._has_socket = has_socket  # not by default, since a socket's path must be short
        self._primary = primary
        self._initdb = postgres_program("initdb")
        self.folder = Path(tempfile.mkdtemp(prefix="polyarm-postgres-", dir=parent))
        self.port = free_port()
        self._names = (f"db{number}" for number in itertools.count())

    def __enter__(self):
        (self.folder / "password").write_text(PASSWORD)
        if UNPRIVILEGED:
            shutil.chown(self.folder, UNPRIVILEGED["user"])
        if self._primary:
            options = "-D data --write-recovery-conf --checkpoint=fast --no-sync"
            self._run(postgres_program("pg_basebackup"), "-d", self._primary.url(), *options.split())
        else:
            options = "-D data -U polyarm --pwfile=password -A scram-sha-256 -E UTF8 --locale=C --no-sync"
            self._run(self._initdb, *options.split())
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def start(self):
        sockets = self.folder if self._has_socket else ""
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='{sockets}'"
        self._run(postgres_program("pg_ctl"), "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def stop(self, mode="fast"):
        self._run(postgres_program("pg_ctl"), "-D", "data", "-w", "-m", mode, "stop")

    def promote(self):
        self._run(postgres_program("pg_ctl"), "-D", "data", "-w", "promote")

    def configure(self, setting, value):
        """Change a setting of the running server, for its open connections too."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET {setting} = '{value}'")
            connection.execute("SELECT pg_reload_conf()")
            wait_until(lambda: connection.execute(f"SHOW {setting}").fetchone() == (value,), setting)

    def url(self, database="postgres"):
        return f"postgresql://polyarm:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """The URL of a new, empty database."""
        name = next(self._names)
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **UNPRIVILEGED)
        assert done.returncode == 0, done.stdout + done.stderr
