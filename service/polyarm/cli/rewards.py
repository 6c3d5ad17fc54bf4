"""The `polyarm rewards` commands, which send rewards in bulk."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import batched
from pathlib import Path
from typing import Annotated, Literal

import typer

from polyarm import limits
from polyarm.cli.remote import AsJson, Id, Url, connect, print_json
from polyarm.cli.wording import count_of
lazy from polyarm.cli import display
lazy from polyarm.cli.progress import file_progress, progress_bar
lazy from polyarm.cli.reward_columns import reward_layout
lazy from polyarm.cli.reward_file import Refusal, RewardLoader
lazy from polyarm.cli.reward_rows import CONTINUATION, RewardReader
lazy from polyarm.cli.reward_sums import Reward, summed
lazy from polyarm.files.table import open_table

app = typer.Typer(help="Send rewards in bulk.", no_args_is_help=True)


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
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Every row's metric")] = None,
    repeats: Annotated[
        Literal["add", "once", "last"] | None,
        typer.Option(help="What to do with several rows for one order or visitor"),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Correct the values of an earlier load")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Send a file of rewards. It is safe to run again, and lists the rows that were refused."""
    given = {"reward": reward, "event": event, "metric": metric, "replace": replace or None}
    shared = {field: value for field, value in given.items() if value is not None}
    refusals: list[Refusal] = []
    with connect(url) as client, ExitStack() as until_sent:
        layout = reward_layout(columns, shared)
        with file_progress("Reading") as opener, open_table(file, layout, opener) as table:
            typer.echo(table.describe(), err=True)
            reader = RewardReader(table, id, shared)
            rewards, rows = until_sent.enter_context(summed(reader, table.column("reward"), repeats))
        loader = RewardLoader(client, id, shared, refusals.append if as_json else display.refusal)
        _send(loader, rewards, rows)
    _print_notes(reader, loader)
    if as_json:
        print_json({"counted": loader.counted, "duplicates": loader.duplicates, "refused": refusals})
    else:
        typer.echo(loader.summary())
    raise typer.Exit(1 if loader.refused else 0)


def _send(loader: RewardLoader, rewards: Iterable[Reward], rows: int) -> None:
    with progress_bar() as bar:
        task = bar.add_task("Loading", total=rows)
        try:
            for batch in batched(rewards, limits.BATCH_ITEMS, strict=False):
                loader.send(batch)
                bar.update(task, completed=loader.rows)
        except BaseException:
            if loader.counted:
                typer.echo(f"Stopped with {loader.summary()} It is safe to load it all again.", err=True)
            raise


def _print_notes(reader: RewardReader, loader: RewardLoader) -> None:
    """Account for the rows that the summary does not show."""
    for reason, rows in (reader.left_out + Counter({CONTINUATION: loader.blank})).items():
        typer.echo(f"Left out {count_of(rows, 'row')} {reason}.", err=True)
    if loader.sums:
        typer.echo(f"Rewards that were made from several rows: {loader.sums:,}.", err=True)
