"""Runs the examples in the docs. In expected output, `...` stands for any text."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from helpers import ROOT, in_process

from polygraph.cli.manual import manual

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.M | re.S)


def pattern(expected):
    lines = [
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n" for line in expected
    ]
    return "".join(lines)


SLOW_PAGES = ("lifecycle.md", "performance.md", "probe.md", "reproduce.md", "tutorial-change.md")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.long] * (page.name in SLOW_PAGES))
        for page in PAGES
        if "```console" in page.read_text()
    ],
)
def test_examples_give_the_output_shown(page, monkeypatch):
    for folder in ("examples", "benchmarks"):
        shutil.copytree(ROOT / folder, folder)
    Path("pyproject.toml").touch()
    monkeypatch.setenv("POLYGRAPH_NO_MEMORY", str(int(page.name != "memory.md")))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(text)
        for example in re.split(r"^\$ ", text, flags=re.M)[1:] if language == "console" else ():
            command, *expected = example.splitlines()
            program, *words = shlex.split(command)
            if program == "polygraph" and page.name != "README.md":  # which stands for all in starting the command
                output = in_process(*words).stdout
            else:
                output = subprocess.run([program, *words], capture_output=True, text=True).stdout
            assert re.fullmatch(pattern(expected), output), f"{command}\n{output}"


def test_the_settings_example_is_accepted():
    _, title, text = BLOCK.findall((ROOT / "docs" / "reference.md").read_text())[0]
    Path(title).write_text(text)
    shutil.copy(ROOT / "examples" / "single_charge.py", ".")
    assert "600 s, 8.0 GiB" in in_process("check", "single_charge.py").stdout


def test_every_code_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*") if path.suffix in (".py", ".mjs"))
    used = set(re.findall(r'(?:Refusal|refusal|refuse|Note|Excuse|_not_run|doubt|__init__)\(\s*"([a-z-]+)"', source))
    used.remove("polygraph")  # the language server's name
    rows = re.findall(r"^(?:\| )?(`[^|]*)", (ROOT / "docs" / "errors.md").read_text(), re.M)
    assert used == {code for row in rows for code in re.findall(r"`([a-z-]+)`", row)}


def test_the_reference_of_commands_is_current():
    assert (ROOT / "docs" / "commands.md").read_text() == manual(), "Run ./dev docs"


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs" / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")} - {"README.md"}


def test_the_architecture_names_every_package_and_dependency():
    text = (ROOT / "docs" / "architecture.md").read_text()
    named = " ".join(re.findall(r"^\| ([^|]*)", text, re.M))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = chain(project["dependencies"], *project["optional-dependencies"].values())
    libraries = {re.match(r"tree-sitter|[\w-]+", each)[0] for each in needed} - {project["name"]}
    source = ROOT / "src" / "polygraph"
    folders = ("*", "changes/*", "changes/diff/*", "functions/*", "machines/*")
    packages = {file.parent.name for folder in folders for file in source.glob(f"{folder}/__init__.py")}
    assert libraries | packages <= set(re.findall(r"[\w-]+", named))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(errors="replace"), re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ]
