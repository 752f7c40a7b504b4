"""Where things are in the user's source."""

import ast
import linecache
import os
import re
import sys
from functools import cache
from types import CodeType
from typing import Any

from polygraph.core.annotations import annotations_of
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Location
from polygraph.core.files import shown

#: The file, last line and last column of a call.
CallSite = tuple[str, int, int]
#: The attribute in which a function, class or error that stands for code in another language keeps its location.
PLACE = "__polygraph_place__"
#: How the name ends of the file, in memory only, that holds proposed rules.
PROPOSED = ".proposed.py"
_POLYGRAPH = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
#: Those of the machines that a runtime serves. They are the project's own even where it is installed like a library.
served_files: set[str] = set()


def is_polygraphs(file: str) -> bool:
    return file.startswith(_POLYGRAPH)


def is_standard(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and "-packages" not in file


def is_users(file: str | None) -> bool:
    """Whether a file is the project's own, and not a library's."""
    if file in served_files:
        return True
    if not file or file.startswith(("<", _POLYGRAPH, _STANDARD_LIBRARY)):
        return False
    return "site-packages" not in file and "dist-packages" not in file


def file_of(cls: type) -> str | None:
    return getattr(sys.modules.get(cls.__module__), "__file__", None)


@cache
def syntax_of(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


@cache
def _definitions(file: str) -> dict[tuple[str, int], ast.FunctionDef | ast.AsyncFunctionDef]:
    return {
        (node.name, min(n.lineno for n in (node, *node.decorator_list))): node
        for node in ast.walk(syntax_of(file))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }


def definition_of(code: CodeType) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    return _definitions(code.co_filename).get((code.co_name, code.co_firstlineno))


def at(file: str | None, line: int | None) -> Location:
    if not file:
        return Location()
    return Location(shown(file), line, linecache.getline(file, line or 0).strip())


def code_of(function: Any) -> CodeType | None:
    while hasattr(function, "__wrapped__") or isinstance(function, property):
        function = function.fget if isinstance(function, property) else function.__wrapped__
    return getattr(function, "__code__", None)


def is_proposed(function: Any) -> bool:
    return (code := code_of(function)) is not None and code.co_filename.endswith(PROPOSED)


def _place_of(thing: Any) -> Location | None:
    return place if isinstance(place := getattr(thing, "__dict__", {}).get(PLACE), Location) else None


def line_naming(file: str, name: str) -> Location:
    """The first line of a file, in any language, that has `name` as a string, or else as a word outside a comment."""
    lines = [(n, text) for n, text in enumerate(linecache.getlines(file), 1) if not re.match(r"\s*(//|#|/?\*)", text)]
    word = re.escape(name.rpartition("/")[2])
    patterns = (rf"\b{word}\s*:\s*\(model", rf"[\"'`]{re.escape(name)}[\"'`]", rf"(?<![\w$]){word}(?![\w$])")
    return at(file, next((n for pattern in patterns for n, text in lines if re.search(pattern, text)), 1))


def locate(function: Any) -> Location:
    """The `def` line."""
    if place := _place_of(function):
        return place
    if (code := code_of(function)) is None:
        return Location()
    definition = definition_of(code)
    return at(code.co_filename, definition.lineno if definition else code.co_firstlineno)


def locate_answer(function: Any) -> Location:
    """A rule's only `return` statement, whole; else its `def` line."""
    code = code_of(function)
    definition = code and definition_of(code)
    answers = [node for node in ast.walk(definition) if isinstance(node, ast.Return)] if definition else []
    if not code or len(answers) != 1:
        return locate(function)
    return Location(shown(code.co_filename), answers[0].lineno, quote(code.co_filename, answers[0]))


def locate_class(cls: type, field: str | None = None) -> Location:
    """The `class` line, or the line that annotates `field`."""
    if place := _place_of(cls):
        return place
    owner = next((base for base in cls.__mro__ if field in annotations_of(base)), cls)
    file = file_of(owner)
    for node in ast.walk(syntax_of(file or "")):
        if isinstance(node, ast.ClassDef) and node.name == owner.__name__:
            fields = (n for n in node.body if isinstance(n, ast.AnnAssign) and ast.unparse(n.target) == field)
            return at(file, next(fields, node).lineno)
    return at(file, None)


def locate_field(cls: type, field: str) -> Location:
    """The line that annotates a field, or else the first that assigns it through `self`."""
    if not any(field in annotations_of(base) for base in cls.__mro__):
        for base in cls.__mro__:
            code = code_of(vars(base).get("__init__"))
            for node in ast.walk(definition) if code and (definition := definition_of(code)) else ():
                if isinstance(node, ast.Attribute) and node.attr == field and isinstance(node.ctx, ast.Store):
                    return at(file_of(base), node.lineno)
    return locate_class(cls, field)


def locate_error(error: BaseException, *, own_code: bool = False) -> Location:
    """The innermost line, outside Polygraph and the standard library, that the exception passed."""
    if place := _place_of(error):
        return place
    lines, trace = [], error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        installed = not own_code and "site-packages" in file and not is_polygraphs(file)
        if is_users(file) or installed:
            lines.append((file, trace.tb_lineno))
        trace = trace.tb_next
    return at(*lines[-1]) if lines else Location()


def quote(file: str, node: Any, width: int | None = None) -> str:
    """A node's source, on one line."""
    lines = [line.encode() for line in linecache.getlines(file)[node.lineno - 1 : node.end_lineno]] or [b""]
    lines[-1] = lines[-1][: node.end_col_offset]
    lines[0] = lines[0][node.col_offset :]
    text = " ".join(line.decode(errors="replace").strip() for line in lines)
    return text if width is None or len(text) <= width else text[: width - 3] + "..."


def call_site(code: CodeType, offset: int) -> CallSite:
    """The call at a bytecode offset. Lowered code gives the same answer."""
    _, line, _, column = list(code.co_positions())[offset // 2]
    return code.co_filename, line or 0, column or 0


def is_descriptor(value: object) -> bool:
    return any(hasattr(type(value), hook) for hook in ("__get__", "__set__", "__delete__"))


def call_at(file: str, last_line: int, last_column: int) -> ast.Call | None:
    calls = (node for node in ast.walk(syntax_of(file)) if isinstance(node, ast.Call))
    return next((call for call in calls if (call.end_lineno, call.end_col_offset) == (last_line, last_column)), None)


def first_argument(file: str, last_line: int, last_column: int) -> tuple[str, Location]:
    if call := call_at(file, last_line, last_column):
        return quote(file, [*call.args, *call.keywords, call][0]), at(file, call.lineno)
    return "", at(file, last_line)


def first_constant_line(file: str) -> int | None:
    return next((number for number, text in enumerate(linecache.getlines(file), 1) if "constant(" in text), None)


def refusal(slug: str, message: str, remedy: str, where: Location) -> Refusal:
    return Refusal(slug, message, remedy, where.file, where.line)
