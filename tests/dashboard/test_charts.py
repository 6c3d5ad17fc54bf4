"""The charts, over traffic that is sent on a clock of the test's own, and read from their pixels."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import DASH, RATINGS, button, change, create, send_traffic, visit

HOUR, DAY = 3600, 86_400
TRAFFIC, REWARD = 0, 1
FIRST_ARM = [0x00, 0x72, 0xB2]

PAINTED = """(chart, [from, to, colour]) => {
    const canvas = chart.querySelector("canvas");
    const [whole, area] = [canvas, chart.querySelector(".u-over")].map((one) => one.getBoundingClientRect());
    const left = area.left - whole.left + from * area.width;
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(left, 0, (to - from) * area.width, canvas.height);
    return data.some((_, at) => at % 4 === 0 && colour.every((value, part) => data[at + part] === value));
}"""
NOTE_LABELS = """
    const fillText = CanvasRenderingContext2D.prototype.fillText;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
        (this.canvas.labels ??= new Set()).add(text);
        fillText.call(this, text, ...rest);
    };
"""


def chart(page, which):
    return page.locator(".chart").nth(which)


def is_painted(page, which, start, end):
    """Whether the first arm's colour is anywhere between two fractions of the time axis."""
    return chart(page, which).evaluate(PAINTED, [start, end, FIRST_ARM])


def hover(page, which, fraction):
    area = chart(page, which).locator(".u-over")
    area.hover()  # which waits until the chart has its size
    area.hover(position={"x": fraction * area.bounding_box()["width"], "y": 50})


def send_hours(clocked, id, hours, reward):
    for _ in range(hours):
        send_traffic(clocked, id, 1, lambda _: reward)
        clocked.wait(HOUR)


def test_the_running_mean_weighs_a_period_by_its_ratings(page, clocked, fresh_id):
    create(clocked, fresh_id, ["a"], reward=RATINGS)
    send_traffic(clocked, fresh_id, 20, lambda _: 5)
    clocked.wait(2 * HOUR)
    ratings = iter([1])
    send_traffic(clocked, fresh_id, 20, lambda _: next(ratings, None))
    clocked.wait(2 * HOUR)
    page.goto(f"{clocked.url}/#/experiments/{fresh_id}?mean=running")
    hover(page, REWARD, 0.999)
    expect(chart(page, REWARD).locator(".legend")).to_have_text("a4.81")


def test_an_arm_that_breaks_shows_however_long_its_past(page, clocked, fresh_id):
    create(clocked, fresh_id, ["a"])
    for clicked in [1] * 12 + [0]:
        send_traffic(clocked, fresh_id, 500, lambda _, clicked=clicked: clicked)
        clocked.wait(HOUR)
    visit(page, clocked, fresh_id)
    hover(page, REWARD, 0.999)
    expect(chart(page, REWARD).locator(".legend")).to_have_text("a0%")


@pytest.mark.parametrize("burst", [3, 50], ids=["one period", "several"])
def test_a_pause_is_a_gap_and_a_lone_burst_can_be_seen(page, clocked, fresh_id, burst):
    create(clocked, fresh_id, ["a"], reward=RATINGS)
    for hours, each_hour, pause in (24, 3, 5 * DAY), (1, burst, 5 * DAY), (24, 3, 0):
        send_hours(clocked, fresh_id, hours, each_hour)
        clocked.wait(pause)
    visit(page, clocked, fresh_id)
    for which in TRAFFIC, REWARD:
        hover(page, which, 0.3)
        expect(chart(page, which).locator(".period")).to_have_text("No traffic")
        parts = (0, 0.08), (0.1, 0.48), (0.49, 0.51), (0.52, 0.9), (0.92, 1)
        assert [is_painted(page, which, *part) for part in parts] == [True, False, True, False, True]


def test_the_pointer_reads_the_period_that_it_is_over(page, clocked, fresh_id):
    create(clocked, fresh_id, ["a", "b"], reward=RATINGS)
    for arm, rating, seconds_apart in ("a", 2, 20), ("b", 4, 5):
        for _ in range(20):
            send_traffic(clocked, fresh_id, 1, lambda _, rating=rating: rating, eligible=[arm])
            clocked.wait(seconds_apart)
    page.goto(f"{clocked.url}/#/experiments/{fresh_id}?mean=period")
    first, second = (["a100%", "b0%"], ["a2", f"b{DASH}"]), (["a0%", "b100%"], [f"a{DASH}", "b4"])
    for fraction, legends in (0.05, first), (0.83, second), (0.78, first):
        for which in TRAFFIC, REWARD:
            hover(page, which, fraction)
            expect(chart(page, which).locator(".legend li")).to_have_text(legends[which])


@pytest.mark.parametrize("clicked", [0, 1])
def test_one_period_gets_axes_of_today_and_of_the_range(page, clocked, fresh_id, clicked):
    create(clocked, fresh_id, ["a"])
    clocked.wait(9 * HOUR)
    send_traffic(clocked, fresh_id, 1, lambda _: clicked)
    page.add_init_script(NOTE_LABELS)
    visit(page, clocked, fresh_id)
    for which in TRAFFIC, REWARD:
        hover(page, which, 0.5)
        labels = set(chart(page, which).locator("canvas").evaluate("canvas => [...canvas.labels]"))
        values = {label for label in labels if label.endswith("%")}
        assert values
        assert all(0 <= float(value.removesuffix("%")) <= 100 for value in values)
        assert {label[:5] for label in labels - values} == {"09:00", "Jan 1"}
        assert is_painted(page, which, -0.02, 1)


def test_revisions_are_listed_and_marked(page, clocked, fresh_id):
    create(clocked, fresh_id, ["a", "b"])
    send_hours(clocked, fresh_id, 1, 1)
    change(clocked, fresh_id, pinned_arm="a")
    send_hours(clocked, fresh_id, 4, 1)
    visit(page, clocked, fresh_id)
    changes = page.get_by_role("table", name="Changes").locator("tbody tr")
    when = f"Jan 1, {clocked.now.year}, 01:00"
    expect(changes.first.locator("> *")).to_have_text(["Pinned “a”", when, "Someone", "2"])
    for which in TRAFFIC, REWARD:
        chart(page, which).locator(".flag").hover()
        expect(chart(page, which).locator(".notes")).to_have_text(f"{when}: Pinned “a”")
        area, mark = (chart(page, which).locator(part).bounding_box() for part in (".u-over", ".mark"))
        assert mark["x"] == pytest.approx(area["x"] + area["width"] / 4, abs=1)

    arms = f"/experiments/{fresh_id}/arms"
    change(clocked, fresh_id, pinned_arm=None, policy={"name": "race"})
    change(clocked, fresh_id, reward={"window_seconds": 60}, end={"on_winner": True}, keep_seconds=DAY)
    clocked.http.post(arms, json={"name": "c"})
    clocked.http.patch(f"{arms}/c", json={"active": False, "payload": 1})
    clocked.http.delete(f"{arms}/c")
    expect(changes.first).to_contain_text("Deleted")
    button(page, "Show older").click()
    expect(changes.locator("th")).to_have_text(
        [
            "Deleted “c”",
            "Deactivated “c” · Changed the payload of “c”",
            "Added “c”",
            "Set the window to 1 minute · Set it to end on a winner · Set the log to be kept for 1 day",
            "Unpinned · Set the policy to Find the winner fastest",
            "Pinned “a”",
            "Created with 2 arms",
        ]
    )
    expect(chart(page, TRAFFIC).locator(".mark")).to_have_count(6)
