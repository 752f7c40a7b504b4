"""Splits a rule into parts that each read little, and that all hold exactly when the rule does.

`a and b` gives a part for each operand. A loop of `all(...)` or `not any(...)` is marked, and each part then takes
only a share of its elements. Parts must not affect each other, which the tracker checks as they run.
"""

import ast
from copy import copy, deepcopy

from polygraph.machines.lowering.filters import IsBuiltin, names_in, negated

#: The attribute that marks a loop whose elements are shared out, and a statement that guards a local variable.
SHARED, GUARD = "polygraph_shared", "polygraph_guard"
_MOST_PARTS = 64


def split_rule(definition: ast.FunctionDef, is_builtin: IsBuiltin) -> list[ast.FunctionDef]:
    """Nothing, if the rule has no shape that can be split."""
    body = deepcopy(definition.body)
    if len(body) > 1 and _returns(body[-1], True) and (answer := _as_expression(body[-2])):
        body[-2:] = [ast.copy_location(ast.Return(answer), body[-2])]
        if not is_builtin(ast.Name("all"), ("all",)):
            return []
    last = body[-1]
    if not isinstance(last, ast.Return) or not last.value:
        return []
    if any(isinstance(node, ast.NamedExpr | ast.Global | ast.Nonlocal) for node in ast.walk(definition)):
        return []
    parts = _Splitter(is_builtin).parts(last.value, True)
    if len(parts) > _MOST_PARTS or (len(parts) == 1 and not any(hasattr(n, SHARED) for n in ast.walk(parts[0]))):
        return []
    parameters = [*definition.args.posonlyargs, *definition.args.args, *definition.args.kwonlyargs]
    assigned = {parameter.arg for parameter in parameters[1:]}.union(*map(_assigned, body[:-1]))
    guards = [ast.Expr(ast.Name(name, ast.Load())) for name in sorted(assigned & names_in(last))]
    for guard in guards:
        setattr(guard, GUARD, True)
    functions = []
    for part in parts:
        function = copy(definition)
        function.body = [*body[:-1], *guards, ast.copy_location(ast.Return(part), last)]
        functions.append(deepcopy(function))
    return functions


def _assigned(node: ast.AST) -> set[str]:
    """The function's own variables that a statement binds."""
    if isinstance(node, ast.FunctionDef):
        return {node.name}
    if isinstance(node, ast.Name):
        return names_in(node, context=ast.Store)
    if isinstance(node, ast.comprehension):
        return set()
    captured = node.name if isinstance(node, ast.MatchAs | ast.MatchStar) else getattr(node, "rest", None)
    return set(filter(None, [captured])).union(*map(_assigned, ast.iter_child_nodes(node)))


def _returns(statement: ast.stmt, answer: bool) -> bool:
    return isinstance(statement, ast.Return) and getattr(statement.value, "value", None) is answer


def _as_expression(loop: ast.stmt) -> ast.expr | None:
    """`for x in xs: if bad: return False` as `all(not bad for x in xs)`."""
    generators = []
    while isinstance(loop, ast.For | ast.If) and len(loop.body) == 1 and not loop.orelse:
        if isinstance(loop, ast.For):
            generators.append(ast.comprehension(loop.target, loop.iter, [], 0))
        elif generators and _returns(loop.body[0], False):
            return ast.Call(ast.Name("all", ast.Load()), [ast.GeneratorExp(negated(loop.test), generators)], [])
        elif generators:
            generators[-1].ifs.append(loop.test)
        else:
            break
        loop = loop.body[0]
    return None


class _Splitter:
    def __init__(self, is_builtin: IsBuiltin) -> None:
        self.is_builtin = is_builtin

    def parts(self, test: ast.expr, holds: bool) -> list[ast.expr]:
        """Expressions that all have the truth `holds` exactly when `test` has."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return [negated(part) for part in self.parts(test.operand, not holds)]
        if isinstance(test, ast.BoolOp):
            *first, last = test.values
            if isinstance(test.op, ast.And if holds else ast.Or):
                # Only the last operand decides the type of the result.
                leading = [negated(negated(part)) for value in first for part in self.parts(value, holds)]
                return [*leading, *self.parts(last, holds)]
            return [ast.copy_location(ast.BoolOp(test.op, [*first, p]), test) for p in self.parts(last, holds)]
        quantifier = ("all" if holds else "any",)
        if isinstance(test, ast.Call) and self.is_builtin(test.func, quantifier) and len(test.args) == 1:
            loop = test.args[0]
            if isinstance(loop, ast.GeneratorExp | ast.ListComp) and not test.keywords:
                for generator in loop.generators:
                    setattr(generator, SHARED, True)
                loops = [type(loop)(part, loop.generators) for part in self.parts(loop.elt, holds)]
                return [ast.copy_location(ast.Call(test.func, [each], []), test) for each in loops]
        return [test]
