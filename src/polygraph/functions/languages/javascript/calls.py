"""Values and calls as source code."""

from collections.abc import Sequence
from typing import Any

from polygraph.functions.languages.contract import Arguments, Function, Signature
from polygraph.functions.languages.javascript import literals
from polygraph.functions.languages.javascript.definitions import DEFAULT, EXPORTS


def root_name(root: str) -> str:
    """A variable for a root that has none."""
    return "subject" if root in (DEFAULT, EXPORTS) else root


def reference(path: Sequence[str]) -> str:
    return root_name(path[0]) + "".join(map(literals.access, path[1:]))


class Writer:
    def __init__(self, function: Function) -> None:
        self._function = function
        #: The keys of the makers whose classes the code has named.
        self.classes: list[str] = []

    def value(self, encoded: Any) -> str:
        return literals.show(encoded, self._made)

    def arguments(self, signature: Signature, given: Arguments | list[Any]) -> str:
        if isinstance(given, list):
            return ", ".join(map(self.value, given))
        words, skipped = [], 0
        for each in signature.parameters:
            values = [] if each.name not in given else given[each.name] if each.kind == "rest" else [given[each.name]]
            words += ["undefined"] * skipped + list(map(self.value, values)) if values else []
            skipped = 0 if values else skipped + 1
        return ", ".join(words)

    def steps(self, recipe: dict[str, Any]) -> tuple[str, list[str]]:
        """The construction, and each call that follows as `.method(...)`."""
        maker, place = self._function.makers[recipe["class"]], self._function.extra["classes"][recipe["class"]]
        self.classes += [] if "builtin" in place else [recipe["class"]]
        name = place.get("builtin") or reference(place["path"])
        given = self.arguments(maker.constructor, recipe.get("args", {}))
        calls = [
            f"{literals.access(m)}({self.arguments(maker.methods[m], args)})" for m, args in recipe.get("then", ())
        ]
        return f"Promise.resolve({given})" if place.get("builtin") == "Promise" else f"new {name}({given})", calls

    def _made(self, recipe: dict[str, Any]) -> str:
        made, calls = self.steps(recipe)
        return f"((it) => ({''.join(f'it{call}, ' for call in calls)}it))({made})" if calls else made


def show_call(function: Function, arguments: Arguments) -> str:
    writer = Writer(function)
    given = writer.arguments(function.signature, arguments)
    if function.owner is None or "self" not in arguments:
        return f"{function.target.name}({given})"
    made, calls = writer.steps(arguments["self"])
    last = f"{literals.access(function.target.name.rpartition('.')[2])}({given})"
    return f"self = {made}; {'; '.join(f'self{call}' for call in (*calls, last))}" if calls else made + last
