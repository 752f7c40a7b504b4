"""JavaScript and TypeScript, on one side of a diff."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from polygraph.changes.diff.contract import Universe
from polygraph.changes.diff.languages import javascript_programs
from polygraph.changes.diff.languages.contract import SCRIPT, Focus, Public, Surface
from polygraph.core.errors import Refusal
from polygraph.core.files import shown
from polygraph.core.values import canonical
from polygraph.execution.confined import Completed, run_confined
from polygraph.execution.javascript import find_esbuild, find_node, manifest
from polygraph.functions.languages.contract import Arguments, Conditions, Function, Setup, Target, TestRun
from polygraph.functions.languages.javascript import JavaScript
from polygraph.functions.languages.javascript.definitions import (
    DEFAULT,
    Definition,
    common_exports,
    definitions,
    public_names,
)
from polygraph.functions.languages.javascript.describe import describe, formals
from polygraph.functions.languages.javascript.literals import literal
from polygraph.functions.languages.javascript.loading import load_request, positional
from polygraph.functions.languages.javascript.modules import TYPES, Module, Project
from polygraph.functions.languages.javascript.testing import Tests
from polygraph.functions.probe.runner import Runner
from polygraph.functions.source import syntax

_PRIVATE = re.compile(r"\b(?:private|protected)\s+(?:(?:static|readonly|override|get)\s+)*([\w$]+)")
_ENTRY = re.compile(r"((src|source|lib)/)?index\.[cm]?[jt]sx?")


class JavaScriptDialect(JavaScript):
    service = str(Path(__file__).parent.parent / "node" / "service.mjs")
    confirming_pairs = 2

    def __init__(self, universe: Universe, setup: Setup, watched: set[tuple[str, int]], *, is_typed: bool) -> None:
        self.tree = universe.side.tree
        find_node(setup.environment)
        tools = [str(find_esbuild(self.tree / "index.ts").resolve().parent)] if is_typed else []
        self.setup = replace(setup, sandbox=replace(setup.sandbox, readable=(*setup.sandbox.readable, *tools)))
        self.caller: Function | None = None
        self._project = Project()
        files = {file for file, _ in watched}
        self._watched = {str(self.tree / f): frozenset(line for file, line in watched if file == f) for f in files}

    def modules_for(self, files: set[str], sources: list[str]) -> dict[str, str]:
        """A package with one entry point offers only what that exports."""
        declared = manifest(self.tree)
        offered = declared.get("exports", {})
        has_subpaths = isinstance(offered, dict) and any(re.match(r"\./(?!package\.json)", key) for key in offered)
        entries = [each for each in sources if _ENTRY.fullmatch(each) and self._project.module(self.tree / each).esm]
        if entries and not has_subpaths and declared.keys() & {"main", "exports", "module"}:
            name = str(declared.get("name") or "index").rpartition("/")[2]
            return {entries[-1]: name}
        return {file: _dotted(file) for file in sources if file in files}

    def _exports(self, module: Module, depth: int = 0) -> Iterator[str]:
        yield from module.exports
        for other in filter(None, (self._project.follow(module, each) for each in module.stars if depth < 8)):
            yield from (name for name in self._exports(other, depth + 1) if name != DEFAULT)

    def survey(self, runner: Runner, file: str, module: str, surface: Surface) -> None:
        own = self._project.module(self.tree / file)
        if own.broken and not definitions(own):
            raise Refusal("syntax-error", "The file does not parse.", "Mend the syntax.", file, own.broken)
        found = [(name, own, definitions(own)[name]) for name in public_names(own)]
        is_module = bool(own.exports or own.stars)
        if is_module or re.search(r"\bexport\b|\bexports\b", own.source):
            reachable = {DEFAULT, *common_exports(own)}
            found = [each for each in found if each[2].path[0] in reachable]
        for name in dict.fromkeys(self._exports(own)):
            home, local = self._project.exported(own, name) or (own, name)
            surface.present.add(f"{module}.{name}")
            within = [each for each in definitions(home).values() if each.path[0] == local and each.public]
            found += [(".".join([local if name == DEFAULT else name, *each.path[1:]]), home, each) for each in within]
            is_type = all(node.type in TYPES for node in home.declared.get(local, []))
            if not is_type and not any(len(each.path) == 1 for each in within) and name != DEFAULT:
                place = (home.path.relative_to(self.tree).as_posix(), local)
                known = Public(f"{module}.{name}", "constant", Target(local, file=home.path), place, can_run=False)
                surface.public[known.name] = replace(known, identity=canonical(place))
        surface.present |= {f"{module}.{name}" for name in (*common_exports(own), *own.imports)}
        for name, home, definition in found:
            if not definition.path[-1].startswith("_") and home.path.is_relative_to(self.tree):
                surface.public[f"{module}.{name}"] = self._public(f"{module}.{name}", home, definition)
        surface.present |= surface.public.keys()

    def _public(self, name: str, home: Module, definition: Definition) -> Public:
        key = home.path.relative_to(self.tree).as_posix(), definition.name
        parameters = []
        for each in formals(definition.node):
            default = literal(each.default) if each.default else []
            written = canonical(default[0]) if default and isinstance(default[0], int | float | str) else ""
            parameters.append([each.name, "rest" if each.rest else "positional", each.optional or each.rest, written])
        kind, target = "method" if definition.owned else "function", Target(definition.name, file=home.path)
        return Public(name, kind, target, key, syntax.line(definition.node), canonical(key), parameters)

    def counterpart(self, function: Function, target: Target) -> Function:
        assert target.file
        return describe(target, target.file)

    def load_request(
        self, function: Function, conditions: Conditions, sources: Mapping[str, str], *, traced: bool
    ) -> dict[str, Any]:
        old = self.caller or function
        is_old = old.signature.file == function.signature.file
        request = load_request(function, conditions if is_old else Conditions(), sources, traced, self._watched)
        request["parameters"] = positional(old.signature)
        for label, maker in old.makers.items():
            methods = {name: positional(method) for name, method in maker.methods.items()}
            request["makers"].get(label, {}).update(constructor=positional(maker.constructor), methods=methods)
        hidden = {name for file in request["files"] for name in _PRIVATE.findall(file["text"])}
        return request | {"hidden": sorted(hidden)}

    def show_call(self, function: Function, arguments: Arguments) -> str:
        return "; ".join(arguments[SCRIPT]) if SCRIPT in arguments else super().show_call(function, arguments)

    def program(self, function: Function, arguments: Arguments, focus: Focus) -> str:
        return javascript_programs.observing(function, arguments, focus, self.tree)

    def inspection(self, public: Public, aspect: str) -> str:
        assert public.target.file
        return javascript_programs.inspecting(public.target.file, public.target.name, aspect, self.tree)

    def run_program(self, code: str, seconds: float) -> Completed:
        command = [find_node(self.setup.environment), "--no-warnings", "--input-type=module", "-e", code]
        with tempfile.TemporaryDirectory(prefix="polygraph-") as scratch:
            return run_confined(command, self.setup.sandbox, self.setup.environment, self.tree, seconds, scratch)

    def run_suite(
        self, files: list[str], record: Mapping[str, list[str]], seconds: float, *, is_background: bool = False
    ) -> TestRun:
        paths = [self.tree / each for each in files if re.search(r"(^|/|[._-])(test|spec)s?\b", each)]
        if not paths:
            return TestRun({}, problem="there are none")
        run = Tests(self.tree, self.setup, seconds).run(paths, {})
        named = {name.removeprefix(f"{shown(self.tree)}/"): passed for name, passed in run.outcomes.items()}
        return TestRun(
            {name: passed for name, passed in named.items() if "::" in name or not passed} or named, problem=run.problem
        )


def _dotted(file: str) -> str:
    return re.sub(r"^(src|source|lib)\.|\.index$", "", Path(file).with_suffix("").as_posix().replace("/", "."))
