"""Folders that are made once for a key, however many threads and processes ask."""

import hashlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

_FORMAT = 1


class Unbuilt(Exception):
    """Why a part of an environment could not be made."""


class Stopped(Unbuilt):
    """Time ran out, so there is no use in trying another way."""


def home() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("polygraph").absolute() / f"universes-{_FORMAT}"


def digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True, default=str).encode()).hexdigest()[:32]


def content_digest(path: Path) -> str:
    """Of a file, or of all that a folder holds. Links are not followed."""
    if path.is_symlink():
        return os.readlink(path)
    if path.is_dir():
        inside = [each for each in path.iterdir() if each.name not in ("node_modules", "__pycache__")]
        return digest({each.name: content_digest(each) for each in inside})
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _try_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


@contextmanager
def _locked(path: Path, cancelled: Callable[[], bool]) -> Iterator[None]:
    with path.open("ab") as file:
        while not _try_lock(file):
            if cancelled():
                raise Stopped("time ran out")
            time.sleep(0.02)
        yield


def cached(kind: str, key: object, make: Callable[[Path], object], cancelled: Callable[[], bool]) -> Path:
    """It is made in place, since an environment cannot be moved. The mark lies where no build can write."""
    folder = home() / kind / digest(key)
    mark = folder.with_suffix(".done")
    if mark.exists() and folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder.with_suffix(".lock"), cancelled):
        if not (mark.exists() and folder.exists()):
            mark.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                make(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            mark.touch()
    return folder
