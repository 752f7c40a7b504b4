"""Tells an exception that refuses an input from one that falls out of an operation."""

from __future__ import annotations

import ast
import dis
import re
import sys
from types import TracebackType
from typing import Any

from polygraph.functions.service.subject import Project, is_polygraph, is_standard

#: These speak of the machine that the code runs on, or end it on purpose.
_CIRCUMSTANCES = (OSError, ImportError, SystemExit, KeyboardInterrupt, NotImplementedError, Warning)
_RAISING = {dis.opmap[name] for name in ("RAISE_VARARGS", "RERAISE")}
_BELIEVED_IMPOSSIBLE = re.compile(r"unreachable|impossible|(never|not|n't|cannot) (happen|be reached|get here)", re.I)


class Blame:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._assertions: dict[tuple[str, int], bool | None] = {}

    def origin(self, error: BaseException) -> TracebackType | None:
        found, trace = None, error.__traceback__
        while trace is not None:
            file = trace.tb_frame.f_code.co_filename
            if self._project.owns(file) or not is_polygraph(file):
                found = trace
            trace = trace.tb_next
        return found

    def is_refusal(self, error: BaseException) -> bool:
        if inner := getattr(error, "exceptions", None) if "ExceptionGroup" in type(error).__name__ else None:
            return all(map(self.is_refusal, inner))
        if isinstance(error, _CIRCUMSTANCES) or (isinstance(error, EOFError) and "reading a line" in str(error)):
            return True
        trace = self.origin(error)
        if trace is None:
            return False
        code = trace.tb_frame.f_code
        home = getattr(sys.modules.get(type(error).__module__), "__file__", None) or "<built in>"
        if not is_standard(home):  # a package's own error class, which nothing raises by accident
            return True
        if code.co_code[trace.tb_lasti] not in _RAISING or isinstance(error, (RecursionError, MemoryError)):
            return False
        if not self._project.owns(code.co_filename):
            return False
        if isinstance(error, AssertionError):
            place = code.co_filename, trace.tb_lineno
            if place not in self._assertions:
                self._assertions[place] = _guards_arguments(self._project.tree(place[0]), place[1])
            guards = self._assertions[place]
            return not _BELIEVED_IMPOSSIBLE.search(str(error)) if guards is None else guards
        return True


def _guards_arguments(tree: ast.Module, line: int) -> bool | None:
    """Whether the `assert` on a line checks what its function was given. None if there is no `assert`."""
    functions = [
        n for n in ast.walk(tree) if isinstance(n, (ast.FunctionDef, ast.AsyncFunctionDef)) and _holds(n, line)
    ]
    if not functions:
        return None
    function = max(functions, key=lambda each: each.lineno)
    assertion = next((n for n in ast.walk(function) if isinstance(n, ast.Assert) and _holds(n, line)), None)
    if assertion is None:
        return None
    earlier = [statement for statement in function.body if statement.lineno < assertion.lineno]
    if all(isinstance(each, ast.Assert) or _is_docstring(each) for each in earlier):
        return True
    computed = {_name(node.value) for node in ast.walk(assertion.test) if isinstance(node, ast.Attribute)} & {"self"}
    for node in ast.walk(function):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.lineno < assertion.lineno:
            computed.add(node.id)
    for each in earlier:  # `n = len(items)` only names a fact about an argument
        if isinstance(each, ast.Assign) and isinstance(each.value, ast.Call) and _name(each.value.func) == "len":
            computed -= set(map(_name, each.targets))
    own = {node.id for node in ast.walk(assertion.test) if isinstance(node, ast.Name)}
    return bool(own) and not own & computed


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else ""


def _holds(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
