"""Everything that is asked of one state: each rule, each move, and whether it is stuck."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from polygraph.core.values import attributes
from polygraph.execution import board as cells
from polygraph.execution.entropy import entropy, stopwatch
from polygraph.execution.watchdog import Hang, watchdog
from polygraph.machines.model.api import Breach, Effect, Idle, Step, current_premises
from polygraph.machines.model.clock import OutOfTime, running
from polygraph.machines.model.spec import FINDING_KINDS, Call, Spec
from polygraph.machines.model.step import ACCEPTED, HUNG, REFUSED, Judgement, Standing, judge, perform
from polygraph.machines.search.guards import Guards, guards_of
from polygraph.machines.search.ledger import Ledger
from polygraph.machines.search.screen import Screen
from polygraph.machines.search.worlds import Source
from polygraph.machines.state.snapshot import Key, Snapshots
from polygraph.machines.state.world import Reach, World, watched

#: What came of a state's calls, leaving out plain refusals and rules that hold. For a move: the successor and a
#: hash of the effects, or a word for what went wrong. For a rule: a word.
Row = dict[int, tuple[Key, int] | str]
#: Told each successor that differs from its state, while the machine is still in it.
Visit = Callable[[Key, Any, Call], None]

#: How often a call that read the clock or randomness is run again; fewer times once that has grown costly.
REPEATS, _FEW_REPEATS, _REPEAT_BUDGET = 20, 3, 200_000
_VIGILANT_STATES = 64
_SECONDS_ONCE_HUNG = 0.2
#: So many rules about one step are given the same machines, until one of them writes to them.
_RULES_THAT_SHARE = 6


def gist(judgement: Judgement) -> int:
    """Equal for two answers of a rule that mean the same."""
    return len(judgement) if type(judgement) is Standing else judgement is True


class Examiner:
    #: Whether it can do without a live machine in most states.
    seldom_runs_code = False

    def __init__(self, spec: Spec, snapshots: Snapshots, ledger: Ledger) -> None:
        self.spec = spec
        self.snapshots = snapshots
        self.ledger = ledger
        self.terminals = spec.with_role("terminal")
        #: Calls that killed an earlier worker, by state. The value is the kind of finding.
        self.fatal: dict[int, dict[int, str]] = {}
        #: For such calls, by name: the state after which they are run no more.
        self.last_chance: dict[str, int] = {}
        #: Paths at which a state held a module-level object that a step changed.
        self.changed_shared: set[str] = set()
        #: Spares calls that are sure to be refused. It costs a little to make, so only a search has one.
        self.screen: Screen | None = None
        self.repeats = 0
        #: Whether to look at globals after every step, and not only in the first states.
        self.vigilant = False
        #: By the machine's own node: places, with nodes that have been well typed there.
        self._well_typed = defaultdict[int, set[tuple[int, int]]](set)
        #: Seconds by name, when a profile is wanted.
        self.seconds: dict[str, float] | None = None

    @cached_property
    def _guards(self) -> list[Guards]:
        return [guards_of(self.spec.cls, call.function) for call in self.spec.calls]

    @cached_property
    def _reaches(self) -> list[Reach]:
        return [None if call.is_counted else self._guards[call.number].reach for call in self.spec.calls]

    def examine(self, index: int, key: Key, source: Source, visit: Visit, moves: Sequence[Call] | None = None) -> Row:
        """Judge the state, then try `moves`: by default all of them, and then deadlock is judged too."""
        board, ledger = watchdog.board, self.ledger
        board[cells.ITEM] = index
        row: Row = {}
        world = source()
        is_as_read = type(world.machine) is self.spec.cls  # a step may have assigned to `__class__`
        reaches: Sequence[Reach] = self._reaches if is_as_read else [None] * len(self.spec.calls)
        for rule in ledger.state_rules:
            self._apply(rule, index, row, None, lambda: (source().machine,), world.machine)
            if not world.spared_by(reaches[rule.number]):
                world = source()

        stuck = moves is None
        unusual = ledger.hangs or self.fatal or self.seconds is not None
        guards = self._guards if is_as_read and world.is_plain_data else None
        vigilant = self.vigilant or index < _VIGILANT_STATES
        call_cell, judges_refusals, machine = cells.CALL, ledger.reject_rules, world.machine
        if moves is None and self.screen and guards and not (unusual or vigilant or judges_refusals):
            moves = self.screen.passed(machine)
        reads, shared = entropy.reads, self.snapshots.atoms.ambient.watched
        for move in self.spec.moves if moves is None else moves:
            board[call_cell] = move.number
            outcome, detail = self.perform_carefully(index, machine, move) if unusual else perform(machine, move)
            if outcome is REFUSED and entropy.reads == reads and not judges_refusals:
                at_a_guard = guards and guards[move.number].hold(detail.__traceback__.tb_next)
                if at_a_guard or type(detail) is Idle or world.untouched():
                    continue

            after = world.identity(key, reaches[move.number]) if outcome is ACCEPTED or outcome is REFUSED else key
            if outcome is ACCEPTED:
                stuck = False
                ledger.accepted.add(move.name)
                row[move.number] = after, self.effects_print(detail) if detail else 0
                if after != key:
                    visit(after, machine, move)
            elif outcome is not REFUSED:
                stuck = False
                row[move.number] = kind = "hang" if outcome is HUNG else "crash"
                if isinstance(detail, Breach):
                    ledger.breached.add(move.name)
                    if detail.kind:
                        ledger.suspect(detail.kind, detail.name, index, move)
                elif detail is not None:
                    ledger.suspect(kind, move.name, index, move)
                if isinstance(detail, Hang):
                    ledger.count_hang(move)
                    unusual = True
            elif after != key:
                row[move.number] = "dirty-reject"
                ledger.suspect("dirty-reject", move.name, index, move)
            if entropy.reads != reads and outcome is not HUNG:
                self._repeat(index, move, None, lambda m=move: self.outcome_of(source(), key, m), row.get(move.number))  # type: ignore[misc]
            if shared or vigilant:
                self.notice_shared(index, after, move)
            if (ledger.step_rules and outcome is ACCEPTED) or (judges_refusals and outcome is REFUSED):
                self._judge_step(index, row, source, move, outcome, detail, machine)
            if outcome is HUNG or not world.restore(ran_since=bool(ledger.step_rules)):
                world = source()
            reads, machine = entropy.reads, world.machine
        if stuck and not self._may_rest(index, row, source) and not self._is_out_of_time(source):
            ledger.suspect("deadlock", "deadlock", index)
        board[cells.CALL] = -1
        return row

    def unsure_of(self, paths: list[list[int]], keys: list[Key], rows: list[Row]) -> list[bool]:
        """Which of these states must be run again a call at a time. A subclass may have a quicker way to clear some."""
        return [True] * len(paths)

    def outcome_of(self, world: World, key: Key, move: Call) -> tuple[Key, int] | str | None:
        """One move's entry in a row."""
        outcome, detail = perform(world.machine, move)
        if outcome is not ACCEPTED and outcome is not REFUSED:
            return "hang" if outcome is HUNG else "crash"
        after = world.identity(key)
        if outcome is REFUSED:
            return None if after == key else "dirty-reject"
        return after, self.effects_print(detail) if detail else 0

    def effects_print(self, effects: tuple[Effect, ...]) -> int:
        self.ledger.saw_an_effect |= any(type(effect) is Effect for effect in effects)
        return self.snapshots.fingerprint(self.snapshots.image([(effect.kind, effect.data) for effect in effects]))

    def ill_typed(self, machine: Any, key: Key) -> list[str]:
        """A node at a place stands for all that is in it, so a state made of well-typed ones needs no look."""
        if not self.spec.types:
            return []
        is_flat = self._flat(key)
        if is_flat and self._well_typed[key[0]].issuperset(enumerate(key)):
            return []
        fields = attributes(machine)
        wrong = [name for name, kind in self.spec.types.items() if name in fields and not kind.admits(fields[name])]
        if is_flat and not wrong:
            self._well_typed[key[0]].update(enumerate(key))
        return wrong

    def check_types(self, machine: Any, key: Key, index: int, move: Call | None) -> None:
        for name in self.ill_typed(machine, key):
            self.ledger.suspect("type", name, index, move)

    def _flat(self, key: Key) -> bool:
        """Whether only the machine itself refers to other objects."""
        return self.snapshots.exact and self.snapshots.nodes.linking.isdisjoint(key[1:])

    def perform_carefully(self, index: int, machine: Any, move: Call, function: Any = None) -> tuple[str, Any]:
        """`perform`, sparing calls that are known to kill or hang."""
        if kind := self.fatal.get(index, {}).get(move.number):
            if self.last_chance.get(move.name) == index:
                self.ledger.abandoned.add(move.name)
            return HUNG if kind == "hang" else "crashed", kind
        if move.name in self.ledger.abandoned:
            return HUNG, None
        limit, start = watchdog.call_limit, stopwatch()
        if move.name in self.ledger.hangs:
            watchdog.call_limit = min(limit, _SECONDS_ONCE_HUNG)
        try:
            return perform(machine, move, function)
        finally:
            watchdog.call_limit = limit
            self._charge(move, start)

    def _charge(self, call: Call, start: float) -> None:
        if self.seconds is not None:
            self.seconds[call.name] = self.seconds.get(call.name, 0.0) + stopwatch() - start

    def _judge_step(
        self, index: int, row: Row, source: Source, move: Call, outcome: str, detail: Any, after: Any
    ) -> None:
        def step() -> Step:
            return (
                Step(move.name, dict(move.args), list(detail))
                if accepted
                else Step(move.name, dict(move.args), [], str(detail))
            )

        def subjects() -> tuple[Any, ...]:
            machine = source().machine
            if not accepted:
                return machine, step()
            perform(machine, move)
            return machine, source().machine, step()

        accepted = outcome is ACCEPTED
        self.ledger.saw_a_refusal |= not accepted
        rules = self.ledger.step_rules if accepted else self.ledger.reject_rules
        worlds: list[World] = []
        for at, rule in enumerate(rules):
            if worlds and all(world.untouched() for world in worlds):
                given = (*(world.machine for world in worlds), step())
            else:
                given = (after, source().machine, step()) if accepted and not at else subjects()
                is_shared = len(rules) >= _RULES_THAT_SHARE and not at
                worlds = [watched(self.snapshots, machine) for machine in given[:-1]] if is_shared else []
            self._apply(rule, index, row, move, subjects, *given)

    def _may_rest(self, index: int, row: Row, source: Source) -> bool:
        return any(
            self._apply(rule, index, row, None, lambda: (source().machine,), source().machine)
            for rule in self.terminals
        )

    def _is_out_of_time(self, source: Source) -> bool:
        """A Clock's limit is a bound on the search, and no fault of the machine."""
        return running.has_clocks and any(type(perform(source().machine, m)[1]) is OutOfTime for m in self.spec.moves)

    def _apply(
        self, rule: Call, index: int, row: Row, move: Call | None, again: Callable[[], tuple[Any, ...]], *subjects: Any
    ) -> bool:
        """Judge one rule, and record what follows. `again` gives fresh subjects."""
        ledger = self.ledger
        if kind := self.fatal.get(index, {}).get(rule.number) if self.fatal else None:
            ledger.suspect(kind, rule.name, index, move, rule)
            ledger.abandoned.add(rule.name)
        if kind or rule.name in ledger.abandoned:
            return True
        watchdog.board[cells.CALL] = rule.number
        reads, start = entropy.reads, stopwatch() if self.seconds is not None else math.nan
        current_premises.set(ledger.premises[rule.name])
        result = judge(rule, *subjects)
        current_premises.set(None)
        self._charge(rule, start)
        if isinstance(result, Hang):
            ledger.count_hang(rule)
            ledger.suspect("hang", rule.name, index, move, rule)
            return True
        if entropy.reads != reads:
            self._repeat(index, move, rule, lambda: gist(judge(rule, *again())), gist(result))
        if type(result) is Standing:
            row[rule.number] = result
            ledger.standings[rule.name].add(result)
            return True
        if rule.role in ("reachable", "terminal"):
            if result is True:
                row[rule.number] = "true"
                ledger.reached.add(rule.number)
            elif result is not False:
                row[rule.number] = "crash"
                ledger.suspect("crash", rule.name, index, None, rule)
            return result is not False
        if result is not True:
            row[rule.number] = "broken"
            ledger.suspect(FINDING_KINDS[rule.role], rule.name, index, move, rule)
        return result is True

    def _repeat(self, index: int, move: Call | None, rule: Call | None, run: Callable[[], Any], first: Any) -> None:
        """Reading the clock or randomness is no fault. An outcome that changes with it is."""
        culprit = rule or move
        assert culprit
        if not self.ledger.is_news("nondeterminism", culprit.name, index):
            return
        for attempt in range(REPEATS if self.repeats < _REPEAT_BUDGET else _FEW_REPEATS):
            self.repeats += 1
            with entropy.steered(attempt):
                if run() != first:
                    self.ledger.suspect("nondeterminism", culprit.name, index, move, rule)
                    return

    def notice_shared(self, index: int, key: Key, move: Call) -> None:
        self.snapshots.atoms.ambient.globals.glance()
        for shared in self.snapshots.atoms.ambient.take_changed():
            if path := self.snapshots.paths(key)[1].get(self.snapshots.atoms.known[id(shared)]):
                self.changed_shared.add(path)
                if "." not in path:  # deeper down, it may be a library's harmless cache
                    self.ledger.suspect("nondeterminism", move.name, index, move)
