"""The `ignore` class option: which attributes and keys of a live machine its paths name."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from polygraph.core.values import attributes

Hidden = dict[int, set[Any]]


def _children(owner: Any) -> dict[Any, Any]:
    children: dict[Any, Any] = {}
    if isinstance(owner, dict):
        children.update(dict.items(owner))
    elif type(owner) in (list, tuple, deque, set, frozenset):
        children.update(enumerate(owner))
    return children | attributes(owner)


class Ignored:
    """A step of a path is an attribute, a key or an index. `*` stands for all of them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = {path: path.replace("[", ".").replace("]", "").replace("'", "").split(".") for path in paths}
        self.unmatched = set(self.paths)

    def within(self, machine: object) -> Hidden:
        hidden: Hidden = {}
        for path, steps in self.paths.items():
            owners = [machine]
            for step in steps[:-1]:
                owners = [child for o in owners for name, child in _children(o).items() if step in ("*", str(name))]
            for owner in owners:
                if names := {name for name in _children(owner) if steps[-1] in ("*", str(name))}:
                    hidden.setdefault(id(owner), set()).update(names)
                    self.unmatched.discard(path)
        return hidden
