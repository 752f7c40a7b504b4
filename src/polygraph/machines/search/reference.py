"""The reference engine: plain breadth-first search that runs the user's methods on real objects."""

from array import array
from bisect import bisect_right
from collections.abc import Hashable
from typing import Any, Protocol

from polygraph.execution import board as cells
from polygraph.execution.watchdog import Halt, watchdog
from polygraph.machines.model.spec import Call
from polygraph.machines.model.step import construct
from polygraph.machines.search.examine import Examiner, Row
from polygraph.machines.search.graph import IDLE, LABELS, Graph
from polygraph.machines.search.horizon import Horizon, Tally
from polygraph.machines.search.screen import Screen
from polygraph.machines.search.worlds import Diverged, Source, Worlds
from polygraph.machines.state.snapshot import Key

#: Rows are kept for this many states, and after that for a sample, to be compared with later runs.
KEPT_ROWS, _KEPT_STRIDE = 25_000, 61


class BeginAgain(Exception):
    """What the search took for granted has changed."""


class Reduction(Protocol):
    def form(self, key: Key) -> Hashable:
        """States with equal forms are explored once."""

    def review(self, search: "ReferenceSearch", state: int, row: Row) -> None:
        """Told of each state that has been expanded."""


class ReferenceSearch:
    """States are numbered in the order found. `run` can pause, and carry on later."""

    def __init__(
        self, examiner: Examiner, horizon: Horizon, *, copying: bool = True, reduction: Reduction | None = None
    ) -> None:
        self._reduction = reduction
        self._forms: dict[Hashable, int] = {}
        self.examiner = examiner
        examiner.screen = Screen(examiner.spec.cls, examiner.spec.moves)
        self.ledger = examiner.ledger
        self.snapshots = examiner.snapshots
        self.worlds = Worlds(examiner.spec, self.snapshots)
        self.horizon = horizon
        self.copying = copying
        self.tally = Tally(states=0)
        self.numbers: dict[Key, int] = {}
        self.keys: list[Key] = []
        self.images: list[Key] = self.keys if self.snapshots.exact else []
        self.parents, self.moves = array("i"), array("i")
        #: The number of the first state of each level.
        self.levels = [0]
        self.expanded = self.replayed = 0
        self.rows: dict[int, Row] = {}
        #: For each expanded state, a hash of its row that is the same in every process.
        self.prints = array("q")
        #: For each call, the first state whose row has it.
        self.landmarks: dict[int, int] = {}
        #: The class of each object that could not be read, by its path.
        self.unreadable: dict[str, str] = {}
        #: Kept only if there is a liveness rule.
        self.graph = Graph(labels={rule.number: array("b") for rule in examiner.spec.with_role("leads_to")})
        self._overflowed = False
        self._state_prints = array("q")
        for start in range(len(examiner.spec.starts)):
            machine = construct(examiner.spec, start)
            if (key := self.snapshots.identity(machine)) not in self.numbers:
                examiner.check_types(machine, key, len(self.keys), None)
                self._admit(key, machine, -1, -start)
        self._level_end = self.graph.starts = len(self.keys)

    def run(self, expanded: int, found: int) -> None:
        """Search until it ends, or has expanded so many states, or has found so many."""
        tally = self.tally
        try:
            while not tally.end and self.expanded < expanded and tally.states < found:
                if watchdog.halt:
                    raise Halt(watchdog.halt)
                self._expand(self.expanded)
                self.expanded += 1
                if self.expanded == self._level_end:
                    self._close_level()
        except Halt as halt:
            tally.end = halt.args[0]
        except Diverged:
            tally.end = "diverged"

    def path_to(self, state: int) -> list[int]:
        path = []
        while state > 0:
            path.append(self.moves[state])
            state = self.parents[state]
        return path[::-1]

    def depth_of(self, state: int) -> int:
        return bisect_right(self.levels, state) - 1

    def source(self, state: int) -> Source:
        if self.copying and (copies := self.worlds.by_copy(self.images[state])):
            return copies
        self.replayed += 1
        return self.worlds.by_replay(self.path_to(state))

    def _expand(self, state: int) -> None:
        source = (lambda: self.source(state)()) if self.examiner.seldom_runs_code else self.source(state)
        row = self.examiner.examine(state, self.keys[state], source, self._visit)
        if self._reduction:
            self._reduction.review(self, state, row)
        known, numbers, transitions = self._state_prints, self.numbers, len(row)
        prints = [known[state], *row]
        for entry in row.values():
            if isinstance(entry, str):
                prints.append(len(entry))
                transitions -= 1
            else:
                number = numbers.get(entry[0])
                prints += self.snapshots.fingerprint(entry[0]) if number is None else known[number], entry[1]
        self.tally.transitions += transitions
        self.prints.append(hash(tuple(prints)))
        if self.graph.labels or self.examiner.spec.needs_graph:
            self._extend_graph(self.keys[state], row)
        if novel := not row.keys() <= self.landmarks.keys():
            self.landmarks.update(dict.fromkeys(row.keys() - self.landmarks.keys(), state))
        if novel or state < KEPT_ROWS or not state % _KEPT_STRIDE:
            self.rows[state] = row

    def _extend_graph(self, key: Key, row: Row) -> None:
        graph = self.graph
        for move, entry in row.items():
            if isinstance(entry, tuple) and entry[0] != key:
                graph.targets.append(self.numbers.get(entry[0], -1))
                graph.moves.append(move)
        graph.offsets.append(len(graph.targets))
        for rule, labels in graph.labels.items():
            labels.append(LABELS.get(row.get(rule), IDLE))

    def _visit(self, key: Key, machine: Any, move: Call) -> None:
        if key in self.numbers:
            return
        self.examiner.check_types(machine, key, self.expanded, move)
        if self._reduction and (twin := self._forms.get(self._reduction.form(key))) is not None:
            self.numbers[key] = twin
        elif self.horizon.room(self.ledger.level, len(self.keys)) > 0:
            self._admit(key, machine, self.expanded, move.number)
        else:
            self._overflowed = True

    def _admit(self, key: Key, machine: Any, parent: int, move: int) -> None:
        snapshots = self.snapshots
        if self.images is not self.keys:
            self.images.append(snapshots.image(machine))
        if parent >= 0 and len(self.keys) == self._level_end:
            self.levels.append(len(self.keys))
            self.tally.depth = watchdog.board[cells.DEPTH] = len(self.levels) - 1
        if self._reduction:
            self._forms[self._reduction.form(key)] = len(self.keys)
        self.numbers[key] = len(self.keys)
        self.keys.append(key)
        self.parents.append(parent)
        self.moves.append(move)
        self._state_prints.append(snapshots.fingerprint(key))
        self.tally.states = watchdog.board[cells.COUNT] = len(self.keys)
        if snapshots.unreadable_nodes and not snapshots.unreadable_nodes.isdisjoint(key):
            for number, path in zip(key, snapshots.paths(key)[0], strict=True):
                if number in snapshots.unreadable_nodes:
                    self.unreadable.setdefault(path, snapshots.nodes.listed[number][1])

    def _close_level(self) -> None:
        ledger, states = self.ledger, len(self.keys)
        end = self.horizon.after_level(
            ledger.level,
            states,
            grew=states > self.expanded,
            overflowed=self._overflowed or ledger.failed_past_depth,
            found=bool(ledger.suspects),
        )
        self._level_end = states
        ledger.enter(ledger.level + 1)
        for state in range(self.expanded, states) if end else ():
            if watchdog.halt:
                raise Halt(watchdog.halt)
            self.examiner.examine(state, self.keys[state], self.source(state), self._visit, moves=[])
        self.tally.end = end
