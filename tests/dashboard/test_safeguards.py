"""Metrics, guardrails, traffic limits and exclusions need no curl."""

from playwright.sync_api import expect

from tests.dashboard.steps import (
    EVEN,
    at_both_widths,
    begin_creating,
    button,
    confirm,
    create,
    dialog,
    expect_objection,
    expect_refusal,
    fill,
    objection,
    send_traffic,
    stored,
    visit,
    wait_in,
)

CLICKS = {"min": 0, "max": 1, "default": 0, "cap": None}


def latest_change(page):
    return page.locator(".revisions tbody .change").first


def add_metric(page):
    dialog(page).get_by_text("Metrics and guardrails").click()
    button(page, "Add a metric").click()


@at_both_widths
def test_a_metric_is_added_changed_and_removed(page, service, fresh_id):
    begin_creating(page, service, fresh_id)
    add_metric(page)
    fill(page, {"Metric's name": "errors"})
    expect_refusal(page, "Create", "Which is better?", "Choose one.")
    fill(page, {"Which is better?": "Lower"})
    fill(page, {"Guardrail": "Stop an arm that is above…", "Limit": "200", "Try the arm again after": "6"})
    expect_refusal(page, "Create", "Limit", "No average can be above 100%.")
    fill(page, {"Limit": "2"})
    confirm(page, "Create")
    guardrail = {"max": 0.02, "min": None, "retry_after_seconds": 21_600}
    errors = CLICKS | {"better": "lower", "public": False, "guardrail": guardrail}
    assert stored(service, fresh_id)["metrics"] == {"errors": errors}

    button(page, "Settings").click()
    fill(page, {"Limit": "3.5", "Try the arm again after": ""})
    confirm(page, "Save")
    expect(latest_change(page)).to_have_text(
        "Set the metric “errors”: lower is better, stops an arm above 3.5%"
    )

    button(page, "Settings").click()
    add_metric(page)
    fill(page, {"Metric's name": "errors", "What it measures": "An amount, such as a refund"})
    dialog(page).get_by_label("Which is better?").last.select_option(label="Higher")
    expect_refusal(page, "Save", "Metric's name", "A metric with this name exists.")
    fill(page, {"Metric's name": "<i>refunds</i>", "Remove this metric": True})
    expect_objection(page, "Save", "The results for “errors” will be deleted for good.")
    confirm(page, "Save anyway")
    refunds = CLICKS | {"max": None, "better": "higher", "public": False, "guardrail": None}
    assert stored(service, fresh_id)["metrics"] == {"<i>refunds</i>": refunds}
    expect(latest_change(page)).to_contain_text(
        "Removed the metric “errors” · Set the metric “<i>refunds</i>”"
    )


def test_a_guardrail_holds_up_only_the_dialogs_that_it_concerns(page, service, fresh_id):
    metrics = {"errors": {"guardrail": {"max": 0.02, "retry_after_seconds": 3600}}}
    create(service, fresh_id, ["a", "b"], policy=EVEN, metrics=metrics)
    colleague = page.context.new_page()
    for each, opener in (page, "Pin b"), (colleague, "Settings"):
        visit(each, service, fresh_id)
        button(each, opener).click()
    fill(colleague, {"Description": "Typed meanwhile"})

    made = service.http.post("/batch/select", json={"items": [{"experiment": fresh_id}] * 400}).json()[
        "results"
    ]
    errors = [
        {"experiment": fresh_id, "decision_id": each["decision_id"], "metric": "errors", "reward": 1}
        for each in made
        if each["arm"] == "b"
    ]
    service.http.post("/batch/reward", json={"items": errors}).raise_for_status()
    wait_in(page, lambda: stored(service, fresh_id)["arms"][1]["stopped_by"], "the guardrail")
    confirm(colleague, "Save")
    expect_objection(page, "Pin", "The guardrail on “errors” stopped “b”")
    confirm(page, "Cancel")

    expect(button(page, "Activate b")).to_be_visible()
    button(page, "Edit b").click()
    fill(page, {"Keep it stopped": True})
    confirm(page, "Save")
    arm = stored(service, fresh_id)["arms"][1]
    assert (arm["active"], arm["stopped_by"]) == (False, None)


@at_both_widths
def test_an_arms_traffic_is_limited_and_freed(page, service, fresh_id):
    create(service, fresh_id, ["a"], policy=EVEN)
    visit(page, service, fresh_id)
    button(page, "Add arm").click()
    fill(page, {"Name": "b", "Traffic limit": "5"})
    confirm(page, "Add arm")
    assert stored(service, fresh_id)["arms"][1]["max_share"] == 0.05
    for typed, words in ("20", "Limited “b” to 20% of the traffic"), ("", "Removed the traffic limit of “b”"):
        button(page, "Edit b").click()
        fill(page, {"Traffic limit": typed})
        confirm(page, "Save")
        expect(latest_change(page)).to_have_text(words)


def test_a_whole_definition_is_worded_as_one_change(page, service, fresh_id):
    create(service, fresh_id, ["a"])
    whole = {"arms": list("bcdefgh"), "public": True}
    service.http.put(f"/experiments/{fresh_id}", json=whole).raise_for_status()
    visit(page, service, fresh_id)
    expect(latest_change(page)).to_contain_text("Opened it to public keys · Added “b” · Added “c”")
    expect(latest_change(page)).to_contain_text("Added “f” · Changed 3 more arms")


@at_both_widths
def test_an_exclusion_is_previewed_made_and_undone(page, service, fresh_id):
    create(service, fresh_id, ["a"])
    send_traffic(service, fresh_id, 30, lambda _: 1, context={"internal": False})
    for key in "qa-1", "qa-2", "qa-3":
        send_traffic(service, fresh_id, 1, lambda _: 1, key=key, context={"internal": True})

    def counted():
        return stored(service, fresh_id)["arms"][0]["selections"]

    visit(page, service, fresh_id)
    button(page, "Exclusions").click()
    expect(dialog(page)).to_contain_text("Nothing is excluded.")
    button(page, "New exclusion").click()
    fill(page, {"Reason": "<b>Our tests</b>"})
    expect_refusal(page, "Preview", "Visitors", "Fill in visitors, a context or a time.")
    fill(page, {"Context": "internal:"})
    expect_refusal(page, "Preview", "Context", "Give “internal” a value, or remove its line.")
    fill(page, {"Context": "internal: true", "From": "2020-01-02T03:04"})
    expect_objection(page, "Preview", "3 of the 33 decisions")
    fill(page, {"Visitors": "qa-1, qa-2"})
    expect(objection(page)).to_be_empty()
    expect_objection(page, "Preview", "2 of the 33 decisions")
    assert counted() == 33
    button(page, "Exclude").click()

    listed = page.get_by_role("list", name="Exclusions")
    expect(listed).to_contain_text("for “qa-1”, “qa-2”, where “internal” is true, from Jan 2, 2020, 03:04")
    expect(listed).to_contain_text("2 decisions left out")
    expect(latest_change(page)).to_have_text("Made the exclusion “<b>Our tests</b>”")
    assert counted() == 31
    button(page, "Undo <b>Our tests</b>").click()
    button(dialog(page), "Undo").click()
    expect(dialog(page)).to_contain_text("Nothing is excluded.")
    expect(latest_change(page)).to_have_text("Undid the exclusion “<b>Our tests</b>”")
    assert counted() == 33
