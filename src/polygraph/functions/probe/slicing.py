"""The backward slice: the statements that ran and can have led to a fault."""

from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from polygraph.functions.probe.outcome import Failure
from polygraph.functions.source import syntax
from polygraph.functions.source.definitions import parameter_nodes, pattern
from polygraph.functions.source.document import Document
from polygraph.functions.spec.specification import Specification

_CALL_DEPTH = 3
_HEADED = {"if_statement", "elif_clause", "with_statement", "switch_statement", "match_statement", *syntax.LOOPS}
_EXITS = {"return_statement", "break_statement", "continue_statement", *syntax.RAISES}
_STRUCTURE = {"try_statement", "else_clause", "except_clause", "catch_clause", "finally_clause", "case_clause"}
_STRUCTURE |= {"switch_body", "switch_case", "switch_default", "labeled_statement", "export_statement", *syntax.BLOCKS}


@dataclass(frozen=True)
class Piece:
    """A simple statement, or a compound one of which only the header counts."""

    document: Document
    node: Node
    is_fault: bool = False

    @property
    def header(self) -> list[Node]:
        if self.node.type not in _HEADED:
            return [self.node]
        bodies = [
            each for name in ("body", "consequence", "alternative") for each in self.node.children_by_field_name(name)
        ]
        return [each for each in syntax.parts(self.node) if each not in bodies]


def _statements(node: Node) -> Iterator[Node]:
    if node.type not in _STRUCTURE and node.type != "comment":
        yield node
    if node.type in _STRUCTURE or node.type in _HEADED:
        for child in syntax.parts(node):
            if child.type in _STRUCTURE or child.type.endswith(("_statement", "_declaration", "elif_clause")):
                yield from _statements(child)


def _variables(node: Node) -> set[str]:
    return syntax.names(node) | ({"this"} if "self" in syntax.names(node) else set())


def _written(piece: Piece) -> set[str]:
    found: set[str] = set()
    for node in (inner for top in piece.header for inner in syntax.walk(top, into_functions=False)):
        called = syntax.call(node)
        target = given[0] if (given := syntax.assignment(node)) else node if node.type == "update_expression" else None
        if called and node.parent and node.parent.type == "expression_statement":  # a call made for its effect
            field = syntax.member(called[0])
            target = field[0] if field and field[1] not in ("shuffle", "heappush") else next(iter(called[1]), None)
        while target is not None and (inner := syntax.subscript(target) or syntax.member(target)):
            target = inner[0]
        found |= _variables(target) if target is not None else set()
    left = piece.node.child_by_field_name("left") if piece.node.type in syntax.LOOPS else None
    return found | (_variables(left) if left else set())


class Slicer:
    def __init__(self, spec: Specification, skipped: set[tuple[str, int]]) -> None:
        """`skipped` has the first lines of the blocks that the witness did not enter."""
        self._spec, self._skipped = spec, skipped
        self._pieces: dict[tuple[str, int, int], Piece] = {}
        self._entered: set[Node] = set()

    def slice(self, failure: Failure) -> list[Piece]:
        """The fault comes first."""
        spec = self._spec
        frames = failure.frames[-3:] if failure.kind in ("crash", "timeout") else []
        for at, (file, line) in enumerate(reversed(frames)):
            document = spec.documents[file]
            if function := document.function_holding(line):
                held = [
                    each
                    for each in self._body(document, function)
                    if syntax.line(each.node) <= line <= syntax.last_line(each.node)
                ]
                if failure.kind == "timeout":
                    held = [each for each in held if each.node.type in syntax.LOOPS and "for" not in each.node.type][
                        :1
                    ] or held
                self._follow(document, function, held[-1:], 0, is_fault=not at)
        if not self._pieces and spec.node:
            self._from_results(spec.document, spec.node, 0, is_fault=True)
        return list(self._pieces.values())

    def _body(self, document: Document, function: Node) -> list[Piece]:
        body = function.child_by_field_name("body")
        return [
            Piece(document, node) for node in (_statements(body) if body else ()) if self._ran(document, node, function)
        ]

    def _ran(self, document: Document, node: Node, function: Node) -> bool:
        for each in (node, *syntax.ancestors(node)):
            if each == function or each.parent is None:
                break
            is_body = each.type in syntax.BLOCKS or each == each.parent.child_by_field_name("consequence")
            if (
                is_body
                and each.parent != function
                and (str(document.path), syntax.line(next(iter(syntax.statements(each)), each))) in self._skipped
            ):
                return False
        return True

    def _from_results(self, document: Document, function: Node, depth: int, *, is_fault: bool = False) -> None:
        body = self._body(document, function)
        results = [
            each
            for each in body
            if each.node.type == "return_statement" or "yield" in syntax.text(each.header[0] if each.header else None)
        ]
        # Of the returns that the witness did not pass by, the first is the one that it took.
        taken = [each for each in results if each.node.type == "return_statement"][:1]
        uses_object = "self" in " ".join(self._spec.conditions.post) and not depth
        start = (
            body
            if uses_object or not results
            else [*taken, *(each for each in results if each.node.type != "return_statement" or not self._skipped)]
        )
        self._follow(
            document, function, [each for each in start if not _is_docstring(each.node)], depth, is_fault=is_fault
        )

    def _keep(self, piece: Piece) -> None:
        self._pieces.setdefault((str(piece.document.path), piece.node.start_byte, piece.node.end_byte), piece)

    def _follow(self, document: Document, function: Node, start: list[Piece], depth: int, *, is_fault: bool) -> None:
        self._entered.add(function)
        body, kept = self._body(document, function), list(start)
        for at, piece in enumerate(start):
            self._keep(Piece(document, piece.node, is_fault and not at))
        end = max((_reach(piece.node, function) for piece in start), default=0)
        needed: set[str] = set()
        for piece in kept:  # which grows
            needed |= {name for node in piece.header for name in _variables(node)}
            around = set(syntax.ancestors(piece.node))
            for other in body:
                guards = other.node.type in _HEADED and any(
                    n.type in _EXITS for n in syntax.walk(other.node, into_functions=False)
                )
                tests_needed = guards and any(_variables(node) & needed for node in other.header)
                if (
                    other not in kept
                    and other.node.start_byte < end
                    and (other.node in around or tests_needed or _written(other) & needed)
                ):
                    kept.append(other)
                    self._keep(other)
        for parameter in parameter_nodes(function):
            if syntax.text(pattern(parameter)) in needed and parameter.child_by_field_name("value"):
                self._keep(Piece(document, parameter))
        self._outside(document, kept, needed, depth)

    def _outside(self, document: Document, kept: list[Piece], needed: set[str], depth: int) -> None:
        """The module's values, and the file's other functions, that the slice uses."""
        for statement in _statements(document.root):
            piece = Piece(document, statement)
            is_data = not any(
                each.type in syntax.FUNCTIONS or "class" in each.type
                for each in syntax.walk(statement, into_functions=False)
            )
            if is_data and statement.type not in _HEADED and _written(piece) & needed:
                self._keep(piece)
        calls = (syntax.call(node) for piece in kept for top in piece.header for node in syntax.walk(top))
        for called in filter(None, calls) if depth < _CALL_DEPTH else ():
            owner = syntax.member(called[0])
            callee = (
                document.named(syntax.last_name(called[0]))
                if not owner or syntax.text(owner[0]) in ("self", "this", "cls")
                else None
            )
            if callee is not None and callee not in self._entered:
                self._from_results(document, callee, depth + 1)


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and syntax.parts(node)[0].type == "string"


def _reach(node: Node, function: Node) -> int:
    """Where the code that can run before a statement ends: inside a loop, later statements can too."""
    loops = [
        each
        for each in (node, *syntax.ancestors(node))
        if each.type in syntax.LOOPS and each.start_byte > function.start_byte
    ]
    return loops[-1].end_byte if loops else node.start_byte
