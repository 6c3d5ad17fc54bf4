"""The `polyarm assign` command, which gives each row of a file an arm, for a mail merge."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from polyarm.cli.output_file import Output, open_output
from polyarm.cli.progress import file_progress, progress_bar
from polyarm.cli.remote import Id, Url, connect
lazy from polyarm.cli.assigned_file import AssignedFile
lazy from polyarm.cli.assignment import Assigner, Person, assignment_layout, checked_batches
lazy from polyarm.files.table import open_table


def assign(
    id: Id,
    file: Annotated[Path, typer.Argument(help="CSV or JSON lines, with a row for each person")],
    key: Annotated[str, typer.Option(metavar="COLUMN", help="The column that identifies a person")],
    output: Output = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the file's own arm and decision_id columns")
    ] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Put no apostrophe before text that looks like a formula")
    ] = False,
    url: Url = None,
) -> None:
    """Write a file's rows with an arm and a decision_id. It is safe to run again."""
    with connect(url) as client, open_output(output) as destination, ExitStack() as until_assigned:
        with file_progress("Reading") as opener, open_table(file, assignment_layout(key), opener) as table:
            batches, rows = until_assigned.enter_context(checked_batches(table, replace))
        assigned = AssignedFile(destination, table, raw)
        assigner = Assigner(client, id, assigned)
        _assign_all(assigner, batches, rows)
    if assigned.guarded:
        typer.echo(
            f"Cells that look like formulas, and now have an apostrophe in front: {assigned.guarded:,}. "
            "If the file goes straight to a mail program, give --raw.",
            err=True,
        )
    typer.echo(assigner.summary(), err=True)
    raise typer.Exit(1 if assigner.refused else 0)


def _assign_all(assigner: Assigner, batches: Iterable[Sequence[Person]], rows: int) -> None:
    with progress_bar() as bar:
        task = bar.add_task("Assigning", total=rows)
        try:
            for batch in batches:
                assigner.assign(batch)
                bar.advance(task, len(batch))
        except BaseException:
            if assigner.new:
                typer.echo("Nothing was written. Run it again, and everyone keeps their arm.", err=True)
            raise
