"""The `polyarm` command. Each command imports what it needs when it runs, so that --help stays quick."""

import sys
from typing import Annotated

import typer

from polyarm import __version__
from polyarm.cli import arms, demo, experiments, serve, visitors
from polyarm.cli.simulate.options import simulate
from polyarm.errors import PolyarmError

app = typer.Typer(
    help="Online arm selection (multi-armed bandits) as a service.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.command()(serve.migrate)
app.command()(simulate)
app.command()(demo.demo)
app.command()(visitors.reward)
app.command()(visitors.alias)
app.command()(visitors.forget)
app.add_typer(experiments.app, name="experiments")
app.add_typer(arms.app, name="arms")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"polyarm {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Options that come before any command."""


def main() -> None:
    try:
        app()
    except PolyarmError as error:
        sys.exit(f"polyarm: {error}")
