"""Noticing that a SQLite file has been deleted, moved or replaced.

SQLite would go on writing to the file that it has open, and all of that would be gone after a restart.
"""

import sqlite3
from pathlib import Path


class WatchedFiles:
    """A database's files, as they were when this process first opened them."""

    def __init__(self, database: Path) -> None:
        # While one connection stays open, SQLite keeps its log, and no other file can get these inodes.
        self._anchor = sqlite3.connect(
            f"{database.absolute().as_uri()}?mode=rw", uri=True, check_same_thread=False
        )
        self._anchor.execute("PRAGMA schema_version").fetchall()
        self._log = Path(f"{database.resolve()}-wal")
        self._inodes = {path: _inode(path) for path in (database, self._log)}

    def check(self) -> None:
        for path, inode in self._inodes.items():
            if _inode(path) != inode:
                raise OSError(
                    f"{path} was deleted, moved or replaced while in use; stop Polyarm and start it again, "
                    f"and if this is to be another database, remove {self._log.name} in between"
                )

    def close(self) -> None:
        self._anchor.close()


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino
