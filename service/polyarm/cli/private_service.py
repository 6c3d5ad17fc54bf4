"""A throwaway service in a process of its own, for the simulator and the demo."""

import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from polyarm.errors import PolyarmError


@contextmanager
def private_service(port: int = 0) -> Iterator[str]:
    """Yields its URL. It shares no settings or data with the user's own service."""
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("POLYARM_")
    }
    with TemporaryDirectory(prefix="polyarm-") as folder:
        command = [sys.executable, "-m", "polyarm", "serve", "--port", str(port)]
        # In a process group of its own it outlives Ctrl-C, until its user has finished with it.
        service = subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True, process_group=0
        )
        try:
            assert service.stderr
            said = ""
            while not (address := re.search(r"Serving (http://\S+)", said)):
                if not (line := service.stderr.readline()):
                    raise PolyarmError(said.strip().removeprefix("polyarm: ") or "the service did not start")
                said += line
            threading.Thread(
                target=shutil.copyfileobj, args=(service.stderr, sys.stderr, 1), daemon=True
            ).start()
            yield address[1]
        finally:
            service.kill()
            service.wait()
