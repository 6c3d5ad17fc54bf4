"""Each recipe, run as it is printed, has the outcome that it promises."""

import csv
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import chdir, closing
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from polyarm import Client
from tests.api.driver import Experiment
from tests.api.test_notices import Chat
from tests.javascript.conftest import browser, keyed, site, tab  # noqa: F401
from tests.support.manual import example
from tests.support.programs import wait_until
from tests.support.service import clean_environment
from tests.support.stub import stub_server

PAGE = "docs/recipes.md"
URL = "http://127.0.0.1:8000"
KEY = "my-secret"


@pytest.fixture
def recipe(keyed, tmp_path):  # noqa: F811
    """Runs the Python recipe that contains a text, and gives its names. Its client is patient, and seeds."""
    names = {}
    opening = example(PAGE, "python", "import ApiError")
    exec(opening.replace(f'"{URL}"', f"{keyed.url!r}, {KEY!r}, timeout=60, select_timeout=60"), names)

    def run(containing):
        exec(example(PAGE, "python", containing), names)
        return SimpleNamespace(**names)

    with names["client"] as client, chdir(tmp_path):
        client.create_experiment = partial(client.create_experiment, seed=1)
        yield run


@pytest.fixture
def shell(keyed):  # noqa: F811
    def run(containing):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = clean_environment(url=keyed.url, api_key=KEY) | {"PATH": path}
        subprocess.run(["sh", "-ec", example(PAGE, "sh", containing)], env=environment, check=True)

    return run


@pytest.fixture
def web(keyed, site, tab):  # noqa: F811
    """Publishes the recipes' pages, and opens them in Chromium."""

    def publish(path, containing, above=""):
        html = example(PAGE, "html", containing).replace(URL, keyed.url)
        site.files[path] = above + html.replace("{ publicKey", "{ selectTimeout: 60000, publicKey")
        return site.url + path

    errors = []
    tab.on("pageerror", lambda error: errors.append(error.stack))
    yield SimpleNamespace(publish=publish, tab=tab, experiment=partial(Experiment, keyed.http))
    assert errors == []


def test_a_shop(recipe):
    shop, gifts = recipe("def gift_for"), ["mug", "socks", "tote"]
    first, offer = shop.gift_for("laptop", gifts)
    shop.gift_for("phone", gifts)
    for cookie in "laptop", "phone":
        shop.on_login(cookie, 42)
    assert {shop.gift_for(visitor, gifts) for visitor in ("laptop", "phone", 42)} == {(first, offer)}
    for payment in ("order-1", 20), ("order-2", 20), ("order-2", 20), ("refund-1", -5):
        shop.on_payment(offer, *payment)
    assert next(shop.client.decisions("gift")).reward == 35

    substitute, later_offer = shop.gift_for(42, [gift for gift in gifts if gift != first])
    assert substitute not in (first, None)
    shop.on_payment(offer, "order-2", 20)
    shop.on_payment(later_offer, "order-3", 0.3)
    assert shop.gift_for(42, gifts) == (first, offer)
    shop.on_payment(offer, "refund-2", -35)
    for payment in ("refund-3", -0.1), ("refund-4", -0.2):
        shop.on_payment(later_offer, *payment)
    shop.on_payment(None, "order-4", 10)
    assert {decision.reward or 0 for decision in shop.client.decisions("gift")} == {0}

    assert shop.gift_for(42, []) == (None, None)
    shop.client.update_experiment("gift", pinned_arm="mug")
    assert (shop.gift_for(42, gifts)[0], shop.gift_for(42, ["socks"])[0]) == ("mug", "socks")
    shop.client.delete_experiment("gift")


def test_a_shop_credits_no_gift_that_was_not_shown(recipe, keyed):  # noqa: F811
    shop = recipe("def gift_for")
    experiment = Experiment(keyed.http, "gift")
    experiment.change(pinned_arm="tote")
    shop.client.select = partial(shop.client.select, timeout=0.3)
    keyed.process.send_signal(signal.SIGSTOP)
    try:
        gift, offer = shop.gift_for("ann", ["mug", "tote"])
    finally:
        keyed.process.send_signal(signal.SIGCONT)
    wait_until(experiment.log, "the late select")
    shop.on_payment(offer, "order-1", 20)
    assert (gift, experiment.log("arm"), experiment.log("reward")) == ("mug", ["tote"], [None])
    shop.client.delete_experiment("gift")


def test_a_careful_checkout(start_service):
    chat, names = Chat(), {}
    with stub_server(chat) as port:
        service = start_service(webhook_url=f"http://127.0.0.1:{port}/hooks/T000")
        with Client(service.url, timeout=60, select_timeout=60) as names["client"]:
            exec(example(PAGE, "python", "def checkout_for"), names)
            shop = SimpleNamespace(**names)
            for number in range(50):
                shop.checkout_for(f"staff-{number}", is_staff=True)
                shop.on_order(f"staff-{number}", "test", 400)
                shop.on_error(f"staff-{number}")
            shown = {}
            while Counter(shown.values())["new"] < 35:
                customer = len(shown)
                shown[customer] = shop.checkout_for(customer, is_staff=False)
            assert len(shown) > 300
            shop.on_order(0, "order-1", 30)
            shop.on_refund(0, "refund-1", 10)
            for customer, checkout in shown.items():
                if checkout == "new":
                    shop.on_error(customer)
            shop.client.flush()
            wait_until(lambda: chat.posts, "the chat to hear")
            arms = shop.client.get_experiment("checkout").arms
            [row] = shop.client.decisions("checkout", key=0)
    assert [arm.stopped_by for arm in arms] == [None, "errors"]
    assert (sum(arm.n * arm.q for arm in arms), row.metrics["refunds"]) == (30, 10)
    assert json.loads(chat.posts[0].body)["text"].startswith('checkout: "new" was stopped')


def test_a_static_page(shell, web):
    shell("create pitch")
    experiment, tab = web.experiment("pitch"), web.tab  # noqa: F811
    experiment.change(pinned_arm="See it in action")
    landing, welcome = web.publish("/", 'id="pitch"'), web.publish("/welcome", "<h1>Welcome")
    tab.goto(welcome, wait_until="networkidle")  # with nothing to reward
    for _ in range(2):
        tab.goto(landing)
        expect(tab.get_by_role("link")).to_have_text("See it in action")
    with tab.expect_response("**/reward?*") as signed_up:
        tab.get_by_role("link").click()
    with tab.expect_response("**/reward?*") as reloaded:
        tab.reload()
    assert (signed_up.value.status, reloaded.value.status) == (200, 200)
    [logged] = experiment.log()
    assert (logged["reward"], logged["context"]["narrow"]) == (1, False)


def test_counting_only_what_was_seen(shell, web):
    shell("create footer")
    experiment, link = web.experiment("footer"), web.tab.get_by_role("link")
    experiment.change(pinned_arm="One tip a week")
    tall = "<script>history.scrollRestoration = 'manual'</script><div style='height: 500vh'></div>"
    url = web.publish("/long", 'id="banner"', above=tall)
    for visit, events in enumerate([None, {"view": 0}, {"view": 0, "click": 1}]):
        web.tab.goto(url)
        expect(link).to_have_text("One tip a week")
        if events:
            with web.tab.expect_response("**/reward?*"):
                link.scroll_into_view_if_needed()
            if "click" in events:
                link.click()
        wait_until(lambda: experiment.log("events")[visit] == events, "the events")  # noqa: B023
    experiment.change(reward={"window_seconds": 1})
    wait_until(lambda: experiment.log("outcome")[0] == "expired", "the unseen banner's window to close")
    assert experiment.arm("One tip a week", "selections", "n", "q") == (3, 2, 0.5)


def test_headlines_that_end_by_themselves(recipe):
    news, random, readers = recipe("def on_publish"), Random(1), count()
    rates = {"Council meets": 0.1, "Council bans cars": 0.7}
    headlines = list(rates)
    news.on_publish(7, headlines)

    def has_ended(after=10):
        for _ in range(after):
            headline, link = news.headline_for(7, headlines, next(readers))
            if random.random() < rates[headline]:
                news.on_read(7, link.partition("?via=")[2])
        return news.client.get_experiment("news-7").ended_at

    assert not has_ended(after=200)
    news.client.update_experiment("news-7", reward={"window_seconds": 1})  # which a verdict must hold for
    wait_until(has_ended, "the test to end")
    assert {news.headline_for(7, headlines, reader)[0] for reader in range(30)} == {"Council bans cars"}
    news.on_read(7, "")
    assert wait_until(news.extra_clicks, "the gain") > 0


def test_a_carousel(recipe):
    carousel, random = recipe("def slides_for"), Random(1)
    appeal = {"boots": 0.05, "coats": 0.05, "gloves": 0.9, "hats": 0.05, "scarves": 0.45}
    lists = []
    for view in range(400):
        lists.append(carousel.slides_for(view, list(appeal)))
        for slide, attention in zip(lists[-1], (1, 0.6, 0.3), strict=True):
            if random.random() < attention * appeal[slide]:
                carousel.on_slide_click(view, slide)
    assert sum(slides[:2] == ["gloves", "scarves"] for slides in lists[-100:]) > 70
    assert carousel.slides_for(0, list(appeal)) == lists[0]
    assert carousel.slides_for("later", ["hats", "scarves"]) == ["scarves", "hats"]
    assert carousel.slides_for("sold out", []) == []


def test_a_nightly_mailing(recipe, shell):
    mailing, random, opens = recipe("def send_mailing"), Random(1), []

    def send_all(night):
        mails = []
        mailing.send_mailing(night, list(range(1500)), lambda to, **mail: mails.append(mail | {"to": to}))
        return mails

    mails = send_all("2030-01-01")
    assert send_all("2030-01-01") == mails
    for mail in mails:
        if random.random() < (0.45 if mail["subject"] == "Five things you missed" else 0.15):
            opens += [[f"{mail['to']}@example.com", "2030-01-02 07:14", mail["tag"]]] * random.randint(1, 2)
    for part in opens[:100], opens:
        with Path("opens.csv").open("w", newline="") as file:
            csv.writer(file).writerows([example(PAGE, "csv", "Tag").splitlines()[0].split(","), *part])
        shell("rewards load")
    assert sum(row.reward or 0 for row in mailing.client.decisions("subject")) == len(
        {row[2] for row in opens}
    )
    assert Counter(mail["subject"] for mail in send_all("2030-01-02"))["Five things you missed"] > 1200


def test_routing_between_language_models(recipe):
    router, random = recipe("def route"), Random(1)
    scores = {"chat": {"small": 0.85, "large": 0.88}, "code": {"small": 0.3, "large": 0.9}}
    centres = {task: [random.gauss(0, 0.1) for _ in range(64)] for task in scores}
    scored, broken = [], set()

    def embed(task):
        return [centre + random.gauss(0, 0.05) for centre in centres[task]]

    def ask(model, prompt):
        if model in broken:
            raise TimeoutError
        return model

    def sends(**best):
        for _ in range(100):
            task = random.choice(list(scores))
            decision, answer = router.route("x" * random.randrange(2000), embed(task), ask)
            assert answer == decision.arm not in broken
            if random.random() < router.SCORED_SHARE:
                router.on_score(decision, scores[task][decision.arm] + random.uniform(-0.1, 0.1))
                scored.append(decision)
        previews = {
            task: router.client.preview("model", context={"embedding": embed(task), "length": 1000})
            for task in best
        }
        return all(
            arm.probability > 0.7 for task in best for arm in previews[task].arms if arm.name == best[task]
        )

    wait_until(lambda: sends(chat="small", code="large"), "each task to find its model", seconds=180)
    router.on_score(scored[0], 0)
    assert sum(arm.n for arm in router.client.get_experiment("model").arms) == len(scored)
    broken.add("large")
    wait_until(lambda: sends(chat="small", code="small"), "traffic to leave the broken model", seconds=180)
    broken.clear()
    wait_until(lambda: sends(chat="small", code="large"), "it to get its traffic back", seconds=180)
    broken.update(["small", "large"])
    with pytest.raises(TimeoutError):
        router.route("", embed("chat"), ask)


def test_syncing_to_a_warehouse(recipe):
    job = recipe("def sync")
    client = job.client

    def assert_in_step(gone=0):
        job.sync("sales")
        copied = job.warehouse.execute("SELECT id, key, arm, outcome, reward FROM decisions").fetchall()
        log = [
            (row.decision_id, row.key, row.arm, row.outcome, row.reward) for row in client.decisions("sales")
        ]
        assert set(log) <= set(copied)
        assert len(copied) == len(log) + gone

    with closing(job.warehouse):
        client.create_experiment("sales", ["a", "b"], reward={"max": None, "default": 0})
        assert_in_step()
        for key in "ann", "bob", "cat":
            client.select("sales", key=key)
        assert_in_step()
        client.reward("sales", 30, key="ann", event="order")
        client.forget("bob")
        client.select("sales", key="dan")
        assert_in_step()
        client.reward("sales", -10, key="ann", event="refund")
        assert_in_step()
        written = job.warehouse.total_changes
        assert_in_step()
        assert job.warehouse.total_changes == written + 1  # the cursor alone

        client.delete_experiment("sales")
        client.create_experiment("sales", ["a", "b"])
        client.select("sales", key="eve")
        assert_in_step(gone=4)
