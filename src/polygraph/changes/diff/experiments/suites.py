"""Runs the project's tests on both sides, while the search goes on."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from polygraph.changes.diff.edits.survey import Edits, Key, family_of
from polygraph.changes.diff.languages.contract import Dialect
from polygraph.functions.languages.contract import TestRun


@dataclass
class Outcomes:
    before: dict[str, bool] = field(default_factory=dict)
    after: dict[str, bool] = field(default_factory=dict)
    #: Those that fail on the new side twice, and did not fail on the old.
    broken: list[str] = field(default_factory=list)
    #: Why the new side's did not all run.
    problem: str = ""


class Suites:
    def __init__(self, dialects: list[Dialect], edits: Edits, seconds: float, *, are_claimed: bool) -> None:
        self._dialects, self._seconds = dialects, seconds
        self._record: dict[str, list[str]] = {}
        for file, name in edits.exposed:
            self._record.setdefault(file, []).append(name.rpartition(".")[2])
        changed, stems = {each.name for each in edits.files}, {Path(file).stem for file in edits.touched}
        self._files = [
            sorted(
                (each for each in edits.listed(side, "test") if family_of(each) == dialects[side].name),
                key=lambda each: (each not in changed, not any(stem in each for stem in stems)),
            )
            for side in (0, 1)
        ]
        pool = ThreadPoolExecutor(2)
        self._runs: list[Future[TestRun]] = [
            pool.submit(
                dialects[side].run_suite, self._files[side], self._record, seconds, is_background=not are_claimed
            )
            for side in (0, 1)
        ]
        pool.shutdown(wait=False)
        self._told: set[int] = set()

    def news(self, *, waits: bool) -> dict[Key, list[dict[str, str]]]:
        """The recorded calls not yet given, by file and bare name."""
        found: dict[Key, list[dict[str, str]]] = {}
        for side, run in enumerate(self._runs):
            if side not in self._told and (waits or run.done()):
                self._told.add(side)
                for file, name, given in run.result().calls:
                    key = Path(file).relative_to(self._dialects[side].tree).as_posix(), name
                    found.setdefault(key, []).append(given)
        return found

    def outcomes(self) -> Outcomes:
        before, after = (run.result() for run in self._runs)
        failing = [name for name, passed in after.outcomes.items() if not passed and before.outcomes.get(name, True)]
        # A new file that cannot even be collected is more likely short of a package than wrong.
        failing = [name for name in failing if "::" in name or any(each.startswith(name) for each in before.outcomes)]
        files = [
            each
            for each in self._files[1]
            if any(name.partition("::")[0].endswith(Path(each).name) for name in failing)
        ]
        again = self._dialects[1].run_suite(files, {}, self._seconds).outcomes if files else {}
        broken = [name for name in failing if again.get(name) is False]
        return Outcomes(before.outcomes, after.outcomes, broken, after.problem)
