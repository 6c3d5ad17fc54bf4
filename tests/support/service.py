"""`polyarm serve` as a real process."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.programs import wait_until

POLYARM = [sys.executable, "-m", "polyarm"]


def clean_environment(**settings):
    """This process's environment with only the given settings, as in `admin_keys="a,b"`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("POLYARM_")}
    return environment | {f"POLYARM_{name.upper()}": str(value) for name, value in settings.items()}


def run_python(code, *args):
    command = [sys.executable, "-c", code, *args]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Service:
    """Started by `with`. `http` is an httpx client for it, holding the first admin key if there is one.

    `environment` holds variables other than its settings, and may change between starts.
    """

    def __init__(self, database_url, port=0, environment=None, **settings):
        self.environment = environment or {}
        self.database_url = database_url
        self.port = port
        self.settings = settings

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="polyarm-service-")
        self._log = Path(self._folder.name, "log")
        self.http = httpx.Client(timeout=60, trust_env=False)
        self.http.database_url = self.database_url  # for `assert_recount`
        if keys := self.settings.get("admin_keys"):
            self.http.headers["Authorization"] = f"Bearer {keys.split(',')[0]}"
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.kill()
        self._folder.cleanup()

    def start(self):
        """Start it, or start it again on the same port, and wait until it answers."""
        environment = clean_environment(database_url=self.database_url, port=self.port, **self.settings)
        environment |= {"TMPDIR": self._folder.name} | self.environment
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*POLYARM, "serve"], env=environment, stdout=log, stderr=log, process_group=0
            )
        self.port = int(wait_until(self._announcement, "the service to start")[1])
        self.http.base_url = self.url = f"http://127.0.0.1:{self.port}"
        self.http.get("/healthz").raise_for_status()

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def _announcement(self):
        assert self.process.poll() is None, self.log
        return re.search(r"Serving http://\S+:(\d+) ", self.log)
