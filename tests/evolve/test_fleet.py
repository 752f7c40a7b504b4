"""Reading a fleet, gathering it into families, and drawing the verdict on it."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest
from helpers import in_process
from postgres_server import Server

from polygraph import Machine, action, emit, invariant, terminal
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Finding, Note, Report, Stage, Subject, Verdict
from polygraph.machines.evolve.families import Kin, families_of
from polygraph.machines.evolve.pending_bare import surrounded
from polygraph.machines.evolve.readers import read_fleet
from polygraph.machines.evolve.record import Record
from polygraph.machines.runtime.archive import Archived, archive_lines
from polygraph.machines.runtime.database import open_database
from polygraph.machines.runtime.rows import EntryRow, InstanceRow
from polygraph.render.formats import rendered
from polygraph.render.pictures.theme import THEMES
from polygraph.render.pictures.verdict import card
from polygraph.runtime import Runtime
from polygraph.systems import effect, reaction, set_timer

STATES = [{"status": "opén", "n": 1}, {"status": "paid", "n": 1.0}, {"status": "opén", "n": 1}]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in STATES)


@dataclass
class Lease(Machine, effects=[effect("bill", {"cents": int}, ok="lapse")]):
    __test__ = False
    held: int = 0

    @action(n=[1])
    def take(self, n: int):
        self.held += n
        emit("bill", cents=n)
        set_timer("lapse", 60)

    @reaction
    def lapse(self):
        self.held = 0

    @terminal
    def is_full(self):
        return self.held == 2

    @invariant
    def few(self):
        return self.held < 5


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    file = tmp_path_factory.mktemp("fleet") / "live leases.db"
    with Runtime(f"sqlite:///{file}", machines=[Lease]) as runtime:
        for id, amounts in {"a": [], "b": [1], "c": [1], "d": [9], "e": [1, 1]}.items():
            runtime.create("Lease", id)
            for n in amounts:
                runtime.dispatch(id, "take", {"n": n})
    return file


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(STATES).encode(),
        json.dumps(STATES, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.encode(),
        LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
        b"".join(line.encode("utf-8-sig") for line in LINES.splitlines(keepends=True)),
    ],
)
def test_every_form_of_a_file_reads_alike_and_equal_states_keep_their_ids(tmp_path, data):
    (file := tmp_path / "my fleet.json").write_bytes(data)
    kins = families_of(read_fleet(str(file)), "Order")
    assert [(kin.family["state"], kin.ids) for kin in kins] == [(STATES[0], ["#1", "#3"]), (STATES[1], ["#2"])]


def test_a_folder_names_each_snapshot_by_its_file(tmp_path):
    (tmp_path / "eu").mkdir()
    (tmp_path / "eu/o-1.json").write_text(json.dumps(STATES[0], indent=1))
    (tmp_path / "rest.ndjson").write_text(LINES, encoding="utf-8")
    ids = [each.id for each in read_fleet(str(tmp_path)).snapshots]
    assert ids == ["eu/o-1.json", "rest.ndjson#1", "rest.ndjson#2", "rest.ndjson#3"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('{"n": 1}\n{"n": }\n', 2, "Snapshot 2 is not valid JSON"),
        ('[{"n": 1},\n\n 7]', 3, "Snapshot 2 is a number"),
        ('[{"n": 1},\n{"n": 2}', 2, "Expecting ',' or ']'"),
        ('[{"n": 1}]\n[{"n": 2}]', 2, "Text follows the array"),
        ('[{"n": 1},\n]', 2, "a comma comes before"),
        ('// exported\n{"n": 1}', 1, "a comment"),
        ('{"n": NaN}', 1, "NaN is not JSON"),
        ('{"n": 1, "n": 2}', 1, "given twice"),
        ('{"n": 1}\n{"n": {"$": "what"}}', 2, "Snapshot 2 cannot be read"),
        ('{"id": 3, "machine": "M", "state": {}}', 1, "`$.id`"),
        ('{"id": "a", "machine": "M", "state": {}}\n' * 2, 2, "also that of"),
        ('{"n":' + "[" * 1_000_000, 1, "nested too deep"),
    ],
    ids=range(12),
)
def test_a_bad_snapshot_is_named_with_its_place(tmp_path, text, line, words):
    (file := tmp_path / "fleet.json").write_text(text)
    with pytest.raises(Refusal) as refused:
        read_fleet(str(file))
    assert (refused.value.slug, refused.value.line) == ("bad-snapshot", line)
    assert words in refused.value.message and refused.value.file.endswith("fleet.json")


def test_a_database_gives_pending_work_lists_the_quarantined_apart_and_is_not_changed(database):
    before = database.read_bytes()
    fleet = read_fleet(database=f"sqlite:///{database}")
    assert database.read_bytes() == before
    assert [kin.ids for kin in families_of(fleet, "Lease")] == [["a"], ["b", "c"], ["e"]]
    assert [each[:3] for each in fleet.snapshots[1].pending] == [
        ("effect", "bill", {"cents": 1}),
        ("timer", "lapse", {}),
    ]
    assert fleet.snapshots[1].tally == {"bill": [1, 0, 1]}
    assert [(each.id, "few" in each.cause) for each in fleet.quarantined] == [("d", True)]


def test_a_database_that_no_runtime_made_is_refused_and_none_is_made(tmp_path):
    with pytest.raises(Refusal, match="no such database"):
        read_fleet(database=f"sqlite:///{tmp_path}/typo.db")
    assert not (tmp_path / "typo.db").exists()
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE orders (id)")
    with pytest.raises(Refusal, match="No runtime"):
        read_fleet(database=f"sqlite:///{tmp_path}/other.db")


def test_an_archive_gives_the_states_on_the_way_too(database, tmp_path):
    with closing(open_database(f"sqlite:///{database}")) as store:
        (row,) = store.select(InstanceRow, "instances", "WHERE id = 'e'")
        journal = store.select(EntryRow, "journal", "WHERE instance = 'e' ORDER BY seq")
    (file := tmp_path / "old.ndjson").write_bytes(b"".join(archive_lines([Archived(row, journal)])))
    for fleet in (read_fleet(archive=str(file)), read_fleet(snapshots=str(file))):
        found = [(each.id, each.state["held"], each.status) for each in fleet.snapshots]
        assert found == [("e", 2, "terminal"), ("e@0", 0, "past"), ("e@1", 1, "past")]


def test_instances_that_are_each_others_parents_are_refused(tmp_path):
    cycle = [{"id": id, "machine": "M", "parent": parent, "state": {}} for id, parent in ("ab", "ba")]
    (file := tmp_path / "fleet.json").write_text(json.dumps(cycle))
    with pytest.raises(Refusal, match="own ancestor"):
        families_of(read_fleet(str(file)), "M")


def blocked(seconds):
    statuses = {
        "load": "passed",
        "migration": "failed",
        "search": "blocked",
        "pending": "blocked",
        "families": "not-needed",
    }
    stages = [Stage("load", "ran", f"under /{seconds}/python", seconds), Stage("pending", "ran")]
    scope = {
        "kind": "evolve",
        "machine": "Order",
        "gates": [{"name": name, "status": status} for name, status in statuses.items()],
        "affected": [{"id": f"<script>{n}\x1b", "finding": "f"} for n in range(1000)],
    }
    stats = {"instances": 2000, "affected": 1000, "seconds": seconds}
    note = Note("gate-not-run", "It was cut short.", verdict=Verdict.INCONCLUSIVE)
    return Subject("order.py::Order", stages, stats, [Finding("f", "migration", "throws", "a & b")], [note], scope)


def test_the_card_is_byte_stable_keeps_text_as_text_and_shows_what_did_not_run():
    drawn = card([blocked(1.5)], THEMES["light"])
    assert drawn == card([blocked(7.0)], THEMES["light"])
    words = " ".join(ElementTree.fromstring(drawn).itertext())
    for expected in ("BLOCKED", "1 gate did not run", "undecided", "1,000 of 2,000", "<script>0", "992 more"):
        assert expected in words
    assert "CLEAR" not in words


def test_the_html_report_holds_the_card():
    page = rendered(Report("evolve", [blocked(1.5)]), "html")
    assert ">BLOCKED</text>" in page and "<script>0" not in page


def test_a_card_must_be_a_picture(tmp_path):
    done = in_process("evolve", "old.py", "new.py", "--card", tmp_path / "card.txt")
    assert done.returncode == 2 and ".svg or .png" in done.stdout + done.stderr


@pytest.mark.long
def test_postgresql_gives_the_same_fleet_and_its_user_is_not_shown():
    with Server() as server:
        with Runtime(url := server.new_url(), machines=[Lease]) as runtime:
            runtime.create("Lease", "b", action="take", payload={"n": 1})
        fleet = read_fleet(database=url)
    (only,) = fleet.snapshots
    assert (only.state, [each.name for each in only.pending]) == ({"held": 1}, ["bill", "lapse"])
    assert "@" not in fleet.source and "?" not in fleet.source


def test_a_bare_state_stands_for_each_reachable_family_in_it_or_is_said_to_be_unknown():
    def kin(status, pending, id, *, is_whole):
        return Kin({"state": {"status": status}, "pending": pending, "children": []}, [id], is_whole)

    reachable = [kin("paying", [name], "", is_whole=True) for name in ("charge", "expire")]
    bare, record = [kin("paying", [], "a", is_whole=False), kin("lost", [], "b", is_whole=False)], Record(Subject(""))
    found = [(each.ids, each.family["pending"]) for each in surrounded(bare, reachable, record)]
    assert found == [(["a"], ["charge"]), (["a"], ["expire"]), (["b"], [])]
    (note,) = record.subject.notes
    assert note.verdict is Verdict.INCONCLUSIVE and "(b)" in note.message
