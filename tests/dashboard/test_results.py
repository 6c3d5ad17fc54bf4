"""What an experiment has earned, how it ended, and which arm is best for whom."""

import re

from playwright.sync_api import expect

from tests.dashboard.steps import (
    EVEN,
    KEYS,
    button,
    confirm,
    create,
    dialog,
    figure,
    rows,
    send_traffic,
    sign_in,
    stored,
    visit,
)


def earn(service, id, epsilon=0.4, arms=("good", "bad")):
    create(service, id, arms, policy={"name": "epsilon_greedy", "epsilon": epsilon}, seed=1)
    for _ in range(10):
        send_traffic(service, id, 100, lambda arm: arm == "good")


def expect_gain(shown, gain):
    expect(shown.locator(".value span")).to_have_text(f"{gain['total']:+,.0f}")
    expect(shown.locator(".note")).to_contain_text(f"between {gain['low']:+,.0f} and {gain['high']:+,.0f}.")


def test_the_gain_stands_beside_the_verdict(page, service, fresh_id):
    earn(service, fresh_id)
    page.goto(f"{service.url}/#/experiments/{fresh_id}?versus=gone")
    report = f"/experiments/{fresh_id}/report"
    expect_gain(figure(page, "Gain"), service.http.get(report).json()["gain"])
    page.get_by_label("Gain against").select_option("bad")
    expect_gain(figure(page, "Gain"), service.http.get(report, params={"versus": "bad"}).json()["gain"])


def test_the_list_adds_up_the_gains_that_can_be_added(page, service, fresh_id):
    known_best = {"name": "good", "history": {"n": 10, "q": 1}}
    earn(service, f"{fresh_id}-clicks-starved", epsilon=1e-6, arms=[known_best, "bad"])
    for number in range(2):
        earn(service, f"{fresh_id}-clicks-{number}")
    page.goto(f"{service.url}/#/?q={fresh_id}")
    total = figure(page, "Clicks and conversions")
    expect(total).to_contain_text("From 3 experiments, leaving out 1 whose gain cannot be told.")
    expect_gain(total, service.http.get("/gain", params={"q": f"{fresh_id}-clicks"}).json())


def test_an_ending_is_shown_and_can_be_undone(page, service, fresh_id):
    create(service, fresh_id, ["a", "b"], policy=EVEN, end={"after_decisions": 40}, seed=1)
    send_traffic(service, fresh_id, 40, lambda arm: arm == "b")
    page.goto(f"{service.url}/#/?q={fresh_id}")
    expect(rows(page)).to_contain_text("Ended")
    page.get_by_role("link", name=fresh_id).click()
    expect(page.locator(".facts li").last).to_have_text(re.compile(r"Ended \w+ \d+, \d{4}, \d\d:\d\d"))
    pinned = stored(service, fresh_id)["pinned_arm"]
    expect(page.locator(".revisions")).to_contain_text(
        f"Ended at its number of decisions · Pinned “{pinned}”"
    )
    button(rows(page), f"Unpin {pinned}").click()
    expect(dialog(page)).to_contain_text("ending is removed")
    confirm(page, "Unpin")
    expect(page.locator(".facts")).not_to_contain_text("End")
    assert stored(service, fresh_id)["ended_at"] is None


def test_a_reader_sees_who_gets_what_and_tries_a_context(page, guarded, fresh_id, expected_failures):
    expected_failures += ["status of 401"]
    create(guarded, fresh_id, ["app", "web"], policy={"name": "epsilon_greedy", "epsilon": 0.5}, seed=1)
    for _ in range(10):
        for device, best in ("ios", "app"), ("desktop", "web"):
            send_traffic(guarded, fresh_id, 100, best.__eq__, context={"device": device})
    visit(page, guarded, fresh_id)
    sign_in(page, KEYS["read_keys"])
    expect(page.get_by_role("list", name="Fields that matter").locator("bdi")).to_have_text(["device"])
    expect(page.get_by_role("list", name="Best arm").locator(".arm")).to_have_count(2)
    expect(page.locator(".verdict h2")).to_have_text("Keep it running: the best arm depends on the visitor")

    page.get_by_label("device", exact=True).select_option(label="ios")
    button(page, "Try").click()
    chances = page.get_by_role("list", name="This visitor would get")
    expect(chances.locator(".arm")).to_have_text(["app", "web"])
    expect(chances.locator("li").first).to_contain_text("75% chance")
    assert sum(arm["selections"] for arm in stored(guarded, fresh_id)["arms"]) == 2000
