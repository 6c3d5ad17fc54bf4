"""The `polyarm rewards` commands, which send rewards in bulk."""

from pathlib import Path
from typing import Annotated

import typer

from polyarm.cli.remote import AsJson, Id, Url, connect, print_json
lazy from polyarm.cli import display
lazy from polyarm.cli.progress import file_progress
lazy from polyarm.cli.reward_file import Refusal, RewardLoader, reward_layout
lazy from polyarm.files.table import open_table

app = typer.Typer(help="Send rewards in bulk.", no_args_is_help=True)


@app.callback()
def _group() -> None:
    """Keeps `load` a subcommand while it is the only one."""


@app.command()
def load(
    id: Id,
    file: Annotated[Path, typer.Argument(help="CSV or JSON lines, with a reward and a key or decision_id")],
    columns: Annotated[
        str | None,
        typer.Option(metavar="FIELD=COLUMN,...", help="Such as key=Email,reward=Total,event=Order"),
    ] = None,
    reward: Annotated[
        float | None, typer.Option(metavar="VALUE", help="Every row's reward, as for a list of opens")
    ] = None,
    event: Annotated[str | None, typer.Option(metavar="NAME", help="Every row's event")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Correct earlier values")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Send a file of rewards. It is safe to run again, and lists the rows that were refused."""
    given = {"reward": reward, "event": event, "replace": replace or None}
    shared = {field: value for field, value in given.items() if value is not None}
    refusals: list[Refusal] = []
    with (
        connect(url) as client,
        file_progress("Loading") as opener,
        open_table(file, reward_layout(columns, shared), opener) as table,
    ):
        typer.echo(table.describe(), err=True)
        loader = RewardLoader(client, id, shared, refusals.append if as_json else display.refusal)
        try:
            loader.load(table)
        except BaseException:
            if loader.counted:
                typer.echo(f"Stopped with {loader.summary()} It is safe to load it all again.", err=True)
            raise
    if as_json:
        print_json({"counted": loader.counted, "duplicates": loader.duplicates, "refused": refusals})
    else:
        typer.echo(loader.summary())
    raise typer.Exit(1 if loader.refused else 0)
