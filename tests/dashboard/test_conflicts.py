"""Two people edit at once. Neither undoes the other's change unawares, or loses what they typed."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    at_both_widths,
    button,
    change,
    change_arm,
    confirm,
    create,
    dialog,
    expect_objection,
    field,
    fill,
    objection,
    rows,
    stored,
    visit,
)


@at_both_widths
def test_of_two_saves_at_once_the_second_is_told_of_the_first(page, service, fresh_id, network):
    create(service, fresh_id, ["a", "b"])
    colleague = page.context.new_page()
    for each, typed in (
        (page, {"End after this long": "14"}),
        (colleague, {"End when there is a winner": True}),
    ):
        visit(each, service, fresh_id)
        button(each, "Settings").click()
        fill(each, typed | {"Description": "Mine" if each is page else "<b>Theirs</b>"})
    button(dialog(page), "Save").click()
    write = network.next_write()
    confirm(colleague, "Save")
    write.continue_()

    expect(objection(page)).to_contain_text("Set it to end on a winner · Changed the description")
    expect(objection(page)).to_contain_text("<b>Theirs</b>")
    page.keyboard.press("Enter")  # neither overrules nor cancels
    expect(field(page, "Description")).to_have_value("Mine")
    assert stored(service, fresh_id)["description"] == "<b>Theirs</b>"
    button(dialog(page), "Save anyway").click()
    network.next_write().continue_()
    expect(dialog(page)).to_have_count(0)
    after = stored(service, fresh_id)
    assert after["description"] == "Mine"
    assert after["end"] == {"on_winner": True, "after_seconds": 14 * 86_400, "after_decisions": None}


def test_a_change_to_something_else_is_no_conflict(page, service, fresh_id, network):
    create(service, fresh_id, ["a", "b"])
    visit(page, service, fresh_id)
    button(page, "Settings").click()
    fill(page, {"Cap": "0.5"})
    button(dialog(page), "Save").click()
    write = network.next_write()
    change(service, fresh_id, reward={"window_seconds": 60})
    write.continue_()
    network.next_write().continue_()
    expect(dialog(page)).to_have_count(0)
    reward = stored(service, fresh_id)["reward"]
    assert (reward["cap"], reward["window_seconds"]) == (0.5, 60)


def test_a_metric_that_was_removed_meanwhile_comes_back_whole(page, service, fresh_id):
    create(service, fresh_id, ["a"], metrics={"constructor": {"max": 50, "default": None}})
    before = stored(service, fresh_id)["metrics"]["constructor"]
    visit(page, service, fresh_id)
    button(page, "Settings").click()
    fill(page, {"Which is better?": "Lower"})
    change(service, fresh_id, metrics={"constructor": None})
    expect_objection(page, "Save", "Removed the metric “constructor”")
    confirm(page, "Save anyway")
    assert stored(service, fresh_id)["metrics"] == {"constructor": before | {"better": "lower"}}


@at_both_widths
def test_unpinning_keeps_an_ending_that_was_saved_meanwhile(page, service, fresh_id):
    create(service, fresh_id, ["a", "b"], pinned_arm="a")
    visit(page, service, fresh_id)
    button(rows(page), "Unpin a").click()
    change(service, fresh_id, end={"after_decisions": 500})
    expect_objection(page, "Unpin", "Set it to end after 500 decisions")
    expect(dialog(page)).to_contain_text("will still end after 500 decisions")
    confirm(page, "Unpin anyway")
    after = stored(service, fresh_id)
    assert (after["pinned_arm"], after["end"]["after_decisions"]) == (None, 500)


@pytest.mark.parametrize("when", ["before it is confirmed", "while it is on its way"])
def test_an_old_unpin_leaves_a_newer_pin_alone(page, service, fresh_id, network, when):
    create(service, fresh_id, ["a", "b"], pinned_arm="a")
    visit(page, service, fresh_id)
    button(rows(page), "Unpin a").click()
    if when == "before it is confirmed":
        change(service, fresh_id, pinned_arm="b")
        button(dialog(page), "Unpin").click()
    else:
        button(dialog(page), "Unpin").click()
        write = network.next_write()
        change(service, fresh_id, pinned_arm="b")
        write.continue_()
    expect(objection(page)).to_contain_text("Pinned “b”")
    expect(dialog(page).locator("button:visible")).to_have_text(["Cancel"])
    assert stored(service, fresh_id)["pinned_arm"] == "b"


def test_other_old_dialogs_undo_nothing_either(page, service, fresh_id, expected_failures):
    create(service, fresh_id, ["a", "b"])
    visit(page, service, fresh_id)
    button(page, "Edit b").click()
    fill(page, {"Payload": '"mine"'})
    change_arm(service, fresh_id, "b", payload="theirs")
    expect_objection(page, "Save", '"theirs"')
    change_arm(service, fresh_id, "b", active=False)
    service.http.delete(f"/experiments/{fresh_id}/arms/b").raise_for_status()
    service.http.post(f"/experiments/{fresh_id}/arms", json={"name": "b"}).raise_for_status()
    expect_objection(page, "Save anyway", "“b” has been deleted.")
    confirm(page, "Cancel")

    expected_failures.append("status of 404")
    button(page, "Delete").click()
    service.http.delete(f"/experiments/{fresh_id}")
    create(service, fresh_id, ["another"])
    expect_objection(page, "Delete", "another has been created with its id")
    assert stored(service, fresh_id)["arms"][0]["name"] == "another"
