"""The reasons for a 503, and a log that a flood of them cannot drown."""

import logging
import threading

from cachetools import TTLCache, cached

from polyarm import limits
from polyarm.errors import ApiError

logger = logging.getLogger(__name__)

OVERLOADED = "Too many requests are waiting. This one changed nothing; try again shortly."
DATABASE_DOWN = "The database is not available. A change may have been applied; try again shortly."
TIMED_OUT = (
    f"The database did not answer within {limits.DEADLINE_SECONDS} seconds. "
    "A change may still be applied; try again shortly."
)


@cached(TTLCache(maxsize=100, ttl=10), lock=threading.Lock())
def _warn_now_and_then(message: str) -> None:
    logger.warning("Answering 503: %s", message)


def unavailable(reason: str, cause: Exception | None = None) -> ApiError:
    _warn_now_and_then(str(cause or reason))
    return ApiError("unavailable", reason)
