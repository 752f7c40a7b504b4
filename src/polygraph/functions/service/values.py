"""Builds an input's values, objects included, and finishes what a call leaves lazy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from polygraph.core.values import decode_tree
from polygraph.functions.service.arguments import spread
from polygraph.functions.service.results import MOST_ITEMS, PLAIN

SIMPLE = PLAIN | {float}


def listed(signature: dict[str, Any]) -> list[tuple[str, str]]:
    return [(each["name"], each["kind"]) for each in signature["parameters"]]


class Values:
    def __init__(self, find: Callable[[str], tuple[Any, dict[str, Any]]]) -> None:
        """`find` gives a class, and its maker, by name."""
        self._find = find
        self._loop: Any = None
        #: Whether anything that was finished was an iterator. The caller resets it.
        self.is_lazy = False

    def make(self, encoded: dict[str, Any]) -> Any:
        if encoded["$"] == "function":
            if "returns" in encoded:
                return lambda *_, **__: decode_tree(encoded["returns"], self.make)
            return lambda first=None, *_, **__: first
        build, maker = self._find(encoded["class"])
        if encoded["$"] == "enum":
            return build[encoded["name"]]
        positional, keywords = spread(listed(maker["constructor"]), self.build(encoded["args"]))
        made = build(*positional, **keywords)
        for name, given in encoded.get("then", ()):
            positional, keywords = spread(listed(maker["methods"][name]), self.build(given))
            self.finish(getattr(made, name)(*positional, **keywords))
        return made

    def build(self, given: dict[str, Any]) -> dict[str, Any]:
        built = given.copy()
        for name, value in given.items():
            if type(value) not in SIMPLE:
                built[name] = decode_tree(value, self.make)
        return built

    def finish(self, result: Any) -> Any:
        """Errors hide in what is lazy."""
        if isinstance(result := self.awaited(result), Iterator) and not hasattr(result, "read"):
            self.is_lazy = True
            return list(islice(result, MOST_ITEMS))
        return result

    def awaited(self, result: Any) -> Any:
        if inspect.isasyncgen(result):
            return iter(self._await(_drained(result)))
        return self._await(result) if inspect.isawaitable(result) else result

    def _await(self, awaitable: Any) -> Any:
        import asyncio

        loop, self._loop = self._loop or asyncio.new_event_loop(), None
        asyncio.set_event_loop(loop)
        try:
            return loop.run_until_complete(awaitable)
        finally:
            if loop.is_running() or asyncio.all_tasks(loop):  # what is left behind must not run in a later call
                with suppress(RuntimeError):
                    loop.close()
            else:
                self._loop = loop


async def _drained(items: Any) -> list[Any]:
    found = []
    async for item in items:
        found.append(item)
        if len(found) >= MOST_ITEMS:
            break
    return found
