"""How each kind of object is read from its raw storage, and made again without running any of the user's code.

`__reduce__`, `__copy__` and `__iter__` of a Python class are never called: they can repair a broken object, and so
hide its bug.
"""

import gc
import re
import threading
import warnings
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, count
from types import (
    AsyncGeneratorType,
    BuiltinFunctionType,
    CellType,
    CodeType,
    CoroutineType,
    FrameType,
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    SimpleNamespace,
)
from typing import Any

from polygraph.machines.state.probe import Sensor

Content = tuple[Hashable, Sequence[Any]]
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_POINTER = 8
_IMMUTABLE_MODULES = ("uuid", "fractions", "pathlib", "pathlib._local", "ipaddress")


class NotCopyable(Exception):
    """The state must be reached by replay instead."""


class Unreadable(Exception):
    """Part of an object is hidden in native code."""


@dataclass(eq=False, frozen=True)
class Kind:
    name: str
    #: From an object to a label and its parts.
    read: Callable[[Any], Content]
    #: From the label and the first `needs` parts (all, if None) to an object. None if it cannot be copied.
    make: Callable[[Any, list[Any]], Any] | None = None
    needs: int | None = 0
    #: Puts the parts into what `make` gave.
    fill: Callable[[Any, Any, list[Any]], object] | None = None
    #: What a probe must watch besides the references that the garbage collector sees.
    views: Callable[[Any], Iterable[Iterable[Any]]] | None = None
    #: Whether it matters that two places hold this very object.
    mutable: bool = True
    ordered: bool = True
    #: From the label to the names of the last parts, which are attributes.
    attributes: Callable[[Any], tuple[str, ...]] = lambda label: ()
    cls: type | None = None
    #: Empties an object, so that `fill` can put it back as it was.
    clear: Callable[[Any], object] | None = None
    #: For an instance that is nothing but its `__dict__`: gives that dictionary.
    plain: Callable[[Any], dict[str, Any]] | None = None


@cache
def _hashed_by_python(cls: type) -> bool:
    frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    own = isinstance(cls.__hash__, FunctionType) and cls.__module__ not in _IMMUTABLE_MODULES
    return own and not frozen and not hasattr(cls, "_member_map_")


def _checked(keys: Any) -> Any:
    """A key's hash may have changed since it went in, and a copy would quietly mend that."""
    classes = set(map(type, keys))
    if any(map(_hashed_by_python, classes)):
        raise NotCopyable
    for key in keys if tuple in classes else ():
        if type(key) is tuple:
            _checked(key)
    return keys


def _pairs(parts: list[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(_checked(parts[::2]), parts[1::2], strict=True)


def _flat(pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
    return list(chain.from_iterable(pairs))


LIST = Kind(
    "list", lambda items: (None, items), lambda *_: [], fill=lambda made, _, parts: made.extend(parts), clear=list.clear
)
DICT = Kind(
    "dict",
    lambda items: (None, _flat(items.items())),
    lambda *_: {},
    fill=lambda made, _, parts: made.update(_pairs(parts)),
    views=lambda items: (items,),
    clear=dict.clear,
)
SET = Kind(
    "set",
    lambda items: (None, items),
    lambda *_: set(),
    fill=lambda made, _, parts: made.update(_checked(parts)),
    ordered=False,
    clear=set.clear,
)
TUPLE = Kind("tuple", lambda items: (None, items), lambda _, parts: tuple(parts), None, mutable=False)
#: An integer that is the id of another part of the state, and one that only looked like it.
ADDRESS = Kind("address", lambda number: (None, ()), lambda _, parts: id(parts[0]), None, mutable=False)
NUMBER = Kind("number", lambda number: (number, ()), lambda number, _: number, mutable=False)
UNREADABLE = Kind("unreadable", lambda value: (f"{type(value).__module__}.{type(value).__qualname__}", ()))


def _read_cell(cell: CellType) -> Content:
    try:
        return None, [cell.cell_contents]
    except ValueError:
        return None, []


def _fill_cell(cell: CellType, _: object, parts: list[Any]) -> None:
    if parts:
        cell.cell_contents = parts[0]


#: The globals of each piece of code met. They are no part of a state, so a copy of a function shares them.
_namespaces: dict[CodeType, dict[str, Any]] = {}


def _read_function(function: FunctionType) -> Content:
    _namespaces[function.__code__] = function.__globals__
    parts = [function.__code__, function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)]
    return (function.__name__, function.__qualname__), parts


def _make_function(names: tuple[str, str], parts: list[Any]) -> FunctionType:
    function = FunctionType(parts[0], _namespaces[parts[0]], names[0], None, parts[1])
    function.__qualname__ = names[1]
    return function


def _fill_function(function: FunctionType, _: object, parts: list[Any]) -> None:
    function.__defaults__, function.__kwdefaults__, function.__dict__ = parts[2:]


def _read_frame(runner: Any) -> Content:
    frame = next(getattr(runner, name) for name in ("gi_frame", "cr_frame", "ag_frame") if hasattr(runner, name))
    # The collector sees what `f_locals` does not: the iterator of a `for` loop is on the frame's stack.
    held = [part for part in gc.get_referents(runner) if type(part) is not FrameType] if frame else []
    return frame and frame.f_lasti, held


def _read_reduced(value: Any) -> Content:
    """For a native class, `__reduce__` is the only way in, and it fails where it would be incomplete."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            recipe = value.__reduce_ex__(2)
    except Exception:
        raise Unreadable from None
    if not isinstance(recipe, tuple):
        raise Unreadable
    return None, [*recipe[1:3], *(list(items or ()) for items in recipe[3:5])]


def _read_native(value: Any) -> tuple[Any, ...]:
    parts = tuple(_read_reduced(value)[1])
    # A NumPy view pickles like a copy, though writing to it changes the array that it views.
    base: Any = getattr(value, "base", None) if hasattr(type(value), "__array_interface__") else None
    if hasattr(base, "__array_interface__"):
        return (*parts, base, value.__array_interface__["data"][0] - base.__array_interface__["data"][0], value.strides)
    return parts


def _held_count(lock: Any) -> int:
    return int(re.findall(r"count=(\d+)", repr(lock))[0]) if lock._is_owned() else 0


def _lock(new: Callable[[], Any], held: Callable[[Any], int]) -> Kind:
    def make(times: int, _: object) -> Any:
        lock = new()
        for _ in range(times):
            lock.acquire()
        return lock

    return Kind("lock", lambda lock: (held(lock), ()), make, views=lambda lock: (Sensor(partial(held, lock)),))


def _read_proxy(proxy: Any) -> Content:
    try:
        return None, [proxy.__repr__.__self__]
    except ReferenceError:
        return None, []


_BOUND = Kind(
    "built-in method",
    lambda method: (method.__name__, [method.__self__]),
    lambda name, parts: getattr(parts[0], name),
    None,
    mutable=False,
)
_VIEW = Kind("view", lambda view: (type(view).__name__, gc.get_referents(view)), mutable=False)
_EXACT: dict[type, Kind] = {
    list: LIST,
    dict: DICT,
    set: SET,
    tuple: TUPLE,
    int: NUMBER,
    frozenset: Kind(
        "frozenset", SET.read, lambda _, parts: frozenset(_checked(parts)), None, mutable=False, ordered=False
    ),
    bytearray: Kind("bytearray", lambda data: (bytes(data), ()), lambda data, _: bytearray(data), views=lambda d: (d,)),
    CellType: Kind(
        "cell",
        _read_cell,
        lambda *_: CellType(),
        fill=_fill_cell,
    ),
    FunctionType: Kind("function", _read_function, _make_function, 2, _fill_function),
    MethodType: Kind(
        "method", lambda m: (None, [m.__func__, m.__self__]), lambda _, parts: MethodType(*parts), None, mutable=False
    ),
    BuiltinFunctionType: _BOUND,
    MethodWrapperType: _BOUND,
    type(threading.Lock()): _lock(threading.Lock, lambda lock: lock.locked()),
    type(threading.RLock()): _lock(threading.RLock, _held_count),
    count: Kind("count", lambda counter: (repr(counter), ())),
    memoryview: Kind("memoryview", lambda view: (view.tobytes(), [view.obj])),
    **dict.fromkeys((GeneratorType, CoroutineType, AsyncGeneratorType), Kind("generator", _read_frame)),
    **dict.fromkeys(weakref.ProxyTypes, Kind("weak proxy", _read_proxy)),
    **dict.fromkeys((MappingProxyType, type({}.keys()), type({}.values()), type({}.items())), _VIEW),
}


@dataclass(frozen=True)
class _Storage:
    """The native part of an instance. It reads as one part, a stand-in that holds the same content."""

    read: Callable[[Any], Any]
    fill: Callable[[Any, Any], object] | None = None
    #: For immutable bases, which take their content when they are made.
    at_birth: bool = False


def _fill_ordered(made: Any, flat: list[Any]) -> None:
    for key, item in _pairs(flat):
        OrderedDict.__setitem__(made, key, item)


def _fill_default(made: Any, held: tuple[Any, Any]) -> None:
    dict.update(made, held[0])
    vars(defaultdict)["default_factory"].__set__(made, held[1])


def _read_ordered(items: Any) -> list[Any]:
    if dict.__len__(items) != sum(1 for _ in OrderedDict.__iter__(items)):
        raise Unreadable
    return _flat((key, dict.__getitem__(items, key)) for key in OrderedDict.__iter__(items))


_STORAGES: dict[type, _Storage] = {
    list: _Storage(list.copy, list.extend),
    dict: _Storage(lambda items: dict(dict.items(items)), dict.update),
    set: _Storage(lambda items: set(set.__iter__(items)), set.update),
    OrderedDict: _Storage(_read_ordered, _fill_ordered),
    defaultdict: _Storage(lambda items: (dict(dict.items(items)), items.default_factory), _fill_default),
    deque: _Storage(lambda q: (list(deque.__iter__(q)), q.maxlen), lambda made, held: deque.__init__(made, *held)),
    tuple: _Storage(lambda items: tuple(tuple.__iter__(items)), at_birth=True),
    frozenset: _Storage(lambda items: frozenset(frozenset.__iter__(items)), at_birth=True),
    str: _Storage(str.__str__, at_birth=True),
    int: _Storage(int.__int__, at_birth=True),
    float: _Storage(float.__float__, at_birth=True),
    partial: _Storage(lambda call: (call.func, call.args, call.keywords)),
    weakref.ref: _Storage(lambda ref: (weakref.ref.__call__(ref), ref.__callback__)),
    threading.local: _Storage(lambda local: dict(local.__dict__)),
    BaseException: _Storage(lambda error: error.args),
}


def _own_slots(cls: type) -> list[tuple[str, Any]]:
    members = vars(cls).items() if "__slots__" in vars(cls) else ()
    return [(name, slot) for name, slot in members if type(slot) is MemberDescriptorType and slot.__objclass__ is cls]


def _native_base(cls: type) -> type:
    """The first base whose instances hold something that Python classes did not put there."""
    while cls not in _STORAGES and (base := cls.__base__):
        growth = cls.__basicsize__ - base.__basicsize__
        written_in_python = cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        explained = len(_own_slots(cls)) + sum(name in vars(cls) for name in ("__dict__", "__weakref__"))
        if growth > (_POINTER * explained if written_in_python else 0):
            break
        cls = base
    return cls


def _dictionary_getter(cls: type) -> Callable[[Any], dict[str, Any]] | None:
    for base in cls.__mro__:
        if type(found := vars(base).get("__dict__")) in (GetSetDescriptorType, MemberDescriptorType):
            return found.__get__  # type: ignore[union-attr, no-any-return]
    return None


def _plain_instance(cls: Any, dictionary: Callable[[Any], dict[str, Any]]) -> Kind:
    def read(instance: Any) -> Content:
        fields = dictionary(instance)
        return tuple(fields), list(fields.values())

    def views(instance: Any) -> Iterable[Collection[Any]]:
        fields = dictionary(instance)
        return fields, fields.values()

    new = SimpleNamespace.__new__ if issubclass(cls, SimpleNamespace) else object.__new__

    def fill(made: Any, names: tuple[str, ...], parts: list[Any]) -> None:
        dictionary(made).update(zip(names, parts))  # noqa: B905

    return Kind(
        cls.__qualname__,
        read,
        lambda *_: new(cls),
        0,
        fill,
        views,
        attributes=lambda names: names,
        cls=cls,
        clear=lambda made: dictionary(made).clear(),
        plain=dictionary,
    )


def _instance(cls: Any, base: Any, dictionary: Callable[[Any], dict[str, Any]] | None) -> Kind:
    """Parts: the native storage if there is any, then slots, then the instance dictionary."""
    storage = None if base is object else _STORAGES.get(base, _Storage(_read_native))
    slots = {name: slot for owner in reversed(cls.__mro__) for name, slot in _own_slots(owner)}

    def read(instance: Any) -> Content:
        fields = {}
        for name, slot in slots.items():
            try:
                fields[name] = slot.__get__(instance)
            except AttributeError:
                continue
        if dictionary and dictionary(instance) is instance:
            fields["__dict__"] = instance
        elif dictionary:
            fields.update(dictionary(instance))
        return tuple(fields), [*([storage.read(instance)] if storage else []), *fields.values()]

    def fill(made: Any, names: tuple[str, ...], parts: list[Any]) -> None:
        if storage and storage.fill:
            storage.fill(made, parts[0])
        for name, part in zip(names, parts[bool(storage) :], strict=True):
            if name in slots:
                slots[name].__set__(made, part)
            elif name == "__dict__":
                object.__setattr__(made, name, part)
            elif dictionary:
                dictionary(made)[name] = part

    def views(instance: Any) -> Iterable[Collection[Any]]:
        if dictionary:
            yield from (dict.keys(dictionary(instance)), dict.values(dictionary(instance)))
        if issubclass(base, dict):
            yield dict.keys(instance)

    def clear(made: Any) -> None:
        if storage and storage.fill:
            base.clear(made)
        if dictionary and dictionary(made) is not made:
            dictionary(made).clear()

    copyable = not storage or storage.fill or storage.at_birth
    make = (lambda _, parts: base.__new__(cls, *parts)) if copyable else None
    needs = int(bool(storage and storage.at_birth))
    return Kind(
        cls.__qualname__,
        read,
        make,
        needs,
        fill,
        views,
        base is not tuple,
        attributes=lambda n: n,
        cls=cls,
        clear=clear,
    )


def _read_class(cls: type) -> Content:
    members = {name: member for name, member in vars(cls).items() if not name.startswith(("__", "_abc_"))}
    return (cls.__qualname__, *members), list(members.values())


#: A class made at run time, such as one defined inside `__init__`.
_CLASS = Kind("class", _read_class)


def _classify(cls: type) -> Kind:
    if cls in _EXACT:
        return _EXACT[cls]
    if issubclass(cls, type):
        return _CLASS
    base, dictionary = _native_base(cls), _dictionary_getter(cls)
    if cls.__dictoffset__ and not dictionary and base is object:
        return UNREADABLE
    if base in (object, SimpleNamespace) and dictionary and not any(map(_own_slots, cls.__mro__)):
        kind = _plain_instance(cls, dictionary)
    else:
        kind = _instance(cls, base, dictionary)
    # Dropping a copy would run the finaliser of an object that the machine never dropped.
    return replace(kind, make=None) if base is object and hasattr(cls, "__del__") else kind


kind_of: Callable[[type], Kind] = cache(_classify)
