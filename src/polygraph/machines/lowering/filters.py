"""Finds the conditions of a loop that depend only on the element and on values that can be read beforehand."""

import ast
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

_PURE = (
    ast.Name,
    ast.Constant,
    ast.Attribute,
    ast.Subscript,
    ast.Tuple,
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
)
_PURE_CALLS = ("len", "abs", "isinstance", "type", "bool")
#: The built-ins that are done with a generator when they return.
EAGER = ("any", "all", "sum", "len", "min", "max", "sorted", "list", "set", "tuple", "frozenset", "next")

IsBuiltin = Callable[[ast.AST, tuple[str, ...]], bool]


@dataclass
class Condition:
    """`test` takes the element, then the value of each of `inputs`. It closes over nothing."""

    test: ast.Lambda
    inputs: list[ast.expr]


def names_in(*nodes: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> set[str]:
    found = (n for node in nodes for n in ast.walk(node))
    return {n.id for n in found if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def negated(test: ast.expr) -> ast.expr:
    return ast.copy_location(ast.UnaryOp(ast.Not(), test), test)


def conjuncts(test: ast.expr, holds: bool = True) -> list[ast.expr]:
    """Conditions, in order, that are all true exactly when the truth of `test` is `holds`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return conjuncts(test.operand, not holds)
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And if holds else ast.Or):
        return [part for value in test.values for part in conjuncts(value, holds)]
    return [test if holds else negated(test)]


def loop_conditions(loop: ast.For) -> list[ast.expr]:
    """What must be true of an element for the body of a `for` statement to do anything."""
    first = loop.body[0]
    if not isinstance(first, ast.If) or first.orelse:
        return []
    if len(first.body) == 1 and isinstance(first.body[0], ast.Continue):
        return conjuncts(first.test, holds=False)
    return conjuncts(first.test) if len(loop.body) == 1 else []


def outlives(loop: ast.For | ast.comprehension, definition: ast.AST) -> bool:
    """Whether the loop's variable may be read after its turn, when it could hold an element that a filter leaves out.

    `definition` is the variable's scope: the function, or the comprehension.
    """
    names = names_in(loop.target)

    def is_read(node: ast.AST, own: set[str], is_deferred: bool) -> bool:
        """Within `node`, the `own` names hold the element of a loop's present turn."""
        if isinstance(node, ast.Name):
            return node.id in names - own and not isinstance(node.ctx, ast.Store)
        if isinstance(node, ast.AugAssign) and getattr(node.target, "id", "") in names - own:
            return True
        parts = [(child, own) for child in ast.iter_child_nodes(node)]
        if isinstance(node, ast.For) and (node is loop or not any(each is loop for each in ast.walk(node))):
            parts = [(child, own | names_in(node.target) if child in node.body else own) for child, _ in parts]
        elif isinstance(node, ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp):
            bound = names_in(*(generator.target for generator in node.generators))
            inner = bound if is_deferred and isinstance(node, ast.GeneratorExp) else own | bound
            first, *others = node.generators
            rest = [child for child, _ in parts if not isinstance(child, ast.comprehension)]
            parts = [(first.iter, own), *((child, inner) for child in (*first.ifs, *others, *rest))]
        elif isinstance(node, ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef) and node is not definition:
            parameters = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
            parts = [(child, own if child is node.args else parameters) for child, _ in parts]
        is_eager = isinstance(node, ast.Call) and getattr(node.func, "id", "") in EAGER
        return any(is_read(child, held, not is_eager) for child, held in parts)

    return is_read(definition, set(), True)


def leading_conditions(target: ast.expr, tests: list[ast.expr], is_builtin: IsBuiltin) -> list[Condition]:
    """As many of `tests`, from the first, as are free of side effects."""
    own = names_in(target)
    if any(not isinstance(node, ast.Name | ast.Tuple | ast.expr_context) for node in ast.walk(target)):
        return []
    found = []
    for test in tests:
        if not _is_pure(test, is_builtin):
            break
        hoister = _Hoister(own)
        body = hoister.visit(deepcopy(test))
        element = ast.Name("_pg_element", ast.Load())
        bind = ast.comprehension(deepcopy(target), ast.Tuple([element], ast.Load()), [], 0)
        answer = ast.Subscript(ast.ListComp(body, [bind]), ast.Constant(0), ast.Load())
        parameters = [element.id, *(f"_pg_input{at}" for at in range(len(hoister.inputs)))]
        found.append(Condition(function_of(parameters, answer), hoister.inputs))
    return found


def only_field(target: ast.expr, tests: list[ast.expr]) -> str:
    """The one attribute through which `tests` see the element, if there is one."""
    nodes, name = [node for test in tests for node in ast.walk(test)], getattr(target, "id", None)
    fields = [n.attr for n in nodes if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") == name]
    mentions = sum(isinstance(node, ast.Name) and node.id == name for node in nodes)
    return fields[0] if len(set(fields)) == 1 and len(fields) == mentions else ""


def function_of(parameters: list[str], body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, []), body)


def _is_pure(test: ast.expr, is_builtin: IsBuiltin) -> bool:
    return all(
        isinstance(node, _PURE) or (isinstance(node, ast.Call) and is_builtin(node.func, _PURE_CALLS))
        for node in ast.walk(test)
        if isinstance(node, ast.expr)
    )


class _Hoister(ast.NodeTransformer):
    """Replaces each largest expression that does not mention the element with a parameter."""

    def __init__(self, own: set[str]) -> None:
        self.own = own
        self.inputs: list[ast.expr] = []

    def visit(self, node: ast.AST) -> ast.expr:
        if isinstance(node, ast.expr) and not isinstance(node, ast.Constant) and not names_in(node) & self.own:
            self.inputs.append(node)
            return ast.Name(f"_pg_input{len(self.inputs) - 1}", ast.Load())
        return self.generic_visit(node)  # type: ignore[return-value]
