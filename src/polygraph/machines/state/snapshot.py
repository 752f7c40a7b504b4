"""A machine's state as a key: equal exactly when no code could tell two states apart, and enough to rebuild one.

A key lists the state's mutable objects in the order that a breadth-first walk meets them, each as the number of a
node. A node is (kind, label, references). A reference is an atom's number, or `~n` for the key's nth object.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from polygraph.machines.state.ambient import Ambient
from polygraph.machines.state.atoms import Atoms, may_be_atom, stable_hash
from polygraph.machines.state.ignore import Hidden, Ignored
from polygraph.machines.state.kinds import (
    ADDRESS,
    DICT,
    LIST,
    NUMBER,
    TUPLE,
    UNREADABLE,
    Kind,
    Unreadable,
    kind_of,
)

Key = tuple[int, ...]
Node = tuple[Kind, Any, tuple[int, ...]]
_SKETCH_DEPTH = 4


class Nodes(dict[Node, int]):
    """Numbers nodes as they are looked up."""

    def __init__(self) -> None:
        self.listed: list[Node] = []
        #: The nodes that refer to other objects.
        self.linking: set[int] = set()

    def __missing__(self, node: Node) -> int:
        number = self[node] = len(self.listed)
        self.listed.append(node)
        if node[2] and min(node[2]) < 0:
            self.linking.add(number)
        return number


class Memo(dict[int, Any]):
    def __init__(self, compute: Callable[[int], Any], most: float = math.inf) -> None:
        """Past `most` entries, it begins afresh."""
        self._compute, self._most = compute, most

    def __missing__(self, number: int) -> Any:
        if len(self) >= self._most:
            self.clear()
        value = self[number] = self._compute(number)
        return value


class Snapshots:
    def __init__(self, ambient: Ambient, ignore: Iterable[str] = (), dict_order: bool = True) -> None:
        self.atoms = Atoms(ambient)
        self.nodes = Nodes()
        self.ignored = Ignored(ignore)
        self.dict_order = dict_order
        #: Whether an identity holds everything that a copy needs.
        self.exact = dict_order and not self.ignored.paths
        self.unreadable_nodes: set[int] = set()
        self._prints = Memo(self._print)
        self._kinds: dict[type, Kind] = {}
        #: Classes whose instances are mutable objects, unless they are ambient.
        self._never_atoms: set[type] = set()

    def identity(self, machine: object) -> Key:
        if self.exact:
            return self._freeze(machine, None, True)
        return self._freeze(machine, self.ignored.within(machine), self.dict_order)

    def image(self, machine: object, objects: list[Any] | None = None) -> Key:
        """Like the identity, but with what the class options leave out. Its objects are added to `objects`."""
        return self._freeze(machine, None, True, objects)

    def fingerprint(self, key: Key) -> int:
        """A hash of the state that is the same in every process."""
        return hash(tuple(map(self._prints.__getitem__, key)))

    def _print(self, number: int) -> int:
        kind, label, references = self.nodes.listed[number]
        prints = [self.atoms.prints[reference] if reference >= 0 else 2 * reference for reference in references]
        return hash((stable_hash(kind.name), stable_hash(label), *(prints if kind.ordered else sorted(prints))))

    def _kind(self, cls: type) -> Kind:
        kind = kind_of(cls)
        if kind.cls and self.atoms.number(cls) is None:
            # Each machine makes this class anew, so only its name can identify it, and only replay can copy it.
            return _local_kind(kind)
        self._kinds[cls] = kind
        if kind.mutable and not may_be_atom(cls):
            self._never_atoms.add(cls)
        return kind

    def _freeze(self, root: object, hidden: Hidden | None, dict_order: bool, objects: list[Any] | None = None) -> Key:
        known, number_of, nodes, kinds = self.atoms.known.get, self.atoms.number, self.nodes, self._kinds
        self.atoms.ambient.notice_imports()
        ambient, never_atoms = self.atoms.ambient.ids, self._never_atoms
        seen, queue = {id(root): -1}, [root]
        key: list[int] = []
        # Unordered objects wait until the rest is numbered, since that is what can put their members in order.
        waiting: list[tuple[int, Kind, Any, Sequence[Any]]] = []
        instances: list[tuple[int, int]] = []

        def refer(part: Any) -> int:
            reference = seen.get(id(part))
            if reference is not None:
                return reference
            if type(part) in never_atoms and id(part) not in ambient:
                seen[id(part)] = ~len(queue)
            elif (reference := number_of(part)) is not None:
                return reference
            elif kind_of(type(part)).mutable:
                seen[id(part)] = ~len(queue)
            queue.append(part)
            return -len(queue)

        while True:
            while len(key) < len(queue):
                value = queue[len(key)]
                kind = kinds.get(type(value)) or self._kind(type(value))
                try:
                    label, parts = kind.read(value)
                except Unreadable:
                    kind = UNREADABLE
                    label, parts = kind.read(value)
                if hidden and id(value) in hidden:
                    label, parts = _without(kind, label, parts, hidden[id(value)])
                if not dict_order:
                    label, parts = self._sorted(kind, label, parts, seen)
                references: list[Any] = list(map(known, map(id, parts)))
                if kind is NUMBER or not kind.ordered:
                    if None in references:
                        references = list(map(number_of, parts))
                    if kind is NUMBER or None in references:
                        waiting.append((len(key), kind, label, parts))
                        key.append(-1)
                        continue
                    references.sort()
                elif None in references:
                    references = [refer(p) if r is None else r for r, p in zip(references, parts)]  # noqa: B905
                key.append(number := nodes[kind, label, tuple(references)])
                if kind is UNREADABLE:
                    self.unreadable_nodes.add(number)
                elif kind.plain:
                    instances.append((len(key) - 1, id(kind.plain(value))))
            if not waiting:
                break
            waiting.sort(key=lambda entry: entry[1] is NUMBER)
            at, kind, label, parts = waiting.pop(0)
            if kind is NUMBER:
                key[at] = nodes[(ADDRESS, None, (seen[label],)) if label in seen else (NUMBER, label, ())]
            else:
                members = sorted(parts, key=lambda member: self._sketch(member, seen, _SKETCH_DEPTH))
                key[at] = nodes[kind, label, tuple(sorted(map(refer, members)))]
        key += self._exposed_dictionaries(instances, seen)
        if objects is not None:
            objects += queue
        return tuple(key)

    def _exposed_dictionaries(self, instances: list[tuple[int, int]], seen: dict[int, int]) -> list[int]:
        """An extra node for each object whose `__dict__` the state also holds as a value."""
        return [self.nodes[_EXPOSED, None, (~at, seen[address])] for at, address in instances if address in seen]

    def _sorted(self, kind: Kind, label: Any, parts: Any, seen: dict[int, int]) -> tuple[Any, Sequence[Any]]:
        if kind is DICT:
            order = sorted(range(0, len(parts), 2), key=lambda at: self._sketch(parts[at], seen, _SKETCH_DEPTH))
            return label, [part for at in order for part in parts[at : at + 2]]
        if names := kind.attributes(label):
            start = len(parts) - len(names)
            fields = dict(zip(names, parts[start:], strict=True))
            return tuple(sorted(names)), [*parts[:start], *(fields[name] for name in sorted(names))]
        return label, parts

    def _sketch(self, value: Any, seen: dict[int, int], depth: int) -> int:
        """A hash of the top of a value, to sort by. A tie can only make one state count as two."""
        if id(value) in seen:
            return 2 * seen[id(value)]
        if (number := self.atoms.number(value)) is not None:
            return self.atoms.prints[number]
        if type(value) is int:
            return 2 * seen.get(value, 0)
        kind = kind_of(type(value))
        try:
            label, parts = kind.read(value) if depth else (None, ())
        except Unreadable:
            label, parts = None, ()
        prints = [self._sketch(part, seen, depth - 1) for part in parts]
        return hash((stable_hash(kind.name), stable_hash(label), *(prints if kind.ordered else sorted(prints))))

    def paths(self, key: Key) -> tuple[list[str], dict[int, str]]:
        """How to reach each object of a key from the machine; and each atom, by its number."""
        paths, atom_paths = [""] * len(key), dict[int, str]()
        for at, number in enumerate(key):
            kind, label, references = self.nodes.listed[number]
            names: list[Hashable] = list(kind.attributes(label))
            names = [None] * (len(references) - len(names)) + names
            if kind in (LIST, TUPLE):
                names = ["*"] * len(references)
            elif kind is DICT:
                names[1::2] = [self.atoms.values[r] if r >= 0 else "*" for r in references[::2]]
            for name, reference in zip(names, references, strict=True):
                path = paths[at] if name is None else f"{paths[at]}.{name}".lstrip(".")
                if reference >= 0:
                    atom_paths.setdefault(reference, path)
                elif ~reference > at and not paths[~reference]:
                    paths[~reference] = path
        return paths, atom_paths


_EXPOSED = Kind("exposed dictionary", lambda value: (None, ()))
_local_kinds: dict[str, Kind] = {}


def _local_kind(kind: Kind) -> Kind:
    if kind.name not in _local_kinds:
        shared = Kind(kind.name, lambda v: kind_of(type(v)).read(v), mutable=kind.mutable, attributes=kind.attributes)
        _local_kinds[kind.name] = shared
    return _local_kinds[kind.name]


def _without(kind: Kind, label: Any, parts: Any, hidden: set[Any]) -> tuple[Any, Sequence[Any]]:
    if kind is DICT:
        return label, [part for at in range(0, len(parts), 2) if parts[at] not in hidden for part in parts[at : at + 2]]
    if not kind.cls and not kind.attributes(label):
        return label, [None if at in hidden else part for at, part in enumerate(parts)]
    names = kind.attributes(label)
    start = len(parts) - len(names)
    kept = {name: part for name, part in zip(names, parts[start:], strict=True) if name not in hidden}
    storage = [
        {k: v for k, v in part.items() if k not in hidden} if type(part) is dict else part for part in parts[:start]
    ]
    return tuple(kept), [*storage, *kept.values()]
