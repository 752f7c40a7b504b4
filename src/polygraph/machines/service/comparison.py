"""The requests of a comparison of rules: what each rule is made of, and what it says of made-up states and steps."""

import ast
import copy
import inspect
import json
import linecache
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from hashlib import sha256
from types import ModuleType
from typing import Any

from polygraph.core.errors import Refusal
from polygraph.core.values import attributes, canonical, decode, encode
from polygraph.execution.watchdog import Halt, Hang, watchdog
from polygraph.machines.model.api import Effect, Step
from polygraph.machines.model.counters import definitions_behind, named_by
from polygraph.machines.model.history import is_counter, uncounted
from polygraph.machines.model.source import code_of, is_users, locate
from polygraph.machines.model.spec import FINDING_KINDS, Call
from polygraph.machines.model.step import Standing, construct, judge
from polygraph.machines.reducers.interface import Outcome, Taken
from polygraph.machines.search.worlds import Diverged, Source
from polygraph.machines.service.composition import plan_of
from polygraph.machines.service.replay_fields import guarded_call
from polygraph.machines.service.service import MachineService
from polygraph.machines.state.world import watched

#: A rule's answers are text, a letter for each case: true, false, no answer, or not asked. A liveness rule's `1` is a
#: goal that is owed, its `0` neither premise nor goal, and its `g` the goal.
_LETTERS: dict[Any, str] = {True: "1", False: "0", Standing.OWED: "1", Standing.IDLE: "0"}
_LETTERS |= {Standing.MET: "g", Standing.BOTH: "g"}
_LITERAL = re.compile(r"""(?<![\w.])(\d+(?:\.\d+)?)|'([^'\\\n]{0,60})'|"([^"\\\n]{0,60})"|\b(null|None)\b""")
_OF_SURROUNDINGS = ("history", "children")


class ComparisonService(MachineService):
    def outline(self) -> dict[str, Any]:
        """The rules in the order that `answers` gives them, the values that they mention, and the state's fields."""
        rules, values = [], dict[str, Any]()
        for call in self._rules:
            text, mentioned = self._makings(call)
            values |= {canonical(encoded): encoded for encoded in map(encode, mentioned)}
            is_probed = not any(f"id='{name}'" in text for name in _OF_SURROUNDINGS) and self._is_held(call)
            rule = {"name": call.name, "label": str(call), "role": call.role, "is_probed": is_probed}
            digest = sha256(f"{call.role} {text}".encode(errors="backslashreplace")).hexdigest()
            rules.append(rule | {"print": digest, "is_constant": _is_constant(call)})
        enums = [cls for cls in self._classes if issubclass(cls, Enum)]
        return {
            "rules": rules,
            "values": list(values.values()),
            "members": [encode(member) for cls in enums for member in list(cls)[:64]],
            "fields": list(self._teller.fields(construct(self.spec))),
        }

    def answers(self, paths: list[Any], states: list[Any], steps: list[Any]) -> dict[str, Any]:
        """A state is the number of a path that leads near it, and its fields; or None, if it has no counterpart here.

        A path is its start and its moves' labels. A step is two states' numbers, an action, its arguments and data,
        the reason if it is refused, and its effects.
        """
        self._paths, self._sources = paths, dict[int, Any]()
        self._hung: set[str] = set()
        makers = self._reducer_states(states) if self.host else [self._class_state(state) for state in states]
        of_states = [rule for rule in self._rules if rule.role not in ("step_rule", "reject_rule")]
        cases = [(make, None, None) if make else None for make in makers]
        letters = self._judge_all(of_states, cases)
        taken = [(makers[s[0]], makers[s[1]], s[2:]) if makers[s[0]] and makers[s[1]] else None for s in steps]
        letters |= self._judge_all([rule for rule in self._rules if rule not in of_states], taken)
        return {
            "fit": "".join("1" if make else "0" for make in makers),
            "letters": list(map(letters.__getitem__, self._rules)),
        }

    @cached_property
    def _rules(self) -> list[Call]:
        """A system has two calls for a rule about refusals, and they are told apart only by how a move ends."""
        calls = [call for call in self.spec.calls if call.role in FINDING_KINDS and call.name not in self.spec.implicit]
        of_refusals = {call.name for call in calls if call.role == "reject_rule"}
        return [call for call in calls if call.role == "reject_rule" or call.name not in of_refusals]

    @cached_property
    def _classes(self) -> list[type]:
        modules = [m for m in list(sys.modules.values()) if is_users(getattr(m, "__dict__", {}).get("__file__"))]
        classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
        return [*(inner for cls in classes for inner in vars(cls).values() if isinstance(inner, type)), *classes]

    def _is_held(self, rule: Call) -> bool:
        """Whether what it is about lies in the fields. A system's children do not, nor a member's steps."""
        if not (plan := plan_of(self.spec)):
            return True
        own = code_of(rule.function)
        posts = [p for p in plan.posts if any(code_of(each) is own for each in p.blueprint.functions.values())]
        is_of_steps = rule.role in ("step_rule", "reject_rule")
        return not any(post.parent or (post.number and is_of_steps) for post in posts)

    def _makings(self, rule: Call) -> tuple[str, list[Any]]:
        """Text that is equal for rules that must answer alike, and the values that it mentions."""
        values, texts = list(rule.args.values()), [canonical(rule.encoded_args)]
        found = list(definitions_behind(rule.function, self.spec.cls))
        for function, definition in found:
            body = definition.body[ast.get_docstring(definition) is not None :]
            texts += [ast.dump(definition.args), *map(ast.dump, body)]
            for node in (node for statement in body for node in ast.walk(statement)):
                named = named_by(node, function.__globals__, self.spec.cls)
                if isinstance(node, ast.Constant):
                    values.append(node.value)
                elif named is not None and not callable(named) and not isinstance(named, ModuleType):
                    texts.append(canonical(encode(named)))
                    values += list(named)[:64] if isinstance(named, list | tuple | set | frozenset) else [named]
                    values += list(named.values())[:64] if isinstance(named, dict) else []
        if not found:  # in JavaScript, or a lambda
            text = "".join(linecache.getlines(locate(rule.function).file or ""))
            texts += [str(vars(rule.function).get("rule")), text or str(id(self))]
            values += [json.loads(n) if n else None if null else a or b for n, a, b, null in _literals(text)]
        return "\0".join(texts), [value for value in values if isinstance(value, int | float | str | None)]

    def _source(self, path: int) -> tuple[Source, dict[str, str]]:
        """Another version may not take the same steps, and then its first state serves."""
        if path not in self._sources:
            worlds, (start, labels) = self._teller.worlds, self._paths[path]
            try:
                moves = [-start] * (0 < start < len(self.spec.starts)) + [self._moves[each].number for each in labels]
                machine = worlds.replay(moves)
            except (KeyError, Diverged):
                machine = worlds.replay(moves := [])
            source = worlds.by_copy(self.snapshots.image(machine)) or worlds.by_replay(moves)
            self._sources[path] = source, {name: canonical(v) for name, v in self._teller.fields(machine).items()}
        return self._sources[path]  # type: ignore[no-any-return]

    @cached_property
    def _moves(self) -> dict[str, Call]:
        return {canonical([move.name, move.encoded_args]): move for move in self.spec.moves}

    def _class_state(self, state: Any) -> Callable[[], Any] | None:
        """None if it cannot be made, or is outside the fields' annotations."""
        if watchdog.halt:
            raise Halt(watchdog.halt)
        if state is None:
            return None
        source, own = self._source(state[0])
        fields = {name: value for name, value in state[1].items() if not name.startswith("(")}
        changes = {name: value for name, value in fields.items() if canonical(value) != own.get(name)}
        earlier = {name: json.loads(own.get(name, "null")) for name in changes}

        def make() -> Any:
            machine = source().machine
            held = attributes(machine)
            for name, value in changes.items():
                object.__setattr__(machine, name, self._revived(held.get(name), earlier[name], value))
            return self._counting(machine, state[1])

        try:
            held = attributes(guarded_call(None, make))
        except (Halt, MemoryError):
            raise
        except BaseException:
            return None
        is_typed = all(kind.admits(held[name]) for name, kind in self.spec.types.items() if name in changes)
        return make if is_typed else None

    def _counting(self, machine: Any, fields: dict[str, Any]) -> Any:
        for name, stop in self.spec.counters.items():
            vars(machine)[name] = min(fields.get(name, 0), stop)
        return machine

    def _revived(self, held: Any, old: Any, new: Any) -> Any:
        """Only the fields of an object that differ are made anew, so it may hold what no text can."""
        if all(isinstance(each, dict) and each.get("$") == "object" for each in (old, new)):
            is_alike = old["class"] == new["class"] and old.get("content") == new.get("content")
            if is_alike and not isinstance(held, tuple):
                made, parts = copy.copy(held), attributes(held)
                for name, value in new["fields"].items():
                    if canonical(value) != canonical(was := old["fields"].get(name)):
                        object.__setattr__(made, name, self._revived(parts.get(name), was, value))
                return made
        text = canonical(new)
        if "$" not in text:
            return json.loads(json.dumps(new))
        names = set(re.findall(r'"class":"([^"]*)"', text))
        known = {cls.__qualname__.rpartition("<locals>.")[2]: cls for cls in (*self._classes, type(held))}
        if '"$":"same"' in text or not names <= {*known, "OrderedDict"}:
            raise TypeError("it cannot be made from its text")
        return decode(new, [known[name] for name in names if name in known])

    def _reducer_states(self, states: list[Any]) -> list[Callable[[], Any] | None]:
        assert self.host
        reducer, cls = self.host.reducer, self.spec.cls

        def texts_of(part: list[Any]) -> list[Any]:
            try:
                fields = [{name: value for name, value in each[1].items() if not is_counter(name)} for each in part]
                return guarded_call(None, reducer.starts, fields)  # type: ignore[no-any-return]
            except (Halt, MemoryError):
                raise
            except BaseException:
                half = len(part) // 2
                return [*texts_of(part[:half]), *texts_of(part[half:])] if half else [None]

        def make(text: str, fields: dict[str, Any]) -> Any:
            machine: Any = object.__new__(cls)
            machine.state = text
            return self._counting(machine, fields)

        given = [state for state in states if state]
        texts = (text for at in range(0, len(given), 256) for text in texts_of(given[at : at + 256]))
        return [partial(make, text, state[1]) if state and (text := next(texts)) else None for state in states]

    def _judge_all(self, rules: list[Call], cases: list[Any]) -> dict[Call, str]:
        by_node = self.host and self.host.rules and self.host.rules is self.host.script
        letters = {
            rule: self._judge_in_node(rule, cases) for rule in rules if by_node and "rule" in vars(rule.function)
        }
        rows = {rule: list[str]() for rule in rules if rule not in letters}
        for case in cases if rows else ():
            if watchdog.halt:
                raise Halt(watchdog.halt)
            worlds: list[Any] = []
            for rule, row in rows.items():
                if not case or not _applies(rule, case[2]):
                    row.append("-")
                    continue
                if not worlds or not all(world.untouched() for world in worlds):
                    worlds = [watched(self.snapshots, make()) for make in case[:2] if make]
                row.append(self._letter(rule, [world.machine for world in worlds], case[2]))
        return letters | {rule: "".join(row) for rule, row in rows.items()}

    def _letter(self, rule: Call, machines: list[Any], step: Any) -> str:
        if rule.name in self._hung:
            return "x"
        uncounted.clear()
        try:
            subjects, function = machines, None
            if step:
                subjects = [*(machines[::-1] if step[3] is None else machines[:1]), self._step(*step)]
                if plan_of(self.spec):  # its wrapper wants all that a move passes between instances
                    function = inspect.unwrap(rule.function) if self._is_held(rule) else lambda *_, **__: True
            answer = judge(rule, *subjects, function=function)
        except Refusal:
            return "x"
        if isinstance(answer, Hang):
            self._hung.add(rule.name)
        return "x" if uncounted or isinstance(answer, BaseException) else _LETTERS[answer]

    def _step(self, action: str, args: Any, data: Any, reason: str | None, effects: list[Any]) -> Step:
        move = self._moves.get(canonical([action, args]))
        given = dict(move.args) if move else decode(args, self._classes)
        if self.host:
            self.host.spec.steps[repr((action, given))] = action, data
        elif origin := getattr(self.spec, "origins", {}).get(action):
            action, given = origin.action or action, {key: item for key, item in given.items() if key.isidentifier()}
        told = [Effect(each["kind"], decode(each["data"], self._classes)) for each in effects]
        return Step(action, given, told, reason)

    def _judge_in_node(self, rule: Call, cases: list[Any]) -> str:
        assert self.host
        asked = {}
        for at, case in enumerate(cases):
            if case and _applies(rule, step := case[2]):
                after = case[1] and json.loads(case[1]().state)
                taken = step and Taken(step[0], step[2], Outcome(after, step[3] is not None, step[3] or None))
                asked[at] = vars(rule.function)["rule"], json.loads(case[0]().state), taken
        letters = ["x" if at in asked else "-" for at in range(len(cases))]
        for at, answer in zip(asked, self.host.script.judging(list(asked.values())), strict=False):
            if isinstance(answer, Hang):
                break
            letters[at] = "x" if isinstance(answer, BaseException) else _LETTERS[bool(answer)]
        return "".join(letters)


def _applies(rule: Call, step: Any) -> bool:
    return not step or rule.every_step or (step[3] is None) == (rule.role == "step_rule")


def _literals(text: str) -> Iterator[tuple[str, ...]]:
    for found in _LITERAL.findall(text):
        with suppress(ValueError):
            json.loads(found[0] or "0")
            yield found


def _is_constant(rule: Call) -> bool:
    """Whether all that it does is `return True`."""
    definition = next((each for _, each in definitions_behind(rule.function, object)), None)
    body = definition.body[ast.get_docstring(definition) is not None :] if definition else []
    return [ast.unparse(statement) for statement in body] == ["return True"]
