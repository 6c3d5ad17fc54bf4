"""A place to sort and group a file's rows, however many, without holding them in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from polyarm.errors import PolyarmError


@contextmanager
def temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect("")) as database:  # with no name, it is a file that SQLite removes
            yield database
    except sqlite3.OperationalError as error:
        raise PolyarmError(f"cannot keep the rows in a temporary file: {error}") from None
