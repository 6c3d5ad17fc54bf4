"""What the dashboard's tests do again and again."""

import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.programs import require, wait_until

PATIENCE_MS = 60_000  # only ends a hung test
KEYS = {
    "admin_keys": "the-admin-key-0123",
    "app_keys": "the-app-key-012345",
    "read_keys": "the-read-key-01234",
}
EVEN = {"name": "epsilon_greedy", "epsilon": 1}
RATINGS = {"min": 1, "max": 5, "default": None}
DASH = "\N{EN DASH}"


# Runs a test at both widths, by overriding the `device` fixture.
at_both_widths = pytest.mark.parametrize(
    "device",
    [{}, {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}],
    ids=["desktop", "phone"],
)


class Network:
    """Stands between the page and the service. It holds each write, and fails each read while `is_down`."""

    def __init__(self, page):
        self.is_down = False
        self._page, self._held = page, []
        page.route(lambda url: "/static/" not in url, self._carry)

    def next_write(self):
        wait_in(self._page, lambda: self._held, "a write")
        return self._held.pop(0)

    def _carry(self, route):
        if route.request.method != "GET" and "dry_run" not in route.request.url:
            self._held.append(route)
        elif self.is_down:
            route.abort()
        else:
            route.continue_()


def create(service, experiment, arms, **settings):
    service.http.post("/experiments", json={"id": experiment, "arms": arms, **settings}).raise_for_status()


def change(service, experiment, **settings):
    service.http.patch(f"/experiments/{experiment}", json=settings).raise_for_status()


def change_arm(service, experiment, arm, **fields):
    service.http.patch(f"/experiments/{experiment}/arms/{arm}", json=fields).raise_for_status()


def stored(service, experiment):
    return service.http.get(f"/experiments/{experiment}").raise_for_status().json()


def send_traffic(service, experiment, decisions, reward_of, **select):
    """Select and reward, with `reward_of(arm)` as each outcome. None sends no reward."""
    items = [{"experiment": experiment, **select}] * decisions
    rewards = [
        {"experiment": experiment, "decision_id": made["decision_id"], "reward": reward}
        for made in service.http.post("/batch/select", json={"items": items}).json()["results"]
        if (reward := reward_of(made["arm"])) is not None
    ]
    service.http.post("/batch/reward", json={"items": rewards}).raise_for_status()


def pass_on(request, service, path):
    """Have a stub server answer as the service does."""
    reply = service.http.request(request.command, path, content=request.body)
    request.send_response(reply.status_code)
    request.send_header("Content-Type", reply.headers["content-type"])
    request.end_headers()
    request.wfile.write(reply.content)


def visit(page, service, experiment):
    page.goto(f"{service.url}/#/experiments/{experiment}")


def sign_in(page, key=KEYS["admin_keys"]):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def dialog(page):
    return page.get_by_role("dialog")


def field(page, label):
    return dialog(page).get_by_label(label, exact=True)


def fill(page, values):
    """Fill a dialog's fields by their labels, opening any section that hides one."""
    for label, value in values.items():
        control = field(page, label)
        if not control.is_visible():
            for section in dialog(page).locator("details", has=page.get_by_label(label, exact=True)).all():
                if section.get_attribute("open") is None:
                    section.locator("summary").first.click()
        if isinstance(value, bool):
            control.set_checked(value)
        elif control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(label=value)
        else:
            control.fill(value)


def confirm(page, action):
    button(dialog(page), action).click()
    expect(dialog(page)).to_have_count(0)


def objection(page):
    """The conflict or the warning that a dialog shows."""
    return dialog(page).locator(".objection")


def expect_objection(page, action, words):
    button(dialog(page), action).click()
    expect(objection(page)).to_contain_text(words)
    expect(objection(page)).to_be_in_viewport(ratio=0.99)


def expect_refusal(page, action, label, words):
    button(dialog(page), action).click()
    problem = (
        dialog(page).locator(".field", has=page.get_by_label(label, exact=True)).last.locator(".problem")
    )
    expect(problem).to_have_text(words)
    expect(problem).to_be_in_viewport()
    expect(field(page, label)).to_be_focused()


def begin_creating(page, service, experiment, arms="a\nb"):
    page.goto(f"{service.url}/#/?q={experiment}")
    button(page, "New experiment").click()
    fill(page, {"Id": experiment, "Arms": arms})


def rows(page):
    """The arms, or the experiments."""
    return page.locator("table:is([aria-label=Arms], [aria-label=Experiments]) tbody tr")


def figure(page, title):
    return page.locator(".figure", has=page.locator("dt", has_text=title))


def decisions_shown(page):
    return figure(page, "Decisions").locator(".value")


def wait_in(page, condition, what):
    """Playwright delivers its events only while it is being called."""
    return wait_until(lambda: page.wait_for_timeout(10) or condition(), what)


def run_snippet(page, language, folder, key=""):
    require("curl")
    button(page, language).click()
    program = ["sh", "-e"] if language == "curl" else [sys.executable]
    environment = os.environ | {"POLYARM_API_KEY": key, "no_proxy": "127.0.0.1"}
    code = page.locator("pre").text_content()
    subprocess.run(program, input=code, text=True, cwd=folder, env=environment, check=True, timeout=60)


def fits_the_screen(page):
    """Not by `innerWidth`, which a phone widens to whatever overflows."""
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
