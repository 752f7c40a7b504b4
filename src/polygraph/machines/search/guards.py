"""Finds the `require` lines at the top of an action that cannot write to plain data.

Most calls are refused there, and the search need not then look for a write. Anything in doubt is no guard.
"""

import ast
import inspect
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from polygraph.machines.model.api import require
from polygraph.machines.model.source import definition_of

_HARMLESS = (ast.Name, ast.Constant, ast.Subscript, ast.Tuple, ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp)


def _last_guard_line(cls: Any, function: Any) -> int:
    """Zero if the action begins with no guard."""
    definition = definition_of(function.__code__) if type(function) is FunctionType else None
    hooks_lookup = hasattr(cls, "__getattr__") or cls.__getattribute__ is not object.__getattribute__
    if not isinstance(definition, ast.FunctionDef) or not definition.args.args or hooks_lookup:
        return 0
    code, last = function.__code__, 0
    own_names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}

    def calls(node: ast.AST, known: object) -> bool:
        name = getattr(getattr(node, "func", None), "id", None)
        return name not in own_names and function.__globals__.get(name, function.__builtins__.get(name)) is known

    def is_harmless(node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            is_field = not hasattr(inspect.getattr_static(cls, node.attr, None), "__get__")
            return is_field and getattr(node.value, "id", None) == definition.args.args[0].arg
        return not isinstance(node, ast.expr) or isinstance(node, _HARMLESS) or calls(node, len) or calls(node, require)

    for statement in definition.body:
        if not isinstance(statement, ast.Expr) or not all(map(is_harmless, ast.walk(statement))):
            return min(last, statement.lineno - 1)
        last = statement.end_lineno or 0
    return last


last_guard_line: Callable[[type, Any], int] = cache(_last_guard_line)
