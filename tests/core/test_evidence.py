from itertools import combinations

from polygraph.commands.registry import Command
from polygraph.core.evidence import Note, Report, Subject, Verdict, fold
from polygraph.core.monitor import Monitor


def test_the_worst_verdict_wins():
    order = list(map(Verdict, ["error", "refused", "findings", "inconclusive", "underpowered", "clean"]))
    assert all(fold([better, worse]) is worse for worse, better in combinations(order, 2))
    assert [verdict.exit_status for verdict in order] == [4, 2, 1, 3, 3, 0]


def test_what_did_not_run_is_never_clean():
    assert Report("check", notes=[Note("pin", "")]).verdict == Subject("x").verdict == "inconclusive"


def test_a_fault_of_polygraphs_own_is_a_report():
    report = Command("x", "", (), lambda monitor: 1 / 0, pins=False).run(Monitor())
    assert (report.verdict, report.notes[0].code) == ("error", "internal-error")
