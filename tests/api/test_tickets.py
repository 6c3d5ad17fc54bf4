"""A ticket opens one export for a minute, and nothing else."""

import time

import pytest

from polyarm.api import tickets
from tests.api.driver import Experiment, ok, refused
from tests.support.clocked import ClockedService
from tests.support.programs import wait_until

CSV = "/experiments/cta/decisions.csv"
KEYS = {"admin_keys": "admin", "app_keys": "app", "read_keys": "read,other-read"}


@pytest.fixture(scope="module")
def keyed(new_database):
    with ClockedService(new_database("sqlite"), **KEYS) as service:
        admin = {"Authorization": "Bearer admin"}
        for id in ("cta", "other"):
            ok(service.http.post("/experiments", json={"id": id, "arms": ["a"]}, headers=admin), 201)
            ok(service.http.post(f"/experiments/{id}/select", headers=admin))
        yield service


def ask(service, path=CSV, key="read"):
    return service.http.post("/tickets", json={"path": path}, headers={"Authorization": f"Bearer {key}"})


def ticket_for(service, path=CSV, key="read"):
    return ok(ask(service, path, key))


@pytest.mark.parametrize("key", ["read", "admin"])
@pytest.mark.parametrize("file", ["decisions.csv", "decisions.jsonl"])
def test_it_brings_the_export_as_an_attachment(keyed, key, file):
    path = f"/experiments/cta/{file}"
    saved = keyed.http.get(path, params=ticket_for(keyed, path, key))
    plain = keyed.http.get(path, headers={"Authorization": "Bearer read"})
    assert (saved.status_code, saved.content) == (200, plain.content)
    assert saved.headers["content-disposition"] == f'attachment; filename="cta-{file}"'
    assert "content-disposition" not in plain.headers


def test_the_rest_of_the_query_still_counts(keyed):
    ticket = ticket_for(keyed)
    last = keyed.http.get(CSV, params=ticket).text.splitlines()[-1].split('"')[1]
    assert len(keyed.http.get(CSV, params={"after": last} | ticket).text.splitlines()) == 1
    refused(keyed.http.get(CSV, params=ticket | {"typo": 1}), "invalid_request", "typo")


def test_it_opens_nothing_else(keyed):
    ticket = ticket_for(keyed)
    for path in ("other/decisions.csv", "cta/decisions.jsonl", "cta", "cta/report"):
        refused(keyed.http.get(f"/experiments/{path}", params=ticket), "unauthorized")
    refused(keyed.http.post("/tickets", params=ticket, json={"path": CSV}), "unauthorized")
    refused(keyed.http.get(CSV, headers={"Authorization": f"Bearer {ticket['ticket']}"}), "unauthorized")


def test_it_lasts_a_minute_and_cannot_be_prolonged(keyed, monkeypatch):
    now = time.time()
    monkeypatch.setattr(tickets, "time", lambda: now)
    ticket = ticket_for(keyed)
    now += 58
    assert keyed.http.get(CSV, params=ticket).status_code == 200
    now += 2
    refused(keyed.http.get(CSV, params=ticket), "unauthorized", "expired")
    expiry, signature = ticket["ticket"].split(".")
    forged = [tickets.issue(tickets.Secret("", owner), CSV) for owner in ("local", "read")]
    for altered in (f"{int(expiry) + 60}.{signature}", "x", ".", "é", "", *forged):
        refused(keyed.http.get(CSV, params={"ticket": altered}), "unauthorized")


def test_it_works_on_another_replica_for_as_long_as_its_key_does(keyed):
    with ClockedService(keyed.database_url, **KEYS | {"read_keys": "read"}) as replica:
        assert replica.http.get(CSV, params=ticket_for(keyed)).status_code == 200
        refused(replica.http.get(CSV, params=ticket_for(keyed, key="other-read")), "unauthorized")


@pytest.mark.parametrize(
    "path", ["/metrics", f"/prefix{CSV}", f"{CSV}?after=1", f"{CSV}\n", '/experiments/a"b/decisions.csv']
)
def test_only_an_export_has_one(keyed, path):
    refused(ask(keyed, path), "invalid_request", "an export's path")


def test_a_failure_is_not_saved_as_the_file(keyed):
    path = "/experiments/missing/decisions.csv"
    refused(reply := keyed.http.get(path, params=ticket_for(keyed, path)), "experiment_not_found")
    assert "content-disposition" not in reply.headers


def test_without_keys_it_serves_only_this_machine_and_stays_out_of_the_log(start_service):
    service = start_service(access_log=True)
    Experiment.create(service.http, id="cta")
    ticket = ticket_for(service)
    assert "attachment" in service.http.get(CSV, params=ticket).headers["content-disposition"]
    refused(service.http.get(CSV, params=ticket, headers={"X-Forwarded-For": "192.0.2.1"}), "forbidden")
    wait_until(lambda: service.log.count(f"{CSV}?ticket=") == 2, "the access log")
    assert ticket["ticket"].split(".")[1] not in service.log
