"""Edits to the cause: a comparison, an off-by-one, an operator, an argument, or rounding."""

from collections.abc import Iterator

from tree_sitter import Node

from polygraph.functions.repair.situation import (
    Candidate,
    Edit,
    RepairStrategy,
    Situation,
    Style,
    function_of,
    operand,
    parameters_of,
    swap,
)
from polygraph.functions.source import syntax
from polygraph.functions.source.literals import NOT_LITERAL, literal

#: The edits, what kind they are, and their cost.
Change = tuple[tuple[Edit, ...], str, float]
_BOUNDARIES = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_COMPARISONS = {"<": (">",), ">": ("<",), "<=": (">=",), ">=": ("<=",), "==": ("<=", ">="), "!=": ("<", ">")}
_OPERATORS = {"+": "-", "-": "+", "*": "/", "/": "//", "//": "/", "and": "or", "or": "and", "&&": "||", "||": "&&"}
_OPERATORS |= {"+=": "-=", "-=": "+=", "<<": ">>", "&": "|", "|": "&"}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any", "some": "every", "every": "some"}
_OPPOSITES |= {"isdigit": "isdecimal", "isnumeric": "isdecimal", "bisect_left": "bisect_right"}
_OPPOSITES |= {"bisect_right": "bisect_left", "lower": "casefold", "split": "rsplit"}
_ROUNDINGS = ("floor", "ceil", "round", "trunc")


def _operators(node: Node, style: Style) -> Iterator[Change]:
    signs = syntax.operators(node) or (node.children_by_field_name("operator") if syntax.assignment(node) else [])
    for sign in signs:
        old = syntax.text(sign)
        if old in _BOUNDARIES:
            yield swap(sign, _BOUNDARIES[old]), "a comparison", 1
        yield from ((swap(sign, new), "a comparison", 2.2) for new in _COMPARISONS.get(old[:2], ()))
        is_unit = old == "/" and literal(syntax.parts(node)[-1]) is not NOT_LITERAL
        if old in _OPERATORS and not is_unit and (style.is_python or _OPERATORS[old] != "//"):
            yield swap(sign, _OPERATORS[old]), "an operator", 2.4
        if not style.is_python and old in ("||", ">>", ">>="):
            yield swap(sign, "??" if old == "||" else ">" + old), "an operator", 1.4
    for left, sign_text, right in syntax.links(node)[: len(signs) == 1]:
        a, b = operand(left), operand(right)
        if sign_text in ("-", "/", "//", "%"):
            yield swap(node, f"{b} {sign_text} {a}"), "an argument", 2.6
        if sign_text in ("+", "-") and literal(right) == 1:
            yield swap(node, syntax.text(left)), "an off-by-one", 1.2
        if sign_text == "//":
            yield swap(node, f"({a} + {b} - 1) // {b}"), "rounding", 1.6
            yield swap(left, f"({syntax.text(left)} - 1)"), "an off-by-one", 1.7
        if sign_text == "%":
            yield swap(node, f"({syntax.text(node)} {style.either} {b})"), "an off-by-one", 1.8
            yield from [(swap(node, f"(({syntax.text(node)}) + {b}) % {b}"), "an operator", 1.8)] * (
                not style.is_python
            )
        if sign_text == "-":
            yield swap(node, f"{style.math}abs({syntax.text(node)})"), "an operator", 3.5
        if sign_text in ("|", "<<") and not style.is_python:
            yield swap(node, f"(({syntax.text(node)}) >>> 0)"), "an operator", 1.9
        if sign_text == "or" and style.is_python and left.type == "identifier":
            yield swap(node, f"({b} if {a} is None else {a})"), "a comparison", 1.6


def _calls(node: Node, callee: Node, arguments: list[Node], style: Style) -> Iterator[Change]:
    name = syntax.last_name(callee)
    label = callee if callee.type == "identifier" else syntax.parts(callee)[-1] if syntax.member(callee) else None
    inner = ", ".join(map(syntax.text, arguments))
    if label is not None and name in _OPPOSITES:
        yield swap(label, _OPPOSITES[name]), "an operator", 1.3
    if name in (*_ROUNDINGS, "int") and len(arguments) == 1:
        for other in (each for each in _ROUNDINGS[:3] if each != name):
            if not style.is_python or other == "round":
                yield swap(callee, style.math + other), "rounding", 1.6
            else:
                yield (*swap(callee, f"math.{other}"), *style.importing("math")), "rounding", 1.7
    if name == "split" and len(arguments) == 1 and style.is_python:
        yield swap(arguments[0], f"{inner}, 1"), "an argument", 1.5
    if name == "split" and inner[1:-1] == " " and style.is_python:
        yield swap(arguments[0], ""), "an argument", 1.5
    if name in ("sort", "toSorted") and not arguments and not style.is_python:
        yield swap(node, f"{syntax.text(callee)}((a, b) => a - b)"), "an argument", 1.2
    if name == "decode" and len(arguments) < 2 and "errors" not in inner and style.is_python:
        lenient = ", ".join(filter(None, (inner, f"errors={style.quoted('ignore')}")))
        yield swap(node, f"{syntax.text(callee)}({lenient})"), "an argument", 2.5
    if name == "replace" and not style.is_python and label is not None:
        yield swap(label, "replaceAll"), "an operator", 1.5
    if len(arguments) == 2 and name not in _OPPOSITES and all(each.type != "keyword_argument" for each in arguments):
        yield (
            (*swap(arguments[0], syntax.text(arguments[1])), *swap(arguments[1], syntax.text(arguments[0]))),
            "an argument",
            2.6,
        )


def _off_by_one(node: Node) -> Iterator[Change]:
    value, parent = literal(node), node.parent
    if node.type in syntax.NUMBERS:
        # A larger number is a fact, such as 60, unless it is a limit.
        is_limit = parent is not None and any(sign in syntax.COMPARISONS for _, sign, _ in syntax.links(parent))
        for step in (1, -1) if type(value) is int and (value <= 2 or is_limit) else ():
            yield from [(swap(node, str(value + step)), "an off-by-one", 2)] * (value + step >= 0)
        return
    if parent is None or not (
        node.type == "identifier" or syntax.call(node) or syntax.member(node) or syntax.links(node)
    ):
        return
    indexed, called = syntax.subscript(parent), syntax.call(parent.parent) if parent.parent else None
    given = syntax.assignment(parent)
    is_bound = (
        called is not None
        and node in called[1]
        and syntax.last_name(called[0]) in ("range", "slice", "randint", "substring")
    )
    is_size = syntax.text(node).startswith("len(") or syntax.text(node).endswith(".length")
    is_value = (given is not None and given[2] == node) or parent.type == "return_statement"
    if (indexed and indexed[1] == node) or parent.type == "slice" or is_bound or is_size or is_value:
        for sign in "-+":
            shifted = f"{syntax.text(node)} {sign} 1"
            yield (
                swap(
                    node,
                    f"({shifted})"
                    if syntax.links(parent) and syntax.links(parent)[0][1] not in syntax.COMPARISONS
                    else shifted,
                ),
                "an off-by-one",
                2.3 if is_value else 1.7,
            )


def _arguments(node: Node) -> Iterator[Change]:
    """Another variable in its place."""
    function, parent = function_of(node), node.parent
    if node.type != "identifier" or function is None or parent is None:
        return
    assigned = [
        syntax.text(given[0])
        for each in syntax.walk(function)
        if (given := syntax.assignment(each)) and each.end_byte < node.start_byte
    ]
    variables = [name for name in dict.fromkeys((*parameters_of(function), *assigned)) if name.isidentifier()]
    is_target = parent.child_by_field_name("left") == node and not syntax.links(parent)
    if (
        syntax.text(node) in variables
        and not is_target
        and node not in map(parent.child_by_field_name, ("name", "attribute"))
    ):
        yield from ((swap(node, other), "an argument", 2.8) for other in variables[:10] if other != syntax.text(node))


def _causes(situation: Situation) -> Iterator[Candidate]:
    for piece, node in situation.nodes() if situation.failure.kind != "determinism" else ():
        style, called = situation.style(piece.document), syntax.call(node)
        changes = [
            *_operators(node, style),
            *_off_by_one(node),
            *_arguments(node),
            *(_calls(node, *called, style) if called else ()),
        ]
        if (
            style.is_python
            and node.type == "identifier"
            and node.parent
            and node.parent.type in ("if_statement", "not_operator", "conditional_expression")
        ):
            is_negated = node.parent.type == "not_operator"
            changes.append(
                (
                    swap(
                        node.parent if is_negated else node,
                        f"{syntax.text(node)} is {'' if is_negated else 'not '}None",
                    ),
                    "a comparison",
                    1.5,
                )
            )
        yield from (Candidate(piece.document, edits, description, cost=cost) for edits, description, cost in changes)


causes = RepairStrategy(_causes)
