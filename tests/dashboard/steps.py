"""What the dashboard's tests do again and again."""

from playwright.sync_api import expect


def create(service, experiment, arms, **settings):
    service.http.post("/experiments", json={"id": experiment, "arms": arms, **settings}).raise_for_status()


def visit(page, service, experiment):
    page.goto(f"{service.url}/#/experiments/{experiment}")


def send_traffic(service, experiment, decisions, reward_of):
    """Select and reward, with `reward_of(arm)` as each outcome."""
    selected = service.http.post("/batch/select", json={"items": [{"experiment": experiment}] * decisions})
    rewards = [
        {"experiment": experiment, "decision_id": made["decision_id"], "reward": reward_of(made["arm"])}
        for made in selected.json()["results"]
    ]
    service.http.post("/batch/reward", json={"items": rewards}).raise_for_status()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def confirm(page, action):
    dialog = page.get_by_role("dialog")
    button(dialog, action).click()
    expect(dialog).to_have_count(0)


def rows(page):
    return page.locator("tbody tr")


def decisions_shown(page):
    return page.locator(".totals dd").first


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
