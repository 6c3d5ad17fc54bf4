"""The `polyarm experiments export` and `changes` commands, which save the log."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Annotated, Literal

import typer
lazy from pydantic_core import to_json

from polyarm.cli.progress import progress_bar
from polyarm.cli.remote import Id, Url, connect
from polyarm.errors import PolyarmError

Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Standard output by default")
]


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
        noun = "decision" if decisions == 1 else "decisions"
        typer.echo(f"Wrote {decisions:,} {noun} to {output}.", err=True)


@contextmanager
def open_output(output: Path | None) -> Iterator[IO[bytes]]:
    """Open the file, or else standard output, so that it gets the whole log or none of it."""
    try:
        with _atomic_file(output) if output else _atomic_stdout() as file:
            yield file
    except BrokenPipeError:
        raise  # Typer ends quietly when the reader, such as `head`, has had enough.
    except OSError as error:
        raise PolyarmError(f"cannot write {output or 'the log'}: {error.strerror}") from None


@contextmanager
def _atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """Write to a temporary file, and move it to `path` only when it is complete."""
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
def _atomic_stdout() -> Iterator[IO[bytes]]:
    """Print the output only when it is complete, since a log that is cut at a line's end looks whole."""
    with TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.flush()
