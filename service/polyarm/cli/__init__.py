"""The `polyarm` command. Each command imports what it needs when it runs, so that --help stays quick."""

import sys

import typer

from polyarm.cli import arms, demo, experiments, serve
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
app.command()(experiments.forget)
app.add_typer(experiments.app, name="experiments")
app.add_typer(arms.app, name="arms")


def main() -> None:
    try:
        app()
    except PolyarmError as error:
        sys.exit(f"polyarm: {error}")
