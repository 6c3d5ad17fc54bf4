"""Brings a database's schema up to this version's."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from polyarm.errors import PolyarmError
from polyarm.storage.database import Database

# Its own table, so that Polyarm can share a database with an application that also uses Alembic.
VERSION_TABLE = "polyarm_version"

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "migrations", _PACKAGE.parents[1] / "migrations"
SCRIPTS = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT


def migrate(database: Database) -> None:
    config = Config()
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.migrating() as session:
        context = MigrationContext.configure(session.connection, opts={"version_table": VERSION_TABLE})
        if (stored := context.get_current_revision()) and stored not in known:
            raise PolyarmError(
                f"the database {database.name} has schema {stored}, which is newer than this version of "
                "Polyarm knows; upgrade Polyarm"
            )
        config.attributes["connection"] = session.connection
        command.upgrade(config, "head")
