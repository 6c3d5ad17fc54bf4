"""The `polyarm serve` and `polyarm migrate` commands."""

import os
from contextlib import closing
from typing import Annotated

import typer

lazy from polyarm.api import server
lazy from polyarm.migrations import runner
lazy from polyarm.settings import read_settings
lazy from polyarm.storage import catalog
lazy from polyarm.storage.database import Database

DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="sqlite:///polyarm.db (the default) or postgresql://... [POLYARM_DATABASE_URL]"
    ),
]


def _set_environment(**options: object) -> None:
    """Store the options that were given as POLYARM_ variables, so that worker processes see them too."""
    os.environ.update(
        {f"POLYARM_{name.upper()}": str(value) for name, value in options.items() if value is not None}
    )


def serve(
    host: Annotated[
        str | None, typer.Option(help="127.0.0.1 by default; others need keys [POLYARM_HOST]")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="8000 by default; 0 takes a free one [POLYARM_PORT]")
    ] = None,
    database: DatabaseUrl = None,
    workers: Annotated[
        int | None, typer.Option(help="1 by default, and best for SQLite [POLYARM_WORKERS]")
    ] = None,
) -> None:
    """Run the service, migrating its database first."""
    # The arrays are tiny, and idle BLAS threads would only take memory. NumPy reads this as it loads,
    # which is at the first use of `server`.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _set_environment(host=host, port=port, database_url=database, workers=workers)
    server.serve(read_settings())


def migrate(database: DatabaseUrl = None) -> None:
    """Bring the database's schema up to this version's, without serving."""
    _set_environment(database_url=database)
    with closing(Database(read_settings().database_url)) as opened:
        runner.migrate(opened, typer.echo)
        with opened.reading() as session:
            recounts = len(catalog.rebuilds(session))
    typer.echo(f"{opened.name} is up to date.")
    if recounts:
        typer.echo(f"The service will recount the logs of {recounts:,} experiments while it serves.")
