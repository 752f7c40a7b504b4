"""Describes a function's parameters, and the classes that they need, from the live objects."""

from __future__ import annotations

import collections
import dataclasses
import enum
import inspect
import io
import pathlib
import re
import typing
from collections import abc
from typing import Any

from polygraph.core.annotations import alias_in, annotations_of, expanded, signature_of
from polygraph.core.values import encode
from polygraph.functions.service.hints import Hints, Unresolved, limits, predicate
from polygraph.functions.service.subject import Subject

Type = dict[str, Any]
_KINDS = ("positional", "either", "rest", "keyword", "keywords")
_SCALARS = {f"builtins.{name}": name for name in ("int", "float", "str", "bytes", "bytearray", "bool", "complex")}
_SCALARS |= {f"datetime.{name}": name for name in ("date", "time", "datetime", "timedelta")}
_SCALARS |= {"decimal.Decimal": "decimal", "fractions.Fraction": "fraction", "uuid.UUID": "uuid"}
_SCALARS |= {"numbers.Integral": "int", "numbers.Real": "float", "numbers.Number": "float", "builtins.object": "any"}
_SCALARS |= {"typing.SupportsInt": "int", "typing.SupportsIndex": "int", "typing.SupportsFloat": "float"}
_SCALARS |= {"collections.abc.Hashable": "any", "typing.Any": "any"}
_COLLECTIONS: dict[Any, str] = {list: "list", set: "set", frozenset: "frozenset", collections.deque: "deque"}
_COLLECTIONS |= dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Reversible), "list")
_COLLECTIONS |= {abc.Sized: "list", abc.Container: "list", abc.Set: "set", abc.MutableSet: "set"}
_COLLECTIONS |= {abc.Iterator: "iterator"}
_PATHS: Type = {"type": "str", "pattern": r"^[a-z]{1,5}(/[a-zA-Z0-9 _-]{1,5}){0,2}(\.[a-zA-Z]{1,4}){0,2}$"}
#: Standard classes that are built from one value.
_WRAPPERS: dict[Any, tuple[Any, Type]] = {
    **{cls: (cls, _PATHS) for cls in (pathlib.Path, pathlib.PurePath, pathlib.PurePosixPath)},
    **dict.fromkeys((io.StringIO, typing.TextIO, io.TextIOBase, typing.IO), (io.StringIO, {"type": "str"})),
    **dict.fromkeys((io.BytesIO, typing.BinaryIO), (io.BytesIO, {"type": "bytes"})),
    re.Pattern: (re.compile, {"type": "const", "values": ["a", "", r"\d+", r"\s*", "(a|b)"]}),
    range: (range, {"type": "int", "min": -2, "max": 100}),
}
_MOST_CLASSES, _MOST_METHODS = 40, 16


def constant(*values: Any) -> Type:
    return {"type": "const", "values": list(map(encode, values))}


def origin_of(callee: Any) -> Any:
    """The plain function under a decorator, a bound method, a partial, a class or a callable object."""
    for _ in range(8):
        if isinstance(callee, type):
            callee = callee.__new__ if callee.__init__ is object.__init__ else callee.__init__  # type: ignore[misc]
        elif inner := next(filter(None, (getattr(callee, n, None) for n in ("__func__", "__wrapped__"))), None):
            callee = inner
        elif type(callee).__name__ == "partial":
            callee = callee.func
        elif not inspect.isroutine(callee) and callable(callee):
            callee = type(callee).__call__
        else:
            break
    return callee


class Reflection:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._hints = Hints(subject.project)
        self.makers: dict[str, dict[str, Any]] = {}
        #: What builds each maker's values.
        self.classes: dict[str, Any] = {}
        self.types: dict[str, Type] = {}
        self.defaults: dict[str, Any] = {}
        self.predicates: dict[str, Any] = {}
        self._awaited: list[str] = []
        self._variables: dict[Any, Type] = {}
        self._named: dict[Any, Type] = {}
        owner = subject.owner and self._type(subject.owner, subject.owner.__module__)
        self.signature = self._signature(subject.callee, subject.owner is not None, is_subject=True)
        self.owner_type = owner

    def description(self) -> dict[str, Any]:
        subject = self._subject
        origin = origin_of(subject.callee)
        attributes = {}
        if any(parameter["type"]["type"] == "unknown" for parameter in self.signature["parameters"]):
            attributes = {cls.__qualname__: self._attributes(cls) for cls in self.neighbours()}
        returned = annotations_of(origin).get("return", inspect.Parameter.empty)
        return {
            "signature": self.signature,
            "returns": self._type(returned, getattr(origin, "__module__", "")),
            "owner": subject.owner and subject.owner.__qualname__,
            "makers": self.makers,
            "types": self.types,
            "is_async": inspect.iscoroutinefunction(origin) or inspect.isasyncgenfunction(origin),
            "extra": {
                "self": self.owner_type,
                "module": subject.module.__name__,
                "module_doc": str(subject.module.__doc__ or ""),
                "is_property": subject.is_property,
                "is_wrapped": hasattr(subject.callee, "__wrapped__"),
                "is_lazy": inspect.isgeneratorfunction(origin) or inspect.isasyncgenfunction(origin),
                "awaited": self._awaited,
                "attributes": attributes,
            },
        }

    def neighbours(self) -> list[type]:
        """The project's classes that the module can see, which an unannotated parameter may be meant for."""
        seen = [value for value in vars(self._subject.module).values() if isinstance(value, type)]
        own = [cls for cls in seen if self._subject.project.owns_class(cls) and not issubclass(cls, BaseException)]
        return [cls for cls in own[:20] if self._type(cls, cls.__module__).get("class") == cls.__qualname__]

    def _attributes(self, cls: type) -> list[str]:
        assigned = getattr(getattr(origin_of(cls), "__code__", None), "co_names", ())
        return sorted({*dir(cls), *assigned, *annotations_of(cls)} - set(dir(object)))

    def _signature(self, callee: Any, bound: bool, *, is_subject: bool = False) -> dict[str, Any]:
        origin = origin_of(callee)
        code = getattr(origin, "__code__", None)
        module = getattr(origin, "__module__", None) or ""
        if isinstance(callee, type) and not (code and self._subject.project.owns(code.co_filename)):
            module, code = callee.__module__, None
        self._hints.enter(origin, module)
        try:
            listed = list(signature_of(callee).parameters.values())
        except (ValueError, TypeError):
            listed = [inspect.Parameter("arguments", inspect.Parameter.POSITIONAL_ONLY, annotation=Unresolved("?"))]
        parameters = []
        for each in listed[bool(bound and listed and listed[0].kind != listed[0].VAR_POSITIONAL) :]:
            hint = self._resolved(each.annotation, module)
            kind, has_default = _KINDS[each.kind], each.default is not each.empty
            described = self._type(hint, module)
            if isinstance(callee, type) and dataclasses.is_dataclass(callee):
                described = described | limits([getattr(callee, each.name, None)])
            default = [encode(each.default)] if has_default and _is_data(each.default) else []
            optional = has_default or kind in ("rest", "keywords")
            parameters.append(
                {"name": each.name, "type": described, "kind": kind, "optional": optional, "default": default}
            )
            if is_subject and optional:
                self.defaults[each.name] = {"rest": (), "keywords": {}}.get(kind, each.default)
            if is_subject and kind not in ("rest", "keywords") and (test := predicate(hint)):
                self.predicates[each.name] = test
        doc = inspect.getdoc(callee) or ""
        if isinstance(callee, type) and code:
            doc += "\n" + inspect.cleandoc(origin.__doc__ or "")
        where = {"file": code.co_filename, "line": code.co_firstlineno} if code else {}
        return {"parameters": parameters, "doc": doc.encode(errors="replace").decode(), **where}

    def _resolved(self, hint: Any, module: str) -> Any:
        for _ in range(3):  # a quoted annotation in a file that postpones them is quoted twice
            hint = getattr(hint, "__forward_arg__", hint) if isinstance(hint, typing.ForwardRef) else hint
            hint = self._hints.evaluate(hint, module) if isinstance(hint, str) else hint
        return hint

    def _type(self, hint: Any, module: str) -> Type:
        if isinstance(hint, (str, typing.ForwardRef)):
            text = str(getattr(hint, "__forward_arg__", hint))
            return self._once((module, text), text, lambda: self._type(self._resolved(hint, module), module))
        if hint is inspect.Parameter.empty:
            return {"type": "unknown"}
        if hint is None or hint is type(None):
            return constant(None)
        if hint is Any:
            return {"type": "any"}
        if isinstance(hint, typing.TypeVar):
            return self._variable(hint, module)
        if alias := alias_in(hint):
            return self._once((alias, repr(hint)), alias.__name__, lambda: self._type(expanded(hint), alias.__module__))
        if isinstance(hint, dataclasses.InitVar):
            return self._type(hint.type, module)
        if hasattr(hint, "__supertype__"):
            return self._type(hint.__supertype__, module)
        origin = typing.get_origin(hint) or hint
        return self._applied(origin, typing.get_args(hint), module)

    def _applied(self, origin: Any, arguments: tuple[Any, ...], module: str) -> Type:
        special = getattr(origin, "_name", None) or getattr(origin, "__name__", "")
        if origin is typing.Annotated:
            inner, bounds = self._type(arguments[0], module), limits(arguments[1:])
            if inner["type"] == "union":
                return inner | {"of": [member | bounds for member in inner["of"]]}
            return inner | bounds
        if special == "Literal":
            for value in arguments:
                self._type(type(value), module)  # so that an enum is known
            return constant(*arguments)
        if special in ("Final", "Required", "NotRequired", "ReadOnly") and arguments:
            return self._type(arguments[0], module)
        if special == "Self" and self._subject.owner:
            return self._type(self._subject.owner, module)
        if special == "LiteralString":
            return {"type": "str"}
        if origin is abc.Callable:
            return {"type": "function", "returns": self._type(arguments[-1] if arguments else Any, module)}
        inner_types = [self._type(each, module) for each in arguments if each is not ... and each != ()]
        if special in ("Union", "UnionType"):
            return {"type": "union", "of": inner_types}
        if not isinstance(origin, type):
            return {"type": "unbuildable", "name": getattr(origin, "text", None) or str(origin)}
        return self._collection(origin, arguments, inner_types) or self._class(origin, inner_types)

    def _collection(self, origin: type, arguments: tuple[Any, ...], inner: list[Type]) -> Type | None:
        first, second = (*inner, {"type": "unknown"}, {"type": "unknown"})[:2]
        if origin in _COLLECTIONS:
            return {"type": _COLLECTIONS[origin], "of": first}
        if origin is abc.Iterable:
            return {"type": "union", "of": [{"type": "list", "of": first}, {"type": "iterator", "of": first}]}
        if origin is tuple:
            is_fixed = arguments and arguments[-1] is not ...
            return {"type": "fixed", "items": inner, "as": "tuple"} if is_fixed else {"type": "tuple", "of": first}
        mapping = {"type": "dict", "key": first, "of": second}
        if origin in (dict, abc.Mapping, abc.MutableMapping):
            return mapping
        if origin is collections.Counter:
            return self._wrapper(origin, mapping | {"of": {"type": "int", "min": 1, "max": 100}})
        if origin is collections.OrderedDict:
            return self._wrapper(origin, mapping)
        if origin is typing.IO and first["type"] == "bytes":
            origin = io.BytesIO
        return self._wrapper(*_WRAPPERS[origin]) if origin in _WRAPPERS else None

    def _variable(self, variable: Any, module: str) -> Type:
        """One type throughout, since the uses of a type variable must agree."""
        if variable in self._variables:
            return self._variables[variable]
        bound = self._type((*variable.__constraints__, variable.__bound__ or int)[0], module)
        return {"type": "int"} if bound["type"] in ("unbuildable", "any") and not variable.__bound__ else bound

    def _once(self, key: Any, name: str, describe: Any) -> Type:
        """Describe what may refer to itself."""
        if key not in self._named:
            name = f"{name}#{len(self._named)}"
            self._named[key] = {"type": "ref", "name": name}
            self._named[key] = self.types[name] = describe()
        return self._named[key]

    def _register(self, build: Any, name: str) -> dict[str, Any]:
        self.classes[name] = build
        module = "" if build.__module__ == self._subject.module.__name__ else build.__module__
        module = "pathlib" if module.startswith("pathlib.") else module.removeprefix("_") if module == "_io" else module
        return self.makers.setdefault(name, {"constructor": {"parameters": []}, "methods": {}, "module": module})

    def _wrapper(self, build: Any, content: Type) -> Type:
        value = {"name": "value", "type": content, "kind": "positional", "optional": False}
        self._register(build, build.__name__)["constructor"] = {"parameters": [value]}
        return {"type": "made", "class": build.__name__}

    def _class(self, cls: type, inner: list[Type]) -> Type:
        name = cls.__qualname__
        if scalar := _SCALARS.get(f"{cls.__module__}.{name}"):
            return {"type": scalar}
        if issubclass(cls, enum.Enum):
            self._register(cls, name.rpartition("<locals>.")[2])
            return constant(*cls)
        self._hints.enter(cls, cls.__module__)
        self._variables.update(zip(getattr(cls, "__parameters__", ()), inner))
        if issubclass(cls, dict) and hasattr(cls, "__total__"):
            return self._once(cls, name, lambda: self._record(cls))
        return self._once(cls, name, lambda: self._instance(cls))

    def _record(self, cls: Any) -> Type:
        hints = annotations_of(cls)
        optional = [
            key
            for key, hint in hints.items()
            if "NotRequired[" in str(hint) or (key in cls.__optional_keys__ and "Required[" not in str(hint))
        ]
        fields = {key: self._type(hint, cls.__module__) for key, hint in hints.items()}
        return {"type": "record", "fields": fields, "optional": optional}

    def _instance(self, cls: type) -> Type:
        name, project = cls.__qualname__, self._subject.project
        unbuildable = {"type": "unbuildable", "name": name}
        if inspect.isabstract(cls) or getattr(cls, "_is_protocol", False):
            subclasses: list[type] = type.__subclasses__(cls)
            heirs = [self._type(heir, heir.__module__) for heir in subclasses if project.owns_class(heir)]
            return {"type": "union", "of": heirs} if heirs else unbuildable
        is_own = project.owns_class(cls)
        if len(self.makers) >= _MOST_CLASSES or name in self.classes or "<locals>" in name:
            return unbuildable
        if not (is_own or dataclasses.is_dataclass(cls) or hasattr(cls, "_fields")):
            return unbuildable
        maker = self._register(cls, name)
        maker["constructor"] = self._signature(cls, False)
        for key in dir(cls) if is_own else ():
            method = inspect.getattr_static(cls, key, None)
            is_public = not key.startswith("_") or key in ("__setitem__", "__delitem__")
            if is_public and inspect.isfunction(method) and len(maker["methods"]) < _MOST_METHODS:
                origin = origin_of(method)
                if project.owns(origin.__code__.co_filename) and _may_change_its_object(origin):
                    maker["methods"][key] = self._signature(method, True)
                    self._awaited += [f"{name}.{key}"] * inspect.iscoroutinefunction(origin)
        return {"type": "made", "class": name}


def _is_data(value: Any) -> bool:
    if isinstance(value, (list, tuple, set, frozenset, dict)) and type(value).__module__ == "builtins":
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return len(items) < 200 and all(map(_is_data, items))
    return value is None or f"{type(value).__module__}.{type(value).__name__}" in _SCALARS.keys() - {"builtins.object"}


def _may_change_its_object(function: Any) -> bool:
    import dis

    code = function.__code__
    changing = ("STORE_ATTR", "STORE_SUBSCR", "DELETE_", "POP_TOP", "STORE_SLICE")
    return any(each.opname.startswith(changing) for each in dis.get_instructions(code)) or bool(
        {"pop", "popleft", "popitem", "setdefault", "heappop"} & set(code.co_names)
    )
