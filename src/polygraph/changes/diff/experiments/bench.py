"""One language's workers on both sides, which keep their modules loaded from one experiment to the next."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from polygraph.changes.diff.edits.hunks import Hunk
from polygraph.changes.diff.edits.reach import Lines
from polygraph.changes.diff.edits.survey import Edits, Key
from polygraph.changes.diff.experiments.compare import Comparer
from polygraph.changes.diff.languages.contract import Dialect, Public
from polygraph.core.monitor import Monitor
from polygraph.core.settings import ProbeSettings
from polygraph.functions.languages.contract import Arguments, Conditions, Function, Target
from polygraph.functions.probe.outcome import Call
from polygraph.functions.probe.runner import Context, Manner, Runner
from polygraph.functions.source.index import Index

OLD, NEW, AGAIN, UNDONE = range(4)
_SIDES = {OLD: 0, NEW: 1, AGAIN: 0, UNDONE: 1}


@dataclass(eq=False)
class Pairing:
    """A public function as each side has it."""

    public: tuple[Public, Public]
    functions: tuple[Function, Function]
    conditions: Conditions

    @property
    def name(self) -> str:
        old = self.public[0]
        return old.name + ".__init__" * (old.kind == "class")


class Bench(ExitStack):
    """Besides the two sides there is the old again, under another hash seed, and the new with some hunks undone."""

    def __init__(
        self, dialects: list[Dialect], edits: Edits, comparer: Comparer, settings: ProbeSettings, monitor: Monitor
    ) -> None:
        super().__init__()
        self.dialects, self.edits, self.comparer = dialects, edits, comparer
        self.settings, self.monitor = settings, monitor
        self.indexes = [Index(each.tree) for each in dialects]
        self.watched = [edits.watched(side) for side in (0, 1)]
        #: The watched lines that have run on each side, in calls that ended.
        self.ran: tuple[Lines, Lines] = set(), set()
        self.ran_on_import: tuple[Lines, Lines] = set(), set()
        self.calls = 0
        self._runners: dict[int, Runner] = {}
        self._loaded: dict[int, tuple[Pairing, frozenset[Hunk]] | None] = {}
        self._names: dict[tuple[int, str], str] = {}

    def start(self, side: int, target: Target, hash_seed: int) -> Runner:
        dialect = self.dialects[side]
        return Runner(Context(dialect, target, dialect.setup, self.settings, self.monitor), hash_seed=hash_seed)

    def runner(self, role: int, target: Target) -> Runner:
        """For a request that leaves no function loaded."""
        if role not in self._runners:
            self._runners[role] = self.enter_context(self.start(_SIDES[role], target, 1 + (role == AGAIN)))
        self._loaded[role] = None
        return self._runners[role]

    def load(self, runner: Runner, side: int, pairing: Pairing, sources: dict[str, str], *, traced: bool) -> Runner:
        self.dialects[side].caller = pairing.functions[0]
        return runner.load(pairing.functions[side], pairing.conditions, sources, traced=traced)

    def ready(self, role: int, pairing: Pairing, undone: frozenset[Hunk] = frozenset()) -> Runner:
        """Refuses if the function cannot be loaded."""
        if self._loaded.get(role) != (pairing, undone):
            runner = self.runner(role, pairing.functions[_SIDES[role]].target)
            self.load(runner, _SIDES[role], pairing, self.edits.without(undone), traced=True).ready()
            self._loaded[role] = pairing, undone
        return self._runners[role]

    def both(self, pairing: Pairing, inputs: list[Arguments], manner: Manner) -> list[tuple[Call, Call]]:
        if not inputs:
            return []
        runners = [self.ready(role, pairing) for role in (OLD, NEW)]
        for runner in runners:
            runner.start(inputs, manner)
        for runner in runners:  # so that neither is left running if the other is halted
            runner.settle()
        old, new = (runner.finish() for runner in runners)
        self.calls += len(inputs)
        return [
            (old.calls.get(at) or Call(given, "-"), new.calls.get(at) or Call(given, "-"))
            for at, given in enumerate(inputs)
        ]

    def entered(self, call: Call) -> set[Key]:
        """The functions that a call of the old code ran."""
        sites, found = self._runners[OLD].sites, set()
        for file, line in {(sites[hit].file, sites[hit].function) for hit in call.hits or () if hit in sites}:
            holders = [each for each, _ in self.edits.documents[file].definitions if each.line <= line <= each.end_line]
            found |= {(self._name(0, file), each.name) for each in holders}
        return found

    def _name(self, side: int, file: str) -> str:
        if (side, file) not in self._names:
            self._names[side, file] = Path(os.path.relpath(file, self.dialects[side].tree)).as_posix()
        return self._names[side, file]

    def lines(self, side: int, call: Call) -> Lines:
        """The watched lines that a call ran. The function must be loaded."""
        sites = self._runners[side].sites
        found = {(self._name(side, sites[hit].file), sites[hit].line) for hit in call.hits or () if hit in sites}
        return found & self.watched[side]
