"""A machine's state as a key: equal exactly when no code could tell two states apart, and enough to rebuild one.

A key lists the state's mutable objects in the order that a breadth-first walk meets them, each as the number of a
node. A node is (kind, label, references). A reference is an atom's number, or `~n` for the key's nth object.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from polygraph.machines.state.ambient import Ambient
from polygraph.machines.state.atoms import Atoms, stable_hash
from polygraph.machines.state.ignore import Hidden, Ignored
from polygraph.machines.state.kinds import (
    ADDRESS,
    DICT,
    LIST,
    NUMBER,
    SET,
    TUPLE,
    UNREADABLE,
    Kind,
    NotCopyable,
    Unreadable,
    kind_of,
)
from polygraph.machines.state.probe import Probe

Key = tuple[int, ...]
Node = tuple[Kind, Any, tuple[int, ...]]
_CONTAINERS = {list: LIST, dict: DICT, set: SET}
_SKETCH_DEPTH = 4
_UNBUILT: Any = object()


class Nodes(dict[Node, int]):
    """Numbers nodes as they are looked up."""

    def __init__(self) -> None:
        self.listed: list[Node] = []

    def __missing__(self, node: Node) -> int:
        number = self[node] = len(self.listed)
        self.listed.append(node)
        return number


class _Memo(dict[int, Any]):
    def __init__(self, compute: Callable[[int], Any]) -> None:
        self._compute = compute

    def __missing__(self, number: int) -> Any:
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
        self._prints = _Memo(self._print)
        self._plans = _Memo(self._plan)
        self._kinds: dict[type, Kind] = {}

    def identity(self, machine: object) -> Key:
        if self.exact:
            return self._freeze(machine, None, True)
        return self._freeze(machine, self.ignored.within(machine), self.dict_order)

    def image(self, machine: object) -> Key:
        """Like the identity, but with what the class options leave out."""
        return self._freeze(machine, None, True)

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
        return kind

    def _freeze(self, root: object, hidden: Hidden | None, dict_order: bool) -> Key:
        known, number_of, nodes, kinds = self.atoms.known.get, self.atoms.number, self.nodes, self._kinds
        ambient = self.atoms.ambient.ids
        seen, queue = {id(root): -1}, [root]
        key: list[int] = []
        # Unordered objects wait until the rest is numbered, since that is what can put their members in order.
        waiting: list[tuple[int, Kind, Any, Sequence[Any]]] = []
        has_dicts = False

        def refer(part: Any) -> int:
            reference = seen.get(id(part))
            if reference is None and (type(part) not in _CONTAINERS or id(part) in ambient):
                reference = number_of(part)
            if reference is None:
                reference = ~len(queue)
                queue.append(part)
                if (kinds.get(type(part)) or kind_of(type(part))).mutable:
                    seen[id(part)] = reference
            return reference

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
                elif kind is DICT:
                    has_dicts = True
            if not waiting:
                break
            waiting.sort(key=lambda entry: entry[1] is NUMBER)
            at, kind, label, parts = waiting.pop(0)
            if kind is NUMBER:
                key[at] = nodes[(ADDRESS, None, (seen[label],)) if label in seen else (NUMBER, label, ())]
            else:
                members = sorted(parts, key=lambda member: self._sketch(member, seen, _SKETCH_DEPTH))
                key[at] = nodes[kind, label, tuple(sorted(map(refer, members)))]
        if has_dicts:
            key += self._exposed_dictionaries(queue, seen)
        return tuple(key)

    def _exposed_dictionaries(self, objects: list[Any], seen: dict[int, int]) -> list[int]:
        """An extra node for each object whose `__dict__` the state also holds as a value."""
        exposed = []
        for at, value in enumerate(objects):
            if type(value).__dictoffset__ and (kind := self._kinds.get(type(value))) and kind.cls:
                reference = seen.get(id(getattr(value, "__dict__", None)), ~at)
                if reference != ~at:
                    exposed.append(self.nodes[_EXPOSED, None, (~at, reference)])
        return exposed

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

    def _plan(self, number: int) -> tuple[Callable[[], Any] | None, Node]:
        """A container of atoms is built once, and copied after that."""
        node = kind, label, references = self.nodes.listed[number]
        if kind in _CONTAINERS.values() and min(references, default=0) >= 0:
            assert kind.make and kind.fill
            kind.fill(template := kind.make(label, []), label, [self.atoms.values[r] for r in references])
            return template.copy, node
        if kind.make is None:
            raise NotCopyable
        return None, node

    def thaw(self, key: Key) -> tuple[list[Any], Probe]:
        """The objects of a fresh copy, the machine first, and a probe of them. Raises NotCopyable."""
        values = self.atoms.values
        plans = list(map(self._plans.__getitem__, key))
        objects = [copy() if copy else _UNBUILT for copy, _ in plans]
        views: list[Iterable[Any]] = []

        def build(at: int) -> Any:
            kind, label, references = plans[at][1]
            objects[at] = made = kind.make(label, gather(references[: kind.needs]) if kind.needs != 0 else [])
            return made

        def gather(references: Sequence[int]) -> list[Any]:
            return [values[r] if r >= 0 else build(~r) if objects[~r] is _UNBUILT else objects[~r] for r in references]

        try:
            # Backwards, so that a stand-in for an instance's storage is full before the instance takes its content.
            for at in range(len(plans) - 1, -1, -1):
                copy, (kind, label, references) = plans[at]
                if not copy:
                    made = build(at) if objects[at] is _UNBUILT else objects[at]
                    if kind.fill:
                        kind.fill(made, label, gather(references))
                if kind.views:
                    views += kind.views(objects[at])
        except (TypeError, AttributeError, KeyError, RecursionError) as error:
            raise NotCopyable from error
        finally:
            build = gather = None  # type: ignore[assignment]  # they refer to each other, which only the collector could free
        return objects, Probe(objects, views)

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
