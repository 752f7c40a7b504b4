"""Tells whether a run's process is still there. A pid cannot: it is reused, and means nothing in another container.

The system drops a process's locks however it ends, and SQLite has them on every platform.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path


class Lock:
    def __init__(self, file: Path) -> None:
        self.file = file
        file.parent.mkdir(exist_ok=True)
        self._holder = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
        self._holder.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")

    def release(self) -> None:
        self._holder.close()
        with suppress(OSError):
            self.file.unlink()


def is_held(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=0)) as reader:
            reader.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False
