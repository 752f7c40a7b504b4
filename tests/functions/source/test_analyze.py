import os
from pathlib import Path

import pytest
from helpers import polygraph

CHAIN = {
    "a.py": "from b import middle, RATE\ndef top():\n    middle()\n",
    "b.py": "RATE = 2\ndef middle():\n    Leaf()\nclass Leaf:\n    def __init__(self):\n        middle(len([]))\n",
}


def steps(report, direction):
    return [(call["depth"], call["caller"], call["text"]) for query in report[direction] for call in query["calls"]]


def test_callers_and_callees_go_as_deep_as_asked_and_end_at_cycles(project, analyze):
    project(CHAIN)
    assert steps(analyze("b.py", callers="Leaf"), "callers") == [(1, "middle", "Leaf")]
    assert steps(analyze("b.py", callers="Leaf", depth=9), "callers") == [
        (1, "middle", "Leaf"),
        (2, "top", "middle"),
        (2, "Leaf.__init__", "middle"),
    ]
    assert steps(analyze(callees="a.py::top", depth=9), "callees") == [
        (1, "top", "middle"),
        (2, "middle", "Leaf"),
        (3, "Leaf.__init__", "middle"),
        (3, "Leaf.__init__", "len"),
    ]
    assert [query["name"] for query in analyze(callers="__init__")["callers"]] == ["Leaf.__init__"]


def test_imported_symbols_say_where_they_are_defined(project, analyze):
    project(CHAIN)
    assert [symbol["target"] for symbol in analyze("a.py")["files"][0]["symbols"]] == [
        {"name": "middle", "file": "b.py", "line": 2},
        {"name": "RATE", "file": "b.py", "line": None},
    ]


@pytest.mark.parametrize(
    ("target", "options", "code", "remedy"),
    [
        (".", {"callers": "midle"}, "unknown-function", "`middle`"),
        (".", {"callees": "c.py::top"}, "missing-file", ".py"),
        ("aa.py", {}, "missing-file", "`a.py`"),
        ("a.py::top", {}, "missing-file", "--callers"),
        ("pyproject.toml", {}, "no-source", "TypeScript"),
        ("empty", {}, "no-source", "folder"),
        ("bad.py", {}, "unreadable-file", "UTF-8"),
        (".", {"depth": 2}, "bad-option", ""),
        (".", {"callers": "top", "depth": 0}, "bad-option", ""),
    ],
)
def test_bad_input_is_refused_with_a_remedy(project, analyze, target, options, code, remedy):
    project(CHAIN | {"empty/notes.txt": "", "bad.py": b"\xff"})
    report = analyze(target, **options)
    assert (report["verdict"], report["notes"][0]["code"]) == ("refused", code)
    assert remedy in report["notes"][0]["remedy"]


def test_an_unreadable_file_does_not_stop_a_folder(project, analyze):
    project(CHAIN | {"bad.py": b"\xff"})
    report = analyze()
    assert (report["verdict"], report["stats"]["functions"]) == ("inconclusive", 3)
    assert [(note["code"], note["location"]["file"]) for note in report["notes"]] == [("unreadable-file", "bad.py")]


PYTHON_REST = "    def n(self):\n        return after()\n\ndef after():\n    pass\n"
SCRIPT_REST = "  }\n  n() {\n    return after();\n  }\n}\nfunction after() {}\n"


@pytest.mark.parametrize(
    ("name", "source", "lines"),
    [
        ("a.py", "class C:\n    def m(self):\n        y = f(1, [2\n" + PYTHON_REST, [3]),
        ("a.py", "class C:\n    def m(self):\n        if y\n            z = 1\n" + PYTHON_REST, [3]),
        ("a.py", "class C:\n    def m(self:\n        pass\n" + PYTHON_REST, [2]),
        ("a.py", "class C:\n    def m(self):\n" + PYTHON_REST, [3]),
        ("a.py", 'x = (\ns = """\ndef no():\n"""\nclass C:\n    y = $\n' + PYTHON_REST, [1, 6]),
        ("a.py", "class C:\n    x = 0777\n" + PYTHON_REST, [2]),
        ("a.js", "class C {\n  m() {\n    f(1, [2\n" + SCRIPT_REST, [3]),
        ("a.ts", "function f() {\n  if (x) {\n}\nclass C {\n  m() {\n" + SCRIPT_REST, [3]),
    ],
)
def test_what_follows_a_syntax_error_is_still_listed_and_resolved(project, analyze, name, source, lines):
    project({name: source})
    report = analyze(name)
    assert report["verdict"] == "inconclusive"
    assert [(note["code"], note["location"]["line"]) for note in report["notes"]] == [
        ("syntax-error", n) for n in lines
    ]
    (listing,) = report["files"]
    assert [definition["name"] for definition in listing["definitions"]][-2:] == ["C.n", "after"]
    assert (listing["calls"][-1]["caller"], listing["calls"][-1]["target"]["name"]) == ("C.n", "after")


def test_syntax_that_is_only_newer_is_no_error(project, analyze):
    project({"a.py": "def f[T](x: T): pass", "a.ts": "interface Box<in out T> {}\nexport type * from './b';"})
    assert analyze()["verdict"] == "clean"


def counted(report):
    return report["stats"].pop("parsed"), report["stats"].pop("reused")


def test_a_second_run_parses_only_what_changed(project, analyze):
    project(CHAIN)
    first, second = analyze(), analyze()
    assert (counted(first), counted(second)) == ((2, 0), (0, 2))
    assert first == second
    stamp = os.stat("b.py")
    project({"b.py": CHAIN["b.py"].replace("def middle", "def muddle")})
    os.utime("b.py", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    third = analyze()
    assert counted(third) == (1, 1)
    assert third["files"][0]["calls"][0]["resolution"] == "unresolved"


def test_a_damaged_or_unwritable_cache_changes_no_result(project, analyze, monkeypatch):
    project(CHAIN)
    first = analyze()
    counted(first)
    for damage in (lambda data: data[:20], lambda data: data.replace(b"middle", b"muddle")):
        for entry in Path(".polygraph").glob("source-*/*"):
            entry.write_bytes(damage(entry.read_bytes()))
        assert (counted(again := analyze()), again) == ((2, 0), first)
    monkeypatch.setenv("POLYGRAPH_DIR", "a.py/under-a-file")
    assert (counted(again := analyze()), again) == ((2, 0), first)


def test_the_command_line_lists_functions_and_errors(project):
    project({"a b.py": "def f(:\n    pass\nasync def g(x: int = 1):\n    g(); x.y()\n"})
    done = polygraph("analyze", "a b.py")
    assert done.returncode == 3
    assert "     3  async g(x: int = 1)\n          calls      g\n" in done.stdout
    assert "[syntax-error]" in done.stdout and "a b.py:1  def f(:" in done.stdout
