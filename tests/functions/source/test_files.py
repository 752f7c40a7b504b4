import subprocess
from pathlib import Path

import pytest

from polygraph.core.errors import Refusal
from polygraph.functions.source.files import is_test_file, read_source, source_files


def listed(folder):
    return [path.relative_to(folder).as_posix() for path in source_files(folder)]


def test_only_the_projects_own_source_is_listed(project):
    own = ["a b/é.ts", "a.py", "pkg/build/__init__.py", "z.jsx"]
    other = [".hidden/a.py", "env/pyvenv.cfg", "env/a.py", "node_modules/x/a.js", "dist/a.js", "a.d.ts", "a.min.js"]
    root = project(dict.fromkeys([*own, *other, "notes.txt"], "") | {"packed.js": "f(a,b);" * 500})
    (root / "dangling.py").symlink_to("nowhere")
    assert listed(root) == own


def test_what_git_ignores_is_left_out_unless_it_is_the_folder_named(project):
    root = project({".gitignore": "made/\n*_pb2.py\n", "a.py": "", "p/a_pb2.py": "", "p/b.py": "", "made/in/c.py": ""})
    subprocess.run(["git", "init", "-q"], check=True)
    assert listed(root) == ["a.py", "p/b.py"]
    assert listed(root / "p") == ["b.py"]
    assert listed(root / "made") == ["in/c.py"]
    assert listed(root / "made" / "in") == ["c.py"]


def test_test_files_are_known_by_name_or_folder():
    tests = ["test_a.py", "a_test.py", "conftest.py", "a.test.ts", "a.spec.jsx", "tests/a.py", "__tests__/a.js"]
    others = ["latest.py", "contest.js", "testing.py", "tests/data/a.py"]
    assert [name for name in tests + others if is_test_file(Path(name))] == tests


@pytest.mark.parametrize(
    ("encoding", "ending", "cookie"),
    [("utf-8-sig", "\r\n", ""), ("utf-16", "\n", ""), ("utf-8", "\r", ""), ("latin-1", "\r\n", "# coding: latin-1\n")],
)
def test_encodings_and_line_endings_give_the_same_text(project, encoding, ending, cookie):
    source = f"#!/bin/python\n{cookie}def café():\n    pass\n"
    assert read_source(project({"a.py": source.replace("\n", ending).encode(encoding)}) / "a.py") == source


@pytest.mark.parametrize("data", [b"x = '\xff'", b"# coding: no-such\n", b"# coding: rot13\n"])
def test_undecodable_source_is_refused_by_name(project, data):
    with pytest.raises(Refusal) as raised:
        read_source(project({"a.py": data}) / "a.py")
    assert (raised.value.slug, raised.value.file) == ("unreadable-file", "a.py")
