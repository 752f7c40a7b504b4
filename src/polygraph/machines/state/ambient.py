"""What exists apart from any one machine: sentinels, module-level objects, classes.

A state refers to such an object by identity and never copies it, which is what keeps `x is MISSING` true. Since its
content is then no part of the state, it is watched for changes.
"""

import gc
import sys
from itertools import filterfalse
from types import CodeType
from typing import Any

from polygraph.machines.model.source import is_users
from polygraph.machines.state.probe import Probe, is_data, probe_within

#: How many references may be compared in all, between steps.
_GLANCE_BUDGET = 2_000_000
_SCALARS = {str, int, float, bool, bytes, type(None), type, CodeType}


class Ambient:
    """Create it while no machine is alive."""

    def __init__(self) -> None:
        gc.collect()
        level = gc.get_objects()
        self._alive: list[Any] = list(level)
        # The collector does not list objects that cannot be in a cycle, such as `object()` or a dict of numbers.
        while level:
            level = [o for o in filterfalse(gc.is_tracked, gc.get_referents(*level)) if type(o) not in _SCALARS]
            self._alive += level
        self.ids = set(map(id, self._alive))
        self._modules = set(sys.modules)
        gc.freeze()
        self.globals = Globals()
        self.watched: list[tuple[object, Probe]] = []

    def notice_imports(self) -> None:
        """Take in modules that an action imported."""
        if len(sys.modules) == len(self._modules):
            return
        pending: list[Any] = [module for name, module in sys.modules.items() if name not in self._modules]
        self._modules = set(sys.modules)
        while pending:
            if id(item := pending.pop()) not in self.ids:
                self.ids.add(id(item))
                self._alive.append(item)
                pending += gc.get_referents(item)

    def watch(self, shared: object) -> None:
        self.watched.append((shared, probe_within(shared)))

    def take_changed(self) -> list[object]:
        """The watched objects that have changed. Each is given once."""
        changed = [shared for shared, probe in self.watched if not probe.untouched()]
        if changed:
            self.watched[:] = [pair for pair in self.watched if all(pair[0] is not shared for shared in changed)]
        return changed


class Globals:
    """The variables of the project's own modules, and the attributes of their classes."""

    def __init__(self) -> None:
        self._unchanged: list[tuple[Any, str, object, Probe]] = []
        self._changed: list[tuple[Any, str]] = []
        for module in [module for name, module in sys.modules.items() if name != "__main__"]:
            if is_users(getattr(module, "__dict__", {}).get("__file__")):
                classes = [c for c in vars(module).values() if isinstance(c, type) and c.__module__ == module.__name__]
                for owner in (module, *classes):
                    named = [pair for pair in vars(owner).items() if not _is_bookkeeping(pair[0]) and is_data(pair[1])]
                    self._unchanged += [(owner, name, value, probe_within(value)) for name, value in named]
        self._glances = _GLANCE_BUDGET // (1 + sum(probe.size + 20 for *_, probe in self._unchanged))

    def changed(self) -> list[tuple[Any, str]]:
        """Each module or class, and the name in it, that has ever been seen rebound or written to."""
        for entry in self._unchanged:
            owner, name, value, probe = entry
            if vars(owner).get(name) is not value or not probe.untouched():
                self._changed.append((owner, name))
                self._unchanged = [other for other in self._unchanged if other is not entry]
        return self._changed

    def glance(self) -> None:
        """Look between two steps, since a later one may undo a change. Does nothing once that has grown costly."""
        if self._glances:
            self._glances -= 1
            self.changed()


def _is_bookkeeping(name: str) -> bool:
    """Enums and abstract classes keep caches in their own attributes."""
    return name == "_abc_impl" or (name.startswith("_") and name.endswith("_"))
