"""Runs a project's tests on a copy of it, in which `sources` are written."""

import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from polygraph.core.files import shown
from polygraph.execution.confined import run_confined
from polygraph.execution.javascript import find_esbuild, find_node, find_package, manifest, node_environment
from polygraph.functions.languages.contract import Setup, TestRun
from polygraph.functions.languages.javascript.instrument import prepared
from polygraph.functions.languages.javascript.loading import module_file
from polygraph.functions.languages.javascript.modules import Project, needs_build

_HERE = Path(__file__).parent
_MOST_FILES = 20_000
_LARGEST_COPY = 2**20
_LEFT_OUT = (".git", ".polygraph", ".venv", "venv", "__pycache__", ".next", "coverage")
#: Each runner's arguments, which end with the option that names the report.
_RUNNERS = {
    "vitest": ("run", "--reporter=json", "--coverage.enabled=false", "--outputFile"),
    "jest": (
        "--json",
        "--runInBand",
        "--ci",
        "--coverage=false",
        "--watchman=false",
        "--runTestsByPath",
        "--outputFile",
    ),
}


class _TooLarge(Exception):
    pass


def _copy(root: Path, copy: Path, sources: Mapping[str, str]) -> None:
    """Packages and large files are linked. A link within the project leads to the copy."""

    def link(path: Path) -> None:
        real = path.resolve()
        inside = path.is_symlink() and real.is_relative_to(root) and "node_modules" not in real.relative_to(root).parts
        (copy / path.relative_to(root)).symlink_to(copy / real.relative_to(root) if inside else real)

    count = 0
    for folder, subfolders, names in os.walk(root):
        here = Path(folder)
        (copy / here.relative_to(root)).mkdir()
        packages = "node_modules" in here.relative_to(root).parts
        for path in (here / name for name in (*subfolders, *names)):
            if (count := count + 1) > _MOST_FILES:
                raise _TooLarge
            if (
                path.name in _LEFT_OUT
                or path == copy.parent
                or (packages and path.name.startswith((".vite", ".cache")))
            ):
                pass
            elif path.is_symlink() or (packages and path.name[0] != "@") or path.stat().st_size > _LARGEST_COPY:
                link(path)
            elif path.is_dir():
                continue
            elif path.is_file():
                with suppress(PermissionError):
                    shutil.copy(path, copy / path.relative_to(root))
            if path.name in subfolders:
                subfolders.remove(path.name)
    for name, source in sources.items():
        (path := copy / Path(name).resolve().relative_to(root)).unlink(missing_ok=True)
        path.write_text(source, encoding="utf-8", newline="")


class Tests:
    def __init__(self, root: Path, setup: Setup, seconds: float) -> None:
        self._root = root
        self._setup = setup
        self._node = find_node(setup.environment)
        self._deadline = time.monotonic() + seconds
        self._problem = "They hold no test."

    def run(self, files: list[Path], sources: Mapping[str, str]) -> TestRun:
        outcomes: dict[str, bool] = {}
        with tempfile.TemporaryDirectory(prefix="polygraph-", ignore_cleanup_errors=True) as folder:
            self._scratch = Path(folder).resolve()
            self._copy = self._scratch / "project"
            try:
                _copy(self._root, self._copy, sources)
            except _TooLarge:
                return TestRun({}, problem=f"The project has more than {_MOST_FILES} files to copy.")
            except OSError as error:
                return TestRun({}, problem=f"The project could not be copied: {error.strerror}.")
            for file in files:
                copied = self._copy / file.resolve().relative_to(self._root)
                for name, passed in self._run_file(file, copied):
                    label = f"{shown(file)}::{name}" if name else shown(file)
                    outcomes[label] = outcomes.get(label, True) and passed
        return TestRun(outcomes, problem="" if outcomes else self._problem)

    def _run_file(self, file: Path, copied: Path) -> Iterator[tuple[str, bool]]:
        project = Project()
        imported = project.module(copied).specifiers
        named = [name for name in _RUNNERS if any(re.fullmatch(f"@?{name}(/.*)?", each) for each in imported)]
        installed = [name for name in named or _RUNNERS if find_package(name, file)]
        if "node:test" not in imported and installed:
            return self._with_runner(installed[0], file, copied)
        if named:
            self._problem = f"They need {named[0]}, which is not installed."
            return iter(())
        return self._with_node(project, file, copied)

    def _start(self, arguments: list[str], file: Path, copied: Path, *readable: Path) -> tuple[str, bool]:
        """Run Node, and give what it wrote to the report and whether it succeeded."""
        (report := self._scratch / "report").write_text("")
        home = next((f for f in copied.parents if f.is_relative_to(self._copy) and manifest(f)), self._copy)
        needed = (*self._setup.sandbox.readable, *map(str, (self._root, *readable)))
        environment = node_environment(self._setup.environment) | {"CI": "true", "NO_COLOR": "1"}
        environment.pop("NODE_TEST_CONTEXT", None)
        seconds = max(self._deadline - time.monotonic(), 0)
        sandbox = replace(self._setup.sandbox, readable=needed)
        done = run_confined([self._node, *arguments], sandbox, environment, home, seconds, self._scratch)
        said = next((line for line in done.stdout.splitlines() if "Error" in line), "").strip()[:200]
        if done.returncode:
            self._problem = "They did not finish in time." if done.timed_out else f"They did not run. {said}".strip()
        return report.read_text(encoding="utf-8", errors="replace"), not done.returncode

    def _with_runner(self, name: str, file: Path, copied: Path) -> Iterator[tuple[str, bool]]:
        package = find_package(name, file)
        assert package
        programs = manifest(package).get("bin")
        program = package / str(programs.get(name) if isinstance(programs, dict) else programs)
        *options, output = _RUNNERS[name]
        arguments = [str(program), *options, f"{output}={self._scratch / 'report'}", str(copied)]
        report, _ = self._start(arguments, file, copied, package.parent)
        with suppress(ValueError, KeyError):
            for suite in json.loads(report)["testResults"]:
                tests = [test for test in suite["assertionResults"] if test["status"] in ("passed", "failed")]
                yield from ((test["fullName"].strip(), test["status"] == "passed") for test in tests)

    def _with_node(self, project: Project, file: Path, copied: Path) -> Iterator[tuple[str, bool]]:
        modules = project.graph([copied])
        esbuild = find_esbuild(file) if (bundled := needs_build(modules)) else None
        texts = [prepared(module, 0, 0, traced=False, bundled=bundled).text for module in modules]
        plan = {
            "entry": str(copied),
            "files": [module_file(project, module, text) for module, text in zip(modules, texts, strict=True)],
            "esbuild": esbuild and str(esbuild),
            "sandbox": asdict(self._setup.sandbox) | {"scratch": str(self._scratch)},
        }
        (self._scratch / "plan.json").write_text(json.dumps(plan))
        arguments = [
            f"--test-reporter={(_HERE / 'reporter.mjs').as_uri()}",
            f"--test-reporter-destination={self._scratch / 'report'}",
            *map(str, (_HERE / "tests.mjs", self._scratch / "plan.json")),
        ]
        report, succeeded = self._start(arguments, file, copied, *([esbuild.resolve().parent] if esbuild else []))
        outcomes = []
        with suppress(ValueError):  # a line was cut short
            for line in report.splitlines():
                outcomes.append(tuple(json.loads(line)))
        yield from outcomes
        if outcomes or succeeded:  # a script of bare assertions is one test, and so is ending cleanly
            yield "", succeeded or not all(passed for _, passed in outcomes)
