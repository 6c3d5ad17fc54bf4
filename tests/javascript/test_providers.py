"""OpenFeature's own providers for Node and for browsers."""

import json

import pytest
from playwright.sync_api import expect

from tests.api.driver import Experiment
from tests.javascript.conftest import run
from tests.support.manual import ROOT, example

PAYLOADS = {"text": None, "flag": False, "number": 2.5, "object": {"sizes": [1, 2]}}
ATTRIBUTES = "user: { plan: 'pro' }, since: new Date(0), seen: [1, 2]"
CONTEXT = {"user.plan": "pro", "since": "1970-01-01T00:00:00.000Z", "seen": ["1", "2"]}
READ_ALL = """Promise.all([
    flags.getStringDetails(ids.text, "default"),
    flags.getBooleanDetails(ids.flag, true),
    flags.getNumberDetails(ids.number, 0),
    flags.getObjectDetails(ids.object, {}),
    flags.getStringDetails(ids.hidden, "default"),
    flags.getNumberDetails(ids.text, 0),
])"""


@pytest.fixture
def experiments(keyed):
    arms = {kind: [{"name": "a", "payload": payload}] for kind, payload in PAYLOADS.items()}
    return {kind: Experiment.create(keyed.http, arms[kind], public=True) for kind in PAYLOADS}


@pytest.fixture
def ids(keyed, experiments):
    return {kind: each.id for kind, each in experiments.items()} | {
        "hidden": Experiment.create(keyed.http).id
    }


def assert_all_were_read(details, experiments):
    *found, hidden, mistyped = details
    assert [each["value"] for each in found] == ["a", False, 2.5, {"sizes": [1, 2]}]
    for each, experiment in zip(found, experiments.values(), strict=True):
        [row] = experiment.log()
        assert (each["variant"], each["reason"]) == ("a", "SPLIT")
        assert (row["decision_id"], row["key"]) == (each["flagMetadata"]["decision_id"], "ann")
        assert row["context"] == CONTEXT
    assert (hidden["value"], hidden["errorCode"]) == ("default", "FLAG_NOT_FOUND")
    assert (mistyped["value"], mistyped["errorCode"]) == (0, "TYPE_MISMATCH")


@pytest.mark.usefixtures("node_modules")
def test_the_provider_for_node(keyed, experiments, ids):
    code = f"""
        import {{ OFREPProvider }} from "@openfeature/ofrep-provider";
        import {{ OpenFeature }} from "@openfeature/server-sdk";
        const [baseUrl, ids] = {json.dumps([keyed.url, ids])};
        const use = (...header) =>
            OpenFeature.setProviderAndWait(new OFREPProvider({{ baseUrl, headers: [header] }}));
        const flags = OpenFeature.getClient({{ targetingKey: "ann", {ATTRIBUTES} }});
        await use("X-API-Key", "my-site");
        const details = await {READ_ALL};
        await use("Authorization", "Bearer my-key");
        const secret = await flags.getStringDetails(ids.hidden, "default");
        const invalid = await flags.getStringDetails(ids.hidden, "default", {{ targetingKey: "\\n." }});
        await use("X-API-Key", "wrong");
        const refused = await flags.getStringDetails(ids.text, "default");
        console.log(JSON.stringify([details, [secret, invalid, refused].map((each) => each.errorCode)]));"""
    details, codes = json.loads(run("node", "--input-type=module", "--eval", code, cwd=ROOT))
    assert_all_were_read(details, experiments)
    assert codes == [None, "INVALID_CONTEXT", "GENERAL"]


def test_the_provider_for_browsers_on_the_manuals_page(
    keyed, site, tab, experiments, ids, node_modules, tmp_path
):
    shown = Experiment.create(keyed.http, ["Add to cart"], id="cta", public=True)
    code = example("docs/clients.md", "js", "OFREPWebProvider").replace("http://127.0.0.1:8000", keyed.url)
    (tmp_path / "page.js").write_text(code + "window.OpenFeature = OpenFeature;")
    bundle = ["--bundle", "--format=esm", tmp_path / "page.js"]
    site.files["/page.js"] = run(
        str(node_modules / ".bin/esbuild"), *bundle, cwd=ROOT, NODE_PATH=str(node_modules)
    )
    site.files["/"] = '<p id="cta"></p><script type="module" src="page.js"></script>'
    tab.goto(site.url)
    expect(tab.locator("#cta")).to_have_text("Add to cart")
    assert [each.log() for each in experiments.values()] == [[]] * 4

    change_context = f"""async (ids) => {{
        const experiments = Object.values(ids);
        await OpenFeature.setContext({{ targetingKey: "ann", experiments, {ATTRIBUTES} }});
        const flags = OpenFeature.getClient();
        return {READ_ALL};
    }}"""
    assert_all_were_read(tab.evaluate(change_context, ids), experiments)
    assert len(shown.log()) == 1

    without_a_key = 'OpenFeature.setContext({ experiments: ["cta"] })'
    with tab.expect_response("**/evaluate/flags") as answered:
        tab.evaluate(without_a_key)
    assert answered.value.json()["errorCode"] == "TARGETING_KEY_MISSING"
    assert len(shown.log()) == 1
