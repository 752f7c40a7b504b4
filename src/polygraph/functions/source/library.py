"""The text, tree and facts of each file, each made at most once for each version of it."""

import os
from bisect import bisect_left
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node, Tree

from polygraph.core.errors import Refusal
from polygraph.functions.source.cache import FactCache
from polygraph.functions.source.facts import Facts, Scope, SyntaxProblem
from polygraph.functions.source.files import read_source
from polygraph.functions.source.python_reader import PythonReader
from polygraph.functions.source.recovery import recover
from polygraph.functions.source.script_reader import ScriptReader
from polygraph.functions.source.syntax import grammar_of, parse, parser

_MOST_TREES = 64


class _Parsed(NamedTuple):
    data: bytes
    tree: Tree
    #: That of `tree`, or of the text without its syntax errors.
    root: Node
    problems: list[SyntaxProblem]


class Library:
    """Paths are absolute. A file that cannot be read has empty facts, and an entry in `refusals`."""

    def __init__(self, root: Path) -> None:
        self._cache = FactCache(root)
        self._facts: dict[Path, Facts] = {}
        self._trees: dict[Path, _Parsed] = {}
        #: The text of files that an editor has not saved.
        self.unsaved: dict[Path, str] = {}
        self.refusals: dict[Path, Refusal] = {}
        #: How many files' facts came from a parse, and from the cache; and how many parses started from an old tree.
        self.parsed = self.reused = self.edited = 0

    def text(self, file: Path) -> str:
        try:
            return self.unsaved[file] if file in self.unsaved else read_source(file)
        except Refusal as refusal:
            self.refusals[file] = refusal
            return ""

    def facts(self, file: Path) -> Facts:
        if file not in self._facts:
            self._facts[file] = self._read(file)
        return self._facts[file]

    def root(self, file: Path) -> Node:
        return self._parse(file, self.text(file)).root

    def update(self, file: Path, text: str | None) -> None:
        self._facts.pop(file, None)
        self.refusals.pop(file, None)
        self.unsaved.pop(file, None)
        if text is not None:
            self.unsaved[file] = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def _read(self, file: Path) -> Facts:
        grammar = grammar_of(file) if not os.path.isdir(file) else None
        source = self.text(file) if grammar else ""
        if grammar is None or file in self.refusals:
            return Facts(grammar in (None, "python"), [Scope("module")])
        key = self._cache.key(source.encode(errors="replace"), grammar)
        if (facts := self._cache.get(key)) is not None:
            self.reused += 1
            return facts
        parsed = self._parse(file, source)
        facts = (PythonReader if grammar == "python" else ScriptReader)(parsed.root).read()
        facts.problems = parsed.problems
        self.parsed += 1
        if file not in self.unsaved:
            self._cache.put(key, facts)
        return facts

    def _parse(self, file: Path, source: str) -> _Parsed:
        data, grammar = source.encode(errors="replace"), grammar_of(file) or "python"
        parsed = self._trees.pop(file, None)
        if parsed is None or parsed.data != data:
            self.edited += parsed is not None
            tree = parser(grammar).parse(data, _edited(parsed, data)) if parsed else parser(grammar).parse(data)
            mended, problems = recover(source, grammar, tree.root_node)
            parsed = _Parsed(data, tree, (tree if mended == source else parse(mended, grammar)).root_node, problems)
        self._trees[file] = parsed
        if len(self._trees) > _MOST_TREES:
            del self._trees[next(iter(self._trees))]
        return parsed


def _edited(old: _Parsed, new: bytes) -> Tree:
    """The old tree, told of the one range that differs. It is a copy, so that nodes already handed out stay true."""
    start = _shared(old.data, new)
    tail = _shared(old.data[start:][::-1], new[start:][::-1])
    old_end, new_end = len(old.data) - tail, len(new) - tail
    tree = old.tree.copy()
    tree.edit(start, old_end, new_end, _point(new, start), _point(old.data, old_end), _point(new, new_end))
    return tree


def _shared(one: bytes, other: bytes) -> int:
    """The length of their common start."""
    return bisect_left(range(1, min(len(one), len(other)) + 1), True, key=lambda size: one[:size] != other[:size])


def _point(data: bytes, at: int) -> tuple[int, int]:
    return data.count(b"\n", 0, at), at - data.rfind(b"\n", 0, at) - 1
