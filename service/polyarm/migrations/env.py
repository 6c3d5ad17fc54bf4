"""Alembic's entry point. The service passes in a connection; the command uses POLYARM_DATABASE_URL."""

from alembic import context
from sqlalchemy import Connection

from polyarm.settings import read_settings
from polyarm.storage.database import Database
from polyarm.storage.tables import VERSION_TABLE, metadata


def run(connection: Connection) -> None:
    context.configure(connection, target_metadata=metadata, version_table=VERSION_TABLE, render_as_batch=True)
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with Database(read_settings().database_url).migrating() as session:
        run(session.connection)
