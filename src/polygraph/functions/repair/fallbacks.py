"""Patches that keep a value within what an operation can take: a default, or a clamp."""

from collections.abc import Iterator

from tree_sitter import Node

from polygraph.functions.repair.situation import Candidate, Edit, RepairStrategy, Situation, Style, operand, swap
from polygraph.functions.source import syntax
from polygraph.functions.source.literals import NOT_LITERAL, literal


def _defaults(node: Node, style: Style) -> Iterator[tuple[Node, str]]:
    written, zeros = syntax.text(node), ("0", style.quoted(""), "[]")
    indexed, called, field = syntax.subscript(node), syntax.call(node), syntax.member(node)
    given = syntax.assignment(node)
    if given and given[1] == "+=" and (slot := syntax.subscript(given[0])):
        holder, key, step = operand(slot[0]), syntax.text(slot[1]), operand(given[2])
        old = f"{holder}.get({key}, 0)" if style.is_python else f"({holder}[{key}] ?? 0)"
        yield node, f"{holder}[{key}] = {old} + {step}"
    if indexed and style.is_python and indexed[1].type != "slice":
        yield from ((node, f"{operand(indexed[0])}.get({syntax.text(indexed[1])}, {zero})") for zero in zeros)
        yield node, f"{operand(indexed[0])}.setdefault({syntax.text(indexed[1])}, [])"
        if literal(indexed[1]) == 0:
            yield node, f"{operand(indexed[0])}[:1]"
    elif not style.is_python and (indexed or field or (called and syntax.last_name(called[0]) in ("get", "match"))):
        is_callee = node.parent is not None and node.parent.child_by_field_name("function") == node
        yield from ((node, f"({written} ?? {zero})") for zero in zeros if not is_callee)
    if called:
        name, arguments = syntax.last_name(called[0]), called[1]
        inner = ", ".join(
            f"({syntax.text(a)[1:-1]})" if a.type == "generator_expression" else syntax.text(a) for a in arguments
        )
        if style.is_python and name in ("min", "max") and sum(a.type != "keyword_argument" for a in arguments) == 1:
            yield from ((node, f"{name}({inner}, default={zero})") for zero in ("0", "None"))
        elif ((name == "reduce" and not style.is_python) or (name == "get" and style.is_python)) and len(
            arguments
        ) == 1:
            yield from ((node, f"{syntax.text(called[0])}({inner}, {zero})") for zero in zeros[:2])
    is_operand = node.parent is not None and (
        syntax.links(node.parent) or syntax.member(node.parent) or node.parent.type.startswith(("for_", "argument"))
    )
    if (
        is_operand
        and (node.type == "identifier" or (field and style.is_python))
        and written not in ("self", "math", "Math")
    ):
        yield from ((node, f"({written} {'or' if style.is_python else '??'} {zero})") for zero in zeros)


def _clamps(node: Node, style: Style) -> Iterator[tuple[Node, str]]:
    math = style.math
    if (indexed := syntax.subscript(node)) and literal(indexed[1]) is NOT_LITERAL and indexed[1].type != "slice":
        index, size = syntax.text(indexed[1]), style.length(operand(indexed[0]))
        yield indexed[1], f"{math}min({index}, {size} - 1)"
        yield indexed[1], f"{math}max({index}, 0)"
        yield indexed[1], f"{operand(indexed[1])} % {size}"
    if called := syntax.call(node):
        name = syntax.last_name(called[0])
        for each in called[1]:
            inner = syntax.text(each)
            if name in ("sqrt", "repeat", "Array"):
                yield each, f"{math}max(0, {inner})"
            elif name in ("acos", "asin"):
                yield each, f"{math}max(-1, {math}min(1, {inner}))"


def _day_clamps(node: Node, style: Style) -> Iterator[tuple[Edit, ...]]:
    """A date that is moved to another month or year keeps its day only if that month has it."""
    callee, arguments = syntax.call(node) or (node, [])
    named = {syntax.text(a.child_by_field_name("name")): syntax.text(a.child_by_field_name("value")) for a in arguments}
    if (
        (field := syntax.member(callee))
        and field[1] == "replace"
        and named.keys() & {"year", "month"}
        and "day" not in named
    ):
        owner = operand(field[0])
        year, month = (named.get(name, f"{owner}.{name}") for name in ("year", "month"))
        day = f"day=min({owner}.day, calendar.monthrange({year}, {month})[1])"
        yield *swap(arguments[-1], f"{syntax.text(arguments[-1])}, {day}"), *style.importing("calendar")


def _fallbacks(situation: Situation) -> Iterator[Candidate]:
    kind = situation.failure.kind
    for piece, node in situation.nodes() if kind in ("crash", "nan") else ():
        style = situation.style(piece.document)
        is_near = piece.is_fault or kind == "nan"
        yield from (
            Candidate(piece.document, swap(n, new), "a clamp", cost=2.9 if is_near else 4)
            for n, new in _clamps(node, style)
        )
        if is_near or not style.is_python or syntax.call(node):
            yield from (
                Candidate(piece.document, swap(n, new), "a default", cost=3.4 + len(new) / 1000)
                for n, new in _defaults(node, style)
            )
        yield from (Candidate(piece.document, edits, "a clamp", cost=2.9) for edits in _day_clamps(node, style))
    for piece, node in situation.nodes() if kind == "timeout" else ():
        if (given := syntax.assignment(node)) and given[1] in ("+=", "-=") and syntax.links(given[2]):
            step = f"{situation.style(piece.document).math}max(1, {syntax.text(given[2])})"
            yield Candidate(piece.document, swap(given[2], step), "a clamp", cost=3.7)
    if kind == "postcondition":
        yield from _result_clamps(situation)


def _result_clamps(situation: Situation) -> Iterator[Candidate]:
    """Hold the result to a bound that the postcondition states. It comes late: the cause is usually elsewhere."""
    spec, style = situation.spec, situation.style(situation.spec.document)
    condition = syntax.expression(spec.conditions.post[situation.failure.condition or 0], spec.grammar)
    bounds = []
    for left, sign, right in (
        link for node in (syntax.walk(condition) if condition else ()) for link in syntax.links(node)
    ):
        sides = syntax.text(left), syntax.text(right)
        if sign in ("<=", ">=") and "result" in sides:
            limit = sides[sides[0] == "result"]
            bounds.append(
                (
                    "min" if (sides[0] == "result") == (sign == "<=") else "max",
                    limit if style.is_python else limit.replace("self.", "this."),
                )
            )
    for piece in situation.pieces[:1]:
        for result in syntax.parts(piece.node)[:1] if piece.node.type == "return_statement" else ():
            whole = syntax.text(result)
            for function, limit in bounds:
                yield Candidate(
                    piece.document,
                    swap(result, f"{style.math}{function}({limit}, {syntax.text(result)})"),
                    "a clamp",
                    cost=6,
                )
                whole = f"{style.math}{function}({limit}, {whole})"
            yield from [Candidate(piece.document, swap(result, whole), "a clamp", cost=6.1)] * (len(bounds) > 1)


fallbacks = RepairStrategy(_fallbacks)
