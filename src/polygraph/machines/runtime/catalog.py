"""The machines that a runtime serves, each checked as a check would load it."""

import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any, get_args

from polygraph.core.annotations import signature_of
from polygraph.core.display import show
from polygraph.core.errors import describe, suggest
from polygraph.core.rules import migrations_file, rules_file
from polygraph.core.values import canonical, encode
from polygraph.machines.model.annotations import FieldType, is_union
from polygraph.machines.model.api import Machine, Rejected
from polygraph.machines.model.attach import with_written_rules
from polygraph.machines.model.counters import needs_of, stops_for
from polygraph.machines.model.domains import domains_of, hint_of
from polygraph.machines.model.history import COUNTERS, keep_counters
from polygraph.machines.model.migrations import Chain, MigrationFailed, chain_of
from polygraph.machines.model.source import file_of, is_polygraphs, is_standard, served_files
from polygraph.machines.model.spec import Call, Spec, class_level_defaults
from polygraph.machines.runtime.errors import BadPayload, UnknownAction, UnknownMachine
from polygraph.machines.runtime.snapshots import Codec, Unstorable, classes_in
from polygraph.machines.service.replay_values import Reviver, hints_of
from polygraph.machines.service.shape import Shape
from polygraph.machines.systems.blueprint import Blueprint
from polygraph.machines.systems.confidence import PARAMETER
from polygraph.machines.systems.layout import combinations


class _Arguments(Reviver):
    def _as(self, cls: Any, args: tuple[Any, ...], recorded: Any, like: Any) -> Any:
        """A caller's dataclass goes through its constructor, which fills in defaults and refuses what is amiss."""
        if is_dataclass(cls) and isinstance(cls, type) and type(recorded) is dict:
            return cls(**self._parts(cls, recorded, None))
        return super()._as(cls, args, recorded, like)


class Served:
    def __init__(self, cls: type[Machine]) -> None:
        files = _files_of(cls)
        served_files.update(files)
        #: As it was given. `cls` is a subclass of it, if its rules need counters and it has slots.
        self.declared, self.name = cls, cls.__name__
        self.cls = cls = with_written_rules(cls)
        object.__new__(Spec).check_methods(cls)
        self.blueprint = blueprint = Blueprint(cls)
        self.version = _version(cls, files)
        self.defaults = class_level_defaults(cls)
        self.inputs = [n for n in blueprint.steps if blueprint.marks[n].role == "action" and n not in blueprint.wired]
        self.invariants, self.step_rules = self._rules("invariant"), self._rules("step_rule")
        self.reject_rules = self._rules("reject_rule")
        self._parameters = {name: self._parameters_of(name) for name in blueprint.steps}
        first = []
        with suppress(Exception, Rejected):  # it may need fields
            first = [cls()]
        domains = [mark.domains for mark in blueprint.marks.values()]
        hints = [each[0] for parameters in self._parameters.values() for each in parameters.values()]
        self.codec = Codec(cls, [*hints, *dict.fromkeys(classes_in([first, domains]))])
        self._reviver = _Arguments(self.codec.classes)
        self._require_runnable(first)
        self.shape = Shape(cls, first[0] if first else None, self.codec.classes)
        self.chain = chain_of(module, self.name) if (module := sys.modules.get(cls.__module__)) else Chain()

    def upgraded(self, text: str, state_version: int) -> str:
        """A stored state, as this code holds it. It raises MigrationFailed."""
        if state_version == self.chain.version:
            return text
        try:
            fields = self.shape.typed(self.chain.apply(json.loads(text), state_version))
            for cause in self.shape.misfits(fields).values():
                raise MigrationFailed(f"once it is migrated, {cause}")
            return self.codec.dump(self.codec.load(canonical(fields)))
        except MigrationFailed:
            raise
        except Exception as error:
            raise MigrationFailed(f"its state cannot be migrated and stored: {describe(error)}") from None

    def _require_runnable(self, first: list[Any]) -> None:
        if "in_transit" in self.cls.__polygraph_options__:
            remedy = "List its members' classes, and create each member with its address as its id."
            raise UnknownMachine(f"`{self.name}` is a configuration, and no machine to run.", remedy)
        for each in self.blueprint.effects.values():
            if each.retries and not each.reversible and not each.idempotent:
                message = f"`{each.kind}` of `{self.name}` cannot be undone, and a retry could do it twice."
                raise UnknownMachine(message, "Give the provider `job.key` and declare it idempotent, or retries=0.")
        try:
            list(map(self.codec.dump, first))
        except Unstorable as problem:
            remedy = "Keep only data in its fields, or list that field in `ignore`."
            raise UnknownMachine(f"`{self.name}` cannot be stored: {problem}.", remedy) from None

    def _rules(self, role: str) -> list[Call]:
        return [
            Call(0, role, name, self.blueprint.functions[name], args, copies=True)
            for name, mark in self.blueprint.marks.items()
            if mark.role == role
            for args in combinations(domains_of(self.cls, name, mark))
        ]

    def _parameters_of(self, name: str) -> dict[str, tuple[Any, FieldType, bool]]:
        """Each one's type, and whether it is required. With no annotation, it is that of the values in its domain."""
        mark, found = self.blueprint.marks[name], {}
        is_required = {each.name: each.default is each.empty for each in self.blueprint.parameters(name)}
        for key in is_required | mark.domains:
            hint, domain = hint_of(self.cls, mark, key), mark.domains.get(key)
            if hint is Any and isinstance(domain, list | tuple | set | frozenset) and domain:
                hint = _union(map(type, domain))
            elif hint is Any and domain is not None:
                hint = domain
            found[key] = hint, FieldType(hint), is_required.get(key, True)
        return found

    def signature(self, step: str) -> dict[str, dict[str, Any]]:
        """Its parameters, as a client is told of them."""
        parameters = self._parameters[step].items()
        return {name: {"type": kind.text, "required": is_required} for name, (_, kind, is_required) in parameters}

    def told(self, reaction: str, kind: str, payload: Mapping[str, Any], answer: object, *, guessing: bool) -> Any:
        """The arguments of an effect's reaction. With `guessing` there is no answer, so any that was checked serves."""
        mark, parameters = self.blueprint.marks[reaction], self._parameters[reaction]
        echoed = {key: payload[key] for key in parameters if key in payload and key not in mark.domains}
        if not isinstance(answer := {} if answer is None else answer, Mapping):
            message = f"The answer to `{kind}` is {show(encode(answer), 60)}."
            raise BadPayload(message, f"Return the arguments of `{reaction}` in a dict, or None.")
        wanted = {key: each for key, each in parameters.items() if key not in echoed}
        given = {key: value for key, value in answer.items() if key in wanted}
        if guessing and (missing := [key for key, each in wanted.items() if each[2] and key not in given]):
            domains = domains_of(self.cls, reaction, mark, (*echoed, *{PARAMETER} - mark.domains.keys()))
            given |= {key: domains[key][0] if key in domains else 0.0 for key in missing}
        args, declared = self._typed(f"`{reaction}`", wanted, given), self.blueprint.effects[kind]
        if declared.is_decision and reaction == declared.ok and not _is_a_share(args.get(PARAMETER, 0)):
            message = f"The confidence of `{kind}` is {show(encode(args[PARAMETER]), 60)}."
            raise BadPayload(message, "Give a number from 0 to 1.")
        return echoed | args

    def require_input(self, action: object) -> None:
        if action not in self.inputs:
            is_reaction = action in self.blueprint.steps
            what = "happens only when a result, timer or message arrives" if is_reaction else "is no action of"
            message = f"`{action}` {what}." if is_reaction else f"{str(action)[:80]!r} {what} `{self.name}`."
            raise UnknownAction(message, suggest(str(action)[:80], self.inputs))

    def arguments(self, action: str, given: object) -> dict[str, Any]:
        """Checked, and with plain JSON turned into the types that are declared."""
        return self._typed(f"`{action}`", self._parameters[action], given)

    def fields(self, given: object) -> dict[str, Any]:
        """For the constructor."""
        hints, wanted = hints_of(self.cls), signature_of(self.declared).parameters.values()
        named = {each.name: each for each in wanted if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
        parameters = {
            n: (hints.get(n, Any), FieldType(hints.get(n, Any)), p.default is p.empty) for n, p in named.items()
        }
        return self._typed(f"`{self.name}`", parameters, given)

    def changes(self, given: object) -> dict[str, Any]:
        """New values for some fields."""
        hints, names = hints_of(self.cls), [str(name) for name in given] if isinstance(given, Mapping) else []
        fields = {name: (hints.get(name, Any), FieldType(hints.get(name, Any)), False) for name in names}
        return self._typed(f"`{self.name}`", fields, given)

    def _typed(self, what: str, parameters: Mapping[str, tuple[Any, FieldType, bool]], given: object) -> dict[str, Any]:
        if not isinstance(given := {} if given is None else given, Mapping):
            raise BadPayload(f"The arguments of {what} are not an object.", "Give them by name, in a dict.")
        for key in given.keys() - parameters.keys():
            raise BadPayload(f"{what} takes no {str(key)[:80]!r}.", suggest(str(key)[:80], parameters) or "Give none.")
        typed = {}
        for key, (hint, annotation, is_required) in parameters.items():
            if key not in given:
                if is_required:
                    raise BadPayload(f"{what} needs `{key}`.", f"Give it, as {annotation.text}.")
                continue
            typed[key] = value = given[key] if annotation.admits(given[key]) else self._revived(given[key], hint)
            if not annotation.admits(value) or (type(value) is bool and _is_numeric(hint)):
                message = f"`{key}` of {what} is {show(encode(given[key]), 60)}, which is outside {annotation.text}."
                raise BadPayload(message, _how_to_give(hint))
        return typed

    def _revived(self, value: Any, hint: Any) -> Any:
        try:
            return self._reviver.revive(value, hint)
        except (Exception, Rejected):
            return value


def _how_to_give(hint: Any) -> str:
    if isinstance(hint, type) and issubclass(hint, Enum):
        return f"Choose from: {', '.join(show(encode(member.value), 40) for member in list(hint)[:20])}."
    if isinstance(hint, type) and is_dataclass(hint):
        return f"Give an object with its fields: {', '.join(hints_of(hint))}."
    return "Give a value of that type."


class Catalog:
    def __init__(self, machines: Iterable[type[Machine]]) -> None:
        self._served: dict[str, Served] = {}
        pending: list[Any] = (
            list(machines) if isinstance(machines, Iterable) and not isinstance(machines, str) else [machines]
        )
        for cls in pending:
            if not (isinstance(cls, type) and issubclass(cls, Machine)):
                raise UnknownMachine(f"{cls!r} is no machine.", "List subclasses of polygraph.Machine.")
            if (known := self._served.get(cls.__name__)) and known.declared is not cls:
                raise UnknownMachine(f"Two machines are named `{cls.__name__}`.", "Rename one.")
            if not known:
                self._served[cls.__name__] = served = Served(cls)
                pending += (kind.machine for kind in served.blueprint.children)
        self._count_for_ancestors()

    def _count_for_ancestors(self) -> None:
        """A rule may ask what has happened to a child."""
        rules = [(s.cls, rule.function) for s in self for rule in (*s.invariants, *s.step_rules, *s.reject_rules)]
        needs = [need for cls, function in dict.fromkeys(rules) for need in needs_of(function, cls) if not need.is_own]
        for child in {self[kind.machine] for served in self for kind in served.blueprint.children if needs}:
            own, asked = getattr(child.cls, COUNTERS, {}), stops_for(needs, child.blueprint.steps)
            if child.cls.__dictoffset__:
                keep_counters(child.cls, own | {field: max(stop, own.get(field, 0)) for field, stop in asked.items()})

    def __iter__(self) -> Iterator[Served]:
        return iter(self._served.values())

    @property
    def names(self) -> list[str]:
        return list(self._served)

    @property
    def not_newer(self) -> tuple[str, list[str]]:
        """A condition on the instance `owner`, and its parameters: it is of one of these, and in no later version."""
        cases = " ".join(f"WHEN ? THEN {served.chain.version}" for served in self)
        return f"owner.state_version <= CASE owner.machine {cases} ELSE 0 END", self.names

    def __getitem__(self, machine: object) -> Served:
        name = machine.__name__ if isinstance(machine, type) else str(machine)
        if name not in self._served:
            remedy = f"Pass it in `machines`. {suggest(name[:80], self._served)}"
            raise UnknownMachine(f"This runtime has no machine {name[:80]!r}.", remedy)
        return self._served[name]


def _union(classes: Iterable[type]) -> Any:
    first, *others = dict.fromkeys(classes)
    hint: Any = first
    for each in others:
        hint |= each
    return hint


def _is_numeric(hint: Any) -> bool:
    return all(each in (int, float, type(None)) for each in (get_args(hint) if is_union(hint) else [hint]))


def _is_a_share(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1


def _files_of(cls: type) -> list[str]:
    """Those of its classes, their confirmed rules and their migrations. One that was typed at a prompt has none."""
    files = dict.fromkeys(file_of(base) for base in cls.__mro__ if issubclass(base, Machine))
    own = [Path(file) for file in files if file and not is_polygraphs(file) and not is_standard(file)]
    beside = [(file, rules_file(file.absolute()), migrations_file(file.absolute())) for file in own]
    return [str(each) for group in beside for each in group if each.is_file()]


def _version(cls: type, files: list[str]) -> str:
    digest = hashlib.sha256(cls.__name__.encode())
    for file in files:
        digest.update(Path(file).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]
