import json
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest
from helpers import ROOT, in_process

from polygraph.commands import COMMANDS
from polygraph.commands.probe import worker_setup
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor
from polygraph.core.settings import ProbeSettings, load_settings
from polygraph.functions.languages.contract import Conditions, Target
from polygraph.functions.run import Task, with_past
from polygraph.memory import team
from polygraph.memory.past import REJECTED, RETRIED
from polygraph.render.terminal import plain_text

#: No search finds the one number that divides by zero, which is 424242.
HIDDEN = f"""\
import zlib

def f(n: int) -> int:
    return 1 // (zlib.crc32(str(n).encode()) ^ {zlib.crc32(b"424242")})
"""


def run(command, **options):
    return COMMANDS[command].run(Monitor(), **options)


def probe(source=None, file="shop.py", **options):
    if source:
        Path(file).write_text(source)
    report = run("probe", target=f"{file}::f", **{"calls": 40, "repair_budget": 0} | options)
    assert not report.notes
    return report.subjects[0]


def results(subject):
    return [each["result"] for each in subject.scope.get(RETRIED, ())]


def lessons():
    return [(each["tier"], each["standing"]) for each in run("recall").answer["lessons"]]


def share(*witnesses, subject="shop.py::f", **fields):
    row = {"format": 1, "subject": subject, "sort": "function", "kind": "crash", "name": "f"}
    row |= {"exception": "ZeroDivisionError"} | fields
    Path(team.FILE).parent.mkdir(exist_ok=True)
    lines = (json.dumps(row | {"id": f"{at:08}", "witness": each}) for at, each in enumerate(witnesses))
    Path(team.FILE).write_text("\n".join(lines))


def test_an_old_witness_finds_what_the_search_cannot_through_a_fix_and_its_undoing():
    alone = probe(HIDDEN)
    assert not alone.findings
    share({"arguments": {"n": 424242}})
    found = probe()
    assert [each.witness.call for each in found.findings] == ["f(424242)"] and found.findings[
        0
    ].certificate.reproducible
    assert found.stats["calls"] == alone.stats["calls"] and lessons() == [("private", "open")]

    mended = HIDDEN.replace("1 // (", "1 // (1 | ")
    assert results(probe(mended)) == ["passes"] and lessons() == [("private", "held")]

    back = probe(HIDDEN.replace("1 //", "2 //"))
    assert back.findings[0].id != found.findings[0].id and lessons() == [("private", "came-back")]
    assert "memory    1 old witness tried: 1 failed again" in plain_text(Report("probe", [back]))

    renamed = probe(HIDDEN.replace("(n", "(count"))
    assert results(renamed) == ["stale"] and not renamed.findings and renamed.verdict == alone.verdict


def test_a_teammates_claim_is_never_believed_and_its_condition_never_evaluated():
    source = "from decimal import Decimal\n\ndef f(n: int, d: Decimal = Decimal(1)) -> int:\n    return n\n"
    broken = [{"n": "x"}, {"n": 1, "d": {"$": "decimal", "value": []}}, [], None, {"n": {"$": "int"}}]
    share({"arguments": {"n": 0}}, *({"arguments": each} for each in broken))
    with open(team.FILE, "a") as file:
        row = {"format": 1, "subject": "shop.py::f", "id": "ffffffff", "sort": "function", "kind": "postcondition"}
        file.write("\n" + json.dumps(row | {"name": "f", "witness": {"arguments": {"n": 0}, "condition": "False"}}))
    subject = probe(source, calls=300)
    assert subject.verdict == "clean" and results(subject) == ["passes", *["stale"] * len(broken), "not-run"]


@pytest.mark.long
def test_dead_ends_are_skipped_only_while_the_code_and_its_imports_are_the_same(monkeypatch):
    monkeypatch.setattr("polygraph.functions.repair.validate._FRESH_CALLS", 50)
    Path("sizes.py").write_text("ONE = 1\n")
    source = "from sizes import ONE\n\ndef f(n: int) -> int:\n    return ONE // n\n"
    options = {"repair_budget": 600}
    first, second = probe(source, **options), probe(**options)
    assert first.findings == second.findings and REJECTED not in first.scope
    assert (
        [each.diff for each in first.patches if each.approved] == [e.diff for e in second.patches if e.approved] != []
    )
    (ends,) = run("retrospect").answer["dead_ends"]
    assert ends["skipped"] and second.stats["dead_ends"] == len(ends["patches"]) > 0
    rejected = run("status", run=1).answer["report"]["subjects"][0]["scope"][REJECTED]
    assert rejected["files"] == ["shop.py", "sizes.py"] and "It does not mend f(0)" in rejected["patches"][0]["reason"]
    assert "which repair skips" in in_process("retrospect").stdout

    Path("sizes.py").write_text("ONE = 2\n")
    assert not run("retrospect").answer["dead_ends"][0]["skipped"]
    assert "dead_ends" not in probe(**options).stats


def test_a_task_in_a_copy_of_the_project_gets_its_past(monkeypatch, tmp_path):
    share({"arguments": {"n": 1}})
    (tree := tmp_path / "copy").mkdir()
    monkeypatch.chdir(tree)
    setup = worker_setup(load_settings(tree), ProbeSettings(), None, "hook", False, (), False)
    tasks = [Task("python", Target(name, file=tree / "shop.py"), setup, ProbeSettings(), Conditions()) for name in "fg"]
    assert [len(task.past.lessons) for task in with_past(tasks, tmp_path, tree)] == [1, 0]


@pytest.mark.long
def test_a_bounded_check_replays_what_it_stopped_short_of():
    def check(**options):
        return run("check", target="order.py", **options).subjects[0]

    shutil.copy(ROOT / "examples" / "double_charge.py", "order.py")
    (finding,) = check().findings
    short = check(max_depth=1)
    assert [each.id for each in short.findings] == [finding.id] and "old-witness" in [n.code for n in short.notes]

    run("recall", share=True)
    source = Path("order.py").read_text()
    Path("order.py").write_text(source.replace("@invariant", "@reachable").replace("invariant,", "reachable,"))
    assert results(check(max_depth=1)) == ["stale"]
    Path("order.py").write_text(source.replace("self.charges += 1", "self.charges = 1"))
    assert results(check(max_depth=1)) == ["passes"] and lessons() == [("private", "held")]

    shutil.rmtree(".polygraph")
    Path("order.py").write_text(source)
    assert not check(max_depth=1).findings  # a teammate's witness needs the sandbox
    assert len(check(max_depth=1, sandbox="strongest").findings) == 1


@pytest.mark.long
def test_a_diff_tries_what_once_broke_a_probe(monkeypatch):
    monkeypatch.setattr("polygraph.changes.diff.experiments.campaign._ENOUGH", (100, 100))

    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True)

    share({"arguments": {"n": 424242}})
    (probed,) = probe(HIDDEN).findings
    Path("shop.py").write_text(HIDDEN.replace("    return 1 // (", "    x = (") + "    return 1 // x if x else 7\n")
    for words in (["init", "-q"], ["add", "shop.py"], ["commit", "-qm", "Mend it"]):
        git(*words)
    Path("shop.py").write_text(HIDDEN)
    (change,) = run("diff", target="HEAD", budget=600).subjects
    assert any("424242" in each.witness.call for each in (*change.findings, *change.changes))
    assert "old-witness" in [note.code for note in change.notes]
    (lesson,) = run("recall").answer["lessons"]  # the diff's crash is the probe's, under another id
    assert (lesson["id"], lesson["sort"]) == (change.findings[0].id, "function") and lesson["id"] != probed.id
