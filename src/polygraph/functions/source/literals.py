"""The values of literals, and of arithmetic on them, without running anything."""

import ast
import json
import math
import operator
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tree_sitter import Node

from polygraph.core.values import UNDEFINED, encode
from polygraph.functions.source import syntax

NOT_LITERAL: Any = object()
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv}
_ARITHMETIC |= {"**": operator.pow, "<<": operator.lshift}
_WORDS = {"true": True, "false": False, "none": None, "null": None, "undefined": UNDEFINED}
_NAMED = {"Number.MAX_SAFE_INTEGER": 2**53 - 1, "Number.MIN_SAFE_INTEGER": 1 - 2**53}
_SEQUENCES = {"list": list, "array": list, "tuple": tuple, "set": set}
_ITERATORS = ("map", "filter", "zip", "iter", "reversed", "enumerate", "chain", "cycle", "islice")
_PATTERN_USERS = ("compile", "match", "fullmatch", "search", "sub", "subn", "findall", "finditer", "split")


def literal(node: Node) -> Any:
    """The value, or NOT_LITERAL."""
    try:
        return _value(syntax.bare(node))
    except (ValueError, SyntaxError, TypeError, ArithmeticError, RecursionError, IndexError):
        return NOT_LITERAL


def _value(node: Node) -> Any:
    kind, source = node.type, syntax.text(node)
    if kind in _WORDS or source in _NAMED:
        return _WORDS[kind] if kind in _WORDS else _NAMED[source]
    if kind in syntax.NUMBERS or kind in ("string", "concatenated_string"):
        with suppress(ValueError):
            if source.startswith('"') and not re.search(r"\\u[dD]", source):
                return json.loads(source)
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(f"({source})")
    if kind == "template_string" and "${" not in source and "\\" not in source:
        return source[1:-1]
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](_value(syntax.bare(each)) for each in syntax.parts(node))
    if kind in ("dictionary", "object"):
        pairs = [syntax.parts(pair) for pair in syntax.parts(node)]
        return {
            syntax.text(k) if k.type == "property_identifier" else _value(k): _value(syntax.bare(v)) for k, v in pairs
        }
    if (signed := syntax.unary(node)) and signed[0] in "+-":
        return _value(signed[1]) * (-1 if signed[0] == "-" else 1) + 0
    if len(links := syntax.links(node)) == 1 and links[0][1] in _ARITHMETIC:
        left, sign, right = _value(links[0][0]), links[0][1], _value(links[0][2])
        small = sign not in ("**", "<<") or (abs(right) <= 128 and abs(left) < 2**64)
        if small and isinstance(left, int | float) and isinstance(right, int | float):
            return _ARITHMETIC[sign](left, right)
    raise ValueError


def constants(node: Node) -> Iterator[Any]:
    """The numbers, short texts and patterns written in some code, encoded. The wording of errors is left out."""
    if node.type in syntax.RAISES or node.type in ("import_statement", "import_from_statement", "comment", "type"):
        return
    if node.type == "regex":
        yield {"$": "pattern", "text": syntax.text(node.child_by_field_name("pattern"))}
    elif (called := syntax.call(node)) and called[1] and isinstance(first := literal(called[1][0]), str):
        name = syntax.text(called[0])
        if name == "RegExp" or (name.startswith("re.") and name[3:] in _PATTERN_USERS):
            yield {"$": "pattern", "text": first}
            return
    elif node.type == "pair" and (key := node.child_by_field_name("key")) and key.type == "property_identifier":
        yield syntax.text(key)
    value = literal(node) if node.type not in _SEQUENCES and node.end_byte - node.start_byte < 90 else NOT_LITERAL
    if type(value) in (int, float, str, bytes):
        if not (node.parent and node.parent.type == "expression_statement"):
            yield encode(value)
    elif node.type != "string":
        for child in node.named_children:
            yield from constants(child)


def named_constants(node: Node, before: float = math.inf) -> dict[str, Any]:
    """The literals that a file, or a function, gives names to before a byte."""
    return {name: value for start, name, value in _assigned_literals(node) if start < before}


@lru_cache(maxsize=512)
def _assigned_literals(node: Node) -> list[tuple[int, str, Any]]:
    found = []
    for each in syntax.walk(node, into_functions=False):
        if (given := syntax.assignment(each)) and given[1] == "=" and (value := literal(given[2])) is not NOT_LITERAL:
            found.append((each.start_byte, syntax.text(given[0]), value))
    return found


def is_iterator(node: Node) -> bool:
    """Whether an expression plainly gives something that can be gone through only once."""
    called = syntax.call(node)
    return node.type == "generator_expression" or (called is not None and syntax.last_name(called[0]) in _ITERATORS)
