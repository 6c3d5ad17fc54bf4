"""The drivers' many errors, reduced to those that call for different answers."""

from polyarm.errors import PolyarmError


class DatabaseDownError(PolyarmError):
    """The database failed before the commit. Nothing was stored, so the work can be tried again."""


class CommitUnknownError(PolyarmError):
    """The database failed during the commit. The work may be stored, so it must not be tried again."""


class DataRefusedError(PolyarmError):
    """The database is well, but would not take or give some value. Nothing was stored."""


class StatementRefusedError(PolyarmError):
    """The database is well, but lacks a table, a column or a privilege. Other values would fail too."""


class SchemaVersionError(PolyarmError):
    """The database has the schema of another version of Polyarm. Nothing was read or stored."""

    def __init__(self, database: str, revision: str | None, *, newer: bool) -> None:
        super().__init__(
            f"the database {database} has schema {revision}, which is "
            + (
                "newer than this version of Polyarm knows; upgrade Polyarm"
                if newer
                else "older than this version of Polyarm needs; run `polyarm migrate`"
            )
        )
        self.newer = newer


class WorkFailedError(PolyarmError):
    """A reading process gave no result. The message says why, and quotes nothing that was read."""
