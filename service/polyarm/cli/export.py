"""`polyarm experiments export`."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Annotated, Literal

import typer

from polyarm.cli.remote import Id, Url, connect
from polyarm.errors import PolyarmError


def export(
    id: Id,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Standard output by default")
    ] = None,
    format: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option(help="csv if FILE ends in .csv, otherwise jsonl")
    ] = None,
    after: Annotated[str | None, typer.Option(metavar="DECISION_ID", help="Only later decisions")] = None,
    url: Url = None,
) -> None:
    """Save an experiment's decisions, oldest first."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    format = format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    decisions = -1 if format == "csv" else 0  # the header is a line too
    try:
        with connect(url) as client, _file_once_whole(output) if output else _print_once_whole() as file, bar:
            total = sum(arm.selections for arm in client.get_experiment(id).arms)
            task = bar.add_task("Exporting", total=None if after else total)
            for chunk in client.export(id, format, after=after):
                file.write(chunk)
                decisions += chunk.count(b"\n")
                bar.update(task, completed=decisions)
    except BrokenPipeError:
        raise  # Typer ends quietly when the reader, such as `head`, has had enough.
    except OSError as error:
        raise PolyarmError(f"cannot write {output or 'the log'}: {error.strerror}") from None
    if output:
        typer.echo(
            f"Wrote {decisions:,} {'decision' if decisions == 1 else 'decisions'} to {output}.", err=True
        )


@contextmanager
def _file_once_whole(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():
        raise PolyarmError(f"{path} is not a regular file; name one, or leave out --output")
    path = path.resolve()
    with TemporaryDirectory(prefix=".polyarm-export-", dir=path.parent) as folder:
        partial = Path(folder, "partial")
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)


@contextmanager
def _print_once_whole() -> Iterator[IO[bytes]]:
    """A log that is cut at the end of a line looks whole, so `export > FILE` gets all of it or nothing."""
    with TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.flush()
