from pathlib import Path

import pytest

from polygraph.changes.diff.edits.hunks import hunks_between, undone
from polygraph.functions.source.document import Document


def between(name, old, new):
    return hunks_between(name, Document(Path(name), old), Document(Path(name), new))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (
            "a.py",
            "def f(a, b=1):\n  return g(a, 'x')",
            'def f(a: int, b: str = 1) -> int:\n "Doc."\n return g(a, "x",)',
        ),
        ("a.py", "def f(): pass\ndef g(): return 1", "def g(): return 1  # moved\ndef f(): pass"),
        ("a.ts", "export function f(a) { return a }", "type A = 1;\nexport function f<T>(a: T): T { return a as T; }"),
    ],
)
def test_comments_annotations_and_layout_are_no_change(name, old, new):
    assert between(name, old, new) == []


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", "def f(a):\n return a[1:]", "def f(a):\n return a[:1]"),
        ("a.py", "def f(a):\n return (a,)", "def f(a):\n return (a)"),
        ("a.py", "def f(a):\n return b'x'", "def f(a):\n return 'x'"),
        ("a.py", "def f(a):\n if a:\n  g()\n  h()\n", "def f(a):\n if a:\n  g()\n h()\n"),
        ("a.py", "class A:\n @x\n def f(s, a=1):\n  g()\n  return a\n", "class A:\n def f(s, a=2):\n  return a\n"),
        ("a.py", "import a\nX = 1\ndef f(): return X\n", "X = 2\ndef g(): return X\n"),
        ("a.js", "function f(a) { if (a) { g(); } h(); }", "function f(a) { if (!a) { g(); i(); } }"),
        ("a.js", "const f = (a) => `a ${a}`;", "const f = (a) => `a  ${a}`;"),
    ],
)
def test_a_small_change_is_seen_and_undoing_its_hunks_takes_it_back(name, old, new):
    hunks = between(name, old, new)
    assert hunks
    for _ in range(2):  # a header's undoing holds its bodies, which then need their own
        new = undone(hunks[0].documents[1], hunks) if hunks else new
        hunks = between(name, old, new)
    assert hunks == []
