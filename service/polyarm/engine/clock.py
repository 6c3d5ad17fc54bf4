"""Times are whole microseconds since the Unix epoch."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

Clock: TypeAlias = Callable[[], int]

SECOND = 1_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)


def system_clock() -> int:
    return time.time_ns() // 1000


def as_datetime(moment: int) -> datetime:
    return _EPOCH + timedelta(0, 0, moment)
