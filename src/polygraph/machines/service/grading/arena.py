"""Every state that the machine or any mutant has reached, with what the machine's own code does there."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from polygraph.core.values import canonical, encode, scrub
from polygraph.execution.watchdog import Halt, watchdog
from polygraph.machines.behaviour.graph import Move, Outcome, Place, State, Step
from polygraph.machines.model.api import Breach, Effect, Idle
from polygraph.machines.model.clock import OutOfTime
from polygraph.machines.model.history import counted
from polygraph.machines.model.spec import Call
from polygraph.machines.model.step import ACCEPTED, CRASHED, HUNG, REFUSED, construct, perform
from polygraph.machines.search.worlds import Diverged, Source
from polygraph.machines.service.grading.forgetting import forgetful_identity
from polygraph.machines.service.grading.switchboard import OFF, Switchboard
from polygraph.machines.service.replay_values import Reviver
from polygraph.machines.service.witness import Teller
from polygraph.machines.state.atoms import stable_hash
from polygraph.machines.state.snapshot import Key
from polygraph.machines.state.world import World, watched

#: A system's move has nothing to deliver; a Clock's limit refuses a step; a system's own bound does.
IDLE, LATE, BOUNDED = "idle", "late", "bounded"
REFUSALS = (REFUSED, IDLE, LATE)
_MOST_WORLDS = 20_000
#: Turns a live machine in one state into another, in place.
Change = Callable[[Any], object]


class Faulty(Exception):
    """A mutant raises, hangs, or writes and then refuses."""


class Edge(NamedTuple):
    #: Its own state, unless it is accepted.
    target: int
    kind: str
    reason: str = ""
    #: A hash of its effects.
    emitted: int = 0
    #: In a system, a hash of each instance's part. Only rules about steps are told those.
    parts: int = 0
    effects: Sequence[Effect] = ()


class Row(NamedTuple):
    edges: list[Edge]
    #: For each switch, the moves that reach it.
    reaching: dict[int, list[int]]
    #: The moves that lead to another state, and those states.
    moves: list[int]
    targets: list[int]
    kinds: set[str]


def row_of(state: int, edges: list[Edge], reaching: dict[int, list[int]]) -> Row:
    moves = [move for move, edge in enumerate(edges) if edge.target != state]
    return Row(edges, reaching, moves, [edges[move].target for move in moves], {edge.kind for edge in edges})


def told(effects: Sequence[Effect]) -> list[dict[str, Any]]:
    plain = (each for each in effects if type(each) is Effect)
    return [{"kind": str(each.kind), "data": {k: encode(v) for k, v in each.data.items()}} for each in plain]


class Arena:
    def __init__(self, teller: Teller, board: Switchboard, reviver: Reviver, *, copying: bool) -> None:
        self.spec, self.snapshots, self._teller = teller.spec, teller.snapshots, teller
        self._board, self._reviver, self._copying = board, reviver, copying
        #: A mutant that takes more kinds of step than the machine adds to these.
        self.moves: list[Call] = list(self.spec.moves)
        self.rows: dict[int, Row] = {}
        self.keys: list[Key] = []
        #: The same, less what is counted for rules about history.
        self.plain_keys: list[Key] = []
        self._forgetful = forgetful_identity(self.spec, self.snapshots)
        #: A system's counters are kept by its moves alone.
        self._stops = {} if hasattr(self.spec, "plan") else self.spec.counters
        self._counts: list[dict[str, int]] = []
        self.ill_typed: set[int] = set()
        #: The states below this number are the machine's own.
        self.own = 0
        self.own_keys: set[Key] = set()
        self._numbers: dict[Key, int] = {}
        self._images: list[Key] = []
        self._recipes: list[tuple[int, Change | int]] = []
        self._sources: dict[int, Source] = {}
        self._worlds: dict[int, World] = {}
        self._fields: dict[int, State] = {}
        #: Equal values of fields are one object, by its text. Each field's has a state that holds it.
        self._values: dict[str, Any] = {}
        self._holders: dict[tuple[str, int], int] = {}
        self._by_fields: dict[tuple[Any, ...], int] = {}
        self._has_hidden_parts = False
        self._told_moves = [Move(move.name, move.encoded_args, self.data_of(move)) for move in self.moves]
        self.starts = [self._admit(construct(self.spec, n), None, -1, n) for n in range(len(self.spec.starts))]
        self.starts = list(dict.fromkeys(self.starts))

    def data_of(self, move: Call) -> Any:
        return move.encoded_args

    def close_own(self) -> None:
        """All the machine's own states have been found."""
        self.own, self.own_keys = len(self.keys), set(self.plain_keys)
        for state in range(self.own):
            self.fields(state)
        self._has_hidden_parts = len(self._by_fields) < self.own or hasattr(self.spec, "plan")

    def _admit(self, machine: Any, key: Key | None, parent: int, change: Change | int) -> int:
        key = key or self.snapshots.identity(machine)
        if (state := self._numbers.get(key)) is None:
            state = self._numbers[key] = len(self.keys)
            self.keys.append(key)
            self.plain_keys.append(self._forgetful(machine) if self._forgetful else key)
            self._counts.append({name: getattr(machine, name) for name in self._stops})
            self._images.append(key if self.snapshots.exact else self.snapshots.image(machine))
            self._recipes.append((parent, change))
            if self._teller.examiner.ill_typed(machine, key):
                self.ill_typed.add(state)
        return state

    def fresh(self, state: int) -> World:
        if state not in self._sources:
            copies = self._teller.worlds.by_copy(self._images[state]) if self._copying else None
            self._sources[state] = copies or partial(self._replay, state)
        return self._sources[state]()

    def _replay(self, state: int) -> World:
        changes: list[Any] = []
        while state >= 0:
            state, change = self._recipes[state]
            changes.append(change)
        machine = construct(self.spec, changes.pop())
        for change in reversed(changes):
            change(machine)
        return watched(self.snapshots, machine)

    def world(self, state: int) -> World:
        """One that is kept. Whoever leaves it changed must `discard` it."""
        if (world := self._worlds.get(state)) is None:
            if len(self._worlds) >= _MOST_WORLDS:
                self._worlds.clear()
            world = self._worlds[state] = self.fresh(state)
        return world

    def discard(self, state: int) -> None:
        self._worlds.pop(state, None)

    def expand(self, states: list[int]) -> None:
        """Give each of them a row."""
        states, moves = [state for state in states if state not in self.rows], range(len(self.spec.moves))
        steps = self.run([(state, move) for state in states for move in moves], OFF)
        for state in states:
            edges, reaching = list[Edge](), dict[int, list[int]]()
            for move, (edge, reached) in zip(moves, steps, strict=False):
                if edge.kind == HUNG:
                    raise Faulty
                edges.append(edge)
                for switch in reached:
                    reaching.setdefault(switch, []).append(move)
            self.rows[state] = row_of(state, edges, reaching)

    def run(self, places: list[Place], on: int) -> Iterator[tuple[Edge, Sequence[int]]]:
        """Each step with one switch on, and the switches that it reached."""
        for state, move in places:
            if watchdog.halt:
                raise Halt(watchdog.halt)
            world = self._worlds.pop(state, None) or self.fresh(state)
            self._board.reached.clear()
            outcome, detail = self._perform(move, on, world.machine)
            reached = list(self._board.reached)
            if type(detail) is Idle and not reached:
                edge, self._worlds[state] = Edge(state, IDLE, str(detail)), world
            elif outcome is ACCEPTED or outcome is REFUSED:
                key = world.identity(self.keys[state])
                if outcome is ACCEPTED:
                    target = self._admit(world.machine, key, state, partial(self._repeat, move, on))
                    edge = self.accepted(target, detail)
                elif key != self.keys[state]:
                    edge = Edge(state, CRASHED)
                else:
                    kind = IDLE if isinstance(detail, Idle) else LATE if isinstance(detail, OutOfTime) else REFUSED
                    edge = Edge(state, kind, str(detail))
                # An effect may hold a part of this very machine.
                if not any(effect.data for effect in edge.effects) and world.restore(ran_since=False):
                    self._worlds[state] = world
            else:
                edge = Edge(state, BOUNDED if isinstance(detail, Breach) and not detail.kind else outcome)
            yield edge, reached

    def _perform(self, move: int, on: int, machine: Any) -> tuple[str, Any]:
        self._board.on = on
        try:
            return perform(machine, self.moves[move])
        finally:
            self._board.on = OFF

    def _repeat(self, move: int, on: int, machine: Any) -> None:
        if self._perform(move, on, machine)[0] is not ACCEPTED:
            raise Diverged

    def accepted(self, target: int, effects: Sequence[Effect]) -> Edge:
        if not effects:
            return Edge(target, ACCEPTED)
        plain = told(effects)
        parts = [(getattr(e, "action", ""), getattr(e, "reason", "")) for e in effects if type(e) is not Effect]
        return Edge(target, ACCEPTED, "", stable_hash(canonical(plain)) if plain else 0, hash(tuple(parts)), effects)

    def fields(self, state: int) -> State:
        if (fields := self._fields.get(state)) is None:
            found = self._teller.fields(self.world(state).machine).items()
            fields = self._fields[state] = self._shared({k: v for k, v in found if k not in self.spec.counters})
            self._by_fields.setdefault(_signature(fields, self._counts[state]), state)
            for name, value in fields.items():
                self._holders.setdefault((name, id(value)), state)
        return fields

    def _shared(self, fields: State) -> State:
        return {
            name: value if (name, id(value)) in self._holders else self._values.setdefault(canonical(value), value)
            for name, value in fields.items()
        }

    def outcome(self, edge: Edge) -> Outcome:
        if edge.kind != ACCEPTED:
            return Outcome(self.fields(edge.target), True, edge.reason and scrub(edge.reason))
        return Outcome(self.fields(edge.target), effects=told(edge.effects) if edge.emitted else ())

    def step(self, state: int, move: int) -> Step:
        return Step(self.fields(state), self._told_moves[move], self.outcome(self.rows[state].edges[move]))

    def realised(self, state: int, real: Edge, step: Step, wanted: Outcome) -> Edge:
        """The edge that a behaviour mutant has in place of a real one."""
        if wanted.refused:
            return Edge(state, REFUSED, wanted.reason)
        target = real.target
        if wanted.state is not step.outcome.state or self._stops:
            counts = self.counts_after(state, step.move.action, [each["kind"] for each in wanted.effects])
            target = self._state_with(target, wanted.state, counts)
        if wanted.effects is step.outcome.effects:
            return real._replace(target=target, kind=ACCEPTED, reason="")
        revive = self._reviver.revive
        effects = [Effect(each["kind"], {k: revive(v) for k, v in each["data"].items()}) for each in wanted.effects]
        return self.accepted(target, effects)

    def counts_after(self, state: int, action: str, kinds: list[str]) -> dict[str, int]:
        return counted(self._stops, self._counts[state], action, kinds) if self._stops else {}

    def _state_with(self, base: int, fields: State, counts: dict[str, int]) -> int:
        fields = self._shared(fields)
        if not self._has_hidden_parts and (known := self._by_fields.get(_signature(fields, counts))) is not None:
            return known
        self.fields(state := self.changed(base, partial(self.write, self.fields(base), fields), counts))
        return state

    def changed(self, base: int, write: Change, counts: dict[str, int]) -> int:
        def change(machine: Any) -> None:
            write(machine)
            for name, count in counts.items():
                object.__setattr__(machine, name, count)

        change(machine := self.fresh(base).machine)
        return self._admit(machine, None, base, change)

    def write(self, old: State, new: State, machine: Any) -> None:
        """A value is taken from a state that holds it, if any does, since its encoding may not say all of it."""
        try:
            for name in old.keys() - new.keys():
                object.__delattr__(machine, name)
            for name, value in new.items():
                if name not in old or old[name] is not value:
                    holder = self._holders.get((name, id(value)))
                    if holder is None or type(value) in (int, bool):
                        object.__setattr__(machine, name, self._reviver.revive(value))
                    else:
                        object.__setattr__(machine, name, getattr(self.fresh(holder).machine, name))
        except (AttributeError, TypeError):
            raise Faulty from None


def _signature(fields: State, counts: dict[str, int]) -> tuple[Any, ...]:
    return *fields, *map(id, fields.values()), *counts.values()
