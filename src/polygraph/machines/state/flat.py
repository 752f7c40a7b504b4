"""Copies of a plain instance that holds only atoms and containers of atoms. Most models are, and need no probe."""

from operator import is_
from typing import Any

from polygraph.machines.state.kinds import DICT, SET, Kind
from polygraph.machines.state.snapshot import Key, Node, Snapshots
from polygraph.machines.state.world import ITSELF, Reach, World

#: For one kind of container: the numbers of nodes, by the ids of their parts.
Remembered = dict[tuple[int, ...], int]
_MOST_PARTS, _MOST_REMEMBERED = 16, 20_000
#: The kind of a container of atoms; one to copy; and its parts, in the order that a copy gives them.
Container = tuple[Kind, Any, tuple[Any, ...], Remembered]


class Shape(dict[Reach, tuple[int, ...]]):
    """Which fields hold which objects of a key. It maps a reach to the places of the objects within it."""

    def __init__(self, links: tuple[tuple[str, int], ...]) -> None:
        self.links = links

    def __missing__(self, reach: Reach) -> tuple[int, ...]:
        holds_itself = any(not at for _, at in self.links)
        named = ((ITSELF, 0), *self.links)
        places = {at for name, at in named if reach is None or holds_itself or name in reach}
        self[reach] = tuple(sorted(places))
        return self[reach]


#: The machine's node; its fields, with None for each container; and its shape.
Root = tuple[Node, dict[str, Any], Shape]


class FlatCopy(World):
    is_plain_data = True

    def __init__(self, snapshots: Snapshots, root: Root, containers: list[Container]) -> None:
        self.snapshots, self._containers = snapshots, containers
        self._node: Any
        self._node, self._fields, self._shape = root
        self._changed: list[int] | None = None
        self._begin()

    def _begin(self) -> None:
        kind = self._node[0]
        self.machine = machine = kind.make(None, [])
        self.objects = objects = [machine]
        for container in self._containers:
            objects.append(container[1].copy())
        self._first = first = self._fields.copy()
        for name, at in self._shape.links:
            first[name] = objects[at]
        self._held = kind.plain(machine)
        self._held.update(first)

    def _keeps_its_fields(self) -> bool:
        kind, names, _ = self._node
        machine, held = self.machine, self._held
        is_same = type(machine) is kind.cls and kind.plain(machine) is held and tuple(held) == names
        return is_same and all(map(is_, held.values(), self._first.values()))

    def _look(self, reach: Reach = None) -> list[int]:
        """The places of the objects that were written to."""
        changed = []
        for at in self._shape[reach]:
            if at:
                kind, _, content, _ = self._containers[at - 1]
                now = kind.read(self.objects[at])[1] if kind is DICT else self.objects[at]
                if len(now) != len(content) or not all(map(is_, now, content)):
                    changed.append(at)
            elif not self._keeps_its_fields():
                changed.append(0)
        return changed

    def untouched(self) -> bool:
        return not self._look()

    def spared_by(self, reach: Reach) -> bool:
        return not (self._shape[reach] and self._look(reach))

    def identity(self, first: Key, reach: Reach = None) -> Key:
        self._changed = changed = self._look(reach)
        if not changed:
            return first
        key = [*first]
        for at in changed:
            if at:
                kind, _, _, remembered = self._containers[at - 1]
                parts = kind.read(self.objects[at])[1] if kind is DICT else self.objects[at]
                number = remembered.get(ids := (*map(id, parts),)) or self._number(kind, parts, ids, remembered)
            elif None in (references := self._field_references()):
                number = None
            else:
                number = self.snapshots.nodes[self._node[0], self._node[1], tuple(references)]
            if number is None:
                return self.snapshots.identity(self.machine)
            key[at] = number
        return tuple(key)

    def _number(self, kind: Kind, parts: Any, ids: tuple[int, ...], remembered: Remembered) -> int | None:
        """Of a container's node. None unless it holds only atoms."""
        atoms = self.snapshots.atoms
        references: list[Any] = [*map(atoms.known.get, ids)]
        are_kept_alive = None not in references
        if not (are_kept_alive or atoms.complete(references, parts)):
            return None
        if kind is SET:
            references.sort()
        number = self.snapshots.nodes[kind, None, tuple(references)]
        if are_kept_alive and len(ids) <= _MOST_PARTS and len(remembered) < _MOST_REMEMBERED:
            remembered[ids] = number
        return number

    def _field_references(self) -> list[Any]:
        """Has a None unless the fields are the same, and those that held other objects still hold them."""
        kind, names, references = self._node
        if type(self.machine) is not kind.cls or tuple(held := kind.plain(self.machine)) != names:
            return [None]
        number = self.snapshots.atoms.number
        return [
            reference if value is old else number(value) if reference >= 0 else None
            for value, old, reference in zip(held.values(), self._first.values(), references)  # noqa: B905
        ]

    def restore(self, *, ran_since: bool) -> bool:
        """What changed is replaced, since emptying a set does not reset where its `pop` looks first."""
        changed = self._look() if ran_since or self._changed is None else self._changed
        self._changed = None
        if changed and not changed[0]:
            self._begin()
        elif changed:
            objects, held, first = self.objects, self._held, self._first
            for at in changed:
                objects[at] = self._containers[at - 1][1].copy()
            for name, at in self._shape.links:
                held[name] = first[name] = objects[at]
        return True
