"""A case as both peers see it: typed inputs, conditions, and a way to call it."""

import importlib.util
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from corpus import CASES, Case

#: Values by name. A method also has its constructor's arguments, as `self.NAME`, and the `EARLIER` calls.
Inputs = dict[str, Any]
EARLIER = "earlier calls"
_OPERATORS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
_IMMUTABLE = {bool, bytes, date, datetime, Decimal, float, int, str, time}
_VARYING = re.compile(r"^(import|from) (random|secrets|time|uuid)\b", re.MULTILINE)


def _parameter_types(function: Callable[..., Any]) -> dict[str, Any]:
    """Where the corpus has no annotation, the type is that of the default, or else text."""
    hints = get_type_hints(function, include_extras=True)
    return {
        name: hints.get(name, str if parameter.default is parameter.empty else type(parameter.default))
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    }


def _annotated_bounds(name: str, marks: list[Any]) -> list[str]:
    limits = [(sign, getattr(mark, key, None)) for mark in marks for key, sign in _OPERATORS.items()]
    return [f"{name} {sign} {limit}" for sign, limit in limits if limit is not None]


def _finish(coroutine: Any) -> Any:
    """Without an event loop, which would cost the peers most of their time. The cases only await `sleep(0)`."""
    try:
        while True:
            coroutine.send(None)
    except StopIteration as stop:
        return stop.value


class Subject:
    def __init__(self, case: Case, folder: Path = CASES) -> None:
        self.file = str(folder / case.file)
        spec = importlib.util.spec_from_file_location(case.id, self.file)
        self.module = sys.modules[case.id] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        owner, _, name = case.name.rpartition(".")
        self.owner = getattr(self.module, owner) if owner else None
        self.function = getattr(self.owner or self.module, name)
        self.doc = inspect.getdoc(self.function) or ""
        self.function.__doc__ = None  # or CrossHair would read the conditions again, in its own dialect
        self.varies = bool(_VARYING.search(Path(self.file).read_text(encoding="utf-8")))
        self.types = _parameter_types(self.function)
        self.names = ["self"] * bool(owner) + list(self.types)
        self.pre, self.post = self._documented("pre") + case.pre, self._documented("post") + case.post
        for parameter, hint in self.types.items():
            if get_origin(hint) is Annotated:
                self.types[parameter], *marks = get_args(hint)
                self.pre += _annotated_bounds(parameter, marks)
        if self.owner:
            self.types |= self._history_types()
        # Decided once, because CrossHair traces every line that runs for a call.
        self.is_async = inspect.iscoroutinefunction(self.function)
        self.is_generator = inspect.isgeneratorfunction(self.function)
        self.is_immutable = set(self.types.values()) <= _IMMUTABLE
        self.admits = self._compile(self.pre, self.names)
        self.satisfies = self._compile(self.post, ["result", *self.names])

    def _documented(self, side: str) -> list[str]:
        return re.findall(rf"^{side}: (.+)$", self.doc, re.MULTILINE)

    def _literal(self, method: str) -> type[Enum]:
        """A type with one value. CrossHair has no `Literal` inside a tuple, and pickle needs a name in a module."""
        setattr(self.module, f"Call_{method}", Enum(f"Call_{method}", [method], module=self.module.__name__))
        return getattr(self.module, f"Call_{method}")

    def _history_types(self) -> dict[str, Any]:
        methods = {name: method for name, method in vars(self.owner).items() if not name.startswith("_")}
        calls = tuple(
            tuple[self._literal(name), *_parameter_types(method).values()] for name, method in methods.items()
        )
        constructor = {f"self.{name}": hint for name, hint in _parameter_types(self.owner.__init__).items()}
        return constructor | {EARLIER: list[Union[calls]]}  # noqa: UP007

    @staticmethod
    def _compile(conditions: list[str], names: list[str]) -> Callable[..., bool]:
        body = " and ".join(f"({condition})" for condition in conditions) or "True"
        return eval(f"lambda {', '.join(names)}: {body}", {"math": math})

    def arguments(self, inputs: Inputs) -> Iterable[Any]:
        """New objects each time, since a call may change them."""
        if self.is_immutable:
            return inputs.values()
        inputs = deepcopy(inputs)
        if self.owner:
            inputs["self"] = self.owner(*[value for name, value in inputs.items() if name.startswith("self.")])
            for method, *values in inputs[EARLIER]:
                with suppress(Exception):
                    getattr(inputs["self"], method.name)(*values)
        return [inputs[name] for name in self.names]

    def is_admissible(self, inputs: Inputs) -> bool:
        try:
            return bool(self.admits(*self.arguments(inputs))) if self.pre else True
        except Exception:
            return False

    def call(self, inputs: Inputs) -> Any:
        result = self.function(*self.arguments(inputs))
        if self.is_async:
            return _finish(result)
        return list(islice(result, 1000)) if self.is_generator else result
