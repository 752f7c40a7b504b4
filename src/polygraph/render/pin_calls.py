"""A probe's findings as pytest or `node:test` files. They run each witness's own code, and need no Polygraph."""

import json
import os
import re
from pathlib import Path

from polygraph.core.evidence import CallFinding

_ABOUT = "Written by `polygraph probe --pin`. Each test fails until its finding is mended."
_PYTEST = '''"""{about}"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent / {folder}


def assert_mended(*lines):
    """A deliberate `raise` in the project's code mends a finding too."""
    __tracebackhide__ = True
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", "\\n".join(lines)],
        cwd=FOLDER,
        env={{**os.environ, "PYTHONHASHSEED": "1", "PYTHONOPTIMIZE": ""}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    file, source = [("", ""), *re.findall(r'File "(.*)", line \\d+, in .*(?=\\n *(.*))', done.stderr)][-1]
    is_own = not file.startswith(os.path.dirname(os.__file__)) and "-packages" not in file
    is_refusal = is_own and re.match(r"(if .*: )?raise (?!AssertionError)\\w", source)
    if done.returncode != 0 and not is_refusal:
        pytest.fail(done.stderr or f"The witness ended with status {{done.returncode}}.", pytrace=False)
'''
_NODE = """// {about}

{imports}

const folder = path.resolve({here}, {folder});

// A deliberate `throw` in the project's code mends a finding too.
function assertMended(...lines) {{
  const options = {{ cwd: folder, input: lines.join("\\n"), encoding: "utf8", timeout: 120_000 }};
  const done = spawnSync(process.execPath, ["--input-type=module"], options);
  const [, file, source, carets] = done.stderr.match(/^(.*):\\d+\\n(.*)\\n(\\s*)\\^/m) ?? [];
  const isOwn = file !== undefined && !/^node:|node_modules|\\[eval|\\[stdin/.test(file);
  const thrown = isOwn && source.slice(carets.length);
  const isRefusal = thrown && /^throw\\s+new\\b|^new\\s+\\w*Error\\b/.test(thrown);
  assert.ok(done.status === 0 || isRefusal, done.stderr || `The witness ended with ${{done.signal ?? done.status}}.`);
}}
"""
_MODULES = {"assert": "assert", "{ spawnSync }": "child_process", "path": "path", "{ test }": "test"}


def _folder(pin: Path) -> str:
    """Witnesses run from the folder where the probe ran."""
    return Path(os.path.relpath(Path.cwd().resolve(), pin.resolve().parent)).as_posix()


def _lines(finding: CallFinding) -> list[str]:
    return finding.witness.code.rstrip("\n").split("\n")


def pytest_file(findings: list[CallFinding], pin: Path) -> str:
    text = _PYTEST.format(about=_ABOUT, folder=repr(_folder(pin)))
    for at, finding in enumerate(findings):
        again = f"_{at}" * any(each.id == finding.id for each in findings[:at])
        name = re.sub(r"\W+", "_", f"{finding.name}_{finding.kind}_{finding.id}{again}", flags=re.ASCII).strip("_")
        text += f"\n\ndef test_{name}():\n    assert_mended(\n"
        text += "".join(f"        {line!r},\n" for line in _lines(finding)) + "    )\n"
    return text


def _is_es_module(pin: Path) -> bool:
    if pin.suffix != ".js":
        return pin.suffix != ".cjs"
    manifest = next((f / "package.json" for f in pin.resolve().parents if os.path.isfile(f / "package.json")), None)
    return bool(manifest and re.search(rb'"type"\s*:\s*"module"', manifest.read_bytes()))


def node_opening(pin: Path) -> tuple[str, str]:
    """The imports of a test file, and the expression for its own folder."""
    if _is_es_module(pin):
        listed, form = _MODULES | {"{ fileURLToPath }": "url"}, 'import {} from "node:{}";'
        here = "path.dirname(fileURLToPath(import.meta.url))"
    else:
        listed, form, here = _MODULES, 'const {} = require("node:{}");', "__dirname"
    return "\n".join(form.format(*each) for each in listed.items()), here


def node_file(findings: list[CallFinding], pin: Path) -> str:
    imports, here = node_opening(pin)
    text = _NODE.format(about=_ABOUT, imports=imports, here=here, folder=json.dumps(_folder(pin)))
    for finding in findings:
        text += f"\ntest({json.dumps(f'{finding.name}: {finding.kind} [{finding.id}]')}, () => {{\n  assertMended(\n"
        text += "".join(f"    {json.dumps(line)},\n" for line in _lines(finding)) + "  );\n});\n"
    return text
