"""docs/api.md is complete, and its examples run."""

import json
import re
import subprocess

from polyarm.errors import STATUS_OF_CODE
from tests.api.driver import STATUS, ok
from tests.support.clocked import ClockedService
from tests.support.manual import ROOT
from tests.support.programs import require

PAGE = (ROOT / "docs/api.md").read_text(encoding="utf-8")
VARYING = {
    "decision_id",
    "decided_at",
    "rewarded_at",
    "title",
}  # a status's title depends on Python's version


def comparable(text):
    return json.loads(text, object_hook=lambda fields: fields | dict.fromkeys(fields.keys() & VARYING))


def test_every_error_code_is_documented_with_its_status():
    documented = {code: int(status) for status, code in re.findall(r"^\| (\d{3}) \| `(\w+)`", PAGE, re.M)}
    assert documented == STATUS_OF_CODE == STATUS


def test_every_endpoint_is_documented(api):
    paths = ok(api.get("/openapi.json"))["paths"]
    served = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    endpoint = r"`([A-Z]+ /[^\s`?]*)"
    assert served <= set(re.findall(endpoint, manual))
    assert set(re.findall(endpoint, PAGE)) <= served


def test_the_examples_run_in_order_and_answer_as_shown(database_url):
    examples = re.findall(r"```sh\n(.*?)```(?:\s*```json\n(.*?)```)?", PAGE, re.S)
    assert len(examples) == PAGE.count("```sh") > 0
    strict_curl = f'curl() {{ "{require("curl")}" -q --noproxy "*" -sS --fail-with-body "$@"; }}\n'
    with ClockedService(database_url) as service:
        for commands, shown in examples:
            script = strict_curl + commands.replace("http://127.0.0.1:8000", service.url)
            done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
            assert done.returncode == 0, commands + done.stdout + done.stderr
            if shown:
                assert comparable(done.stdout) == comparable(shown)
