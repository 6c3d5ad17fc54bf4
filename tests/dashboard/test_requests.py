"""A dialog tells the true state of its request, and loses nothing, whatever the service and others do."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    KEYS,
    at_both_widths,
    begin_creating,
    button,
    change,
    confirm,
    create,
    decisions_shown,
    dialog,
    field,
    fill,
    pass_on,
    rows,
    send_traffic,
    sign_in,
    stored,
    visit,
    wait_in,
)
from tests.support.stub import break_off, stub_server


def test_a_change_that_has_been_sent_cannot_be_cancelled(page, service, fresh_id, network):
    create(service, fresh_id, ["a", "b"])
    visit(page, service, fresh_id)
    button(page, "Deactivate b").click()
    button(dialog(page), "Deactivate").click()
    write = network.next_write()
    expect(button(page, "Cancel")).to_be_hidden()
    for _ in range(3):
        page.keyboard.press("Escape")
        expect(dialog(page)).to_be_visible()
    write.continue_()
    expect(dialog(page)).to_have_count(0)
    expect(rows(page).last).to_contain_text("Inactive")


def test_no_dialog_opens_until_the_page_shows_the_last_change(page, service, fresh_id):
    create(service, fresh_id, ["a", "b"])
    visit(page, service, fresh_id)
    button(page, "Settings").click()
    fill(page, {"Description": "New"})
    refreshes = []
    page.route("**/timeline", lambda route: refreshes.append(route))
    wait_in(page, lambda: refreshes, "a refresh that began before the change")
    confirm(page, "Save")
    refreshes.pop().continue_()
    wait_in(page, lambda: refreshes, "the next refresh")

    expect(button(page, "Settings")).to_be_focused()
    for name in ("Settings", "Delete", "Edit a"):
        expect(button(page, name)).to_be_disabled()
        button(page, name).click(force=True)
        assert dialog(page).count() == 0

    refreshes.pop().continue_()
    button(page, "Settings").click()
    expect(field(page, "Description")).to_have_value("New")


def test_a_cancelled_export_neither_downloads_nor_closes_the_next_form(page, service, fresh_id, network):
    create(service, fresh_id, ["a"])
    downloads = []
    page.on("download", lambda download: downloads.append(download.suggested_filename))
    visit(page, service, fresh_id)
    button(page, "Export").click()
    button(page, "Download").click()
    cancelled = network.next_write()
    button(page, "Cancel").click()

    button(page, "Export").click()
    fill(page, {"Format": "JSON Lines"})
    with page.expect_request_finished(lambda request: request.method == "POST"):
        cancelled.continue_()
    button(page, "Download").click()
    network.next_write().continue_()
    assert wait_in(page, lambda: downloads, "the download") == [f"{fresh_id}-decisions.jsonl"]


@pytest.mark.parametrize("fault", ["refused", "cut short"])
def test_an_export_that_fails_is_a_failed_download(page, service, fresh_id, fault, expected_failures):
    expected_failures.append("net::ERR_")  # once the proxy has gone

    def proxy(request):
        if "ticket=" not in request.path:
            pass_on(request, service, request.path)
        elif fault == "refused":
            request.send_error(503)
        else:
            break_off(request, b"decision_id\r\n" * 1000)

    create(service, fresh_id, ["a"])
    with stub_server(proxy) as port:
        page.goto(f"http://127.0.0.1:{port}/#/experiments/{fresh_id}")
        button(page, "Export").click()
        with page.expect_download() as download:
            confirm(page, "Download")
        assert download.value.failure()
        expect(page.locator("h1")).to_have_text(fresh_id)


def test_a_create_whose_answer_is_lost_is_found_to_be_done(page, service, fresh_id, network):
    begin_creating(page, service, fresh_id)
    button(page, "Create").click()
    write = network.next_write()
    network.is_down = True
    write.fetch()
    write.abort("timedout")
    expect(dialog(page).get_by_role("status")).to_contain_text("may or may not have been done")
    expect(dialog(page).locator(".outage")).to_contain_text("cannot be reached")
    expect(button(page, "Close")).to_be_visible()
    assert field(page, "Id").evaluate("input => Boolean(input.closest('[inert]'))")
    network.is_down = False
    expect(page.locator("h1")).to_have_text(fresh_id)
    expect(dialog(page)).to_have_count(0)


@pytest.mark.parametrize("then", ["it arrives late", "it is sent again", "both"])
def test_a_create_that_has_not_arrived_says_so(page, service, fresh_id, network, then):
    begin_creating(page, service, fresh_id)
    button(page, "Create").click()
    lost = network.next_write()
    lost.abort("timedout")
    expect(dialog(page).get_by_role("status")).to_contain_text("has not been done")
    if then != "it arrives late":
        button(page, "Create").click()
        repeat = network.next_write()
    if then != "it is sent again":
        service.http.post("/experiments", json=lost.request.post_data_json).raise_for_status()
    if then != "it arrives late":
        repeat.continue_()
    expect(page.locator("h1")).to_have_text(fresh_id)


def test_an_older_experiment_does_not_pass_for_a_new_one(page, service, fresh_id, network):
    def create_and_lose_the_refusal(meanwhile):
        button(page, "Create").click()
        write = network.next_write()
        meanwhile()
        assert write.fetch().status == 409
        write.abort("timedout")

    begin_creating(page, service, fresh_id)
    create_and_lose_the_refusal(lambda: create(service, fresh_id, ["a", "b", "c"]))
    expect(dialog(page).get_by_role("status")).to_contain_text("has not been done")
    button(page, "Create").click()
    expect(dialog(page)).to_contain_text("An experiment with this id exists.")


@at_both_widths
def test_a_change_that_went_through_is_done_though_it_has_been_undone(page, service, fresh_id, network):
    create(service, fresh_id, ["a", "b"])
    visit(page, service, fresh_id)
    button(page, "Pin a").click()
    button(dialog(page), "Pin").click()
    write = network.next_write()
    assert write.request.url.endswith("?if_revision=1")
    write.fetch()
    change(service, fresh_id, pinned_arm=None)
    write.abort("timedout")
    expect(dialog(page)).to_have_count(0)
    assert stored(service, fresh_id)["pinned_arm"] is None


def test_each_kind_of_edit_is_found_among_the_revisions(page, service, fresh_id, network):
    create(service, fresh_id, ["a", "b"], metrics={"old": {}})
    visit(page, service, fresh_id)

    def lose_the_reply(action):
        button(dialog(page), action).click()
        write = network.next_write()
        assert write.fetch().ok
        write.abort("timedout")

    edits = [
        ("Settings", {"Wait for a reward": "2", "Half-life": "2", "Which is better?": "Lower"}, "Save"),
        ("Add arm", {"Name": "c"}, "Add arm"),
        ("Edit c", {"Payload": '{"price": 1.0}', "Traffic limit": "5"}, "Save"),
        ("Deactivate c", {}, "Deactivate"),
        ("Delete c", {}, "Delete"),
    ]
    for opener, typed, action in edits:
        button(page, opener).click()
        fill(page, typed)
        lose_the_reply(action)
        expect(dialog(page)).to_have_count(0)
    assert stored(service, fresh_id)["revision"] == 1 + len(edits)
    button(page, "Delete").click()
    lose_the_reply("Delete")
    expect(page.locator("h1")).to_have_text("Experiments")


def test_what_is_typed_after_a_lost_request_outlasts_its_late_arrival(page, service, fresh_id, network):
    create(service, fresh_id, ["a"])
    visit(page, service, fresh_id)
    button(page, "Settings").click()
    fill(page, {"Description": "First"})
    button(dialog(page), "Save").click()
    lost = network.next_write()
    lost.abort("timedout")
    expect(dialog(page).get_by_role("status")).to_contain_text("has not been done")
    fill(page, {"Description": "Second"})
    service.http.patch(lost.request.url, json=lost.request.post_data_json).raise_for_status()
    expect(dialog(page).get_by_role("status")).to_contain_text("typed since has not been saved")
    button(dialog(page), "Save").click()
    button(dialog(page), "Save anyway").click()
    network.next_write().continue_()
    expect(dialog(page)).to_have_count(0)
    assert stored(service, fresh_id)["description"] == "Second"


def test_a_dialog_shows_an_outage_only_while_it_lasts(page, service, fresh_id, network):
    create(service, fresh_id, ["a", "b"])
    visit(page, service, fresh_id)
    button(page, "Pin a").click()
    network.is_down = True
    button(dialog(page), "Pin").click()
    expect(dialog(page)).to_contain_text("Nothing was done")
    expect(dialog(page).locator(".outage")).to_be_in_viewport()
    network.is_down = False
    expect(dialog(page).locator(".outage")).to_be_hidden()
    assert "cannot be reached" not in dialog(page).inner_text()


def test_a_form_outlasts_a_change_of_page_during_an_outage(page, service, fresh_id, network):
    create(service, fresh_id, ["a"])
    page.goto(f"{service.url}/#/?q={fresh_id}")
    page.get_by_role("link", name=fresh_id).click()
    button(page, "Add arm").click()
    fill(page, {"Name": "half typed"})
    network.is_down = True
    page.go_back()
    expect(page.locator("h1")).to_have_text("Waiting for the service")
    network.is_down = False
    expect(page.locator("h1")).to_have_text("Experiments")
    button(dialog(page), "Add arm").click()
    network.next_write().continue_()
    expect(dialog(page)).to_have_count(0)
    assert stored(service, fresh_id)["arms"][1]["name"] == "half typed"


def test_escape_and_leaving_ask_before_what_was_typed_goes(page, service, fresh_id):
    create(service, fresh_id, ["a"])
    visit(page, service, fresh_id)
    button(page, "Add arm").click()
    page.keyboard.press("Escape")
    expect(dialog(page)).to_have_count(0)

    button(page, "Add arm").click()
    fill(page, {"Name": "half typed"})
    for _ in range(3):
        page.keyboard.press("Escape")
        expect(page.get_by_text("Discard what you typed?")).to_be_visible()
    button(page, "Keep editing").click()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()
    expect(field(page, "Name")).to_have_value("half typed")
    page.keyboard.press("Escape")
    confirm(page, "Discard")


def test_a_form_outlasts_a_rotated_key(page, start_service, expected_failures):
    expected_failures += ["status of 401", "net::ERR_"]
    service = start_service(**KEYS)
    page.goto(service.url)
    sign_in(page)
    button(page, "Create your first experiment").click()
    fill(page, {"Id": "cta", "Arms": "a\nb"})
    service.kill()
    service.settings["admin_keys"] = "the-next-key-01234"
    service.start()
    expect(page.get_by_text("does not know that key")).to_be_visible()
    sign_in(page, "the-next-key-01234")
    confirm(page, "Create")
    expect(page.locator("h1")).to_have_text("cta")


def test_signing_out_during_an_outage_clears_the_screen_at_once(
    page, guarded, fresh_id, network, expected_failures
):
    expected_failures.append("status of 401")
    create(guarded, fresh_id, ["a"])
    page.goto(f"{guarded.url}/#/?q={fresh_id}")
    sign_in(page)
    page.get_by_role("link", name=fresh_id).click()
    expect(page.locator("h1")).to_have_text(fresh_id)
    network.is_down = True
    expect(page.locator(".outage")).to_be_visible()
    button(page, "Sign out").click()
    assert fresh_id not in page.content() + page.url
    assert page.evaluate("sessionStorage.length") == 0
    network.is_down = False
    sign_in(page)
    expect(page.get_by_label("Search experiments")).to_have_value("")


def test_keys_decide_what_is_shown(page, guarded, fresh_id, expected_failures):
    expected_failures.append("status of 401")
    create(guarded, fresh_id, ["a", "b"])
    send_traffic(guarded, fresh_id, 100, lambda arm: arm == "a")
    exclusion = {"keys": ["qa-1"], "reason": "our own orders"}
    guarded.http.post(f"/experiments/{fresh_id}/exclusions", json=exclusion).raise_for_status()
    visit(page, guarded, fresh_id)
    for key, words in (("a-guess", "does not know that key"), (KEYS["app_keys"], "only select and reward")):
        sign_in(page, key)
        expect(page.get_by_text(words)).to_be_visible()

    sign_in(page, KEYS["read_keys"])
    expect(decisions_shown(page)).to_have_text("100")
    expect(page.get_by_text("Read only")).to_be_visible()
    controls = re.compile("^(Settings|Delete|Add arm|Edit|Pin|Unpin|Deactivate)")
    expect(page.get_by_role("button", name=controls)).to_have_count(0)
    button(page, "Exclusions").click()
    expect(dialog(page)).to_contain_text("our own orders")
    expect(dialog(page).get_by_role("button")).to_have_text(["Close"])
    confirm(page, "Close")
    button(page, "Export").click()
    with page.expect_download() as download:
        confirm(page, "Download")
    # The browser fetched it by itself, so the page never held it.
    assert download.value.url.startswith(f"{guarded.url}/experiments/{fresh_id}/decisions.csv?ticket=")
    assert KEYS["read_keys"] not in download.value.url
    assert len(list(csv.DictReader(download.value.path().read_text().splitlines()))) == 100
    page.goto(f"{guarded.url}/#/?q={fresh_id}")
    expect(page.locator("h1")).to_have_text("Experiments")
    expect(button(page, "New experiment")).to_have_count(0)

    button(page, "Sign out").click()
    sign_in(page)
    expect(button(page, "New experiment")).to_be_visible()
    expect(page.get_by_text("Read only")).to_be_hidden()
