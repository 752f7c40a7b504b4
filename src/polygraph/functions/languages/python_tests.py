"""Runs a project's Python tests against patched source, which stays off the disk."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec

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
    return run_files(python, root, files, setup, seconds, sources=dict(sources), path=[package_of(file)[0], root])


def run_files(python: str, root: Path, files: list[Path], setup: Setup, seconds: float, **options: object) -> TestRun:
    """`options` are those of the script's request."""
    with tempfile.TemporaryDirectory(prefix="polygraph-") as folder:
        request, answer = Path(folder, "request.json"), Path(folder, "answer.json")
        request.write_text(json.dumps({"files": files, **options}, default=str))
        command = [python, str(_SCRIPT), str(request), str(answer)]
        done = run_confined(command, setup.sandbox, setup.environment, str(root), seconds, folder)
        try:
            run = msgspec.json.decode(answer.read_bytes(), type=TestRun)
        except (OSError, ValueError, msgspec.MsgspecError):
            run = TestRun({})
    if run.outcomes:
        return run
    last_words = done.stdout.strip().rpartition("\n")[2]
    return TestRun({}, problem="they did not finish in time" if done.timed_out else last_words or "none was collected")
