"""What callers are told when the service cannot answer, and how that is logged without flooding the log."""

import logging
import threading

from cachetools import TTLCache, cached

from polyarm import limits
from polyarm.errors import ApiError, PolyarmError
from polyarm.storage.failures import (
    CommitUnknownError,
    DatabaseDownError,
    SchemaVersionError,
    StatementRefusedError,
)

logger = logging.getLogger(__name__)

OVERLOADED = "Too many requests are waiting. This one changed nothing; try again shortly."
DATABASE_DOWN = "The database is not available. A change may have been applied; try again shortly."
TIMED_OUT = (
    f"The database did not answer within {limits.DEADLINE_SECONDS} seconds. "
    "A change may still be applied; try again shortly."
)
NEWER_SCHEMA = "The database has a newer schema than this replica knows. Nothing changed; upgrade Polyarm."
OLDER_SCHEMA = "The database has an older schema than this replica needs. Nothing changed; migrate it."
FAILED = "The request failed and changed nothing; see the service's log."

# These failures are not the fault of one request: any other would meet them too.
DATABASE_FAILURES = (DatabaseDownError, CommitUnknownError, SchemaVersionError, StatementRefusedError)


@cached(TTLCache(maxsize=1000, ttl=10), key=lambda _, message, *__: message, lock=threading.Lock())
def log_now_and_then(level: int, message: str, error: Exception | None = None) -> None:
    """Log a message, unless the same one was logged in the last ten seconds."""
    logger.log(level, "%s", message, exc_info=error)


def log_job_failure(what: str, error: Exception) -> None:
    log_now_and_then(logging.ERROR, f"{what} failed, and will be tried again", error)


def unavailable(reason: str, cause: Exception | None = None) -> ApiError:
    log_now_and_then(logging.WARNING, f"Answering 503: {cause or reason}")
    return ApiError("unavailable", reason)


def answer_to(failure: PolyarmError) -> ApiError:
    """The reply to give for one of the `DATABASE_FAILURES`."""
    if isinstance(failure, StatementRefusedError):
        log_now_and_then(logging.ERROR, f"Answering 500: {failure}")
        return ApiError("internal_error", FAILED)
    if isinstance(failure, SchemaVersionError):
        return unavailable(NEWER_SCHEMA if failure.newer else OLDER_SCHEMA, failure)
    return unavailable(DATABASE_DOWN, failure)
