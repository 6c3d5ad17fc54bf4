"""Worker processes: how each one starts, and how several are supervised on one port."""

import gc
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
from uvicorn.supervisors import Multiprocess

from polyarm.api.app import create_app
from polyarm.api.keyring import Keyring
from polyarm.settings import read_settings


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
        _Supervisor(config, [listener]).run()


class _Supervisor(Multiprocess):
    """Uvicorn's supervisor, extended to clean up after dead workers and to close the port on stopping."""

    _pids: frozenset[int | None] = frozenset()

    def init_processes(self) -> None:
        super().init_processes()
        self._drop_gauges_of_dead_workers()

    def keep_subprocess_alive(self) -> None:
        super().keep_subprocess_alive()
        self._drop_gauges_of_dead_workers()

    def terminate_all(self) -> None:
        # If the port stayed open, it would accept connections that no worker is left to answer.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()

    def _drop_gauges_of_dead_workers(self) -> None:
        """Tell Prometheus which workers have died, or their gauges' last values would stay in the sums."""
        before, self._pids = self._pids, frozenset(process.pid for process in self.processes)
        for pid in before - self._pids:
            mark_process_dead(pid)  # type: ignore[no-untyped-call]
