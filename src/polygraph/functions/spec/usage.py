"""What a function's use of a variable says about its type."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tree_sitter import Node

from polygraph.functions.languages.contract import Type
from polygraph.functions.source import syntax
from polygraph.functions.source.definitions import parameter_nodes, pattern
from polygraph.functions.source.document import Document
from polygraph.functions.source.literals import NOT_LITERAL, literal

_METHODS = {
    "str": "lower upper strip lstrip rstrip split rsplit splitlines startswith endswith replace encode title isdigit "
    "expandtabs format isupper islower swapcase rfind isdecimal isascii "
    "isalpha isalnum isspace capitalize casefold partition rpartition zfill ljust rjust center translate "
    "removeprefix removesuffix localeCompare codePointAt matchAll substr "
    "toLowerCase toUpperCase trim trimStart trimEnd startsWith endsWith charAt charCodeAt "
    "padStart padEnd substring match replaceAll normalize repeat",
    "list": "append extend insert sort reverse push map filter reduce forEach some every flatMap shift splice",
    "dict": "items keys values get setdefault",
    "set": "union intersection difference issubset issuperset discard",
    "bytes": "decode hex",
    "datetime": "year month day hour minute weekday strftime isoformat tzinfo timestamp getTime getFullYear getMonth "
    "getDate toISOString",
    "timedelta": "total_seconds days",
    "int": "bit_length to_bytes",
    "float": "is_integer toFixed toPrecision",
}
_BY_METHOD = {method: kind for kind, methods in _METHODS.items() for method in methods.split()}
_BY_CALLEE: dict[str, tuple[str, ...]] = dict.fromkeys(("range", "chr", "bin", "hex", "gcd", "factorial"), ("int",))
_BY_CALLEE |= dict.fromkeys(
    ("abs", "round", "divmod", "sqrt", "log", "log10", "log2", "floor", "ceil", "exp", "pow"), ("number",)
)
_BY_CALLEE |= dict.fromkeys(
    ("len", "sorted", "reversed", "enumerate", "zip", "list", "set", "iter", "tuple"), ("sequence",)
)
_BY_CALLEE |= dict.fromkeys(("sum", "fsum", "mean", "median"), ("numbers",))
_BY_CALLEE |= dict.fromkeys(
    ("ord", "sub", "match", "search", "findall", "loads", "parse", "parseInt", "test"), ("str",)
)
_BY_CALLEE |= {
    "join": ("texts",),
    "int": ("number",),
    "float": ("number",),
    "dict": ("dict",),
    "entries": ("dict",),
    "keys": ("dict",),
}
_CLASSES = {"str": "str", "string": "str", "int": "int", "float": "float", "number": "number", "bytes": "bytes"}
_CLASSES |= {"list": "sequence", "tuple": "sequence", "dict": "dict", "bool": "bool", "boolean": "bool", "set": "set"}
_CLASSES |= {name: name for name in ("date", "datetime", "timedelta")}
_DEPTH = 3


class Usage:
    def __init__(self, document: Document, classes: dict[str, list[str]]) -> None:
        self._document, self._classes = document, classes

    def types(self, name: str, function: Node, depth: int = 0) -> list[Type]:
        """The likeliest types, or none. `number` stands for any kind of number."""
        uses = list(self._uses(name, function, depth))
        votes = Counter(kind for use in uses for kind in self._votes(use))
        fields = {found[1] for use in uses if use.parent and (found := syntax.member(use.parent)) and found[0] == use}
        own = fields - _BY_METHOD.keys() - {"length", "size", "pop", "index", "count", "copy", "slice", "includes"}
        if own and (fitting := [cls for cls, attributes in self._classes.items() if fields <= set(attributes)]):
            return [{"type": "made", "class": fitting[0]}]
        if record := self._record(uses, own if self._document.grammar != "python" else set(), function, depth):
            return [record]
        if own and not votes.keys() & _METHODS.keys():
            return [{"type": "unbuildable", "name": f"an object with .{min(own)}"}]
        firm = [kind for kind in votes if kind not in ("sequence", "number", "bool")]
        kinds = sorted(firm or votes.keys() - {"bool"} or votes, key=lambda kind: (-votes[kind], kind))[:3]
        return [each for kind in kinds for each in self._expanded(kind, uses, function, depth)]

    def _uses(self, name: str, function: Node, depth: int) -> Iterator[Node]:
        """Where it is read, here and in the functions of this file that it is passed to."""
        for node in syntax.walk(function.child_by_field_name("body") or function):
            if node.type in syntax.NAMES and syntax.text(node) == name and node.parent:
                yield node
                called = syntax.call(node.parent.parent) if node.parent.parent else None
                callee = self._document.named(syntax.last_name(called[0])) if called and node in called[1] else None
                if called and callee and callee != function and depth < _DEPTH:
                    listed = [syntax.text(pattern(each)) for each in parameter_nodes(callee)]
                    listed = [each for each in listed if each not in ("self", "cls")]
                    for passed_as in listed[called[1].index(node) :][:1]:
                        yield from self._uses(passed_as, callee, depth + 1)

    def _votes(self, use: Node) -> Iterator[str]:
        parent = use.parent
        while parent is not None and syntax.bare(parent) == use and parent.parent:
            parent = parent.parent
        assert parent is not None
        if (field := syntax.member(parent)) and field[0] == use:
            yield from filter(None, [_BY_METHOD.get(field[1], "sequence" if field[1] in ("length", "slice") else "")])
        elif (called := syntax.call(parent)) and called[0] == use:
            yield "function"
        elif parent.parent and (called := syntax.call(parent.parent)) and use in called[1]:
            name = syntax.last_name(called[0])
            if name == "isinstance" and len(called[1]) == 2:
                yield from (_CLASSES[each] for each in sorted(syntax.names(called[1][1])) if each in _CLASSES)
            elif name in ("min", "max"):
                yield "numbers" if len(called[1]) == 1 else "number"
            elif name == "type" and parent.parent.parent:
                yield from (_CLASSES[each] for each in sorted(syntax.names(parent.parent.parent)) if each in _CLASSES)
            yield from _BY_CALLEE.get(name, ())
        elif indexed := syntax.subscript(parent):
            yield "key" if indexed[0] != use else "dict" if _is_own_key(use, indexed[1]) else "sequence"
        elif parent.type == "dictionary_splat":
            yield "dict"
        elif parent.type.startswith("for_") and parent.child_by_field_name("right") == use:
            yield "sequence"
        elif parent.type in ("if_statement", "not_operator", "conditional_expression", "ternary_expression"):
            yield "bool"
        elif parent.type == "slice":
            yield "int"
        elif (given := syntax.assignment(parent)) and given[1] != "=":
            yield from _operand(given[1][:-1], given[2] if given[0] == use else given[0], True)
        for left, sign, right in syntax.links(parent):
            if use in (left, right):
                yield from _operand(sign, right if left == use else left, left == use)

    def _expanded(self, kind: str, uses: list[Node], function: Node, depth: int) -> list[Type]:
        if kind in ("sequence", "list", "set", "numbers", "texts"):
            given = {"numbers": [{"type": "number"}], "texts": [{"type": "str"}]}.get(kind)
            items = given or self.elements(uses, function, depth)
            lists = [{"type": "set" if kind == "set" else "list", "of": item} for item in items or _SCALARS]
            is_text = kind == "sequence" and all(item["type"] == "str" for item in items)
            return [*lists, *[{"type": "str"}] * is_text]
        if kind == "dict":
            return [{"type": "dict", "key": {"type": "str"}, "of": item} for item in _SCALARS]
        return _SCALARS if kind == "key" else [{"type": kind}]

    def elements(self, uses: list[Node], function: Node, depth: int) -> list[Type]:
        for use in uses if depth < _DEPTH else ():
            loop, scope = (
                use.parent,
                next((each for each in syntax.ancestors(use) if each.type in syntax.FUNCTIONS), function),
            )
            variable = loop.child_by_field_name("left") if loop and loop.type.startswith("for_") else None
            if loop and loop.parent and syntax.member(loop) and (called := syntax.call(loop.parent)) and called[1]:
                callback = called[1][0]
                listed = parameter_nodes(callback) if callback.type in syntax.FUNCTIONS else []
                variable = next(iter(listed[syntax.last_name(loop) == "reduce" :]), None)
            if variable is not None and variable.type in ("pattern_list", "tuple_pattern", "array_pattern"):
                places = [
                    self.types(syntax.text(each), scope, depth + 1) or _SCALARS for each in syntax.parts(variable)
                ]
                kind = "list" if variable.type == "array_pattern" else "tuple"
                return [{"type": "fixed", "as": kind, "items": [each[0] for each in places]}]
            if (
                variable is not None
                and variable != use
                and (found := self.types(syntax.text(variable), scope, depth + 1))
            ):
                return found
        return []

    def elements_of(self, name: str, function: Node) -> list[Type]:
        return self.elements(list(self._uses(name, function, 0)), function, 0)

    def _record(self, uses: list[Node], attributes: set[str], function: Node, depth: int) -> Type | None:
        reads: dict[str, list[Node]] = {}
        for use in uses:
            indexed, field = (syntax.subscript(use.parent), syntax.member(use.parent)) if use.parent else (None, None)
            key: Any = literal(indexed[1]) if indexed and indexed[0] == use else None
            key = field[1] if field and field[1] in attributes else key
            if isinstance(key, str) and use.parent:
                reads.setdefault(key, []).append(use.parent)
        fields = {}
        for key, nodes in reads.items():
            votes = Counter(kind for node in nodes for kind in self._votes(node))
            kinds = self._expanded(votes.most_common(1)[0][0], nodes, function, depth + 1) if votes else _SCALARS
            fields[key] = {"type": "union", "of": kinds}
        return {"type": "record", "fields": fields} if fields else None


_SCALARS: list[Type] = [{"type": "number"}, {"type": "str"}]


def _is_own_key(holder: Node, key: Node) -> bool:
    """As in `for key in holder: holder[key]`."""
    name, loop = re.escape(syntax.text(holder)), rf"\b{re.escape(syntax.text(key))} in (\w+\()?"
    function = next((each for each in syntax.ancestors(holder) if each.type in syntax.FUNCTIONS), None)
    return bool(re.search(rf"{loop}{name}\b(?![.\[])", syntax.text(function).replace(" in range(", "")))


def _operand(sign: str, other: Node, is_left: bool) -> Iterator[str]:
    value = literal(other)
    if sign in ("in", "not in"):
        members = list(value) if is_left and isinstance(value, list | tuple | set | dict) else []
        value = members[0] if members else value
        if not is_left:
            yield "sequence"
    if sign in ("&", "|", "^", "<<", ">>", ">>>"):
        yield "int"
    elif isinstance(value, str | bytes) and sign not in ("%", "*", "and", "or"):
        yield type(value).__name__
    elif (
        sign in ("-", "/", "//", "**", "*")
        or (sign == "%" and not isinstance(value, str))
        or type(value) in (int, float)
        or (value is NOT_LITERAL and sign in ("<", "<=", ">", ">=", "+"))
    ):
        yield "number"
