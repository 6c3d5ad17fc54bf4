"""The `polyarm experiments export` and `changes` commands, which save the log."""

from pathlib import Path
from typing import Annotated, Literal

import typer
lazy from pydantic_core import to_json

from polyarm.cli.output_file import Output, open_output
from polyarm.cli.progress import progress_bar
from polyarm.cli.remote import Id, Url, connect
from polyarm.cli.wording import count_of


def export(
    id: Id,
    output: Output = None,
    format: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option(help="csv if FILE ends in .csv, otherwise jsonl")
    ] = None,
    after: Annotated[str | None, typer.Option(metavar="DECISION_ID", help="Only later decisions")] = None,
    key: Annotated[str | None, typer.Option(help="Only this visitor's decisions")] = None,
    url: Url = None,
) -> None:
    """Save an experiment's decisions, oldest first."""
    format = format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    decisions = -1 if format == "csv" else 0  # the header is a line too
    with connect(url) as client, open_output(output) as file, progress_bar() as bar:
        total = sum(arm.selections for arm in client.get_experiment(id).arms)
        task = bar.add_task("Exporting", total=None if after or key else total)
        for chunk in client.export(id, format, after=after, key=key):
            file.write(chunk)
            decisions += chunk.count(b"\n")
            bar.update(task, completed=decisions)
    _say_written(decisions, output)


def changes(
    id: Id,
    output: Output = None,
    cursor: Annotated[str | None, typer.Option(help="The cursor of the last row that you stored")] = None,
    url: Url = None,
) -> None:
    """Save the decisions that are new or changed since a cursor, as JSON lines."""
    decisions = 0
    with connect(url) as client, open_output(output) as file, progress_bar() as bar:
        for decision in bar.track(client.changes(id, cursor=cursor or None), description="Fetching"):
            file.write(to_json(decision) + b"\n")
            decisions += 1
    _say_written(decisions, output)


def _say_written(decisions: int, output: Path | None) -> None:
    if output:
        typer.echo(f"Wrote {count_of(decisions, 'decision')} to {output}.", err=True)
