"""The statements that read a long run of the log, with only the columns that one purpose needs."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from polyarm.storage.session import Lookup, Row, Session
from polyarm.storage.statements import COMPUTED_COLUMNS

ROWS_PER_READ = 4_000

_TIME = Lookup("SELECT decided_at FROM decisions WHERE experiment = ? AND number = ?", ("bigint", "bigint"))
# A ranked list stores its context once. See `statements.load_contexts`.
_CONTEXT = (
    "(SELECT CASE WHEN substr(own.context, 1, 1) = '{' THEN own.context ELSE "
    "(SELECT holder.context FROM contexts holder "
    "WHERE holder.experiment = own.experiment AND holder.number = CAST(own.context AS bigint)) END "
    "FROM contexts own WHERE own.experiment = decisions.experiment AND own.number = decisions.number)"
)


def lookup_for(columns: Sequence[str], *, with_context: bool) -> Lookup:
    """A look-up of each decision's context as JSON, or None, followed by these of its columns."""
    selected = ", ".join(COMPUTED_COLUMNS.get(name, name) for name in columns)
    return Lookup(
        f"SELECT {_CONTEXT if with_context else 'NULL'} AS context, {selected} FROM decisions "
        "WHERE experiment = ? AND number > ? AND number <= ?",
        ("bigint",) * 3,
    )


def read(session: Session, lookup: Lookup, serial: int, numbers: range) -> list[Row]:
    return session.lookup(lookup, [(serial, numbers.start - 1, numbers.stop - 1)])


def newest_first(numbers: range) -> Iterator[range]:
    """Split the numbers into runs that are short enough for one transaction."""
    return (numbers[max(end - ROWS_PER_READ, 0) : end] for end in range(len(numbers), 0, -ROWS_PER_READ))


def made_between(
    session: Session, serial: int, numbers: range, since: int | None, until: int | None
) -> range:
    """Those of these decisions that were made in this time. Their times rise with their numbers."""

    def time_of(number: int) -> int:
        [(decided_at,)] = session.lookup(_TIME, [(serial, number)])
        return int(decided_at)

    start, end = (
        None if time is None else bisect_left(numbers, time, key=time_of) for time in (since, until)
    )
    return numbers[start:end]
