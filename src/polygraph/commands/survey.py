"""What `init` can tell about a project by looking. It runs none of the project's code."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from polygraph.core.files import shown
from polygraph.execution.interpreter import find_interpreter
from polygraph.execution.sandbox import strongest_level
from polygraph.functions.source.files import is_test_file, source_files
from polygraph.functions.source.syntax import grammar_of

_TEST_FOLDERS = {"test", "tests", "__tests__", "spec", "e2e"}
_BORROWED_FOLDERS = {"vendor", "third_party", "generated", "migrations"}
_TOOLING = re.compile(r".*\.config\.\w+|(setup|noxfile)\.py")


def survey(root: Path, python: str | None) -> dict[str, Any]:
    """Folders are given from `root`. `sources` has the top-level folders and files with most code first."""
    languages: Counter[str] = Counter()
    sources: Counter[str] = Counter()
    tests, borrowed = set[str](), set[str]()
    for path in source_files(root):
        parts = path.relative_to(root).parts
        aside = next((at for at, name in enumerate(parts[:-1]) if name in _TEST_FOLDERS | _BORROWED_FOLDERS), None)
        if aside is not None:
            (tests if parts[aside] in _TEST_FOLDERS else borrowed).add("/".join(parts[: aside + 1]))
        elif (grammar := grammar_of(path)) and not is_test_file(path) and not _TOOLING.fullmatch(path.name):
            languages["typescript" if grammar == "tsx" else grammar] += 1
            sources[parts[0]] += 1
    return {
        "root": shown(root),
        "languages": dict(languages.most_common()),
        "sources": sorted(sources, key=lambda name: (name != "src", -sources[name])),
        "tests": sorted(tests),
        "borrowed": sorted(borrowed),
        "python": shown(find_interpreter(root / "polygraph.toml", python)),
        "node": _node_version(),
        "sandbox": strongest_level(),
    }


def _node_version() -> str | None:
    if not (node := shutil.which("node")):
        return None
    try:
        done = subprocess.run([node, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.match(rb"v(\d+\.\d+\.\d+)", done.stdout)
    return version[1].decode() if version else None
