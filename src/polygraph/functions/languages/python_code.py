"""Encoded values and witnesses as Python source."""

import ast
import builtins
import keyword
import sys
from typing import Any

from polygraph.core.display import show
from polygraph.core.evidence import CallWitness
from polygraph.core.files import shown
from polygraph.core.values import decode
from polygraph.execution.importing import package_of
from polygraph.functions.languages.contract import Arguments, Function, Parameter

_MODULES = {"decimal": "Decimal", "fraction": "Fraction", "uuid": "UUID"}
_MOMENTS = ("date", "time", "datetime", "timedelta")


class Writer:
    """Gathers the imports that what it has written needs."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self.imports: set[str] = set()
        #: Names from the function's own module.
        self.own = {function.target.name.partition(".")[0]}

    def _class(self, name: str) -> str:
        maker, first = self._function.makers.get(name), name.partition(".")[0]
        if maker and maker.module:
            self.imports.add(f"from {maker.module} import {first}")
        elif maker:
            self.own.add(first)
        return name

    def _items(self, items: list[Any]) -> str:
        return ", ".join(map(self.value, items))

    def value(self, value: Any) -> str:
        if isinstance(value, list):
            written = list(map(self.value, value))
            is_run = len(written) > 5 and len(set(written)) == 1 and not isinstance(value[0], list | dict)
            return f"[{written[0]}] * {len(written)}" if is_run else f"[{', '.join(written)}]"
        if isinstance(value, str) and len(value) > 20 and len(set(value)) == 1:
            return f"{value[0]!r} * {len(value)}"
        if not isinstance(value, dict):
            return repr(value)
        tag = value.get("$")
        if tag in (None, "dict"):
            pairs = value["items"] if tag else value.items()
            return "{" + ", ".join(f"{self.value(key)}: {self.value(item)}" for key, item in pairs) + "}"
        if tag == "tuple":
            return f"({self._items(value['items'])}{',' * (len(value['items']) == 1)})"
        if tag in ("set", "frozenset", "deque", "iterator"):
            self.imports |= {"from collections import deque"} if tag == "deque" else set()
            if tag == "set" and value["items"]:
                return "{" + self._items(value["items"]) + "}"
            items = self.value(value["items"])
            return f"iter({items})" if tag == "iterator" else f"{tag}({items * bool(value['items'])})"
        return self._tagged(tag, value)

    def _tagged(self, tag: str, value: dict[str, Any]) -> str:
        if tag == "call":
            made, calls = self._constructed(value), self._earlier_calls("it", value)
            return f"(lambda it: ({', '.join(calls)}, it)[-1])({made})" if calls else made
        if tag == "enum":
            return f"{self._class(value['class'])}.{value['name']}"
        if tag == "function":
            return (
                f"lambda *_, **__: {self.value(value['returns'])}"
                if "returns" in value
                else "lambda x=None, *_, **__: x"
            )
        if tag in _MODULES:
            self.imports.add(f"from {tag.replace('fraction', 'fractions')} import {_MODULES[tag]}")
            return f"{_MODULES[tag]}({value['value']!r})"
        if tag in _MOMENTS:
            self.imports.add("import datetime as dt")
            return repr(decode(value)).replace("datetime.", "dt.")
        return f"float({value['value']!r})" if tag == "float" else show(value, 10**6)

    def _arguments(self, parameters: list[Parameter], given: Arguments, *, named: bool) -> str:
        written = []
        in_order = True
        named = named and not any(each.kind == "rest" and given.get(each.name) for each in parameters)
        for each in parameters:
            if each.name not in given:
                in_order = False
            elif each.kind == "keyword" or (each.kind == "either" and (named or not in_order)):
                written.append(f"{each.name}={self.value(given[each.name])}")
            elif in_order:
                written += map(self.value, given[each.name] if each.kind == "rest" else [given[each.name]])
        return ", ".join(written)

    def _constructed(self, value: dict[str, Any]) -> str:
        parameters = self._function.makers[value["class"]].constructor.parameters
        return f"{self._class(value['class'])}({self._arguments(parameters, value['args'], named=True)})"

    def _earlier_calls(self, name: str, value: dict[str, Any]) -> list[str]:
        calls = []
        for method, given in value["then"]:
            parameters = self._function.makers[value["class"]].methods[method].parameters
            calls.append(f"{name}.{method}({self._arguments(parameters, given, named=False)})")
            if f"{value['class']}.{method}" in self._function.extra["awaited"]:
                self.imports.add("import asyncio")
                calls[-1] = f"asyncio.run({calls[-1]})"
        return calls

    def object_lines(self, arguments: Arguments) -> list[str]:
        made = arguments.get("self") if self._function.owner else None
        if not (isinstance(made, dict) and made.get("$") == "call"):
            return [f"self = {self.value(made)}"] if self._function.owner else []
        return [f"self = {self._constructed(made)}", *self._earlier_calls("self", made)]

    def call(self, arguments: Arguments, owner: str = "self") -> str:
        function = self._function
        name = f"{owner}.{function.target.name.rpartition('.')[2]}" if function.owner else function.target.name
        parameters = function.signature.parameters
        named = len(parameters) > 1 and not function.extra["is_wrapped"]
        return (
            name if function.extra["is_property"] else f"{name}({self._arguments(parameters, arguments, named=named)})"
        )

    def one_line(self, arguments: Arguments) -> str:
        lines = self.object_lines(arguments)
        if len(lines) == 1:
            return self.call(arguments, lines[0].removeprefix("self = "))
        return "; ".join([*lines, self.call(arguments)])

    def finished_call(self, arguments: Arguments) -> str:
        call, extra = self.call(arguments), self._function.extra
        if self._function.is_async:
            self.imports.add("import asyncio")
            return f"asyncio.run(drained({call}))" if extra["is_lazy"] else f"asyncio.run({call})"
        if extra["is_lazy"]:
            self.imports.add("import itertools")
            return f"list(itertools.islice({call}, 1000))"
        return call


def _names_in(condition: str) -> list[str]:
    names = [node for node in ast.walk(ast.parse(f"({condition}\n)")) if isinstance(node, ast.Name | ast.arg)]
    bound = {n.arg if isinstance(n, ast.arg) else n.id for n in names if not isinstance(getattr(n, "ctx", 0), ast.Load)}
    return [node.id for node in names if isinstance(node, ast.Name) and node.id not in bound]


def _postcondition(writer: Writer, function: Function, witness: CallWitness) -> list[str]:
    condition, lines = witness.condition or "", []
    parameters = {each.name: each for each in function.signature.parameters}
    for name in dict.fromkeys(_names_in(condition)):
        if name in witness.arguments and name != "self":
            value = witness.arguments[name]
            is_iterator = isinstance(value, dict) and value.get("$") == "iterator"
            lines.append(f"{name} = {writer.value(value['items'] if is_iterator else value)}")
        elif name in parameters and parameters[name].default:
            lines.append(f"{name} = {writer.value(parameters[name].default[0])}")
        elif name in parameters:
            writer.imports.add("import inspect")
            lines.append(f"{name} = inspect.signature({function.target.name}).parameters[{name!r}].default")
        elif name == "before" and function.owner:
            writer.imports.add("import copy")
            lines.append("before = copy.deepcopy(self)")
        elif name == "math":
            writer.imports.add("import math")
        elif name not in ("result", "self") and not hasattr(builtins, name):
            writer.own.add(name)
    check = (
        f"assert ({condition}\n), result" if "\n" in condition or "#" in condition else f"assert {condition}, result"
    )
    return [*lines, f"result = {writer.finished_call(witness.arguments)}", check]


def _body(writer: Writer, function: Function, kind: str, witness: CallWitness) -> list[str]:
    setup, call = writer.object_lines(witness.arguments), writer.finished_call(witness.arguments)
    if kind == "postcondition":
        return setup + _postcondition(writer, function, witness)
    if kind == "timeout":
        writer.imports.add("import faulthandler")
        return [
            *setup,
            f"faulthandler.dump_traceback_later({function.extra.get('call_timeout', 2):g}, exit=True)",
            call,
        ]
    if kind == "nan":
        writer.imports.add("import re")
        return [
            *setup,
            f"result = {call}",
            r"assert not re.search(r'\b(nan|inf|NaN|Infinity)j?\b', repr(result)), result",
        ]
    if kind == "determinism" and len(set(witness.seeds)) < 2:
        writer.imports.add("import copy")
        return [
            *setup,
            f"first = copy.deepcopy({call})",
            *setup,
            f"second = {call}",
            "assert first == second, (first, second)",
        ]
    return [*setup, f"print({call})" if kind == "determinism" else call]


def _import_lines(function: Function, names: list[str]) -> list[str]:
    file = function.target.file
    if file is None:
        return [f"from {function.target.module} import {', '.join(names)}"]
    top, packages = package_of(file)
    module = ".".join([*packages, file.stem]).removesuffix(".__init__")
    path = [f"sys.path.insert(0, {shown(top)!r})"]
    clashes = not packages and module in sys.stdlib_module_names
    if all(part.isidentifier() and not keyword.iskeyword(part) for part in module.split(".")) and not clashes:
        return [*path, f"from {module} import {', '.join(names)}"]
    loaded = f"module = __import__('runpy').run_path({shown(file)!r})"
    return [*path, loaded, *(f"{name} = module[{name!r}]" for name in names)]


def witness_program(function: Function, kind: str, witness: CallWitness) -> str:
    writer = Writer(function)
    body = _body(writer, function, kind, witness)
    if function.is_async and function.extra["is_lazy"]:
        body[:0] = ["async def drained(items):", "    return [item async for item in items]", ""]
    writer.imports |= {"import sys"} if function.target.file else set()
    local = sorted(line for line in writer.imports if line.split()[1].partition(".")[0] not in sys.stdlib_module_names)
    own = _import_lines(function, sorted(writer.own))
    program = "\n".join([*sorted(writer.imports - set(local)), *own, *local, "", *body, ""])
    if len(set(witness.seeds)) < 2:
        return program
    return (
        "import os, subprocess, sys\n\n"
        + "program = (\n" + "".join(f"    {line + chr(10)!r}\n" for line in program.split("\n") if line) + ")\n"
        + "first, second = (\n"
        + "    subprocess.check_output([sys.executable, '-c', program], env={**os.environ, 'PYTHONHASHSEED': seed})\n"
        + f"    for seed in {tuple(map(str, witness.seeds))!r}\n)\n"
        + "assert first == second, (first, second)\n"
    )  # fmt: skip
