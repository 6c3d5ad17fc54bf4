"""Signals to the service and to its workers."""

import os
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from tests.api.driver import Experiment
from tests.connections.wire import Wire, request
from tests.support.programs import accepts_connections, python_starting_with, wait_until
from tests.support.service import POLYARM, clean_environment
from tests.support.workers import paused, total, workers_of

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_cuts_off_no_request_on_a_kept_connection(start_service, workers):
    service = start_service(workers=workers)
    experiment = Experiment.create(service.http)
    select, answered = request("POST", f"{experiment.path}/select"), []

    def call_until_told_to_close(wire):
        with wire:
            while True:
                answered.append((reply := wire.ask(select)).json["decision_id"])
                if reply.headers["connection"] == "close":
                    return

    with Wire(service) as idle, Wire(service) as uploading, ThreadPoolExecutor(8) as pool:
        idle.ask(request("GET", "/healthz"))
        uploading.send(request("POST", f"{experiment.path}/select", b"{}")[:-1])
        callers = pool.map(call_until_told_to_close, [Wire(service) for _ in range(8)])
        wait_until(lambda: len(answered) > 200, "traffic")
        service.process.terminate()
        wait_until(lambda: not accepts_connections(service.port), "the port to close")
        answered += [idle.ask(select).json["decision_id"], uploading.ask(b"}").json["decision_id"]]
        list(callers)
    assert service.process.wait(30) == 0
    assert "ERROR" not in service.log
    service.start()
    assert sorted(decision["decision_id"] for decision in experiment.log()) == sorted(answered)


def test_workers_end_with_their_parent(start_service):
    service = start_service(workers=2)
    workers = workers_of(service)
    try:
        service.process.kill()
        wait_until(lambda: not any(map(is_running, workers)), "the workers to end", 30)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(service.process.pid, signal.SIGKILL)
    service.start()  # on the same port


def test_workers_may_be_slow_to_start(start_service, tmp_path):
    # Uvicorn alone would wait 5 seconds for each in turn, and the limit on silence must not apply yet.
    environment = python_starting_with(
        "import sys, time\n"
        "if '--multiprocessing-fork' in sys.argv: time.sleep(12)\n"
        "elif 'serve' in sys.argv: import polyarm.api.workers as workers; workers.SILENT_CHECKS = 10",
        tmp_path,
    )
    service = start_service(workers=2, environment=environment)
    Experiment.create(service.http).select()
    assert "starting another" not in service.log


def test_a_worker_that_dies_or_freezes_is_logged_and_replaced(start_service, tmp_path):
    impatient = "import polyarm.api.workers as workers; workers.SILENT_CHECKS = 6"
    service = start_service(workers=2, environment=python_starting_with(impatient, tmp_path))

    def has_a_caller(worker):
        return any(each.status == psutil.CONN_ESTABLISHED for each in worker.net_connections("tcp"))

    killed, frozen = sorted(workers_of(service), key=has_a_caller)  # so `frozen` is known to have started
    service.http.headers["Connection"] = "close"
    service.http.get("/healthz")  # which ends that connection
    killed.kill()
    wait_until(lambda: f"worker {killed.pid} was killed by signal 9" in service.log, "the death")
    time.sleep(3)  # for the supervisor to hear that the other has started
    frozen.suspend()
    wait_until(lambda: f"worker {frozen.pid} has stopped answering" in service.log, "the freeze")
    Experiment.create(service.http).select()


def test_a_worker_that_cannot_start_fails_the_service(new_database, tmp_path):
    broken = "import polyarm.api.app as app; app.run_engine = None"
    environment = clean_environment(database_url=new_database("sqlite"), port=0, workers=2)
    environment |= python_starting_with(broken, tmp_path)
    done = subprocess.run([*POLYARM, "serve"], env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "a worker could not start" in done.stderr) == (1, True)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_dead_workers_queue_is_not_counted(start_service):
    service = start_service(workers=2)
    service.http.headers["Connection"] = "close"
    select = request("POST", f"{Experiment.create(service.http).path}/select")
    doomed, other = workers_of(service)
    for worker in (doomed, other):
        with paused(worker):  # until the other has started
            service.http.get("/healthz")
    with ExitStack() as opened:
        with paused(other):
            wires = [opened.enter_context(Wire(service)) for _ in range(50)]
            for wire in wires:
                wire.ask(request("GET", "/healthz"))

        def is_queued_after_one_more():
            if wires:
                wires.pop().send(select)
            return total(service.http, "polyarm_queue_depth") > 0

        with closing(sqlite3.connect(service.database_url.removeprefix("sqlite:///"), timeout=30)) as blocker:
            blocker.execute("BEGIN IMMEDIATE")
            wait_until(is_queued_after_one_more, "a queue")
            doomed.kill()
    wait_until(lambda: total(service.http, "polyarm_queue_depth") == 0, "the gauge to fall", 30)
