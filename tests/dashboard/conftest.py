"""Headless Chromium, on a page that fails its test if it logs an error or calls another host."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.steps import KEYS, PATIENCE_MS, Network
from tests.support.clocked import ClockedService
from tests.support.programs import require
from tests.support.service import Service

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    """Not kept for the session: Playwright holds an event loop, which would break tests that start one."""
    options = {"executable_path": require("chromium"), "args": QUIET}
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(**options) as chromium:
        yield chromium


@pytest.fixture(scope="session")
def guarded(new_database):
    """A service with keys that tests share."""
    with Service(new_database("sqlite"), **KEYS) as running:
        yield running


@pytest.fixture(scope="module")
def clocked_service(new_database):
    with ClockedService(new_database("sqlite")) as running:
        yield running


@pytest.fixture
def clocked(clocked_service):
    """A service on a clock of the test's own, at the start of a year of its own."""
    clocked_service.now = datetime(clocked_service.now.year + 1, 1, 1, tzinfo=UTC)
    return clocked_service


@pytest.fixture
def expected_failures():
    """Chromium logs every failed request. A test that causes one adds a part of its message here."""
    return []


@pytest.fixture
def device():
    """Options for the browser's context, which a test can override."""
    return {}


@pytest.fixture
def network(page, expected_failures):
    expected_failures += ["net::ERR_", "status of 404", "status of 409"]
    return Network(page)


@pytest.fixture
def page(browser, device, expected_failures):
    errors, hosts = [], set()

    def note(message):
        if message.type in ("error", "warning"):
            errors.append(message.text)

    with browser.new_context(locale="en-US", timezone_id="UTC", reduced_motion="reduce", **device) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield page
        assert [error for error in errors if not any(part in error for part in expected_failures)] == []
        assert hosts == {urlsplit(page.url).netloc}
