"""Times are whole microseconds since the Unix epoch."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)


def as_datetime(moment: int) -> datetime:
    return _EPOCH + timedelta(0, 0, moment)


def as_moment(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)
