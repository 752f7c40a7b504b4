"""A difference as a Python program that prints what differs."""

import ast
import sys
from textwrap import indent

from polygraph.changes.diff.languages.contract import SCRIPT, Focus
from polygraph.changes.diff.service.operators import form_of
from polygraph.functions.languages.contract import Arguments, Function, Parameter, Target
from polygraph.functions.languages.python_code import Writer

_CATCH = ["except Exception as error:", "    print(f'raises {type(error).__name__}: {error}'.splitlines()[0])"]


class OperatorWriter(Writer):
    def _arguments(self, parameters: list[Parameter], given: Arguments, *, named: bool) -> str:
        """By place, as the worker passes them: a name may be just what changed."""
        return super()._arguments(parameters, given, named=False)

    def call(self, arguments: Arguments, owner: str = "self") -> str:
        parameters = self._function.signature.parameters
        form = form_of(self._function.target.name, 1 + len(parameters)) if self._function.owner else ""
        if not form or any(each.name not in arguments for each in parameters):
            return super().call(arguments, owner)
        written = form.format(owner, *(self.value(arguments[each.name]) for each in parameters))
        return f"({written})" if " " in form or form[0] == "-" else written


def _whole(imports: set[str], paths: list[str], own: list[str], body: list[str]) -> str:
    local = sorted(line for line in imports if line.split()[1].partition(".")[0] not in sys.stdlib_module_names)
    folders = [each for each in paths if each != "."]
    standard = sorted(imports - set(local) | ({"import sys"} if folders else set()))
    return "\n".join([*standard, *[f"sys.path[:0] = {folders!r}"] * bool(folders), *own, *local, "", *body, ""])


def _tried(lines: list[str]) -> list[str]:
    return ["try:", *(indent(line, "    ") for line in lines), *_CATCH]


def _reached(value: str, focus: Focus, writer: Writer) -> str:
    for kind, step in focus.steps:
        if step == "hashable()":
            value = f"({value}.__hash__ is not None)"
        elif kind == "field":
            value = f"{step[:-2]}({value})" if step.endswith("()") else f"{value}.{step}"
        elif kind == "content":
            value = f"list({value}{'.items()' * bool(step)})"
            value = f"dict({value[5:-1]})" if step else value
        else:
            value += f"[{writer.value(step)}]"
    return f"type({value}).__name__" if focus.of_class else f"repr({value})"


def observing(function: Function, arguments: Arguments, focus: Focus, paths: list[str]) -> str:
    writer, module = OperatorWriter(function), function.target.module or ""
    if SCRIPT in arguments:
        *setup, last = map(ast.unparse, ast.parse("\n".join(arguments[SCRIPT])).body)
        is_value = isinstance(ast.parse(last).body[0], ast.Expr)
        setup, call = (setup, last) if is_value else (setup, f"exec({last!r})")
    else:
        setup = writer.object_lines(arguments)
        if focus.part == "arguments" and focus.name != "self":
            setup.append(f"{focus.name} = {writer.value(arguments[focus.name])}")
            is_rest = any(each.name == focus.name and each.kind == "rest" for each in function.signature.parameters)
            named = {"$": "opaque", "text": "*" * is_rest + focus.name}
            arguments = arguments | {focus.name: [named] if is_rest else named}
        call = writer.call(arguments)
    if function.is_async and not function.extra["is_lazy"]:
        writer.imports.add("import asyncio")
        call = f"asyncio.run({call})"
    if focus.is_lazy and function.is_async:
        writer.imports.add("import asyncio")
        setup, call = (
            ["async def drained(items):", "    return [item async for item in items]", *setup],
            f"asyncio.run(drained({call}))",
        )
    elif focus.is_lazy and not (focus.of_class and not focus.steps):
        writer.imports.add("import itertools")
        call = f"list(itertools.islice({call}, 300))"
    if focus.part in ("result", "raised"):
        body = [f"print({_reached(call, focus, writer)})"]
        body = _tried(body) if focus.may_raise else body
    else:
        writer.imports |= {"import contextlib"} if focus.may_raise else set()
        body = ["with contextlib.suppress(Exception):", f"    {call}"] if focus.may_raise else [call]
        body = _noticing(body, focus, writer)
    own = [f"from {module} import {', '.join(sorted(writer.own))}"]
    if SCRIPT in arguments:
        own = [f"import {module}", f"globals().update(vars(sys.modules[{module!r}]))"]
        writer.imports.add("import sys")
    return _whole(writer.imports, paths, own, [*setup, *body])


def _noticing(body: list[str], focus: Focus, writer: Writer) -> list[str]:
    inside = [indent(line, "    ") for line in body]
    if focus.part == "arguments":
        last = [f"print({f'{focus.name} becomes'!r}, {_reached(focus.name, focus, writer)})"]
        return [*body, *(_tried(last) if focus.may_raise and focus.steps else last)]
    if focus.part == "seconds":
        writer.imports.add("import time")
        return ["started = time.perf_counter()", *body, "print(f'{(time.perf_counter() - started) * 1000:.3g} ms')"]
    if focus.part == "warnings":
        writer.imports.add("import warnings")
        head = ["with warnings.catch_warnings(record=True) as warned:", "    warnings.simplefilter('always')"]
        return [*head, *inside, "print('warns', [f'{each.category.__name__}: {each.message}' for each in warned])"]
    writer.imports |= {"import contextlib", "import io"}
    head = [f"with contextlib.redirect_{focus.part}(io.StringIO()) as printed:"]
    return [*head, *inside, "print('prints', repr(printed.getvalue()))"]


def inspecting(target: Target, aspect: str, paths: list[str]) -> str:
    own = f"from {target.module} import {target.name.partition('.')[0]}"
    if aspect == "removed":
        body = ["try:", f"    {own}", *[f"    {target.name}"] * ("." in target.name), "    print('exists')"]
        return _whole(
            set(), paths, [], [*body, "except (ImportError, AttributeError):", "    print('is missing')"]
        ).lstrip()
    if aspect == "constant":
        return _whole(set(), paths, [own], [f"print(repr({target.name}))"])
    body = [
        "as_text = {'annotation_format': 4} if sys.version_info >= (3, 14) else {}",  # evaluating one may fail
        f"parameters = inspect.signature({target.name}, **as_text).parameters.values()",
        "print(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))",
    ]
    return _whole({"import inspect", "import sys"}, paths, [own], body)
