"""What the source of an action or rule shows it cannot do to plain data. Anything in doubt is taken to be possible.

Most calls are refused by a `require` at the top of an action, and most of the others write to one or two fields.
"""

import ast
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import EnumType
from functools import cache
from types import FunctionType, TracebackType
from typing import Any

from polygraph.machines.model.api import require
from polygraph.machines.model.source import definition_of, is_descriptor
from polygraph.machines.state.world import ITSELF, Reach

_HARMLESS = (ast.Name, ast.Constant, ast.Subscript, ast.Tuple, ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp)
#: With these, code can reach `self` without naming it.
_PRYING = {"super", "locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe", "tb_frame", "f_locals"}


@dataclass(frozen=True)
class Guards:
    #: The last of the first lines, which can only read and refuse. Zero if there are none.
    last_line: int = 0
    #: The conditions of as many of those lines as are just `require(condition, "reason")`.
    conditions: tuple[ast.expr, ...] = ()
    reach: Reach = None
    #: Of the function that has any such lines.
    file: str = ""
    first_line: int = 0

    def hold(self, trace: TracebackType) -> bool:
        """Whether a frame is at one of those lines. A coroutine that the function returned has a frame of its own."""
        return self.first_line <= trace.tb_lineno <= self.last_line and trace.tb_frame.f_code.co_filename == self.file


class _Reader:
    def __init__(self, cls: Any, function: Any, definition: ast.FunctionDef) -> None:
        self._cls, self._function, self._definition = cls, function, definition
        self._self, code = definition.args.args[0].arg, function.__code__
        self._own_names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self._parameters = set(code.co_varnames[: code.co_argcount])

    def _calls(self, node: ast.AST, known: object) -> bool:
        name, function = getattr(getattr(node, "func", None), "id", None), self._function
        return name not in self._own_names and function.__globals__.get(name, function.__builtins__.get(name)) is known

    def _is_field(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Attribute) or getattr(node.value, "id", None) != self._self:
            return False
        is_private = node.attr.startswith("__")
        return not is_private and not is_descriptor(inspect.getattr_static(self._cls, node.attr, None))

    def _is_enum_member(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Attribute) or (name := getattr(node.value, "id", None)) in self._own_names:
            return False
        return isinstance(owner := self._function.__globals__.get(name), EnumType) and node.attr in owner.__members__

    def _is_harmless(self, node: ast.AST) -> bool:
        is_simple = not isinstance(node, ast.expr) or isinstance(node, _HARMLESS) or self._is_enum_member(node)
        return is_simple or self._is_field(node) or self._calls(node, len) or self._calls(node, require)

    def last_line(self) -> int:
        last = 0
        for statement in self._definition.body:
            if not isinstance(statement, ast.Expr) or not all(map(self._is_harmless, ast.walk(statement))):
                return min(last, statement.lineno - 1)
            last = statement.end_lineno or 0
        return last

    def conditions(self, last_line: int) -> Iterator[ast.expr]:
        for statement in self._definition.body:
            match statement:
                case ast.Expr(ast.Constant()):
                    continue
                case ast.Expr(ast.Call(args=[test] | [test, ast.Constant()], keywords=[]) as call):
                    nodes = list(ast.walk(test))
                    variables = {node.id for node in nodes if isinstance(node, ast.Name)} & self._own_names
                    is_plain = variables <= self._parameters and not any(self._calls(node, require) for node in nodes)
                    if is_plain and self._calls(call, require) and (statement.end_lineno or 0) <= last_line:
                        yield test
                        continue
            return

    def reach(self) -> Reach:
        nodes = [node for statement in self._definition.body for node in ast.walk(statement)]
        fields = [node for node in nodes if isinstance(node, ast.Attribute) and self._is_field(node)]
        if len(fields) != sum(isinstance(node, ast.Name) and node.id == self._self for node in nodes):
            return None
        if any(getattr(node, "id", getattr(node, "attr", None)) in _PRYING for node in nodes):
            return None
        read = {id(operand) for node in nodes for operand in self._only_read_by(node)}
        names = {field.attr for field in fields if id(field) not in read}
        if all(isinstance(field.ctx, ast.Load) for field in fields):
            return frozenset(names)
        is_hooked = self._cls.__setattr__ is not object.__setattr__ or self._cls.__delattr__ is not object.__delattr__
        return None if is_hooked else frozenset({ITSELF, *names})

    def _only_read_by(self, node: ast.AST) -> list[ast.expr]:
        match node:
            case ast.Compare():
                return [node.left, *node.comparators]
            case ast.Subscript(ctx=ast.Load()):
                return [node.value]
            case ast.For() | ast.comprehension():
                return [node.iter]
            case ast.Call() if self._calls(node, len):
                return node.args
        return []


def _guards_of(cls: Any, function: Any) -> Guards:
    definition = definition_of(function.__code__) if type(function) is FunctionType else None
    hooks_lookup = hasattr(cls, "__getattr__") or cls.__getattribute__ is not object.__getattribute__
    if not isinstance(definition, ast.FunctionDef) or hooks_lookup or not _is_source_of(function, definition):
        return Guards()
    reader = _Reader(cls, function, definition)
    last_line, file = reader.last_line(), function.__code__.co_filename
    return Guards(last_line, tuple(reader.conditions(last_line)), reader.reach(), file, definition.lineno)


def _is_source_of(function: FunctionType, definition: ast.FunctionDef) -> bool:
    """False if an import hook has added to the code, or its first parameter is not an ordinary one."""
    written = {getattr(node, "id", getattr(node, "attr", None)) for node in ast.walk(definition)}
    added = {name for name in function.__code__.co_names if not name.startswith("_pg_")} - written
    return bool(definition.args.args) and not definition.args.posonlyargs and not added


guards_of: Callable[[type, Any], Guards] = cache(_guards_of)
