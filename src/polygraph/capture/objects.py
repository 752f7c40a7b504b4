"""Records the methods of objects.

The wrappers go on the class, and what is known of an object is kept apart from it. So its type, attributes, equality,
copies and pickles stay as they were.
"""

from __future__ import annotations

import inspect
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partialmethod, singledispatchmethod
from types import FunctionType
from typing import Any, Union

from polygraph.capture.calls import Call, Subject, watched
from polygraph.capture.reading import Projection, Step, arguments, names
from polygraph.capture.trace import Trace
from polygraph.core.annotations import signature_of
from polygraph.core.errors import describe, suggest

Actions = Union[str, Iterable[str], Mapping[str, Union[Iterable[str], None]]]

_MOST_UNWATCHED = 100_000


class Recording:
    def __init__(self, trace: Trace, project: Projection, actions: Actions | None) -> None:
        self.trace, self.project = trace, project
        #: For each chosen method, the arguments to keep. None is all, in either place.
        self.actions: dict[str, list[str] | None] | None = None
        if isinstance(actions, Mapping):
            self.actions = {name: None if kept is None else names(kept) for name, kept in actions.items()}
        elif actions is not None:
            self.actions = dict.fromkeys(names(actions))
        self._methods: weakref.WeakKeyDictionary[type, frozenset[str]] = weakref.WeakKeyDictionary()

    def methods(self, cls: type) -> frozenset[str]:
        """The actions of a class, which are wrapped when it is first met."""
        if (known := self._methods.get(cls)) is None:
            wanted = _public_methods(cls) if self.actions is None else self.actions
            known = self._methods[cls] = frozenset(name for name in wanted if _is_method(cls, name))
            try:
                for name in known:
                    _wrap(cls, name)
                # A Protocol's stand-in for `__init__` seeks the real one, and would find the wrapper.
                if _is_method(cls, "__init__") and cls.__init__.__module__ != "typing":  # type: ignore[misc]
                    _wrap(cls, "__init__")
            except Exception as error:
                self.trace.warn("class", f"The class `{cls.__name__}` cannot be recorded: {describe(error)}.")
        return known


class _Object(Subject):
    #: Its own, which comes before its class's.
    recording: Recording | None = None
    #: A weak reference that forgets it; or, where there can be none, the object itself if it has its own recording.
    anchor: object = None


_classes: weakref.WeakKeyDictionary[type, Recording] = weakref.WeakKeyDictionary()
_objects: dict[int, _Object] = {}
#: The ids of objects whose end cannot be seen, oldest first.
_unwatched: dict[int, None] = {}
_wrappers: weakref.WeakSet[Any] = weakref.WeakSet()


def attach(target: Any, trace: Trace, project: Projection, actions: Actions | None) -> Recording:
    if inspect.isroutine(target):
        raise TypeError("record() takes an object or a class. For a function, use record_dispatcher or record_reducer.")
    recording = Recording(trace, project, actions)
    cls = target if isinstance(target, type) else type(target)
    found = set(recording.methods(cls))
    if target is cls:
        _classes[cls] = recording
        pending = type.__subclasses__(cls)
        while pending:
            found |= recording.methods(heir := pending.pop())
            pending += type.__subclasses__(heir)
    else:
        known = _known(target)
        known.recording, known.anchor = recording, known.anchor or (target,)
        _unwatched.pop(id(target), None)
    for name in recording.actions or ():
        if name not in found:
            hint = suggest(name, _public_methods(cls))
            trace.warn(f"action {name}", f"`{cls.__name__}` has no method `{name}` that can be recorded. {hint}")
    if recording.actions is None and not found:
        trace.warn("class", f"`{cls.__name__}` has no public method written in Python, so nothing is recorded.")
    return recording


def detach(target: Any) -> None:
    if isinstance(target, type):
        _classes.pop(target, None)
    else:
        _objects.pop(id(target), None)


def _known(instance: object) -> _Object:
    if (known := _objects.get(key := id(instance))) is not None:
        return known
    known, forget = _Object(), _objects.pop
    try:
        known.anchor = weakref.ref(instance, lambda _: forget(key, None))
    except TypeError:
        _unwatched[key] = None
        with suppress(KeyError, RuntimeError):  # another thread is at it too
            if len(_unwatched) > _MOST_UNWATCHED:
                oldest = next(iter(_unwatched))
                del _unwatched[oldest], _objects[oldest]
    return _objects.setdefault(key, known)


def _public_methods(cls: type) -> list[str]:
    """Without what it inherits from a library, such as a model's `copy` or `dict`."""
    package = cls.__module__.partition(".")[0]
    bases = [base for base in cls.__mro__ if base.__module__.partition(".")[0] == package or not _is_installed(base)]
    return [name for base in bases for name in vars(base) if name[:1] != "_" and _is_method(cls, name)]


def _is_installed(cls: type) -> bool:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return file.startswith(os.path.dirname(os.__file__) + os.sep) or f"-packages{os.sep}" in file


def _is_method(cls: type, name: str) -> bool:
    """A generator is none: its work is done later, a piece at a time."""
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    if isinstance(member, (partialmethod, singledispatchmethod)):
        return isinstance(member.func, FunctionType)
    if not isinstance(member, FunctionType):
        return False
    inner = inspect.unwrap(member)
    return not (inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner))


def _wrap(cls: Any, name: str) -> None:
    own = vars(cls).get(name)
    like = getattr(cls, name)
    if like in _wrappers:
        return

    def delegate(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        # An inherited method is sought at each call, since a subclass may put another base in between.
        __tracebackhide__ = True
        if own is None and not isinstance(self, cls):
            return like(self, *args, **kwargs)
        return (getattr(super(cls, self), name) if own is None else own.__get__(self))(*args, **kwargs)

    wrapper = watched(own if isinstance(own, FunctionType) else delegate, like, _starter(name, like))
    _wrappers.add(wrapper)
    type.__setattr__(cls, name, wrapper)


def _starter(name: str, method: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], Call | None]:
    signature = signature_of(method)

    class MethodCall(Call):
        action = name

        def __init__(self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            super().__init__(_known(args[0]), recording.trace)
            self.recording, self.args, self.kwargs = recording, args, kwargs

        def step(self) -> Step | None:
            if name == "__init__":
                self.subject.scenario = None  # it may have the id of an object that is gone
                return None
            data = arguments(signature, self.args, self.kwargs, (self.recording.actions or {}).get(name))
            return None if data is None else (name, data)

        def before(self) -> dict[str, Any]:
            return self.recording.project(self.args[0])

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if not args or (recording := _recording_of(args[0])) is None:
            return None
        is_watched = name in recording.methods(type(args[0])) or name == "__init__"
        return MethodCall(recording, args, kwargs) if is_watched else None

    return start


def _recording_of(instance: object) -> Recording | None:
    if (known := _objects.get(id(instance))) is not None and known.recording is not None:
        return known.recording
    return next(filter(None, map(_classes.get, type(instance).__mro__)), None) if _classes else None
