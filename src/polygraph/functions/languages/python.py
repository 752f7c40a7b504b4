"""Python, as a language that can be probed."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from polygraph.core.evidence import CallWitness
from polygraph.core.files import project_root
from polygraph.execution.importing import package_of
from polygraph.execution.interpreter import find_interpreter
from polygraph.execution.worker import Limits, Worker
from polygraph.functions.languages.contract import Arguments, Conditions, Function, Setup, Target, TestRun
from polygraph.functions.languages.python_code import Writer, witness_program
from polygraph.functions.source import syntax
from polygraph.functions.source.definitions import decorators, definitions
from polygraph.functions.source.files import read_source

IMPORT_SECONDS = 60
_UNWRITTEN = re.compile(r"pass|\.\.\.|raise NotImplementedError\b.*|[rRuU]?['\"].*", re.S)


def _interpreter(target: Target, setup: Setup) -> str:
    return find_interpreter(target.file or Path.cwd() / "module", setup.python)


def _with_project(target: Target, setup: Setup) -> Setup:
    start = target.file or Path(setup.folder or Path.cwd())
    folders = (str(project_root(start)), *([str(package_of(start)[0])] if target.file else []))
    return replace(setup, sandbox=replace(setup.sandbox, readable=(*setup.sandbox.readable, *folders)))


def _place(target: Target) -> dict[str, Any]:
    return {"name": target.name, "file": target.file and str(target.file), "module": target.module}


class Python:
    name = "python"
    suffixes: tuple[str, ...] = (".py",)
    has_hash_seeds = True
    service = "polygraph.functions.service.service:FunctionService"

    def functions(self, file: Path) -> list[str]:
        found = []
        for definition, node in definitions(syntax.parse(read_source(file), "python").root_node):
            body = syntax.statements(node.child_by_field_name("body"))
            is_stub = all(_UNWRITTEN.fullmatch(syntax.text(each)) for each in body)
            if definition.public and definition.kind != "class" and not is_stub and "setter" not in decorators(node):
                found.append(definition.name)
        return list(dict.fromkeys(found))

    def start(self, target: Target, setup: Setup, hash_seed: int, while_waiting: Callable[[], None]) -> Worker:
        return Worker(
            _interpreter(target, setup),
            self.service,
            setup.environment,
            hash_seed=hash_seed,
            memory_ceiling=setup.memory,
            while_waiting=while_waiting,
            sandbox=_with_project(target, setup).sandbox,
            folder=setup.folder,
        )

    def describe(self, target: Target, worker: Worker) -> Function:
        described = worker.call("describe", Limits(IMPORT_SECONDS), **_place(target))
        return replace(msgspec.convert(described | {"target": {"name": ""}}, Function), target=target)

    def load_request(
        self, function: Function, conditions: Conditions, sources: Mapping[str, str], *, traced: bool
    ) -> dict[str, Any]:
        listed = {"pre": conditions.pre, "post": conditions.post, "sources": dict(sources), "traced": traced}
        return _place(function.target) | listed

    def show(self, function: Function, value: Any) -> str:
        return Writer(function).value(value)

    def show_call(self, function: Function, arguments: Arguments) -> str:
        return Writer(function).one_line(arguments)

    def witness_code(self, function: Function, conditions: Conditions, kind: str, witness: CallWitness) -> str:
        return witness_program(function, kind, witness)

    def run_tests(
        self, function: Function, files: list[Path], sources: Mapping[str, str], setup: Setup, seconds: float
    ) -> TestRun:
        from polygraph.functions.languages.python_tests import run_tests

        target = function.target
        return run_tests(_interpreter(target, setup), function, files, sources, _with_project(target, setup), seconds)
