"""Progress bars. They show only on a terminal, and leave nothing behind."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, TextIO

import typer
lazy from rich.console import Console
lazy from rich.progress import DownloadColumn, MofNCompleteColumn, Progress

lazy from polyarm.cli.decoding import as_text
lazy from polyarm.files.table import Opener


def progress_bar(*, of_bytes: bool = False) -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        DownloadColumn() if of_bytes else MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


@contextmanager
def file_progress(description: str) -> Iterator[Opener]:
    """Yield a function that opens a file as text, with a bar that shows how much of it has been read."""
    with progress_bar(of_bytes=True) as bar, ExitStack() as files:

        def open_file(path: Path) -> TextIO:
            file: BinaryIO = files.enter_context(path.open("rb"))
            if not file.seekable():  # a pipe can be read only once, and its encoding is needed first
                pipe, file = file, files.enter_context(TemporaryFile())
                shutil.copyfileobj(pipe, file)
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            text = as_text(bar.wrap_file(file, size, description=description))
            if text.encoding == "cp1252":  # other code pages look the same, so the user should know
                typer.echo('Read as Windows-1252. If letters come out wrong, save as "CSV UTF-8".', err=True)
            return text

        yield open_file
