"""Which Python runs the user's code, and with what environment."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from polygraph.core.errors import Refusal
from polygraph.core.files import project_root

_SECRET = re.compile(r"API_?KEY|(^|_)(AUTH|OAUTH|ACCESS|API|SESSION|GITHUB|GH|HF|NPM|PYPI)_TOKEN$|SECRET_ACCESS_KEY")


def _python_in(environment: Path) -> str | None:
    candidates = (environment / name for name in ("bin/python3", "bin/python", "Scripts/python.exe", "python.exe"))
    return next((os.path.abspath(path) for path in candidates if os.path.isfile(path)), None)


def find_interpreter(target: Path, named: str | None) -> str:
    """The one named, else the active environment's, else the project's, else Polygraph's own."""
    if named:
        if found := _python_in(Path(named).expanduser()) or shutil.which(os.path.expanduser(named)):
            return os.path.abspath(found)
        remedy = "Give --python an interpreter, or the folder of a virtual environment."
        raise Refusal("bad-interpreter", f"No Python was found at `{named}`.", remedy)
    # Polygraph's own environment and conda's base are often active without being meant for this project.
    active = [os.environ.get("VIRTUAL_ENV")]
    if os.environ.get("CONDA_DEFAULT_ENV") != "base":
        active.append(os.environ.get("CONDA_PREFIX"))
    candidates = [Path(folder) for folder in active if folder and Path(folder).resolve() != Path(sys.prefix).resolve()]
    root, here = project_root(target), Path.cwd()
    for folder in Path(os.path.abspath(target)).parents:
        if folder.is_relative_to(root) or folder.is_relative_to(here) or os.path.exists(folder / "pyproject.toml"):
            candidates += [folder / name for name in (".venv", "venv")]
    return next(filter(None, map(_python_in, candidates)), sys.executable)


def environment_without_keys(secret_names: Iterable[str]) -> dict[str, str]:
    named = set(secret_names)
    return {name: value for name, value in os.environ.items() if name not in named and not _SECRET.search(name.upper())}
