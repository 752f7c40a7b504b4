"""What a repair strategy works from, and what it proposes."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from tree_sitter import Node

from polygraph.functions.languages.contract import Type
from polygraph.functions.probe.outcome import Failure
from polygraph.functions.probe.slicing import Piece
from polygraph.functions.source import syntax
from polygraph.functions.source.definitions import parameter_nodes, pattern
from polygraph.functions.source.document import Document
from polygraph.functions.spec.specification import Specification

#: Bytes of the file's UTF-8 text, from and to, and what replaces them.
Edit = tuple[int, int, str]
_ZEROS = {"int": "0", "number": "0", "float": "0.0", "str": '""', "list": "[]", "dict": "{}", "bytes": 'b""'}
_ZEROS |= {"decimal": "Decimal(0)", "tuple": "()", "bigint": "0n", "timedelta": "timedelta(0)"}


@dataclass(frozen=True)
class Candidate:
    document: Document
    edits: tuple[Edit, ...]
    #: What kind of edit it is, in a few words.
    description: str
    _: KW_ONLY
    #: Lower is tried, and offered, first.
    cost: float = 5
    #: Once one of a family leaves an input failing or changes one that passed, its other members are skipped.
    family: str = ""

    @cached_property
    def text(self) -> str:
        data = self.document.text.encode()
        for start, end, new in sorted(set(self.edits), reverse=True):
            data = data[:start] + new.encode() + data[end:]
        return data.decode()


class Style:
    """How the file spells things."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.is_python = python = document.grammar == "python"
        strings = [syntax.text(node) for node in syntax.walk(document.root) if node.type == "string"]
        singles = sum(text[0] == "'" for text in strings) > sum(
            text[0] == '"' and text[:3] != '"""' for text in strings
        )
        self.quote = "'" if singles else '"'
        self.end = "" if python or not re.search(r";\s*$", document.text, re.M) else ";"
        self.equals, self.differs = ("==", "!=") if python else ("===", "!==")
        self.either, self.math = ("or", "") if python else ("||", "Math.")
        indents = re.findall(r"[:{]\n([ \t]+)\S", document.text)
        self.step = min(indents, key=len, default="    " if python else "  ")

    def quoted(self, text: str) -> str:
        return self.quote + text.replace("\\", "\\\\").replace(self.quote, "\\" + self.quote) + self.quote

    def length(self, text: str) -> str:
        text = re.sub(r"^(?:sorted|list|tuple)\((\w+)\)$", r"\1", text)
        return f"len({text})" if self.is_python else f"{text}.length"

    def empty(self, text: str) -> str:
        return f"not {text}" if self.is_python else f"{text}.length === 0"

    def absent(self, text: str) -> str:
        return f"{text} is None" if self.is_python else f"{text} == null"

    def indent(self, node: Node) -> str:
        line = self.document.line(syntax.line(node))
        return line[: len(line) - len(line.lstrip())]

    def before(self, statement: Node, condition: str, action: str) -> Edit | None:
        """An `if` in front of a statement that starts its line."""
        indent = self.indent(statement)
        if statement.start_point[1] != len(indent) or not (statement.parent and statement.parent.type in syntax.BLOCKS):
            return None
        if self.is_python:
            text = f"if {condition}:\n{indent}{self.step}{action}\n{indent}"
        else:
            text = f"if ({condition}) {{\n{indent}{self.step}{action}{self.end}\n{indent}}}\n{indent}"
        start = statement
        while (
            start.prev_named_sibling
            and start.prev_named_sibling.type == "comment"
            and self.document.line(syntax.line(start) - 1).startswith(indent + syntax.text(start.prev_named_sibling))
        ):
            start = start.prev_named_sibling
        return start.start_byte, start.start_byte, text

    def importing(self, module: str) -> tuple[Edit, ...]:
        if re.search(rf"^import {module}\b", self.document.text, re.M):
            return ()
        top = [node for node in syntax.parts(self.document.root) if node.type != "future_import_statement"]
        first = next(node for node in top if not (node is top[0] and syntax.parts(node)[0].type == "string"))
        gap = "\n" if "import" in first.type else "\n\n\n" if "definition" in first.type else "\n\n"
        return ((first.start_byte, first.start_byte, f"import {module}{gap}"),)


def operand(node: Node) -> str:
    """Its text, safe to put beside any operator."""
    is_compound = bool(syntax.links(node) or syntax.choice(node) or syntax.unary(node)) or node.type.startswith(
        ("await", "as_")
    )
    return f"({syntax.text(node)})" if is_compound else syntax.text(node)


def swap(node: Node, text: str) -> tuple[Edit, ...]:
    return ((node.start_byte, node.end_byte, text),)


def body_of(function: Node) -> list[Node]:
    """Its statements, less the docstring."""
    body = syntax.statements(function.child_by_field_name("body"))
    is_doc = body and body[0].type == "expression_statement" and syntax.parts(body[0])[0].type == "string"
    return body[bool(is_doc) :]


def function_of(node: Node) -> Node | None:
    return next((each for each in syntax.ancestors(node) if each.type in syntax.FUNCTIONS), None)


def parameters_of(function: Node) -> list[str]:
    names = (syntax.text(pattern(each)) for each in parameter_nodes(function))
    return [name for name in names if name.isidentifier() and name not in ("self", "cls")]


@dataclass
class Situation:
    spec: Specification
    failure: Failure
    #: The witness, encoded.
    arguments: dict[str, Any]
    #: The backward slice, with the fault first.
    pieces: list[Piece]

    def __post_init__(self) -> None:
        self._styles: dict[str, Style] = {}

    def style(self, document: Document) -> Style:
        if str(document.path) not in self._styles:
            self._styles[str(document.path)] = Style(document)
        return self._styles[str(document.path)]

    def nodes(self) -> Iterator[tuple[Piece, Node]]:
        """Each expression in the slice."""
        for piece in self.pieces:
            for top in piece.header:
                yield from ((piece, node) for node in syntax.walk(top) if not _is_annotation(node))

    def neutral_results(self, function: Node | None) -> list[str]:
        """What the function might return when there is nothing to compute."""
        python = self.spec.grammar == "python"
        known = list(_members(self.spec.function.returns, self.spec)) if function == self.spec.node else []
        found = []
        for each in sorted(known, key=lambda each: each["type"] != "const"):
            if each["type"] == "const" and each["values"] in ([None], [{"$": "undefined"}]):
                found.append("None" if python else "null" if each["values"] == [None] else "undefined")
            elif each["type"] == "bool":
                found.append("False" if python else "false")
            elif each["type"] in _ZEROS:
                found.append(_ZEROS[each["type"]].replace('"', self.style(self.spec.document).quote))
        if any(each["type"] != "unknown" for each in known):
            return found
        if function == self.spec.node and (seen := type(self.failure.result).__name__) in _ZEROS:
            return [_ZEROS[seen]]
        written = syntax.text(function)
        guesses = [
            ("False" if python else "false", r"return (True|False|true|false|not |bool\()"),
            ("None", r"return None"),
        ]
        return [value for value, sign in guesses if re.search(sign, written)]


def _members(described: Type, spec: Specification) -> Iterable[Type]:
    described = spec.function.types[described["name"]] if described["type"] == "ref" else described
    return (
        [m for each in described["of"] for m in _members(each, spec)] if described["type"] == "union" else [described]
    )


def _is_annotation(node: Node) -> bool:
    return any(
        each.type in ("type", "type_annotation") or each.type in syntax.RAISES
        for each in (node, *syntax.ancestors(node))
    )


@dataclass(frozen=True)
class RepairStrategy:
    propose: Callable[[Situation], Iterable[Candidate]]
