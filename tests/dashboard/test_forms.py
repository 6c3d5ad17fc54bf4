"""What is typed in a form is what is stored, and a mistake is named beside its field."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.dashboard.steps import (
    EVEN,
    at_both_widths,
    begin_creating,
    button,
    change,
    change_arm,
    confirm,
    create,
    dialog,
    expect_objection,
    expect_refusal,
    field,
    fill,
    objection,
    rows,
    send_traffic,
    stored,
    visit,
    wait_in,
)

WAIT, UNIT = "Wait for a reward", "Unit of “Wait for a reward”"


def choose_goal(page, goal):
    dialog(page).get_by_role("radio", name=goal).check()


def facts(page):
    return page.locator(".facts li")


def test_each_goal_and_each_kind_of_reward_is_stored_as_shown(page, service, fresh_id):
    cases = [
        ("Earn the most", "med", False, "Clicks or conversions", (0, 1, 0)),
        ("Earn, and prove it", "med", True, "Revenue", (0, None, 0)),
        ("Find the winner fastest", "race", False, "Ratings", (1, 5, None)),
        ("Split evenly", "epsilon_greedy", False, "Another number", (None, None, None)),
    ]
    for number, (goal, name, proves, kind, values) in enumerate(cases):
        id = f"{fresh_id}-{number}"
        begin_creating(page, service, id)
        choose_goal(page, goal)
        fill(page, {"Reward": kind})
        confirm(page, "Create")
        expect(facts(page).first).to_have_text(goal)
        policy, reward = (stored(service, id)[part] for part in ("policy", "reward"))
        assert (policy["name"], policy["prove"], policy["min_probability"]) == (name, proves, 0)
        assert (reward["min"], reward["max"], reward["default"]) == values


def test_every_setting_can_be_given_at_creation(page, service, fresh_id):
    begin_creating(page, service, fresh_id, arms="red, blue\n")
    choose_goal(page, "Choose the policy myself")
    typed = {
        "Policy": "Epsilon-greedy",
        "Exploring": "7",
        "Floor": "1.1",
        "Keep trying each arm until it is beaten": False,
        "Reward": "Revenue",
        "Highest reward": "10,000",
        "Cap": "99,5",
        WAIT: "1.1",
        "End when there is a winner": True,
        "End after this many decisions": "50,000",
        "Half-life": "2",
        "Keep the log for": "30",
        "Open to public keys": True,
    }
    fill(page, typed)
    confirm(page, "Create")
    shown = [
        "Epsilon-greedy 7%",
        "Floor 1.1%",
        "Half-life 2 days",
        "Reward 0 to 10,000",
        "Cap 99.5",
        "Window 1.1 hours",
        "Ends on a winner or after 50,000 decisions",
        "Log kept 30 days",
        "Public",
    ]
    expect(facts(page)).to_have_text(shown)
    made = stored(service, fresh_id)
    assert [arm["name"] for arm in made["arms"]] == ["red", "blue"]
    assert (made["policy"]["epsilon"], made["policy"]["min_probability"]) == (0.07, 0.011)
    assert made["reward"] == {"min": 0, "max": 10_000, "default": 0, "window_seconds": 3960, "cap": 99.5}


def test_arms_are_shown_as_they_will_be_stored(page, service, fresh_id):
    begin_creating(page, service, fresh_id)
    cases = {
        "red\n\n blue \n": ["red", "blue"],
        "red,blue, green,": ["red", "blue", "green"],
        "red\tblue": ["red", "blue"],
        "$1,000, $2,500": ["$1,000", "$2,500"],
        "$1,000,$2,500": ["$1,000", "$2,500"],
        "99,149,199": ["99", "149", "199"],
        "free,9,99,149": ["free", "9", "99", "149"],
        "1,000,5,000": ["1,000", "5,000"],
        "red; blue": ["red", "blue"],
        "Yes, please; No, thanks": ["Yes, please", "No, thanks"],
        "Yes, please\nNo, thanks": ["Yes, please", "No, thanks"],
    }
    for typed, names in cases.items():
        fill(page, {"Arms": typed})
        expect(dialog(page).locator(".names .badge")).to_have_text(names)


def test_a_mistake_is_named_in_plain_words_beside_its_field(page, service, fresh_id, expected_failures):
    expected_failures += ["status of 409", "status of 422"]
    create(service, fresh_id, ["a"])
    page.set_viewport_size({"width": 800, "height": 360})
    begin_creating(page, service, fresh_id)
    fill(page, {UNIT: "days", "Reward": "Revenue"})
    mistakes = [
        (WAIT, "100", "This can be at most 90 days.", "2"),
        (WAIT, "0", "This must be at least a second.", "2"),
        (WAIT, "soon", "Type a number, such as 2.5.", "2"),
        ("Id", "my test", "Use no spaces, accents or other signs.", fresh_id),
        ("Arms", "a\na", "Arms must have names that look different, but 'a' is given 2 times.", "a\nb"),
        ("Arms", "a\n\u200b", "A name needs at least one character that can be seen.", "a\nb"),
        ("Highest reward", "-1", "This must be above the lowest reward.", ""),
        ("Keep the log for", "1", "This must be at least the wait for a reward, 2 days.", ""),
        ("End after this many decisions", "1.5", "Type a whole number, 1 or more.", ""),
        (
            "Open to public keys",
            True,
            "This needs a lowest and a highest reward, since anyone could then send one.",
            False,
        ),
        ("Id", fresh_id, "An experiment with this id exists. Choose another.", f"{fresh_id}-2"),
    ]
    for label, wrong, words, right in mistakes:
        fill(page, {label: wrong})
        expect_refusal(page, "Create", label, words)
        fill(page, {label: right})
    confirm(page, "Create")
    expect(page.locator("h1")).to_have_text(f"{fresh_id}-2")


def test_every_setting_can_be_changed_and_taken_off(page, service, fresh_id):
    create(service, fresh_id, ["a", "b"], reward={"max": 100, "default": 0})
    visit(page, service, fresh_id)
    button(page, "Settings").click()
    fill(page, {"Highest reward": "50"})
    expect_refusal(page, "Save", "Highest reward", "The range can only widen, from 100.")
    dialog(page).get_by_text("Goal and policy").click()
    choose_goal(page, "Find the winner fastest")
    fill(
        page,
        {
            "Description": "Two\nlines",
            "Highest reward": "500",
            "Cap": "200",
            WAIT: "36",
            "End after this long": "14",
            "Keep the log for": "60",
            "Open to public keys": True,
        },
    )
    expect_objection(page, "Save", "range will widen from “0 to 100” to “0 to 500”. That cannot be undone.")
    confirm(page, "Save anyway")
    kept = ["Find the winner fastest", "Reward 0 to 500"]
    expect(facts(page)).to_have_text(
        [*kept, "Cap 200", "Window 1.5 days", "Ends after 14 days", "Log kept 60 days", "Public"]
    )
    assert stored(service, fresh_id)["description"] == "Two\nlines"

    button(page, "Settings").click()
    fill(page, {"Cap": "", "End after this long": "", "Keep the log for": "", "Open to public keys": False})
    confirm(page, "Save")
    expect(facts(page)).to_have_text([*kept, "Window 1.5 days"])


def test_settings_are_rounded_for_people_and_kept_unless_changed(page, service, fresh_id):
    policy = {"name": "thompson", "prior": [2, 50], "min_probability": 1 / 26}
    create(service, fresh_id, ["a"], policy=policy, reward={"window_seconds": 1.1 * 3600})
    before = stored(service, fresh_id)
    visit(page, service, fresh_id)
    expect(facts(page)).to_have_text(["Thompson", "Floor 3.85%", "Reward 0 to 1", "Window 1.1 hours"])
    button(page, "Settings").click()
    expect(field(page, "Floor")).to_have_value("3.85")
    fill(page, {"Description": "Mine"})
    change(service, fresh_id, public=True)
    confirm(page, "Save")
    assert stored(service, fresh_id) == before | {"description": "Mine", "public": True, "revision": 3}

    expect(facts(page).last).to_have_text("Public")
    button(page, "Settings").click()
    fill(page, {"Floor": "5"})
    confirm(page, "Save")
    assert stored(service, fresh_id)["policy"] == before["policy"] | {"min_probability": 0.05}


def test_an_arms_payload_and_features_are_stored_as_typed(page, service, fresh_id, expected_failures):
    expected_failures.append("status of 409")
    create(service, fresh_id, ["a"])
    visit(page, service, fresh_id)
    button(page, "Add arm").click()
    fill(page, {"Name": "a", "Payload": "{oops"})
    button(dialog(page), "Add arm").click()
    expect(dialog(page)).to_contain_text("This is not valid JSON.")
    fill(page, {"Payload": '{"sku": 12345678901234567891, "price": 1.0}'})
    expect_refusal(page, "Add arm", "Name", "An arm with this name exists, or with one that looks the same.")
    traits = 'topic: sport: live\nprice: 9.5\nnew: true\nzip: 01234\nsize: "42"\ntags: ["x","y"]'
    fill(page, {"Name": "b", "Features": traits})
    confirm(page, "Add arm")
    features = {
        "topic": "sport: live",
        "price": 9.5,
        "new": True,
        "zip": "01234",
        "size": "42",
        "tags": ["x", "y"],
    }
    assert stored(service, fresh_id)["arms"][1]["features"] == features

    button(page, "Edit b").click()
    expect(field(page, "Features")).to_have_value(traits)
    fill(page, {"Payload": field(page, "Payload").input_value().replace("sku", "id"), "Features": ""})
    confirm(page, "Save")
    expect(rows(page).last.locator(".code")).to_have_text(['{"id":12345678901234567891,"price":1.0}'])
    assert stored(service, fresh_id)["arms"][1]["features"] is None


def test_an_arm_and_then_the_experiment_are_deleted(page, service, fresh_id, expected_failures):
    expected_failures.append("status of 404")  # a refresh may come between the deletion and the list
    create(service, fresh_id, ["a", "b"])
    page.goto(f"{service.url}/#/?q={fresh_id}")
    page.get_by_role("link", name=fresh_id).click()
    for action in "Deactivate", "Delete":
        button(page, f"{action} b").click()
        confirm(page, action)
    expect(rows(page).locator(".name")).to_have_text(["a"])
    button(page, "Delete").click()
    expect(button(page, "Cancel")).to_be_focused()
    confirm(page, "Delete")
    expect(page.get_by_text(f"No experiment matches “{fresh_id}”.")).to_be_visible()


@at_both_widths
def test_a_new_experiment_starts_at_its_id_and_keeps_a_typed_cap(page, service, fresh_id):
    page.goto(f"{service.url}/#/?q={fresh_id}")
    button(page, "New experiment").click()
    expect(field(page, "Id")).to_be_focused()
    fill(page, {"Id": fresh_id, "Arms": "a\nb", "Reward": "Another number", "Cap": "250"})
    for kind in "Clicks or conversions", "Revenue":
        fill(page, {"Reward": kind})
    confirm(page, "Create")
    reward = stored(service, fresh_id)["reward"]
    assert (reward["min"], reward["max"], reward["default"], reward["cap"]) == (0, None, 0, 250)


def test_a_change_to_the_policy_leaves_its_other_numbers_exact(page, service, fresh_id, expected_failures):
    policy = {"name": "epsilon_greedy", "epsilon": 1 / 3, "min_probability": 1 / 26, "initial_value": 0.5}
    create(service, fresh_id, ["a"], policy=policy)
    before = stored(service, fresh_id)["policy"]
    visit(page, service, fresh_id)
    button(page, "Settings").click()
    fill(page, {"Policy": "Thompson"})
    expected_failures.append("status of 422")
    button(dialog(page), "Save").click()
    expect(dialog(page)).to_contain_text("Initial value is fixed at creation")
    fill(
        page, {"Policy": "Epsilon-greedy", "Keep trying each arm until it is beaten": True, "Half-life": "3"}
    )
    confirm(page, "Save")
    assert stored(service, fresh_id)["policy"] == before | {"prove": True, "half_life_seconds": 3 * 86_400}


@at_both_widths
def test_an_ending_that_is_past_is_pointed_out_first(page, service, fresh_id):
    create(service, fresh_id, ["a", "b"], policy=EVEN)
    send_traffic(service, fresh_id, 30, lambda _: 1)
    visit(page, service, fresh_id)
    button(page, "Settings").click()
    fill(page, {"End after this many decisions": "20"})
    button(dialog(page), "Save").dblclick(delay=100)
    expect(objection(page)).to_contain_text("It has made 30 decisions already, so it will end at once")
    fill(page, {"End after this many decisions": "", "End after this long": "1"})
    fill(page, {"Unit of “End after this long”": "seconds"})
    created = datetime.fromisoformat(stored(service, fresh_id)["created_at"])
    wait_in(page, lambda: datetime.now(UTC) - created > timedelta(seconds=1), "its first second to pass")
    expect_objection(page, "Save", "It is more than 1 second old")
    assert stored(service, fresh_id)["end"] is None
    confirm(page, "Save anyway")

    expect(page.locator(".revisions")).to_contain_text("Ended as its time was up")
    expect(button(rows(page), f"Unpin {stored(service, fresh_id)['pinned_arm']}")).to_be_visible()
    button(page, "Settings").click()
    fill(page, {"Unit of “End after this long”": "days"})
    expect_objection(page, "Save", "A new ending unpins")
    confirm(page, "Save anyway")
    after = stored(service, fresh_id)
    assert (after["pinned_arm"], after["ended_at"], after["end"]["after_seconds"]) == (None, None, 86_400)


def test_an_arm_with_line_separators_in_its_features_can_be_edited(page, service, fresh_id):
    features = {"title": "one\u2028two", "note": "\u2029", "other": "a\rb"}
    create(service, fresh_id, [{"name": "a", "features": features}])
    visit(page, service, fresh_id)
    button(page, "Edit a").click()
    fill(page, {"Features": field(page, "Features").input_value() + "\nprice: 2"})
    confirm(page, "Save")
    assert stored(service, fresh_id)["arms"][0]["features"] == features | {"price": 2}


@at_both_widths
def test_pinning_in_a_carousel_speaks_of_lists(page, service, fresh_id):
    create(service, fresh_id, ["a", "b", "c"])
    service.http.post(f"/experiments/{fresh_id}/rank", json={"count": 2}).raise_for_status()
    visit(page, service, fresh_id)
    button(page, "Pin a").click()
    expect(dialog(page)).to_contain_text("It will come first in every list")
    expect(dialog(page)).not_to_contain_text("all the traffic")


@at_both_widths
def test_export_and_delete_count_the_log(page, service, fresh_id):
    create(service, fresh_id, ["a", "b"], policy=EVEN)
    send_traffic(service, fresh_id, 60, lambda _: 1)
    change_arm(service, fresh_id, "b", active=False)
    service.http.delete(f"/experiments/{fresh_id}/arms/b").raise_for_status()
    visit(page, service, fresh_id)
    for action in "Export", "Delete":
        button(page, action).click()
        expect(dialog(page)).to_contain_text(" 60 decisions")
        confirm(page, "Cancel")
