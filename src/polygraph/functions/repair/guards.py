"""Patches that test for the failing case first: a refusal, an early return, or a conditional result."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from tree_sitter import Node

from polygraph.functions.inputs.numbers import read_number
from polygraph.functions.probe.slicing import Piece
from polygraph.functions.repair.situation import (
    Candidate,
    RepairStrategy,
    Situation,
    Style,
    body_of,
    function_of,
    operand,
    parameters_of,
    swap,
)
from polygraph.functions.source import syntax
from polygraph.functions.source.literals import NOT_LITERAL, literal

_TAKES_FROM_OWNER = ("pop", "popleft", "popitem", "reduce", "shift")


class Hazard(NamedTuple):
    condition: str
    #: What a refusal says.
    complaint: str


def _of_number(text: str, style: Style) -> list[Hazard]:
    return [
        Hazard(f"{text} {style.equals} 0", f"{text} must not be zero"),
        Hazard(f"{text} < 0", f"{text} must not be negative"),
        Hazard(f"{text} <= 0", f"{text} must be positive"),
    ]


def _of_collection(text: str, style: Style) -> Hazard:
    return Hazard(style.empty(text), f"{text} must not be empty")


def _of_divisor(node: Node, style: Style) -> Iterator[Hazard]:
    called, field = syntax.call(node), syntax.member(node)
    if called and syntax.text(called[0]) == "len" and called[1]:
        yield _of_collection(operand(called[1][0]), style)
    elif field and field[1] == "length":
        yield _of_collection(operand(field[0]), style)
    else:
        yield Hazard(f"{syntax.text(node)} {style.equals} 0", f"{syntax.text(node)} must not be zero")


def _is_arithmetic(node: Node) -> bool:
    return any(sign in ("+", "-", "*", "/", "//", "%") for _, sign, _ in syntax.links(node))


def _of_lookup(holder: str, key: Node, style: Style) -> Iterator[Hazard]:
    name, value, size = operand(key), literal(key), style.length(holder)
    yield Hazard(style.absent(holder), f"{holder} is missing")
    if type(value) is int:
        needed = value + 1 if value >= 0 else -value
        yield (
            _of_collection(holder, style)
            if needed == 1
            else Hazard(f"{size} < {needed}", f"{holder} needs at least {needed} items")
        )
    elif key.type != "slice":
        yield _of_collection(holder, style)
        yield Hazard(
            f"{syntax.text(key) if _is_arithmetic(key) else name} >= {size}", f"{syntax.text(key)} is out of range"
        )
        if style.is_python:
            yield Hazard(f"not -{size} <= {name} < {size}", f"{name} is out of range")
            yield Hazard(f"{name} not in {holder}", f"{name} is not in {holder}")


def _of_call(callee: Node, arguments: list[Node], style: Style) -> Iterator[Hazard]:
    name, field = syntax.last_name(callee), syntax.member(callee)
    given = [each for each in arguments if literal(each) is NOT_LITERAL and each.type not in syntax.FUNCTIONS]
    texts = [
        operand(each)
        for each in given
        if each.type not in ("keyword_argument", "generator_expression", "spread_element")
    ]
    if field and name in _TAKES_FROM_OWNER:
        yield _of_collection(operand(field[0]), style)
    if field and name in ("index", "remove") and texts:
        yield Hazard(f"{texts[0]} not in {operand(field[0])}", f"{texts[0]} is not in {operand(field[0])}")
    for each in given:
        if each.type in ("generator_expression", "spread_element"):
            source = syntax.parts(each)[-1]
            yield _of_collection(operand(source.child_by_field_name("right") or source), style)
    for text in texts[:3]:
        if name == "int":
            yield Hazard(f"not {text}.isdecimal()", f"{text} must be a whole number")
            yield Hazard(
                f"not {text}.strip().lstrip({style.quoted('+-')}).isdecimal()", f"{text} must be a whole number"
            )
        if name in ("acos", "asin"):
            yield Hazard(f"{style.math}abs({text}) > 1", f"{text} must lie between -1 and 1")
        yield _of_collection(text, style)
        yield Hazard(style.absent(text), f"{text} is missing")
        yield from _of_number(text, style)


def _of_operation(node: Node, style: Style) -> Iterator[Hazard]:
    """When the operands of one operation make it fail."""
    given = syntax.assignment(node)
    for left, sign, right in [*syntax.links(node), *([(given[0], given[1][:-1], given[2])] if given else [])]:
        if sign in ("/", "//", "%") and literal(right) is NOT_LITERAL:
            yield from _of_divisor(syntax.bare(right), style)
        elif sign == "**":
            yield from _of_number(operand(left), style)
        if sign in ("+", "-", "*", "/", "<", ">", "<=", ">="):
            yield from (
                Hazard(style.absent(syntax.text(s)), f"{syntax.text(s)} is missing")
                for s in (left, right)
                if s.type in syntax.NAMES or syntax.member(s) or syntax.subscript(s)
            )
    if given and given[0].type in ("pattern_list", "tuple_pattern"):
        count, value = len(syntax.parts(given[0])), syntax.text(given[2])
        yield Hazard(f"len({value}) != {count}", f"expected {count} parts")
    if indexed := syntax.subscript(node):
        yield from _of_lookup(operand(indexed[0]), indexed[1], style)
    elif (field := syntax.member(node)) and syntax.text(field[0]) not in ("self", "this", "math", "Math"):
        if not style.is_python and (indexed := syntax.subscript(field[0])):  # there, a bad index fails one step later
            yield from list(_of_lookup(operand(indexed[0]), indexed[1], style))[1:]
        yield Hazard(style.absent(operand(field[0])), f"{operand(field[0])} is missing")
    elif called := syntax.call(node):
        yield from _of_call(*called, style)


def _of_parameters(situation: Situation, function: Node, style: Style) -> Iterator[Hazard]:
    """What is unusual about the witness's arguments: zero, negative, empty, missing, or at odds with each other."""
    values = {name: situation.arguments[name] for name in parameters_of(function) if name in situation.arguments}
    numbers = {
        name: number
        for name, value in values.items()
        if (number := read_number(value)) is not None and number == number
    }
    sizes = {}
    for name, value in values.items():
        items = value.get("items", value.get("hex")) if isinstance(value, dict) else value
        if name in numbers:
            zero, negative, either = _of_number(name, style)
            yield from [zero, either] if numbers[name] == 0 else [negative, either] if numbers[name] < 0 else []
            yield from [Hazard(f"{name} <= 1", f"{name} must be above 1")] * (numbers[name] == 1)
        elif value is None or value == {"$": "undefined"}:
            yield Hazard(style.absent(name), f"{name} is missing")
        elif isinstance(items, list | str):
            sizes[name] = len(items)
            yield from [_of_collection(name, style)] * (not items)
            yield from [Hazard(f"{style.length(name)} < 2", f"{name} needs at least 2 items")] * (len(items) < 2)
            if isinstance(value, str) and not value.strip():
                yield Hazard(
                    f"not {name}.strip()" if style.is_python else f"!{name}.trim()", f"{name} must not be blank"
                )
    sides = numbers | {style.length(name): size for name, size in sizes.items()}
    for a, b in combinations(sides, 2):
        a, b = (a, b) if sides[a] >= sides[b] else (b, a)
        if sides[a] == sides[b]:
            yield Hazard(f"{a} {style.equals} {b}", f"{a} and {b} must differ")
            yield Hazard(f"{b} >= {a}", f"{b} must be less than {a}")
        else:
            yield Hazard(f"{a} > {b}", f"{a} must not exceed {b}")
            yield Hazard(f"{a} {style.differs} {b}", f"{a} must equal {b}")
        yield Hazard(f"{a} >= {b}", f"{a} must be less than {b}")


def _of_loop(piece: Piece, style: Style) -> Iterator[Hazard]:
    """A loop never ends if its step is zero, or leads away."""
    for node in syntax.walk(piece.node, into_functions=False):
        if (given := syntax.assignment(node)) and given[1] != "=" and literal(given[2]) is NOT_LITERAL:
            yield from _of_number(syntax.text(given[2]), style)
    for name in sorted({name for node in piece.header for name in syntax.names(node)}):
        yield from _of_number(name, style)


def _guarded(situation: Situation, piece: Piece, hazard: Hazard, cost: float) -> Iterator[Candidate]:
    document, statement = piece.document, piece.node
    style, function = situation.style(document), function_of(statement)
    family = f"{document.path}:{statement.start_byte}:{hazard.condition}"
    error = "raise ValueError" if style.is_python else "throw new RangeError"
    neutral = situation.neutral_results(function)
    # Where nothing, or no, is among the function's answers, that is better than a new exception.
    is_natural = bool(neutral) and neutral[0] in ("None", "null", "undefined", "False", "false", "[]", "{}", '""', "''")
    actions = [
        (
            f"{error}({style.quoted(hazard.complaint)})",
            "a refusal",
            cost + (situation.failure.kind == "postcondition") * 3,
        )
    ]
    actions += [
        (f"return {value}", "an early return", cost + (-0.2 if is_natural else 0.3) + at / 10)
        for at, value in enumerate(neutral)
    ]
    for action, description, price in actions:
        if edit := style.before(statement, hazard.condition, action):
            yield Candidate(
                document,
                (edit,),
                description,
                cost=price,
                family=family * (description == "a refusal" or situation.failure.kind != "postcondition"),
            )
    is_result = statement.type == "return_statement" or (function and function.child_by_field_name("body") == statement)
    result = next(iter(syntax.parts(statement)), None) if statement.type == "return_statement" else statement
    for value in neutral[:1] if is_result and result is not None else ():
        assert result is not None
        old = syntax.text(result)
        new = (
            f"{value} if {hazard.condition} else {old}" if style.is_python else f"{hazard.condition} ? {value} : {old}"
        )
        yield Candidate(document, swap(result, new), "a conditional result", cost=cost + 1.5, family=family)


def _guards(situation: Situation) -> Iterator[Candidate]:
    failure, spec = situation.failure, situation.spec
    if failure.kind == "determinism":
        return
    for piece, node in situation.nodes():
        if function_of(piece.node) and (
            piece.is_fault
            or failure.kind != "crash"
            or node.parent == piece.node
            or syntax.call(node)
            or syntax.subscript(node)
        ):
            for at, hazard in enumerate(_of_operation(node, situation.style(piece.document))):
                yield from _guarded(
                    situation,
                    piece,
                    hazard,
                    (3 if piece.is_fault or failure.kind == "nan" else 4.5) + at / 100 + len(hazard.condition) / 1000,
                )
    for piece in situation.pieces[: failure.kind == "nan"]:  # a running minimum that nothing replaced
        style = situation.style(piece.document)
        for name in (syntax.text(each) for each in syntax.parts(piece.node) if each.type == "identifier"):
            written = (
                syntax.text(given[2])
                for _, node in situation.nodes()
                if (given := syntax.assignment(node)) and syntax.text(given[0]) == name
            )
            for start in (text for text in written if "inf" in text.lower() and len(text) < 30):
                yield from _guarded(
                    situation, piece, Hazard(f"{name} {style.equals} {start}", f"no {name} was found"), 3.3
                )
    for piece in situation.pieces[: failure.kind == "timeout"]:
        for hazard in _of_loop(piece, situation.style(piece.document)):
            yield from _guarded(situation, piece, hazard, 3.2)
    if spec.node and (body := body_of(spec.node)):
        first = next((each for each in body if not _is_check(each)), body[0])
        for hazard in _of_parameters(situation, spec.node, situation.style(spec.document)):
            yield from _guarded(
                situation, Piece(spec.document, first), hazard, 3.1 if failure.kind == "timeout" else 3.6
            )


def _is_check(statement: Node) -> bool:
    inner = syntax.statements(statement.child_by_field_name("consequence"))
    return statement.type == "assert_statement" or (len(inner) == 1 and inner[0].type in syntax.RAISES)


guards = RepairStrategy(_guards)
