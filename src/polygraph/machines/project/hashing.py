"""A digest of a machine with all of its project's files that it imports. It errs towards too many files."""

import ast
import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from polygraph.core.rules import migrations_file, rules_file
from polygraph.execution.importing import package_of
from polygraph.machines.check.reducers import SCRIPTS
from polygraph.machines.project.discovery import Found

_DIGEST_FORMAT = b"1"
_RELATIVE = re.compile(rb"""(?:\bfrom|\bimport|\brequire)\s*\(?\s*['"`](\.\.?(?:/[^'"`\n]*)?)['"`]""")
_IMPORTING = ("import_module", "__import__")
_IMPORT = re.compile(
    rb"(?:\bfrom\b[ \t.\w\x80-\xff]{1,300}?)?\bimport\b[ \t]*(?:\([^()]*\)|[^\n;]*)"
    rb"""|\b(?:import_module|__import__)\(\s*['"][^'"\n]*['"][^()]*\)"""
)


class Sources:
    """One tree's files, each read once."""

    def __init__(self, root: Path, paths: Sequence[Path] = ()) -> None:
        """`paths` are further folders from which Python is imported."""
        self._root, self._paths = root, (root, root / "src", *paths)
        self._bytes: dict[Path, bytes] = {}
        self._imports: dict[Path, list[Path]] = {}

    def files_of(self, machine: Found) -> list[Path]:
        pending = [machine.file, *machine.companions]
        for file in pending:
            if file not in self._imports:
                named = self._python(file) if file.suffix == ".py" else self._script(file)
                beside = [rules_file(file), *[migrations_file(file)] * (file.suffix == ".py" or file == machine.file)]
                inside = (Path(os.path.normpath(each)) for each in (*named, *beside))
                self._imports[file] = [f for f in inside if f.is_relative_to(self._root) and os.path.isfile(f)]
            pending += [each for each in dict.fromkeys(self._imports[file]) if each not in pending]
        return sorted(set(pending))

    def digest(self, machine: Found) -> str:
        """The same wherever the tree lies, and whatever its line endings."""
        whole = hashlib.sha256(_DIGEST_FORMAT)
        for file in self.files_of(machine):
            whole.update(os.fsencode(Path(os.path.relpath(file, self._root)).as_posix()) + b"\0")
            whole.update(hashlib.sha256(self._read(file).replace(b"\r\n", b"\n")).digest())
        return whole.hexdigest()

    def _read(self, file: Path) -> bytes:
        if file not in self._bytes:
            try:
                self._bytes[file] = file.read_bytes()
            except OSError:
                self._bytes[file] = b""
        return self._bytes[file]

    def _python(self, file: Path) -> Iterator[Path]:
        top, packages = package_of(file)
        yield from _modules(top, ".".join(packages))
        for level, name in (each for tree in _trees(self._read(file)) for each in _imported(tree)):
            for folder in file.parents[level - 1 : level] if level else (top, file.parent, *self._paths):
                yield from _modules(folder, name)

    def _script(self, file: Path) -> Iterator[Path]:
        for specifier in _RELATIVE.findall(self._read(file)) if file.suffix in SCRIPTS else ():
            path = os.path.normpath(file.parent / os.fsdecode(specifier))
            stem = re.sub(r"\.[cm]?jsx?$", "", path)  # TypeScript names a file by what it compiles to
            yield Path(path)
            yield from (Path(f"{base}{end}") for base in (stem, f"{path}/index") for end in (*SCRIPTS, ".json"))


def _trees(source: bytes) -> list[ast.Module]:
    """The project's Python may be newer than this one. If so, each thing that reads as an import is parsed alone."""
    if whole := _parsed(source):
        return [whole]
    lines = re.sub(rb"#.*", b"", re.sub(rb"\r\n?", b"\n", source)).replace(b"\\\n", b" ")
    return [tree for found in _IMPORT.finditer(lines) if (tree := _parsed(found[0]))]


def _parsed(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _imported(tree: ast.Module) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{each.name}") for each in node.names)
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _IMPORTING:
            yield from ((0, str(each.value)) for each in node.args[:1] if isinstance(each, ast.Constant))


def _modules(folder: Path, dotted: str) -> Iterator[Path]:
    for step in filter(str.isidentifier, dotted.split(".")):
        folder /= step
        yield from (folder / "__init__.py", folder.with_name(f"{step}.py"))
