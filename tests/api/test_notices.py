"""Notices, and the webhook that they are posted to."""

import base64
import json
import logging
import threading
from contextlib import ExitStack

import pytest
from standardwebhooks import Webhook

from polyarm import webhook
from tests.api.driver import Experiment, greedy, ok, refused
from tests.support.clocked import ClockedService
from tests.support.stub import stub_server

SECRET = "whsec_" + base64.b64encode(b"a secret that is long enough").decode()
DAY = 24 * 3600


def test_a_winner_and_an_ending_are_each_told_once(clocked, create):
    experiment = create(policy=greedy(1), end={"on_winner": True})
    for _ in range(4):
        experiment.run(300, {"a": 0.6, "b": 0.2})
        clocked.wait(400)
    assert experiment.notices("kind", "arm") == [("winner", "a"), ("ended", "a")]
    assert experiment.notices("text")[0][0].startswith(f'{experiment.id}: "a" wins: it beats "b" by about')


def test_a_winner_is_told_again_only_if_an_edit_had_overturned_it(clocked, create):
    experiment = create(policy=greedy(1))

    def run_a_while():
        for _ in range(3):
            experiment.run(300, {"a": 0.6, "b": 0.2})
            clocked.wait(400)
        return experiment.notices("kind", "arm")

    assert run_a_while() == [("winner", "a")]
    experiment.change(description="This overturns nothing.")
    assert run_a_while() == [("winner", "a")]
    experiment.exclude(until=clocked.now.isoformat(), reason="a rehearsal")
    clocked.wait(400)
    assert run_a_while() == [("winner", "a"), ("winner", "a")]


def test_an_arm_that_breaks_is_told_once(clocked, create):
    experiment = create(policy=greedy(1))
    for rate in [0.4] * 5 + [0] * 6:
        experiment.run(300, {"a": rate, "b": 0.4})
        clocked.wait(100)
    [text] = [text for kind, text in experiment.notices("kind", "text") if kind == "arm_changed"]
    assert '"a" fell from about' in text


def test_each_time_that_rewards_stop_is_one_incident(clocked, create):
    experiment = create(reward={"window_seconds": 60})

    def traffic(count, rate, expected):
        experiment.report_rates(experiment.select_many(count), {"a": rate, "b": rate}, zeros=False)
        clocked.wait(100)
        assert experiment.notices("kind") == [("rewards_stopped",)] * expected

    traffic(50, 0, expected=0)
    traffic(300, 0, expected=1)
    traffic(300, 0, expected=1)
    traffic(600, 0.3, expected=1)
    traffic(600, 0, expected=2)


def test_late_rewards_are_told_however_long_they_were_on_time(clocked, create):
    experiment = create(["a"], reward={"window_seconds": 60})
    experiment.run(2000, {"a": 0.5})
    for _ in range(3):
        made = experiment.run(20, {"a": 0.5}) and experiment.select_many(60)
        clocked.wait(100)
        experiment.report_rates(made, {"a": 0.5})
        clocked.wait(100)
    assert experiment.notices("kind") == [("rewards_late",)]


def test_they_are_listed_in_pages_until_they_are_old(new_database):
    with ClockedService(new_database("sqlite")) as service:
        ended = [Experiment.create(service.http, end={"after_seconds": seconds}) for seconds in (1, 2, DAY)]
        for seconds in 1, 1, DAY:
            service.wait(seconds)

        def listed(**query):
            page = ok(service.http.get("/notices", params=query))
            return [notice["experiment"] for notice in page["notices"]], page["next"]

        assert listed(limit=2) == ([ended[2].id, ended[1].id], "2")
        assert listed(limit=2, after="2") == ([ended[0].id], None)
        service.http.delete(ended[1].path)
        refused(service.http.get("/notices", params={"experiment": ended[1].id}), "experiment_not_found")
        assert listed() == ([ended[2].id, ended[0].id], None)
        service.wait(29.5 * DAY)
        assert listed() == ([ended[2].id], None)


class Chat:
    """Answers each post in the next of these ways, and with 200 once they have run out."""

    def __init__(self, *answers):
        self.answers, self.posts, self.released = list(answers), [], threading.Event()

    def __call__(self, request):
        self.posts.append(request)
        match answer := self.answers.pop(0) if self.answers else 200:
            case "hang":
                self.released.wait(30)
            case "endless":
                request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                while not self.released.is_set():
                    request.wfile.write(b"x" * 10_000)
            case _:
                request.wfile.write(
                    b"HTTP/1.1 %d X\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n" % answer
                )


@pytest.fixture
def with_chat(database_url):
    """Gives a service that posts to this chat, to be started by `with`."""
    with ExitStack() as stack:

        def make(chat):
            port = stack.enter_context(stub_server(chat))
            stack.callback(chat.released.set)
            return ClockedService(
                database_url, webhook_url=f"http://127.0.0.1:{port}/T0-token", webhook_secret=SECRET
            )

        yield make


def end_one(service, arm="a"):
    experiment = Experiment.create(service.http, [arm], end={"after_seconds": 1})
    service.wait(1)
    return experiment


def test_a_post_is_signed_and_a_name_stays_text(with_chat):
    with with_chat(chat := Chat("endless")) as service:
        end_one(service, "<!channel> & <http://x|y>")
        service.wait(1000)
        [listed] = ok(service.http.get("/notices"))["notices"]
    [post] = chat.posts
    body = Webhook(SECRET).verify(post.body, dict(post.headers))
    assert body == listed | {"text": body["text"], "mrkdwn": False}
    assert body["text"].endswith('"&lt;!channel&gt; &amp; &lt;http://x|y&gt;" is pinned.')


def test_it_is_retried_through_failures_a_restart_and_a_deletion(with_chat, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.5)
    service = with_chat(chat := Chat(500, 302, "hang"))
    with service, caplog.at_level(logging.WARNING):
        service.http.delete(end_one(service).path)
        service.wait(0.5)
        assert len(chat.posts) == 1
        service.wait(1)
    with service:
        for _ in range(3):
            service.wait(10)
    assert [(post.path, json.loads(post.body)["id"]) for post in chat.posts] == [("/T0-token", 1)] * 4
    assert ("status 500" in caplog.text, "token" in caplog.text) == (True, False)


def test_a_new_webhook_is_not_sent_what_came_before(with_chat, database_url):
    with ClockedService(database_url) as service:
        end_one(service)
    with with_chat(chat := Chat()) as service:
        later = end_one(service)
    assert [json.loads(post.body)["experiment"] for post in chat.posts] == [later.id]
