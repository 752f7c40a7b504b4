"""SQLite, which any number of processes on one machine may share."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import Any

from polygraph.machines.runtime.database import Database

_BUSY_SECONDS = 30.0


class Sqlite(Database):
    serial = "INTEGER PRIMARY KEY AUTOINCREMENT"
    errors = (sqlite3.Error,)

    def __init__(self, file: str) -> None:
        self._file = os.path.abspath(os.path.expanduser(file))
        self._connection: sqlite3.Connection | None = None
        self._has_log = False

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(
                self._file, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            except BaseException:
                connection.close()
                raise
            self._connection, self._has_log = connection, False
        return self._connection

    def _keep_a_log(self) -> None:
        """Only a writer does this, so that a database that is refused stays as it was."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while not self._has_log:
            try:
                self.run("PRAGMA journal_mode = WAL")
                self._has_log = True
            except sqlite3.OperationalError as error:  # SQLite does not wait here for another process doing the same
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._connected().execute(sql, parameters).fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connected().executemany(sql, rows)

    def begin(self, *, writing: bool) -> None:
        self._connected()
        if writing:
            self._keep_a_log()
        self.run("BEGIN IMMEDIATE" if writing else "BEGIN")

    def roll_back(self) -> None:
        if self._connection and self._connection.in_transaction:  # after a full disk, SQLite has done it already
            self.run("ROLLBACK")

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
