"""From the name in an import to a file of the project."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from polygraph.core.errors import Refusal
from polygraph.core.files import read_text
from polygraph.core.walk import INSTALLED
from polygraph.functions.source.syntax import grammar_of

_SUFFIXES = (".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs")
_COMPILED_FROM = {".js": (".ts", ".tsx"), ".jsx": (".tsx",), ".mjs": (".mts",), ".cjs": (".cts",)}
#: Strings, which stay; then the comments and trailing commas that tsconfig.json allows.
_NOT_JSON = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.S)
_MOST_EXTENDS = 8


class Modules:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._found: dict[tuple[Path, str, bool], Path | None] = {}
        self._configs: dict[Path, dict[str, Any]] = {}

    def find(self, importer: Path, name: str, *, python: bool) -> Path | None:
        """A source file, or a folder for a Python package without `__init__.py`."""
        asked = (importer.parent, name, python)
        if asked not in self._found:
            self._found[asked] = (self._python if python else self._script)(importer.parent, name)
        return self._found[asked]

    def submodule(self, package: Path, name: str) -> Path | None:
        if package.name == "__init__.py":
            return _python_module(package.parent / name)
        return _python_module(package / name) if package.suffix != ".py" else None

    def _upwards(self, folder: Path) -> list[Path]:
        return [folder, *(parent for parent in folder.parents if parent.is_relative_to(self._root))]

    def _python(self, folder: Path, name: str) -> Path | None:
        words = name.lstrip(".").split(".")
        if dots := len(name) - len(name.lstrip(".")):
            base = (folder, *folder.parents)[min(dots - 1, len(folder.parents))]
            return _python_module(base.joinpath(*words), package=not words[0])
        top = folder
        while os.path.isfile(top / "__init__.py") and top != top.parent:
            top = top.parent
        # The neighbours of an installed package are other projects.
        if top != folder and (top.name in INSTALLED or os.path.isfile(top / "os.py")) and top in self._root.parents:
            return _python_module(top.joinpath(*words)) if words[0] == folder.relative_to(top).parts[0] else None
        # Further up, a file that shares a name with the standard library is unlikely to be on the path.
        if words[0] in sys.stdlib_module_names:
            found = _python_module(top.joinpath(*words))
            return found if found and found.suffix == ".py" else None
        bases = [base / inner for base in (*self._upwards(top), self._root) for inner in ("", "src", "lib")]
        matches = [found for base in bases if (found := _python_module(base.joinpath(*words)))]
        return min(matches, key=lambda path: path.suffix != ".py", default=None)

    def _script(self, folder: Path, name: str) -> Path | None:
        if name.startswith("."):
            return self._script_at(folder / name, is_folder=name.endswith(("/", ".")))
        for parent in self._upwards(folder):
            places = [*self._aliased(parent / "tsconfig.json", name), *self._aliased(parent / "jsconfig.json", name)]
            package = self._config(parent / "package.json").get("name")
            if isinstance(package, str) and f"{name}/".startswith(f"{package}/"):
                places.append(parent / name[len(package) + 1 :])
            if found := next(filter(None, map(self._script_at, places)), None):
                return found
        return None

    def _script_at(self, path: Path, *, is_folder: bool = False) -> Path | None:
        path = Path(os.path.normpath(path))
        candidates = [] if is_folder else _script_files(path)
        if os.path.isdir(path):
            package = self._config(path / "package.json")
            entry = package.get("exports")
            while isinstance(entry, dict):
                entry = next((entry[key] for key in (".", "import", "require", "default") if key in entry), None)
            for main in (package.get("source"), entry, package.get("main"), "index", "src/index"):
                candidates += _script_files(Path(os.path.normpath(path / main))) if isinstance(main, str) else []
        return next((file for file in candidates if os.path.isfile(file)), None)

    def _aliased(self, file: Path, name: str) -> list[Path]:
        """Where the `paths` and `baseUrl` of a tsconfig.json, or of those that it extends, put a module."""
        base, paths, home = None, None, file.parent
        for _ in range(_MOST_EXTENDS):
            config = self._config(file)
            options = config["compilerOptions"] if isinstance(config.get("compilerOptions"), dict) else {}
            if base is None and isinstance(options.get("baseUrl"), str):
                base = file.parent / options["baseUrl"]
            if paths is None and isinstance(options.get("paths"), dict):
                paths, home = options["paths"], file.parent
            if not isinstance(config.get("extends"), str):
                break
            file = file.parent / (config["extends"].removesuffix(".json") + ".json")
        places = []
        for alias, targets in (paths or {}).items():
            before, star, after = alias.partition("*")
            if isinstance(targets, list) and (
                name.startswith(before) and name.endswith(after) if star else name == alias
            ):
                middle = name[len(before) : len(name) - len(after)]
                places += [(base or home) / str(target).replace("*", middle) for target in targets]
        return [*places, base / name] if base else places

    def _config(self, file: Path) -> dict[str, Any]:
        if file not in self._configs:
            try:
                written = read_text(file) if os.path.isfile(file) else "{}"
                found = json.loads(_NOT_JSON.sub(r"\1", _NOT_JSON.sub(r"\1", written)))
            except (Refusal, ValueError, RecursionError):
                found = {}
            self._configs[file] = found if isinstance(found, dict) else {}
        return self._configs[file]


def _python_module(path: Path, *, package: bool = False) -> Path | None:
    for file in (path / "__init__.py", *([] if package else [Path(f"{path}.py")])):
        if os.path.isfile(file):
            return file
    return path if os.path.isdir(path) else None


def _script_files(path: Path) -> list[Path]:
    exact = [path] if grammar_of(path) not in (None, "python") else []
    sources = [path.with_suffix(suffix) for suffix in _COMPILED_FROM.get(path.suffix, ())]
    return [*exact, *sources, *(Path(f"{path}{suffix}") for suffix in _SUFFIXES)]
