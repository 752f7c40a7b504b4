import ast
import importlib.util
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import codes, counts, found, in_process, in_process_json, note
from reducers import BARE, SAM, check_reducer, save

from polygraph.commands import COMMANDS
from polygraph.commands.machine import machine_named
from polygraph.core.errors import Refusal
from polygraph.core.monitor import Monitor
from polygraph.core.rules import Candidate
from polygraph.machines.check.run import check_machine
from polygraph.machines.model.api import Effect
from polygraph.machines.model.attach import with_written_rules
from polygraph.machines.model.history import count_step
from polygraph.machines.model.spec import Spec
from polygraph.machines.model.step import judge
from polygraph.machines.project.discovery import find_machines
from polygraph.machines.project.hashing import Sources
from polygraph.machines.rules.precheck import precheck
from polygraph.machines.rules.written import remove_rule, rules_in, write_rule

long = pytest.mark.long
MACHINE, RULES = Path("machine.py"), Path("machine.rules.py")
ORDER = """
PAID = "paid"

@dataclass
class Order(Machine):
    status: str = "new"
    n: int = 0

    @action
    def pay(self):
        require(self.status == "new", "paid already")
        self.status = PAID
        emit("charge")

    @action
    def ship(self):
        require(self.status == PAID, "unpaid")
        self.status = "shipped"

    @action
    def poke(self):
        self.n = (self.n + 1) % 3
        emit("ping")

    @invariant
    def small(self):
        return self.n <= 2
"""
SYSTEM = """
from polygraph.systems import effect, reaction

@dataclass
class Order(Machine, effects=[effect("charge", ok="charged"), effect("receipt")]):
    status: str = "new"

    @action
    def pay(self):
        require(self.status == "new")
        self.status = "paying"
        emit("charge")

    @reaction
    def charged(self):
        self.status = "paid"
        emit("receipt")

    @terminal
    def done(self):
        return self.status == "paid"
"""
PYTHON_REDUCER = """
def init(): return {"status": "out", "failures": 0}
def next(s, action, data):
    if action == "LOG_OUT" and s["status"] == "in": return s | {"status": "out"}
    if action != "LOG_IN" or s["status"] != "out": return s
    if data["result"] == "right": return {"status": "in", "failures": 0}
    return {"status": "locked" if s["failures"] >= 2 else "out", "failures": s["failures"] + 1}
"""


def rule(name, expression, role="invariant", **others):
    return Candidate(role, name, expression, **others)


def confirm(candidate, machine="Order", file=MACHINE, **options):
    return write_rule(file, machine, candidate, "tester", **options)


def prechecked(file, rules, **bounds):
    """By expression. They all have one name, which must not matter."""
    candidates = [rule("same", expression, role) for role, expression in rules]
    precheck(*machine_named(file, **bounds), Monitor(), candidates)
    return {each.expression: each.precheck for each in candidates}


def test_each_candidate_gets_its_own_outcome_whatever_the_others_do(write):
    expected = {
        ("invariant", "self.n < 3"): "holds",
        ("invariant", "self.n < 2"): "fails",
        ("invariant", "self.n"): "error",
        ("invariant", "self.n <"): "error",
        ("invariant", "True or nowhere"): "error",
        ("invariant", "self.missing"): "error",
        ("invariant", "(yield)"): "error",
        ("invariant", "implies(self.n > 5, False)"): "vacuous",
        ("step_rule", "setattr(before, 'n', 9) is None and setattr(self, 'n', 9) is None"): "holds",
        **{("step_rule", f"before.n < {most} > self.n"): "holds" for most in range(3, 9)},
        ("reject_rule", "step.reason == 'unpaid'"): "fails",
        ("reachable", "self.status == PAID"): "holds",
        ("reachable", "self.n == 7"): "fails",
        ("leads_to", "self.status == PAID, self.status == 'shipped'"): "fails",
        ("leads_to", "self.n == 1"): "error",
    }
    outcomes = prechecked(write(ORDER), expected)
    assert {e: each.status for e, each in outcomes.items()} == {e: status for (_, e), status in expected.items()}
    assert [step.action for step in outcomes["self.n < 2"].witness.steps] == ["poke", "poke"]
    assert "`nowhere` is not defined" in outcomes["True or nowhere"].detail


def test_history_is_exact_or_else_undecided(write):
    expected = {
        "emitted(self, 'charge') <= 1": "holds",
        "emitted(self, 'ping') <= 5": "fails",
        "self.status != 'shipped' or happened(self, 'pay')": "holds",
        "emitted(self, 'ping') == happened(self, 'poke')": "bounded",
        "emitted(self, 'pign') <= 1": "vacuous",
        "not happened(self, 'pya')": "error",
    }
    outcomes = prechecked(write(ORDER), [("invariant", each) for each in expected])
    assert {expression: each.status for expression, each in outcomes.items()} == expected
    assert len(outcomes["emitted(self, 'ping') <= 5"].witness.steps) == 6


def test_a_bound_leaves_a_candidate_bounded_and_never_holding(write):
    outcomes = prechecked(write(ORDER), [("invariant", "self.n < 3"), ("reachable", "self.n == 7")], max_states=2)
    assert [each.status for each in outcomes.values()] == ["bounded", "bounded"]


@long
def test_a_candidate_that_hangs_or_exits_spoils_no_other(write):
    expressions = ["all(True for _ in iter(int, 1))", "__import__('os')._exit(1)", "self.n < 3", "self.n < 2"]
    outcomes = prechecked(write(ORDER), [("invariant", each) for each in expressions], step_timeout=0.2)
    assert [each.status for each in outcomes.values()] == ["error", "error", "holds", "fails"]


@long
def test_counters_that_multiply_states_are_searched_apart(write):
    actions = "".join(f"    @action\n    def a{n}(self): pass\n" for n in range(16))
    rules = [("invariant", f"happened(self, 'a{n}') >= 0") for n in range(16)]
    outcomes = prechecked(write(f"class Many(Machine):\n{actions}"), rules, max_states=20_000)
    assert {each.status for each in outcomes.values()} == {"holds"}


def test_both_engines_count_history_alike_and_only_when_a_rule_names_it(write, early_tables):
    target, bounds = machine_named(write(ORDER.replace("% 3", "% 70").replace("<= 2", "<= 99")))
    rules = [
        rule("few", "implies(self.n == 69, emitted(self, 'charge') < 1 or emitted(self, 'ping') < 2)"),
        rule("ordered", "step.action != 'ship' or happened(before, 'pay')", "step_rule"),
    ]
    target = replace(target, rules=rules, own_rules=False)
    bounds = {name: machine_named("machine.py", engine=name)[1] for name in ("reference", "tables")}
    reference, tables = (check_machine(target, each, Monitor(), brief=True)[0] for each in bounds.values())
    assert tables.stats["engine"] == "tables"
    assert found(tables) == found(reference) == {("invariant", "few"): 70}
    assert counts(tables) == counts(reference) == (3 * 73, 5 * 73)
    assert [each["name"] for each in tables.scope["rules"]] == ["few", "ordered"]


def test_a_check_of_a_folder_enforces_the_written_rules_of_each_machine_and_says_so(write):
    write(ORDER + "\n@dataclass\nclass Other(Machine):\n    n: int = 0\n    @action\n    def go(self): self.n = 1\n")
    confirm(rule("one_ping", "emitted(self, 'ping') <= 1 or self.status == PAID"))
    confirm(rule("zero", "self.n == 0"), "Other")
    order, other = COMMANDS["check"].run(Monitor(), target=".").subjects
    assert (found(order), found(other)) == ({("invariant", "one_ping"): 2}, {("invariant", "zero"): 1})
    assert order.findings[0].location.file == "machine.rules.py"
    assert order.scope["written"] == {"machine.rules.py": ["one_ping"]}
    assert counts(other) == (2, 2)


def test_a_systems_written_rules_see_what_its_reactions_emit(write):
    write(SYSTEM)
    confirm(rule("one_receipt", "emitted(self, 'receipt') <= 1"))
    confirm(rule("asked", "step.action != 'charged' or happened(before, 'pay')", "step_rule"))
    output = in_process("check", "machine.py").stdout
    assert "invariant one_receipt, after 3 steps" in output
    assert "holds     asked" in output
    assert "2 rules from machine.rules.py" in output


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("login.cjs", BARE),
        pytest.param("login.py", PYTHON_REDUCER, marks=long),
        pytest.param("log in.js", SAM, marks=long),
    ],
)
@pytest.mark.parametrize("history", [True, pytest.param(False, marks=long)])
def test_a_reducer_is_checked_with_written_rules_beside_its_own(name, source, history):
    written = [
        rule("few", "self.failures < 3"),
        rule("resets", "implies(self.status == 'in', self.failures == 0 and before['status'] == 'out')", "step_rule"),
        rule("frozen", "self.status != 'locked'", "reject_rule"),
        *[rule("once", "happened(self, 'LOG_OUT') <= 1")] * history,
    ]
    for each in written:
        confirm(each, None, Path(name))
    subject = check_reducer(source, name, limit=2)
    expected = {("invariant", "few"): 3, ("invariant", "tries"): 2, ("reject-rule", "frozen"): 4}
    assert found(subject) == expected | ({("invariant", "once"): 4} if history else {})
    assert {"name": "resets", "kind": "step_rule", "status": "holds"} in subject.scope["rules"]


def test_a_replay_judges_a_reducers_written_rules():
    window = {"pre": {"status": "out", "failures": 0}, "action": "LOG_IN", "data": {"result": "wrong"}}
    window["post"] = {"status": "out", "failures": 1}
    save(
        {"login.py": PYTHON_REDUCER, "contract.json": {"stateKeys": ["status", "failures"], "actions": {"LOG_IN": {}}}}
    )
    save({"run.ndjson": json.dumps(window) + "\n"})
    confirm(rule("never_fails", "self.failures == 0"), None, Path("login.py"))
    confirm(rule("once", "happened(self, 'LOG_IN') <= 1"), None, Path("login.py"))
    report = in_process_json("replay", "login.py", "--contract", "contract.json", "--traces", "run.ndjson")
    assert [each["name"] for subject in report["subjects"] for each in subject["findings"]] == ["never_fails"]
    assert report["subjects"][-1]["scope"]["unjudged"] == ["once"]


def test_replay_and_draw_say_which_rules_about_history_they_leave_out(write):
    write(ORDER)
    confirm(rule("one_ping", "emitted(self, 'ping') <= 1"))
    window = {"pre": {"status": "new", "n": 0}, "action": "poke", "data": {}, "post": {"status": "new", "n": 1}}
    save({"run.ndjson": json.dumps(window) + "\n"})
    for code, words in {
        "rule-unjudged": ("replay", MACHINE, "--traces", "run.ndjson"),
        "history-not-drawn": ("draw", MACHINE, "--figure", "graph", "--output", "graph.svg"),
    }.items():
        (subject,) = in_process_json(*words)["subjects"]
        (message,) = (each["message"] for each in subject["notes"] if each["code"] == code)
        assert "`one_ping`" in message


def test_a_method_of_the_same_name_is_kept_and_both_are_checked(write, check):
    write(ORDER)
    assert confirm(rule("small", "self.n < 9")).name == "small_2"
    confirm(rule("tiny", "self.n < 1"))
    subject = check(ORDER + "\n    @invariant\n    def tiny(self): return self.n < 2\n")
    assert found(subject) == {("invariant", "tiny"): 2, ("invariant", "tiny (written)"): 1}
    assert note(subject, "rule-clash").location.file == "machine.rules.py"


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('machine = "Order"', 'machine = "Ordre"', "bad-rules"),
        pytest.param('machine = "Order"', "pass", "bad-rules", marks=long),
        pytest.param("FORMAT = 1", "FORMAT = 2", "newer-format", marks=long),
        pytest.param("FORMAT = 1", "<<<<<<< HEAD", "syntax-error", marks=long),
        pytest.param("import PAID", "import GONE", "import-error", marks=long),
    ],
)
def test_rules_that_would_not_be_judged_are_refused_at_their_line(write, check, old, new, code):
    write(ORDER)
    confirm(rule("open", "self.status != PAID"))
    RULES.write_text(RULES.read_text().replace(old, new))
    subject = check(ORDER)
    assert codes(subject) == [code]
    assert subject.notes[0].location.file == "machine.rules.py"


def test_what_a_person_wrote_outlives_writing_removing_and_revising(write):
    write(ORDER)
    edited, noted, plain = rule("a", "self.n < 5"), rule("b", "self.n < 6"), rule("c", "implies(self.n, PAID)")
    for each in (edited, noted, plain):
        confirm(each)
    own = "\n    # mine\n    @invariant\n    def mine(self):\n        return self.n != 4\n"
    text = RULES.read_text().replace("self.n < 5", "self.n < 4").replace("self.n < 6", "self.n < 6  # why") + own
    RULES.write_bytes(
        b"\xef\xbb\xbf" + text.replace("implies(self.n,", "implies( self.n,").replace("\n", "\r\n").encode()
    )

    assert "edited by hand" in confirm(rule("a", "self.n < 7"), replacing=edited.id).clashes[0]
    assert "edited by hand" in remove_rule(MACHINE, "Order", noted.id).clashes[0]
    assert not remove_rule(MACHINE, "Order", plain.id).clashes
    assert [(each.name, each.expression, each.is_by_hand) for each in rules_in(MACHINE, "Order")] == [
        ("a", "self.n < 4", True),
        ("b", "self.n < 6", True),
        ("mine", "self.n != 4", True),
        ("a_2", "self.n < 7", False),
    ]
    assert own.replace("\n", "\r\n").encode() in RULES.read_bytes()
    assert b"implies" not in RULES.read_bytes()
    assert b"PAID" not in RULES.read_bytes()


def test_undo_restores_the_file_unless_somebody_has_changed_it(write):
    write(ORDER)
    first = confirm(rule("a", "self.n < 5"))
    text = RULES.read_text()
    second = confirm(rule("b", "self.n < 6"))
    with pytest.raises(Refusal, match="has changed"):
        first.undo()
    second.undo()
    assert RULES.read_text() == text
    first.undo()
    assert not RULES.exists()


def test_the_file_is_clean_and_a_ledgers_text_stays_text(write):
    write(ORDER)
    text = 'ends here """\nimport os  # noqa\r\x00\u2028\ud800 \\'
    clauses = " and ".join(f"(self.n != {n} or self.status in ('new', PAID))" for n in range(5, 9))
    loop = f"not any(each > self.n + 100 for each in {list(range(30))} if each)"
    write_rule(MACHINE, "Order", rule("a", f"implies({clauses}, {loop})  # gone", words=text, evidence=[text]), text)
    confirm(rule("b", clauses, words="word " * 50))
    tree = ast.parse(RULES.read_text())
    assert [type(node).__name__ for node in tree.body] == ["Expr", "ImportFrom", "ImportFrom", "Assign", "ClassDef"]
    assert [type(node).__name__ for node in tree.body[-1].body[1].body] == ["Expr", "Return"]
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "E,F,I,W,B,UP", RULES]
    assert subprocess.run(ruff, capture_output=True, text=True).stdout == "All checks passed!\n"
    for bad in (rule("a(self): pass\n    def b", "True"), rule("c", "True\nimport os"), rule("c", "True", "action")):
        with pytest.raises(Refusal, match="cannot be written"):
            confirm(bad)


def test_the_imports_of_a_file_that_only_a_newer_python_can_parse_are_still_followed(write, tmp_path):
    imports = "import a, b as c  # )\nfrom d import (  # )\n x,\n y)\nif x: from \\\n e import *; __import__('f')\n"
    write(f"{imports}syntax of the future\n{ORDER}")
    for name in "abcdef":
        (tmp_path / f"{name}.py").touch()
    (machine,) = find_machines(tmp_path)
    assert [file.stem for file in Sources(tmp_path).files_of(machine)] == [*"abdef", "machine"]


def test_the_gates_digest_changes_with_the_written_rules(write, tmp_path):
    write(ORDER)
    (machine,) = find_machines(tmp_path)
    digest = Sources(tmp_path).digest(machine)
    confirm(rule("a", "self.n < 5"))
    assert find_machines(tmp_path) == [machine]
    assert Sources(tmp_path).digest(machine) != digest


@pytest.mark.parametrize("decorator", ["@dataclass", "@dataclass(slots=True)"])
def test_a_program_loads_the_rules_from_the_class_and_keeps_their_counts(write, monkeypatch, decorator):
    write(ORDER.replace("@dataclass", decorator))
    confirm(rule("once", "emitted(self, 'charge') <= 1"))
    found_at = importlib.util.spec_from_file_location(name := f"shop_{len(decorator)}", MACHINE.resolve())
    monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(found_at))
    found_at.loader.exec_module(module)
    with_written_rules(module.Order)
    cls = with_written_rules(module.Order)
    order, (_, once), answers = cls(), Spec(cls).with_role("invariant"), []
    for _ in range(2):
        count_step(order, "pay", [Effect("charge", {})])
        answers.append(judge(once, order))
    assert answers == [True, False]
