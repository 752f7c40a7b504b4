"""The one SQLite store of runs and findings. Any number of processes may use it at once."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from polygraph.core.errors import Refusal
from polygraph.core.files import shown
from polygraph.memory.folder import state_folder, state_path
from polygraph.memory.lock import Lock, is_held

STORE_FORMAT = 1
MOST_RUNS, MOST_BYTES = 500, 64 * 2**20
_FILE, _LOCKS = "store.db", "running"
_BUSY_SECONDS = 5.0

#: A subject's lists that have tables of their own, and the keys that are columns there. `body` is the whole item.
_PARTS = {"findings": ("id", "kind", "name"), "patches": ("approved",), "stages": ("name", "seconds")}
_OF_SUBJECT = "subject INTEGER NOT NULL REFERENCES subjects ON DELETE CASCADE"
_SCHEMA = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, command TEXT NOT NULL, arguments TEXT NOT NULL, folder TEXT NOT NULL,
        pid INTEGER NOT NULL, lock TEXT NOT NULL, started REAL NOT NULL, updated REAL NOT NULL,
        state TEXT NOT NULL DEFAULT 'running', halt_asked INTEGER NOT NULL DEFAULT 0, progress TEXT, verdict TEXT,
        bytes INTEGER NOT NULL DEFAULT 0, report TEXT)""",
    """CREATE TABLE subjects (
        id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, name TEXT NOT NULL,
        verdict TEXT NOT NULL, body TEXT NOT NULL)""",
    f"CREATE TABLE findings ({_OF_SUBJECT}, id TEXT, kind TEXT, name TEXT, body TEXT NOT NULL)",
    f"CREATE TABLE patches ({_OF_SUBJECT}, approved INTEGER, body TEXT NOT NULL)",
    f"CREATE TABLE stages ({_OF_SUBJECT}, name TEXT, seconds REAL, body TEXT NOT NULL)",
    "CREATE INDEX subjects_of_run ON subjects (run, name)",
    *(f"CREATE INDEX {part}_of_subject ON {part} (subject)" for part in _PARTS),
    f"PRAGMA user_version = {STORE_FORMAT}",
)


def store_path(root: Path) -> Path:
    return state_path(root) / _FILE


def unusable(root: Path, error: Exception) -> Refusal:
    """What to tell the user about anything that opening, reading or writing the store raised."""
    if isinstance(error, Refusal):
        return error
    cause = error.strerror if isinstance(error, OSError) else str(error)
    remedy = "Free some space or mend its permissions, move it away if it is damaged, or set POLYGRAPH_DIR."
    return Refusal("unusable-store", f"The store of runs cannot be used: {cause}.", remedy, shown(store_path(root)))


@contextmanager
def existing_store(root: Path) -> Iterator["Store | None"]:
    """The project's store, if it has one. Creates nothing, and refuses one that cannot be used."""
    file, store = store_path(root), None
    try:
        store = Store(file) if file.exists() else None
        yield store if store and store.format else None
    except (OSError, sqlite3.Error, ValueError) as error:
        raise unusable(root, error) from None
    finally:
        if store:
            store.close()


class Store:
    """Methods raise what sqlite3 does. Only one thread may use it at a time."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._locks: dict[int, Lock] = {}
        # Even to read, SQLite makes files beside the store. With no log there, the one file is the whole of it.
        frozen = not os.access(file.parent, os.W_OK) and file.exists() and not os.path.exists(f"{file}-wal")
        address = file.as_uri() + "?immutable=1" * frozen
        self._db = sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        self._db.row_factory = sqlite3.Row
        try:
            if self.format > STORE_FORMAT:
                message = f"The store of runs is in format {self.format}, which is newer than this Polygraph."
                raise Refusal("newer-format", message, "Upgrade Polygraph, or set POLYGRAPH_DIR.", shown(file))
            self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
        except BaseException:
            self._db.close()
            raise

    @classmethod
    def made_for(cls, root: Path) -> "Store":
        store = cls(state_folder(root) / _FILE)
        try:
            if not store.format:
                store._create()
        except BaseException:
            store.close()
            raise
        return store

    @property
    def format(self) -> int:
        """Zero until the tables are made."""
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _create(self) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # SQLite does not wait here for another process doing the same
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        with self._transaction("IMMEDIATE"):
            for statement in () if self.format else _SCHEMA:
                self._db.execute(statement)

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        self._db.execute(f"BEGIN {kind}")
        with self._db:
            yield

    def close(self) -> None:
        self._db.close()
        while self._locks:
            self._locks.popitem()[1].release()

    def begin(self, command: str, arguments: dict[str, Any], started: float) -> int:
        """Record a new run, which counts as running until it ends or this store is closed."""
        lock = Lock(self._file.parent / _LOCKS / os.urandom(8).hex())
        row = command, _json(arguments), _json(os.getcwd()), os.getpid(), lock.file.name, started, time.time()
        try:
            with self._transaction("IMMEDIATE"):
                self._forget_old_runs()
                columns = "command, arguments, folder, pid, lock, started, updated"
                run = self._db.execute(f"INSERT INTO runs ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        except BaseException:
            lock.release()
            raise
        assert run
        self._locks[run] = lock
        return run

    def _forget_old_runs(self) -> None:
        old = self._db.execute(
            """SELECT id, lock FROM (
                SELECT id, lock, COUNT(*) OVER newer AS place, SUM(bytes) OVER newer AS size
                FROM runs WINDOW newer AS (ORDER BY id DESC)
            ) WHERE place >= ? OR (place > 1 AND size > ?)""",
            (MOST_RUNS, MOST_BYTES),
        )
        for run, name in old.fetchall():
            if not is_held(lock := self._lock_file(name)):
                self._db.execute("DELETE FROM runs WHERE id = ?", [run])
                with suppress(OSError):
                    lock.unlink()

    def _lock_file(self, name: str) -> Path:
        return self._file.parent / _LOCKS / Path(name).name

    def set_progress(self, run: int, progress: dict[str, Any]) -> None:
        self._db.execute("UPDATE runs SET progress = ?, updated = ? WHERE id = ?", (_json(progress), time.time(), run))

    def keep(self, run: int, subject: dict[str, Any]) -> None:
        """`subject` is as a report's JSON gives it, and replaces one of the same name."""
        with self._transaction("IMMEDIATE"):
            self._db.execute("DELETE FROM subjects WHERE run = ? AND name = ?", (run, _column(subject["name"])))
            size = self._insert(run, subject)
            self._db.execute("UPDATE runs SET bytes = bytes + ?, updated = ? WHERE id = ?", (size, time.time(), run))

    def end(self, run: int, state: str, report: dict[str, Any] | None) -> None:
        """The report's subjects replace those that were kept. If it has none, as after a fault, they stay."""
        with self._transaction("IMMEDIATE"):
            if report and report["subjects"]:
                self._db.execute("DELETE FROM subjects WHERE run = ?", [run])
                size = sum(self._insert(run, subject) for subject in report["subjects"])
                self._db.execute("UPDATE runs SET bytes = ? WHERE id = ?", (size, run))
            verdict, rest = (report["verdict"], _json(report | {"subjects": []})) if report else (None, None)
            self._db.execute(
                "UPDATE runs SET state = ?, updated = ?, verdict = ?, report = ?, bytes = bytes + ? WHERE id = ?",
                (state, time.time(), verdict, rest, len(rest or ""), run),
            )

    def _insert(self, run: int, subject: dict[str, Any]) -> int:
        """Gives the bytes written."""
        body = _json(subject | {part: [] for part in _PARTS if part in subject})
        row = run, _column(subject["name"]), subject["verdict"], body
        owner = self._db.execute("INSERT INTO subjects VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
        size = len(body)
        for part, keys in _PARTS.items():
            for item in subject.get(part, ()):
                values = owner, *(_column(item.get(key)) for key in keys), (body := _json(item))
                self._db.execute(f"INSERT INTO {part} VALUES ({', '.join('?' * len(values))})", values)
                size += len(body)
        return size

    def ask_to_halt(self, run: int) -> None:
        self._db.execute("UPDATE runs SET halt_asked = 1 WHERE id = ?", [run])

    def halt_asked(self, run: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM runs WHERE id = ? AND halt_asked", [run]).fetchall())

    def ids(self) -> list[int]:
        """Newest first."""
        return [run for (run,) in self._db.execute("SELECT id FROM runs ORDER BY id DESC")]

    def running(self) -> list[int]:
        """Newest first."""
        rows = self._db.execute("SELECT id, lock FROM runs WHERE state = 'running' ORDER BY id DESC").fetchall()
        return [run for run, name in rows if is_held(self._lock_file(name))]

    def summary(self, run: int) -> dict[str, Any] | None:
        """A run's state and totals, as JSON. None for one that is unknown or forgotten."""
        # Asked first, so that a run that ends just now is not taken for lost.
        alive = run in self.running()
        with self._transaction("DEFERRED"):
            row = self._db.execute("SELECT * FROM runs WHERE id = ?", [run]).fetchone()
            if row is None:
                return None
            counted = self._db.execute("SELECT verdict, COUNT(*) FROM subjects WHERE run = ? GROUP BY verdict", [run])
            verdicts = dict(counted.fetchall())
            (findings,) = self._select("COUNT(*)", "findings", run).fetchone()
            (patches,) = self._select("COUNT(*)", "patches", run, "AND approved").fetchone()
            timed = "AND seconds NOT NULL GROUP BY part.name ORDER BY MIN(part.rowid)"
            phases = dict(self._select("part.name, SUM(seconds)", "stages", run, timed).fetchall())
        state = "lost" if row["state"] == "running" and not alive else row["state"]
        return {
            "id": run,
            "command": row["command"],
            "arguments": json.loads(row["arguments"]),
            "folder": json.loads(row["folder"]),
            "pid": row["pid"],
            "state": state,
            "halt_asked": bool(row["halt_asked"]),
            "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(row["started"])),
            "seconds": round((time.time() if state == "running" else row["updated"]) - row["started"], 3),
            "progress": json.loads(row["progress"] or "null") if state in ("running", "lost") else None,
            "verdict": row["verdict"],
            "verdicts": verdicts,
            "findings": findings,
            "approved_patches": patches,
            "phases": phases,
        }

    def _select(self, columns: str, part: str, run: int, rest: str = "") -> sqlite3.Cursor:
        source = f"{part} AS part JOIN subjects ON subjects.id = part.subject"
        return self._db.execute(f"SELECT {columns} FROM {source} WHERE run = ? {rest}", [run])

    def report(self, run: int) -> dict[str, Any]:
        """The report in JSON. For a run that gave none, only `subjects`: those that it kept."""
        with self._transaction("DEFERRED"):
            rest = self._db.execute("SELECT report FROM runs WHERE id = ? AND report NOT NULL", [run]).fetchone()
            rows = self._db.execute("SELECT id, body FROM subjects WHERE run = ? ORDER BY id", [run])
            subjects = {owner: json.loads(body) for owner, body in rows}
            for part in _PARTS:
                for owner, body in self._select("subject, part.body", part, run, "ORDER BY part.rowid"):
                    subjects[owner][part].append(json.loads(body))
        return {**(json.loads(rest[0]) if rest else {}), "subjects": list(subjects.values())}


def _json(value: Any) -> str:
    """ASCII, so that lone surrogates survive."""
    return json.dumps(value, separators=(",", ":"), default=str)


def _column(value: Any) -> Any:
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
