"""The TypeScript client in Node, as its tarball installs it."""

import gzip
import json
import re
import threading
import time

import pytest

from polyarm import __version__
from polyarm.api.routes.pages import CLIENT
from polyarm.fields import PLACEHOLDERS
from tests.api.driver import Experiment
from tests.client.crowd import gateway_to
from tests.javascript.conftest import run
from tests.support.manual import ROOT, example
from tests.support.programs import free_port
from tests.support.stub import break_off, stub_server

# Long enough that a loaded machine cannot make a call fall back.
PATIENT = "const polyarm = new Client(url, { apiKey: 'my-key', selectTimeout: 60000, timeout: 60000 });"
FALLBACK = {"decision_id": None, "arm": "a", "payload": None, "probability": None, "repeated": False}
ANY_REPLY = FALLBACK | {"decision_id": "1-0", "repeated": True, "duplicate": False, "decisions": []}


def reply_with(request, status, body=ANY_REPLY):
    request.wfile.write(f"HTTP/1.0 {status} Status\r\n\r\n{json.dumps(body)}".encode())


@pytest.mark.thorough
def test_the_package_is_small_and_stands_alone(project):
    package = json.loads((project / "node_modules/polyarm/package.json").read_text())
    assert package["version"] == __version__
    assert [name for name in package if name.lower().endswith("dependencies")] == []
    assert len(gzip.compress(CLIENT.read_bytes())) < 4500


def test_its_types_reach_a_users_compiler(project, node_modules):
    (project / "use.ts").write_text("""
        import { Client } from "polyarm";
        const polyarm = new Client("/polyarm");
        const decision = await polyarm.select<{ percent: number }>("cta");
        decision.payload?.percent.toFixed();
        await polyarm.reward("cta", 1, { ...decision, event: "click" });
        // @ts-expect-error
        await polyarm.select("cta", { context: { nested: {} } });""")
    options = ["--strict", "--noEmit", "--module", "nodenext", "--skipLibCheck"]
    run("node", node_modules / ".bin/tsc", *options, "use.ts", cwd=project)


def test_the_served_module_is_built_from_the_source(service, node_modules):
    served = service.http.get("/polyarm.js")
    assert served.text == run("npm", "run", "--silent", "bundle", cwd=ROOT), "run `make client`"
    assert (served.headers["cache-control"], served.headers["vary"]) == ("max-age=3600", "Origin")


def test_the_manuals_example(project, keyed):
    experiment = Experiment.create(keyed.http, ["blue"], id="cta")
    code = example("docs/clients.md", "js", 'from "polyarm"').replace("http://127.0.0.1:8000", keyed.url)
    code = code.replace("{ apiKey", "{ selectTimeout: 60000, apiKey")
    assert (
        run("node", "--input-type=module", "-e", code, cwd=project, POLYARM_API_KEY="my-key") == "Show blue\n"
    )
    assert [(row["context"], row["reward"]) for row in experiment.log()] == [({"device": "ios"}, 1)]


def test_each_call(node, keyed):
    experiment = Experiment.create(keyed.http, ["a", {"name": "b", "payload": {"size": 2}}, "c"])
    code = """
        const chosen = await polyarm.select(id, { key: 7, eligible: ["b"], context: { gone: undefined } });
        const joined = await polyarm.alias(7, "ann");
        const receipts = [await polyarm.reward(id, true, chosen)];
        receipts.push(await polyarm.reward(id, 1, { key: "ann" }));
        const ranked = await polyarm.rank(id, 3, { key: "bo" });
        await polyarm.reward(id, 0.25, { ...ranked[1], event: "click" });
        await polyarm.reward(id, 0.5, { key: "bo", arm: ranked[2].arm });
        return [chosen, joined, receipts, ranked];"""
    chosen, joined, receipts, ranked = node(PATIENT + code, url=f"{keyed.url}/", id=experiment.id)
    assert (chosen["arm"], chosen["payload"], joined) == ("b", {"size": 2}, 1)
    assert [(receipt["n"], receipt["duplicate"]) for receipt in receipts] == [(1, False), (1, True)]
    assert [decision["position"] for decision in ranked] == [1, 2, 3]
    assert experiment.log("reward") == [1, None, 0.25, 0.5]


def test_a_fallback_hides_no_mistake(node, keyed, site):
    code = """
        const codeOf = ([url, id, apiKey]) => new Client(url, { apiKey })
            .select(id, { fallback: "a", timeout: 60000 })
            .catch((error) => error instanceof ApiError && error.code);
        return Promise.all(calls.map(codeOf));"""
    calls = [(keyed.url, "typo", "my-key"), (keyed.url, "a/b"), (keyed.url, "cta"), (site.url, "cta")]
    codes = node(code, calls=calls)
    assert codes == ["experiment_not_found", "experiment_not_found", "unauthorized", "unexpected_reply"]


def test_a_bad_url_or_key_is_refused_at_once_and_not_quoted(node):
    code = """
        return given.map(([url, apiKey]) => {
            try { return new Client(url, { apiKey }); } catch (error) { return error.message; }
        });"""
    urls = [None, "", "/polyarm", "localhost:8000", "http://me:secret@localhost", "http://localhost?secret"]
    given = [*([url, "key"] for url in [*urls, "http://localhost:port"]), ["http://localhost", "a\nsecret"]]
    for message in node(code, given=given):
        assert "must" in message
        assert "secret" not in message


def test_with_no_service_a_fallback_is_shown_and_not_rewarded(node):
    code = """
        const polyarm = new Client(url, { selectTimeout: 50 });
        const chosen = await polyarm.select("cta", { fallback: "a" });
        const ranked = await polyarm.rank("cta", 2, { fallback: ["a", "b", "c"] });
        const error = await polyarm.select("cta").catch((error) => error instanceof UnreachableError);
        return [chosen, ranked, await polyarm.reward("cta", 1, chosen), error];"""
    ranked = [FALLBACK | {"position": 1}, FALLBACK | {"arm": "b", "position": 2}]
    assert node(code, url=f"http://127.0.0.1:{free_port()}") == [FALLBACK, ranked, None, True]


@pytest.mark.parametrize(
    "begin", [lambda request: None, lambda request: break_off(request, b"{")], ids=["head", "body"]
)
def test_the_deadline_ends_a_reply_that_never_does(node, begin):
    ended = threading.Event()
    with stub_server(lambda request: (begin(request), ended.wait())) as port:
        try:
            error = node(
                "return new Client(url).select('cta', { timeout: 300 })", url=f"http://127.0.0.1:{port}"
            )
        finally:
            ended.set()
    assert error["name"] == "UnreachableError"
    assert "no answer within 300 ms; the request may have been applied" in error["message"]


FAULTS = {
    "lost reply": lambda request: None,
    "broken reply": lambda request: break_off(request, b"{"),
    "502": lambda request: reply_with(request, 502, "A proxy's page"),
    "503": lambda request: reply_with(request, 503, {"code": "unavailable", "detail": "Overloaded."}),
    "429": lambda request: reply_with(request, 429, {}),
}
SAFE = [
    "select(id)",
    "select(id, { key: 0 })",
    "rank(id, 2)",
    "reward(id, 1, { decision_id: '1-0' })",
    "reward(id, 1, { key: 'ann', event: 0 })",
    "reward(id, 1, { decision_id: '1-0', metric: 'errors' })",
    "alias('a', 'b')",
]
UNSAFE = [
    "reward(id, 1, { key: 'ann' })",
    "reward(id, 1, { arm: 'a' })",
    "reward(id, 1, { key: 'ann', metric: 'errors' })",
    "select(id, { key: NaN })",
    *(f"select(id, {{ key: ' {key}' }})" for key in sorted(PLACEHOLDERS)),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_only_what_is_safe_is_sent_again(node, fault):
    received = {}

    def fail_once(request):
        bodies = received.setdefault(int(request.path.split("/")[1]), [])
        bodies.append(request.body)
        FAULTS[fault](request) if len(bodies) == 1 else reply_with(request, 200)

    calls = ", ".join(f"(polyarm) => polyarm.{call}" for call in SAFE + UNSAFE)
    code = f"""
        const results = [];
        for (const call of [{calls}]) {{
            const polyarm = new Client(`${{url}}/${{results.length}}`, {{ selectTimeout: 60000 }});
            results.push(await call(polyarm).catch(caught));
        }}
        return results;"""
    with stub_server(fail_once) as port:
        results = node(code, url=f"http://127.0.0.1:{port}", id="cta")
    for number, call in enumerate(SAFE + UNSAFE):
        is_repeated = call in SAFE or fault == "429"
        assert received[number] == received[number][:1] * (1 + is_repeated), call
        assert ("may have been applied" in str(results[number])) != is_repeated, call
    assert json.loads(received[0][0])["key"].startswith("request-")
    assert [result["repeated"] for result in results[:2]] == [False, True]


@pytest.mark.thorough
def test_any_call_waits_for_a_service_that_is_starting(node):
    code = """
        const { createServer } = await import("node:http");
        const server = createServer((_, reply) => reply.end('{"duplicate": false}')).unref();
        const plainFetch = fetch;
        globalThis.fetch = (...request) =>
            plainFetch(...request).finally(() => server.listening || server.listen(port, "127.0.0.1"));
        return new Client(`http://127.0.0.1:${port}`).reward("cta", 1, { arm: "a", timeout: 60000 });"""
    assert node(code, port=free_port()) == {"duplicate": False}


def test_a_made_up_key_is_the_time_and_then_random(node, keyed):
    experiment, began = Experiment.create(keyed.http), time.time() * 1000 - 1
    code = "Math.random = () => 0; for (const _ of Array(5)) await polyarm.select(id); return null;"
    node(PATIENT + code, url=keyed.url, id=experiment.id)
    parts = [re.fullmatch(r"request-(.{12})(.{24})", key).groups() for key in experiment.log("key")]
    times = [began, *(int(milliseconds, 16) for milliseconds, _ in parts), time.time() * 1000]
    assert times == sorted(times)
    assert len({random for _, random in parts}) == 5


@pytest.fixture
def gateway(keyed):
    """A GET of /away makes it answer 503, and one of /back ends that."""
    with gateway_to(keyed) as gateway:
        switches = ["/back"]

        def switch(path, items, forward):
            if path in ("/away", "/back"):
                switches.append(path)
            return (503, b"") if "/away" in (path, switches[-1]) else forward()

        gateway.fault = switch
        yield gateway


def test_a_metric_is_sent_only_when_given(node, gateway):
    code = """
        for (const metric of ["errors", undefined]) {
            await polyarm.reward("cta", 1, { key: "ann", metric }).catch(caught);
            for (const _ of Array(3)) polyarm.rewardLater("cta", 1, { key: "ann", metric });
            await polyarm.flush();
        }
        return null;"""
    node(PATIENT + code, url=gateway.url)
    metrics = [item.get("metric", "absent") for _, items in gateway.requests for item in items]
    assert metrics == ["errors"] * 4 + ["absent"] * 4


def test_an_outage_gives_remembered_arms_at_once_until_a_probe_is_answered(node, keyed, gateway):
    experiment = Experiment.create(keyed.http, ["a", {"name": "b", "payload": {"size": 2}}])
    pinned = Experiment.create(keyed.http, pinned_arm="b")
    code = """
        (await polyarm.select(id, { key: 7, eligible: ["b"] })).payload.size = 0;
        await polyarm.select(id);
        await polyarm.select(pinned);
        await fetch(`${url}/away`);
        const hasty = (id, visit) => polyarm.select(id, { fallback: "none", timeout: 50, ...visit });
        const given = [await hasty(id, { key: "7" }), await hasty(id, { key: 7, eligible: ["a"] })];
        given.push(await hasty(id, { key: "new" }), await hasty(pinned, { key: "unsent" }));
        await hasty(id, { key: "unsent" });
        await polyarm.rank(id, 1, { key: "unsent", fallback: ["a"], timeout: 50 });
        await fetch(`${url}/back`);
        while (!(await polyarm.select(id, { fallback: "none" })).decision_id);
        return given;"""
    own, *others = node(PATIENT + code, url=gateway.url, id=experiment.id, pinned=pinned.id)
    assert own == FALLBACK | {"arm": "b", "payload": {"size": 2}}
    assert [decision["arm"] for decision in others] == ["none", "none", "b"]
    assert "unsent" not in str(gateway.requests)


WITH_WARNINGS = "const warnings = []; console.warn = (text) => warnings.push(text);"


def test_queued_rewards_wait_out_an_outage_and_only_refused_ones_are_dropped(node, keyed, gateway):
    experiment = Experiment.create(keyed.http)
    ids = [decision["decision_id"] for decision in experiment.select_many(200)]
    experiment.select(key="ann")
    code = """
        await fetch(`${url}/away`);
        for (const decision_id of ids) polyarm.rewardLater(id, 1, { decision_id });
        const flushed = [await polyarm.flush({ timeout: 100 })];
        for (const value of [0.25, 0.5]) polyarm.rewardLater(id, value, { key: "ann", replace: true });
        polyarm.rewardLater(id, 1, { decision_id: null });
        polyarm.rewardLater(id, 1, { key: "stranger", missingOk: true });
        polyarm.rewardLater(id, 1, { key: "stranger" });
        polyarm.rewardLater(id, 1, { key: "\\ud800" });
        polyarm.rewardLater(id, 1, { key: "x".repeat(5000) });
        await fetch(`${url}/back`);
        return [[...flushed, await polyarm.flush()], polyarm.droppedRewards(), warnings];"""
    flushed, dropped, warnings = node(
        PATIENT + WITH_WARNINGS + code, url=gateway.url, id=experiment.id, ids=ids
    )
    assert (flushed, dropped, experiment.log("reward")) == ([False, True], 3, [1] * 200 + [0.5])
    for reason, warning in zip(["too long", "decision_not_found", "invalid_request"], warnings, strict=True):
        assert reason in warning


def test_a_queued_reward_is_repeated_only_if_that_is_safe(node, keyed, gateway):
    experiment = Experiment.create(keyed.http, ["a"])
    first, *_ = experiment.select_many(3)

    def lose_every_other_reply(path, items, forward):
        reply = forward()
        return None if sum(path != "/readyz" for path, _ in gateway.requests) % 2 and items[0] else reply

    gateway.fault = lose_every_other_reply
    code = """
        for (const target of [first, { arm: "a" }]) {
            polyarm.rewardLater(id, 1, target);
            await polyarm.flush();
        }
        return [polyarm.droppedRewards(), warnings];"""
    dropped, [warning] = node(PATIENT + WITH_WARNINGS + code, url=gateway.url, id=experiment.id, first=first)
    assert (dropped, experiment.log("reward")) == (1, [1, None, 1])
    assert "may have been applied" in warning


def test_the_queue_is_bounded_and_node_exits_without_a_service(node):
    code = """
        const polyarm = new Client(url, { timeout: 100, queueSize: 3 });
        for (const key of Array(10).keys()) polyarm.rewardLater("cta", 1, { key, event: "click" });
        const whenFull = polyarm.droppedRewards();
        await new Promise((resume) => process.once("beforeExit", () => setTimeout(resume, 500)));
        return [whenFull, polyarm.droppedRewards(), warnings];"""
    assert node(WITH_WARNINGS + code, url=f"http://127.0.0.1:{free_port()}") == [
        7,
        10,
        [
            "Polyarm: dropped 7 reward(s): the queue is full",
            "Polyarm: dropped 3 reward(s): the client was closed before the service answered",
        ],
    ]


@pytest.mark.thorough
def test_no_queued_reward_is_lost_or_doubled_through_a_kill(node, start_service):
    service = start_service()
    experiment = Experiment.create(service.http)
    ids = [decision["decision_id"] for decision in experiment.select_many(1000)]

    def restart():
        service.process.wait()
        service.start()

    code = """
        const polyarm = new Client(url, { timeout: 60000 });
        for (const decision_id of ids) polyarm.rewardLater(id, 0.25, { decision_id, event: "click" });
        const plainFetch = fetch;
        let requests = 0;
        globalThis.fetch = (...request) => {
            if (++requests === 3) setTimeout(() => process.kill(pid, "SIGKILL"), 2);
            return plainFetch(...request);
        };
        return null;  // Node waits for the queue as it exits"""
    restarter = threading.Thread(target=restart, daemon=True)
    restarter.start()
    node(code + "\n", url=service.url, id=experiment.id, ids=ids, pid=service.process.pid)
    restarter.join(60)
    assert experiment.log("reward") == [0.25] * 1000
