"""Recorded steps on a Machine class, and its rules on recorded states."""

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import blake2b
from types import ModuleType
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.core.errors import describe
from polygraph.core.values import attributes, scrub
from polygraph.execution.watchdog import Halt, Hang
from polygraph.machines.corpus.equality import json_equal
from polygraph.machines.model.annotations import resolve
from polygraph.machines.model.api import Step
from polygraph.machines.model.domains import fresh
from polygraph.machines.model.source import locate_answer
from polygraph.machines.model.spec import Call, Spec
from polygraph.machines.model.step import ACCEPTED, CRASHED, HUNG, REFUSED, construct, explain, judge, perform
from polygraph.machines.service.replay_answers import JUDGED_ROLES, Judged, Played, is_exception, judged
from polygraph.machines.service.replay_equality import agrees, differing, unshared
from polygraph.machines.service.replay_fields import Fields, Hidden, Unplayable, guarded_call, watching
from polygraph.machines.service.replay_values import Reviver, as_recorded

#: So many interleaved scenarios keep their machines. The one unused for longest then loses its hidden fields.
_MOST_SCENARIOS = 10_000
_MOST_REMEMBERED = 20_000
_GUESS = "no annotation gives the type of a recorded value"
State = dict[str, Any]


@dataclass
class _Scenario:
    machine: Any
    #: Whether it has come from the first state by the recorded steps alone, so that its hidden fields are right.
    is_grounded: bool = True
    #: Whether it holds a recorded value whose type had to be guessed.
    is_guessed: bool = False


class _Unrecorded(list[Any]):
    """Stands for a step's effects, which no trace has."""

    is_read = False

    def _read(self, *_: Any) -> Any:
        self.is_read = True
        raise LookupError

    __iter__ = __len__ = __getitem__ = __contains__ = __eq__ = __ne__ = _read


def _plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


class ClassPlayer:
    def __init__(self, spec: Spec, module: ModuleType) -> None:
        self._spec = spec
        classes = [each for owner in (module, spec.cls) for each in vars(owner).values() if isinstance(each, type)]
        self._reviver = Reviver(classes)
        self._fields = Fields(self._reviver, spec.ignore)
        self._moves = {move.name: move for move in spec.moves}
        plain = [_plain_name(name) for name in self._moves]
        self._near = {_plain_name(n): move for n, move in self._moves.items() if plain.count(_plain_name(n)) == 1}
        self._parameters = {name: _parameters(spec.cls, move) for name, move in self._moves.items()}
        self._domains = {
            (name, key): [(as_recorded(value), value) for value in values[:1000]]
            for name in self._moves
            for key, values in spec.domains[name].items()
        }
        self._scenarios: dict[Any, _Scenario] = {}
        self._judged: dict[tuple[int, bytes], Judged] = {}
        self.rules = spec.with_role(*JUDGED_ROLES)

    def _move(self, action: str, data: Any) -> Call | None:
        """`PAY_ORDER` and `payOrder` name `pay_order` too. Data need not be in the domain, and may have more keys."""
        if not (move := self._moves.get(action) or self._near.get(_plain_name(action))):
            return None
        parameters = self._parameters[move.name]
        if type(data) is list and len(parameters) > 1:
            data = dict(zip(parameters, data, strict=False))
        elif type(data) is not dict or "$" in data:
            data = dict.fromkeys(list(parameters)[:1], data)
        spelled = {_plain_name(key): value for key, value in data.items()} if parameters.keys() - data.keys() else {}
        args = {}
        for name, (hint, is_required) in parameters.items():
            if name in data or _plain_name(name) in spelled:
                given = data[name] if name in data else spelled[_plain_name(name)]
                args[name] = self._argument(self._domains.get((move.name, name), []), hint, given)
            elif is_required:
                raise Unplayable(f"the data lacks `{name}`")
        return replace(move, args=args, copies=False)

    def _argument(self, domain: list[tuple[Any, Any]], hint: Any, given: Any) -> Any:
        for encoded, value in domain:
            if agrees(encoded, given):
                return fresh(value)
        return self._reviver.revive(given, hint, next((value for _, value in domain if value is not None), None))

    def play(self, pre: State, action: str, data: Any, post: State | None, name: str | None) -> Played:
        scenario = self._scenarios.pop(name, None) or _Scenario(construct(self._spec))
        try:
            played = self._play(scenario, unshared(pre), action, unshared(data), post)
        except Unplayable as obstacle:
            played = Played("unscored", {}, str(obstacle))
        except Hang:
            played = Played("hung", {}, "did not return while its fields were read")
        except (Halt, MemoryError):
            raise
        except BaseException as error:
            played = Played("unscored", {}, scrub(f"reading or setting the fields raised {describe(error)}"))
        if name is not None:
            # After a miss, the real system's hidden fields may have gone another way too.
            if played.outcome != "unknown" or not json_equal(pre, post):
                scenario.is_grounded &= played.ended and not played.mutated and not differing(played.after, post or {})
            if played.outcome in (HUNG, CRASHED):
                scenario = _Scenario(construct(self._spec), is_grounded=False)
            self._scenarios[name] = scenario
            if len(self._scenarios) > _MOST_SCENARIOS:
                del self._scenarios[next(iter(self._scenarios))]
        return played

    def _begin(self, scenario: _Scenario, pre: State) -> None:
        if not differing(self._fields.read(scenario.machine, pre), pre):
            return
        # The chain is broken. If the step begins at the first state, another run has begun.
        scenario.machine, scenario.is_grounded, self._reviver.guessed = construct(self._spec), False, False
        was_set, unset = self._fields.place(scenario.machine, pre)
        if unset:
            raise Unplayable(f"`{unset[0]}` cannot be set, and the steps before do not lead to its recorded value")
        scenario.is_grounded, scenario.is_guessed = not was_set, self._reviver.guessed

    def _play(self, scenario: _Scenario, pre: State, action: str, data: Any, post: State | None) -> Played:
        self._begin(scenario, pre)
        fields, machine = self._fields, scenario.machine
        self._reviver.guessed = False
        if not (move := guarded_call(machine, self._move, action, data)):
            return Played("unknown", {}, "is no action of the machine")
        scenario.is_guessed |= self._reviver.guessed
        hidden = fields.hidden(machine, pre)
        more = [path for path in (attributes(machine) if post is None else post) if path not in pre]
        before = pre | fields.read(machine, more) if more else pre
        with watching([] if scenario.is_grounded else hidden) as read:
            outcome, detail = perform(machine, move)
            after = fields.read(machine, [*pre, *more]) if outcome in (ACCEPTED, REFUSED) else {}
        if outcome is ACCEPTED:
            played = Played("accepted", after, hidden=bool(hidden))
        elif outcome is REFUSED:
            played = Played("refused", before, scrub(str(detail)), None, bool(differing(after, before)), bool(hidden))
        else:
            played = Played(outcome, {}, *explain(detail, move))  # type: ignore[arg-type]
        if played.ended and not scenario.is_guessed:
            fields.learn(machine, pre)
        if post is not None and (read or scenario.is_guessed) and (not played.ended or differing(played.after, post)):
            unknown = read and f"`{min(read)}` is not recorded, and the steps before do not give its value"
            raise Unplayable(unknown or _GUESS)
        return played

    def judge(self, window: list[Any], spared: list[int]) -> Iterator[Judged]:
        pre, action, data, post, rejected = map(unshared, window)
        for number, rule in enumerate(self.rules):
            if number in spared:
                continue
            if rule.role == "invariant":
                yield self._judge_state(number, "pre", pre)
                yield self._judge_state(number, "post", post)
            elif rule.role == "reject_rule" and type(rejected) is str:
                yield self._judge(number, "step", [pre], (action, data, rejected))
            elif rule.role == "step_rule" and rejected in (None, False) and not json_equal(pre, post):  # no refusal
                yield self._judge(number, "step", [post, pre], (action, data, None))

    def _judge_state(self, number: int, of: str, state: State) -> Judged:
        """One window's `post` is usually another's `pre`."""
        if (key := (number, blake2b(ascii(state).encode(), digest_size=16).digest())) not in self._judged:
            if len(self._judged) > _MOST_REMEMBERED:
                self._judged.clear()
            self._judged[key] = self._judge(number, of, [state])
        return self._judged[key]._replace(of=of)

    def _judge(self, number: int, of: str, states: list[State], step: Any = None) -> Judged:
        """On machines of its own, which hold what was recorded and nothing that was predicted."""
        rule, effects, subjects, hidden = self.rules[number], _Unrecorded(), list[Any](), Hidden()
        self._reviver.guessed = False
        try:
            for state in states:
                subjects.append(machine := construct(self._spec))
                unset = self._fields.place(machine, state)[1]
                hidden += self._fields.hidden(machine, [path for path in state if path not in unset])
            if step:
                move = guarded_call(machine, self._move, *step[:2])
                subjects.append(Step(move.name, move.args, effects, step[2]))
        except (Hang, Exception):
            return Judged(number, of, "unjudged", "a recorded state or step does not fit the machine")
        with watching(hidden) as read:
            answer = judge(rule, *subjects)
        if read or effects.is_read:
            lacking = f"`{min(read)}`" if read else "effects"
            return Judged(number, of, "unjudged", f"it reads {lacking}, which the traces lack")
        if answer is not True and step and is_exception(step[2]):
            return Judged(number, of, "unjudged", "the traces have an exception, and not a reason of the machine's")
        if answer is not True and self._reviver.guessed:
            return Judged(number, of, "unjudged", _GUESS)
        return judged(number, of, answer, rule, locate_answer(rule.function) if answer is False else None)


def _parameters(cls: type, move: Call) -> dict[str, tuple[Any, bool]]:
    """For each: its annotation, and whether it must be given."""
    found: dict[str, tuple[Any, bool]] = dict.fromkeys(move.args, (Any, True))
    namespace = getattr(inspect.unwrap(move.function), "__globals__", {})
    nested = {name: value for name, value in vars(cls).items() if isinstance(value, type)}
    for each in list(signature_of(move.function).parameters.values())[1:]:
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            hint: Any = Any
            with suppress(Exception):
                hint = hint if each.annotation is each.empty else resolve(each.annotation, namespace, nested)
            found[each.name] = hint, each.default is each.empty
    return found
