"""Loads two versions of a system into one process, and gives the parent of one the children of the other."""

import builtins
import dataclasses
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from polygraph.core.annotations import annotations_of
from polygraph.execution.importing import import_file
from polygraph.machines.model.api import Machine, all_marks
from polygraph.machines.model.attach import Attached, attach_written, loaded_machines
from polygraph.machines.model.source import is_users

_ASIDE = "(new) "


def paired(old: tuple[str, str], new: tuple[str, str], *, parent_is_new: bool) -> type[Machine]:
    """Each version is a file and the name of its eldest class."""
    path = list(sys.path)
    new_root, new_modules = _load(*new)
    data = {cls.__qualname__: cls for cls in _classes(new_modules) if not issubclass(cls, Machine)}
    _set_aside(new_modules)
    sys.path[:] = path
    with _sharing(data):
        old_root, old_modules = _load(*old)
    parent, modules, other = (new_root, new_modules, old_root) if parent_is_new else (old_root, old_modules, new_root)
    theirs = {child.__name__: child for _, child in _children(other) if child is not other}
    swaps = {child: theirs[child.__name__] for _, child in _children(parent) if child.__name__ in theirs}
    kinds = [dataclasses.replace(kind, machine=swaps.get(child, child)) for kind, child in _children(parent)]
    parent.__polygraph_options__ = {**parent.__polygraph_options__, "children": kinds}
    for names in map(vars, modules):
        names.update({name: swaps[each] for name, each in names.items() if isinstance(each, type) and each in swaps})
    return parent


def _load(file: str, name: str) -> tuple[type[Machine], list[ModuleType]]:
    known = set(sys.modules)
    root = getattr(import_file(Path(file)), name)
    attach_written(loaded_machines(), Attached())  # now, while each module has only its own classes
    return root, [each for key, each in list(sys.modules.items()) if key not in known and _is_the_projects(each)]


def _is_the_projects(module: Any) -> bool:
    names = getattr(module, "__dict__", {})
    return is_users(names.get("__file__") or next(iter(names.get("__path__", ())), None))


def _classes(modules: list[ModuleType]) -> list[type]:
    names, found = {module.__name__ for module in modules}, list[Any](modules)
    for owner in found:
        members = (each for each in list(vars(owner).values()) if isinstance(each, type))
        found += [each for each in dict.fromkeys(members) if each.__module__ in names and each not in found]
    return found[len(modules) :]


def _set_aside(modules: list[ModuleType]) -> None:
    """So that the other version's modules, which have the same names, are imported afresh."""
    all_marks.clear()  # or these methods would seem to be hidden by the other version's
    for cls in _classes(modules):
        cls.__module__ = _ASIDE + cls.__module__
    for key in [key for key, each in sys.modules.items() if each in modules]:
        sys.modules[_ASIDE + key] = sys.modules.pop(key)


def _children(parent: type[Machine]) -> Iterator[tuple[Any, type[Machine]]]:
    for kind in parent.__polygraph_options__.get("children", ()):
        is_named = isinstance(kind.machine, str)
        yield kind, getattr(sys.modules[parent.__module__], kind.machine) if is_named else kind.machine


@contextmanager
def _sharing(data: dict[str, type]) -> Iterator[None]:
    """An enum or record that both versions define is one class, since its values pass between them by name."""
    build, process = builtins.__build_class__, dataclasses._process_class  # type: ignore[attr-defined]

    def build_or_share(body: Any, *args: Any, **options: Any) -> Any:
        made = build(body, *args, **options)
        other = data.get(getattr(made, "__qualname__", "")) if is_users(body.__code__.co_filename) else None
        return other if other and _stands_for(other, made) else made

    def process_once(cls: type, *args: Any, **options: Any) -> Any:
        return cls if data.get(cls.__qualname__) is cls else process(cls, *args, **options)

    builtins.__build_class__, dataclasses._process_class = build_or_share, process_once  # type: ignore[attr-defined, assignment]
    try:
        yield
    finally:
        builtins.__build_class__, dataclasses._process_class = build, process  # type: ignore[attr-defined]


def _stands_for(new: type, old: Any) -> bool:
    if issubclass(new, Enum):
        return issubclass(old, Enum) and old.__members__.keys() <= new.__members__.keys()
    is_record = dataclasses.is_dataclass(new) or hasattr(new, "_fields")
    fields = [list(annotations_of(cls)) for cls in (new, old)]
    return is_record and fields[0] == fields[1] and _methods(old).items() <= _methods(new).items()


def _methods(cls: type) -> dict[str, Any]:
    functions = ((name, getattr(each, "fget", each)) for name, each in vars(cls).items() if "__annotate" not in name)
    codes = {name: each.__code__ for name, each in functions if isinstance(each, FunctionType)}
    return {name: (code.co_code, code.co_consts, code.co_names) for name, code in codes.items()}
