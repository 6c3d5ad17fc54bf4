"""Concurrent calls through either client, and a gateway to a real service that tests can make misbehave."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

from polyarm import AsyncClient, Client
from tests.support.stub import stub_server


@contextmanager
def gateway_to(service):
    """It lists `requests` as (path, items). `fault(path, items, forward)` may give another answer than
    `forward()`, which is a status and a body, or None to close the connection."""
    gateway = SimpleNamespace(requests=[], fault=lambda path, items, forward: forward())

    def answer(request):
        def forward():
            key = {name: value for name, value in request.headers.items() if name.lower() == "authorization"}
            reply = service.http.request(request.command, request.path, content=request.body, headers=key)
            return reply.status_code, reply.content

        body = json.loads(request.body or "{}")
        items = body.get("items", [body])
        gateway.requests.append((request.path, items))
        if reply := gateway.fault(request.path, items, forward):
            request.wfile.write(b"HTTP/1.0 %d Status\r\n\r\n%b" % reply)

    with stub_server(answer) as port:
        gateway.url = f"http://127.0.0.1:{port}"
        yield gateway


@contextmanager
def threads(*args, **options):
    """Gives the client, and `call(name, ...)`, which starts a call and gives its future."""
    with Client(*args, **options) as client, ThreadPoolExecutor(2000) as pool:
        yield client, lambda name, *args, **kwargs: pool.submit(getattr(client, name), *args, **kwargs)


@contextmanager
def tasks(*args, **options):
    """Like `threads`, on an event loop in another thread."""
    client, loop = AsyncClient(*args, **options), asyncio.new_event_loop()

    def call(name, *args, **kwargs):
        return asyncio.run_coroutine_threadsafe(getattr(client, name)(*args, **kwargs), loop)

    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield client, call
        call("aclose").result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
