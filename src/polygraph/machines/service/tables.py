"""The requests that the table engine makes of a worker."""

from typing import Any

from polygraph.machines.coverage.quantifiers import Quantifiers
from polygraph.machines.lowering.layout import Inexpressible
from polygraph.machines.lowering.tabulator import Miss, Tabulator
from polygraph.machines.lowering.validate import Claim, first_difference
from polygraph.machines.search.reference import ReferenceSearch
from polygraph.machines.state.flat import FlatCopy
from polygraph.machines.state.kinds import NotCopyable


class TableService:
    tabulator: Tabulator

    def __init__(self, search: ReferenceSearch, quantifiers: Quantifiers) -> None:
        self._search = search
        self._quantifiers = quantifiers

    def answer(self, request: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return getattr(self, request)(**arguments)  # type: ignore[no-any-return]
        except Inexpressible as obstacle:
            return {"obstacle": str(obstacle)}
        except NotCopyable:
            return {"obstacle": "a state holds objects that cannot be copied faithfully"}
        except RecursionError:
            return {"obstacle": "the state or the code is nested too deeply"}

    def lower(self) -> dict[str, Any]:
        search = self._search
        if search.snapshots.ignored.paths:
            raise Inexpressible("what `ignore` leaves out is still needed to run the code")
        if not search.copying:
            raise Inexpressible("copies of its states do not behave like the originals")
        if search.examiner.fatal or search.ledger.hangs:
            raise Inexpressible("some of its code hangs or ends the process")
        self.tabulator = Tabulator(search)
        self.tabulator.tracker.loops.quantifiers = self._quantifiers
        jobs = self.tabulator.jobs
        return {
            "roles": [job.call.role for job in jobs],
            "calls": [(job.move and job.move.number, job.rule and job.rule.number) for job in jobs],
            "first": self.tabulator.first_states[0],
            "nested": not isinstance(self.tabulator.world(search.keys[-1]), FlatCopy),
            "history": self.tabulator.layout.history,
        }

    def fill(self, level: int, misses: list[Miss]) -> dict[str, Any]:
        answers = self.tabulator.fill(level, misses)
        return self._status() | {
            "answers": answers,
            "additions": self.tabulator.trees.additions(),
        }

    def repeat(self, misses: list[Miss]) -> dict[str, Any]:
        return {"answers": self.tabulator.repeat(misses)}

    def stuck(self, level: int, state: int, bits: int) -> dict[str, Any]:
        self.tabulator.ledger.enter(level)
        self.tabulator.examine(state, self.tabulator.layout.decode(bits)[0], None)
        return self._status()

    def validate(self, claims: list[Claim], known: dict[str, Any]) -> dict[str, Any]:
        return {"difference": first_difference(self.tabulator, self._search, claims, known)}

    def adopt(self) -> dict[str, Any]:
        return {}

    def profile(self) -> dict[str, Any]:
        tabulator = self.tabulator
        rows = [
            {
                "name": name,
                "executions": count,
                "seconds": round(tabulator.seconds[name], 3),
                "reads": tabulator.widest[name][1],
            }
            for name, count in tabulator.executions.most_common()
        ]
        return {"rows": rows}

    def _status(self) -> dict[str, Any]:
        ledger = self.tabulator.ledger
        return {
            "known": {
                "suspects": [(kind, name, suspect.state) for (kind, name), suspect in ledger.suspects.items()],
                "reached": sorted(ledger.reached),
            },
            "retired": self.tabulator.retired(),
            "failed_past_depth": ledger.failed_past_depth,
        }
