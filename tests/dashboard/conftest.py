"""Headless Chromium, on a page that fails its test if it logs an error or calls another host."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require

PATIENCE_MS = 60_000  # only ends a hung test


@pytest.fixture(scope="module")
def browser():
    """Not kept for the session: Playwright holds an event loop, which would break tests that start one."""
    executable = require("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as chromium:
        yield chromium


@pytest.fixture
def expected_failures():
    """Chromium logs every failed request. A test that causes one adds a part of its message here."""
    return []


@pytest.fixture
def page(browser, expected_failures):
    errors, hosts = [], set()
    with browser.new_context(locale="en-US") as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on(
            "console", lambda message: message.type in ("error", "warning") and errors.append(message.text)
        )
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).netloc))
        yield page
        assert [error for error in errors if not any(part in error for part in expected_failures)] == []
        assert hosts == {urlsplit(page.url).netloc}
