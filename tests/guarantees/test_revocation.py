"""A key that leaves the keys file is refused by every process, with no restart."""

from contextlib import ExitStack

import psutil

from tests.api.driver import ok, refused
from tests.connections.wire import Wire, request
from tests.support.keys import entry, holder, write_keys
from tests.support.programs import wait_until
from tests.support.workers import paused, workers_of


def in_place(path, *entries):
    write_keys(path, *entries)


def by_rename(path, *entries):
    write_keys(path.with_suffix(".new"), *entries).replace(path)


def as_kubernetes_does(path, *entries):
    """The file is a link through `..data`, which is itself a link that is swapped to a new folder."""
    version = path.with_name(f"..version-{len(entries)}")
    version.mkdir()
    write_keys(version / path.name, *entries)
    path.with_name("..data_tmp").symlink_to(version.name)
    path.with_name("..data_tmp").replace(path.with_name("..data"))
    if not path.is_symlink():
        path.symlink_to(f"..data/{path.name}")


def status(wire, name):
    return wire.ask(request("GET", "/access", b"", f"X-API-Key: {name}-secret")).status


def test_on_open_connections_to_each_worker_of_two_replicas(start_service, new_database, tmp_path):
    path, url = tmp_path / "keys.yaml", new_database("postgres")
    ways = [as_kubernetes_does, in_place, by_rename]
    entries = [entry(way.__name__) for way in ways] + [entry("stays")]
    as_kubernetes_does(path, *entries)
    single, several = (start_service(url, keys_file=path, workers=count, access_log=True) for count in (1, 2))
    with ExitStack() as opened:
        wires = [opened.enter_context(Wire(single))]
        for worker in workers_of(several):
            with paused(worker):  # so that the other one takes the connection
                wires.append(opened.enter_context(Wire(several)))
                assert status(wires[-1], "stays") == 200

        for way in ways:
            revoked = entries.pop(0)["name"]
            assert [status(wire, revoked) for wire in wires] == [200] * 3
            way(path, *entries)

            def is_refused_everywhere(revoked=revoked):
                assert [status(wire, "stays") for wire in wires] == [200] * 3
                return [status(wire, revoked) for wire in wires] == [401] * 3

            wait_until(is_refused_everywhere, "the revocation")
    assert "secret" not in single.log + several.log


def test_a_worker_that_starts_while_the_file_is_broken_has_the_last_good_keys(start_service, tmp_path):
    path = write_keys(tmp_path / "keys.yaml", entry("old"), entry("older"))
    service = start_service(keys_file=path, workers=2)
    write_keys(path, entry("new"))
    wait_until(lambda: service.log.count("KEYS_FILE: 1") == 3, "the supervisor and both workers")
    path.write_text("- {")
    for worker in (workers := workers_of(service)):
        worker.kill()
    psutil.wait_procs(workers)
    with holder(service, "new") as new, holder(service, "old") as old:
        ok(new.get("/access"))
        refused(old.get("/access"), "unauthorized")
