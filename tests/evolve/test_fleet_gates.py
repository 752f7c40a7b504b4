"""Systems under `evolve`: pending work, effects, and parents and children of either age."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest
from helpers import in_process, in_process_json

from polygraph.runtime import Runtime

INVOICE = """
from dataclasses import dataclass

from polygraph import Machine, action, emit, implies, invariant, require, terminal
from polygraph.systems import effect, history, reaction, set_timer

CHARGE = effect("charge", {"cents": int}, ok="charged", failed="declined", twice=False, reversible=False)


@dataclass
class Invoice(Machine, effects=[CHARGE, effect("receipt")]):
    status: str = "draft"

    @action
    def send(self):
        require(self.status == "draft")
        self.status = "open"
        set_timer("expire", 3600)

    @action
    def pay(self):
        require(self.status == "open")
        self.status = "paying"
        emit("charge", cents=500)

    @reaction
    def charged(self):
        self.status = "paid"

    @reaction
    def declined(self):
        self.status = "void"

    @reaction
    def expire(self):
        require(self.status == "open")
        self.status = "void"

    @terminal
    def settled(self):
        return self.status in ("paid", "void")

    @invariant
    def is_known(self):
        return self.status in ("draft", "open", "paying", "paid", "void")
"""
ORDER = (Path(__file__).parents[2] / "examples/systems/shipments.py").read_text().partition("class BuggyOrder")[0]
CHARGES, PAID, SETS = (
    '        emit("charge", cents=500)\n',
    '        self.status = "paid"\n',
    'set_timer("expire", 3600)',
)


def edited(source, *edits):
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    return source


def machine_of(source, name, folder):
    (file := folder / f"live_{name.lower()}_{folder.name}.py").write_text(source)
    spec = importlib.util.spec_from_file_location(file.stem, file)
    sys.modules[file.stem] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


@pytest.fixture(scope="module")
def invoices(tmp_path_factory):
    """One draft, two with a timer set, and one that has a charge in flight too."""
    folder = tmp_path_factory.mktemp("invoices")
    url = f"sqlite:///{folder}/live.db"
    with Runtime(url, machines=[machine_of(INVOICE, "Invoice", folder)]) as runtime:
        for id, actions in {"a": [], "b": ["send"], "c": ["send"], "d": ["send", "pay"]}.items():
            runtime.create("Invoice", id)
            for action in actions:
                runtime.dispatch(id, action)
    return url


@pytest.fixture
def evolve(tmp_path):
    def run(old, edits, *options):
        for name, source in (("old", old), ("new", edited(old, *edits))):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "machine.py").write_text(source)
        (subject,) = in_process_json("evolve", tmp_path / "old/machine.py", tmp_path / "new/machine.py", *options)[
            "subjects"
        ]
        return subject

    return run


def findings(subject):
    return {(each["kind"], each["name"]) for each in subject["findings"]}


def affected(subject, kind):
    return sorted(each["id"] for each in subject["scope"]["affected"] if each["kind"] == kind)


def gates(subject):
    return {each["name"]: each["status"] for each in subject["scope"]["gates"]}


def notes(subject, code):
    return [each["message"] for each in subject["notes"] if each["code"] == code]


def test_a_reaction_cannot_go_while_its_timer_is_pending(evolve, invoices, tmp_path):
    removal = [(SETS, "pass"), ("@reaction\n    def expire", "def expire")]
    subject = evolve(INVOICE, removal, "--database", invoices, "--card", tmp_path / "card.svg")
    assert findings(subject) == {("pending", "expire")}
    assert affected(subject, "pending") == ["b", "c", "d"]
    assert gates(subject)["pending"] == "failed"
    assert "BLOCKED" in (card := (tmp_path / "card.svg").read_text()) and "b, c, d" in card


@pytest.mark.long
def test_a_timer_that_is_no_longer_set_still_fires_for_those_that_have_it(evolve, invoices):
    edits = [(SETS, "pass"), ('require(self.status == "open")\n        self.status = "void"', 'self.status = "late"')]
    subject = evolve(INVOICE, edits, "--database", invoices)
    assert affected(subject, "invariant") == ["b", "c", "d"]
    (broken,) = (each for each in subject["findings"] if each["kind"] == "invariant")
    assert [step["action"] for step in broken["witness"]["steps"]] == ["timer expire"]


def test_an_effect_emitted_twice_is_blocked_with_no_rule(evolve):
    subject = evolve(INVOICE, [(CHARGES, CHARGES * 2)])
    assert findings(subject) == {("repeated-effect", "charge")}
    assert [each["kind"] for each in subject["findings"][0]["witness"]["steps"][-1]["effects"]] == ["charge"] * 2


def test_a_deliberate_new_effect_is_told_and_passes(evolve, invoices):
    subject = evolve(INVOICE, [(PAID, PAID + '        emit("receipt")\n')], "--database", invoices)
    assert subject["verdict"] == "clean"
    assert notes(subject, "effect-changed") == ["`charge succeeds: charged` now emits `receipt`: receipt()."]
    assert gates(subject)["pending"] == gates(subject)["effects"] == "passed"


MEMBERSHIP = """
from polygraph import Machine, action, emit, invariant, require, terminal

class Membership(Machine):
    def __init__(self):
        self.stage = 0

    @action
    def apply(self):
        require(self.stage == 0)
        self.stage = 1
        emit("charge", cents=500)

    @action
    def accept(self):
        require(self.stage == 1)
        self.stage = 2

    @terminal
    def done(self):
        return self.stage == 2

    @invariant
    def small(self):
        return self.stage < 3
"""


@pytest.mark.long
def test_an_effect_that_moves_to_a_later_step_is_repeated_for_those_between(evolve, tmp_path):
    (file := tmp_path / "fleet.json").write_text('[{"stage": 0}, {"stage": 1}, {"stage": 2}]')
    move = [(CHARGES, ""), ("        self.stage = 2\n", "        self.stage = 2\n" + CHARGES)]
    assert affected(evolve(MEMBERSHIP, move, "--snapshots", file), "repeated-effect") == ["#2"]


@pytest.mark.long
def test_an_effect_that_moves_harms_nobody_if_nobody_is_between(evolve, tmp_path):
    (file := tmp_path / "fleet.json").write_text('[{"stage": 0}, {"stage": 2}]')
    move = [(CHARGES, ""), ("        self.stage = 2\n", "        self.stage = 2\n" + CHARGES)]
    assert evolve(MEMBERSHIP, move, "--snapshots", file)["verdict"] == "clean"


@pytest.mark.long
def test_a_second_step_may_emit_again_only_what_can_be_undone(evolve):
    again = [("        self.stage = 2\n", "        self.stage = 2\n" + CHARGES)]
    subject = evolve(MEMBERSHIP, again)
    assert subject["verdict"] == "clean" and notes(subject, "effect-recurs")
    declared = (
        'from polygraph.systems import effect\nclass Membership(Machine, effects=[effect("charge", reversible=False)])'
    )
    subject = evolve(edited(MEMBERSHIP, ("class Membership(Machine)", declared)), again)
    assert findings(subject) == {("repeated-effect", "charge")}


@pytest.mark.long
@pytest.mark.parametrize(
    ("edits", "name", "cause", "ids"),
    [
        ([(SETS, SETS[:-1] + ", why=1)"), ("expire(self)", "expire(self, why)")], "expire", "needs `why`", "bcd"),
        ([('failed="declined", ', ""), ("@reaction\n    def declined", "def declined")], "charge", "for `failed`", "d"),
        ([('"charge"', '"debit"')], "charge", "no longer declares", "d"),
        ([('"cents": int', '"cents": str'), ("cents=500", 'cents="500"')], "charge", "outside str", "d"),
    ],
)
def test_pending_work_must_still_fit(evolve, invoices, edits, name, cause, ids):
    subject = evolve(INVOICE, edits, "--database", invoices)
    (finding,) = (each for each in subject["findings"] if each["kind"] == "pending")
    assert finding["name"] == name and cause in finding["message"]
    assert affected(subject, "pending") == list(ids)


@pytest.mark.long
@pytest.mark.parametrize("source", ["none", "database", "bare"])
def test_a_new_rule_about_history_sees_what_was_done_before(evolve, invoices, tmp_path, source):
    rule = "    @invariant\n    def paid_once(self):\n"
    rule += '        return implies(self.status == "paid", history(self).performed("charge") == 1)\n\n    @terminal'
    (file := tmp_path / "fleet.json").write_text('[{"status": "paying"}, {"status": "paid"}]')
    options = {"none": [], "database": ["--database", invoices], "bare": ["--snapshots", file]}[source]
    assert evolve(INVOICE, [("    @terminal", rule)], *options)["verdict"] == "clean"


@pytest.mark.long
def test_a_bare_state_that_no_run_reaches_has_unknown_pending_work(evolve, tmp_path):
    (file := tmp_path / "fleet.json").write_text('[{"status": "paying", "note": ""}, {"status": "open", "note": "x"}]')
    old = edited(INVOICE, ('    status: str = "draft"\n', '    status: str = "draft"\n    note: str = ""\n'))
    subject = evolve(old, [("3600", "60")], "--snapshots", file)
    assert subject["verdict"] == "inconclusive"
    assert "1 instance (#2)" in notes(subject, "pending-unknown")[0]


def family(id, *keys):
    order = {
        "id": id,
        "machine": "Order",
        "state": {"status": "placed", "dispatched": 0, "delivered": 0},
        "pending": [],
    }
    shipment = {"machine": "Shipment", "parent": id, "state": {"status": "packing"}, "pending": []}
    return [order, *(shipment | {"id": f"{id}/{key}"} for key in keys)]


def test_a_compatible_change_passes_in_all_four_pairings(evolve):
    subject = evolve(ORDER, [("self.dispatched == 0", "self.dispatched < 1")])
    assert subject["verdict"] == "clean"
    (stage,) = (each for each in subject["stages"] if each["name"] == "families")
    assert stage["detail"].count("states") == 4


@pytest.mark.long
def test_a_signal_renamed_on_both_sides_breaks_each_mixed_pairing(evolve):
    subject = evolve(ORDER, [("shipment_left", "shipment_gone")])
    assert findings(subject) == {("wiring", "old parent, new children"), ("wiring", "new parent, old children")}


@pytest.mark.long
def test_harm_that_only_a_mixed_family_reaches_is_found(evolve):
    """The new parent counts what its children say, and the old children say nothing."""
    edits = [
        ('signal(PARENT, "shipment_left")', 'signal(PARENT, "shipment_left", count=1)'),
        ("shipment_left(self)", "shipment_left(self, count=0)"),
        ("self.dispatched += 1", "self.dispatched += count"),
    ]
    assert ("invariant", "a_cancelled_order_ships_nothing (new parent, old children)") in findings(evolve(ORDER, edits))


@pytest.mark.long
def test_an_enum_means_the_same_to_parents_and_children_of_either_age(evolve):
    enum = "from enum import Enum\nclass Why(Enum):\n    LEFT = 1\n\nWAREHOUSES ="
    old = edited(
        ORDER,
        ("WAREHOUSES =", enum),
        ('"shipment_left")', '"shipment_left", why=Why.LEFT)'),
        ("shipment_left(self)", "shipment_left(self, why: Why)"),
        ("self.dispatched += 1", "self.dispatched += why is Why.LEFT"),
    )
    assert evolve(old, [("    LEFT = 1\n", "    LEFT = 1\n    LOST = 2\n")])["verdict"] == "clean"


@pytest.mark.long
def test_a_family_with_a_key_that_no_check_follows_is_never_passed(evolve, tmp_path):
    (file := tmp_path / "fleet.json").write_text(
        json.dumps(family("a", "north", "south") + family("b", "north", "east"))
    )
    subject = evolve(ORDER, [("self.dispatched == 0", "self.dispatched < 1")], "--snapshots", file)
    assert subject["verdict"] == "inconclusive"
    assert "1 instance (b)" in notes(subject, "not-searched")[0] and "'east'" in notes(subject, "not-searched")[0]


@pytest.mark.long
def test_a_child_that_can_no_longer_finish_is_stuck(evolve):
    loop = '        require(self.status == "on_the_road", "not on the road")\n'
    subject = evolve(ORDER, [(loop + '        self.status = "delivered"\n', loop)])
    assert ("stuck", "Shipment") in findings(subject)


@pytest.mark.long
def test_an_effect_that_comes_to_recur_for_ever_is_found(evolve, invoices):
    retry = [('def declined(self):\n        self.status = "void"\n', "def declined(self):\n" + CHARGES)]
    assert findings(evolve(INVOICE, retry, "--database", invoices)) == {("endless-effect", "charge")}


PAIR = """
from dataclasses import dataclass

from polygraph import Machine, action, invariant, require, terminal
from polygraph.systems import Configuration, reaction, send


@dataclass
class Node(Machine):
    peer: str
    sent: bool = False
    seen: int = 0

    @action
    def greet(self):
        require(not self.sent)
        self.sent = True
        send(self.peer, "hello", n=2)

    @reaction(n=[1, 2])
    def hello(self, n: int):
        self.seen = n

    @invariant
    def sees_little(self):
        return self.seen <= 2


class Pair(Configuration, network="ordered", in_transit=4):
    def __init__(self):
        self.nodes = {"a": Node("b"), "b": Node("a")}
"""


def test_an_archive_of_a_configurations_members_is_not_taken_for_their_whole_past(evolve, tmp_path):
    url = f"sqlite:///{tmp_path}/pair.db"
    source = PAIR.replace("@invariant", "@terminal\n    def over(self): return self.seen > 0\n    @invariant")
    with Runtime(url, machines=[machine_of(source, "Node", tmp_path)]) as runtime:
        runtime.create("Node", "b", {"peer": "a"})
        runtime.create("Node", "a", {"peer": "b"}, action="greet")
    live = tmp_path / f"live_node_{tmp_path.name}.py"
    in_process("run", "worker", "--until-idle", "--database", url, "--machines", f"{live}::Node")
    in_process("run", "archive", "--older-than", "0s", "--output", "old.jsonl", "--database", url)
    subject = evolve(source, [("self.seen = n", "self.seen = n + 0")], "--archive", "old.jsonl")
    notes = {note["code"]: note["message"] for note in subject["notes"]}
    assert subject["verdict"] != "clean"
    assert "1 state on their way" in notes["not-searched"]
    assert "no instance at `a`" in notes["absent-member"]


@pytest.mark.long
def test_a_message_in_transit_lands_on_the_new_code(evolve, tmp_path):
    url = f"sqlite:///{tmp_path}/pair.db"
    with Runtime(url, machines=[machine_of(PAIR, "Node", tmp_path)]) as runtime:
        runtime.create("Node", "b", {"peer": "a"})
        runtime.create("Node", "a", {"peer": "b"}, action="greet")
    assert evolve(PAIR, [("self.seen = n", "self.seen = n + 0")], "--database", url)["verdict"] == "clean"
    subject = evolve(PAIR, [("n=2)", "n=1)"), ("self.seen = n", "self.seen = 2 * n")], "--database", url)
    (finding,) = subject["findings"]
    assert [step["action"] for step in finding["witness"]["steps"]] == ["deliver b.hello"]


@pytest.mark.long
def test_live_families_are_migrated_member_by_member_with_children_in_another_module(tmp_path):
    url, (head, order) = f"sqlite:///{tmp_path}/orders.db", ORDER.split("@dataclass\nclass Order")
    with Runtime(url, machines=[machine_of(ORDER, "Order", tmp_path)]) as runtime:
        for id in "xy":
            runtime.create("Order", id, action="place")
        runtime.dispatch("y/north", "dispatch")
    parent = head.partition("@dataclass")[0] + "from shipping import Shipment\n@dataclass\nclass Order" + order
    weighed = edited(head, ('= "packing"\n\n', '= "packing"\n    grams: int = 0\n\n'))
    for name, child in (("old", head), ("new", weighed)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "shipping.py").write_text(child)
        (tmp_path / name / "order.py").write_text(parent)

    def run():
        report = in_process_json("evolve", tmp_path / "old/order.py", tmp_path / "new/order.py", "--database", url)
        return report["subjects"][0]

    assert affected(run(), "migration") == ["x", "y"]
    migration = 'FORMAT = 1\nclass Weigh:\n    machine = "Shipment"\n    to_version = 2\n'
    migration += '    def up(state):\n        return state | {"grams": 0}\n'
    (tmp_path / "new/shipping.migrations.py").write_text(migration)
    subject = run()
    assert (subject["verdict"], gates(subject)["families"]) == ("clean", "passed")


@pytest.mark.long
def test_steps_bound_the_comparison_of_effects_from_a_large_stored_value(evolve, tmp_path):
    (file := tmp_path / "fleet.json").write_text('[{"stage": -1000000000}]')
    old = edited(MEMBERSHIP, ("require(self.stage == 0)", "require(self.stage <= 0)"), ("stage = 1", "stage += 1"))
    subject = evolve(old, [("stage += 1", "stage -= -1")], "--snapshots", file, "--steps", 5)
    assert (subject["verdict"], gates(subject)["effects"]) == ("clean", "passed")
    twice = [(CHARGES, CHARGES + "        if self.stage < -9:\n    " + CHARGES)]
    assert affected(evolve(old, twice, "--snapshots", file, "--steps", 5), "repeated-effect") == ["#1"]
