"""Adds the calls of trace.mjs to source code. Every line keeps its number, and the code its meaning."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from tree_sitter import Node

from polygraph.functions.languages.javascript.literals import quoted
from polygraph.functions.languages.javascript.modules import Module
from polygraph.functions.source import syntax
from polygraph.functions.source.syntax import FUNCTIONS, LOOPS, line, parts, text

TRACE = " __polygraph"
_MOST_BYTES = 400_000
_COMPARISONS = {
    "<": "lt",
    "<=": "le",
    ">": "gt",
    ">=": "ge",
    "in": "in",
    "==": "like",
    "!=": "unlike",
    "===": "eq",
    "!==": "ne",
}
_SEARCHES = frozenset({"includes", "startsWith", "endsWith", "indexOf", "lastIndexOf", "has", "get", "hasOwnProperty"})
_NOT_RUN = frozenset({"enum_declaration", "ambient_declaration", "type_annotation", "type_query", "decorator", "ERROR"})


class Edits:
    """Changes to one node's text, by byte range. Of two wraps of one range, the first is the outer."""

    def __init__(self, node: Node, source: bytes | None = None) -> None:
        self._source, self._start = (node.text or b"", node.start_byte) if source is None else (source, 0)
        self._edits: list[tuple[int, tuple[int, ...], int, str]] = []

    def wrap(self, node: Node, before: str, after: str) -> None:
        order = len(self._edits)
        self._edits.append((node.start_byte, (2, -node.end_byte, order), node.start_byte, before))
        self._edits.append((node.end_byte, (0, -node.start_byte, -order), node.end_byte, after))

    def insert(self, at: int, addition: str) -> None:
        self._edits.append((at, (1, len(self._edits)), at, addition))

    def replace(self, start: int, end: int, replacement: str) -> None:
        self._edits.append((start, (3,), end, replacement))

    def result(self) -> str:
        pieces, done = [], 0
        for start, _, end, addition in sorted(self._edits):
            if start - self._start >= done:
                pieces += [self._source[done : start - self._start], addition.encode()]
                done = end - self._start
        return b"".join([*pieces, self._source[done:]]).decode(errors="replace")


@dataclass
class Traced:
    text: str
    #: The line of each branch and the first line of its function, in the order of their ids.
    sites: list[tuple[int, int]] = field(default_factory=list)
    #: By the start of each function, the ids of its entry and its branches.
    functions: dict[int, list[int]] = field(default_factory=dict)
    comparisons: int = 0


class Instrumenter:
    def __init__(
        self, edits: Edits, first_site: int, first_comparison: int, *, branches: bool, watched: Container[int] = ()
    ) -> None:
        """A statement that starts on a `watched` line counts as a branch, so that each call says whether it ran."""
        self._watched = watched
        self.traced = Traced("")
        self._edits = edits
        self._first = first_site, first_comparison
        self._branches = branches

    def visit(self, root: Node) -> None:
        pending: list[tuple[Node, Node | None]] = [(root, None)]
        while pending:
            node, function = pending.pop()
            if node.type in _NOT_RUN:
                continue
            if self._branches and node.type in FUNCTIONS:
                function = None if node.has_error else node
            if function is not None:
                self._branch(node, function)
            if function is not None or not self._branches:
                self._compare(node)
            pending += [(child, function) for child in reversed(node.named_children)]

    def _site(self, function: Node, *places: Node) -> int:
        """The first of as many new ids as places."""
        first = self._first[0] + len(self.traced.sites)
        self.traced.sites += [(line(place), line(function)) for place in places]
        self.traced.functions.setdefault(function.start_byte, []).extend(range(first, first + len(places)))
        return first

    def _comparison(self) -> int:
        self.traced.comparisons += 1
        return self._first[1] + self.traced.comparisons - 1

    def _branch(self, node: Node, function: Node) -> None:
        edits, get = self._edits, node.child_by_field_name
        body, sign = get("body"), text(get("operator"))
        if node is not function and line(node) in self._watched and _stands_alone(node):
            edits.insert(node.start_byte, f";{TRACE}.hit({self._site(function, node)});")
        if node is function and body:
            call = f"{TRACE}.enter({self._site(function, node)})"
            if body.type == "statement_block":
                edits.insert(_after_directives(body), f";{call};")
            else:
                edits.wrap(body, f"({call}, ", ")")
        elif node.type in ("if_statement", "ternary_expression") and (test := get("condition")):
            taken, other = (_first_statement(get(name)) or node for name in ("consequence", "alternative"))
            edits.wrap(test, *_call("branch", self._site(function, taken, other), test, keep=node.type[0] == "i"))
        elif node.type == "binary_expression" and sign in ("&&", "||", "??") and (left := get("left")):
            sides = (get("right") or node, left)
            site = self._site(function, *(sides if sign == "&&" else reversed(sides)))
            edits.wrap(left, *_call("present" if sign == "??" else "branch", site, left))
        elif node.type == "throw_statement" and parts(node)[0].type == "new_expression":
            edits.wrap(parts(node)[0], f"{TRACE}.meant(", ")")
        elif node.type in LOOPS and body:
            edits.wrap(body, f"{{{TRACE}.turn({self._site(function, node)});", "}")
        elif node.type == "catch_clause" and body:
            edits.insert(body.start_byte + 1, f"{TRACE}.caught({self._site(function, node)});")
        elif node.type == "switch_body" and (cases := parts(node)):
            for case in cases:
                colon = next(child for child in case.children if child.type == ":")
                edits.insert(colon.end_byte, f"{TRACE}.hit({self._site(function, case)});")
            if all(case.type != "switch_default" for case in cases):
                edits.insert(node.end_byte - 1, f";break;default:{TRACE}.hit({self._site(function, node)});")

    def _compare(self, node: Node) -> None:
        edits, get = self._edits, node.child_by_field_name
        if node.type == "binary_expression" and (sign := get("operator")) and sign.type in _COMPARISONS:
            if parts(node)[0].type != "private_property_identifier":
                edits.wrap(node, f"{TRACE}.{_COMPARISONS[sign.type]}({self._comparison()}, ", ")")
                edits.replace(sign.start_byte, sign.end_byte, ",")
        elif node.type == "switch_statement" and (value := get("value")):
            edits.wrap(value, *_call("hold", site := self._comparison(), value, keep=True))
            for label in filter(None, (case.child_by_field_name("value") for case in parts(get("body")))):
                edits.wrap(label, *_call("label", site, label))
        elif node.type == "subscript_expression" and (index := get("index")) and (owner := get("object")):
            if index.type not in ("number", "string"):
                self._search("key", owner, index)
        elif node.type == "call_expression" and (callee := get("function")) and (given := get("arguments")):
            owner, arguments = callee.child_by_field_name("object"), parts(given) if given.type == "arguments" else []
            if text(callee) in ("Object.hasOwn", "Object.prototype.hasOwnProperty.call") and len(arguments) == 2:
                self._search("key", *arguments)
            elif owner and arguments and text(callee.child_by_field_name("property")) in _SEARCHES:
                self._search("among", owner, arguments[0])

    def _search(self, probe: str, owner: Node, sought: Node) -> None:
        if owner.type in ("super", "spread_element") or sought.type == "spread_element":
            return
        if owner.type in ("identifier", "this"):
            self._edits.wrap(sought, f"{TRACE}.{probe}({self._comparison()}, (", f"), {text(owner)})")
        elif "?." not in text(owner):  # a call round part of an optional chain would end its short circuit
            self._edits.wrap(owner, *_call("hold", site := self._comparison(), owner, keep=_is_constructed(owner)))
            self._edits.wrap(sought, *_call(probe, site, sought))


def _call(probe: str, site: int, value: Node, *, keep: bool = False) -> tuple[str, str]:
    """The text before and after a value. With `keep`, the whole is in parentheses."""
    sequence = value.type == "sequence_expression"
    return f"{'(' * keep}{TRACE}.{probe}({site}, {'(' * sequence}", ")" * (1 + keep + sequence)


def _is_constructed(owner: Node) -> bool:
    """Whether it begins what follows `new`, where a call would take the constructor's place."""
    for above in syntax.ancestors(owner):
        if above.type not in ("member_expression", "subscript_expression", "non_null_expression"):
            return above.type == "new_expression"
    return False


def _stands_alone(node: Node) -> bool:
    """Whether it is a statement before which another may be put."""
    is_listed = node.parent is not None and node.parent.type in ("statement_block", "switch_case", "switch_default")
    is_directive = node.type == "expression_statement" and parts(node)[0].type == "string"
    return is_listed and node.type.endswith(("_statement", "_declaration")) and not is_directive


def _first_statement(node: Node | None) -> Node | None:
    while node is not None and node.type in ("else_clause", "statement_block") and parts(node):
        node = parts(node)[0]
    return node


def _after_directives(body: Node) -> int:
    def directives() -> Iterator[int]:
        yield body.start_byte + 1
        for statement in parts(body):
            if statement.type != "expression_statement" or parts(statement)[0].type != "string":
                return
            yield statement.end_byte

    return max(directives())


@lru_cache(maxsize=1024)
def prepared(
    module: Module,
    first_site: int,
    first_comparison: int,
    *,
    traced: bool,
    bundled: bool,
    watched: frozenset[int] = frozenset(),
) -> Traced:
    edits = Edits(module.root, module.source.encode(errors="replace"))
    instrumenter = Instrumenter(edits, first_site, first_comparison, branches=True, watched=watched)
    if traced and len(module.source) < _MOST_BYTES:
        instrumenter.visit(module.root)
    for node in module.locators if bundled else ():  # in a bundle they would all be the first file's
        part = {"import.meta": "", "__dirname": ".dirname", "__filename": ".filename"}[text(node)]
        if node.parent and node.parent.child_by_field_name("name") != node:
            edits.replace(
                node.start_byte, node.end_byte, f"__polygraphMeta({quoted(str(module.path.resolve()))}){part}"
            )
    instrumenter.traced.text = edits.result()
    return instrumenter.traced
