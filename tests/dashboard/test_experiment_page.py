"""An experiment's page: its arms, its figures and its snippets, on screens of every size."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    DASH,
    EVEN,
    KEYS,
    RATINGS,
    button,
    change,
    confirm,
    create,
    decisions_shown,
    dialog,
    fill,
    fits_the_screen,
    rows,
    run_snippet,
    send_traffic,
    sign_in,
    stored,
    visit,
)

HOSTILE_NAMES = [
    "'; touch pwned; echo '$(touch pwned)`touch pwned`\"); open('pwned', 'w') # \\",
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(1)</script>",
    "../a/b?c=d#e%2F",
    "__proto__",
    "\u202eright to left 日本語 🎉",
    "W" * 80,
]
IS_CLIPPED = "one => one.scrollWidth > one.clientWidth || one.scrollHeight > one.clientHeight"
PHONES = [{"viewport": {"width": width, "height": 640}, "is_mobile": True} for width in (320, 390)]


@pytest.mark.parametrize(
    ("reward", "value"), [(RATINGS, 4.5), ({"max": None, "default": 0}, 3.13)], ids=["ratings", "revenue"]
)
def test_an_untried_arm_has_no_figure(page, service, fresh_id, reward, value):
    create(service, fresh_id, ["old"], reward=reward, policy={"name": "race"})
    send_traffic(service, fresh_id, 10, lambda _: value)
    visit(page, service, fresh_id)
    button(page, "Add arm").click()
    fill(page, {"Name": "new"})
    confirm(page, "Add arm")
    expect(rows(page).locator(".worth")).to_have_text(
        [f"Not compared yetroughly {value} so far", "Not compared yet"]
    )
    button(page, "Details").click()
    expect(rows(page).locator(".estimate")).to_have_text([str(value), DASH])


def test_watch_it_learn_and_pin_the_winner(page, service, fresh_id):
    create(service, fresh_id, ["red", "blue"], policy=EVEN)
    visit(page, service, fresh_id)
    verdict = page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("No decisions yet")

    for _ in range(4):
        send_traffic(service, fresh_id, 50, lambda arm: arm == "blue")
    expect(verdict).to_contain_text("“blue” wins")
    expect(rows(page).locator(".headline")).to_have_text(["0%", "100.0%"])
    expect(page.locator("canvas")).to_have_count(2)
    expect(page.locator(".legend").last.locator("li")).to_have_text(["red", "blue"])

    button(page, "Pin the winner").click()
    confirm(page, "Pin")
    expect(rows(page).last).to_contain_text("Pinned")
    assert service.http.post(f"/experiments/{fresh_id}/select").json()["probability"] == 1
    button(verdict, "Unpin blue").click()
    confirm(page, "Unpin")
    assert stored(service, fresh_id)["pinned_arm"] is None


def test_hostile_names_stay_text(page, service, fresh_id, tmp_path):
    markup = HOSTILE_NAMES[1]
    arms = [{"name": name, "payload": {name: name}} for name in HOSTILE_NAMES]
    create(service, fresh_id, arms, description=markup, policy=EVEN)
    send_traffic(service, fresh_id, 500, lambda arm: arm == markup)
    visit(page, service, fresh_id)
    expect(rows(page).locator(".name")).to_have_text(HOSTILE_NAMES)
    expect(page.locator(".verdict")).to_contain_text(f"“{markup}” wins")

    for language in ("curl", "curl", "Python"):
        run_snippet(page, language, tmp_path)
    expect(decisions_shown(page)).to_have_text("503")
    expect(page.locator("pre")).to_contain_text("pip install ./clients/python")
    assert not list(tmp_path.iterdir())

    for name in HOSTILE_NAMES[1:]:
        button(page, f"Deactivate {name}").click()
        confirm(page, "Deactivate")
    assert [arm["name"] for arm in stored(service, fresh_id)["arms"] if arm["active"]] == HOSTILE_NAMES[:1]
    button(page, f"Activate {markup}").click()
    confirm(page, "Activate")
    expect(rows(page).get_by_text("Inactive")).to_have_count(len(HOSTILE_NAMES) - 2)
    expect(page.locator(".revisions")).to_contain_text(f"Activated “{markup}”")
    expect(page.locator("main img, main script")).to_have_count(0)

    page.set_viewport_size({"width": 360, "height": 740})
    assert fits_the_screen(page)
    assert page.locator("td.worth").first.bounding_box()["width"] > 80
    page.goto(f"{service.url}/#/?q={fresh_id}")
    expect(page.get_by_role("table", name="Experiments")).to_contain_text(markup)
    assert fits_the_screen(page)


def test_the_snippet_reports_a_modest_reward_and_says_that_it_counts(page, service, fresh_id, tmp_path):
    cases = [(0, 10_000, 1), (1, 5, 2), (100, 10_000, 101), (None, -10, -11), (0, 0.01, 0.005)]
    for number, (low, high, modest) in enumerate(cases):
        id = f"{fresh_id}-{number}"
        create(service, id, ["a"], reward={"min": low, "max": high, "default": None})
        visit(page, service, id)
        expect(page.locator("h1")).to_have_text(id)
        expect(page.locator(".snippets")).to_contain_text("counts as real traffic")
        run_snippet(page, "curl", tmp_path)
        assert stored(service, id)["arms"][0]["q"] == modest


def test_updates_leave_focus_and_typing_alone(page, service, fresh_id):
    create(service, fresh_id, ["a", "b"])
    visit(page, service, fresh_id)
    button(page, "Pin b").focus()
    send_traffic(service, fresh_id, 10, lambda _: 1)
    expect(decisions_shown(page)).to_have_text("10")
    expect(button(page, "Pin b")).to_be_focused()

    button(page, "Add arm").press("Enter")
    page.keyboard.type("half")
    send_traffic(service, fresh_id, 10, lambda _: 1)
    expect(decisions_shown(page)).to_have_text("20")
    page.keyboard.type(" typed\n")
    expect(rows(page).locator(".name")).to_have_text(["a", "b", "half typed"])
    expect(button(page, "Add arm")).to_be_focused()


def test_a_thousand_arms_are_shown_a_part_at_a_time_as_the_address_says(page, service, fresh_id):
    create(service, fresh_id, [f"arm {number}" for number in range(1000)])
    send_traffic(service, fresh_id, 1000, lambda _: 0)
    visit(page, service, fresh_id)
    expect(rows(page)).to_have_count(10)
    expect(page.locator(".legend").first).to_contain_text("All other arms")
    button(page, "Show more").click()
    expect(rows(page)).to_have_count(60)
    page.get_by_label("Filter arms").fill("ARM 99")
    page.get_by_label("Order of arms").select_option(label="As added")
    page.reload()
    expect(rows(page).locator(".name")).to_have_text(["arm 99", *(f"arm 99{last}" for last in range(10))])


@pytest.mark.parametrize("pattern", ["{long}{long} {0}{1}", "{long} {0} {long} {1} and the same again"])
def test_long_names_that_hardly_differ_can_be_told_apart(page, service, fresh_id, pattern):
    long = "The council votes on the harbour bridge after a long night of talks, sources say"
    names = [pattern.format(*divmod(number, 10), long=long) for number in range(200)]
    create(service, fresh_id, names, policy=EVEN)
    send_traffic(service, fresh_id, 400, lambda _: 0)
    page.goto(f"{service.url}/#/experiments/{fresh_id}?arms=200")
    expect(rows(page)).to_have_count(200)
    for labels, count in (rows(page).locator(".name"), 200), (page.locator(".legend").last.locator("bdi"), 6):
        texts = labels.all_inner_texts()
        assert len(set(texts)) == count
        assert max(map(len, texts)) < 125
        assert not labels.evaluate_all(f"all => all.some({IS_CLIPPED})")


def test_an_arm_that_is_added_or_pinned_among_many_is_shown(page, service, fresh_id):
    create(
        service, fresh_id, [*(f"arm {number}" for number in range(199)), {"name": "idle", "active": False}]
    )
    send_traffic(service, fresh_id, 400, lambda _: 0)
    service.http.patch(f"/experiments/{fresh_id}/arms/idle", json={"active": True})
    change(service, fresh_id, pinned_arm="idle")
    visit(page, service, fresh_id)
    expect(rows(page).first).to_contain_text("idlePinned")
    expect(page.locator(".legend").first).to_contain_text("idle")

    page.get_by_label("Filter arms").fill("arm 1")
    button(page, "Add arm").click()
    fill(page, {"Name": "newcomer"})
    confirm(page, "Add arm")
    expect(rows(page).locator(".name").first).to_have_text("newcomer")


@pytest.mark.parametrize("device", PHONES, ids=["320", "390"])
def test_every_screen_fits_a_phone(page, guarded, fresh_id, expected_failures):
    expected_failures.append("status of 401")
    id, names = fresh_id.ljust(100, "w"), [f"{'W' * 198}{number}" for number in range(12)]
    create(guarded, id, names, description="w" * 500, policy=EVEN)
    send_traffic(guarded, id, 200, lambda arm: arm == names[0])
    visit(page, guarded, id)

    def check_dialog(opener, action):
        button(page, opener).click()
        expect(button(dialog(page), action)).to_be_in_viewport(ratio=1)
        assert page.locator(".scroller").evaluate("part => part.scrollWidth <= part.clientWidth")
        button(page, "Cancel").click()

    sign_in(page)
    expect(rows(page)).to_have_count(10)
    assert fits_the_screen(page)
    first = rows(page).locator(".name").first.get_attribute("title")
    for opener, action in (
        ("Settings", "Save"),
        ("Add arm", "Add arm"),
        (f"Pin {first}", "Pin"),
        ("Delete",) * 2,
    ):
        check_dialog(opener, action)
    page.goto(f"{guarded.url}/#/?q={id}")
    check_dialog("New experiment", "Create")
    assert fits_the_screen(page)

    button(page, "Sign out").click()
    sign_in(page, KEYS["read_keys"])
    expect(page.get_by_text("Read only")).to_be_visible()
    visit(page, guarded, id)
    check_dialog("Export", "Download")
    assert fits_the_screen(page)


def test_a_deleted_experiment_says_so(page, service, fresh_id, expected_failures):
    expected_failures.append("status of 404")
    create(service, fresh_id, ["a"])
    visit(page, service, fresh_id)
    expect(rows(page)).to_have_count(1)
    service.http.delete(f"/experiments/{fresh_id}")
    expect(page.locator("h1")).to_have_text("No such experiment")
