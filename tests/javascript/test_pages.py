"""Pages of another origin, in Chromium."""

import os
import shutil
import signal
import subprocess
import threading

import pytest
from playwright.sync_api import expect

from tests.api.driver import Experiment
from tests.dashboard.conftest import QUIET
from tests.javascript.conftest import run
from tests.support.manual import ROOT, example
from tests.support.programs import accepts_connections, free_port, require, wait_until
from tests.support.service import clean_environment
from tests.support.stub import stub_server

PAGE = "docs/clients.md"
URL = "http://127.0.0.1:8000"
BEACON = example(PAGE, "js", "sendBeacon")
WITH_CLIENT = """async ([url, id]) => {
    const { Client } = await import(`${url}/polyarm.js`);
    const polyarm = new Client(url, { publicKey: "my-site", selectTimeout: 60000 });
    %s
}"""


def test_the_manuals_page_needs_one_script_tag_and_no_preflight(keyed, site, tab):
    run("sh", "-c", example(PAGE, "sh", "curl").replace(URL, keyed.url), cwd=ROOT, no_proxy="*")
    experiment = Experiment(keyed.http, "cta")
    experiment.change(pinned_arm="Add to cart")
    html = example(PAGE, "html", "script").replace(URL, keyed.url)
    site.files["/"] = html.replace("{ publicKey", "{ selectTimeout: 60000, publicKey")
    for _ in range(2):
        tab.goto(site.url)
        expect(tab.get_by_role("link")).to_have_text("Add to cart")
    tab.get_by_role("link").click()
    tab.wait_for_url("**/checkout")
    wait_until(lambda: experiment.log("reward") == [1], "the reward")
    assert 'route="other"' not in keyed.http.get("/metrics").text


def manuals_page(service):
    """The manual's page, for a new experiment that always gives "Add to cart"."""
    experiment = Experiment.create(service.http, ["Add to cart"], public=True)
    html = example(PAGE, "html", "script").replace(URL, service.url).replace('("cta"', f'("{experiment.id}"')
    return experiment, html.replace("{ publicKey", "{ selectTimeout: 60000, publicKey")


def test_the_manuals_page_works_with_site_data_blocked(keyed, site, browser, tmp_path):
    experiment, site.files["/blocked"] = manuals_page(keyed)
    (tmp_path / "Default").mkdir()
    (tmp_path / "Default/Preferences").write_text(
        '{"profile": {"default_content_setting_values": {"cookies": 2}}}'
    )
    options = {"executable_path": require("chromium"), "args": QUIET}
    with browser.browser_type.launch_persistent_context(tmp_path, **options) as context:
        tab = context.new_page()
        tab.goto(f"{site.url}/blocked")
        assert (
            tab.evaluate("() => { try { localStorage } catch (error) { return error.name } }")
            == "SecurityError"
        )
        expect(tab.get_by_role("link")).to_have_text("Add to cart")
        tab.get_by_role("link").click()
        wait_until(lambda: experiment.log("reward") == [1], "the reward")


CHROME = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36"
IS_CRAWLER = {
    f"Mozilla/5.0 {CHROME} (compatible; Googlebot/2.1; +http://www.google.com/bot.html)": True,
    f"Mozilla/5.0 (compatible; bingbot/2.0) {CHROME}": True,
    f"Mozilla/5.0 {CHROME} (compatible; Google-InspectionTool/1.0;)": True,
    "Mozilla/5.0 (compatible; Baiduspider-render/2.0)": True,
    f"Mozilla/5.0 (Linux; Android 13; CUBOT KINGKONG 9) {CHROME}": False,
    f"Mozilla/5.0 (X11; Linux x86_64) {CHROME.replace('Chrome', 'HeadlessChrome')}": False,
}


@pytest.mark.parametrize("user_agent", IS_CRAWLER, ids=range(len(IS_CRAWLER)))
def test_a_crawler_gets_the_fallback_and_makes_no_decision(keyed, site, browser, user_agent):
    experiment, site.files["/crawled"] = manuals_page(keyed)
    with browser.new_context(user_agent=user_agent) as context:
        tab = context.new_page()
        tab.goto(f"{site.url}/crawled")
        tab.wait_for_function("document.querySelector('#cta').onclick")
        shown = tab.get_by_role("link").inner_text()
    assert (shown, len(experiment.log())) == (
        ("Buy now", 0) if IS_CRAWLER[user_agent] else ("Add to cart", 1)
    )


@pytest.mark.thorough
def test_a_prerendered_page_makes_its_decision_once_it_is_shown(start_service, tmp_path):
    """Chromium runs by itself here, since it does not prerender under Playwright."""
    prerendered, may_show = threading.Event(), threading.Event()
    opener = """
        <script type="speculationrules">{"prerender": [{"urls": ["/page"]}]}</script>
        <script>fetch("/may-show").then(() => { location = "/page" })</script>"""
    # Modules run in order, so by now the manual's has made its call.
    witness = """
        <script type="module">
            setTimeout(() => fetch(`/prerendering-${document.prerendering}`), 500);
        </script>"""

    def answer(request):
        if request.path == "/prerendering-true":
            prerendered.set()
        if request.path == "/may-show":
            may_show.wait(60)
        html = {"/": opener, "/page": page + witness}.get(request.path, "")
        request.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{html}".encode())

    with stub_server(answer) as port:
        origin = f"http://127.0.0.1:{port}"
        experiment, page = manuals_page(
            start_service(admin_keys="secret", public_keys="my-site", origins=origin)
        )
        options = ["--headless", "--no-sandbox", "--no-first-run", f"--user-data-dir={tmp_path}", *QUIET]
        with subprocess.Popen([require("chromium"), *options, origin], process_group=0) as chromium:
            try:
                assert prerendered.wait(60)
                assert experiment.log() == []
                may_show.set()
                assert len(wait_until(experiment.log, "the decision")) == 1
            finally:
                may_show.set()
                os.killpg(chromium.pid, signal.SIGKILL)


def test_a_page_finds_the_service_again_after_an_outage(start_service, site, tab):
    service = start_service(admin_keys="secret", public_keys="my-site", origins=site.url)
    experiment = Experiment.create(service.http, ["a"], public=True)
    tab.goto(f"{site.url}/empty")
    code = "Object.assign(window, { polyarm, id, decision: await polyarm.select(id, { key: 'ann' }) });"
    tab.evaluate(WITH_CLIENT % code, [service.url, experiment.id])
    service.kill()
    tab.evaluate("polyarm.rewardLater(id, 1, decision)")
    select = "polyarm.select(id, { key: 'ann', fallback: 'none', timeout: 200 })"
    assert [tab.evaluate(select)["arm"] for _ in range(5)] == ["a"] * 5
    service.start()
    wait_until(lambda: tab.evaluate(select)["decision_id"], "the service to be used again")
    assert tab.evaluate("polyarm.flush()")
    assert experiment.log("reward") == [1]


@pytest.mark.parametrize(
    ("head", "send"),
    [
        ("", "polyarm.reward(id, 1, decision)"),
        ("", BEACON),
        ("<meta name=referrer content=no-referrer>", BEACON),
        ("", BEACON.replace(", body)", ", new Blob([body], { type: 'application/json' }))")),
    ],
    ids=["client", "beacon", "beacon with no referrer", "beacon of JSON"],
)
def test_a_reward_is_sent_as_the_page_closes(keyed, site, tab, head, send):
    experiment = Experiment.create(keyed.http, public=True)
    site.files["/closing"] = head
    tab.goto(f"{site.url}/closing")
    send = send.replace(f"{URL}/experiments/cta", keyed.url + experiment.path)
    code = f"const decision = await polyarm.select(id); onpagehide = () => {{ {send} }};"
    tab.evaluate(WITH_CLIENT % code, [keyed.url, experiment.id])
    assert experiment.log("reward") == [None]
    tab.close(run_before_unload=True)
    wait_until(lambda: experiment.log("reward") == [1], "the reward")


def test_queued_rewards_are_sent_as_the_page_closes(keyed, site, tab):
    experiment = Experiment.create(keyed.http, public=True)
    tab.goto(f"{site.url}/empty")
    code = """
        const decisions = await Promise.all(Array.from({ length: 20 }, () => polyarm.select(id)));
        for (const decision of decisions) polyarm.rewardLater(id, 1, decision);
        location = "/elsewhere";"""
    tab.evaluate(WITH_CLIENT % code, [keyed.url, experiment.id])
    wait_until(lambda: experiment.log("reward") == [1] * 20, "the rewards")


def test_a_page_reads_a_refusal(keyed, site, tab):
    tab.goto(f"{site.url}/empty")
    code = "return polyarm.select(id, { fallback: 'a' }).catch((error) => error.code);"
    private = Experiment.create(keyed.http)
    assert tab.evaluate(WITH_CLIENT % code, [keyed.url, private.id]) == "experiment_not_found"


def test_a_page_that_is_not_listed_gets_nothing_and_counts_for_nothing(keyed, site, tab):
    experiment = Experiment.create(keyed.http, public=True)
    tab.goto(site.url.replace("127.0.0.1", "localhost") + "/empty")
    code = "(url) => fetch(url, { method: 'POST' }).then(() => 'read', () => 'hidden')"
    assert tab.evaluate(code, f"{keyed.url}{experiment.path}/select?public_key=my-site") == "hidden"
    assert experiment.log() == []


@pytest.fixture
def shop(project, start_service):
    """The example shop's URL, and its service."""
    service, port = start_service(), free_port()
    folder = shutil.copytree(
        ROOT / "examples/shop", project / f"shop-{port}", ignore=shutil.ignore_patterns("node_modules")
    )
    environment = clean_environment(url=service.url) | {"PORT": str(port)}
    with subprocess.Popen([require("node"), "server.js"], cwd=folder, env=environment) as server:
        try:
            wait_until(lambda: accepts_connections(port) or server.poll() is not None, "the shop")
            yield f"http://127.0.0.1:{port}", service
        finally:
            server.kill()


def buy(tab):
    tab.get_by_role("button", name="Buy").click()
    expect(tab.get_by_role("heading")).to_contain_text("Thank you")


def test_the_shop_finds_the_banner_that_sells(shop, tab):
    url, service = shop
    experiment = Experiment(service.http, "banner")
    tab.goto(url)
    experiment.change(reward={"window_seconds": 1})
    for _ in range(200):
        if "Free shipping" in tab.get_by_role("heading").inner_text():
            buy(tab)
        if winner := experiment.read("/report")["winner"]:
            break
        with tab.expect_navigation():
            tab.get_by_role("link", name="new visitor").click()
    assert winner == "Free shipping on every mug"

    service.kill()
    tab.goto(url)
    expect(tab.get_by_role("button", name="Buy")).to_be_visible()


def test_the_shop_credits_an_order_only_to_a_banner_that_was_seen(shop, tab):
    url, service = shop
    experiment = Experiment(service.http, "banner")
    experiment.change(pinned_arm="Our mugs are blue")
    service.process.send_signal(signal.SIGSTOP)
    tab.goto(url)
    expect(tab.get_by_role("heading")).to_contain_text("Free shipping")
    service.process.send_signal(signal.SIGCONT)
    wait_until(experiment.log, "the late select")
    buy(tab)

    tab.goto(f"{url}/?new-visitor")
    expect(tab.get_by_role("heading")).to_contain_text("blue")
    service.kill()
    buy(tab)
    service.start()
    wait_until(lambda: experiment.log("reward")[-1] == 1, "the second order")
    assert [reward or 0 for reward in experiment.log("reward")] == [0, 1]
