"""/docs in a browser."""

from playwright.sync_api import expect

from tests.support.stub import stub_server


def test_it_works_behind_a_prefix(page, service):
    def proxy(request):
        if not request.path.startswith("/bandit/"):
            request.send_error(404)
            return
        reply = service.http.get(request.path.removeprefix("/bandit"))
        request.send_response(reply.status_code)
        request.send_header("Content-Type", reply.headers["content-type"])
        request.end_headers()
        request.wfile.write(reply.content)

    with stub_server(proxy) as port:
        page.goto(f"http://127.0.0.1:{port}/bandit/docs#/Operations/healthz")
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".request-url pre")).to_have_text(f"http://127.0.0.1:{port}/bandit/healthz")
        expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
