"""Pages of another origin, in Chromium."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.api.driver import Experiment
from tests.javascript.conftest import run
from tests.support.manual import ROOT, example
from tests.support.programs import accepts_connections, free_port, require, wait_until
from tests.support.service import clean_environment

PAGE = "docs/browsers.md"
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


def test_the_shop_finds_the_banner_that_sells(project, start_service, tab):
    service, port = start_service(), free_port()
    shop = shutil.copytree(
        ROOT / "examples/shop", project / "shop", ignore=shutil.ignore_patterns("node_modules")
    )
    environment = clean_environment(url=service.url) | {"PORT": str(port)}
    experiment = Experiment(service.http, "banner")
    with subprocess.Popen([require("node"), "server.js"], cwd=shop, env=environment) as server:
        try:
            wait_until(lambda: accepts_connections(port) or server.poll() is not None, "the shop")
            tab.goto(f"http://127.0.0.1:{port}")
            experiment.change(reward={"window_seconds": 1})
            for _ in range(200):
                if "Free shipping" in tab.get_by_role("heading").inner_text():
                    tab.get_by_role("button", name="Buy").click()
                    expect(tab.get_by_role("heading")).to_contain_text("Thank you")
                if winner := experiment.read("/report")["winner"]:
                    break
                with tab.expect_navigation():
                    tab.get_by_role("link", name="new visitor").click()
            assert winner == "Free shipping on every mug"

            service.kill()
            tab.goto(f"http://127.0.0.1:{port}")
            expect(tab.get_by_role("button", name="Buy")).to_be_visible()
        finally:
            server.kill()
