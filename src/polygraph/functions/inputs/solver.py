"""With the `solver` extra: inputs that Z3 finds for each path through the function's own branches.

The translation is loose, and anything that it cannot say becomes a free choice. That is safe, since a solution is only
a proposal: it is run like any other input.
"""

import operator
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice
from typing import Any

from tree_sitter import Node

from polygraph.functions.inputs.ground import Ground
from polygraph.functions.inputs.numbers import Number
from polygraph.functions.inputs.shape import Part, parts_of, replaced
from polygraph.functions.inputs.sources import InputSource, Proposals
from polygraph.functions.languages.contract import Arguments
from polygraph.functions.source import syntax
from polygraph.functions.source.literals import NOT_LITERAL, literal, named_constants

_STALE_CALLS, _MOST_PATHS = 3000, 40
#: Z3's own count of work, which is the same on every machine; about a tenth of a second.
_EFFORT = 600_000
_WIDTH = 64
_OPERATORS: dict[str, Any] = {"+": operator.add, "-": operator.sub, "*": operator.mul, "%": operator.mod}
_OPERATORS |= {"/": operator.truediv, "//": operator.truediv, "&": operator.and_, "|": operator.or_, "^": operator.xor}
_OPERATORS |= {
    "<<": operator.lshift,
    ">>": operator.rshift,
    ">>>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
}
_OPERATORS |= {">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
_BITWISE = ("&", "|", "^", "<<", ">>", ">>>", "&=", "|=", "^=", "<<=", ">>=")
Variables = dict[str, Any]


class _Opaque(Exception):
    pass


class _Paths:
    """Whole numbers are Z3's integers, or 64-bit vectors in a function that works on bits."""

    def __init__(self, function: Node, grammar: str) -> None:
        import z3

        self.z3, self.context, self._grammar = z3, z3.Context(), grammar
        self._bits = any(
            syntax.text(node.child_by_field_name("operator")) in _BITWISE for node in syntax.walk(function)
        )
        named = named_constants([function, *syntax.ancestors(function)][-1])
        self.constants: Variables = {name: self.number(value) for name, value in named.items() if type(value) is int}

    def number(self, value: int) -> Any:
        return self.z3.BitVecVal(value, _WIDTH, self.context) if self._bits else self.z3.IntVal(value, self.context)

    def variable(self, name: str) -> Any:
        return self.z3.BitVec(name, _WIDTH, self.context) if self._bits else self.z3.Int(name, self.context)

    def value(self, node: Node, known: Variables) -> Any:
        node = syntax.bare(node)
        if syntax.text(node) in known:
            return known[syntax.text(node)]
        if (constant := literal(node)) is not NOT_LITERAL and isinstance(constant, int | float) and constant % 1 == 0:
            return self.number(int(constant))
        if (signed := syntax.unary(node)) and signed[0] in "-~":
            return -self.value(signed[1], known) - (signed[0] == "~")
        if chosen := syntax.choice(node):
            return self.z3.If(self.truth(chosen[0], known), *(self.value(each, known) for each in chosen[1:]))
        if called := syntax.call(node):
            return self._call(syntax.last_name(called[0]), [self.value(each, known) for each in called[1]])
        if len(links := syntax.links(node)) == 1:
            left, sign, right = links[0]
            if sign == "**" and literal(right) in (2, 3):
                base = self.value(left, known)
                return base * base if literal(right) == 2 else base * base * base
            return self._apply(sign, self.value(left, known), self.value(right, known))
        raise _Opaque

    def _apply(self, sign: str, left: Any, right: Any) -> Any:
        if sign not in _OPERATORS:
            raise _Opaque
        try:
            return _OPERATORS[sign](left, right)
        except (TypeError, self.z3.Z3Exception):
            raise _Opaque from None

    def _call(self, name: str, values: list[Any]) -> Any:
        if name in ("int", "floor", "trunc", "round") and len(values) == 1:
            return values[0]
        if name == "abs" and len(values) == 1:
            return self.z3.If(self._apply("<", values[0], 0), self._apply("*", values[0], -1), values[0])
        if name in ("min", "max") and len(values) == 2:
            return self.z3.If(self._apply("<" if name == "min" else ">", *values), *values)
        raise _Opaque

    def truth(self, node: Node, known: Variables) -> Any:
        z3, node = self.z3, syntax.bare(node)
        links = syntax.links(node)
        if (signed := syntax.unary(node)) and signed[0] == "not":
            return z3.Not(self.truth(signed[1], known))
        if links and links[0][1] in ("and", "or"):
            return (z3.And if links[0][1] == "and" else z3.Or)(*(self.truth(side, known) for side in links[0][::2]))
        with suppress(_Opaque):
            if len(links) > 1:
                return z3.And(*(self._apply(s, self.value(a, known), self.value(b, known)) for a, s, b in links))
            value = self.value(node, known)
            return value if z3.is_bool(value) else value != 0
        return z3.FreshBool(ctx=self.context)

    def goals(self, body: list[Node], known: Variables, taken: list[Any]) -> Iterator[list[Any]]:
        """The conditions under which each branch is reached, and each divisor is zero."""
        for at, statement in enumerate(body):
            if statement.type in ("if_statement", "elif_clause"):
                yield from self._branch(
                    statement, statement.children_by_field_name("alternative"), body[at + 1 :], known, taken
                )
                return
            for node in syntax.walk(statement, into_functions=False):
                for _, sign, divisor in syntax.links(node):
                    if sign in ("/", "//", "%") and divisor.type not in syntax.NUMBERS:
                        with suppress(_Opaque):
                            yield [*taken, self._apply("==", self.value(divisor, known), 0)]
                if chosen := syntax.choice(node):
                    yield [*taken, self.truth(chosen[0], known)]
            if statement.type == "return_statement" or statement.type in syntax.RAISES:
                return
            known = self._after(statement, known)

    def _branch(
        self, clause: Node, others: list[Node], rest: list[Node], known: Variables, taken: list[Any]
    ) -> Iterator[list[Any]]:
        condition = clause.child_by_field_name("condition")
        assert condition is not None
        test = self.truth(condition, known)
        yield from ([*taken, test], [*taken, self.z3.Not(test)])
        yield from self.goals(
            syntax.statements(clause.child_by_field_name("consequence")) + rest, known, [*taken, test]
        )
        taken = [*taken, self.z3.Not(test)]
        if others and others[0].type == "elif_clause":
            yield from self._branch(others[0], others[1:], rest, known, taken)
        else:
            yield from self.goals(
                (syntax.statements(syntax.parts(others[0])[-1]) if others else []) + rest, known, taken
            )

    def _after(self, statement: Node, known: Variables) -> Variables:
        known = dict(known)
        for node in syntax.walk(statement, into_functions=False):
            if found := syntax.assignment(node):
                name, sign, value = syntax.text(found[0]), found[1], found[2]
                try:
                    if statement.type in syntax.LOOPS or (sign != "=" and name not in known):
                        raise _Opaque
                    new = self.value(value, known)
                    known[name] = new if sign == "=" else self._apply(sign[:-1], known[name], new)
                except _Opaque:
                    known.pop(name, None)
        return known


def _names(part: Part) -> list[str]:
    """How the function's code would spell a part of its input."""
    steps = [str(step) for step in part.path if step != "args"]
    dotted = ".".join(steps)
    return [dotted, dotted.replace("self.", "this.", 1), steps[0] + "".join(f'["{step}"]' for step in steps[1:])]


def _solutions(ground: Ground, function: Node, start: Arguments) -> Iterator[Arguments]:
    paths = _Paths(function, ground.grammar)
    z3, known, given = paths.z3, dict(paths.constants), []
    unknowns = [
        (part, paths.variable(str(part.path)))
        for part in parts_of(ground.shape, start)
        if isinstance(part.shape, Number)
    ][:12]
    for part, variable in unknowns:
        assert isinstance(part.shape, Number)
        known |= dict.fromkeys(_names(part), variable)
        given += [variable >= int(max(part.shape.low, -(2**40))), variable <= int(min(part.shape.high, 2**40))]
    given += [
        paths.truth(node, known) for text in ground.conditions.pre if (node := syntax.expression(text, ground.grammar))
    ]
    body = syntax.statements(function.child_by_field_name("body"))
    for goal in islice(paths.goals(body, known, []), _MOST_PATHS if unknowns else 0):
        solver = z3.Solver(ctx=paths.context)
        solver.set(rlimit=_EFFORT, timeout=2000)
        if solver.check(*given, *goal) == z3.sat:
            solution = start
            for part, variable in unknowns:
                number = solver.model().eval(variable, model_completion=True)
                value = number.as_signed_long() if z3.is_bv(number) else number.as_long()
                solution = replaced(solution, part.path, part.shape.write(value))  # type: ignore[attr-defined]
            yield solution


def is_installed() -> bool:
    return find_spec("z3") is not None


def _solved(ground: Ground) -> Proposals:
    if ground.node is None or not is_installed():
        return
    while ground.calls - ground.last_news < _STALE_CALLS:
        yield None
    first, last = syntax.line(ground.node), syntax.last_line(ground.node)
    if any(first <= site.line <= last and number not in ground.covered for number, site in ground.sites.items()):
        start = ground.pioneers[-1].arguments if ground.pioneers else ground.shape.draw(ground.dice)
        if any(isinstance(part.shape, Number) for part in parts_of(ground.shape, start)):
            yield from _solutions(ground, ground.node, start)


solved = InputSource(_solved, order=40)
