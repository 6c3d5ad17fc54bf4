"""After each fault, under load, all that was acknowledged is there exactly once."""

import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.load import Load
from tests.support.postgres import PASSWORD, Postgres
from tests.support.programs import UNPRIVILEGED, accepts_connections, free_port, require, wait_until
from tests.support.recount import assert_recount
from tests.support.relay import Relay

OTHER_BACKENDS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def assert_refused_outright(refusals):
    """They name the database's absence, so none of them sat out the deadline."""
    assert {reply.json()["detail"].partition(".")[0] for reply in refusals} == {
        "The database is not available"
    }
    assert all(reply.headers["retry-after"] for reply in refusals)


def test_postgres_crashes_and_comes_back(shop):
    with Postgres() as postgres:
        service = shop(postgres.new_database())
        with Load([service.url], "shop") as load:
            for mode in ("fast", "immediate"):
                postgres.stop(mode)
                assert service.http.post("/experiments/shop/select").status_code == 503
                assert service.http.get("/readyz").status_code == 503
                assert service.http.get("/healthz").status_code == 200
                postgres.start()
                load.wait_for_more()
                assert service.http.get("/readyz").status_code == 200
        assert_refused_outright(load.refusals)
        load.assert_counted_once(service.http)
        assert PASSWORD not in service.log
        assert "Traceback" not in service.log


def test_postgres_connections_are_cut(shop, new_database, connect):
    service = shop(new_database("postgres"))
    with Load([service.url], "shop") as load, connect(service.database_url) as connection:
        for _ in range(10):
            assert connection.execute(f"SELECT pg_terminate_backend(pid) {OTHER_BACKENDS}").fetchall()
            load.wait_for_more(30)
    load.assert_counted_once(service.http)


def test_a_proxy_stops_forwarding_on_open_connections(shop, postgres):
    with Relay(postgres.port) as relay:
        service = shop(postgres.new_database().replace(f":{postgres.port}/", f":{relay.port}/"))
        with Load([service.url], "shop") as load:
            relay.stall()
            load.wait_for_more()
        # Each refusal takes the 5 seconds of a deadline, so no caller went unserved for 10.
        assert len(load.refusals) <= load.threads
        assert service.http.get("/readyz").status_code == 200
        load.assert_counted_once(service.http)


def test_the_writers_backend_is_stopped(shop, own_postgres, connect):
    service = shop(own_postgres.new_database())
    with connect(service.database_url) as connection:
        connection.execute("ALTER TABLE decisions ADD backend int DEFAULT pg_backend_pid()")
        service.http.post("/experiments/shop/select").raise_for_status()
        backend = psutil.Process(connection.execute("SELECT backend FROM decisions").fetchone()[0])
    backend.suspend()
    try:
        assert service.http.post("/experiments/shop/select").status_code == 200
        assert service.http.get("/readyz").status_code == 200
    finally:
        backend.resume()
    assert len(assert_recount(service.http, "shop")) == 2


def test_postgres_fails_over_to_a_synchronous_standby(shop, own_postgres, connect):
    primary, name = own_postgres, own_postgres.new_database().rpartition("/")[2]
    with Postgres(primary=primary) as standby:
        primary.configure("synchronous_standby_names", "*")
        with connect(primary.url()) as connection:
            in_step = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
            wait_until(lambda: connection.execute(in_step).fetchone(), "the standby to catch up")
        # Each order of the hosts, so that one replica must pass over the standby and one over a dead primary.
        replicas = [
            shop(f"postgresql://polyarm:{PASSWORD}@127.0.0.1:{one.port},127.0.0.1:{two.port}/{name}")
            for one, two in ((primary, standby), (standby, primary))
        ]
        with Load([replica.url for replica in replicas], "shop") as load:
            assert not load.refusals
            primary.stop("immediate")
            assert [replica.http.get("/readyz").status_code for replica in replicas] == [503, 503]
            standby.promote()
            load.wait_for_more()
        for replica in replicas:
            assert replica.http.get("/readyz").status_code == 200
            replica.http.post("/experiments/shop/select", json={"key": replica.url}).raise_for_status()
            load.assert_counted_once(replica.http)
            assert PASSWORD not in replica.log


def test_nothing_is_acknowledged_without_the_synchronous_standby(shop, own_postgres):
    service = shop(own_postgres.new_database())
    own_postgres.configure("synchronous_standby_names", "absent")
    wait_until(lambda: service.http.get("/readyz").status_code == 503, "commits to wait for the standby")
    assert service.http.post("/experiments/shop/select").status_code == 503
    own_postgres.configure("synchronous_standby_names", "")
    wait_until(lambda: service.http.get("/readyz").is_success, "readiness")
    assert_recount(
        service.http, "shop", [service.http.post("/experiments/shop/select").json()["decision_id"]]
    )


def test_a_replica_freezes_in_mid_transaction(shop, new_database, connect):
    url = new_database("postgres")
    frozen, healthy = shop(url), shop(url)
    holding_locks = f"SELECT 1 {OTHER_BACKENDS} AND state = 'idle in transaction' AND backend_xid IS NOT NULL"

    def caught_in_a_transaction():
        frozen.process.send_signal(signal.SIGSTOP)
        connection.execute("SELECT pg_sleep(0.05)")
        if not (caught := connection.execute(holding_locks).fetchone()):
            frozen.process.send_signal(signal.SIGCONT)
        return caught

    with Load([frozen.url], "shop") as load, connect(url) as connection:
        wait_until(caught_in_a_transaction, "the replica to freeze while it holds a lock")
        # A request that waits 5 seconds is answered with 503, so this success came sooner.
        reply = healthy.http.post("/experiments/shop/select", json={"key": "meanwhile"})
        frozen.process.send_signal(signal.SIGCONT)
        assert reply.status_code == 200
        load.wait_for_more()
    load.assert_counted_once(healthy.http)


@pytest.fixture
def through_pgbouncer(postgres):
    """The URL of a new database, behind a pool of two connections in transaction mode."""
    pgbouncer, port = require("pgbouncer"), free_port()
    with tempfile.TemporaryDirectory(prefix="polyarm-pgbouncer-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"polyarm" "{PASSWORD}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        with subprocess.Popen([pgbouncer, "-q", "ini"], cwd=folder, **UNPRIVILEGED) as process:
            try:
                wait_until(lambda: accepts_connections(port), "PgBouncer")
                yield postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
            finally:
                process.kill()


def test_two_replicas_through_pgbouncer(shop, through_pgbouncer):
    replicas = [shop(through_pgbouncer) for _ in range(2)]
    with Load([replica.url for replica in replicas], "shop") as load:
        load.wait_for_more(300)
        replicas[0].kill()
        load.wait_for_more()
    assert not load.refusals
    load.assert_counted_once(replicas[1].http)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can change another process's limits")
def test_a_sqlite_file_cannot_grow_for_a_while(shop, new_database):
    service = shop(new_database("sqlite"))
    with Load([service.url], "shop") as load:
        size = Path(service.database_url.removeprefix("sqlite:///")).stat().st_size
        limits = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (max(size, 65536), limits[1]))
        wait_until(lambda: len(load.refusals) > 20, "the file to reach its limit")
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, limits)
        load.wait_for_more()
    assert_refused_outright(load.refusals)
    load.assert_counted_once(service.http)
    service.kill()
    service.start()
    load.assert_counted_once(service.http)
