"""What the dashboard's tests do again and again."""

import os
import subprocess
import sys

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


def create(service, experiment, arms, **settings):
    service.http.post("/experiments", json={"id": experiment, "arms": arms, **settings}).raise_for_status()


def change(service, experiment, **settings):
    service.http.patch(f"/experiments/{experiment}", json=settings).raise_for_status()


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
            dialog(page).locator("details", has=page.get_by_label(label, exact=True)).locator(
                "summary"
            ).click()
        if isinstance(value, bool):
            control.set_checked(value)
        elif control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(label=value)
        else:
            control.fill(value)


def confirm(page, action):
    button(dialog(page), action).click()
    expect(dialog(page)).to_have_count(0)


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
