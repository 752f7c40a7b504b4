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
from polygraph.memory.schema import PARTS, STORE_FORMAT, UPGRADES

MOST_RUNS, MOST_BYTES = 500, 64 * 2**20
_FILE, _LOCKS = "store.db", "running"
_BUSY_SECONDS = 5.0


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
def existing_store(root: Path, *, is_project: bool = False) -> Iterator["Store | None"]:
    """The project's store, if it has one. Creates nothing, and refuses one that cannot be used."""
    file, store = state_path(root, is_project=is_project) / _FILE, None
    try:
        store = Store(file) if file.exists() else None
        if store and 0 < store.format < STORE_FORMAT and os.access(file.parent, os.W_OK):
            store._upgrade()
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
        self.db = sqlite3.connect(
            address, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        self.db.row_factory = sqlite3.Row
        try:
            if self.format > STORE_FORMAT:
                message = f"The store of runs is in format {self.format}, which is newer than this Polygraph."
                raise Refusal("newer-format", message, "Upgrade Polygraph, or set POLYGRAPH_DIR.", shown(file))
            self.db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
        except BaseException:
            self.db.close()
            raise

    @classmethod
    def made_for(cls, root: Path) -> "Store":
        store = cls(state_folder(root) / _FILE)
        try:
            if store.format < STORE_FORMAT:
                store._upgrade()
        except BaseException:
            store.close()
            raise
        return store

    @property
    def format(self) -> int:
        """Zero until the tables are made."""
        return int(self.db.execute("PRAGMA user_version").fetchone()[0])

    def _upgrade(self) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self.db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # SQLite does not wait here for another process doing the same
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        with self.transaction("IMMEDIATE"):
            for format, statements in enumerate(UPGRADES[self.format :], self.format + 1):
                for statement in (*statements, f"PRAGMA user_version = {format}"):
                    self.db.execute(statement)

    @contextmanager
    def transaction(self, kind: str) -> Iterator[None]:
        self.db.execute(f"BEGIN {kind}")
        with self.db:
            yield

    def close(self) -> None:
        self.db.close()
        while self._locks:
            self._locks.popitem()[1].release()

    def begin(self, command: str, arguments: dict[str, Any], started: float) -> int:
        """Record a new run, which counts as running until it ends or this store is closed."""
        lock = Lock(self._file.parent / _LOCKS / os.urandom(8).hex())
        row = command, as_json(arguments), as_json(os.getcwd()), os.getpid(), lock.file.name, started, time.time()
        try:
            with self.transaction("IMMEDIATE"):
                self._forget_old_runs()
                columns = "command, arguments, folder, pid, lock, started, updated"
                run = self.db.execute(f"INSERT INTO runs ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        except BaseException:
            lock.release()
            raise
        assert run
        self._locks[run] = lock
        return run

    def _forget_old_runs(self) -> None:
        old = self.db.execute(
            """SELECT id, lock FROM (
                SELECT id, lock, COUNT(*) OVER newer AS place, SUM(bytes) OVER newer AS size
                FROM runs WINDOW newer AS (ORDER BY id DESC)
            ) WHERE place >= ? OR (place > 1 AND size > ?)""",
            (MOST_RUNS, MOST_BYTES),
        )
        for run, name in old.fetchall():
            if not is_held(lock := self.lock_file(name)):
                self.db.execute("DELETE FROM runs WHERE id = ?", [run])
                with suppress(OSError):
                    lock.unlink()

    def lock_file(self, name: str) -> Path:
        return self._file.parent / _LOCKS / Path(name).name

    def set_progress(self, run: int, progress: dict[str, Any]) -> None:
        self.db.execute("UPDATE runs SET progress = ?, updated = ? WHERE id = ?", (as_json(progress), time.time(), run))

    def keep(self, run: int, subject: dict[str, Any]) -> None:
        """`subject` is as a report's JSON gives it, and replaces one of the same name."""
        with self.transaction("IMMEDIATE"):
            self.db.execute("DELETE FROM subjects WHERE run = ? AND name = ?", (run, as_column(subject["name"])))
            size = self._insert(run, subject)
            self.db.execute("UPDATE runs SET bytes = bytes + ?, updated = ? WHERE id = ?", (size, time.time(), run))

    def end(self, run: int, state: str, report: dict[str, Any] | None) -> None:
        """The report's subjects replace those that were kept. If it has none, as after a fault, they stay."""
        with self.transaction("IMMEDIATE"):
            if report and report["subjects"]:
                self.db.execute("DELETE FROM subjects WHERE run = ?", [run])
                size = sum(self._insert(run, subject) for subject in report["subjects"])
                self.db.execute("UPDATE runs SET bytes = ? WHERE id = ?", (size, run))
            verdict, rest = (report["verdict"], as_json(report | {"subjects": []})) if report else (None, None)
            self.db.execute(
                "UPDATE runs SET state = ?, updated = ?, verdict = ?, report = ?, bytes = bytes + ? WHERE id = ?",
                (state, time.time(), verdict, rest, len(rest or ""), run),
            )

    def _insert(self, run: int, subject: dict[str, Any]) -> int:
        """Gives the bytes written."""
        body = as_json(subject | {part: [] for part in PARTS if part in subject})
        row = run, as_column(subject["name"]), subject["verdict"], body
        owner = self.db.execute("INSERT INTO subjects VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
        size = len(body)
        for part, keys in PARTS.items():
            for item in subject.get(part, ()):
                values = owner, *(as_column(item.get(key)) for key in keys), (body := as_json(item))
                self.db.execute(f"INSERT INTO {part} VALUES ({', '.join('?' * len(values))})", values)
                size += len(body)
        return size

    def ask_to_halt(self, run: int) -> None:
        self.db.execute("UPDATE runs SET halt_asked = 1 WHERE id = ?", [run])

    def halt_asked(self, run: int) -> bool:
        return bool(self.db.execute("SELECT 1 FROM runs WHERE id = ? AND halt_asked", [run]).fetchall())

    def ids(self) -> list[int]:
        """Newest first."""
        return [run for (run,) in self.db.execute("SELECT id FROM runs ORDER BY id DESC")]

    def running(self) -> list[int]:
        """Newest first."""
        rows = self.db.execute("SELECT id, lock FROM runs WHERE state = 'running' ORDER BY id DESC").fetchall()
        return [run for run, name in rows if is_held(self.lock_file(name))]

    def summary(self, run: int) -> dict[str, Any] | None:
        """A run's state and totals, as JSON. None for one that is unknown or forgotten."""
        # Asked first, so that a run that ends just now is not taken for lost.
        alive = run in self.running()
        with self.transaction("DEFERRED"):
            row = self.db.execute("SELECT * FROM runs WHERE id = ?", [run]).fetchone()
            if row is None:
                return None
            counted = self.db.execute("SELECT verdict, COUNT(*) FROM subjects WHERE run = ? GROUP BY verdict", [run])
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
        return self.db.execute(f"SELECT {columns} FROM {source} WHERE run = ? {rest}", [run])

    def report(self, run: int) -> dict[str, Any]:
        """The report in JSON. For a run that gave none, only `subjects`: those that it kept."""
        with self.transaction("DEFERRED"):
            rest = self.db.execute("SELECT report FROM runs WHERE id = ? AND report NOT NULL", [run]).fetchone()
            rows = self.db.execute("SELECT id, body FROM subjects WHERE run = ? ORDER BY id", [run])
            subjects = {owner: json.loads(body) for owner, body in rows}
            for part in PARTS:
                for owner, body in self._select("subject, part.body", part, run, "ORDER BY part.rowid"):
                    subjects[owner][part].append(json.loads(body))
        return {**(json.loads(rest[0]) if rest else {}), "subjects": list(subjects.values())}


def as_json(value: Any) -> str:
    """ASCII, so that lone surrogates survive."""
    return json.dumps(value, separators=(",", ":"), default=str)


def as_column(value: Any) -> Any:
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
