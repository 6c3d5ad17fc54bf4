"""The Python client.

`calls` describes each endpoint once, and `exchange` holds the deadline and the retries. Neither does any
I/O. They are generators, which yield each request and are sent its result, so that `Client` and
`AsyncClient` share them and differ only in how they send.
"""

from polyarm.client.asynchronous import AsyncClient
from polyarm.client.batches import PartialBatchError
from polyarm.client.blocking import Client

__all__ = ["AsyncClient", "Client", "PartialBatchError"]
