"""The walk from a tree to its facts, less what differs between languages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from tree_sitter import Node

from polygraph.functions.source.definitions import definitions
from polygraph.functions.source.facts import CALLED, INSTANCE, UNKNOWN, Call, Facts, Import, Reference, Scope
from polygraph.functions.source.syntax import bare, line, parts, text

_LONGEST_CHAIN, _LONGEST_TEXT = 24, 80


class Reader(ABC):
    """A method `on_TYPE(node, scope)` handles each such node, and returns the scope of its children.

    It returns None once it has queued them itself. There is no recursion, since trees can be very deep.
    """

    def __init__(self, root: Node, *, python: bool) -> None:
        self.facts = Facts(python, [Scope("module")])
        self.scopes = self.facts.scopes
        self._defined = {node.id: definition for definition, node in definitions(root)}
        self._scope_of: dict[int, int] = {}
        self._pending = [(root, 0)]

    def read(self) -> Facts:
        handlers: dict[str, Callable[[Node, int], int | None]]
        handlers = {name[3:]: getattr(self, name) for name in dir(self) if name.startswith("on_")}
        pending = self._pending
        while pending:
            node, scope = pending.pop()
            handler = handlers.get(node.type)
            inner = handler(node, scope) if handler else scope
            if inner is not None and node.named_child_count:
                pending += [(child, inner) for child in reversed(node.named_children)]
        self.facts.calls.sort(key=lambda call: (call.line, call.column))
        return self.facts

    def queue(self, nodes: Iterable[Node | None], scope: int) -> None:
        self._pending += reversed([(node, scope) for node in nodes if node is not None])

    def scope_of(self, node: Node, kind: Any, parent: int) -> int:
        """The scope that a node opens. A reference may ask for it before the walk gets there."""
        if node.id not in self._scope_of:
            self._scope_of[node.id] = len(self.scopes)
            self.scopes.append(Scope(kind, parent, self._defined.get(node.id)))
        return self._scope_of[node.id]

    def enclosing(self, scope: int) -> int:
        """The nearest scope that is more than a block."""
        while self.scopes[scope].kind in ("block", "object"):
            scope = self.scopes[scope].parent
        return scope

    def bind(self, scope: int, name: str, value: Reference) -> None:
        _add(self.scopes[scope].names.setdefault(name, []), value)

    def attach(self, scope: int, name: str, value: Reference) -> None:
        _add(self.scopes[scope].members.setdefault(name, []), value)

    def bind_import(self, scope: int, name: Node, source: Reference) -> None:
        self.bind(scope, text(name), source)
        self.facts.imports.append(Import(text(name), line(name), source))

    def add_call(self, node: Node, callee: Node, scope: int, reference: Reference | None = None) -> None:
        callee = bare(callee)
        name = callee.child_by_field_name("attribute") or callee.child_by_field_name("property") or callee
        written = " ".join(text(callee)[-4 * _LONGEST_TEXT :].split()).replace(" .", ".")
        written = written if len(written) <= _LONGEST_TEXT else "..." + written[3 - _LONGEST_TEXT :]
        reference = reference or self.reference(callee, scope)
        span = (node.start_byte, node.end_byte)
        self.facts.calls.append(Call(reference, scope, written, line(name), name.start_point[1], span))

    def on_return_statement(self, node: Node, scope: int) -> int:
        for value in parts(node)[:1]:
            _add(self.scopes[self.enclosing(scope)].returns, self.reference(value, scope))
        return scope

    def reference(self, node: Node | None, scope: int) -> Reference:
        steps: list[str] = []
        while node is not None and len(steps) < _LONGEST_CHAIN:
            if (start := self.start(node := bare(node), scope)) is not None:
                return start.then(*reversed(steps)) if steps else start
            kind, field = node.type, node.child_by_field_name
            if kind in ("attribute", "member_expression"):
                steps.append(text(field("attribute") or field("property")))
                node = field("object")
            elif kind in ("call", "call_expression", "new_expression"):
                steps.append(INSTANCE if kind == "new_expression" else CALLED)
                node = field("function") or field("constructor")
            elif kind in ("assignment", "assignment_expression", "named_expression"):
                node = field("right") or field("value")
            elif kind in ("await", "await_expression", "sequence_expression") and parts(node):
                node = parts(node)[-1]
            else:
                break
        return UNKNOWN

    @abstractmethod
    def start(self, node: Node, scope: int) -> Reference | None:
        """The reference, if a chain of members and calls starts at this node."""


def _add(values: list[Reference], value: Reference) -> None:
    if value not in values[-8:]:
        values.append(value)
