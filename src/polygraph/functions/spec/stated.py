"""The conditions that a function states for itself: in its documentation, and in leading assertions."""

import re

from tree_sitter import Node

from polygraph.functions.languages.contract import Conditions, Signature
from polygraph.functions.source import syntax

_LINE = re.compile(r"^([ \t]*)(?:(pre|post)(?:\[[\w, ]*\])?:|@(pre|post)\b:?)[ \t]*(.*)$")
_ASSERTERS = ("assert", "assert.ok", "console.assert", "invariant")


def stated_conditions(signature: Signature, node: Node | None) -> Conditions:
    found: dict[str, list[str]] = {"pre": [], "post": []}
    names = {parameter.name for parameter in signature.parameters}
    side, indent = "", 0
    for line in signature.doc.split("\n"):
        # `pre: a prefix` may only describe a parameter of that name.
        if (match := _LINE.match(line)) and (match[2] or match[3]) not in names:
            side, indent = match[2] or match[3], len(match[1])
            found[side] += filter(None, [match[4].strip()])
        elif side and line.strip() and len(line) - len(line.lstrip()) > indent:
            if found[side] and _is_unfinished(found[side][-1], line.strip()):
                found[side][-1] += " " + line.strip()
            else:
                found[side].append(line.strip())
        else:
            side = ""
    post = [re.sub(r"\b__return__\b", "result", text) for text in found["post"]]
    return Conditions(pre=(*found["pre"], *_leading_assertions(node)), post=tuple(post))


def _is_unfinished(text: str, following: str) -> bool:
    is_open = sum(map(text.count, "([{")) > sum(map(text.count, ")]}"))
    return is_open or bool(re.search(r"(\b(and|or)|[&|,=<>+])$", text) or re.match(r"(and|or)\b|[&|]", following))


def _leading_assertions(node: Node | None) -> list[str]:
    found = []
    for statement in syntax.statements(node.child_by_field_name("body")) if node else ():
        inner = next(iter(syntax.parts(statement)), statement)
        called = syntax.call(inner) if statement.type == "expression_statement" else None
        if statement.type == "assert_statement":
            found.append(syntax.text(syntax.bare(inner)))
        elif called and called[1] and syntax.text(called[0]) in _ASSERTERS:
            found.append(syntax.text(called[1][0]))
        elif not (statement.type == "expression_statement" and inner.type == "string"):
            break
    # A private name means nothing outside its class, and a variable from a closure nothing outside its function.
    return [text for text in found if not re.search(r"\.(__|#)\w|\bawait\b|\b(cls|super)\b", text)]
