"""A reducer, or rules for one, in Python. They run in the worker itself."""

import copy
import inspect
import json
import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from types import ModuleType
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.core.errors import Refusal, suggest
from polygraph.core.files import shown
from polygraph.core.values import attributes, decode, encode
from polygraph.machines.model.api import MARKS, Rejected, Step
from polygraph.machines.model.source import line_naming, locate, refusal
from polygraph.machines.model.spec import Call
from polygraph.machines.model.step import ACCEPTED, Standing, judge, perform
from polygraph.machines.reducers.interface import Case, Outcome, Rule, Taken, fields_of

_LISTS = {"stateinvariants": "invariant", "transitioninvariants": "step_rule", "rejectioninvariants": "reject_rule"}
_Watch = Callable[[Any], Any]
_dump = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def _classes_in(module: ModuleType) -> list[type]:
    return [value for value in vars(module).values() if isinstance(value, type)]


def _guarded(work: Callable[[], Any]) -> Any:
    """What `work` gives, or what it raised, within the time limit for one step."""
    answers: list[Any] = []
    outcome, detail = perform(None, Call(0, "action", "", lambda _: answers.append(work()), {}, False))
    return answers[0] if outcome is ACCEPTED else detail


class PythonReducer:
    printed = False

    def __init__(self, module: ModuleType, name: str | None, fallback: Any) -> None:
        names, file = vars(module), shown(module.__file__ or "")
        self.internal: list[str] = []
        self.types: list[str] = []
        self.payloads: dict[str, list[Any] | str] = {}
        self.domains = encode(copy.deepcopy(names.get("dataDomain") or names.get("data_domain") or {}))
        self.classes = _classes_in(module)
        self._names, self._fallback = names, fallback
        self.function: Callable[..., Any] = names.get(name or ("next" if "next" in names else "reducer"))  # type: ignore[assignment]
        if not callable(self.function) or isinstance(self.function, type):
            functions = [key for key, value in names.items() if inspect.isfunction(value)]
            remedy = "Define `init()` and `next(state, action, data)`, or `reducer(state, action)`."
            message = f"The file has no reducer{f' named `{name}`' if name else ''}."
            raise Refusal("no-machine", message, (name and suggest(name, functions)) or remedy, file, 1)
        self.style = "bare" if len(signature_of(self.function).parameters) > 2 else "redux"
        #: The first object met with each text.
        self._known: dict[str, Any] = {}
        #: A copy of the latest state, which serves again if the reducer left it alone.
        self._spare: tuple[str, Any] | None = None

    def _first(self) -> Any:
        names = self._names
        if callable(names.get("init")):
            return names["init"]()
        for name in ("initial_state", "INITIAL_STATE"):
            if name in names:
                return copy.deepcopy(names[name]() if callable(names[name]) else names[name])
        if self._fallback is not None:
            return decode(self._fallback, self.classes)
        if self.style == "redux" and (state := self.function(None, {"type": "@@INIT"})) is not None:
            return copy.deepcopy(state)
        raise TypeError("there is no first state; define `init()`, or put `initState` in the contract")

    def _text(self, state: Any) -> str:
        text = _dump(encode(state))
        if text not in self._known:
            if '"$":"opaque"' in text:
                remedy = "Keep only data in the state, or wrap the code in a Machine, which can hold any object."
                message = "A state holds an object that cannot be compared."
                raise refusal("bad-state", message, remedy, locate(self.function))
            self._known[text] = copy.deepcopy(state)
        return text

    def value(self, text: str) -> Any:
        return copy.deepcopy(self._known[text]) if text in self._known else decode(json.loads(text), self.classes)

    def first(self) -> tuple[str, list[str]]:
        return self._text(state := self._first()), list(fields_of(encode(state)))

    def _apply(self, state: Any, action: str, data: Any) -> Any:
        data = decode(data, self.classes)
        if self.style == "bare":
            after = self.function(state, action, data)
        else:
            after = self.function(state, (data if isinstance(data, dict) else {"payload": data}) | {"type": action})
        if after is None or inspect.isawaitable(after):
            raise TypeError(
                f"the reducer returned {'None' if after is None else 'an awaitable'} and not the next state"
            )
        return after

    def step(self, state: str, action: str, data: Any) -> Outcome:
        spare, self._spare = self._spare, None
        given, reason = spare[1] if spare and spare[0] == state else self.value(state), None
        try:
            after = self._apply(given, action, data)
        except Rejected as refused:
            after, reason = given, refused.reason
        mutated = given != self._known.get(state) and _dump(encode(given)) != state
        self._spare = None if mutated else (state, given)
        text = state if after is given and not mutated else self._text(after)
        return Outcome(text, text == state or reason is not None, reason, mutated)

    def _with(self, fields: dict[str, Any]) -> Any:
        first, given = self._first(), decode(fields, self.classes)
        if isinstance(first, dict):
            return first | given
        if hasattr(first, "_replace"):
            return first._replace(**given)
        if not attributes(first):
            return given.get("state", first)
        made = copy.copy(first)
        for name, value in given.items():
            object.__setattr__(made, name, value)
        return made

    def starts(self, states: list[dict[str, Any]]) -> list[str]:
        return [self._text(self._with(fields)) for fields in states]

    def _play(self, fields: dict[str, Any], action: str, data: Any) -> Outcome:
        before = encode(given := self._with(fields))
        try:
            after = encode(self._apply(given, action, data))
        except Rejected as refused:
            return Outcome(fields_of(encode(given)), True, refused.reason)
        return Outcome(fields_of(after), _dump(after) == _dump(before), None, encode(given) != before)

    def play(self, steps: list[tuple[dict[str, Any], str, Any]]) -> list[Outcome | BaseException]:
        return [_guarded(partial(self._play, *step)) for step in steps]


class PythonRules:
    """Functions under a machine's decorators, with the state in place of `self`; or lists, as in JavaScript."""

    def __init__(self, module: ModuleType, value_of: Callable[[str], Any] | None, classes: Iterable[type] = ()) -> None:
        self._classes = [*classes, *_classes_in(module)]
        self._value_of = value_of or (lambda text: decode(json.loads(text), self._classes))
        self.rules: list[Rule] = []
        self.file: str = module.__file__ or ""
        self.fairness: dict[str, str] = vars(module).get("FAIR", {})
        if not isinstance(self.fairness, dict) or any(
            kind not in ("weak", "strong") for kind in self.fairness.values()
        ):
            message, remedy = "`FAIR` has the wrong shape.", 'Write it as in FAIR = {"PAY": "weak", "SHIP": "strong"}.'
            raise refusal("bad-rules", message, remedy, line_naming(self.file, "FAIR"))
        for name, member in vars(module).items():
            for mark in getattr(member, MARKS, ()) if inspect.isfunction(member) else ():
                if mark.role in ("action", "fair"):
                    remedy = 'Actions come from the contract. For fairness, write FAIR = {"PAY": "weak"}.'
                    raise refusal("bad-rules", f"`{name}` is marked @{mark.role}.", remedy, locate(member))
                combinations = (dict(zip(mark.domains, each, strict=True)) for each in product(*mark.domains.values()))
                self.rules += [Rule(name, mark.role, locate(member), False, member, args) for args in combinations]
            if role := _LISTS.get(name.replace("_", "").lower()):
                self.rules += (_listed(entry, role, name, module) for entry in member)
        self._refuse_stray_lists(module)
        if not self.rules:
            remedy = "Put @invariant on a function that takes the state."
            raise Refusal("bad-rules", "The file defines no rule.", remedy, shown(module.__file__ or ""), 1)

    def _refuse_stray_lists(self, module: ModuleType) -> None:
        """A list of rules under a name that is nearly right would never be judged."""
        judged = [rule.function for rule in self.rules]
        for name, member in vars(module).items():
            is_near = isinstance(member, list | tuple) and re.search("inv|^(state|trans|reject)", name.lower())
            entries = [entry for entry in member if isinstance(entry, dict) and "pred" in entry] if is_near else []
            if any(entry["pred"] not in judged for entry in entries):
                remedy = suggest(name, [key.replace("inv", "_inv") for key in _LISTS])
                message = f"The rules in `{name}` would never be judged."
                raise refusal("bad-rules", message, remedy, line_naming(self.file, name))

    def _answer(
        self, number: int, state: Any, step: Taken | None, value_of: Callable[[Any], Any], tell: _Watch = dict
    ) -> Any:
        rule = self.rules[number]
        function, before = partial(rule.function, **rule.args), value_of(state)
        if step is None:
            answer = function(before)
            return bool(answer) if not getattr(rule.function, MARKS, None) else answer
        data, outcome = decode(step.data, self._classes), step.outcome
        after = [value_of(outcome.after)] if rule.role == "step_rule" else []
        if not rule.every_step:
            reason = (outcome.reason or "") if outcome.refused else None
            return function(
                *after, before, Step(step.action, data if isinstance(data, dict) else {"data": data}, [], reason)
            )
        given = [before, step.action, data, *after, tell({"rejected": outcome.refused, "reason": outcome.reason})]
        code = rule.function.__code__
        return bool(function(*given[: None if code.co_flags & inspect.CO_VARARGS else code.co_argcount]))

    def judge(self, rule: int, state: str, step: Taken | None) -> Any:
        return self._answer(rule, state, step, self._value_of)

    def judge_all(self, cases: list[Case]) -> list[bool | Standing | BaseException]:
        value_of = partial(decode, classes=self._classes)
        calls = [Call(0, rule.role, rule.name, self._answer, {}, False) for rule in self.rules]
        return [judge(calls[rule], rule, state, step, value_of) for rule, state, step in cases]

    def judge_watched(self, case: Case, on_state: _Watch, on_verdict: _Watch) -> bool | Standing | BaseException:
        """The rule is given what those two make of each state and of the verdict."""
        rule = self.rules[case[0]]
        call = Call(0, rule.role, rule.name, self._answer, {}, False)
        return judge(call, *case, lambda state: on_state(decode(state, self._classes)), on_verdict)


def _listed(entry: Any, role: str, name: str, module: ModuleType) -> Rule:
    if not isinstance(entry, dict) or not inspect.isfunction(entry.get("pred")):
        remedy = 'Write each as {"name": "never-negative", "pred": lambda state: state["count"] >= 0}.'
        raise Refusal("bad-rules", f"`{name}` is not a list of rules.", remedy, shown(module.__file__ or ""))
    return Rule(str(entry.get("name", name)), role, locate(entry["pred"]), role != "invariant", entry["pred"])
