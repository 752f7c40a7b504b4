"""Findings as a pytest file. It needs the `polygraph` command, but not the package in the project's environment."""

import os
import re
from pathlib import Path

from polygraph.core.display import plural
from polygraph.core.errors import Refusal
from polygraph.core.evidence import REPORT_FORMAT, Finding, Note, Report, Subject
from polygraph.core.files import shown, write_text

_MARK = '"""Written by `polygraph check --pin`.'
_HEADER = f'''{_MARK} Each test fails until its finding is mended."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


def assert_mended(file, machine, constants, finding, steps, step_timeout):
    __tracebackhide__ = True
    command = [sys.executable, "-m", "polygraph"] if find_spec("polygraph") else [shutil.which("polygraph")]
    if command == [None]:
        pytest.fail("This test needs the `polygraph` command, or the polygraph-check package.", pytrace=False)
    witness = {{"steps": [{{"action": action, "args": args}} for action, args in steps]}}
    subject = {{
        "name": f"{{Path(__file__).resolve().parent / file}}::{{machine}}",
        "scope": {{"set": constants}},
        "findings": [{{**finding, "witness": witness}}],
    }}
    done = subprocess.run(
        [*command, "rerun", "-", "--step-timeout", str(step_timeout)],
        input=json.dumps({{"format": {REPORT_FORMAT}, "subjects": [subject]}}),
        env={{**os.environ, "VIRTUAL_ENV": sys.prefix}},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
'''


def require_replaceable(path: Path) -> None:
    if not os.path.exists(path):
        return
    if (
        not path.is_file()
        or not os.access(path, os.R_OK)
        or (path.stat().st_size and _MARK.encode() not in path.read_bytes()[:200])
    ):
        raise Refusal(
            "unwritable-file", "--pin would replace a file that it did not write.", "Choose another path.", shown(path)
        )


def write_pin(report: Report, path: Path) -> Note:
    """With no findings it writes nothing, so that an earlier pin stays as a regression test."""
    tests = [_test(subject, finding, path) for subject in report.subjects for finding in subject.findings]
    if not tests:
        return Note("pin", f"There is no finding to pin, so {shown(path)} was not written.")
    write_text(path, _HEADER + "".join(tests))
    return Note("pin", f"Wrote {plural(len(tests), 'test')} to {shown(path)}.")


def _test(subject: Subject, finding: Finding, pin: Path) -> str:
    scope = subject.scope
    file = Path(os.path.relpath(Path(scope["file"]).resolve(), pin.resolve().parent)).as_posix()
    name = re.sub(r"\W+", "_", f"{finding.name}_{finding.id}", flags=re.ASCII).strip("_")
    steps = "".join(f"            {(step.action, step.args)!r},\n" for step in finding.witness.steps)
    return f"""

def test_{name}():
    assert_mended(
        file={file!r},
        machine={scope["machine"]!r},
        constants={scope["set"]!r},
        finding={ {"id": finding.id, "kind": finding.kind, "name": finding.name}!r},
        steps=[
{steps}        ],
        step_timeout={scope["bounds"]["step_timeout"]!r},
    )
"""
