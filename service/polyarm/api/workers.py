"""Worker processes: how each one starts, and how several are supervised on one port."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
from multiprocessing.process import BaseProcess
from random import Random
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from prometheus_client.multiprocess import mark_process_dead
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from polyarm.api.app import create_app
from polyarm.api.keyring import Keyring
from polyarm.errors import PolyarmError
from polyarm.settings import read_settings

logger = logging.getLogger(__name__)

# The supervisor checks twice a second, so this is 30 seconds. Checks are counted rather than time, because a
# machine that pauses the workers pauses their supervisor too.
SILENT_CHECKS = 60


def worker_app(keyring: Keyring) -> FastAPI:
    """Prepare a worker process and create its app. Uvicorn calls this once in each worker."""
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=(parent,), daemon=True).start()
    app = create_app(read_settings(), None, Random(), keyring)
    # Run the garbage collector seldom. Reference counting frees nearly all that a request allocates, so its
    # pauses only add latency.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    return app


def _stop_after(parent: BaseProcess) -> None:
    """Stop this worker when its supervisor dies. As an orphan, it would keep holding the port."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def run_workers(config: uvicorn.Config, listener: socket.socket) -> None:
    """Run several workers on one socket. They share their Prometheus metrics through a temporary folder."""
    with TemporaryDirectory(prefix="polyarm-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        supervisor = _Supervisor(config, [listener])
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise PolyarmError("a worker could not start; the log above says why")


class _Pulse:
    """Tells whether a worker has frozen, from the pings that a thread of uvicorn's answers in it."""

    def __init__(self, worker: Process) -> None:
        self._pipe = worker.parent_conn
        self._has_started = False
        self._silent_checks = 0
        self._pipe.send(b"ping")

    def has_stopped(self) -> bool:
        """Check once, without waiting. A worker may take any time to start."""
        if self._pipe.poll():
            self._has_started, self._silent_checks = self._pipe.recv(), 0
            self._pipe.send(b"ping")
        elif self._has_started:
            self._silent_checks += 1
        return self._silent_checks >= SILENT_CHECKS


class _Supervisor(Multiprocess):
    """Uvicorn's supervisor, but patient with a slow start, and it logs deaths and cleans up after them."""

    def __init__(self, config: uvicorn.Config, sockets: list[socket.socket]) -> None:
        super().__init__(config, sockets)
        self._pulses: dict[Process, _Pulse] = {}

    def keep_subprocess_alive(self) -> None:
        self._track_workers()
        for place, worker in enumerate(self.processes):
            if self.should_exit.is_set():
                return
            if worker.exitcode == STARTUP_FAILURE:  # another would fail in the same way
                self.should_exit.set()
            elif fault := self._fault_of(worker):
                logger.warning("The worker %s %s; starting another", worker.pid, fault)
                worker.kill()
                worker.join()
                self.processes[place] = Process(self.config, self.sockets)
                self.processes[place].start()

    def terminate_all(self) -> None:
        # If the port stayed open, it would accept connections that no worker is left to answer.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()

    def _fault_of(self, worker: Process) -> str | None:
        """Why a worker must be replaced, or None if it is well."""
        if (status := worker.exitcode) is None:
            return "has stopped answering" if self._pulses[worker].has_stopped() else None
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def _track_workers(self) -> None:
        """Take note of new workers, and drop the gauges of dead ones, which would stay in the sums."""
        for gone in self._pulses.keys() - set(self.processes):
            mark_process_dead(gone.pid)  # type: ignore[no-untyped-call]
        self._pulses = {worker: self._pulses.get(worker) or _Pulse(worker) for worker in self.processes}
