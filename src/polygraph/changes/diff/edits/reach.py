"""Follows names from what changed up to everything that can be affected.

It goes by mention and not only by call, since a callback, a table of handlers, a decorator and an operator all run code
that no call names. Too much is harmless: an experiment soon shows whether any changed line runs.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath

from tree_sitter import Node

from polygraph.changes.diff.edits import tokens
from polygraph.changes.diff.edits.hunks import Hunk
from polygraph.changes.diff.edits.imports import Imports
from polygraph.changes.diff.edits.units import Unit, imported, units_of
from polygraph.functions.source import syntax
from polygraph.functions.source.document import Documents

_FURTHEST, _MOST_UNITS = 8, 5000
Lines = set[tuple[str, int]]


@dataclass(eq=False)
class Input:
    """A changed data file or dependency, which has no statements of its own."""

    name: str
    #: Whether a unit reads it.
    is_read_by: Callable[[Unit], bool]
    #: One of these is in each file that may.
    words: list[str]
    watched: tuple[Lines, Lines] = field(default_factory=lambda: (set(), set()))


Cause = Hunk | Input


@dataclass
class Exposure:
    distance: int
    causes: set[Cause]


def data_input(name: str) -> Input:
    path = PurePosixPath(name)
    marks = [path.name, *(f"{quote}{each}" for each in (path.stem, path.parent.name) for quote in "'\"/" if each)]
    return Input(name, lambda unit: any(mark in syntax.text(unit.node) for mark in marks), marks)


def dependency_input(name: str, modules: list[str]) -> Input:
    form = re.compile(rf"import ({'|'.join(map(re.escape, modules))})($|[./])")
    return Input(name, lambda unit: any(map(form.match, _imports(unit))), modules)


def _imports(unit: Unit) -> set[str]:
    return {f"import {source}" for source in imported(unit.node).values()} if unit.name else unit.uses


class Reach:
    """On one side."""

    def __init__(self, tree: Path, imports: Imports, documents: Documents, side: int) -> None:
        self._imports, self._files, self._text, self._side = imports, imports.files, imports.text, side
        self.units: Callable[[str], list[Unit]] = cache(lambda file: units_of(file, documents[str(tree / file)]))
        self._words = cache(lambda file: set(re.findall(r"[\w$]+", self._text(file))))
        self.exposed: dict[Unit, Exposure] = {}
        #: Whether everything that can be affected was found.
        self.is_complete = True

    def follow(self, hunks: list[Hunk], inputs: list[Input], is_late: Callable[[], bool]) -> None:
        for hunk in hunks:
            for unit in (each for each in self._changed_by(hunk) if each.gives != {"__all__"}):
                self.exposed.setdefault(unit, Exposure(0, set())).causes.add(hunk)
        for each in inputs:
            for file in (file for file in self._files if any(word in self._text(file) for word in each.words)):
                for unit in filter(each.is_read_by, self.units(file)):
                    self.exposed.setdefault(unit, Exposure(0, set())).causes.add(each)
                    each.watched[self._side].update([(file, _first_line(unit))] * bool(unit.name))
        #: What each unit carries by way of values alone, so that using it is as good as running a changed line.
        carried = {unit: set(found.causes) for unit, found in self.exposed.items() if not unit.name}
        pending = list(self.exposed)
        for unit in pending:
            if len(self.exposed) > _MOST_UNITS or is_late():
                self.is_complete = False
                return
            own = self.exposed[unit]
            for user in self._users(unit) if own.distance < _FURTHEST else ():
                theirs = self.exposed.setdefault(user, Exposure(own.distance + bool(user.name), set()))
                values = carried.get(unit, set())
                if user.name and values:
                    lines = {(user.file, line) for line in _lines_using(user.node, unit.gives)}
                    for cause in values:
                        cause.watched[self._side].update(lines)
                is_news = not own.causes <= theirs.causes or not (user.name or values <= carried.get(user, set()))
                theirs.causes |= own.causes
                carried |= {} if user.name else {user: carried.get(user, set()) | values}
                pending += [user] * is_news

    def _changed_by(self, hunk: Hunk) -> Iterator[Unit]:
        nodes, other = hunk.nodes[self._side], hunk.documents[1 - self._side]
        for unit in self.units(hunk.file):
            if unit.name and unit.name == hunk.owner:
                yield unit
            elif any(map(unit.holds, nodes)) and not (
                hunk.is_header and unit.node.start_byte > nodes[0].start_byte + 20
            ):
                sources = {} if unit.name else imported(unit.node)
                theirs = imported(other.root) if sources else {}
                # An import that is new, or gone, matters only through the changed lines that use it.
                if not sources or any(theirs.get(name, sources[name]) != sources[name] for name in unit.gives):
                    yield unit

    def _users(self, unit: Unit) -> Iterator[Unit]:
        names = {name.strip("<>") for name in unit.gives}
        is_import = not unit.name and any(each.startswith("import ") for each in unit.uses)
        is_private = is_import and PurePosixPath(unit.file).stem not in ("__init__", "index", "compat", "_compat")
        for file in [unit.file] if is_private else self._imports.importers(unit.file):
            if not names.isdisjoint(self._words(file)):
                yield from (each for each in self.units(file) if each is not unit and unit.gives & each.uses)


def _first_line(unit: Unit) -> int:
    return syntax.line(syntax.parts(unit.node)[-1] if unit.node.type == "decorated_definition" else unit.node)


def _lines_using(function: Node, names: set[str]) -> Iterator[int]:
    """The first line of each statement that mentions one of the names; for a default, that of the function."""
    for leaf in tokens.leaves(function):
        if "identifier" in leaf.type and syntax.text(leaf) in names:
            around = (each for each in syntax.ancestors(leaf) if each.type.endswith(("_statement", "_declaration")))
            statement = next(around, function)
            inside = statement.start_byte > function.start_byte
            own = syntax.parts(function)[-1] if function.type == "decorated_definition" else function
            yield syntax.line(statement if inside else own)
