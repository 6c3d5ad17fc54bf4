"""The TypeScript client in Node, as its tarball installs it."""

import gzip
import json
import threading

import pytest

from polyarm import __version__
from polyarm.api.routes.pages import CLIENT
from polyarm.fields import PLACEHOLDERS
from tests.api.driver import Experiment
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
    for file in (project / "node_modules/polyarm/dist/index.js", CLIENT):
        assert len(gzip.compress(file.read_bytes())) < 3000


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
    code = example("docs/browsers.md", "js", 'from "polyarm"').replace("http://127.0.0.1:8000", keyed.url)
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
    "alias('a', 'b')",
]
UNSAFE = [
    "reward(id, 1, { key: 'ann' })",
    "reward(id, 1, { arm: 'a' })",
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
