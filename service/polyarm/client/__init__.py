"""The Python client.

`calls` describes each endpoint once. It and the rules beneath it do no I/O: they are generators of `steps`,
so `Client` and `AsyncClient` share them and differ only in the runtime that carries the steps out.
"""

from polyarm.client.asynchronous import AsyncClient
from polyarm.client.batches import PartialBatchError
from polyarm.client.blocking import Client

__all__ = ["AsyncClient", "Client", "PartialBatchError"]
