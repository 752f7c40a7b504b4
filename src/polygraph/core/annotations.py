"""Reads a user's annotations alike on every Python.

Since 3.14 an annotation is evaluated when it is first read, and since 3.12 so is the value of a `type` statement.
One that only a type checker can evaluate raises then. Here it is given as text, as under `from __future__`.
"""

from __future__ import annotations

import inspect
import sys
import typing
from contextlib import suppress
from functools import cache
from typing import Any

#: An alias that applies itself to ever larger arguments has no end. Past this many characters it stands for `Any`.
_LONGEST_ALIAS = 400

if sys.version_info >= (3, 14):
    from annotationlib import Format, call_evaluate_function, get_annotations

    def _whole(partly: Any, text: Any) -> Any:
        return text if "ForwardRef(" in repr(partly) else partly

    def annotations_of(owner: Any) -> dict[str, Any]:
        """Those of a function, or a class's own."""
        with suppress(Exception):
            return dict(getattr(owner, "__annotations__", {}))
        partly, texts = (get_annotations(owner, format=form) for form in (Format.FORWARDREF, Format.STRING))
        return {name: _whole(partly.get(name, text), text) for name, text in texts.items()}

    def signature_of(callee: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
        with suppress(Exception):
            return inspect.signature(callee, follow_wrapped=follow_wrapped)
        partly, texts = (
            inspect.signature(callee, follow_wrapped=follow_wrapped, annotation_format=form)
            for form in (Format.FORWARDREF, Format.STRING)
        )
        pairs = zip(partly.parameters.values(), texts.parameters.values())
        return texts.replace(parameters=[a.replace(annotation=_whole(a.annotation, b.annotation)) for a, b in pairs])

    def _text_of(alias: Any) -> str:
        return str(call_evaluate_function(alias.evaluate_value, Format.STRING))

else:

    def annotations_of(owner: Any) -> dict[str, Any]:
        if isinstance(owner, type):
            own = vars(owner).get("__annotations__")
            return dict(own) if isinstance(own, dict) else {}
        return dict(getattr(owner, "__annotations__", {}))

    def signature_of(callee: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
        return inspect.signature(callee, follow_wrapped=follow_wrapped)

    def _text_of(alias: Any) -> str:
        return f"the value of {alias.__name__}"


def alias_in(hint: Any) -> Any:
    """The `type` statement's alias that a hint is or applies, or None."""
    alias = typing.get_origin(hint) or hint
    return alias if type(alias).__name__ == "TypeAliasType" else None


def expanded(hint: Any) -> Any:
    """What an alias stands for, with its arguments put in. It is the same object each time, so recursion shows."""
    try:
        return _expanded(hint)
    except TypeError:  # an argument has no hash
        return _expanded(alias_in(hint))


@cache
def _expanded(hint: Any) -> Any:
    alias = alias_in(hint)
    try:
        value = alias.__value__
    except Exception:
        return _text_of(alias)
    given = dict(zip(alias.__type_params__, typing.get_args(hint)))
    if len(repr(given)) > _LONGEST_ALIAS:
        return Any
    if isinstance(value, typing.TypeVar):
        return given.get(value, value)
    if given and typing.get_origin(value) and all(isinstance(each, typing.TypeVar) for each in alias.__type_params__):
        with suppress(TypeError, AttributeError):
            return value[tuple(given.get(each, each) for each in value.__parameters__)]
    return value
