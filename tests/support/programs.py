"""Finding and running the real programs that tests use."""

import os
import shutil
import socket
import time

import pytest

# PostgreSQL and PgBouncer refuse to run as root.
UNPRIVILEGED = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}


def require(program, path=None):
    """The program's path. Without it the test skips, which CI counts as a failure."""
    folders = os.pathsep.join(filter(None, [path, os.environ["PATH"], "/usr/sbin"]))
    return shutil.which(program, path=folders) or pytest.skip(f"{program} is not installed")


def python_starting_with(code, folder):
    """The variables that make a Python process run `code` first."""
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what, seconds=60):
    """The condition's first true value. The limit only ends a hung test; it measures nothing."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value
