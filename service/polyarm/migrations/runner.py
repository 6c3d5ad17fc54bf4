"""Brings a database's schema up to this version's."""

import logging
from collections.abc import Callable
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from polyarm.errors import PolyarmError
from polyarm.storage.database import Database
from polyarm.storage.failures import SchemaVersionError
from polyarm.storage.session import Session
from polyarm.storage.tables import REVISION, VERSION_TABLE, metadata

logger = logging.getLogger(__name__)

# Not a schema named polyarm: for a user of that name it would hide the application's tables.
OWN_PLACE = {
    "sqlite": "a file of its own, as in sqlite:///polyarm.db",
    "postgresql": "a database of its own (CREATE DATABASE polyarm), or a schema: run CREATE SCHEMA bandits, "
    "and add ?options=-csearch_path%3Dbandits to the URL",
}

SCRIPTS = Path(__file__).parent


def migrate(database: Database, say: Callable[[str], None] = logger.info) -> None:
    config = Config()
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.migrating() as session:
        context = MigrationContext.configure(session.connection, opts={"version_table": VERSION_TABLE})
        stored = context.get_current_revision()
        if stored == REVISION:
            return
        if stored is None:
            _check_names_are_free(database, session)
        elif stored in known:
            say(f"Migrating {database.name} from format {stored} to {REVISION}")
            session.exclude_replicas()
        else:
            raise SchemaVersionError(database.name, stored, newer=True)
        config.attributes["connection"] = session.connection
        command.upgrade(config, REVISION)


def _check_names_are_free(database: Database, session: Session) -> None:
    inspector = inspect(session.connection)
    schema = inspector.default_schema_name
    names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    if taken := sorted(name for name in names if name.lower() in metadata.tables):
        raise PolyarmError(
            f"the database {database.name} has tables that are not Polyarm's, under names that it needs "
            f"({', '.join(taken)}); give Polyarm {OWN_PLACE[session.connection.dialect.name]}"
        )
