import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import codes, counts, note

from polygraph.commands import COMMANDS
from polygraph.core.evidence import Verdict
from polygraph.core.monitor import Monitor
from polygraph.machines.check import checkpoint

GRID = """
from limits import TOP
N = constant("N", 4)

@dataclass
class Grid(Machine):
    cells: list[int] = field(default_factory=lambda: [0] * N)

    @action(i=range(N))
    def bump(self, i):
        require(self.cells[i] < TOP)
        self.cells[i] += 1

    @invariant
    def early(self):
        return self.cells[0] != 2

    @invariant
    def late(self):
        return self.cells[1] < TOP or self.cells[2] < TOP or self.cells[3] < TOP
"""
FILE = Path("grid.ckpt")
#: The command, saving before every batch, and standing still after the save at level 12.
STALLING = """
import sys, time
from polygraph.cli.main import main
from polygraph.machines.check import checkpoint, run
run._LOWERING_WORK = checkpoint.SECONDS_BETWEEN_SAVES = checkpoint._SEARCHING_PER_SAVING = 0
passed = checkpoint._KeptRun.passed
def stall(self, mark):
    passed(self, mark)
    if mark.level == 12:
        print("saved", flush=True)
        time.sleep(100)
checkpoint._KeptRun.passed = stall
main()
"""


def run(monitor=None, **options):
    report = COMMANDS["check"].run(monitor or Monitor(), target="machine.py", **{"keep_going": True} | options)
    return report.subjects[0]


def stopped(depth, **options):
    monitor = Monitor()

    def show(progress):
        monitor.cancelled |= progress.activity == "searching" and progress.depth >= depth

    monitor.show = show
    return run(monitor, checkpoint=str(FILE), **options)


@pytest.fixture
def grid(write, early_tables):
    Path("limits.py").write_text("TOP = 6\n")
    write(GRID)
    time.sleep(0.05)  # a file as new as the check is taken to have changed during it


@pytest.mark.long
def test_a_search_that_is_interrupted_twice_ends_as_one_run_does(grid):
    whole, first = run(), stopped(9, workers=1)
    assert "grid.ckpt holds" in note(first, "checkpoint").message
    second = stopped(15, resume=True, workers=3)
    last = run(checkpoint=str(FILE), resume=True, workers=2)
    assert 200 < second.stats["resumed"] < last.stats["resumed"] < 7**4 == last.stats["states"]
    assert (counts(last), last.findings, len(last.findings)) == (counts(whole), whole.findings, 3)
    assert codes(last) == [*codes(whole), "resumed"]
    assert not FILE.exists()


@pytest.mark.long
def test_a_search_that_is_killed_can_be_resumed(grid):
    words = [sys.executable, "-c", STALLING, "check", "machine.py", "--keep-going", "--checkpoint", str(FILE)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        process.kill()
    assert line == "saved\n"
    resumed = run(checkpoint=str(FILE), resume=True)
    assert resumed.stats["resumed"] > 1000, resumed.notes
    assert (resumed.stats["states"], resumed.stats["transitions"]) == (7**4, 4 * 6 * 7**3)
    assert [len(each.witness.steps) for each in resumed.findings] == [2, 18, 24]


def test_a_checkpoint_is_resumed_only_if_nothing_is_changed_or_damaged(grid, monkeypatch):
    stopped(9)
    saved = FILE.read_bytes()

    def refusal(**options):
        subject = run(**{"checkpoint": str(FILE), "resume": True} | options)
        assert subject.verdict is Verdict.REFUSED
        return f"{subject.notes[0].code}: {subject.notes[0].message}"

    assert "exists already" in refusal(resume=False)
    assert "cannot be read" in refusal(checkpoint="other")
    assert "not a checkpoint" in refusal(checkpoint="limits.py")
    assert "constants" in refusal(constants=("N=5",))
    assert "--max-depth" in refusal(max_depth=20)
    for file in map(Path, ("machine.rules.py", "limits.py", "machine.py")):
        was = file.read_text() if file.exists() else None
        file.write_text(f"{was or ''}# edited\n")
        assert refusal().startswith(f"stale-checkpoint: `{file}` has changed")
        file.write_text(was) if was else file.unlink()
    assert FILE.read_bytes() == saved

    flipped = [saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :] for at in (25, 200, len(saved) - 9)]
    for data in (saved[:22], saved[:300], saved[:-1], saved + b"x", *flipped):
        FILE.write_bytes(data)
        assert refusal() == "bad-checkpoint: The checkpoint is cut short or damaged."
    FILE.write_bytes(saved.replace(b"checkpoint 1", b"checkpoint 2", 1))
    assert "format" in refusal()

    FILE.write_bytes(saved)
    assert str(checkpoint.HOME).encode() not in saved
    monkeypatch.setattr(checkpoint, "tool_print", lambda: "a later version")
    resumed = run(checkpoint=str(FILE), resume=True)
    assert (resumed.stats["resumed"] > 200, counts(resumed)) == (True, (7**4, 4 * 6 * 7**3))
    assert [len(each.witness.steps) for each in resumed.findings] == [2, 18, 24]


@pytest.mark.long
def test_code_that_answers_differently_is_refused_though_no_file_changed(grid, monkeypatch):
    Path("limits.py").write_text("import os\nTOP = int(os.environ['TOP'])\n")
    time.sleep(0.05)
    monkeypatch.setenv("TOP", "6")
    stopped(9)
    monkeypatch.setenv("TOP", "7")
    assert "stale-checkpoint" in codes(run(checkpoint=str(FILE), resume=True))


@pytest.mark.long
@pytest.mark.parametrize("options", [{"max_states": 1800}, {"max_depth": 16}, {"keep_going": False}])
def test_a_resumed_search_stops_where_one_run_does(grid, options):
    options["constants"] = ("N=6",) * ("keep_going" in options)
    whole = run(**options)
    stopped(8, **options)
    last = run(checkpoint=str(FILE), resume=True, **options)
    assert last.stats["resumed"] and not last.stats["complete"]
    assert (counts(last), last.findings) == (counts(whole), whole.findings)


def test_a_search_that_met_a_fixed_bound_is_not_offered_for_resuming(grid):
    remedy = note(run(checkpoint=str(FILE), max_states=1800), "checkpoint").remedy
    assert "cannot be resumed with a higher --max-states" in remedy


def test_a_search_by_the_reference_engine_says_that_nothing_was_saved(grid):
    subject = run(checkpoint=str(FILE), max_states=50)
    assert "only the table engine" in note(subject, "no-checkpoint").message
    assert not FILE.exists()
