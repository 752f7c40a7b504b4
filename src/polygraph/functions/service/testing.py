"""A script: runs test files under pytest, or else unittest, with some source files replaced.

The request has `files` and `path`; and perhaps `sources`, `until`, the seconds after which no test starts,
and `record`, the names of the functions in each file whose calls are wanted.
"""

from __future__ import annotations

import json
import os
import runpy
import signal
import sys
import time
import unittest
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from typing import Any

_MOST_CALLS, _MOST_NOTICED = 200, 5_000_000


class _Outcomes(dict):  # type: ignore[type-arg]
    __hash__ = object.__hash__  # type: ignore[assignment]
    deadline = float("inf")
    problem = ""

    def interrupt(self, *_: Any) -> None:
        self.problem = "they did not finish in time"
        raise KeyboardInterrupt

    def pytest_runtest_setup(self, item: Any) -> None:
        if time.monotonic() > self.deadline:
            item.session.shouldstop = self.problem = "they did not finish in time"

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed or (report.when == "call" and report.passed):
            self[report.nodeid] = report.passed and self.get(report.nodeid, True)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self[report.nodeid] = False


class _Recorder:
    def __init__(self, wanted: dict[str, list[str]]) -> None:
        self._left = {(file, name): _MOST_CALLS for file, names in wanted.items() for name in names}
        self._noticed = 0
        self.calls: list[tuple[str, str, dict[str, str]]] = []

    def notice(self, frame: Any, *_: Any) -> None:
        code = frame.f_code
        self._noticed += 1
        if self._noticed > _MOST_NOTICED:  # watching slows every call
            sys.settrace(None)
        if self._left.get(key := (code.co_filename, code.co_name)):
            self._left[key] -= 1
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            given = {name: ascii(value) for name in names if _is_plain(value := frame.f_locals.get(name, _Recorder))}
            self.calls.append((*key, given))


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) in (list, tuple, set, dict):
        items = [*value, *value.values()] if type(value) is dict else value
        return depth < 4 and len(value) < 50 and all(_is_plain(item, depth + 1) for item in items)
    if type(value) in (str, bytes):
        return len(value) < 2000
    return value is None or (type(value) in (int, float, bool) and abs(value) < 1e100)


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
    sources, get_code = (
        {os.path.realpath(k): v for k, v in request.get("sources", {}).items()},
        SourceFileLoader.get_code,
    )

    def patched(loader: SourceFileLoader, name: str) -> Any:
        source = sources.get(os.path.realpath(loader.path))
        return get_code(loader, name) if source is None else compile(source, loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = patched  # type: ignore[method-assign, assignment]
    sys.path[:1] = request["path"]
    sys.dont_write_bytecode = True
    outcomes, recorder = _Outcomes(), _Recorder(request.get("record", {}))
    outcomes.deadline = time.monotonic() + request.get("until", outcomes.deadline)
    if request.get("is_background") and hasattr(os, "nice"):
        os.nice(10)
    if "until" in request and hasattr(signal, "alarm"):  # one long test must not cost the outcomes of all the others
        signal.signal(signal.SIGALRM, outcomes.interrupt)
        signal.alarm(int(request["until"]) + 2)
    sys.settrace(recorder.notice if request.get("record") else None)
    if find_spec("pytest"):
        import pytest

        options = ["-q", "-p", "no:cacheprovider", "-o", "addopts=", "--continue-on-collection-errors"]
        pytest.main([*options, *request["files"]], plugins=[outcomes])
    else:
        for each in request["files"]:
            _without_pytest(each, outcomes)
    with open(answer_file, "w") as file:
        json.dump({"outcomes": outcomes, "problem": outcomes.problem, "calls": recorder.calls}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
