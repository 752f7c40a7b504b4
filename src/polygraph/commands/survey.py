"""What `init` can tell about a project by looking. It runs none of the project's code."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from polygraph.core.files import shown
from polygraph.execution.interpreter import find_interpreter
from polygraph.execution.sandbox import strongest_level
from polygraph.functions.source.syntax import grammar_of

_NOT_ITS_OWN = {"node_modules", "__pycache__", "site-packages", "build", "dist"}
_TEST_FOLDERS = {"test", "tests", "__tests__", "spec", "e2e"}
_BORROWED_FOLDERS = {"vendor", "third_party", "generated", "migrations"}
_NO_SOURCE = re.compile(r"test_.*|.*(_test|\.test|\.spec|\.config|\.d|\.min)\.\w+|(conftest|setup|noxfile)\.py")


def survey(root: Path, python: str | None) -> dict[str, Any]:
    """Folders are given from `root`. `sources` has the top-level folders and files with most code first."""
    languages: Counter[str] = Counter()
    sources: Counter[str] = Counter()
    tests, borrowed = [], []
    for parent, folders, files in os.walk(root):
        here = Path(parent).relative_to(root)
        own = [name for name in sorted(folders) if _is_its_own(Path(parent, name))]
        tests += [(here / name).as_posix() for name in own if name in _TEST_FOLDERS]
        borrowed += [(here / name).as_posix() for name in own if name in _BORROWED_FOLDERS]
        folders[:] = [name for name in own if name not in _TEST_FOLDERS | _BORROWED_FOLDERS]
        for name in sorted(files):
            if (grammar := grammar_of(name)) and not name.startswith(".") and not _NO_SOURCE.fullmatch(name):
                languages["typescript" if grammar == "tsx" else grammar] += 1
                sources[(here / name).parts[0]] += 1
    return {
        "root": shown(root),
        "languages": dict(languages.most_common()),
        "sources": sorted(sources, key=lambda name: (name != "src", -sources[name])),
        "tests": tests,
        "borrowed": borrowed,
        "python": shown(find_interpreter(root / "polygraph.toml", python)),
        "node": _node_version(),
        "sandbox": strongest_level(),
    }


def _is_its_own(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name in _NOT_ITS_OWN or os.path.exists(folder / "pyvenv.cfg"))


def _node_version() -> str | None:
    if not (node := shutil.which("node")):
        return None
    try:
        done = subprocess.run([node, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.match(rb"v(\d+\.\d+\.\d+)", done.stdout)
    return version[1].decode() if version else None
