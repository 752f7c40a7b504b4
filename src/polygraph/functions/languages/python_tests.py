"""Runs a project's Python tests against patched source, which stays off the disk."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from polygraph.core.files import project_root
from polygraph.execution.confined import run_confined
from polygraph.execution.importing import package_of
from polygraph.functions.languages.contract import Function, Setup, TestRun

_SCRIPT = Path(__file__).parent.parent / "service" / "testing.py"


def run_tests(
    python: str, function: Function, files: list[Path], sources: Mapping[str, str], setup: Setup, seconds: float
) -> TestRun:
    file = Path(function.signature.file)
    root = project_root(file) if files[0].is_relative_to(project_root(file)) else project_root(files[0])
    with tempfile.TemporaryDirectory(prefix="polygraph-") as folder:
        request, answer = Path(folder, "request.json"), Path(folder, "answer.json")
        paths = [str(each) for each in (package_of(file)[0], root)]
        request.write_text(json.dumps({"files": list(map(str, files)), "sources": dict(sources), "path": paths}))
        command = [python, str(_SCRIPT), str(request), str(answer)]
        done = run_confined(command, setup.sandbox, setup.environment, str(root), seconds, folder)
        try:
            outcomes = json.loads(answer.read_text())
        except (OSError, ValueError):
            outcomes = {}
    if outcomes:
        return TestRun(outcomes)
    last_words = done.stdout.strip().rpartition("\n")[2]
    return TestRun({}, "they did not finish in time" if done.timed_out else last_words or "none was collected")
