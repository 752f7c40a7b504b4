"""The format of migrations, their gate, and the scaffold."""

import json
import subprocess
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import ModuleType

import pytest
from helpers import in_process_json

from polygraph import Machine
from polygraph.commands.machine import machine_named
from polygraph.core.errors import Refusal
from polygraph.core.monitor import Monitor
from polygraph.core.values import encode
from polygraph.machines.check.targets import machine_files
from polygraph.machines.evolve.migration import migration_gate
from polygraph.machines.evolve.scaffold_text import python_value
from polygraph.machines.model.migrations import Chain, Migration, MigrationFailed, chain_of
from polygraph.machines.model.stored import Member, Record, closed
from polygraph.machines.project.discovery import Found
from polygraph.machines.project.hashing import Sources
from polygraph.machines.service.shape import Shape

ORDER = """
from dataclasses import dataclass, field
from enum import Enum
from polygraph import Machine, action

class Status(Enum):
    OPEN = "open"
    PAID = "paid"

@dataclass
class Order(Machine):
    status: Status = Status.OPEN
    total: int = 0

    @action
    def pay(self):
        self.status = Status.PAID
"""
RENAMED = ORDER.replace("total", "amount")


def step(version, up, down=None, machine="Order"):
    text = f"\nclass To{version}:\n    machine, to_version = {machine!r}, {version}\n"
    for name, body in (("up", up), ("down", down)):
        text += f"    def {name}(state):\n        {body}\n        return state\n" * bool(body)
    return text


@pytest.fixture
def side(tmp_path):
    def side(folder, source, *steps, name="order.py"):
        (file := tmp_path / folder / name).parent.mkdir(exist_ok=True)
        file.write_text(source)
        if steps:
            file.with_suffix(".migrations.py").write_text("FORMAT = 1\n" + "".join(steps))
        return file

    return side


def gate(old, new, states, versions=None, **limits):
    def named(file):
        contract = file.with_name("contract.json")
        return machine_named(str(file), contract=str(contract) if contract.exists() else None, **limits)

    (before, bounds), (after, _) = named(old), named(new)
    return migration_gate(before, after, states, versions, bounds, Monitor())


def faults(migrated):
    return {fault.finding.name: fault.indices for fault in migrated.faults}


def orders(*totals):
    return [{"status": "open", "total": total} for total in totals]


class Colour(Enum):
    RED = "red"


@dataclass(frozen=True)
class Line:
    count: int


def test_a_migration_needs_no_class_and_keeps_what_it_does_not_touch():
    shared = [Colour.RED]
    state = {"lines": {Line(2), Line(1)}, "a": shared, "b": shared, "by": defaultdict(list, x=[1]), "n": Counter("aa")}
    state = encode(state) | {"(happened pay)": 1}

    def up(state):
        assert state["a"] is state["b"] and state["a"][0] == "red" == state["a"][0].value and state["by"]["x"] == [1]
        assert sorted(line["count"] for line in state["lines"]) == [1, 2]
        return {name: value for name, value in state.items() if name.isidentifier()}

    assert Chain((Migration("Same", 2, up, None),)).apply(state, 1) == state
    with pytest.raises(MigrationFailed, match="returned None"):
        Chain((Migration("Forgetful", 2, lambda state: None, None),)).apply(state, 1)


@pytest.mark.parametrize(
    "value",
    [Decimal("1.5"), date(2020, 1, 2), deque([1], 3), set(), (1,), {1: Colour.RED}, [Line(1)], "\"'\n", float("inf")],
)
def test_a_drafted_value_is_the_initial_one(value):
    text, names = python_value(encode(value), imports := set()), {"Member": Member, "Record": Record}
    exec("\n".join([*imports, f"value = {text}"]), names)
    assert closed({"it": names["value"]}) == {"it": encode(value)}


@pytest.mark.parametrize(
    "text, cause",
    [
        (step(2, "pass", machine="default"), "FORMAT"),
        ("FORMAT = 1" + step(3, "pass", machine="default"), "the next version is 2"),
        ("FORMAT = 1" + step(2, "pass", machine="Ordre"), "does not name a machine"),
        ("FORMAT = 1" + step(2, None, "pass"), "not a whole migration"),
        ("FORMAT = 1\ndef migrate(state): return state", "never be run"),
        ("FORMAT = 2", "newer than"),
    ],
)
def test_a_malformed_chain_is_refused(tmp_path, text, cause):
    (tmp_path / "loose.migrations.py").write_text(text)
    (module := ModuleType("loose")).__file__ = str(tmp_path / "loose.py")
    with pytest.raises(Refusal) as refused:
        chain_of(module)
    assert refused.value.slug == ("newer-format" if "newer" in cause else "bad-migrations")
    assert cause in refused.value.message


def test_the_file_is_in_the_digest_and_is_no_machine(side, tmp_path):
    bare = Sources(tmp_path).digest(Found(file := side("a", ORDER)))
    side("a", ORDER, ORDER)
    assert Sources(tmp_path).digest(Found(file)) != bare and machine_files(file.parent) == [file]
    assert "migrations" in in_process_json("check", file.with_suffix(".migrations.py"))["notes"][0]["message"]


def test_a_changed_field_needs_a_migration_and_a_wider_type_does_not(side):
    old = side("a", ORDER)
    assert faults(gate(old, side("b", RENAMED), orders(1))) == {"missing": [0]}
    narrower = ORDER.replace("total: int", "total: int | None").replace('PAID = "paid"', 'DONE = "done"')
    migrated = gate(old, side("c", narrower), [*orders(1), {"status": "paid", "total": 1}])
    assert faults(migrated) == {"missing": [1]} and migrated.states == [*orders(1), None]


def test_a_state_that_shares_objects_still_shares_them_once_it_is_typed():
    @dataclass
    class Shelf(Machine):
        front: list[int] = field(default_factory=list)
        back: list[int] = field(default_factory=list)
        colour: Colour = Colour.RED
        line: Line = Line(0)

    shape, items = Shape(Shelf, Shelf(), [Colour, Line]), [1]
    state = encode({"back": items, "front": items, "colour": "red", "line": {"count": 2}})
    assert list(shape.misfits(state)) == ["colour", "line"]
    typed = shape.typed(state)
    assert not shape.misfits(typed)
    assert typed == encode({"front": items, "back": items, "colour": Colour.RED, "line": Line(2)})
    hollow = typed | {"line": {"$": "object", "class": "Line", "fields": {}}}
    assert shape.misfits(hollow) == {"line": "`line` holds a `Line` with no `count`"}


def test_each_fault_of_a_migration_is_found_with_its_states(side):
    up = "n = state.pop('total'); import time; state['amount'] = [0, time.time_ns(), 'text', 3, 4][n] if n else 1 // n"
    new = side("b", RENAMED, step(2, up, "state['total'] = state.pop('amount') % 4"))
    migrated = gate(side("a", ORDER), new, orders(0, 1, 2, 3, 4))
    assert faults(migrated) == {"throws": [0], "differs": [1], "round-trip": [2], "rollback": [4]}
    assert [state and state["amount"] for state in migrated.states] == [None, None, None, 3, 4]
    assert migrated.faults[0].finding.location.file.endswith("order.migrations.py")


def test_a_state_takes_only_the_steps_after_its_version(side):
    tens, plus = step(2, "state['total'] *= 10"), step(3, "state['total'] += 1")
    migrated = gate(side("a", ORDER, tens), side("b", ORDER, tens, plus), orders(5, 5, 5, 5), [None, 1, 3, 4])
    assert [state and state["total"] for state in migrated.states] == [6, 51, 5, None]
    assert faults(migrated) == {"missing": [3]} and {note.code for note in migrated.notes} == {"no-rollback"}


@pytest.mark.long
def test_a_migration_that_hangs_or_was_edited_is_reported(side):
    old, new = side("a", ORDER, step(2, "pass")), side("b", ORDER, step(2, "while True: pass"))
    migrated = gate(old, new, orders(1, 2), [1, 1], step_timeout=0.2)
    assert faults(migrated) == {"throws": [0]} and migrated.states == [None, None]
    assert migrated.notes[0].code == "migration-edited"


def test_the_scaffold_passes_its_gate_appends_and_never_overwrites_unasked(side):
    second = RENAMED.replace("    amount", "    last: Status = Status.OPEN\n    amount")
    a, b = side("a", ORDER), side("b", second)
    report = in_process_json("migrate", a, b)
    assert (report["renamed"], list(report["added"]), report["version"]) == ({"total": "amount"}, ["last"], 2)
    migrated = gate(a, b, orders(7))
    assert not migrated.faults and not migrated.notes and migrated.states[0]["amount"] == 7
    file = b.with_suffix(".migrations.py")
    file.write_bytes(edited := file.read_bytes().replace(b"\n", b"\r\n") + b"# mine\r\n")
    assert in_process_json("migrate", a, b)["notes"][0]["code"] == "would-overwrite" and file.read_bytes() == edited

    c = side("c", second.replace("amount: int = 0", "amount: str = ''").replace("    last: Status = Status.OPEN\n", ""))
    c.with_suffix(".migrations.py").write_bytes(edited)
    report = in_process_json("migrate", b, c)
    assert (report["removed"], list(report["retyped"]), report["version"]) == (["last"], ["amount"], 3)
    assert (drafted := c.with_suffix(".migrations.py").read_bytes()).startswith(edited)
    assert "convert amount" in gate(b, c, orders(7), [1]).faults[0].finding.message
    assert in_process_json("migrate", b, c, "--overwrite")["status"] == 0
    assert c.with_suffix(".migrations.py").read_bytes() == drafted


def test_the_old_version_can_be_a_revision(side):
    file = side("a", ORDER)
    for words in (["init"], ["add", "."], ["-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "a"]):
        subprocess.run(["git", *words], cwd=file.parent, check=True, capture_output=True)
    side("a", ORDER.replace("total: int = 0", "total: int | None = 0\n    note: str = ''"))
    report = in_process_json("migrate", "HEAD", file)
    assert (report["added"], report["retyped"]) == ({"note": ""}, {})


@pytest.mark.parametrize("language", ["js", pytest.param("py", marks=pytest.mark.long)])
def test_a_reducer_is_scaffolded_and_gated(side, language):
    source = {
        "js": "exports.init = () => ({ KEY: 0 });\nexports.next = (state) => ({ KEY: 1 - state.KEY });",
        "py": "def init(): return {'KEY': 0}\ndef next(state, action, data): return {'KEY': 1 - state['KEY']}",
    }[language]
    for folder, key in (("a", "n"), ("b", "count")):
        side(folder, json.dumps({"stateKeys": [{"name": key}], "actions": {"FLIP": {}}}), name="contract.json")
    a, b = (side(f, source.replace("KEY", key), name=f"flip.{language}") for f, key in (("a", "n"), ("b", "count")))
    drafted = Path(in_process_json("migrate", a, b)["file"])
    migrated = gate(a, b, [{"n": 1}])
    assert migrated.states == [{"count": 1}] and not migrated.faults and not migrated.notes
    if language == "js":
        drafted.write_text("module.exports.migrate = (old) => ({ count: old.n ? Date.now() : old.a.b });")
        assert faults(gate(a, b, [{"n": 0}, {"n": 1}])) == {"throws": [0], "differs": [1]}
