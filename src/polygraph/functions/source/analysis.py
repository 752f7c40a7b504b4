"""The answer of `analyze`, as JSON."""

import os
from collections import Counter
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from polygraph.core.errors import Refusal, suggest
from polygraph.core.evidence import Location, Note, Verdict
from polygraph.core.files import shown
from polygraph.functions.source.facts import Import
from polygraph.functions.source.files import language_of, read_source, source_files
from polygraph.functions.source.index import Edge, Index
from polygraph.functions.source.resolve import Outside, Place, Value
from polygraph.functions.source.syntax import GRAMMARS

_WANTED = "Give a Python, JavaScript or TypeScript file, or a folder."
_RESOLUTIONS = ("project", "builtin", "external", "unresolved")


def target_files(target: str) -> list[Path]:
    """Absolute paths."""
    path = Path(os.path.abspath(target))
    if not target or not os.path.exists(path):
        near = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and os.path.isdir(path.parent) else []
        hint = suggest(path.name, near) if target else ""
        remedy = "To ask about one function, use --callers or --callees." if "::" in target else _WANTED
        remedy = hint if hint.startswith("Did") and "::" not in target else remedy
        raise Refusal("missing-file", "There is no such file or folder.", remedy, target)
    if path.is_dir():
        if files := source_files(path):
            return files
        raise Refusal("no-source", "The folder holds no source files of its own.", _WANTED, shown(path))
    if not (path.is_file() and language_of(path)):
        raise Refusal("no-source", f"This is no file that ends in {', '.join(GRAMMARS)}.", _WANTED, shown(path))
    read_source(path)
    return [path]


class Analysis:
    def __init__(self, index: Index, files: list[Path]) -> None:
        self._index, self._files, self._shown = index, files, cache(shown)

    def listing(self, file: Path) -> dict[str, Any]:
        facts = self._index.library.facts(file)
        defined = sorted((scope.definition for scope in facts.scopes if scope.definition), key=lambda each: each.line)
        return {
            "file": self._shown(file),
            "language": language_of(file),
            "definitions": [asdict(definition) for definition in defined],
            "syntax_errors": [{"line": p.line, "message": p.message, "source": p.source} for p in facts.problems],
            "symbols": [{"name": each.name, "line": each.line, **self._symbol(file, each)} for each in facts.imports],
            "calls": list(map(self._call, self._index.edges(file))),
        }

    def named(self, query: str) -> list[Place]:
        """The target's definitions with that whole name, or else that ending. `FILE::` narrows them to one file."""
        within, _, name = query.rpartition("::")
        files = [file for file in self._files if not within or _is_meant(file, within)]
        if not files:
            remedy = suggest(within, map(self._shown, self._files))
            raise Refusal("missing-file", f"`{within}` is not among the files analysed.", remedy)
        known = [
            (scope.definition.name, Place(file, at))
            for file in files
            for at, scope in enumerate(self._index.library.facts(file).scopes)
            if scope.definition
        ]
        found = [place for whole, place in known if whole == name]
        if found := found or [place for whole, place in known if whole.endswith(f".{name}")]:
            return found
        names = {word for whole, _ in known for word in (whole, whole.rpartition(".")[2])}
        remedy = suggest(name, names) or "The target defines no functions or classes."
        raise Refusal("unknown-function", f"Nothing is named `{name}`.", remedy)

    def query(self, place: Place, *, callers: bool, depth: int) -> dict[str, Any]:
        edges = (self._index.callers if callers else self._index.callees)([place], depth=depth)
        calls = [{"depth": far, "file": self._shown(edge.caller.file), **self._call(edge)} for far, edge in edges]
        calls.sort(key=lambda call: (call["depth"], call["file"], call["line"]))
        return {**self._place(place), "calls": calls}

    def stats(self, listings: list[dict[str, Any]] | None) -> dict[str, Any]:
        library = self._index.library
        stats: dict[str, Any] = {"files": len(self._files), "parsed": library.parsed, "reused": library.reused}
        if listings is not None:
            kinds = Counter(each["kind"] for listing in listings for each in listing["definitions"])
            calls = Counter(call["resolution"] for listing in listings for call in listing["calls"])
            stats |= {"functions": kinds["function"] + kinds["method"], "classes": kinds["class"]}
            stats["calls"] = {resolution: calls[resolution] for resolution in _RESOLUTIONS}
        return stats

    def notes(self, files: list[Path]) -> list[Note]:
        """What was broken or unreadable, so that the answer may be missing something."""
        library, remedy = self._index.library, "Mend it. What lies outside the broken part is still listed."
        notes = [
            Note("syntax-error", p.message, Location(self._shown(file), p.line, p.source), remedy, Verdict.INCONCLUSIVE)
            for file in files
            for p in library.facts(file).problems
        ]
        return notes + [replace(Note.of(error), verdict=Verdict.INCONCLUSIVE) for error in library.refusals.values()]

    def _symbol(self, file: Path, imported: Import) -> dict[str, Any]:
        resolver, source = self._index.resolver, imported.source
        value = resolver.value(file, source)
        is_defined = (
            isinstance(value, Place) and value.view == "itself" and (not value.scope or self._index.name(value))
        )
        if not is_defined and (home := resolver.variable_home(file, source)):
            name = source.steps[0]
            return {"resolution": "project", "target": {"name": name, "file": self._shown(home), "line": None}}
        if isinstance(value, Place) and not is_defined:
            value = Place(value.file)
        return self._resolution(value)

    def _call(self, edge: Edge) -> dict[str, Any]:
        call = {"caller": self._index.name(edge.caller), "line": edge.call.line, "text": edge.call.text}
        resolution = self._resolution(edge.targets[0] if edge.targets else edge.outside)
        return call | resolution | ({"by": "language-server"} if edge.by_fallback else {})

    def _resolution(self, value: Value) -> dict[str, Any]:
        if isinstance(value, Outside):
            return {"resolution": value.kind, "target": {"name": value.name}}
        return {"resolution": "project", "target": self._place(value)} if value else {"resolution": "unresolved"}

    def _place(self, place: Place) -> dict[str, Any]:
        definition = self._index.resolver.scope(place).definition
        name, line = (definition.name, definition.line) if definition else ("", None)
        return {"name": name, "file": self._shown(place.file), "line": line}


def _is_meant(file: Path, written: str) -> bool:
    return str(file) == os.path.abspath(written) or file.parts[-len(Path(written).parts) :] == Path(written).parts
