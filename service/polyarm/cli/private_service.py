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
    """Start a service, and yield its URL. It shares no settings or data with the user's own."""
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("POLYARM_")
    }
    with TemporaryDirectory(prefix="polyarm-") as folder:
        command = [sys.executable, "-m", "polyarm", "serve", "--port", str(port)]
        # Its own process group keeps Ctrl-C from ending it before the caller has finished with it.
        service = subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True, process_group=0
        )
        try:
            assert service.stderr
            output = ""
            while not (address := re.search(r"Serving (http://\S+)", output)):
                if not (line := service.stderr.readline()):
                    raise PolyarmError(
                        output.strip().removeprefix("polyarm: ") or "the service did not start"
                    )
                output += line
            threading.Thread(
                target=shutil.copyfileobj, args=(service.stderr, sys.stderr, 1), daemon=True
            ).start()
            yield address[1]
        finally:
            service.kill()
            service.wait()
