"""Rewrites code so that it reports its branches, its steps and what it compares. Line numbers are kept."""

from __future__ import annotations

import ast
from collections.abc import Container
from typing import Any

HIT, STEP, LEFT, RIGHT = "__pg_hit__", "__pg_step__", "__pg_left__", "__pg_right__"
_LOOKUPS = ("startswith", "endswith", "get", "find", "index", "count", "removeprefix", "removesuffix")
_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)


def _call(name: str, at: ast.AST, site: int, *arguments: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [ast.Constant(site), *arguments], []), at)


class Instrumenter(ast.NodeTransformer):
    def __init__(self, first_site: int, watched: Container[int] = ()) -> None:
        """A statement that starts on a `watched` line counts as a branch, so that each call says whether it ran."""
        self._watched = watched
        self._next = first_site
        self._function = 0
        #: Each branch's id, its line, and the first line of its function.
        self.sites: list[tuple[int, int, int]] = []

    def visit(self, node: ast.AST) -> Any:
        if not (self._function and isinstance(node, ast.stmt) and node.lineno in self._watched):
            return super().visit(node)
        mark = ast.copy_location(ast.Expr(self._branch(node)), node)
        return ast.copy_location(ast.If(ast.Constant(True), [mark, super().visit(node)], []), node)

    def _site(self) -> int:
        self._next += 1
        return self._next

    def _branch(self, at: Any, name: str = HIT) -> ast.Call:
        self.sites.append((site := self._site(), at.lineno, self._function))
        return _call(name, at, site)

    def _marked(self, body: list[ast.stmt], owner: ast.AST, name: str = HIT) -> list[ast.stmt]:
        at = body[0] if body else owner
        return [ast.copy_location(ast.Expr(self._branch(at, name)), at), *body]

    def _noticed(self, value: ast.expr) -> ast.expr:
        return ast.copy_location(ast.BoolOp(ast.Or(), [self._branch(value), value]), value)

    def _against_zero(self, value: ast.expr) -> ast.expr:
        return value if isinstance(value, ast.Constant) else _call(RIGHT, value, self._site(), value)

    def _test(self, test: ast.expr) -> ast.expr:
        return self._against_zero(test) if isinstance(test, ast.BinOp) else test

    def visit_FunctionDef(self, node: Any) -> ast.AST:
        outer, self._function = self._function, node.lineno
        entry = ast.copy_location(ast.Expr(self._branch(node, STEP)), node)
        node.body = [entry, *map(self.visit, node.body)]
        self._function = outer
        return node  # type: ignore[no-any-return]

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        chained = len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If)
        self.generic_visit(node)
        node.test, node.body = self._test(node.test), self._marked(node.body, node)
        node.orelse = node.orelse if chained else self._marked(node.orelse, node)
        return node

    def visit_While(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        node.body = self._marked(node.body, node, STEP)
        return node  # type: ignore[no-any-return]

    visit_For = visit_AsyncFor = visit_While

    def visit_ExceptHandler(self, node: Any) -> ast.AST:
        node.body = self._marked(list(map(self.visit, node.body)), node)
        return node  # type: ignore[no-any-return]

    visit_match_case = visit_ExceptHandler

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.test, node.body, node.orelse = self._test(node.test), self._noticed(node.body), self._noticed(node.orelse)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        node.values[1:] = map(self._noticed, node.values[1:])
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        passed = [self._branch(node.ifs[-1])] if node.ifs else []
        node.ifs = [ast.UnaryOp(ast.Not(), self._branch(node.iter, STEP)), *node.ifs]
        node.ifs += [ast.UnaryOp(ast.Not(), each) for each in passed]
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        sides = [node.left, *node.comparators]
        for at, operator in enumerate(node.ops):
            if not isinstance(operator, (ast.Is, ast.IsNot)):
                site = self._site()
                sides[at] = _call(LEFT, sides[at], site, sides[at])
                sides[at + 1] = _call(RIGHT, sides[at + 1], site, sides[at + 1])
        node.left, *node.comparators = sides
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        callee = node.func
        if isinstance(callee, ast.Attribute) and callee.attr in _LOOKUPS and node.args:
            is_super = isinstance(callee.value, ast.Call) and getattr(callee.value.func, "id", "") == "super"
            if not (is_super or isinstance(node.args[0], ast.Starred)):
                site = self._site()
                callee.value = _call(LEFT, callee.value, site, callee.value)
                node.args[0] = _call(RIGHT, node.args[0], site, node.args[0])
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load) and not isinstance(node.slice, (ast.Slice, ast.Tuple, ast.Starred)):
            site = self._site()
            node.value = _call(LEFT, node.value, site, node.value)
            node.slice = _call(RIGHT, node.slice, site, node.slice)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, _DIVISIONS):
            node.right = self._against_zero(node.right)
        return node


class ConditionInstrumenter(Instrumenter):
    """A condition reports its comparisons, but has no branches to cover."""

    def _branch(self, at: Any, name: str = HIT) -> ast.Call:
        return ast.copy_location(ast.Constant(None), at)  # type: ignore[return-value]
