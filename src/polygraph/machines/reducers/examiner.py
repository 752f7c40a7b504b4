"""Examines a reducer's states. For JavaScript, Node searches ahead, and most rows come from it ready made."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from polygraph.execution import board as cells
from polygraph.execution.watchdog import watchdog
from polygraph.machines.corpus.equality import json_key
from polygraph.machines.model.api import Step
from polygraph.machines.model.spec import FINDING_KINDS, Call, split_path
from polygraph.machines.reducers.javascript import Script
from polygraph.machines.reducers.spec import ReducerSpec
from polygraph.machines.search.examine import Examiner, Row, Visit
from polygraph.machines.search.ledger import Ledger
from polygraph.machines.search.reference import BeginAgain
from polygraph.machines.search.worlds import Source
from polygraph.machines.state.snapshot import Key, Snapshots


def text_of(snapshots: Snapshots, key: Key) -> str:
    return snapshots.atoms.values[snapshots.nodes.listed[key[0]][2][0]]  # type: ignore[no-any-return]


class ReducerExaminer(Examiner):
    spec: ReducerSpec

    def examine(self, index: int, key: Key, source: Source, visit: Visit, moves: Sequence[Call] | None = None) -> Row:
        mutations = self.spec.mutations
        mutations.clear()
        row = super().examine(index, key, source, visit, moves)
        for move in self.spec.moves if mutations else ():
            if (move.name, json_key(self.spec.step_of(move)[1])) in mutations:
                self.ledger.suspect("mutation", move.name, index, move)
        return row


class BatchExaminer(ReducerExaminer):
    """A state where anything hangs or reads the clock is examined a call at a time, as are all after a hang."""

    seldom_runs_code = True

    def __init__(
        self, spec: ReducerSpec, snapshots: Snapshots, ledger: Ledger, script: Script, *, shortcut: bool
    ) -> None:
        super().__init__(spec, snapshots, ledger)
        self._script = script
        self._shortcut = shortcut and spec.shortcut
        #: By Node's number for each state.
        self._keys: list[Key] = []
        self._rows: deque[Any] = deque()
        self._taken = 0
        self._is_running = False
        numbered = (call for call in spec.calls if "rule" in vars(call.function) and spec.rules is script)
        self._rules = {vars(call.function)["rule"]: call for call in numbered}
        self._own = {call.number for call in self._rules.values() if call.role in FINDING_KINDS}
        #: Steps of a SAM module that were taken without its runtime.
        self.direct_steps = 0

    def _begin(self, key: Key) -> None:
        spec = self.spec
        self._node = self.snapshots.nodes.listed[key[0]][:2]
        self._script.explore(
            [self._text(key), *spec.starts[1:]], list(map(spec.step_of, spec.moves)), shortcut=self._shortcut
        )
        self._is_running = True

    def _row_ahead(self, key: Key) -> Any:
        """Node finds states in the order that the search does, unless a step varies."""
        while not self._rows and self._is_running:
            batch = self._script.next_batch()
            if batch.get("disagreed"):
                self.spec.shortcut = False
                raise BeginAgain
            nodes, number, node = self.snapshots.nodes, self.snapshots.atoms.number, self._node
            self._keys += [(nodes[*node, (number(text) or 0,)],) for text in batch["texts"]]
            self._rows += batch["rows"]
            self._is_running = bool(batch["rows"]) and not batch["hung"]
            self.spec.reasons.update(batch.get("reasons", ()))
            self.direct_steps = batch.get("direct", self.direct_steps)
        if not self._rows or self._keys[self._taken] != key:
            self._rows.clear()
            self._is_running = False
            return None
        self._taken += 1
        return self._rows.popleft()

    def examine(self, index: int, key: Key, source: Source, visit: Visit, moves: Sequence[Call] | None = None) -> Row:
        if not index and not self._taken and not self._is_running:
            self._begin(key)
        if (ahead := self._row_ahead(key)) is None:
            return super().examine(index, key, source, visit, moves)
        watchdog.board[cells.ITEM] = index
        ledger, calls, keys, (edges, faults) = self.ledger, self.spec.calls, self._keys, ahead
        row: Row = {}
        for rule in ledger.state_rules:
            if rule.number not in self._own:
                self._apply(rule, index, row, None, lambda: (source().machine,), source().machine)
        is_stuck = moves is None and not edges
        for kind, move, rule in faults:
            if moves is None or move is None:
                is_stuck &= kind != "crash"
                self._record(index, row, kind, None if move is None else calls[move], rule)
        for at in range(0, len(edges) if moves is None else 0, 2):
            move, after = calls[edges[at]], keys[edges[at + 1]]
            row[move.number] = after, 0
            ledger.accepted.add(move.name)
            visit(after, None, move)
        if moves is None and any(rule.number not in self._own for rule in (*ledger.step_rules, *ledger.reject_rules)):
            self._judge_in_python(index, row, source, edges)
        ledger.saw_a_refusal = ledger.saw_a_refusal or (moves is None and len(edges) < 2 * len(self.spec.moves))
        if is_stuck and not self._may_rest(index, row, source):
            ledger.suspect("deadlock", "deadlock", index)
        watchdog.board[cells.CALL] = -1
        return row

    def _judge_in_python(self, index: int, row: Row, source: Source, edges: list[int]) -> None:
        ledger, successors = self.ledger, dict(zip(edges[::2], edges[1::2], strict=True))
        for move in self.spec.moves:
            is_accepted = move.number in successors
            rules = [
                rule
                for rule in (ledger.step_rules if is_accepted else ledger.reject_rules)
                if rule.number not in self._own
            ]
            for rule in rules if row.get(move.number) != "crash" else ():
                after = source().machine
                if is_accepted:
                    after.state = self._text(self._keys[successors[move.number]])
                step = Step(move.name, dict(move.args), [], None if is_accepted else "")
                subjects = (after, source().machine, step) if is_accepted else (after, step)
                self._apply(rule, index, row, move, partial(tuple, subjects), *subjects)

    def _text(self, key: Key) -> str:
        return text_of(self.snapshots, key)

    def survey(self, paths: list[list[int]]) -> Iterator[Any]:
        """Each path and the row at its end, run again in one request."""
        starts = [(self.spec.starts[start], moves) for start, moves in map(split_path, paths)]
        return self._script.survey(starts, list(map(self.spec.step_of, self.spec.moves)))

    def unsure_of(self, paths: list[list[int]], keys: list[Key], rows: list[Row]) -> list[bool]:
        doubts = []
        for key, row, again in zip(keys, rows, self.survey(paths), strict=False):
            edges = [
                part for move, entry in row.items() if isinstance(entry, tuple) for part in (move, self._text(entry[0]))
            ]
            faulty = {
                call for call, entry in row.items() if entry == "crash" or (entry == "broken" and call in self._own)
            }
            found = (
                {
                    move if rule is None else self._rules[rule].number
                    for kind, move, rule in again[2]
                    if kind != "mutation"
                }
                if again
                else set()
            )
            found = {call for call in found if call in row or not self.ledger.decided(self.spec.calls[call])}
            doubts.append(not again or [self._text(key), edges] != again[:2] or faulty != found)
        return doubts

    def _record(self, index: int, row: Row, kind: str, move: Any, number: int | None) -> None:
        ledger = self.ledger
        if number is None:
            if kind == "crash":
                row[move.number] = kind
            ledger.suspect(kind, move.name, index, move)
        elif (rule := self._rules[number]) in (*ledger.state_rules, *ledger.step_rules):
            row[rule.number] = "broken"
            ledger.suspect(FINDING_KINDS[rule.role], rule.name, index, move, rule)
