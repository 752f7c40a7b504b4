"""A diff's findings as pytest or `node:test` files. They run each witness's own program, and need no Polygraph."""

import json
import re

from polygraph.core.change import ChangeFinding

_ABOUT = "Written by `polygraph diff --pin`. Each test fails until its change is reverted or declared."
_DECLARE = (
    "To declare a change, add its id here, or describe it and pin again. Its test then expects the new behaviour."
)
_PYTEST = '''"""{about}"""

import os
import subprocess
import sys
from pathlib import Path

# {declare}
DECLARED = {declared}
FOLDER = Path(__file__).resolve().parent / {folder}


def assert_behaviour(id, before, after, *lines):
    __tracebackhide__ = True
    try:
        done = subprocess.run(
            [sys.executable, "-B", "-X", "utf8", "-c", "\\n".join(lines)],
            cwd=FOLDER,
            env={{**os.environ, "PYTHONHASHSEED": "1", "PYTHONOPTIMIZE": ""}},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=30,
            check=False,
        )
        outcome = (done.stderr if done.returncode else done.stdout).rstrip("\\r\\n").rpartition("\\n")[2][:2000]
    except subprocess.TimeoutExpired:
        outcome = "does not return"
    wanted = after if id in DECLARED else before
    if outcome != wanted and not (wanted.startswith("raises") and outcome.startswith(wanted + ":")):
        raise AssertionError(f"Expected {{wanted}}, and got {{outcome}}. Revert the change, or declare {{id}}.")
'''
_NODE = """// {about}

{imports}

// {declare}
const declared = {declared};
const folder = path.resolve({here}, {folder});

function assertBehaviour(id, before, after, ...lines) {{
  const options = {{ cwd: folder, input: lines.join("\\n"), encoding: "utf8", timeout: 30_000 }};
  const done = spawnSync(process.execPath, ["--input-type=module"], options);
  const printed = done.stdout.replace(/[\\r\\n]+$/, "").split("\\n").at(-1).slice(0, 2000);
  const outcome = done.error ? "does not return" : done.status ? "is missing" : printed;
  const wanted = declared.includes(id) ? after : before;
  if (wanted.startsWith("raises") && outcome.startsWith(`${{wanted}}:`)) return;
  assert.equal(outcome, wanted, done.stderr || undefined);
}}
"""


def can_pin(finding: ChangeFinding) -> bool:
    return finding.kind == "undeclared-change" and bool(finding.witness.code)


def _arguments(finding: ChangeFinding) -> list[str]:
    """An error's wording is held only where it is what changed."""
    witness = finding.witness
    sides = [witness.before, witness.after]
    if witness.aspect != "wording":
        sides = [each.partition(":")[0] if each.startswith("raises ") else each for each in sides]
    return [finding.id, *sides, *witness.code.rstrip("\n").split("\n")]


def _declared(findings: list[ChangeFinding]) -> str:
    return json.dumps([each.id for each in findings if each.standing == "declared"])


def pytest_file(findings: list[ChangeFinding], folder: str) -> str:
    text = _PYTEST.format(about=_ABOUT, declare=_DECLARE, declared=_declared(findings), folder=repr(folder))
    for finding in findings:
        name = re.sub(r"\W+", "_", f"{finding.name}_{finding.id}", flags=re.ASCII).strip("_")
        text += f"\n\ndef test_{name}():\n    assert_behaviour(\n"
        text += "".join(f"        {each!r},\n" for each in _arguments(finding)) + "    )\n"
    return text


def node_file(findings: list[ChangeFinding], folder: str, imports: str, here: str) -> str:
    parts = {"about": _ABOUT, "declare": _DECLARE, "declared": _declared(findings), "folder": json.dumps(folder)}
    text = _NODE.format(imports=imports, here=here, **parts)
    for finding in findings:
        text += f"\ntest({json.dumps(f'{finding.name} [{finding.id}]')}, () => {{\n  assertBehaviour(\n"
        text += "".join(f"    {json.dumps(each)},\n" for each in _arguments(finding)) + "  );\n});\n"
    return text
