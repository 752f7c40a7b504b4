"""JavaScript and TypeScript, for `probe`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from polygraph.core.errors import Refusal
from polygraph.core.evidence import CallWitness
from polygraph.execution.javascript import find_esbuild, find_node, node_environment, package_root
from polygraph.execution.worker import Worker
from polygraph.functions.languages.contract import Arguments, Conditions, Function, Setup, Target, TestRun
from polygraph.functions.languages.javascript.calls import Writer, show_call
from polygraph.functions.languages.javascript.definitions import public_names
from polygraph.functions.languages.javascript.describe import describe
from polygraph.functions.languages.javascript.loading import load_request
from polygraph.functions.languages.javascript.modules import Project, needs_build
from polygraph.functions.languages.javascript.witness import witness_code
from polygraph.functions.source.syntax import GRAMMARS


def _file(target: Target) -> Path:
    if target.file is None:
        message = f"`{target.module}:{target.name}` names a module, which only Python has."
        raise Refusal("unknown-function", message, f"Write it as FILE::{target.name}.")
    return Path(os.path.abspath(target.file))


class JavaScript:
    name = "javascript"
    service = str(Path(__file__).with_name("service.mjs"))
    suffixes = tuple(suffix for suffix, grammar in GRAMMARS.items() if grammar != "python")

    def functions(self, file: Path) -> list[str]:
        return public_names(Project().module(file))

    def start(self, target: Target, setup: Setup, hash_seed: int, while_waiting: Callable[[], None]) -> Worker:
        node, file = find_node(setup.environment), _file(target)
        modules = Project().graph([file])
        readable = {package_root(file), *(module.path.parent for module in modules)}
        readable |= {folder / "node_modules" for folder in file.parents}
        if needs_build(modules):
            readable.add(find_esbuild(file).resolve().parent)
        sandbox = replace(setup.sandbox, readable=(*setup.sandbox.readable, *sorted(map(str, readable))))
        return Worker(
            node,
            self.service,
            node_environment(setup.environment),
            hash_seed=hash_seed,
            memory_ceiling=setup.memory,
            while_waiting=while_waiting,
            sandbox=sandbox,
            node=True,
            folder=setup.folder,
        )

    def describe(self, target: Target, worker: Worker) -> Function:
        return describe(target, _file(target))

    def load_request(
        self, function: Function, conditions: Conditions, sources: Mapping[str, str], *, traced: bool
    ) -> dict[str, Any]:
        return load_request(function, conditions, sources, traced)

    def show(self, function: Function, value: Any) -> str:
        return Writer(function).value(value)

    def show_call(self, function: Function, arguments: Arguments) -> str:
        return show_call(function, arguments)

    def witness_code(self, function: Function, conditions: Conditions, kind: str, witness: CallWitness) -> str:
        return witness_code(function, conditions, kind, witness)

    def run_tests(
        self, function: Function, files: list[Path], sources: Mapping[str, str], setup: Setup, seconds: float
    ) -> TestRun:
        from polygraph.functions.languages.javascript.testing import Tests

        home = Path(function.signature.file)
        reached = [module.path.resolve().parent for module in Project().graph([home, *files])]
        folders = [package_root(home.resolve()), *reached, *(Path(path).resolve().parent for path in sources)]
        return Tests(Path(os.path.commonpath(folders)), setup, seconds).run(files, sources)
