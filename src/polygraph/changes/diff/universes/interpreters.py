"""Which of this machine's Pythons an environment is built on."""

import glob
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from polygraph.changes.diff.universes.cache import Unbuilt
from polygraph.execution.interpreter import find_interpreter

_QUESTION = "import sys; print(sys.implementation.name, '%d.%d.%d' % sys.version_info[:3], sys.executable)"
_MANAGED = (
    "$PYENV_ROOT/versions/3.*/bin/python3",
    "~/.pyenv/versions/3.*/bin/python3",
    "$UV_PYTHON_INSTALL_DIR/cpython-3.*/bin/python3",
    "~/.local/share/uv/python/cpython-3.*/bin/python3",
    "$RUNNER_TOOL_CACHE/Python/3.*/*/bin/python3",
)


class Interpreter(NamedTuple):
    path: str
    version: str

    def fits(self, specifier: str) -> bool:
        try:
            return SpecifierSet(specifier).contains(self.version)
        except InvalidSpecifier:
            return True


def usual_interpreter(named: str | None, project: Path | None) -> str:
    """The one that `probe` would use."""
    return find_interpreter((project or Path.cwd()) / "pyproject.toml", named)


@cache
def _ask(path: str) -> Interpreter | None:
    try:
        done = subprocess.run(
            [path, "-ISc", _QUESTION], stdin=subprocess.DEVNULL, capture_output=True, timeout=20, cwd=sys.prefix
        )
        kind, version, executable = os.fsdecode(done.stdout).strip().split(" ", 2)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    found = Interpreter(os.path.realpath(executable), version)
    return found if kind == "cpython" and found.fits(">=3.9") else None


def _installed(project: Path | None) -> Iterator[Interpreter]:
    """The usual one first, and then the others from the oldest, for which most pinned wheels exist."""
    usual = Path(usual_interpreter(None, project)).resolve()
    # A `.venv` may have been committed by a stranger, and this is no sandbox. A real one links to a Python elsewhere.
    is_foreign = any(usual.is_relative_to(folder.resolve()) for folder in (project or Path.cwd(), Path.cwd()))
    first = [] if is_foreign or not usual.name.startswith("python") else [str(usual)]
    yield from filter(None, map(_ask, [*first, sys.executable]))
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder) and Path(folder).name != "shims"]
    paths = [path for pattern in _MANAGED for path in glob.glob(os.path.expanduser(os.path.expandvars(pattern)))]
    paths += [path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/python3*")]
    named = {os.path.realpath(path) for path in paths if re.search(r"python3(\.\d+)?(\.exe)?$", path)}
    yield from sorted(filter(None, map(_ask, sorted(named))), key=lambda each: int(each.version.split(".")[1]))


def choose_interpreter(named: str | None, project: Path | None, wishes: Sequence[Sequence[str]] = ()) -> Interpreter:
    """The one named; else the first to fit all the specifiers of the earliest wish that can be met; else the usual."""
    if named:
        if found := _ask(usual_interpreter(named, project)):
            return found
        raise Unbuilt(f"`{named}` is not CPython 3.9 or later")
    for wish in (*wishes, ()):
        for interpreter in _installed(project):
            if all(map(interpreter.fits, wish)):
                return interpreter
    raise Unbuilt("no CPython 3.9 or later was found")
