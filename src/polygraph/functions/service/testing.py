"""A script: runs test files under pytest, or else unittest, with some source files replaced."""

from __future__ import annotations

import json
import os
import runpy
import sys
import unittest
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from typing import Any


class _Outcomes(dict):  # type: ignore[type-arg]
    __hash__ = object.__hash__  # type: ignore[assignment]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed or (report.when == "call" and report.passed):
            self[report.nodeid] = report.passed and self.get(report.nodeid, True)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self[report.nodeid] = False


def _without_pytest(file: str, outcomes: _Outcomes) -> None:
    sys.path.append(os.path.dirname(file))
    try:
        found = runpy.run_path(file, run_name="tests")
    except Exception:
        outcomes[os.path.basename(file)] = False
        return
    for name, value in found.items():
        cases: Any = []
        if isinstance(value, type) and issubclass(value, unittest.TestCase):
            cases = [(f"{name}::{t}", value(t)) for t in unittest.defaultTestLoader.getTestCaseNames(value)]
        elif name.startswith("test") and hasattr(value, "__code__") and not value.__code__.co_argcount:
            cases = [(name, unittest.FunctionTestCase(value))]
        for label, case in cases:
            outcomes[f"{os.path.basename(file)}::{label}"] = case.run(unittest.TestResult()).wasSuccessful()


def main(request_file: str, answer_file: str) -> None:
    with open(request_file) as file:
        request = json.load(file)
    sources, get_code = {os.path.realpath(k): v for k, v in request["sources"].items()}, SourceFileLoader.get_code

    def patched(loader: SourceFileLoader, name: str) -> Any:
        source = sources.get(os.path.realpath(loader.path))
        return get_code(loader, name) if source is None else compile(source, loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = patched  # type: ignore[method-assign, assignment]
    sys.path[:1] = request["path"]
    sys.dont_write_bytecode = True
    outcomes = _Outcomes()
    if find_spec("pytest"):
        import pytest

        options = ["-q", "-p", "no:cacheprovider", "-o", "addopts=", "--continue-on-collection-errors"]
        pytest.main([*options, *request["files"]], plugins=[outcomes])
    else:
        for each in request["files"]:
            _without_pytest(each, outcomes)
    with open(answer_file, "w") as file:
        json.dump(outcomes, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
