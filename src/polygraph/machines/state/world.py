"""A live machine in a known state, which can tell what a step changed and can often undo it."""

from typing import Any

from polygraph.machines.state.probe import Probe
from polygraph.machines.state.snapshot import Key, Snapshots

#: The fields of plain data whose content some code may change, with ITSELF if it may assign to any. None for anything.
Reach = frozenset[str] | None
ITSELF = ""


class World:
    """A machine of which nothing is known but what a full look shows."""

    #: Whether all that it holds is built-in containers and atoms, so that reading it runs no code of theirs.
    is_plain_data = False

    def __init__(self, snapshots: Snapshots, machine: Any) -> None:
        self.snapshots = snapshots
        self.machine = machine

    def untouched(self) -> bool:
        """True only if nothing has been written."""
        return False

    def spared_by(self, reach: Reach) -> bool:
        """`untouched`, when all that has run on it had this reach."""
        return self.untouched()

    def identity(self, first: Key, reach: Reach = None) -> Key:
        """The state that it is in now, given the one that it began in, and the reach of all that has run on it."""
        return first if self.untouched() else self.snapshots.identity(self.machine)

    def restore(self, *, ran_since: bool) -> bool:
        """Go back to the first state, if that can be done. `ran_since`: code has run on it since `identity`."""
        return self.untouched()


def watched(snapshots: Snapshots, machine: Any) -> World:
    """For a machine that is no copy."""
    world, objects = World(snapshots, machine), list[Any]()
    kinds = [snapshots.nodes.listed[number][0] for number in snapshots.image(machine, objects)]
    # A probe keeps objects alive, which weak references and finalisers would notice.
    if all(kind.make for kind in kinds):
        views = [(at, view) for at, kind in enumerate(kinds) if kind.views for view in kind.views(objects[at])]
        world.untouched = Probe(objects, views).untouched  # type: ignore[method-assign]
    return world
