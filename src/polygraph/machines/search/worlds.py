"""Live machines to run code on: copies where a copy is faithful, and otherwise replays."""

import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from polygraph.machines.model.spec import Spec
from polygraph.machines.model.step import ACCEPTED, construct, perform
from polygraph.machines.state.kinds import NotCopyable
from polygraph.machines.state.snapshot import Key, Snapshots

#: A machine, and a test of whether it is still untouched.
World = tuple[Any, Callable[[], bool]]
Source = Callable[[], World]


class Diverged(Exception):
    """A path that was taken once could not be taken again."""


def _unknown() -> bool:
    return False


class Worlds:
    def __init__(self, spec: Spec, snapshots: Snapshots) -> None:
        self.spec = spec
        self.snapshots = snapshots

    def replay(self, path: Sequence[int]) -> Any:
        """The ground truth: a fresh instance, then the moves."""
        machine, moves = construct(self.spec), self.spec.moves
        for number in path:
            if perform(machine, moves[number])[0] is not ACCEPTED:
                raise Diverged
        return machine

    def by_replay(self, path: Sequence[int]) -> Source:
        return lambda: (self.replay(path), _unknown)

    def by_copy(self, image: Key) -> Source | None:
        """None unless a copy can be made and proves identical."""
        thaw = self.snapshots.thaw
        with suppress(NotCopyable):
            objects, probe = thaw(image)
            if self.snapshots.image(objects[0]) == image:
                spare = [(objects[0], probe.untouched)]

                def source() -> World:
                    if spare:
                        return spare.pop()
                    objects, probe = thaw(image)
                    return objects[0], probe.untouched

                return source
        return None


def calm_the_collector() -> None:
    """A search allocates millions of tuples that are never garbage."""
    gc.set_threshold(20_000, 20, 1000)
