"""What lowered code calls. Each method does the real operation on the real object, and records its footprint."""

import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from enum import Enum
from functools import cache, partial
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any

from polygraph.core.values import attributes
from polygraph.machines.lowering.footprint import MAPPINGS, Footprint, everything
from polygraph.machines.lowering.layout import VALUE, Layout, Slot
from polygraph.machines.lowering.loops import Loops
from polygraph.machines.lowering.rewrite import lower
from polygraph.machines.model.api import implies, implies_at, require
from polygraph.machines.model.history import count_step, emitted, happened, watch
from polygraph.machines.model.source import is_descriptor
from polygraph.machines.model.timekeeping import timekeeper
from polygraph.machines.state.kinds import kind_of

_MISSING: Any = object()
_FIELD, _METHOD, _OTHER = "field", "method", "other"


def _look_up(cls: Any, name: str) -> Any:
    """How `name` is looked up on an instance: as a field, a method, a property (which is returned), or otherwise."""
    if not kind_of(cls).cls or isinstance(cls.__getattribute__, FunctionType) or name.startswith("__"):
        return _OTHER
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), _MISSING)
    if type(found) is property:
        return found
    if type(found) is FunctionType:
        return _METHOD
    if type(found) is MemberDescriptorType:
        return _FIELD if "__slots__" in vars(found.__objclass__) and not hasattr(cls, "__getattr__") else _OTHER
    inert = type(found) in (staticmethod, classmethod) or not is_descriptor(found)
    return _FIELD if inert and not hasattr(cls, "__getattr__") else _OTHER


_access: Callable[[type, str], Any] = cache(_look_up)


def _finds_by_running_code(cls: type, name: str) -> bool:
    if issubclass(cls, Enum | type):
        return False
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    getter = getattr(type(found), "__get__", None)
    return isinstance(found, property) or isinstance(getter, FunctionType) or hasattr(cls, "__getattr__")


_runs_code: Callable[[type, str], bool] = cache(_finds_by_running_code)


def _is_plain_lookup(container: Any, key: Any) -> bool:
    if type(container) is defaultdict:
        return key in container
    return type(container) in (list, dict, deque, OrderedDict, Counter, str, range) or isinstance(container, tuple)


class _MayHaveEffects(Exception):
    """Stops an expression that is being peeked at."""


class Tracker:
    def __init__(self, layout: Layout) -> None:
        self.footprint = footprint = Footprint(layout)
        self.places = footprint.places
        self.use = footprint.use
        self.loops = Loops(footprint, lambda owner, name: self.call(self.method(owner, name)), self._has_field)
        self.elements, self.guard = self.loops.elements, self.loops.guard
        self.attributes = partial(_Attributes, self)
        self.items = partial(_Items, self)
        self._lowered: dict[Any, Any] = {}
        layout.snapshots.atoms.pin(self)
        timekeeper.observe = footprint.follow
        watch.read, watch.writing = self.attribute, self._change_counter
        pop, get = self._pop_key, self._get
        self._methods: dict[tuple[type, str], Callable[..., Any]] = {
            **{(set, name): self._change_member for name in ("add", "discard", "remove")},
            **{(cls, name): method for cls in MAPPINGS for name, method in (("get", get), ("pop", pop))},
            **{(cls, "setdefault"): self._set_default for cls in MAPPINGS},
            **{(cls, "clear"): self._clear for cls in (list, set, dict)},
            (OrderedDict, "get"): lambda owner, *args: args and footprint.find(owner, args[0], with_value=True),
            (list, "append"): self._append,
            (deque, "append"): self._append,
            (list, "pop"): self._pop_last,
            (list, "count"): self._count_equal,
        }

    def lowered(self, function: Any) -> Callable[..., Any]:
        """A stand-in for `function` that may be passed parts of the state."""
        # A function made at run time was made by lowered code, or by code that was handed only what is wholly read.
        if type(function) is not FunctionType or self.footprint.atoms.number(function) is None:
            return partial(self._call_foreign, function)
        if function not in self._lowered:
            rewritten = lower(function, self)
            self._lowered[function] = rewritten.function if rewritten else partial(self._call_foreign, function)
        return self._lowered[function]  # type: ignore[no-any-return]

    def _has_field(self, owner: Any, name: str) -> bool:
        return id(owner) in self.places and _access(type(owner), name) is _FIELD and name in attributes(owner)

    def _call_foreign(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        for value in (*args, *keywords.values()):
            self.use(value)
        return function(*args, **keywords)

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        places = self.places
        if function is implies and len(args) + len(keywords) == 2:
            return implies_at(sys._getframe(1), *map(self.truth, args), **{k: self.use(v) for k, v in keywords.items()})
        if function is happened or function is emitted or function is count_step:  # they report what they read
            return function(*args, **keywords)
        if type(function) is MethodType and id(function.__self__) in places:
            function, args = function.__func__, (function.__self__, *args)
        elif places.keys().isdisjoint(map(id, (*args, *keywords.values()) if keywords else args)):
            return function(*args, **keywords)
        if not keywords:
            if function is len and len(args) == 1:
                return self.length(args[0])
            if function is getattr and len(args) == 2 and type(args[1]) is str:
                return self.attribute(*args)
            if function is bool or function is require:
                return function(self.truth(args[0]), *map(self.use, args[1:]))
            if function is isinstance and len(args) == 2 and type(args[1]) is type and kind_of(type(args[0])).make:
                return isinstance(*args)
        return self.lowered(function)(*args, **keywords)

    def method(self, owner: Any, name: str) -> Any:
        """`owner.name`, about to be called."""
        if type(owner) is super:
            found = getattr(owner, name)
            return found if type(found) is MethodType else getattr(self.use_super(owner), name)
        if id(owner) not in self.places:
            return getattr(owner, name)
        if narrow := self._methods.get((type(owner), name)):
            return partial(self._dispatch, narrow, owner, name)
        if _access(type(owner), name) is _METHOD and name not in getattr(owner, "__dict__", ()):
            return getattr(owner, name)
        return self.use(self.attribute(owner, name))

    def use_super(self, parent: Any) -> Any:
        self.use(parent.__self__)
        return parent

    def attribute(self, owner: Any, name: str) -> Any:
        if self.footprint.is_peeking and _runs_code(type(owner), name):
            raise _MayHaveEffects
        if (slot := self.places.get(id(owner))) is None:
            return getattr(owner, name)
        access = _access(type(owner), name)
        if access is _FIELD:
            return self.footprint.read(slot.child(name), getattr(owner, name))
        if type(access) is property and access.fget and not hasattr(type(owner), "__getattr__"):
            return self.call(access.fget, owner)
        return getattr(self.use(owner), name)

    def attribute_value(self, owner: Any, name: str) -> Any:
        """`use(attribute(...))`, with no further call for what is no part of the state."""
        is_watched = id(owner) in self.places or self.footprint.is_peeking
        value = self.attribute(owner, name) if is_watched else getattr(owner, name)
        return self.use(value) if id(value) in self.places else value

    def change_attribute(self, owner: Any, name: str) -> Any:
        if (slot := self.places.get(id(owner))) is not None:
            cls: Any = type(owner)
            plain = cls.__setattr__ is object.__setattr__ and cls.__delattr__ is object.__delattr__
            self.footprint.write(slot.child(name)) if plain and _access(cls, name) is _FIELD else self.use(owner)
        return owner

    def _change_counter(self, machine: Any, name: str) -> None:
        if (slot := self.places.get(id(machine))) is not None:
            self.footprint.write(slot.child(name))

    def item(self, container: Any, key: Any) -> Any:
        footprint = self.footprint
        if footprint.is_peeking and not _is_plain_lookup(container, key):
            raise _MayHaveEffects
        if id(container) not in self.places:
            return container[key]
        if slot := footprint.element(container, key):
            return footprint.read(slot, container[key])
        if type(container) in MAPPINGS and (member := footprint.member(container, key, on_the_way=True)):
            if type(container) is defaultdict and key not in container and container.default_factory:
                footprint.rekey(member)
            return footprint.read(member.child(VALUE), container[key])
        return (container if footprint.find(container, key, with_value=True) else self.use(container))[key]

    def change_item(self, container: Any, key: Any, *, deleting: bool) -> Any:
        footprint = self.footprint
        if id(container) not in self.places:
            return container
        if not deleting and type(container) is not tuple and (slot := footprint.element(container, key)):
            footprint.altered.add(id(container))
            footprint.write(slot)
        elif type(container) in MAPPINGS and (member := footprint.member(container, key, on_the_way=True)):
            if (key in container) == deleting:
                footprint.rekey(member)
            footprint.write(member.child(VALUE))
        else:
            self.use(container)
        return container

    def contains(self, value: Any, container: Any) -> bool:
        footprint = self.footprint
        if id(container) in self.places and not footprint.member(container, value):
            sequence = type(container) in (list, tuple, deque)
            if not (
                self._counts_equal(container, value) if sequence else footprint.find(container, value, with_value=False)
            ):
                self.use(container)
        return value in container

    def length(self, container: Any) -> int:
        if type(container) is set or type(container) in MAPPINGS:
            self.footprint.count(container, "all", everything)
        elif not (self.footprint.storage(container) or self.footprint.entries(container)):
            self.use(container)
        return len(container)

    def truth(self, value: Any) -> Any:
        if id(value) not in self.places:
            return value
        if self.footprint.storage(value) or self.footprint.entries(value):
            return bool(self.length(value))
        return self.use(value) if hasattr(type(value), "__bool__") or hasattr(type(value), "__len__") else True

    def _counts_equal(self, container: Any, value: Any) -> bool:
        atom = self.footprint.atoms.number(value)
        if atom is None or not _equal(self.footprint.atoms.values[atom], value):  # NaN is found only by identity
            return False
        return self.footprint.count(container, ("equal", atom), partial(_equal, self.footprint.atoms.values[atom]))

    def _dispatch(self, narrow: Callable[..., Any], owner: Any, name: str, /, *args: Any, **keywords: Any) -> Any:
        """`narrow` records the footprint, or says that it cannot. The real method then does the work."""
        if keywords or not narrow(owner, *args):
            self.use(owner)
        return getattr(owner, name)(*args, **keywords)

    def _change_member(self, owner: Any, *args: Any) -> Slot | None:
        return self.footprint.member(owner, args[0]) if len(args) == 1 else None

    def _get(self, owner: Any, *args: Any) -> Slot | None:
        member = self.footprint.member(owner, args[0], on_the_way=True) if args else None
        if member and args[0] in owner:
            self.footprint.read(member.child(VALUE), owner[args[0]])
        return member

    def _pop_key(self, owner: Any, *args: Any) -> Slot | None:
        if (member := self._get(owner, *args)) and args[0] in owner:
            self.use(owner[args[0]])
            self.footprint.rekey(member)
        return member

    def _set_default(self, owner: Any, *args: Any) -> Slot | None:
        if (member := self._get(owner, *args)) and args[0] not in owner:
            self.footprint.rekey(member)
        return member

    def _clear(self, owner: Any, *args: Any) -> bool:
        self.footprint.altered.add(id(owner))
        self.footprint.write(self.places[id(owner)])
        return not args

    def _append(self, owner: Any, *args: Any) -> bool:
        slot = self.footprint.storage(owner)
        if not slot or (type(owner) is deque and len(owner) == owner.maxlen):  # a full one shifts all its elements
            return False
        self.footprint.altered.add(id(owner))
        self.footprint.write(slot.child(len(owner)))
        return len(args) == 1

    def _pop_last(self, owner: Any, *args: Any) -> bool:
        if args or not (slot := self.footprint.element(owner, -1)):
            return False
        self.use(self.footprint.read(slot, owner[-1]))
        self.footprint.altered.add(id(owner))
        self.footprint.write(slot)
        return True

    def _count_equal(self, owner: Any, *args: Any) -> bool:
        return len(args) == 1 and self._counts_equal(owner, args[0])


def _equal(sought: Any, element: Any) -> bool | None:
    try:
        return bool(element == sought)
    except Exception:
        return None


class _Attributes:
    """The target of `owner.name = ...`, `+=` and `del`. User code never sees it."""

    __slots__ = ("_held",)

    def __init__(self, tracker: Tracker, owner: Any) -> None:
        object.__setattr__(self, "_held", (tracker, owner))

    def __getattribute__(self, name: str) -> Any:
        tracker, owner = object.__getattribute__(self, "_held")
        return tracker.use(tracker.attribute(owner, name))

    def __setattr__(self, name: str, value: Any) -> None:
        tracker, owner = object.__getattribute__(self, "_held")
        setattr(tracker.change_attribute(owner, name), name, value)

    def __delattr__(self, name: str) -> None:
        tracker, owner = object.__getattribute__(self, "_held")
        delattr(tracker.change_attribute(owner, name), name)


class _Items:
    """The target of `container[key] = ...`, `+=` and `del`."""

    def __init__(self, tracker: Tracker, container: Any) -> None:
        self._tracker, self._container = tracker, container

    def __getitem__(self, key: Any) -> Any:
        return self._tracker.use(self._tracker.item(self._container, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._tracker.change_item(self._container, key, deleting=False)[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._tracker.change_item(self._container, key, deleting=True)[key]
