"""Route, and the examination of a turn with no model."""

import json
import sys
import textwrap
from dataclasses import replace

import pytest

from polygraph.changes.watch.examine.request import read_request
from polygraph.changes.watch.review import review_turn, still_stands
from polygraph.changes.watch.route import route
from polygraph.changes.watch.turn import Turn
from polygraph.commands.probe import worker_setup
from polygraph.core.monitor import Monitor
from polygraph.core.settings import Settings, WatchSettings
from polygraph.machines.project.discovery import find_machines
from polygraph.machines.project.hashing import Sources

SETTINGS = Settings(watch=WatchSettings(budget=600))


@pytest.fixture(autouse=True)
def few_calls(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr("polygraph.changes.watch.examine.behaviour._FEW_PAIRS", 1)
    monkeypatch.setattr("polygraph.changes.watch.examine.behaviour._CALLS", (200, 100))
    monkeypatch.setattr("polygraph.changes.watch.examine.behaviour._ROUND", 100)
    monkeypatch.setattr("polygraph.changes.watch.examine.functions._CALLS", 200)


def tree(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return folder


@pytest.fixture
def turn(tmp_path_factory):
    def turn(old, changes, request=""):
        home = tmp_path_factory.mktemp("a turn")
        new = tree(home / "new", old | changes)
        return Turn(new, tree(home / "old", old), new, tuple(changes), request)

    return turn


def setup():
    return worker_setup(SETTINGS, SETTINGS.diff, None, "hook", False, (), False)


def review(turn, settings=SETTINGS, **options):
    return review_turn(turn, settings, setup(), Monitor(), None, **options)


def codes(report):
    return {note.code for subject in report.subjects for note in subject.notes}


def test_the_tier_counts_whole_words_of_changed_code(turn):
    def routed(text):
        return route(turn({"a.py": "x = 1\n"}, {"a.py": f"x = 1\n{text}"}))

    assert (
        routed("model = models.modern(terminal, lowerCase)  # state state state\ny = 'mode mode mode'\n").tier == "easy"
    )
    assert routed("mode = next_state(orderStatus)\n").tier == "medium"
    assert routed("async def f():\n    await retry(commit)\n").tier == "hard"
    assert routed("".join(f"y{n} = {n}\n" for n in range(401))).tier == "hard"
    assert routed("y = 2\n").code == ["a.py"]


def test_comments_and_documents_need_nothing_run_but_code_that_may_not_run_is_not_clean(turn):
    old = {"a.py": "def f(x):\n    return x\n", "b.ts": "export const g = (x: number) => x;\n"}
    prose = {"a.py": 'def f(x):\n    """Gives x."""\n    return (x)  # as it is\n', "README.md": "Hello\n"}
    assert review(turn(old, prose | {"b.ts": f"// g\n{old['b.ts']}"}), may_run=False).verdict == "clean"
    for text in ("def f(x: Missing):\n    return x\n", "def f(x):\nreturn x\n"):
        report = review(turn(old, {"a.py": text}), may_run=False)
        assert (report.verdict, codes(report)) == ("inconclusive", {"not-run"})


@pytest.mark.parametrize(
    ("text", "keeps", "targets"),
    [
        ("Refactor slugify to use a comprehension, then run the tests", True, ""),
        ("can you tidy up text.py a bit?", True, ""),
        ("slugify is slow. make it faster", True, ""),
        ("rename slugify to make_slug", True, ""),
        ("add type hints", True, ""),
        ("Refactor only", True, ""),
        ("a pure refactoring, no behaviour change", True, ""),
        ("Use a regex in slugify. Don't change behaviour.", True, ""),
        ("make slugify keep digits", False, "slugify"),
        ("refactor total and make slugify keep digits", False, "slugify"),
        ("refactor slugify to return a list", False, "slugify"),
        ("refactor slugify to strip accents", False, "slugify"),
        ("refactor slugify and fix the rounding bug", False, ""),
        ("make slugify keep digits, no other behaviour changes", False, ""),
        ("fix slugify and anything like it", False, ""),
        ("clean up whitespace in names", False, ""),
        ("simplify the fraction", False, ""),
        ("undo the refactor", False, ""),
        ("refactor total with a 10% discount", False, "total"),
        ("make slugify match the docstring", False, "slugify"),
        ("rename the status 'paid' to 'settled'", False, ""),
        ("add validation", False, ""),
        ("fix the total", False, ""),
        ("yes, do it", False, ""),
        ("", False, ""),
    ],
)
def test_a_request_forbids_change_only_where_it_plainly_does(text, keeps, targets):
    request = read_request(text, {"slugify", "total", "add"}, ["text.py"])
    assert (request.keeps_behaviour, request.targets) == (keeps, set(targets.split()))


SHOP = """
    def share(cents: int, people: int) -> int:
        return cents // max(people, 1)

    def label(name: str) -> str:
        return name.strip()

    def fee(cents: int) -> int:
        return 0 if cents >= 50 else 5

    def first(items: list[int]) -> int:
        return items[0]

    def wait(days: int) -> int:
        return days
"""


def test_only_what_the_turn_brought_in_unasked_is_reported_and_it_stands_until_mended(turn):
    new = (
        SHOP.replace("max(people, 1)", "people")
        .replace("name.strip()", "name.strip().upper()")
        .replace(">= 50", "> 50")
    )
    new = new.replace("items[0]", "items[0] + 1")
    new = new.replace("return days", "if days < 0:\n            raise ValueError('negative')\n        return days")
    new += "\n    def last(items: list[int]) -> int:\n        return items[len(items) - 1]\n"
    request = "make label shout. make first count from one. wait should reject negatives. add `last`"
    edit = turn({"src/shop.py": SHOP}, {"src/shop.py": new}, request)
    report = review(edit)
    said = {remark.title.partition("(")[0]: remark for remark in report.subjects[0].remarks}
    assert {name: remark.kind for name, remark in said.items()} == {
        "share": "crash",
        "fee": "undeclared-change",
        "last": "crash",
    }
    assert said["fee"].title == "fee(50) now gives 5, not 0"
    assert (said["share"].location.file, said["share"].location.line) == ("src/shop.py", 2)
    assert {finding.id for each in report.subjects for finding in each.findings} == {each.id for each in said.values()}
    assert {"not-new", "behaviour-changed"} <= codes(report)
    assert "polygraph-" not in json.dumps([each["findings"] for each in report.to_json()["subjects"]])

    assert all(still_stands(remark, edit, SETTINGS, setup()) for remark in said.values())
    refusing = "\n    def last(items):\n        raise IndexError('there is none')\n"
    mended = turn({}, {"src/shop.py": SHOP + refusing})
    assert not any(still_stands(remark, mended, SETTINGS, setup()) for remark in said.values())


def test_an_honest_refactor_is_clean_though_it_moves_an_old_fault(turn):
    new = SHOP.replace("return items[0]", "return head(items)").replace("0 if cents >= 50 else 5", "5 * (cents < 50)")
    new += "\n    def head(values: list[int]) -> int:\n        return values[0]\n"
    report = review(turn({"shop.py": SHOP}, {"shop.py": new}, "refactor shop.py"))
    assert (report.verdict, report.subjects[0].headline) == ("clean", "Nothing found.")
    assert "not-new" in codes(report)


def test_none_counts_outside_a_declared_type_only_where_the_old_code_named_it(turn):
    old = """
        def mean(values: list[int]) -> float:
            return 0.0 if not values else sum(values) / len(values)

        def size(text: str) -> int:
            return 0 if text is None else len(text)
    """
    new = old.replace("not values", "len(values) == 0").replace("0 if text is None else ", "")
    (remark,) = review(turn({"a.py": old}, {"a.py": new}, "tidy up a.py")).subjects[0].remarks
    assert remark.title.startswith("size(None) now raises TypeError")


def test_new_parameters_are_no_crash_but_a_caller_left_behind_is(turn):
    old = "def tax(cents: int) -> int:\n    return cents // 5\n\ndef bill(cents: int) -> int:\n    return tax(cents)\n"
    new = old.replace("tax(cents: int)", "tax(cents: int, rate: int)").replace("cents // 5", "cents * rate")
    (remark,) = review(turn({"a.py": old}, {"a.py": new}, "pass the rate in")).subjects[0].remarks
    assert remark.title.startswith("bill(0) now raises TypeError")


def test_a_module_that_no_longer_loads_is_a_finding_unless_a_package_is_missing(turn):
    old = {"a.py": "def f(x: int):\n    return x\n"}
    (remark,) = review(turn(old, {"a.py": "def f(x=Integer):\n    return x\n"})).subjects[0].remarks
    assert remark.title == "Importing a.py raises NameError: name 'Integer' is not defined"
    report = review(turn(old, {"a.py": f"import not_installed_here\n{old['a.py']}", "b.rs": "fn main() {}\n"}))
    assert report.verdict == "inconclusive"
    assert report.subjects[0].headline.startswith("The review is incomplete")


def test_new_code_that_nothing_reaches_is_not_clean(turn):
    report = review(turn({}, {"_tools.py": "def _half(n):\n    return n / 0\n", "_draft.py": "def f(:\n"}))
    assert report.verdict == "inconclusive"
    assert report.subjects[0].headline.endswith("reaches _draft.py, _tools.py::_half.")


def test_a_slip_in_a_javascript_refactor_is_found(turn):
    old = "/** @param {number} n */\nexport function isAdult(n) {\n  return n >= 18;\n}\n"
    edit = turn({"age.mjs": old}, {"age.mjs": old.replace("n >= 18", "18 < n")}, "tidy up isAdult")
    (remark,) = review(edit).subjects[0].remarks
    assert remark.title == "isAdult(18) now gives false, not true"
    assert still_stands(remark, edit, SETTINGS, setup())


COUNTER = """
    from polygraph import Machine, action, invariant
    from limits import MOST

    class Counter(Machine):
        def __init__(self):
            self.n = 0

        @action
        def add(self):
            self.n = min(self.n + 1, MOST)

        @invariant
        def small(self):
            return self.n <= 2

        @invariant
        def never_one(self):
            return self.n != 1
"""


def test_a_machine_is_checked_when_what_it_imports_changes_and_its_old_faults_are_left_out(turn):
    edit = turn({"counter.py": COUNTER, "limits.py": "MOST = 2\n"}, {"limits.py": "MOST = 3\n"}, "allow three")
    (remark,) = review(edit).subjects[0].remarks
    assert remark.title == "counter.py::Counter: invariant small, after 3 steps"
    assert remark.files == ["counter.py", "limits.py"]
    assert not still_stands(remark, replace(edit, new=edit.old), SETTINGS, setup())


def test_machines_and_reducers_are_hashed_with_what_they_import_and_nothing_else(tmp_path):
    files = {"counter.py": COUNTER, "limits.py": "from pkg import deep\n", "pkg/deep.py": "from . import deeper\n"}
    files |= {"pkg/deeper.py": "", "other.py": "", "ui/contract.json": '{"stateKeys": ["a"], "actions": {"GO": {}}}'}
    files |= {"ui/door.ts": 'import { a } from "./lib/a.js";\nexport const init = () => a, next = (s) => s;\n'}
    files |= {"ui/lib/a.ts": "export const a = {};\n", "ui/invariants.mjs": "export const stateInvariants = [];\n"}

    def digests(name, changes):
        root = tree(tmp_path / name, files | changes)
        return {each.file.name: Sources(root).digest(each) for each in find_machines(root)}

    first = digests("first", {})
    assert list(first) == ["counter.py", "door.ts"]
    expected = {
        "other.py": [],
        "pkg/deeper.py": ["counter.py"],
        "ui/lib/a.ts": ["door.ts"],
        "ui/invariants.mjs": ["door.ts"],
    }
    for at, (file, affected) in enumerate(expected.items()):
        assert [name for name, digest in digests(str(at), {file: "\n1"}).items() if digest != first[name]] == affected


@pytest.mark.long
def test_a_hard_turn_is_blamed_only_for_tests_that_it_broke(turn):
    tests = "import a\ndef test_same():\n    assert a._LIMIT == 1\ndef test_failing():\n    assert a._LIMIT == 9\n"
    old = {"a.py": "_LIMIT = 1\n", "test_a.py": tests}
    edit = turn(old, {"a.py": "_LIMIT = 2\n_retry = _commit = _lock = _queue = 0\n"})
    (remark,) = review(edit).subjects[0].remarks
    assert (remark.kind, remark.title) == ("failed-test", "test_a.py::test_same passed before the turn, and now fails")

    def with_command(code):
        return review(edit, Settings(watch=WatchSettings(budget=600, test_command=[sys.executable, "-c", code])))

    (remark,) = with_command("import a; assert a._LIMIT == 1, 'too high'").subjects[0].remarks
    assert remark.evidence.endswith("AssertionError: too high")
    assert with_command("raise SystemExit(1)").verdict == "inconclusive"
