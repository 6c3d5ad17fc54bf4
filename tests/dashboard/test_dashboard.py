import csv
import json
import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    button,
    confirm,
    create,
    decisions_shown,
    fits_the_screen,
    rows,
    send_traffic,
    visit,
)
from tests.support.programs import require

HOSTILE_NAMES = [
    "'; touch pwned; echo '$(touch pwned)`touch pwned`\"); open('pwned', 'w') # \\",
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(1)</script>",
    "../a/b?c=d#e%2F",
    "__proto__",
    "\u202eright to left 日本語 🎉",
    "W" * 200,
]
KEYS = {
    "admin_keys": "the-admin-key-0123",
    "app_keys": "the-app-key-012345",
    "read_keys": "the-read-key-01234",
}


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def run_snippet(page, language, folder, key=""):
    require("curl")
    button(page, language).click()
    program = ["sh", "-e"] if language == "curl" else [sys.executable]
    environment = os.environ | {"POLYARM_API_KEY": key, "no_proxy": "127.0.0.1"}
    code = page.locator("pre").text_content()
    subprocess.run(program, input=code, text=True, cwd=folder, env=environment, check=True, timeout=60)


def test_an_arm_with_no_rating_shows_a_dash_and_does_not_count(page, service, fresh_id):
    reward = {"min": 1, "max": 5, "default": None}
    create(service, fresh_id, ["old"], reward=reward, policy={"name": "race"})
    send_traffic(service, fresh_id, 10, lambda _: 4.5)
    service.http.post(f"/experiments/{fresh_id}/arms", json={"name": "new"})
    service.http.post(f"/experiments/{fresh_id}/select", json={"eligible": ["new"]})
    visit(page, service, fresh_id)
    expect(rows(page).locator(".estimate")).to_have_text(["4.5", "\N{EN DASH}"])
    expect(page.locator(".totals dd").nth(2)).to_have_text("4.5")


def test_create_an_experiment_watch_it_learn_and_pin_the_winner(page, start_service):
    service = start_service()
    page.goto(service.url)
    button(page, "Create your first experiment").click()
    page.get_by_label("Id", exact=True).fill("cta")
    page.get_by_label("Arms").fill("red\n\n blue \n")
    page.get_by_label("Policy").select_option(label="Even split: a plain A/B test")
    confirm(page, "Create")
    verdict = page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("No decisions yet")

    for _ in range(4):
        send_traffic(service, "cta", 50, lambda arm: arm == "blue")
    expect(verdict).to_contain_text('"blue" wins')
    expect(rows(page).locator(".estimate")).to_have_text(["0%", "100.0%"])
    expect(page.locator("canvas")).to_have_count(2)
    expect(page.locator(".legend").last.locator("li")).to_have_text(["red0%", "blue100.0%"])

    button(page, "Pin the winner").click()
    confirm(page, "Pin")
    expect(rows(page).last).to_contain_text("Pinned")
    assert service.http.post("/experiments/cta/select").json()["probability"] == 1
    button(verdict, "Unpin blue").click()
    confirm(page, "Unpin")
    assert service.http.get("/experiments/cta").json()["pinned_arm"] is None


def test_every_choice_in_the_form_makes_an_experiment(page, service, fresh_id):
    for index in range(5):
        page.goto(f"{service.url}/#/")
        button(page, "New experiment").click()
        page.get_by_label("Id", exact=True).fill(f"{fresh_id}-{index}")
        page.get_by_label("Arms").fill("a\nb")
        page.get_by_label("Policy").select_option(index=index)
        page.get_by_label("Reward", exact=True).select_option(index=index % 3)
        confirm(page, "Create")
        expect(page.locator("h1")).to_have_text(f"{fresh_id}-{index}")


def test_a_refused_form_says_why_and_keeps_what_was_typed(page, service, fresh_id, expected_failures):
    expected_failures.append("status of 409")
    create(service, fresh_id, ["a"])
    visit(page, service, fresh_id)
    button(page, "Add arm").click()
    dialog = page.get_by_role("dialog")
    for payload, words in (("{oops", "not valid JSON"), ('{"sku": 12345678901234567891}', "exists")):
        page.get_by_label("Name").fill("a")
        page.get_by_label("Payload").fill(payload)
        button(dialog, "Add arm").click()
        expect(dialog.get_by_role("alert")).to_contain_text(words)
    page.get_by_label("Name").fill("b")
    confirm(page, "Add arm")
    expect(rows(page).last).to_contain_text('{"sku":12345678901234567891}')


def test_hostile_names_stay_text(page, service, fresh_id, tmp_path):
    markup = HOSTILE_NAMES[1]
    arms = [{"name": name, "payload": {name: name}} for name in HOSTILE_NAMES]
    create(service, fresh_id, arms, description=markup, policy={"name": "epsilon_greedy", "epsilon": 1})
    send_traffic(service, fresh_id, 500, lambda arm: arm == markup)
    visit(page, service, fresh_id)
    expect(rows(page).locator(".name")).to_have_text(HOSTILE_NAMES)
    expect(page.locator(".verdict")).to_contain_text(f'"{markup}" wins')
    expect(page.locator("main img, main script")).to_have_count(0)

    for language in ("curl", "Python"):
        run_snippet(page, language, tmp_path)
    expect(decisions_shown(page)).to_have_text("502")
    assert not list(tmp_path.iterdir())

    for name in HOSTILE_NAMES[1:]:
        button(page, f"Deactivate {name}").click()
        confirm(page, "Deactivate")
    arms = service.http.get(f"/experiments/{fresh_id}").json()["arms"]
    assert [arm["name"] for arm in arms if arm["active"]] == HOSTILE_NAMES[:1]
    button(page, f"Activate {markup}").click()
    confirm(page, "Activate")
    expect(page.get_by_text("Inactive")).to_have_count(len(HOSTILE_NAMES) - 2)

    page.set_viewport_size({"width": 360, "height": 740})
    assert fits_the_screen(page)
    assert page.locator("td.estimate").first.bounding_box()["width"] > 80
    page.get_by_role("link", name="← Experiments").click()
    page.get_by_label("Search experiments").fill(fresh_id)
    expect(rows(page)).to_contain_text([markup])
    assert fits_the_screen(page)


@pytest.mark.parametrize("language", ["curl", "Python"])
def test_the_first_steps_run_as_shown(page, start_service, tmp_path, language):
    service = start_service(**KEYS)
    page.add_init_script(f"sessionStorage.setItem('polyarm-key', {json.dumps(KEYS['admin_keys'])})")
    page.goto(service.url)
    run_snippet(page, language, tmp_path, KEYS["admin_keys"])
    assert KEYS["admin_keys"] not in page.content()
    expect(rows(page).locator(".name")).to_have_text(["cta"])
    assert sum(arm["n"] for arm in service.http.get("/experiments/cta").json()["arms"]) == 1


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


def test_a_thousand_arms_are_shown_a_part_at_a_time(page, service, fresh_id):
    create(service, fresh_id, [f"arm {number}" for number in range(1000)])
    send_traffic(service, fresh_id, 1000, lambda _: 0)
    visit(page, service, fresh_id)
    expect(rows(page)).to_have_count(10)
    expect(page.locator(".legend").first).to_contain_text("All other arms")
    button(page, "Show more").click()
    expect(rows(page)).to_have_count(60)
    page.get_by_label("Filter arms").fill("ARM 999")
    expect(rows(page).locator(".name")).to_have_text(["arm 999"])


def test_the_list_is_searched_and_paged(page, service, fresh_id):
    for number in range(30):
        create(service, f"{fresh_id}-{number}", ["a"])
    page.goto(service.url)
    search, names = page.get_by_label("Search experiments"), rows(page).locator(".name")
    search.fill("100% <absent> & more")
    expect(page.get_by_text("No experiment has “100% <absent> & more”")).to_be_visible()
    search.fill(fresh_id)
    expect(names).to_have_text([f"{fresh_id}-{number}" for number in range(29, 4, -1)])
    button(page, "Older").click()
    expect(names).to_have_count(5)
    names.last.click()
    expect(page.locator("h1")).to_have_text(f"{fresh_id}-0")
    page.go_back()
    expect(search).to_have_value(fresh_id)
    expect(names).to_have_count(5)


def test_a_deleted_experiment_says_so(page, service, fresh_id, expected_failures):
    expected_failures.append("status of 404")
    create(service, fresh_id, ["a"])
    visit(page, service, fresh_id)
    expect(rows(page)).to_have_count(1)
    service.http.delete(f"/experiments/{fresh_id}")
    expect(page.locator("h1")).to_have_text("No such experiment")


def test_it_recovers_when_the_service_comes_back(page, start_service, expected_failures):
    expected_failures.append("net::ERR_")
    service = start_service()
    create(service, "cta", ["a", "b"])
    visit(page, service, "cta")
    expect(rows(page)).to_have_count(2)
    service.kill()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(rows(page)).to_have_count(2)
    service.start()
    send_traffic(service, "cta", 7, lambda _: 1)
    expect(decisions_shown(page)).to_have_text("7")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_keys_decide_what_is_shown(page, start_service, expected_failures):
    expected_failures.append("status of 401")
    service = start_service(**KEYS)
    create(service, "cta", ["a", "b"])
    send_traffic(service, "cta", 100, lambda arm: arm == "a")
    visit(page, service, "cta")
    for key, words in (("a-guess", "does not know that key"), (KEYS["app_keys"], "only select and reward")):
        sign_in(page, key)
        expect(page.get_by_role("alert")).to_contain_text(words)

    sign_in(page, KEYS["read_keys"])
    expect(page.get_by_text("Read only")).to_be_visible()
    expect(page.locator("main button")).to_have_text(["Export", "curl", "Python", "Copy"])
    button(page, "Export").click()
    with page.expect_download() as download:
        confirm(page, "Download")
    assert download.value.suggested_filename == "cta-decisions.csv"
    assert len(list(csv.DictReader(download.value.path().read_text().splitlines()))) == 100
    page.goto(service.url)
    expect(rows(page)).to_have_count(1)
    expect(button(page, "New experiment")).to_have_count(0)

    button(page, "Sign out").click()
    sign_in(page, KEYS["admin_keys"])
    expect(button(page, "New experiment")).to_be_visible()
    expect(page.get_by_text("Read only")).to_be_hidden()
