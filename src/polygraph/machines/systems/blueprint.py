"""One class's declarations, checked against its methods. The checker and the runtime both work from this."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.core.display import show
from polygraph.core.errors import Refusal, suggest
from polygraph.core.evidence import Location
from polygraph.core.values import attributes, encode
from polygraph.machines.model.annotations import FieldType, field_hints
from polygraph.machines.model.api import Machine
from polygraph.machines.model.source import locate, locate_class, refusal
from polygraph.machines.model.spec import class_level_defaults, marked_methods
from polygraph.machines.state.ignore import Ignored
from polygraph.machines.systems.declarations import ChildKind, EffectKind
from polygraph.machines.systems.mentions import keywords_emitted, mentions_in
from polygraph.machines.systems.policies import Policy, Rulebook

OUTCOMES = ("ok", "failed", "exhausted", "denied")
_MOST = 16


class Blueprint:
    def __init__(self, cls: type[Machine]) -> None:
        self.cls, self.name = cls, cls.__name__
        self.marks = {
            name: next((mark for mark in marks if mark.role != "fair"), marks[0])
            for name, marks in marked_methods(cls).items()
        }
        self.functions: dict[str, Callable[..., Any]] = {n: inspect.getattr_static(cls, n) for n in self.marks}
        self.steps = [name for name, mark in self.marks.items() if mark.role in ("action", "reaction")]
        self.terminals = tuple(self.functions[name] for name, mark in self.marks.items() if mark.role == "terminal")
        self.judges_steps = any(mark.role in ("step_rule", "reject_rule") for mark in self.marks.values())
        self.ignored = Ignored(path for path in cls.__polygraph_options__["ignore"] if isinstance(path, str))
        self.hints = field_hints(cls)[0]
        self.types = {name: FieldType(hint) for name, hint in self.hints.items() if name not in self.ignored.paths}
        module = vars(sys.modules.get(cls.__module__, sys))
        #: What a stored payload may hold.
        self.classes = tuple(each for scope in (module, vars(cls)) for each in scope.values() if isinstance(each, type))

        self.effects: dict[str, EffectKind] = {}
        self.payloads: dict[str, dict[str, tuple[FieldType, bool]] | None] = {}
        for declared in self._declared("effects", EffectKind, "effect"):
            self._add_effect(declared)
        self.decisions = {kind: each for kind, each in self.effects.items() if each.is_decision}
        for declared in self.decisions.values():
            self._check_decision(declared)
        self.policies = list(map(self._policy, cls.__polygraph_options__.get("policies", ())))
        self.children = [self._child(each, module) for each in self._declared("children", ChildKind, "child")]
        #: Methods that a declaration names. They never happen by themselves, even if they are marked @action.
        self.wired = {getattr(each, outcome) for each in self.effects.values() for outcome in OUTCOMES}
        self.wired |= {each.done for each in self.children}
        self._check_mentions()

    def _declared(self, option: str, kind: type, maker: str) -> list[Any]:
        listed = list(self.cls.__polygraph_options__.get(option, ()))
        for each in listed:
            if not isinstance(each, kind):
                message = f"`{option}` of `{self.name}` holds {show(encode(each), 40)}, which is no declaration."
                raise refusal("bad-declaration", message, f"Make each with {maker}(...).", locate_class(self.cls))
        return listed

    def _add_effect(self, declared: EffectKind) -> None:
        kind, place = declared.kind, declared.place
        if not isinstance(kind, str) or not kind or kind in self.effects:
            raise refusal("bad-declaration", f"{kind!r} is no new name for an effect.", "Give each its own.", place)
        require_count(declared.retries, "retries", 0, 10**6, place)
        require_count(declared.most, "most", 1, _MOST, place)
        if declared.timeout is not None and not (isinstance(declared.timeout, int | float) and declared.timeout > 0):
            raise refusal("bad-declaration", f"`timeout` is {declared.timeout!r}.", "Give it in seconds.", place)
        if declared.late not in ("report", "drop"):
            raise refusal("bad-declaration", f"`late` is {declared.late!r}.", 'Give "report" or "drop".', place)
        for outcome in OUTCOMES:
            if (name := getattr(declared, outcome)) is not None:
                self.require_step(name, f"`{outcome}` of `{kind}`", place)
        self.effects[kind], self.payloads[kind] = declared, _payload(declared)

    def _check_decision(self, declared: EffectKind) -> None:
        kind, place = declared.kind, declared.place
        if declared.timeout is None:
            raise refusal("missing-bound", f"The decision `{kind}` has no `timeout`.", "Give it in seconds.", place)
        for outcome in ("ok", "failed"):
            if getattr(declared, outcome) is None:
                raise refusal("unwired", f"The decision `{kind}` has no `{outcome}`.", "Name the reaction.", place)
        for gated in declared.gates or ():
            if gated not in self.effects:
                raise refusal(
                    "unknown-effect", f"`{kind}` gates no effect `{gated}`.", suggest(gated, self.effects), place
                )

    def gated_by(self, kind: str) -> tuple[str, ...]:
        gates = self.decisions[kind].gates
        return tuple(name for name, each in self.effects.items() if not each.reversible) if gates is None else gates

    def _policy(self, policy: Any) -> Rulebook:
        if not (isinstance(policy, type) and issubclass(policy, Policy)):
            message = f"`policies` of `{self.name}` holds {show(encode(policy), 40)}, which is no policy."
            raise refusal("bad-declaration", message, "List subclasses of Policy.", locate_class(self.cls))
        if (kind := policy.__polygraph_effect__) not in self.effects:
            message = f"`{policy.__name__}` is about {kind!r}, which is not among the `effects` of `{self.name}`."
            remedy = (
                f'Declare it as `class {policy.__name__}(Policy, effect="...")`. {suggest(str(kind), self.effects)}'
            )
            raise refusal("unknown-effect", message, remedy, locate_class(policy))
        return Rulebook(policy)

    def _child(self, declared: ChildKind, module: Mapping[str, Any]) -> ChildKind:
        machine, place = declared.machine, declared.place
        found = module.get(machine) if isinstance(machine, str) else machine
        if not (isinstance(found, type) and issubclass(found, Machine)):
            remedy = "Give a subclass of Machine, or the name of one in this file."
            raise refusal("bad-declaration", f"{machine!r} is no machine.", remedy, place)
        require_count(declared.depth, "depth", 1, 8, place)
        if declared.done is not None:
            self.require_step(declared.done, f"`done` of `{found.__name__}`", place)
            if not any(mark.role == "terminal" for marks in marked_methods(found).values() for mark in marks):
                message = f"`{found.__name__}` has no @terminal, so `{declared.done}` could never happen."
                raise refusal("unwired", message, "Say with @terminal when it has finished.", place)
        return replace(declared, machine=found)

    def require_step(self, name: object, what: str, place: Location, *, reacting: bool = False) -> None:
        """`what` begins a sentence."""
        if name not in self.steps:
            is_unmarked = isinstance(name, str) and callable(getattr(self.cls, name, None))
            known = [each for each in self.steps if not reacting or self.marks[each].role == "reaction"]
            remedy = "Mark it with @reaction." if is_unmarked else suggest(str(name), known)
            message = f"{what} names `{name}`, which is no action of `{self.name}`."
            if not isinstance(name, str):
                given = getattr(name, "__name__", None)
                message = f"{what} is given {f'`{given}` itself' if given else repr(name)}, and needs a name."
                remedy = "Give the method's name, as text" + (f': "{given}".' if given in self.steps else ".")
            raise refusal("unwired", message, remedy or "Add it, and mark it with @reaction.", place)
        if reacting and self.marks[str(name)].role != "reaction":
            message = f"{what} names `{name}`, which is an @action and so can happen at any time."
            raise refusal("unwired", message, "Mark it with @reaction instead.", place)

    def undeclared(self, kind: object, place: Location) -> Refusal:
        message = f"`{self.name}` emits {kind!r}, which is not among its `effects`."
        return refusal(
            "unknown-effect", message, f"Declare it with effect(...). {suggest(str(kind), self.effects)}", place
        )

    def _check_mentions(self) -> None:
        """A slip is refused even on a line that no run reaches."""
        for verb, word, place in mentions_in(self.cls):
            if verb == "emit" and self.effects and word is not None and word not in self.effects:
                raise self.undeclared(word, place)
            if verb in ("set_timer", "cancel_timer") and word is not None:
                self.require_step(word, "A timer", place, reacting=True)

    def parameters(self, name: str) -> list[inspect.Parameter]:
        listed = list(signature_of(self.functions[name]).parameters.values())[1:]
        return [each for each in listed if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]

    def place_of(self, name: str) -> Location:
        return locate(self.functions[name])

    def payload_fields(self, kind: str) -> Collection[str]:
        """Those declared or, failing that, those that the source gives to `emit`."""
        payload = self.payloads[kind]
        return keywords_emitted(self.cls, kind) if payload is None else payload

    def payload_faults(self, kind: str, data: Mapping[str, Any]) -> Iterator[str]:
        if (payload := self.payloads[kind]) is None:
            return
        yield from (f"has no field `{key}`" for key in data if key not in payload)
        for key, (annotation, is_required) in payload.items():
            if key not in data and is_required:
                yield f"lacks `{key}`"
            elif key in data and not annotation.admits(data[key]):
                yield f"has {key}={show(encode(data[key]), 60)}, which is outside {annotation.text}"

    def complete(self, machine: Any) -> None:
        """As for a first state: a class-level default that methods assign is a field from the start."""
        for name, default in self._defaults.items():
            vars(machine).setdefault(name, default)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return class_level_defaults(self.cls)

    def could_end_with(self, values: Mapping[str, Any]) -> bool:
        """False if these fields alone show that it has not finished."""
        try:
            return not self.terminals or any(rule(SimpleNamespace(**values)) for rule in self.terminals)
        except Exception:  # it depends on more
            return True

    def ill_typed(self, machine: Any) -> str | None:
        held = attributes(machine)
        return next((name for name, kind in self.types.items() if name in held and not kind.admits(held[name])), None)


def require_count(value: object, name: str, least: int, most: int, place: Location) -> None:
    if type(value) is not int or not least <= value <= most:
        raise refusal("bad-declaration", f"`{name}` is {value!r}.", f"Give a number from {least} to {most:,}.", place)


def _payload(declared: EffectKind) -> dict[str, tuple[FieldType, bool]] | None:
    """Each field's type, and whether it must be given."""
    payload = declared.payload
    if payload is None:
        return None
    if isinstance(payload, Mapping):
        return {key: (FieldType(hint), True) for key, hint in payload.items()}
    if not isinstance(payload, type) or not (hints := field_hints(payload)[0]):
        remedy = 'Give types by name, as in {"amount": int}, or a dataclass or TypedDict.'
        raise refusal("bad-declaration", f"The payload of `{declared.kind}` has no fields.", remedy, declared.place)
    optional = {*getattr(payload, "__optional_keys__", ()), *getattr(payload, "_field_defaults", ())}
    if is_dataclass(payload):
        optional |= {each.name for each in fields(payload) if (each.default, each.default_factory) != (MISSING,) * 2}
    return {key: (FieldType(hint), key not in optional) for key, hint in hints.items()}
