"""All that a check depended on, as its workers saw it, and whether any of that has changed since."""

import hashlib
import json
import os
import stat
import sys
import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import polygraph
from polygraph.machines.check.explore import Exploration
from polygraph.machines.check.reducers import reducer_request
from polygraph.machines.check.session import Target

HOME = Path(polygraph.__file__).parent
WATCHED_SERVICE = "polygraph.machines.service.inputs:WatchedService"
#: A print that equals no other: the thing changed during the check, or cannot be read twice.
UNSTEADY = "unsteady"
_MODULE_ENDS = ("", "py", "pyc", "so", "pyd")
_PACKAGE_ENDS = (".dist-info", ".egg-info", ".egg-link", ".egg", ".pth")
#: A file's time can lag the clock by a tick of the system, or by this much where it is kept in whole seconds.
_TICK_NS, _COARSE_NS = 20_000_000, 2_000_000_000
_LARGEST_FILE = 2**30


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@cache
def tool_print() -> str:
    """The code too, since a checkout changes while its version does not."""
    files = [
        *HOME.glob("*.py"),
        *(f for part in ("core", "execution", "machines") for f in (HOME / part).rglob("*.py")),
    ]
    prints = [hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(files)]
    return digest_of([polygraph.__version__, sys.version, prints])


def request_of(target: Target) -> dict[str, Any]:
    """What is asked for, apart from bounds and the contents of files."""
    return {
        "the machine": [os.path.abspath(target.file), target.name, target.own_rules, list(map(asdict, target.rules))],
        "the constants": [target.constants, target.added],
        "the interpreter": target.python,
        "the reducer's files": target.reducer and reducer_request(target.file, target.reducer, target.environment),
    }


@dataclass
class Inputs:
    #: By way of looking, and then by path.
    prints: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The last parts of the names that were imported, or that an import failed to find.
    names: list[str] = field(default_factory=list)
    #: What the code does whose result cannot be looked at again, such as "reads the clock".
    unseen: list[str] = field(default_factory=list)

    def gather(self, exploration: Exploration, since: int) -> None:
        """Add what the workers have looked at. The check began at `since`, in nanoseconds."""
        answers = [exploration.ask("inputs", worker) for worker in (exploration.primary, exploration.twin)]
        names = {*self.names, *(name for seen in answers for name in seen["names"])}
        has_more_names, self.names = len(names) > len(self.names), sorted(names)
        self.unseen = sorted({*self.unseen, *(each for seen in answers for each in seen["unseen"])})
        for way, path in sorted({(way, path) for seen in answers for way, path in seen["looks"]}):
            known = self.prints.setdefault(way, {})
            if path not in known or (way == "modules" and has_more_names):
                known[path] = _print(way, path, names, since)

    def changed(self) -> str | None:
        """A path that is not as it was."""
        names = set(self.names)
        looks = ((way, path, was) for way, prints in self.prints.items() for path, was in prints.items())
        return next((path for way, path, was in looks if was == UNSTEADY or _print(way, path, names) != was), None)


def _print(way: str, path: str, names: Collection[str], since: int | None = None) -> str:
    def is_fresh(status: os.stat_result) -> bool:
        changed = max(status.st_ctime_ns, min(status.st_mtime_ns, time.time_ns()))
        return since is not None and changed >= since - (_TICK_NS if changed % 10**9 else _COARSE_NS)

    try:
        status = os.stat(path)
        kind, is_file = stat.S_IFMT(status.st_mode), stat.S_ISREG(status.st_mode)
        if is_file and is_fresh(status):
            return UNSTEADY
        if way in ("modules", "packages") and not is_file:
            entries = sorted(_listed(way, os.listdir(path), names))
            is_new = since is not None and any(
                is_fresh(each) and stat.S_ISREG(each.st_mode) for each in (os.stat(f"{path}/{e}") for e in entries)
            )
            return UNSTEADY if is_new else digest_of(entries)
        if way == "kind" or stat.S_ISDIR(status.st_mode):
            return f"{kind} {os.path.realpath(path) if way == 'status' else ''}"
        if way == "status":
            return f"{status.st_mode} {status.st_size} {status.st_mtime_ns} {os.path.realpath(path)}"
        # A device, or a file that the system makes up as it is read, has no size.
        if not is_file or status.st_size > _LARGEST_FILE or path.startswith(("/proc/", "/sys/")):
            return UNSTEADY
        return _content(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except (OSError, ValueError) as error:
        return type(error).__name__


def _listed(way: str, entries: list[str], names: Collection[str]) -> Iterable[str]:
    if way == "packages":  # their folders are named for their versions
        return (entry for entry in entries if entry.endswith(_PACKAGE_ENDS))
    parts = ((entry, *entry.partition(".")[::2]) for entry in entries)
    return (entry for entry, stem, end in parts if stem in names and end.rpartition(".")[2] in _MODULE_ENDS)


def _content(path: str, *stamp: int) -> str:
    """A file that was written just now can be written again under the same stamp."""
    is_settled = stamp[-1] < time.time_ns() - _COARSE_NS
    return (_hashed if is_settled else _hashed.__wrapped__)(path, stamp)


@lru_cache(maxsize=2**14)
def _hashed(path: str, _stamp: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
