"""What the list and an experiment's page answer, on a desktop and on a phone, with pauses in the traffic."""

import re
from itertools import cycle

import pytest
from playwright.sync_api import expect

from tests.api.driver import REVENUE, Experiment
from tests.dashboard.steps import EVEN, RATINGS, button, figure, fits_the_screen, rows, run_snippet, visit

SCREENS = {
    "desktop": {},
    "phone": {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True},
}
PAUSES = 60, 3_600, 300, 1_200  # seconds
GUARDED = {"errors": {"better": "lower", "guardrail": {"max": 0.1}}}
BROKEN_NUMBERS = """() => {
    const broken = [];
    const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    while (texts.nextNode())
        for (const { 0: number, index } of texts.currentNode.data.matchAll(/\\d[\\d,.]*\\d[MBT%]?/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, index);
            range.setEnd(texts.currentNode, index + number.length);
            if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(number);
        }
    return broken;
}"""

pytestmark = pytest.mark.parametrize("device", SCREENS.values(), ids=SCREENS)


@pytest.fixture
def create(clocked, fresh_id):
    def create(arms=("a", "b"), suffix="", policy=EVEN, **settings):
        return Experiment.create(clocked.http, arms, id=fresh_id + suffix, policy=policy, seed=1, **settings)

    return create


def run(clocked, experiment, burst=100, **rates):
    for pause in PAUSES:
        experiment.run(burst, rates)
        clocked.wait(pause)


def report_errors(clocked, experiment, burst, **rates):
    """Send traffic in which `a` earns more, and each arm has about its rate of errors."""
    errors = {arm: cycle([number < 20 * rate for number in range(20)]) for arm, rate in rates.items()}
    for pause in PAUSES:
        decisions = experiment.select_many(burst)
        experiment.reward_many(decisions, [0.9 if each["arm"] == "a" else 0.2 for each in decisions])
        experiment.reward_many(
            decisions, [int(next(errors[each["arm"]])) for each in decisions], metric="errors"
        )
        clocked.wait(pause)


def verdict(page):
    return page.get_by_role("region", name="Verdict")


def test_missing_rewards_do_not_hide_a_stopped_arm(page, clocked, create, fresh_id):
    experiment = create(metrics=GUARDED, reward={"window_seconds": 10})
    decisions = experiment.select_many(400)
    experiment.reward_many(decisions, [int(each["arm"] == "b") for each in decisions], metric="errors")
    for _ in range(2):
        clocked.wait(60)
    page.goto(f"{clocked.url}/#/?q={fresh_id}")
    expect(rows(page).locator(".standing .badge")).to_have_text(["No rewards", "Arm stopped"])
    assert fits_the_screen(page)


def test_the_list_says_what_needs_attention(page, clocked, create, fresh_id):
    create(suffix="-new")
    run(clocked, create(suffix="-open"), a=0.5, b=0.5)
    run(clocked, create(suffix="-ended", end={"after_decisions": 100}), a=0.5, b=0.5)
    create(suffix="-silent").select_many(400)
    won = create(suffix="-won")
    run(clocked, won, a=0.8, b=0.2)
    report_errors(clocked, create(suffix="-stopped", metrics=GUARDED), 100, a=0, b=1)

    page.goto(f"{clocked.url}/#/?q={fresh_id}")
    statuses = rows(page).locator(".standing")
    expect(statuses).to_have_text(
        ["Arm stopped", "Has a winner", "No rewards", "Ended", "Learning", "No traffic"]
    )
    page.get_by_label("Search experiments").fill("")
    notices = page.get_by_role("region", name="Recent notices")
    expect(notices.locator("li")).to_have_count(3)
    button(notices, "Show earlier notices").click()
    expect(notices).to_contain_text(f"{fresh_id}-stopped “b” was stopped")
    expect(notices).to_contain_text(f"{fresh_id}-won “a” wins")
    assert fits_the_screen(page)

    button(page, "Show what needs attention").click()
    page.get_by_label("Search experiments").fill(fresh_id.replace("-", " ").upper())
    expect(statuses).to_have_text(["Arm stopped", "Has a winner", "No rewards"])
    won.add_arm("c")
    expect(statuses).to_have_text(["Arm stopped", "No rewards"])


def test_the_total_has_a_figure_and_a_unit_for_each_kind_and_follows_the_filter(
    page, clocked, create, fresh_id
):
    greedy = {"name": "epsilon_greedy", "epsilon": 0.4}
    clicks, revenue = create(suffix="-c", policy=greedy), create(suffix="-r", policy=greedy, reward=REVENUE)
    create(suffix="-s", reward=RATINGS)
    for experiment in clicks, revenue:
        run(clocked, experiment, burst=200, a=0.8, b=0.1)
    revenue.change(pinned_arm="a")
    first, second = (f"{each.read('/report')['gain']['total']:+,.0f}" for each in (clicks, revenue))

    page.goto(f"{clocked.url}/#/?q={fresh_id}")
    totals = page.get_by_role("region", name="Total gain").locator("dd:not(.note)")
    amount = f"{second} in the reward's unit"
    expect(totals).to_have_text([f"{first} clicks or conversions", amount, "Not known yet"])
    page.get_by_label("State").select_option("pinned")
    expect(totals).to_have_text([amount])


def test_an_open_race_tells_the_wait_and_gives_each_arm_one_number(page, clocked, create):
    experiment = create(policy={"name": "epsilon_greedy", "epsilon": 0.8})
    run(clocked, experiment, burst=200, a=0.54, b=0.48)
    report, arms = experiment.read("/report"), experiment.read()["arms"]
    visit(page, clocked, experiment.id)
    expect(verdict(page).locator("h2")).to_have_text("Keep it running")
    expect(verdict(page).locator("dt")).to_contain_text(["Time to a verdict", "Gain", "Decisions"])
    wait = figure(page, "Time to a verdict")
    expect(wait.locator(".value")).to_have_text(f"About {report['seconds_needed'] / 3600:.0f} hours")
    expect(wait).to_contain_text(f"{report['decisions_needed']:,} more decisions")
    expect(figure(page, "Gain").locator(".value")).to_have_text("Too uncertain to tell")
    expect(verdict(page)).not_to_contain_text("has earned")

    readings = ["{value:.1%}{low:.1%} to {high:.1%}".format(**arm) for arm in report["arms"]]
    expect(rows(page).locator(".worth")).to_have_text(readings)
    expect(rows(page).locator(".tally")).to_have_text(
        ["{rewards}from {selections} decisions".format(**arm) for arm in arms]
    )
    expect(page.locator(".estimate")).to_have_count(0)
    expect(page.locator(".legend").last).to_have_text("ab")
    button(page, "Details").click()
    expect(rows(page).locator(".estimate")).to_have_text([f"{arm['estimate']:.1%}" for arm in arms])
    expect(page.locator(".arms")).to_contain_text("The first figure is the one to judge by")
    assert fits_the_screen(page)


def test_a_winner_that_harms_a_metric_is_not_simply_recommended(page, clocked, create):
    experiment = create(metrics={"errors": {"better": "lower"}})
    report_errors(clocked, experiment, 200, a=0.5, b=0.1)
    visit(page, clocked, experiment.id)
    expect(verdict(page).locator("h2")).to_have_text("Weigh it up: “a” wins, but is worse on “errors”")
    metrics = page.get_by_role("table", name="Other metrics")
    values = [f"{arm['value']:.1%}" for arm in experiment.read("/report")["metrics"]["errors"]["arms"]]
    expect(metrics.locator(".headline")).to_have_text(values)
    expect(metrics.locator("tr").last).to_contain_text("Better than the winner")
    assert fits_the_screen(page)


def test_a_stopped_arm_is_explained_and_every_mark_can_be_read(page, clocked, create, device):
    experiment = create(["a", "b", "c"], metrics=GUARDED)
    report_errors(clocked, experiment, 150, a=1, b=0, c=0)
    for share in range(1, 6):
        experiment.change_arm("b", max_share=share / 10)
    visit(page, clocked, experiment.id)
    expect(verdict(page).locator("h2")).to_have_text("Look into “a”: a guardrail has stopped it")
    expect(rows(page).first).to_contain_text("Stopped over “errors”")
    expect(rows(page).nth(1)).to_contain_text("limited to 50%")

    chart = page.locator(".chart").first
    flags, notes = chart.locator(".flag"), chart.locator(".notes li")
    expect(flags).to_have_text(["2", "5"])
    assert min(flags.first.bounding_box()[side] for side in ("width", "height")) >= 36
    for flag, count, words in (flags.first, 2, "“a” was stopped, since"), (flags.last, 5, "“b”"):
        flag.tap() if device else flag.hover()
        expect(notes).to_have_count(count)
        expect(notes.last).to_contain_text(words)


def test_a_carousel_is_described_as_one(page, clocked, create, tmp_path):
    experiment = create(["a", "b", "c"], policy={"name": "epsilon_greedy", "epsilon": 0.3})
    for pause in PAUSES:
        items = [
            item for each in experiment.batch("rank", [{"count": 3}] * 150) for item in each["decisions"]
        ]
        experiment.reward_many(items, [int(item["arm"] == "a") for item in items])
        clocked.wait(pause)
    visit(page, clocked, experiment.id)
    expect(page.locator(".facts")).to_contain_text("Ranked lists")
    expect(verdict(page).locator("h2")).to_have_text("Keep it running: “a” does best in first place")
    expect(figure(page, "Decisions")).to_contain_text("1,800 in 600 lists")
    traffic = rows(page).locator("[data-title='Chance of first place']")
    expect(traffic).to_have_text([f"{chance}%in 100% of lists" for chance in (80, 10, 10)])
    assert fits_the_screen(page)

    for language in "curl", "Python":
        run_snippet(page, language, tmp_path)
    assert [(entry["position"], entry["reward"]) for entry in experiment.log()[1800:]] == [
        (1, 1),
        (2, None),
        (3, None),
    ] * 2


def test_a_breakdown_is_read_only_on_request(page, clocked, create):
    experiment, asked = create(), []
    for _ in PAUSES:
        experiment.run(100, {"a": 0.9, "b": 0.1}, context={"device": "<b>phone"})
    clocked.wait(86_400)
    experiment.run(200, {"a": 0.1, "b": 0.9}, context={"device": "desktop"})
    clocked.wait(3_600)
    page.on("request", lambda request: "/breakdown?" in request.url and asked.append(request.url))
    visit(page, clocked, experiment.id)
    page.get_by_text("Look closer").click()
    result, year = page.locator(".groups"), clocked.now.year

    def compare(**typed):
        for label, text in typed.items():
            page.locator(".breakdown").get_by_label(label).fill(text)
        button(page, "Compare").click()

    compare(field="device")
    expect(result.locator("h3")).to_have_text(["device: <b>phone", "device: desktop"])
    expect(result.locator(".group > small")).to_have_text(
        ["“a” wins · 400 decisions", "“b” wins · 200 decisions"]
    )
    assert fits_the_screen(page)
    compare(field="", Last=f"{year}-01-01")
    expect(result.locator(".group > small")).to_have_text(["“a” wins · 400 decisions"])
    compare(First=f"{year}-01-02")
    expect(result).to_have_text("The first day is after the last.")
    compare(field="Device", Last="")
    expect(result).to_contain_text("None of these decisions has a field named “Device”")

    experiment.select()
    expect(figure(page, "Decisions").locator(".value")).to_have_text("601")
    assert len(asked) == 3


def test_large_amounts_stay_whole_and_long_names_are_shortened(page, clocked, create):
    names = [f"{'The council votes on the harbour bridge (reward.cap). ' * 3}{end}" for end in ("yes", "no")]
    experiment = create(names, policy={"name": "epsilon_greedy", "epsilon": 0.5}, reward=REVENUE)
    amounts = dict(zip(names, (cycle([8e11, 9e11]), cycle([1e6, 9e6])), strict=True))
    for pause in PAUSES:
        decisions = experiment.select_many(200)
        experiment.reward_many(decisions, [next(amounts[each["arm"]]) for each in decisions])
        clocked.wait(pause)
    page.goto(f"{clocked.url}/#/experiments/{experiment.id}?details=shown")
    expect(verdict(page).locator("p")).to_contain_text(
        re.compile("^“.?The council.{10,30}yes.?” wins: it beats “.{20,45}no.?” by")
    )
    expect(figure(page, "Gain").locator(".value")).to_have_text(re.compile(r"^\+[\d.]+T$"))
    assert page.evaluate(BROKEN_NUMBERS) == []
    assert fits_the_screen(page)


def test_advice_names_what_the_dashboard_offers(page, clocked, create):
    experiment = create(policy={"name": "med"})
    run(clocked, experiment, a=0.5, b=0.5)
    assert "min_probability" in experiment.read("/report")["findings"]
    visit(page, clocked, experiment.id)
    expect(verdict(page)).to_contain_text("choose the goal “Earn, and prove it”, or a floor such as 5%")
    expect(verdict(page)).not_to_contain_text("_")


def test_a_service_that_hangs_is_not_called_live(page, clocked, create):
    visit(page, clocked, create().id)
    live, held = page.locator("#live"), []
    expect(rows(page)).to_have_count(2)
    page.route("**/timeline", lambda route: held.append(route), times=1)
    expect(live).to_have_text("Waiting for the service…")
    expect(live).to_be_visible()
    expect(page.locator(".outage")).to_be_hidden()  # so it did not take the request's timeout
    held.pop().continue_()
    expect(live).to_have_text("Live")
