"""The public names of a module, from the live objects."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from types import ModuleType
from typing import Any

from polygraph.core.annotations import annotations_of, signature_of
from polygraph.functions.service.reflect import origin_of
from polygraph.functions.service.subject import Project

_KINDS = ("positional", "either", "rest", "keyword", "keywords")
_SCALARS = (int, float, str, bytes, bool)
_DATA = (*_SCALARS, list, tuple, dict, set, frozenset)
_UNCOUNTED = re.compile("^_|version|^TYPE_CHECKING$", re.I)
#: Special methods that no caller's code runs in a way that a plain call can stand for.
_UNCALLED = {"__init__", "__new__", "__post_init__", "__del__", "__init_subclass__", "__class_getitem__"}
_UNCALLED |= {"__getattr__", "__getattribute__", "__setattr__", "__delattr__", "__set_name__", "__hash__", "__dir__"}
_UNCALLED |= {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__annotate_func__", "__sizeof__"}


def _parameters(callee: Any) -> list[list[Any]] | None:
    try:
        listed = signature_of(callee).parameters.values()
    except (ValueError, TypeError):
        return None
    return [
        [
            each.name,
            _KINDS[each.kind],
            each.default is not each.empty,
            repr(each.default) * (type(each.default) in _SCALARS),
        ]
        for each in listed
    ]


def _callable(name: str, kind: str, value: Any, project: Project) -> dict[str, Any]:
    origin = origin_of(value)
    code = getattr(origin, "__code__", None)
    home = getattr(sys.modules.get(getattr(value, "__module__", None) or ""), "__file__", None) or ""
    is_written = code is not None and project.owns(code.co_filename) and "<locals>" not in origin.__qualname__
    return {
        "name": name,
        "kind": kind,
        "file": code.co_filename if code and is_written else home,
        "defined": origin.__qualname__ if is_written else name,
        "line": code.co_firstlineno if code and is_written else 0,
        "parameters": _parameters(value),
        "identity": f"{id(value) if kind != 'method' else ''}",
    }


def _members(name: str, cls: type, project: Project) -> Iterator[dict[str, Any]]:
    members = {key: item for base in reversed(cls.__mro__[:-1]) for key, item in vars(base).items()}
    for key, item in members.items():
        if (key.startswith("_") and not key.endswith("__")) or key in _UNCALLED:
            continue
        inner = item.fget if isinstance(item, property) else item.func if isinstance(item, cached_property) else item
        code = getattr(origin_of(getattr(inner, "__func__", inner)), "__code__", None)
        if code is not None and not isinstance(item, type) and project.owns(code.co_filename):
            found = _callable(f"{name}.{key}", "method", getattr(inner, "__func__", inner), project)
            if found["parameters"] and not isinstance(item, staticmethod):
                found["parameters"] = found["parameters"][found["parameters"][0][1] != "rest" :]
            is_property = inner is not item
            yield found | {"identity": f"{id(cls)}.{key}", **({"parameters": None} if is_property else {})}
        elif isinstance(item, Enum) and not key.startswith("_"):
            yield {"name": f"{name}.{key}", "kind": "constant", "identity": f"{id(cls)}.{key}"}


def _home(value: Any, project: Project) -> ModuleType | None:
    """The project's module that defines it."""
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    return home if project.owns(getattr(home, "__file__", None) or "") else None


def surface(module: ModuleType, project: Project, assigned: set[str]) -> dict[str, Any]:
    """`names` are those that can be reached, public or not, so that one which moved is not taken for removed."""
    listed = vars(module).get("__all__")
    names = [name for name in listed or vars(module) if isinstance(name, str) and (listed or not name.startswith("_"))]
    entries, present = [], set(dir(module))
    for name in names:
        try:
            value = getattr(module, name)
        except Exception:
            continue
        present.add(name)
        if isinstance(value, type):
            fields = (
                *annotations_of(value),
                *getattr(getattr(origin_of(value), "__code__", 0), "co_names", ()),
            )
            present |= {f"{name}.{key}" for key in (*dir(value), *fields)}
        if callable(value) and (home := _home(value, project)) and not hasattr(value, "__supertype__"):
            is_class = isinstance(value, type)
            found = [_callable(name, "class" if is_class else "function", value, project)]
            found[0]["is_abstract"] = is_class and (inspect.isabstract(value) or issubclass(value, Enum))
            found += _members(name, value, project) if is_class else ()
            # An imported name belongs to a module only if that is a package, or lists it.
            is_own = home is module or listed or os.path.basename(module.__file__ or "") == "__init__.py"
            entries += [each | {"is_borrowed": not is_own} for each in found]
        elif type(value) in _DATA and (listed or (name.isupper() and name in assigned)) and not _UNCOUNTED.search(name):
            shown = repr(value) if type(value) in _SCALARS and len(str(value)) < 200 else ""
            entries.append({"name": name, "kind": "constant", "value": shown, "file": module.__file__})
    return {"entries": entries, "names": sorted(present)}
