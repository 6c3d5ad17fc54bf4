"""The --output option. A command's output is written whole or not at all, even to standard output."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Annotated

import typer

from polyarm.errors import PolyarmError

Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Standard output by default")
]


@contextmanager
def open_output(output: Path | None) -> Iterator[IO[bytes]]:
    """Open the file, or else standard output."""
    try:
        with _atomic_file(output) if output else _atomic_stdout() as file:
            yield file
    except BrokenPipeError:
        raise  # Typer ends quietly when the reader, such as `head`, has had enough.
    except OSError as error:
        raise PolyarmError(f"cannot write {output or 'the output'}: {error.strerror}") from None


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
    """Print the output only when it is complete, since a file that is cut at a line's end looks whole."""
    with TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.flush()
