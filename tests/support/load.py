"""Steady traffic for fault tests, with a record of what was acknowledged."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.programs import wait_until
from tests.support.recount import assert_recount


class Load:
    """Threads that each select, then reward, on the given services in turn. Started by `with`.

    A request that fails is sent again, to the next service, as the contract says is safe.
    """

    def __init__(self, urls, id, threads=8, key=None, metric=None):
        self.id, self._metric = id, {"metric": metric} if metric else {}
        self.decisions = {}  # by key
        self.rewards = {}  # by decision id
        self.refusals = []
        self._urls = urls
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.threads = threads
        self._keys = itertools.count()
        self._stopping = threading.Event()

    def __enter__(self):
        self._http = httpx.Client(headers=self._headers, timeout=30, trust_env=False)
        self._pool = ThreadPoolExecutor(self.threads)
        self._workers = [self._pool.submit(self._work, number) for number in range(self.threads)]
        self.wait_for_more()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        self._http.close()
        for worker in self._workers:
            worker.result()

    def wait_for_more(self, rewards=100):
        goal = len(self.rewards) + rewards
        wait_until(lambda: len(self.rewards) >= goal or any(w.done() for w in self._workers), "more traffic")

    def assert_counted_once(self, http):
        log = assert_recount(http, self.id, self.decisions.values(), self.rewards)
        assert len({entry["key"] for entry in log}) == len(log)

    def _work(self, number):
        urls = itertools.islice(itertools.cycle(self._urls), number, None)
        while decision := self._post(urls, "select", key=(key := next(self._keys))):
            self.decisions[key] = decision_id = decision["decision_id"]
            value = key % 5 / 4
            if self._post(urls, "reward", decision_id=decision_id, reward=value, **self._metric):
                self.rewards[decision_id] = value

    def _post(self, urls, action, **body):
        while not self._stopping.is_set():
            try:
                reply = self._http.post(f"{next(urls)}/experiments/{self.id}/{action}", json=body)
            except httpx.TransportError:
                pass
            else:
                if reply.status_code != 503:
                    return reply.raise_for_status().json()
                self.refusals.append(reply)
            self._stopping.wait(0.02)
        return None
