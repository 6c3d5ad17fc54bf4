"""The OpenAPI document is true, its examples work, and its page needs no other host."""

import re

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.api.driver import ok

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def document(api):
    return ok(api.get("/openapi.json"))


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def body_examples(document, operation):
    if "requestBody" not in operation:
        return [None]
    reference = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"]
    return document["components"]["schemas"][reference.rpartition("/")[2]]["examples"]


def try_it_out(api, method, path, operation, body):
    in_path = [parameter for parameter in operation.get("parameters", []) if parameter["in"] == "path"]
    url = path.format(**{parameter["name"]: parameter["schema"]["examples"][0] for parameter in in_path})
    # Other tests' experiments have other ranges, and cannot be added up.
    reply = api.request(method, url, json=body, params={"q": "cta"} if path == "/gain" else None)
    assert reply.is_success, (method, url, reply.text)
    assert '"error"' not in reply.text


def test_the_page_loads_only_the_services_own_files(api):
    page = api.get("/docs").text
    files = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(files) == 3
    assert "://" not in page
    for file in files:
        assert re.match(r"\w", file)
        assert api.get(file).status_code == 200


def test_every_example_works_after_the_first_of_create_and_select(api, document):
    by_name = {operation[2]["operationId"]: operation for operation in operations(document)}

    def try_first(name):
        try_it_out(api, *by_name[name], body_examples(document, by_name[name][2])[0])

    for name, operation in by_name.items():
        for body in body_examples(document, operation[2]):
            if name != "create_experiment":
                try_first("create_experiment")
                try_first("select")
            if name == "remove_arm":
                try_first("change_arm")
            if name == "remove_exclusion":
                try_first("add_exclusion")
            try_it_out(api, *operation, body)
            api.delete("/experiments/cta")


@pytest.mark.thorough
def test_generated_requests_get_documented_replies(clocked, api, document):
    schema = schemathesis.openapi.from_dict(document)
    for method, path, operation in operations(document):
        api.post("/experiments", json={"id": "generated", "arms": ["red", "blue"], "seed": 1})
        api.post("/experiments/generated/select", json={"key": 0})
        modes = list(GenerationMode) if "requestBody" in operation else [GenerationMode.POSITIVE]
        cases = st.one_of([schema[path][method].as_strategy(generation_mode=mode) for mode in modes])

        @settings(
            max_examples=12 if "requestBody" in operation else 3,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(cases)
        def call(case):
            # A random id would never get past 404.
            for name, value in {"id": "generated", "key": "generated", "name": "red"}.items():
                if name in case.path_parameters:
                    case.path_parameters[name] = value
            case.call_and_validate(base_url=clocked.url, checks=CHECKS, proxies={"no_proxy": "127.0.0.1"})

        call()
