"""The project's own functions that a machine's actions and rules can reach, followed by name."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from polygraph.core.files import project_root
from polygraph.machines.model.source import file_of, is_users
from polygraph.machines.model.spec import Spec

_MOST_FUNCTIONS, _MOST_MEMBERS = 400, 64
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
#: The last two hold a class's annotations since Python 3.14, and lead to all of its members.
_NEVER_CALLED = ("__repr__", "__str__", "__annotate_func__", "__annotations_cache__")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


class Reach:
    """It may hold functions that are never called. Its order is the same in every process."""

    def __init__(self, spec: Spec) -> None:
        self._root = os.path.join(project_root(Path(file_of(spec.cls) or ".")), "")
        #: The classes and modules in which an attribute's name may be found.
        self._scopes: dict[int, Any] = {}
        actions = dict.fromkeys(move.function for move in spec.moves)
        rules = dict.fromkeys(call.function for call in spec.calls if call.role != "action")
        # Constructors tell which classes the machine wraps.
        self._follow([spec.cls, *actions, *rules], constructors=True)
        self.acting = self._follow(actions)
        self.judging = self._follow(rules)

    def owns(self, file: str | None) -> bool:
        return is_users(file) and str(file).startswith(self._root)

    def _follow(self, roots: Iterable[Any], *, constructors: bool = False) -> list[FunctionType]:
        found: list[FunctionType] = []
        names: set[str] = set()
        seen: dict[int, Any] = {}
        pending = deque(roots)

        def is_wanted(name: str) -> bool:
            if name in _CONSTRUCTORS:
                return constructors
            return name in names or (name.startswith("__") and name.endswith("__") and name not in _NEVER_CALLED)

        while pending and len(found) < _MOST_FUNCTIONS:
            if id(value := pending.popleft()) not in seen:
                seen[id(value)] = value
                if type(value) is FunctionType and self.owns(value.__code__.co_filename):
                    found.append(value)
                    used = [name for code in nested_code(value.__code__) for name in code.co_names]
                    names.update(used)
                    # A name that is no global may be that of a module imported within the function.
                    pending += (value.__globals__.get(name, sys.modules.get(name)) for name in used)
                pending += self._within(value)
            if not pending:
                for scope in self._scopes.values():
                    wanted = is_wanted if isinstance(scope, type) else names.__contains__
                    pending += (v for name, v in vars(scope).items() if wanted(name) and id(v) not in seen)
        return found

    def _within(self, value: Any) -> Iterable[Any]:
        """No code of the user's runs here. A memoised function is left out: it may have done its work on import."""
        cls = type(value)
        if cls is FunctionType:
            return [vars(value).get("__wrapped__"), *_closed_over(value), *(value.__defaults__ or ())]
        if cls in (staticmethod, classmethod):
            return [value.__func__]
        if cls is MethodType:
            return [value.__func__, value.__self__]
        if cls is property:
            return [value.fget, value.fset]
        if cls is partial:
            return [value.func]
        if cls in (list, tuple, dict):
            return islice(value.values() if cls is dict else value, _MOST_MEMBERS)
        if cls is ModuleType:
            if self.owns(vars(value).get("__file__")):
                self._scopes[id(value)] = value
            return ()
        bases = [base for base in (value if issubclass(cls, type) else cls).__mro__ if self.owns(file_of(base))]
        self._scopes.update((id(base), base) for base in bases)
        fields = (field for base in bases for field in vars(base).get("__dataclass_fields__", {}).values())
        return [field.default_factory for field in fields]


def _closed_over(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not yet bound
            continue
