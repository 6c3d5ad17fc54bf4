"""The Python client.

`calls` describes each endpoint once, and `exchange` holds the deadline and the retries. Neither does any
I/O: they are generators, which yield the requests that `Client` and `AsyncClient` send.
"""

from polyarm.client.asynchronous import AsyncClient
from polyarm.client.batches import PartialBatchError
from polyarm.client.blocking import Client

__all__ = ["AsyncClient", "Client", "PartialBatchError"]
