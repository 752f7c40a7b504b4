"""Copies of a working tree at given moments. A text is kept once, and a file is read only if `lstat` shows a change.

git's own store is never written, and never relied on: an agent may stash, amend or switch branch at any time.
"""

import os
import sqlite3
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

import msgspec

from polygraph.changes.watch.places import HOOK_FORMAT
from polygraph.changes.watch.scan import CODE, ask_git, scan, too_large

try:
    from _blake2 import blake2b  # the same one, without the time that hashlib takes to load OpenSSL
except ImportError:
    from hashlib import blake2b

LARGEST_FILE, _SMALL_FILE, _LARGEST_TREE = 2**21, 2**16, 2**28
_MOST_NAMES, _KEPT_SECONDS, _LARGEST_VAULT = 100, 7 * 86_400, 2**29
_MOST_REFS = 500
_LATEST = "latest"
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS texts (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS names (name TEXT PRIMARY KEY, digest TEXT NOT NULL, at REAL NOT NULL);
"""

#: A stamp of `lstat`, the text's digest (empty if it was too large or unreadable), and the kind of file.
Entry = tuple[int, str, int]
PLAIN, PROGRAM, LINK = range(3)


class Snapshot(msgspec.Struct):
    at: float
    files: dict[str, Entry]
    #: The commits that git's HEAD and refs named then, HEAD first.
    refs: list[str] = []


class Job(msgspec.Struct):
    """A turn that awaits its review. Its old side is its snapshot, with `before` laid over it."""

    #: None for a file that the turn added.
    before: dict[str, Entry | None]
    request: str = ""
    began: float = 0.0
    refs: list[str] = []
    #: Changed code of which there is no copy.
    unread: list[str] = []
    #: With no snapshot before the turn, only its own files were copied at its end.
    is_partial: bool = False


_Kept = TypeVar("_Kept", Snapshot, Job)


class Vault:
    """Methods raise what sqlite3 does."""

    def __init__(self, file: Path, tree: Path) -> None:
        self.tree = tree
        self._db = sqlite3.connect(file, timeout=10.0, isolation_level=None, check_same_thread=False)
        try:
            self._db.execute("PRAGMA synchronous = OFF")
            if not self._db.execute("PRAGMA user_version").fetchone()[0]:
                self._db.execute("PRAGMA auto_vacuum = FULL")
                with suppress(sqlite3.OperationalError):  # another process is doing the same
                    self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(f"{_SCHEMA} PRAGMA user_version = {HOOK_FORMAT}")
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A text is safe from pruning only once something named refers to it, so both go in one of these."""
        if self._db.in_transaction:
            yield
            return
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def put(self, data: bytes, kind: int = PLAIN, stamp: int = 0) -> Entry:
        digest = blake2b(data, digest_size=12).hexdigest()
        self._db.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (digest, data))
        return stamp, digest, kind

    def text(self, digest: str) -> bytes:
        if row := self._db.execute("SELECT data FROM texts WHERE digest = ?", [digest]).fetchone():
            return bytes(row[0])
        raise LookupError("The copy of a file is gone")

    def save(self, value: Snapshot | Job, *names: str) -> None:
        with self.transaction():
            digest = self.put(msgspec.msgpack.encode(value))[1]
            self._db.executemany("REPLACE INTO names VALUES (?, ?, ?)", [(name, digest, time.time()) for name in names])

    def load(self, name: str, kind: type[_Kept]) -> _Kept | None:
        row = self._db.execute("SELECT digest FROM names WHERE name = ?", [name]).fetchone()
        return msgspec.msgpack.decode(self.text(row[0]), type=kind) if row else None

    def has(self, name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM names WHERE name = ?", [name]).fetchone())

    def alias(self, name: str, other: str) -> None:
        self._db.execute("REPLACE INTO names SELECT ?, digest, ? FROM names WHERE name = ?", (other, time.time(), name))

    def forget(self, *names: str) -> None:
        self._db.executemany("DELETE FROM names WHERE name = ?", [[name] for name in names])

    def take(
        self, name: str, *, only: Iterable[str] | None = None, also: Iterable[str] = (), like: Snapshot | None = None
    ) -> Snapshot:
        """Of the whole tree and `also` these files, or of `only` these. One that it is `like` saves some reading."""
        at, refs = time.time(), ask_git(self.tree, "show-ref", "--head", "--hash").split()
        with self.transaction():  # so that no text of the known files is pruned meanwhile
            latest = like or (self.load(_LATEST, Snapshot) if only is None else None)
            known, files, fresh, sizes = latest.files if latest else {}, {}, {}, {}
            for path, status in chain(scan(self.tree) if only is None else (), self._named(*(only or ()), *also)):
                sizes[path] = size = status.st_size
                stamp = hash((status.st_mtime_ns, status.st_ctime_ns, size, status.st_ino))
                if (entry := known.get(path)) and entry[0] == stamp:
                    files[path] = entry
                elif path.isprintable():  # which leaves out a name that is no Unicode
                    fresh[path] = status, stamp
            largest = _largest_data(self.tree, sizes)
            for path, (status, stamp) in fresh.items():
                is_copied = status.st_size <= (LARGEST_FILE if path.endswith(CODE) else largest)
                files[path] = self._copy(path, status, stamp, at) if is_copied else (stamp, "", PLAIN)
            snapshot = Snapshot(at, files, list(dict.fromkeys(refs))[:_MOST_REFS])
            self.save(snapshot, name, *[_LATEST] * (only is None))
        return snapshot

    def _named(self, *paths: str) -> Iterator[tuple[str, os.stat_result]]:
        for path in paths:
            with suppress(OSError):
                if not stat.S_ISDIR((status := os.lstat(self.tree / path)).st_mode):
                    yield path, status

    def _copy(self, path: str, status: os.stat_result, stamp: int, now: float) -> Entry:
        # A file written within one tick of the file system's clock could be written again and keep its stamp.
        tick = 0.05 if status.st_ctime_ns % 10**9 else 2.0
        trusted, file = stamp if now - status.st_ctime > tick else 0, f"{self.tree}/{path}"
        try:
            if stat.S_ISLNK(status.st_mode):
                return self.put(os.fsencode(os.readlink(file)), LINK, trusted)
            with open(file, "rb", buffering=0) as opened:
                data = opened.readall()
        except OSError:
            return stamp, "", PLAIN
        return self.put(data, PROGRAM if status.st_mode & stat.S_IXUSR else PLAIN, trusted)

    def write_sides(self, old: Mapping[str, Entry], new: Mapping[str, Entry], scratch: Path) -> tuple[Path, Path]:
        written: dict[tuple[str, str, int], Path] = {}
        for side, files in (("old", old), ("new", new)):
            top = scratch / side / (self.tree.name or "project")
            copied = {path: entry for path, entry in files.items() if entry[1] and ".." not in path.split("/")}
            for folder in {"", *(path.rpartition("/")[0] for path in copied)}:
                os.makedirs(f"{top}/{folder}", exist_ok=True)
            for path, (_, digest, kind) in copied.items():
                if kind != LINK and not os.path.isdir(file := Path(f"{top}/{path}")):
                    self._write(file, digest, kind, written.get((path, digest, kind)))
                    written[path, digest, kind] = file
            # Links come last, so that nothing is written through one. Those that lead out are left out.
            links = {Path(f"{top}/{path}"): entry[1] for path, entry in copied.items() if entry[2] == LINK}
            for link, digest in links.items():
                with suppress(OSError, ValueError):
                    link.symlink_to(os.fsdecode(self.text(digest)))
            for link in [link for link in links if not Path(os.path.realpath(link)).is_relative_to(top.resolve())]:
                link.unlink()
        return scratch / "old" / top.name, top

    def _write(self, file: Path, digest: str, kind: int, twin: Path | None) -> None:
        with suppress(OSError):
            if twin:
                return os.link(twin, file)
        file.write_bytes(self.text(digest))
        return file.chmod(0o755) if kind == PROGRAM else None

    def prune(self) -> None:
        with self.transaction():
            newest = "SELECT name FROM names WHERE at > ? ORDER BY at DESC LIMIT ?"
            self._db.execute(
                f"DELETE FROM names WHERE name NOT IN ({newest})", (time.time() - _KEPT_SECONDS, _MOST_NAMES)
            )
            sizes = dict(self._db.execute("SELECT digest, length(data) FROM texts").fetchall())
            wanted: set[str] = set()
            for name, digest in self._db.execute("SELECT name, digest FROM names ORDER BY at DESC").fetchall():
                if sum(sizes.get(each, 0) for each in wanted) > _LARGEST_VAULT:
                    self.forget(name)
                elif digest not in wanted:
                    kept = self.load(name, Job) if name.startswith("job:") else self.load(name, Snapshot)
                    entries = kept.before if isinstance(kept, Job) else kept.files if kept else {}
                    wanted |= {digest, *(entry[1] for entry in entries.values() if entry)}
            self._db.executemany("DELETE FROM texts WHERE digest = ?", [[each] for each in sizes.keys() - wanted])


def _largest_data(tree: Path, sizes: Mapping[str, int]) -> int:
    """The size up to which files other than code are copied."""
    if sum([size for size in sizes.values() if size <= LARGEST_FILE]) <= _LARGEST_TREE:
        return LARGEST_FILE
    limits = ((size, LARGEST_FILE if path.endswith(CODE) else _SMALL_FILE) for path, size in sizes.items())
    if sum(size for size, limit in limits if size <= limit) > _LARGEST_TREE:
        raise too_large(tree, "256 MiB of code and small files")
    return _SMALL_FILE


def differences(old: Mapping[str, Entry], new: Mapping[str, Entry]) -> dict[str, Entry | None]:
    """Each file that differs, with its old entry. With no copy of either, their stamps decide."""
    changed: dict[str, Entry | None] = {path: old[path] for path in old.keys() - new.keys()}
    for path, entry in new.items():
        was = old.get(path)
        if was != entry and not (was and entry[1] and was[1] == entry[1]):
            changed[path] = was
    return changed


def overlaid(files: Mapping[str, Entry], changes: Mapping[str, Entry | None]) -> dict[str, Entry]:
    return {path: entry for path, entry in {**files, **changes}.items() if entry}


@contextmanager
def open_vault(folder: Path, tree: Path) -> Iterator[Vault]:
    """A damaged one is thrown away, so the next event starts afresh. It holds only copies."""
    file = folder / f"snapshots-{HOOK_FORMAT}.db"
    try:
        vault = Vault(file, tree)
        try:
            yield vault
        finally:
            vault.close()
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        if type(error) is not sqlite3.OperationalError and _is_damaged(file):
            for ending in ("", "-wal", "-shm"):
                Path(f"{file}{ending}").unlink(missing_ok=True)
        raise


def _is_damaged(file: Path) -> bool:
    checker = sqlite3.connect(file)
    try:
        return bool(checker.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok")
    except sqlite3.DatabaseError as error:
        return type(error) is sqlite3.DatabaseError
    finally:
        checker.close()
