"""From an input's values by name to the arguments of a Python call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def spread(parameters: Iterable[tuple[str, str]], given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Positional and keyword arguments, for parameters listed by name and kind."""
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    in_order = True
    for name, kind in parameters:
        if name not in given:
            in_order = False
        elif kind == "keywords":
            keywords.update(given[name])
        elif kind == "keyword" or (kind == "either" and not in_order):
            keywords[name] = given[name]
        elif in_order:
            positional += given[name] if kind == "rest" else [given[name]]
    return positional, keywords
