"""The dashboard as deployed: on PostgreSQL, through nginx, with TLS and a prefix, and across outages."""

import json
import signal
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    KEYS,
    begin_creating,
    button,
    confirm,
    create,
    decisions_shown,
    dialog,
    field,
    fill,
    rows,
    send_traffic,
    sign_in,
    stored,
    visit,
)
from tests.dashboard.tls import tls_in_front_of
from tests.deployment.nginx import nginx
from tests.support.postgres import Postgres
from tests.support.programs import wait_until
from tests.support.service import Service

ADJUSTABLE_TIMEOUT = """() => {
    const timeout = AbortSignal.timeout.bind(AbortSignal);
    AbortSignal.timeout = (usual) => timeout(window.patience ?? usual);
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with (
        Postgres() as postgres,
        Service(postgres.new_database(), **KEYS) as replica,
        nginx(replica.port, replica.port) as proxy,
        tls_in_front_of(proxy, tmp_path_factory.mktemp("tls")) as url,
    ):
        yield SimpleNamespace(url=url, http=replica.http, replica=replica, postgres=postgres)


@pytest.fixture
def device():
    return {"ignore_https_errors": True, "permissions": ["clipboard-read", "clipboard-write"]}


@pytest.fixture
def page(page, site, expected_failures):
    expected_failures += ["status of 401", "status of 404", "status of 409", "status of 503"]
    page.goto(f"{site.url}/")
    sign_in(page)
    expect(page.locator("h1")).to_have_text("Experiments")
    return page


def test_an_experiment_is_created_watched_and_exported(page, site, fresh_id):
    begin_creating(page, site, fresh_id, arms="a/b\n100%")
    confirm(page, "Create")
    send_traffic(site, fresh_id, 1000, lambda _: 1)
    expect(decisions_shown(page)).to_have_text("1,000")
    button(page, "Deactivate a/b").click()
    confirm(page, "Deactivate")
    expect(page.locator(".revisions tbody tr").first).to_contain_text("Deactivated “a/b”")

    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    assert f"{site.url}/experiments/{fresh_id}/select" in page.evaluate("navigator.clipboard.readText()")

    button(page, "Export").click()
    fill(page, {"Format": "JSON Lines"})
    with page.expect_download() as download:
        confirm(page, "Download")
    assert [json.loads(line)["reward"] for line in download.value.path().read_text().splitlines()] == [
        1
    ] * 1000


@pytest.mark.parametrize("failing", ["postgres", "replica"])
def test_the_page_and_a_half_typed_form_outlast_an_outage(page, site, fresh_id, failing):
    create(site, fresh_id, ["a"])
    visit(page, site, fresh_id)
    button(page, "Add arm").click()
    fill(page, {"Name": "b"})
    part = getattr(site, failing)
    part.stop()
    try:
        expect(dialog(page).locator(".outage")).to_contain_text("may be out of date")
        button(dialog(page), "Add arm").click()
        expect(dialog(page)).to_contain_text("Nothing was done")
        expect(rows(page)).to_have_count(1)
    finally:
        part.start()
    expect(dialog(page).locator(".outage")).to_be_hidden()
    expect(field(page, "Name")).to_have_value("b")
    wait_until(lambda: site.http.get("/readyz").is_success, "writes to work again")
    confirm(page, "Add arm")
    expect(rows(page).locator(".name")).to_have_text(["a", "b"])


def test_a_create_that_times_out_on_a_frozen_service_is_found_to_be_done(
    page, site, fresh_id, expected_failures
):
    expected_failures.append("net::ERR_")
    page.evaluate(ADJUSTABLE_TIMEOUT)
    begin_creating(page, site, fresh_id)

    def freeze_at_the_creation(route):
        """The dialog first asks whether the id is free, and that is answered."""
        if route.request.method == "POST":
            site.replica.process.send_signal(signal.SIGSTOP)
        route.continue_()

    page.route("**/experiments", freeze_at_the_creation)
    try:
        page.evaluate("window.patience = 4_000")
        button(page, "Create").click()
        expect(dialog(page).get_by_role("status")).to_contain_text("may or may not have been done")
        page.evaluate("window.patience = null")
    finally:
        site.replica.process.send_signal(signal.SIGCONT)
    expect(page.locator("h1")).to_have_text(fresh_id)
    assert len(stored(site, fresh_id)["arms"]) == 2
