"""The `polyarm` command. Whatever is slow to load is imported lazily, so that --help stays quick."""

import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from polyarm import __version__
from polyarm.cli import (
    apply,
    arms,
    assign,
    decisions,
    demo,
    evaluate,
    exclusions,
    experiments,
    results,
    rewards,
    serve,
)
from polyarm.cli.simulate.options import simulate
from polyarm.errors import PolyarmError

POSIX_ONLY = "serve", "migrate", "demo", "simulate"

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
app.command()(decisions.select)
app.command()(decisions.rank)
app.command()(decisions.preview)
app.command()(decisions.reward)
app.command()(assign.assign)
app.command()(decisions.alias)
app.command()(decisions.forget)
app.command()(apply.apply)
app.command()(results.notices)
app.command()(results.gain)
app.command()(evaluate.evaluate)
app.add_typer(experiments.app, name="experiments")
app.add_typer(arms.app, name="arms")
app.add_typer(exclusions.app, name="exclusions")
app.add_typer(rewards.app, name="rewards")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"polyarm {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Options that come before any command."""
    if context.invoked_subcommand in POSIX_ONLY and not find_spec("fcntl"):
        raise PolyarmError(
            f"`polyarm {context.invoked_subcommand}` needs Linux or macOS; on Windows, use WSL or Docker. "
            "The commands that call a service, and the Python client, work anywhere"
        )


def main() -> None:
    try:
        app()
    except PolyarmError as error:
        sys.exit(f"polyarm: {error}")
