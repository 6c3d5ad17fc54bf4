"""Try a visitor answers for the visitor that was meant."""

import itertools

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import at_both_widths, button, change, create, visit
from tests.support.programs import wait_until

ID = "who-gets-what"
BEST = {"phone": "app", "desktop": "web"}


@pytest.fixture(scope="module")
def personalised(service):
    create(service, ID, ["app", "web"], policy={"name": "epsilon_greedy", "epsilon": 0.5}, seed=1)
    values = {
        "device": ["phone", "desktop"],
        "member": [True, False],
        "cart": [20.5, 300.5, 1500.5],
        "zip": ["01234", "90210"],
        "likes": [["jam"], ["tea"]],
    }
    contexts = [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())] * 10
    for _ in range(3):
        items = [{"experiment": ID, "context": context} for context in contexts]
        made = service.http.post("/batch/select", json={"items": items}).json()["results"]
        rewards = [
            {
                "experiment": ID,
                "decision_id": each["decision_id"],
                "reward": each["arm"] == BEST[context["device"]],
            }
            for each, context in zip(made, contexts, strict=True)
        ]
        service.http.post("/batch/reward", json={"items": rewards}).raise_for_status()

    def is_learned():
        found = service.http.get(f"/experiments/{ID}/report").json()["context"]
        return found["fields"] and len(found["known"]) == 5

    wait_until(is_learned, "the model")


def form(page):
    return page.get_by_role("form", name="Try a visitor")


def chances(page):
    return page.get_by_role("list", name="This visitor would get").locator("li")


@at_both_widths
def test_a_visitor_is_chosen_and_the_answer_never_goes_stale(page, service, personalised):
    visit(page, service, ID)
    device = form(page).get_by_label("device", exact=True)
    expect(device.locator("option")).to_have_text(["Not sent", "desktop", "phone"])
    device.select_option(label="phone")
    button(page, "Try").click()
    expect(chances(page).locator(".arm")).to_have_text(["app", "web"])

    change(service, ID, pinned_arm="web")
    expect(chances(page).first).to_contain_text("100% chance")
    expect(form(page)).to_contain_text("“web” is pinned")
    change(service, ID, pinned_arm=None)
    device.select_option(label="desktop")
    expect(chances(page)).to_have_count(0)
    page.reload()
    expect(device.locator("option:checked")).to_have_text("desktop")


def test_what_is_typed_is_read_as_the_model_knows_it(page, service, personalised):
    visit(page, service, ID)
    button(page, "Type or paste instead").click()
    typed = page.get_by_label("Visitor's context")
    cases = {
        "Device: Phone\nmember: True": "For device: phone, member: true.",
        "member: yes\ncart: 1,200\nzip: 01234": "For member: true, cart: 1200, zip: 01234.",
        "likes: Tea, jam": 'For likes: ["tea","jam"].',
        '{"key": "user-42", "context": {"device": "phone"}}': "For device: phone.",
        '{"device": "Phone"}': "“Phone” is not a known value of “device”.",
        "devise: phone": "“devise” is not among the commonest fields",
        "cart: lots": "Give “cart” a number",
        "phone": "a name, a colon and a value",
    }
    for text, words in cases.items():
        typed.fill(text)
        expect(chances(page)).to_have_count(0)
        button(page, "Try").click()
        expect(form(page)).to_contain_text(words)
    page.reload()
    expect(typed).to_have_value("phone")
