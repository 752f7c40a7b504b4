"""Calls of a function that its documentation, its tests and the rest of its project already make."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tree_sitter import Node

from polygraph.functions.languages.contract import Parameter
from polygraph.functions.source import syntax
from polygraph.functions.source.index import Index
from polygraph.functions.source.literals import NOT_LITERAL, constants, literal, named_constants

PROMPTED = re.compile(r"^[ \t]*>>> ?(.*(?:\n[ \t]*\.\.\. .*)*)", re.M)
_QUOTED = re.compile(r"""(?<!\w)(["'`]+)([^"'`\n]{1,40})\1""")
_MOST_CALLS = 150


def documented_code(doc: str, name: str, grammar: str) -> Node:
    """Its doctests, and the lines that seem to call `name`, as one program."""
    lines = [re.sub(r"\n[ \t]*\.\.\. ", "\n", match) for match in PROMPTED.findall(doc)]
    lines += re.findall(rf"^(?![ \t]*>>>).*?\b({re.escape(name)}\(.*\))", doc, re.M)
    sound = [line for line in lines[:400] if not syntax.parse(line, grammar).root_node.has_error]
    return syntax.parse("\n".join(sound), grammar).root_node


def documented_constants(doc: str, grammar: str) -> Iterator[Any]:
    for node in syntax.walk(documented_code(doc, "\0", grammar)):
        if node.type == "argument_list":
            yield from constants(node)
    yield from (match[1] for match in _QUOTED.findall(doc)[:40])


def documented_calls(doc: str, name: str, grammar: str) -> list[Node]:
    nodes = syntax.walk(documented_code(doc, name, grammar))
    return [node for node in nodes if (called := syntax.call(node)) and syntax.last_name(called[0]) == name]


def project_calls(index: Index, file: str, name: str) -> list[Node]:
    return [node for _, node in index.calls_to(Path(file), name)][:_MOST_CALLS]


def literal_arguments(call: Node, parameters: list[Parameter]) -> list[dict[str, Any]]:
    """The arguments that are literals, or names for them; once for each row of a parametrised test."""
    scopes = [each for each in syntax.ancestors(call) if each.type in syntax.FUNCTIONS or each.parent is None]
    known: dict[str, Any] = {}
    for scope in reversed(scopes):
        known |= named_constants(scope, before=call.start_byte)
    bound = [_bind(call, parameters, known | row) for row in _rows(scopes[0]) or [{}]]
    return [each for each in bound if each]


def _rows(function: Node) -> list[dict[str, Any]]:
    for decorator in (
        syntax.parts(function.parent) if function.parent and function.parent.type == "decorated_definition" else ()
    ):
        called = syntax.call(syntax.parts(decorator)[0]) if decorator.type == "decorator" else None
        if called and syntax.last_name(called[0]) == "parametrize" and len(called[1]) > 1:
            names = literal(called[1][0])
            names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
            rows = [row for each in syntax.parts(called[1][1])[:40] if (row := literal(each)) is not NOT_LITERAL]
            if isinstance(names, list | tuple):
                rows = [[row] if len(names) == 1 else row for row in rows]
                return [dict(zip(names, row, strict=False)) for row in rows if isinstance(row, list | tuple)]
    return []


def _bind(call: Node, parameters: list[Parameter], known: dict[str, Any]) -> dict[str, Any]:
    bound: dict[str, Any] = {}
    waiting = [each for each in parameters if each.kind in ("either", "positional", "rest")]
    for argument in (syntax.call(call) or (call, []))[1]:
        if "splat" in argument.type or argument.type == "spread_element":
            break
        written = argument.child_by_field_name("value") if argument.type == "keyword_argument" else argument
        value = known.get(syntax.text(written), literal(written or argument))
        if argument.type == "keyword_argument":
            name = syntax.text(argument.child_by_field_name("name"))
            bound |= {name: value} if any(each.name == name for each in parameters) else {}
        elif waiting and waiting[0].kind == "rest":
            bound.setdefault(waiting[0].name, []).extend([value] * (value is not NOT_LITERAL))
        elif waiting:
            bound[waiting.pop(0).name] = value
    return {name: value for name, value in bound.items() if value is not NOT_LITERAL}
