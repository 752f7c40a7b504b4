"""Python, on one side of a diff."""

import keyword
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from polygraph.changes.diff.contract import Universe
from polygraph.changes.diff.languages import python_programs
from polygraph.changes.diff.languages.contract import SCRIPT, Focus, Public, Surface
from polygraph.core.errors import Refusal
from polygraph.execution.confined import Completed, run_confined
from polygraph.functions.languages.contract import Arguments, Conditions, Function, Setup, Target, TestRun
from polygraph.functions.languages.python import IMPORT_SECONDS, Python
from polygraph.functions.languages.python_tests import run_files
from polygraph.functions.probe.runner import Runner

_MOST_MODULES = 2000


class PythonDialect(Python):
    service = "polygraph.changes.diff.service.service:ComparisonService"
    #: Each has hash seeds of its own, and the order of a set of two is the same under half of all seeds.
    confirming_pairs = 10

    def __init__(self, universe: Universe, setup: Setup, watched: set[tuple[str, int]]) -> None:
        self.tree, self.setup = universe.side.tree, replace(setup, python=universe.python)
        self.caller: Function | None = None
        self._roots = sorted(universe.roots or [self.tree], key=lambda root: -len(root.parts))
        self._watched: dict[str, list[int]] = {}
        for file, line in sorted(watched):
            self._watched.setdefault(str(self.tree / file), []).append(line)

    def _module(self, file: str) -> str:
        path = self.tree / file
        root = next((root for root in self._roots if path.is_relative_to(root)), self.tree)
        steps = path.relative_to(root).with_suffix("").parts
        is_importable = all(step.isidentifier() and not keyword.iskeyword(step) for step in steps)
        return ".".join(steps).removesuffix(".__init__") if is_importable else ""

    def modules_for(self, files: set[str], sources: list[str]) -> dict[str, str]:
        packages = {(folder / "__init__.py").as_posix() for file in files for folder in Path(file).parents}
        named = {file: self._module(file) for file in sources if file in files or file in packages}
        public = {file: name for file, name in named.items() if name and "._" not in f".{name}"}
        return dict(sorted(public.items(), key=lambda pair: pair[1].count("."))[:_MOST_MODULES])

    def survey(self, runner: Runner, file: str, module: str, surface: Surface) -> None:
        found = runner.request("survey", IMPORT_SECONDS, module=module, watched=self._watched)
        if found is None or not Path(found["file"] or "").is_relative_to(self.tree):
            message = "Importing it ended the process." if found is None else f"`{module}` names another module."
            raise Refusal("import-error", message, "Check that the project's root is where it is imported from.", file)
        surface.ran |= {(Path(path).relative_to(self.tree).as_posix(), line) for path, line in found["ran"]}
        surface.present |= {f"{module}.{name}" for name in found["names"]}
        for entry in found["entries"]:
            name, home = f"{module}.{entry['name']}", Path(entry.get("file") or found["file"])
            key = home.relative_to(self.tree).as_posix() if home.is_relative_to(self.tree) else file
            (surface.borrowed if entry.get("is_borrowed") else surface.public)[name] = Public(
                name,
                entry["kind"],
                Target(entry["name"], module=module),
                (key, entry.get("defined", entry["name"])),
                entry.get("line", 0),
                entry.get("identity", name),
                entry.get("parameters"),
                entry.get("value", ""),
                entry["kind"] != "constant" and not entry.get("is_abstract"),
            )

    def counterpart(self, function: Function, target: Target) -> Function:
        return replace(function, target=target)

    def load_request(
        self, function: Function, conditions: Conditions, sources: Mapping[str, str], *, traced: bool
    ) -> dict[str, Any]:
        own = [("self", "positional")] * bool(function.owner)
        described = {
            "parameters": own + [(each.name, each.kind) for each in function.signature.parameters],
            "makers": msgspec.to_builtins(function.makers),
            "pre": conditions.pre,
        }
        place = {"name": function.target.name, "module": function.target.module, "sources": dict(sources)}
        return place | {"traced": traced, "watched": self._watched, "described": described}

    def show_call(self, function: Function, arguments: Arguments) -> str:
        if SCRIPT in arguments:
            return ("\n" if any("\n" in each for each in arguments[SCRIPT]) else "; ").join(arguments[SCRIPT])
        return python_programs.OperatorWriter(function).one_line(arguments)

    def _paths(self) -> list[str]:
        return [root.relative_to(self.tree).as_posix() for root in self._roots if root.is_relative_to(self.tree)]

    def program(self, function: Function, arguments: Arguments, focus: Focus) -> str:
        return python_programs.observing(function, arguments, focus, self._paths())

    def inspection(self, public: Public, aspect: str) -> str:
        return python_programs.inspecting(public.target, aspect, self._paths())

    def run_program(self, code: str, seconds: float) -> Completed:
        environment = self.setup.environment | {"PYTHONHASHSEED": "1", "PYTHONWARNINGS": "ignore"}
        command = [self.setup.python or sys.executable, "-B", "-X", "utf8", "-c", code]
        with tempfile.TemporaryDirectory(prefix="polygraph-") as scratch:
            return run_confined(command, self.setup.sandbox, environment, self.tree, seconds, scratch)

    def run_suite(
        self, files: list[str], record: Mapping[str, list[str]], seconds: float, *, is_background: bool = False
    ) -> TestRun:
        paths = [self.tree / each for each in files if Path(each).name.startswith("test") or "_test." in each]
        if not paths:
            return TestRun({}, problem="there are none")
        wanted = {str(self.tree / file): names for file, names in record.items()}
        python, options = (
            self.setup.python or sys.executable,
            {"path": self._roots, "record": wanted, "is_background": is_background},
        )
        return run_files(python, self.tree, paths, self.setup, seconds + 5, **options, until=seconds)
