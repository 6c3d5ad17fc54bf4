"""Progress bars. They show only on a terminal, and leave nothing behind."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

lazy from rich.console import Console
lazy from rich.progress import DownloadColumn, MofNCompleteColumn, Progress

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
    """Yield a function that opens a file, with a bar that shows how much of it has been read."""
    with progress_bar(of_bytes=True) as bar:

        def open_file(path: Path) -> BinaryIO:
            return bar.open(path, "rb", description=description)

        yield open_file
