"""Settings, imports, threads, forks and tasks."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from polyarm import AsyncClient, Client, PolyarmError
from tests.support.manual import examples
from tests.support.programs import free_port
from tests.support.service import run_python


def test_the_url_and_key_come_from_the_environment(connect, monkeypatch):
    def answer(request):
        assert str(request.url) == "https://example.test/stats/access"
        assert request.headers["Authorization"] == "Bearer secret"
        return httpx.Response(200, json={"role": "app", "added_later": 1})

    monkeypatch.setenv("POLYARM_URL", "https://example.test/stats/")
    monkeypatch.setenv("POLYARM_API_KEY", "secret\n")
    assert connect(transport=httpx.MockTransport(answer)).role() == "app"


def test_a_proxy_in_the_environment_is_not_used(connect, service, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert connect(service.url, timeout=5).role() == "admin"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("localhost:8000", None),
        ("http://me:secret@host", None),
        ("http://host:secret", None),
        (None, "secret\nx"),
    ],
)
def test_a_bad_url_or_key_is_refused_without_being_shown(url, key):
    with pytest.raises(PolyarmError, match="must") as caught:
        Client(url, key)
    assert "secret" not in str(caught.value)


def test_another_kind_of_server_is_named_as_such(connect):
    client = connect(transport=httpx.MockTransport(lambda _: httpx.Response(200, html="<h1>Shop</h1>")))
    with pytest.raises(PolyarmError, match="check the service's URL"):
        client.select("cta", fallback="red")


def test_imports_stay_light():
    loaded = "import sys; print(*{name.split('.')[0] for name in sys.modules})"
    server = {"numpy", "fastapi", "sqlalchemy", "uvicorn"}
    assert not set(run_python(f"import polyarm.cli; {loaded}").split()) & {"httpx", "pydantic", *server}
    assert not set(run_python(f"from polyarm import *; {loaded}").split()) & server


def test_threads_share_a_client(service, id):
    with Client(service.url, select_timeout=60) as client, ThreadPoolExecutor(16) as pool:
        arms = ["red", "blue"] * 100
        assert list(pool.map(lambda arm: client.select(id, eligible=[arm]).arm, arms)) == arms


def test_more_tasks_than_lanes_share_a_client(service, id):
    async def select_all(arms):
        async with AsyncClient(service.url, select_timeout=60) as client:
            # Calls that time out must give their lanes back.
            await asyncio.gather(*(client.select(id, fallback="red", timeout=0.01) for _ in arms))
            return await asyncio.gather(*(client.select(id, eligible=[arm]) for arm in arms))

    arms = ["red", "blue"] * 100
    assert [decision.arm for decision in asyncio.run(select_all(arms))] == arms


def test_forked_workers_get_their_own_replies(service, id):
    code = """
import os, sys
from polyarm import Client

client = Client(sys.argv[1], select_timeout=20)
client.check_health()
child = os.fork()
arm = "red" if child else "blue"
assert all(client.select(sys.argv[2], eligible=[arm]).arm == arm for _ in range(50))
if child:
    print(os.wait()[1])
"""
    assert run_python(code, service.url, id) == "0\n"


def test_a_client_still_works_while_the_program_exits(service):
    code = """
import atexit, sys
from polyarm import Client

client = Client(sys.argv[1])
client.check_health()
atexit.register(lambda: print(client.role()))
"""
    assert run_python(code, service.url) == "admin\n"


def test_a_dropped_client_leaves_no_thread(service):
    code = """
import sys, threading
from polyarm import Client

Client(sys.argv[1]).check_health()
for thread in threading.enumerate()[1:]:
    thread.join(20)
print(threading.active_count())
"""
    assert run_python(code, service.url) == "1\n"


def test_the_manuals_examples_run(start_service):
    service = start_service()
    code = "\n".join(each for each in examples("docs/clients.md", "python") if "openfeature" not in each)
    printed = run_python(code.replace("http://127.0.0.1:8000", service.url))
    assert "Show " in printed
    assert "experiment_not_found" in printed
    assert printed.endswith(" 59.9\n0 rewards were dropped\n")
