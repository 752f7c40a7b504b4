"""Builds live machines from keys."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from polygraph.machines.state.flat import Container, FlatCopy, Remembered, Root, Shape
from polygraph.machines.state.kinds import DICT, LIST, SET, NotCopyable
from polygraph.machines.state.probe import Probe
from polygraph.machines.state.snapshot import Key, Memo, Node, Snapshots
from polygraph.machines.state.world import Reach, World

#: A plan holds a whole container, and where there are this many, most are used once.
_MOST_PLANS = 20_000
_UNBUILT: Any = object()
_CONTAINERS: dict[Any, Callable[[list[Any]], Any]] = {
    LIST: list,
    SET: set,
    DICT: lambda parts: dict(zip(parts[::2], parts[1::2], strict=True)),
}
#: A node; the container itself if it holds only atoms; and its references to other objects.
_Plan = tuple[Node, Any, list[int]]


class Copier:
    def __init__(self, snapshots: Snapshots) -> None:
        self.snapshots = snapshots
        self.values = snapshots.atoms.values
        self.plans = Memo(self._plan, _MOST_PLANS)
        #: Nodes of kinds so simple that a copy needs no checking.
        self._simple: set[int] = set()
        self.built_in: set[int] = set()
        self._roots, self._containers = Memo(self._root, _MOST_PLANS), Memo(self._container, _MOST_PLANS)
        self._shapes: dict[object, Shape] = {}
        self._remembered: dict[object, Remembered] = {kind: {} for kind in _CONTAINERS}
        #: Sets of mutable objects. A change to one member can move all of them within a key.
        self.sorted_by_content: set[int] = set()

    def _plan(self, number: int) -> _Plan:
        node = kind, _, references = self.snapshots.nodes.listed[number]
        if kind.make is None:
            raise NotCopyable
        links = [r for r in references if r < 0] if number in self.snapshots.nodes.linking else []
        if links and not kind.ordered:
            self.sorted_by_content.add(number)
        if kind in _CONTAINERS:
            self.built_in.add(number)
        template = None
        if kind in _CONTAINERS and not links:
            template = _CONTAINERS[kind]([*map(self.values.__getitem__, references)])
            if len(template) * (2 if kind is DICT else 1) != len(references):  # keys that differ only by being NaN
                raise NotCopyable
        if template is not None or kind is LIST or kind.plain:
            self._simple.add(number)
        return node, template, links

    def _root(self, number: int) -> Root | None:
        node = kind, names, references = self.plans[number][0]
        if not (kind.plain and self.snapshots.exact):
            return None
        pairs = list(zip(names, references, strict=True))
        fields = {name: self.values[reference] if reference >= 0 else None for name, reference in pairs}
        links = tuple((name, ~reference) for name, reference in pairs if reference < 0)
        return node, fields, self._shapes.setdefault(links, Shape(links))

    def _container(self, number: int) -> Container | None:
        (kind, _, _), template, _ = self.plans[number]
        if template is None:
            return None
        return kind, template, tuple(kind.read(template.copy())[1]), self._remembered[kind]

    def build(self, image: Key) -> list[Any]:
        """The objects of a fresh copy, the machine first. Raises NotCopyable."""
        plans: list[_Plan] = list(map(self.plans.__getitem__, image))
        objects = [_UNBUILT if template is None else template.copy() for _, template, _ in plans]
        try:
            # Backwards, so that a stand-in for an instance's storage is full before the instance takes its content.
            for at in range(len(plans) - 1, -1, -1):
                (kind, label, references), template, _ = plans[at]
                if template is None:
                    made = self._make(plans, objects, at) if objects[at] is _UNBUILT else objects[at]
                    if kind.fill:
                        kind.fill(made, label, self._gather(plans, objects, references))
        except (TypeError, AttributeError, KeyError, RecursionError) as error:
            raise NotCopyable from error
        return objects

    def _make(self, plans: list[_Plan], objects: list[Any], at: int) -> Any:
        kind, label, references = plans[at][0]
        parts = self._gather(plans, objects, references[: kind.needs]) if kind.needs != 0 else []
        objects[at] = kind.make(label, parts)  # type: ignore[misc]
        return objects[at]

    def _gather(self, plans: list[_Plan], objects: list[Any], references: Sequence[int]) -> list[Any]:
        values = self.values
        return [
            values[r] if r >= 0 else self._make(plans, objects, ~r) if objects[~r] is _UNBUILT else objects[~r]
            for r in references
        ]

    def copy(self, image: Key) -> "Copy | FlatCopy":
        """Raises NotCopyable."""
        if (root := self._roots[image[0]]) and all(containers := [*map(self._containers.__getitem__, image[1:])]):
            return FlatCopy(self.snapshots, root, containers)
        return Copy(self, image)

    def proven(self, image: Key) -> World:
        """A copy that is known to be identical. Raises NotCopyable."""
        copy = self.copy(image)
        if not self._simple.issuperset(image) and self.snapshots.image(copy.machine) != image:
            raise NotCopyable
        return copy


class Copy(World):
    def __init__(self, copier: Copier, image: Key) -> None:
        self.objects = objects = copier.build(image)
        super().__init__(copier.snapshots, objects[0])
        self._copier = copier
        self._plans: list[_Plan] = list(map(copier.plans.__getitem__, image))
        views: list[tuple[int, Iterable[Any]]] = []
        for at, ((kind, _, _), _, _) in enumerate(self._plans):
            if kind.views:
                views += [(at, view) for view in kind.views(objects[at])]
        self.is_plain_data = copier.built_in.issuperset(image[1:]) and bool(self._plans[0][0][0].plain)
        self._probe = Probe(objects, views)
        self.untouched = self._probe.untouched  # type: ignore[method-assign]
        #: What `identity` last found changed, if it has been asked since the last restoration.
        self._changed: set[int] | None = None

    def identity(self, first: Key, reach: Reach = None) -> Key:
        """Reads only the objects that changed, as long as they still link to the same others in the same order."""
        snapshots = self.snapshots
        self._changed = changed = self._probe.changed()
        if not changed:
            return first
        if not snapshots.exact or not self._copier.sorted_by_content.isdisjoint(first):
            return snapshots.identity(self.machine)
        key, objects, atoms = list(first), self.objects, snapshots.atoms
        for at in changed:
            (kind, _, _), _, links = self._plans[at]
            if kind not in _CONTAINERS and not (kind.plain and type(objects[at]) is kind.cls):
                return snapshots.identity(self.machine)
            label, parts = kind.read(objects[at])
            references: list[Any] = list(map(atoms.known.get, map(id, parts)))
            if None in references or links:
                remaining = links[::-1]
                for place, part in enumerate(parts):
                    if references[place] is None:
                        linked = remaining and part is objects[~remaining[-1]]
                        references[place] = remaining.pop() if linked else atoms.number(part)
                if remaining or None in references:
                    return snapshots.identity(self.machine)
            if kind is SET:
                references.sort()
            key[at] = snapshots.nodes[kind, label, tuple(references)]
        return tuple(key)

    def restore(self, *, ran_since: bool) -> bool:
        objects, values = self.objects, self._copier.values
        changed = self._probe.changed() if ran_since or self._changed is None else self._changed
        self._changed = None
        for at in changed:
            (kind, label, references), template, _ = self._plans[at]
            target = objects[at]
            # Clearing a set does not reset the place where its `pop` looks first.
            if not kind.clear or (kind is SET and not (template is not None and template <= target)):
                return False
            if kind.cls and type(target) is not kind.cls:
                return False
            kind.clear(target)
            if template is None:
                kind.fill(target, label, [values[r] if r >= 0 else objects[~r] for r in references])  # type: ignore[misc]
            else:
                (target.extend if kind is LIST else target.update)(template)
        return not changed or self.is_plain_data or self.untouched()
