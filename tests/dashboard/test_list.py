"""The list of experiments."""

import re

from playwright.sync_api import expect

from tests.dashboard.steps import KEYS, button, create, rows, run_snippet, sign_in, stored, wait_in


def test_the_first_steps_run_as_shown(page, start_service, tmp_path, expected_failures):
    expected_failures.append("status of 401")
    service = start_service(**KEYS)
    page.goto(service.url)
    sign_in(page)
    for language in "curl", "Python":
        run_snippet(page, language, tmp_path, KEYS["admin_keys"])
        assert KEYS["admin_keys"] not in page.content()
        expect(page.get_by_role("link", name="cta")).to_be_visible()
        assert sum(arm["n"] for arm in stored(service, "cta")["arms"]) == 1
        service.http.delete("/experiments/cta")


def test_the_search_the_page_and_the_scroll_are_in_the_address(page, service, fresh_id):
    for number in range(52):
        create(service, f"{fresh_id}-{number}", ["a"])
    page.goto(f"{service.url}/#/?q=100%25+%3Cabsent%3E+%26+more")
    search, names = page.get_by_label("Search experiments"), rows(page).locator(".name")
    expect(page.get_by_text("No experiment matches “100% <absent> & more”")).to_be_visible()
    search.fill(fresh_id)
    expect(names).to_have_text([f"{fresh_id}-{number}" for number in range(51, 26, -1)])
    button(page, "Older").click()
    expect(names.last).to_have_text(f"{fresh_id}-2")
    names.last.scroll_into_view_if_needed()
    scroll = page.evaluate("scrollY")
    assert scroll > 500
    expect(page).to_have_url(re.compile(f"scroll={scroll}"))

    def expect_as_left():
        expect(search).to_have_value(fresh_id)
        expect(page.get_by_text("Page 2")).to_be_visible()
        wait_in(page, lambda: page.evaluate("scrollY") == scroll, "the scroll")

    for go_back in page.go_back, page.get_by_role("link", name="← Experiments").click:
        names.last.click()
        expect(page.locator("h1")).to_have_text(f"{fresh_id}-2")
        page.reload()
        go_back()
        expect_as_left()
    page.reload()
    expect_as_left()
    button(page, "Older").click()
    expect(names).to_have_count(2)
    page.go_back()
    expect_as_left()


def test_running_and_pinned_experiments_are_filtered(page, service, fresh_id):
    create(service, f"{fresh_id}-running", ["a"])
    create(service, f"{fresh_id}-pinned", ["a"], pinned_arm="a")
    page.goto(f"{service.url}/#/?q={fresh_id}&state=mistyped&after=x&scroll=y")
    expect(rows(page)).to_have_count(2)
    for state in "running", "pinned":
        page.get_by_label("State").select_option(state)
        expect(rows(page).locator(".name")).to_have_text([f"{fresh_id}-{state}"])
    page.reload()
    expect(page.get_by_label("State")).to_have_value("pinned")
    expect(rows(page)).to_have_count(1)
