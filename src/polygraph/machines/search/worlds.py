"""Live machines to run code on: copies where a copy is faithful, and otherwise replays."""

import gc
from collections.abc import Callable, Sequence
from typing import Any

from polygraph.machines.model.spec import Spec, split_path
from polygraph.machines.model.step import ACCEPTED, construct, perform
from polygraph.machines.state.copies import Copier
from polygraph.machines.state.kinds import NotCopyable
from polygraph.machines.state.snapshot import Key, Snapshots
from polygraph.machines.state.world import World, watched

#: Gives a fresh machine in one state, each time that it is called.
Source = Callable[[], World]


class Diverged(Exception):
    """A path that was taken once could not be taken again."""


class Worlds:
    def __init__(self, spec: Spec, snapshots: Snapshots) -> None:
        self.spec = spec
        self.snapshots = snapshots
        self.copier = Copier(snapshots)

    def replay(self, path: Sequence[int]) -> Any:
        """The ground truth: a fresh instance, then the moves."""
        start, path = split_path(path)
        machine, moves = construct(self.spec, start), self.spec.moves
        for number in path:
            if perform(machine, moves[number])[0] is not ACCEPTED:
                raise Diverged
        return machine

    def by_replay(self, path: Sequence[int]) -> Source:
        watchable = True

        def source() -> World:
            nonlocal watchable
            machine = self.replay(path)
            world = watched(self.snapshots, machine) if watchable else World(self.snapshots, machine)
            watchable = world.untouched()
            return world

        return source

    def by_copy(self, image: Key) -> Source | None:
        """None unless a copy can be made and proves identical."""
        try:
            spare = [self.copier.proven(image)]
        except NotCopyable:
            return None
        return lambda: spare.pop() if spare else self.copier.copy(image)


def calm_the_collector() -> None:
    """A search allocates millions of tuples that are never garbage."""
    gc.set_threshold(20_000, 500, 1000)
