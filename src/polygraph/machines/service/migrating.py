"""What a worker does for the migration gate and the scaffold. States are fields in the codec's form."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from enum import Enum
from functools import cached_property
from typing import Any, get_args

from polygraph.core.annotations import alias_in, expanded
from polygraph.core.errors import describe
from polygraph.core.evidence import Location
from polygraph.core.files import shown
from polygraph.core.values import _class_name, encode
from polygraph.execution.entropy import entropy
from polygraph.execution.watchdog import Halt, Hang, watchdog
from polygraph.machines.model.annotations import FieldType
from polygraph.machines.model.attach import DEFAULT
from polygraph.machines.model.clock import Clock
from polygraph.machines.model.migrations import FIRST_VERSION, Chain, Fields, MigrationFailed, chain_of
from polygraph.machines.model.source import PLACE, file_of, is_users, locate
from polygraph.machines.model.stored import closed, differing
from polygraph.machines.model.timekeeping import timekeeper
from polygraph.machines.reducers.interface import fields_in
from polygraph.machines.service.replay_fields import guarded_call
from polygraph.machines.service.replay_values import hints_of
from polygraph.machines.service.service import MachineService
from polygraph.machines.service.shape import Shape

_CLASS = re.compile(r"<(?:enum|class) '([^']*)'>")
_JSON_KINDS = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


class MigrationService(MachineService):
    _script: dict[str, Any] | None = None

    @cached_property
    def _cls(self) -> Any:
        return getattr(self._module, self._names[0])

    @cached_property
    def _shape(self) -> Shape:
        modules = [each for each in list(sys.modules.values()) if is_users(vars(each).get("__file__"))]
        named = [each for m in (*modules, self._module) for each in list(vars(m).values()) if isinstance(each, type)]
        nested = [each for cls in named if is_users(file_of(cls)) for each in vars(cls).values()]
        classes = [Clock, *(each for each in nested if isinstance(each, type)), *named]
        return Shape(self._cls, guarded_call(None, timekeeper.build, self._cls), classes)

    @cached_property
    def _chain(self) -> Chain:
        if not self.host:
            return chain_of(sys.modules[self._cls.__module__], self._cls.__name__)
        return Chain() if self.host.reducer is self.host.script else chain_of(self._module, DEFAULT)

    def outline(self, script: dict[str, Any] | None = None) -> dict[str, Any]:
        """Its fields, and its chain. `script` is the `migrate` module of a JavaScript reducer, if that applies."""
        steps = [
            {"name": s.name, "back": bool(s.down), "text": _text_of(s.up), "location": asdict(locate(s.up))}
            for s in self._chain.steps
        ]
        if script and self.host:
            self._script, back = script, self.host.script.open_migration(script)
            steps = [{"name": "migrate", "back": back, "text": "", "location": {"file": shown(script["path"])}}]
        if self.host:
            first = fields_in(guarded_call(None, self.host.reducer.first)[0]) if self.host.first[0] else {}
            first = {name: first[name] for name in (*self.host.first[0], *first) if name in first}
            return {"first": first, "types": {n: _kind_of(v) for n, v in first.items()}, "steps": steps, "parts": {}}
        shape = self._shape
        types = {name: shape.types[name].text if name in shape.types else "" for name in shape.first}
        module = self._cls.__module__
        types = {name: _placeless(text, module) for name, text in types.items()}
        parts = {name: _parts_of(shape.hints.get(name, type(value)), module) for name, value in shape.first.items()}
        return {"first": closed(shape.first), "types": types, "steps": steps, "parts": parts}

    def typed(self, states: list[Fields]) -> list[tuple[Fields, list[str]]]:
        """Each as this version would hold it, and the fields that do not fit even so."""
        if self.host:
            return [(self.host.typed(state), []) for state in states]
        typed = [self._shape.typed(state, like_first=True) for state in states]
        return [(state, list(self._shape.misfits(state))) for state in typed]

    def misfits(self, states: list[Fields]) -> list[dict[str, str]]:
        return [{} if self.host else self._shape.misfits(state) for state in states]

    def migrate(self, states: list[tuple[Fields, int]], attempt: int | None, back: bool) -> list[dict[str, Any]]:
        """For each: `state` and `misfits`, or `error` and `location`. With `back`, how its rollback went, too.

        `attempt` moves the clock and the first random draw. After a hang the list ends, since each costs the limit.
        """
        answers = []
        for state, version in states:
            if watchdog.halt:
                raise Halt(watchdog.halt)
            with entropy.steered(attempt):
                answers.append(answer := _outcome(self._forward, state, version))
            if back and "state" in answer and not answer["misfits"]:
                answer["back"] = _outcome(self._back, answer["state"], version, state)
            if answer.get("hung") or answer.get("back", {}).get("hung"):
                break
        return answers

    def _forward(self, state: Fields, version: int) -> dict[str, Any]:
        state = self._apply(state, version, None)
        if self.host:
            return {"state": self.host.typed(state), "misfits": {}}
        state = self._shape.typed(state)
        return {"state": state, "misfits": self._shape.misfits(state)}

    def _back(self, state: Fields, version: int, before: Fields) -> dict[str, Any]:
        restored = self._apply(state, None, version)
        return {"state": restored, "differing": differing(before, restored)}

    def _apply(self, state: Fields, start: int | None, end: int | None) -> Fields:
        if not (self._script and self.host):
            return self._chain.apply(state, start or self._chain.version, end)
        if FIRST_VERSION not in (start, end):
            return state
        way, name = ("down", "rollback") if end else ("up", "migrate")
        try:
            return guarded_call(None, self.host.script.migrate, way, state)  # type: ignore[no-any-return]
        except Exception as error:
            where = vars(error).get(PLACE) or Location(shown(self._script["path"]))
            raise MigrationFailed(f"`{name}` threw {describe(error)}", where) from None


def _outcome(work: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    try:
        return work(*arguments)
    except MigrationFailed as failure:
        return {"error": str(failure), "location": asdict(failure.location)}
    except Hang:
        return {"error": "the migration did not return in time", "location": {}, "hung": True}


def _text_of(function: Any) -> str:
    """Equal whatever its comments and layout."""
    with suppress(OSError, TypeError, SyntaxError):
        return ast.dump(ast.parse(textwrap.dedent(inspect.getsource(function))))
    return ""


def _kind_of(encoded: Any) -> str:
    tag = encoded.get("$") if type(encoded) is dict else None
    return "" if encoded is None or tag == "undefined" else tag or _JSON_KINDS[type(encoded)]


def _placeless(annotation: str, module: str) -> str:
    return _CLASS.sub(r"\1", annotation).replace(f"{module}.", "")


def _parts_of(hint: Any, module: str) -> dict[str, dict[str, str]]:
    """By class, for those that an annotation reaches: an enum's members, or a dataclass's fields with their types."""
    pending, found = [hint], dict[str, dict[str, str]]()
    for each in pending:
        pending += get_args(each)
        if alias_in(each) and (value := expanded(each)) not in pending:
            pending.append(value)
        if isinstance(each, type) and _class_name(each) not in found:
            if issubclass(each, Enum):
                found[_class_name(each)] = {f"{member.name}={encode(member.value)}": "" for member in each}
            elif hasattr(each, "__dataclass_fields__"):
                found[_class_name(each)] = {n: _placeless(FieldType(h).text, module) for n, h in hints_of(each).items()}
                pending += hints_of(each).values()
    return found
