"""Special methods as callers use them. One may then go, or answer `NotImplemented`, if the operator does the same."""

from __future__ import annotations

_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "add": "+", "sub": "-", "mul": "*"}
_SIGNS |= {"truediv": "/", "floordiv": "//", "mod": "%", "and": "&", "or": "|", "xor": "^"}
_FUNCTIONS = ("bool", "len", "str", "repr", "iter", "reversed", "int", "float", "abs", "bytes")
_FORMS = {f"__{name}__": f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()}
_FORMS |= {f"__{name}__": f"{name}({{0}})" for name in _FUNCTIONS}
_FORMS |= {"__contains__": "{1} in {0}", "__getitem__": "{0}[{1}]", "__neg__": "-{0}"}
#: Nothing stands in for these, so losing one is a removal.
IRREPLACEABLE = ("__setitem__", "__delitem__", "__call__", "__enter__", "__exit__", "__next__")


def form_of(name: str, count: int | None = None) -> str:
    """How a method is written with `count` operands, its object included; or nothing."""
    form = _FORMS.get(name.rpartition(".")[2], "") if "." in name else ""
    return form if count in (None, form.count("{")) else ""
