"""Turns what a side declares into exact versions, and those into a cached environment."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from polygraph.changes.diff.universes.cache import Unbuilt, content_digest
from polygraph.changes.diff.universes.installer import Installer, scratch_folder
from polygraph.changes.diff.universes.interpreters import Interpreter
from polygraph.changes.diff.universes.requirements import Wanted, name_of, text_of

#: Today's standard library has all of these, and their last releases break it or do not build.
_BACKPORTS = (
    "argparse asyncio configparser contextvars dataclasses enum enum34 functools32 futures importlib ipaddress "
    "logging ordereddict pathlib statistics subprocess32 typing uuid wsgiref"
)


def _floors(lines: Sequence[str]) -> dict[str, Version]:
    found: dict[str, Version] = {}
    for line in lines:
        with suppress(InvalidRequirement, InvalidVersion):
            requirement = Requirement(line)
            bounds = [Version(each.version) for each in requirement.specifier if each.operator in (">=", "~=")]
            if bounds and [name_of(each) for each in set(lines)].count(name_of(line)) == 1:
                found[name_of(line)] = max(bounds)
    return found


def moved_floors(own: Sequence[str], other: Sequence[str]) -> list[list[str]]:
    """Constraints to try in turn, so that `>=1` against `>=2` runs 1 against 2, and not the latest against itself."""
    ours, theirs = _floors(own), _floors(other)
    moved = [name for name in sorted(ours) if theirs.get(name, ours[name]) != ours[name]]
    exact = [f"{name}=={ours[name]}" for name in moved]
    below = [f"{name}<{theirs[name]}" for name in moved if ours[name] < theirs[name]]
    return [attempt for attempt in (exact, below) if attempt]


def _write(file: Path, lines: Sequence[str]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


@dataclass
class Resolver:
    installer: Installer
    interpreter: Interpreter
    #: What both sides share. Their versions are then chosen at one time, and not one's today and one's last month.
    occasion: object
    #: Lines that say where else to look.
    indexes: list[str]

    def kept_archives(self, wanted: Wanted) -> list[str]:
        """Lines for the tree's own wheels, which are copied to where their path depends only on their content."""
        lines = []
        for path in wanted.archives:

            def make(entry: Path, path: Path = path) -> None:
                for file in path.iterdir() if path.is_dir() else [path]:
                    if file.is_file() and not file.is_symlink():
                        shutil.copyfile(file, entry / file.name)

            entry = self.installer.cached("archives", [path.name, content_digest(path)], make)
            if path.is_dir():
                self.indexes.append(f"--find-links {entry.as_uri()}")
            else:
                lines.append((entry / path.name).as_uri())
        return lines

    def resolve(
        self, wanted: Sequence[str], limits: Sequence[str], liked: Sequence[str] = (), *, may_build: bool = True
    ) -> list[str]:
        """Every package that `wanted` needs, pinned within `limits`, at a version among `liked` where one fits."""
        if not wanted:
            return []
        inputs = {
            "wanted.in": [*self.indexes, *sorted(set(wanted))],
            "limits.in": sorted(set(limits)),
            "backports.in": _BACKPORTS.split(),
            "pins.txt": sorted({pin for line in liked if "==" in (pin := line.partition(";")[0].strip())}),
        }
        words = ["pip", "compile", "wanted.in", "-c", "limits.in", "--excludes", "backports.in", "-o", "pins.txt"]
        words += ["--python", self.interpreter.path, "--no-header", "--no-annotate", "--no-sources", "--quiet"]

        def make(entry: Path) -> None:
            with scratch_folder() as work:

                def attempt(builds: bool) -> None:
                    for name, lines in inputs.items():
                        _write(work / name, lines)
                    self.installer.uv(words, work, builds=builds)

                if may_build:
                    self.installer.wheels_first(attempt, work, [*wanted, *limits])
                else:
                    attempt(False)
                # A build may have written this file, and it is next read outside the sandbox.
                lines = text_of(work / "pins.txt", work).splitlines()
                _write(entry / "pins.txt", [line for line in lines if re.fullmatch(r"\w[\w.-]*(==| @ )[^$]+", line)])

        entry = self.installer.cached("resolutions", [inputs, self.interpreter, self.occasion], make)
        return (entry / "pins.txt").read_text(encoding="utf-8").splitlines()

    def install(self, pins: Sequence[str]) -> Path:
        """An environment that holds exactly these."""
        lines = [*self.indexes, *sorted(pins)]

        def make(entry: Path) -> None:
            def attempt(builds: bool) -> None:
                # Once it holds a package, its Python may run that package's code, so it is filled in one step.
                words = ["venv", "--no-project", "--python", self.interpreter.path, "env"]
                self.installer.uv(words, entry, builds=False)
                _write(entry / "pins.txt", lines)
                if pins:
                    words = ["pip", "install", "--no-deps", "--python", "env", "-r", "pins.txt"]
                    self.installer.uv(words, entry, builds=builds)

            self.installer.wheels_first(attempt, entry, pins)
            if pins:  # workers cannot write here, and each would compile all that it imports
                command = [self.interpreter.path, "-ISm", "compileall", "-qq", "-x", r"[/\\](tests|lexers)[/\\]", "env"]
                with suppress(Unbuilt):
                    self.installer.confined(command, entry, lambda scratch: {})

        environment = self.installer.cached("environments", [lines, self.interpreter], make) / "env"
        if not os.path.exists(python_in(environment)):
            raise Unbuilt(f"the cached environment `{environment.parent}` is damaged, and should be deleted")
        return environment


def python_in(environment: Path) -> str:
    return str(environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))
