"""One search from many states, which finds for each of them every harm that it can reach, and the shortest way."""

from array import array
from collections.abc import Iterable
from typing import Any

from polygraph.execution.watchdog import Halt, watchdog
from polygraph.machines.liveness.lassos import LassoFinder, in_python
from polygraph.machines.liveness.walks import STRONG, UNFAIR, WEAK
from polygraph.machines.model.spec import Call, Spec
from polygraph.machines.model.step import construct
from polygraph.machines.search.examine import Examiner
from polygraph.machines.search.graph import MET, OWED, Graph, filled
from polygraph.machines.search.horizon import STATES_AFTER_FINDING, Horizon
from polygraph.machines.search.ledger import Ledger
from polygraph.machines.search.reference import ReferenceSearch
from polygraph.machines.state.snapshot import Key

#: A kind of finding, and its name.
Harm = tuple[str, str]
#: For each state that shows a harm: the move that does, if it takes one, and the rule.
Sites = dict[int, tuple[int | None, int | None]]
#: Past its first finding, a search that may be endless goes on for so many states for each that it began from.
_STATES_PER_START = 10
_FAIRNESS = {None: UNFAIR, "weak": WEAK, "strong": STRONG}


class HarmLedger(Ledger):
    """Keeps every place where a rule is broken, and not only the first."""

    def __init__(self, spec: Spec, max_depth: int | None) -> None:
        self.sites: dict[Harm, Sites] = {}
        super().__init__(spec, max_depth)

    def decided(self, rule: Call) -> bool:
        return rule.number in self.reached

    def suspect(self, kind: str, name: str, state: int, move: Call | None = None, rule: Call | None = None) -> None:
        super().suspect(kind, name, state, move, rule)
        # A type is judged once for each state, however it is reached.
        if not (move and (kind == "type" or self.level == self.max_depth)):
            site = move.number if move else None, rule.number if rule else None
            self.sites.setdefault((kind, name), {}).setdefault(state, site)


class HarmSearch(ReferenceSearch):
    ledger: HarmLedger

    def __init__(self, examiner: Examiner, horizon: Horizon, bounded: set[str], *, copying: bool) -> None:
        """`bounded` names the rules that a stored state may break only because it lies outside a check's bounds."""
        spec, self._bounded, self._most = examiner.spec, bounded, horizon.max_states
        self._keeps_going, horizon.keep_going, spec.needs_graph = horizon.keep_going, True, True
        starts, spec.starts = spec.starts, spec.starts[:1]
        try:
            super().__init__(examiner, horizon, copying=copying)
        finally:
            spec.starts = starts
        #: The state that each start is.
        self.roots = array("i", [0])
        for start in range(1, len(starts)):
            if watchdog.halt:
                raise Halt(watchdog.halt)
            machine = construct(spec, start)
            if (key := self.snapshots.identity(machine)) not in self.numbers:
                self._admit(key, machine, -1, -start)
            self.roots.append(self.numbers[key])
        self._level_end = self.graph.starts = len(self.keys)
        if self._most:  # the bound is on what the search adds
            horizon.max_states = self._most + len(self.keys) - 1
        self.stopped_early = False
        self._into: list[list[tuple[int, int]]] = []

    def _admit(self, key: Key, machine: Any, parent: int, move: int) -> None:
        if machine is not None:
            self.examiner.check_types(machine, key, len(self.keys), None)
        super()._admit(key, machine, parent, move)

    def _expand(self, state: int) -> None:
        super()._expand(state)
        if not self._keeps_going and self.ledger.sites and self._has_finding(state):
            most = len(self.keys) + STATES_AFTER_FINDING + _STATES_PER_START * self.graph.starts
            self.stopped_early = not self.horizon.max_states or most < self.horizon.max_states
            self.horizon.max_states = most if self.stopped_early else self.horizon.max_states
            self._keeps_going = True

    def _has_finding(self, state: int) -> bool:
        def is_outside(name: str, sites: Sites) -> bool:
            return name in self._bounded and (self.parents[state] < 0 or self.parents[state] in sites)

        return any(
            state in sites and kind not in ("deadlock", "type") and not is_outside(name, sites)
            for (kind, name), sites in self.ledger.sites.items()
        )

    def _edges_into(self) -> list[list[tuple[int, int]]]:
        if not self._into:
            graph, self._into = self.graph, [[] for _ in self.keys]
            for state in range(graph.states):
                for edge in range(graph.offsets[state], graph.offsets[state + 1]):
                    if (target := graph.targets[edge]) >= 0:
                        self._into[target].append((state, graph.moves[edge]))
        return self._into

    def ways_to(self, ends: Iterable[int], later: Iterable[int] = ()) -> "Ways":
        """`later` are a step further from the harm than `ends` are."""
        into, ways = self._edges_into(), Ways(len(self.keys))
        queue = [*ends]
        for state in queue:
            ways.lengths[state] = 0
        for state in later:
            ways.lengths[state] = 1
            queue.append(state)
        for state in queue:
            for source, move in into[state]:
                if ways.lengths[source] < 0:
                    ways.lengths[source], ways.onward[source], ways.moves[source] = ways.lengths[state] + 1, state, move
                    queue.append(source)
        return ways

    def never_met(self, rule: Call) -> list[int]:
        """The states that owe a liveness rule's goal, and from which a fair run may never meet it."""
        labels, queue = self.graph.labels[rule.number], Traps(self.graph, self.examiner.spec, rule.number).states
        seen = set(queue)
        for state in queue:
            for source, _ in self._edges_into()[state]:
                if source not in seen and labels[source] != MET:
                    seen.add(source)
                    queue.append(source)
        return [state for state in queue if labels[state] == OWED]


class Traps(LassoFinder):
    """Where a fair run can stay for ever without one rule's goal."""

    def __init__(self, graph: Graph, spec: Spec, rule: int) -> None:
        super().__init__(graph, len(spec.moves), in_python)
        self._fairness = [_FAIRNESS[spec.fairness.get(move.name)] for move in spec.moves]
        self._labels = graph.labels[rule]
        fails = graph.states and self.fails(rule, self._fairness)
        self.states = [state for state, home in enumerate(self._home) if home >= 0] if fails else []

    def lasso_from(self, owing: int) -> tuple[list[int], list[int]]:
        """The way in, and the way round."""
        graph, paths, queue = self._graph, {owing: (owing, -1)}, [owing]
        for state in queue:
            if self._home[state] >= 0:
                break
            for edge in range(graph.offsets[state], graph.offsets[state + 1]):
                target = graph.targets[edge]
                if 0 <= target < graph.states and target not in paths and self._labels[target] != MET:
                    paths[target] = state, graph.moves[edge]
                    queue.append(target)
        way_round, way_in = [move for move, _ in self._round(state, self._fairness)], []
        while state != owing:
            state, move = paths[state]
            way_in.append(move)
        return way_in[::-1], way_round


class Ways:
    """For each state: how far it is from one harm, or -1, and the first step of the shortest way."""

    def __init__(self, states: int) -> None:
        self.lengths, self.onward, self.moves = (filled("i", states, -1) for _ in range(3))

    def follow(self, state: int, sites: Sites, most: int | None = None) -> tuple[list[int], int]:
        """The moves, and the state where they show the harm. With `most`, only the first so many."""
        path: list[int] = []
        while self.onward[state] >= 0 and len(path) != most:
            path.append(self.moves[state])
            state = self.onward[state]
        if len(path) != most and (last := sites[state][0]) is not None:
            path.append(last)
        return path, state
