"""A source file with its tree, and what lies at a line."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tree_sitter import Node

from polygraph.core.errors import Refusal
from polygraph.core.evidence import Location
from polygraph.core.files import shown
from polygraph.functions.source import syntax
from polygraph.functions.source.definitions import Definition, definitions
from polygraph.functions.source.files import read_source


@dataclass
class Document:
    path: Path
    text: str

    @cached_property
    def grammar(self) -> str:
        return syntax.grammar_of(self.path) or ""

    @cached_property
    def root(self) -> Node:
        return syntax.parse(self.text if self.grammar else "", self.grammar or "python").root_node

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def definitions(self) -> list[tuple[Definition, Node]]:
        return definitions(self.root)

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def location(self, number: int) -> Location:
        return Location(shown(self.path), number or None, self.line(number).strip())

    def function_starting(self, line: int) -> Node | None:
        """`line` may be that of its first decorator."""
        for definition, node in self.definitions:
            decorated = node.parent if node.parent and node.parent.type == "decorated_definition" else node
            if definition.kind != "class" and syntax.line(decorated) <= line <= definition.line:
                return node
        return self.function_holding(line)

    def function_holding(self, line: int) -> Node | None:
        holders = [node for d, node in self.definitions if d.kind != "class" and d.line <= line <= d.end_line]
        return holders[-1] if holders else None

    def named(self, name: str) -> Node | None:
        """The function whose own name this is, if there is only one."""
        found = [node for d, node in self.definitions if d.kind != "class" and d.name.rpartition(".")[2] == name]
        return found[0] if len(found) == 1 else None


class Documents(dict[str, Document]):
    """Each file is read once, so that a whole probe sees one version of it."""

    def __missing__(self, file: str) -> Document:
        try:
            text = read_source(Path(file))
        except Refusal:
            text = ""
        return self.setdefault(file, Document(Path(file), text))
