"""/docs in a browser."""

from playwright.sync_api import expect

from tests.dashboard.steps import pass_on
from tests.support.stub import stub_server


def test_it_works_behind_a_prefix(page, service):
    def proxy(request):
        if request.path.startswith("/bandit/"):
            pass_on(request, service, request.path.removeprefix("/bandit"))
        else:
            request.send_error(404)

    with stub_server(proxy) as port:
        page.goto(f"http://127.0.0.1:{port}/bandit/docs#/Operations/healthz")
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".request-url pre")).to_have_text(f"http://127.0.0.1:{port}/bandit/healthz")
        expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
