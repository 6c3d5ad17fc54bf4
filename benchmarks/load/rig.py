"""Servers on a real disk, and wrk to load them."""

import json
import random
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import psycopg

from benchmarks.simulated import print_heading, print_row
from tests.support.manual import ROOT
from tests.support.postgres import Postgres
from tests.support.programs import accepts_connections, free_port, require, wait_until
from tests.support.relay import Relay
from tests.support.service import Service

DATABASES = ("SQLite", "PostgreSQL")
FAR = "far-PostgreSQL"  # 1 ms away in each direction
ADMIN_KEY = "benchmark-admin-key"
SCRIPT = Path(__file__).with_name("traffic.lua")


@dataclass(frozen=True)
class Workload:
    name: str  # the prefix of its experiments' ids
    experiments: int = 1
    arms: int = 10
    batch: int = 0
    keys: bool = True  # whether each select has a new random key
    connections: int = 64
    definition: dict = field(default_factory=dict)

    def create(self, service):
        for number in range(1, self.experiments + 1):
            id = f"{self.name}-{number}"
            arms = [f"{id}/{arm}" for arm in range(self.arms)]
            service.http.post(
                "/experiments", json={"id": id, "arms": arms, **self.definition}
            ).raise_for_status()

    def stored(self, service):
        """The selections and rewards that the service has counted."""
        page = service.http.get("/experiments", params={"q": f"{self.name}-", "limit": 1000}).json()
        arms = [arm for experiment in page["experiments"] for arm in experiment["arms"]]
        return sum(arm["selections"] for arm in arms), sum(arm["n"] for arm in arms)


@dataclass(frozen=True)
class Measurement:
    selects: int
    rewards: int
    faults: int
    seconds: float
    p50_ms: float
    p99_ms: float

    @property
    def rate(self):
        return (self.selects + self.rewards) / self.seconds


def load(url, workload, seconds, during=None):
    """Run wrk for `seconds`, or until the function `during` returns. Any failed request is an error."""
    options = ["-t1", f"-c{workload.connections}", f"-d{seconds}s", "--timeout", "30s", "-s", SCRIPT]
    keys, seed = "keys" if workload.keys else "none", random.getrandbits(31)
    arguments = [workload.name, workload.experiments, workload.batch, keys, seed]
    with subprocess.Popen(map(str, ["wrk", *options, url, "--", *arguments]), stdout=subprocess.PIPE) as wrk:
        if during:
            try:
                during()
            finally:
                wrk.send_signal(signal.SIGINT)
        measured = Measurement(**json.loads(wrk.stdout.read().splitlines()[-1]))
    assert measured.rewards, f"no reward was acknowledged in {workload.name}"
    assert not measured.faults, f"{measured.faults} requests failed in {workload.name}"
    return measured


def load_and_verify(service, workload, seconds, during=None):
    """Also check that the service counted all that it acknowledged, and no more than was sent."""
    before = workload.stored(service)
    measured = load(service.url, workload, seconds, during)
    service.http.delete("/experiments/none")  # a write, so it waits for those that wrk left unanswered
    wait_until(lambda: "polyarm_queue_depth 0.0" in service.http.get("/metrics").text, "the queue to empty")
    # What wrk left unanswered, and what an earlier run left pending and has since been defaulted.
    unanswered = (workload.connections + 1) * max(workload.batch, 1) + max(before[0] - before[1], 0)
    for old, new, acknowledged in zip(
        before, workload.stored(service), (measured.selects, measured.rewards), strict=True
    ):
        assert acknowledged <= new - old <= acknowledged + unanswered, f"{workload.name} miscounted"
    return measured


def fill(service, id, decisions, reward=True, visits=({},)):
    """Store decisions through the batch endpoints, one in ten with a reward of 1."""
    for _ in range(decisions // 1000):
        items = [{"experiment": id} | random.choice(visits) for _ in range(1000)]
        selected = service.http.post("/batch/select", json={"items": items})
        results = selected.raise_for_status().json()["results"]
        if reward:
            items = [
                {"experiment": id, "decision_id": result["decision_id"], "reward": random.random() < 0.1}
                for result in results
            ]
            service.http.post("/batch/reward", json={"items": items}).raise_for_status()


def run_in_node(service, code):
    """Run JavaScript in which `client` is a client of the service, and return what it prints."""
    options = {"apiKey": ADMIN_KEY, "timeout": 60_000, "selectTimeout": 60_000}
    start = f"""
        import {{ Client }} from "{(ROOT / "service/polyarm/polyarm.js").as_uri()}";
        const client = new Client("{service.url}", {json.dumps(options)});
    """
    return subprocess.check_output([require("node"), "--input-type=module", "--eval", start + code])


def megabytes(service):
    return psutil.Process(service.process.pid).memory_info().rss / 1e6


class Rig(ExitStack):
    """Starts servers, and removes them and their data at the end."""

    def __enter__(self):
        # Unlike /tmp, /var/tmp is on a real disk wherever it exists, so a sync costs what it should.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="polyarm-", dir="/var/tmp")))
        self.folder.chmod(0o755)
        kind = subprocess.check_output(["stat", "-f", "-c", "%T", self.folder], text=True).strip()
        assert kind not in ("tmpfs", "ramfs"), f"{self.folder} is in memory, where a sync costs nothing"
        self.postgres = self.enter_context(Postgres(self.folder))
        self._recycle_log_files()
        return self

    def _recycle_log_files(self):
        """A server that has been running reuses its log files. A new one stalls a commit to create each."""
        with psycopg.connect(self.postgres.url(), autocommit=True) as connection:
            for _ in range(64):
                connection.execute("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
            connection.execute("CHECKPOINT")

    def database(self, kind):
        if kind == "PostgreSQL":
            return self.postgres.new_database()
        if kind == FAR:
            relay = self.enter_context(Relay(self.postgres.port, delay=0.001))
            return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{relay.port}/")
        return f"sqlite:///{tempfile.mkdtemp(dir=self.folder)}/polyarm.db"

    def service(self, kind):
        keys = {"admin_keys": ADMIN_KEY, "app_keys": "benchmark-app-key"}
        service = self.enter_context(Service(self.database(kind), **keys))
        service.http.headers["Connection"] = "close"  # it idles for minutes between calls
        return service

    def floor(self):
        return self.enter_context(_empty_app())


@contextmanager
def _empty_app():
    """Serve floor.py with uvicorn's fastest options, and yield its URL."""
    port = free_port()
    options = (
        f"--port {port} --loop uvloop --http httptools --log-level warning "
        "--no-access-log --no-proxy-headers --no-server-header"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "uvicorn", "benchmarks.load.floor:app", *options.split()]
    ) as server:
        try:
            wait_until(lambda: accepts_connections(port), "the empty app")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def print_table(header, rows):
    print_heading(*header)
    for row in rows:
        print_row(*row)
    print()
