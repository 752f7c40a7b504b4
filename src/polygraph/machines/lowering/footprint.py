"""What one execution read and wrote, by slot."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Any

from polygraph.machines.lowering.layout import ORDER, VALUE, Layout, Slot
from polygraph.machines.lowering.reads import Count, Matching, Read, Test, Whole
from polygraph.machines.model.timekeeping import Link

_SEQUENCES = (list, tuple, deque)
MAPPINGS = (dict, defaultdict, Counter)


class Footprint:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.atoms = layout.snapshots.atoms
        #: The slot of each object that the execution began with, by id.
        self.places: dict[int, Slot] = {}
        #: In order. True marks a read of a mere shape, on the way to something else.
        self.reads: dict[Read, bool] = {}
        #: What was overwritten, whether or not its value changed.
        self.writes: dict[Whole, None] = {}
        #: The ids of lists that were written to. A count over their first content no longer describes them.
        self.altered: set[int] = set()
        #: Why this execution cannot be trusted, if it cannot.
        self.trouble = ""
        #: Whether an expression is being evaluated ahead of its turn, which may never come.
        self.is_peeking = False
        self._alive: list[list[Any]] = []
        self._tested: dict[Hashable, Any] = {}

    def begin(self) -> None:
        self.places.clear()
        self.reads, self.writes, self.altered = {self.layout.root: True}, {}, set()
        self.trouble = ""
        self._alive.clear()

    def include(self, objects: list[Any], slots: list[Slot]) -> None:
        self._alive.append(objects)
        self.places.update(zip(map(id, objects), slots, strict=True))

    def use(self, value: Any) -> Any:
        """The value goes where it cannot be followed, so all of it counts as read."""
        if (slot := self.places.get(id(value))) is not None:
            self.reads[Whole(slot)] = False
        return value

    def read(self, slot: Slot, value: Any) -> Any:
        self.reads.setdefault(slot, id(value) in self.places)
        return value

    def follow(self, owner: Any, link: Link | None) -> None:
        """One step on the way to the machine's clock, which `time.time()` reads though the code never names it."""
        if (slot := self.places.get(id(owner))) is None:
            return
        if link and link[0]:
            self.reads.setdefault(slot.child(link[1]), True)
        elif link and (element := self.element(owner, link[1])):
            self.reads.setdefault(element, True)
        elif link and type(owner) in MAPPINGS and (member := self.member(owner, link[1], on_the_way=True)):
            self.reads.setdefault(member.child(VALUE), True)
        else:
            self.use(owner)

    def write(self, slot: Slot) -> None:
        self.writes[Whole(slot)] = None

    def storage(self, container: Any) -> Slot | None:
        """The slot that holds the members of a tracked container of a known class."""
        slot, cls = self.places.get(id(container)), type(container)
        if slot is None or cls in (list, dict, set, tuple):
            return slot
        if cls not in (defaultdict, deque, Counter):
            return None
        slot = slot.child(0)
        self.reads.setdefault(slot, True)
        if cls is not Counter:  # beside the members stands the factory, or the limit on length
            self.reads.setdefault(slot.child(1), True)
            slot = slot.child(0)
            self.reads.setdefault(slot, True)
        return slot

    def element(self, container: Any, index: Any) -> Slot | None:
        """The slot of `container[index]` in a sequence, if there is such an element."""
        if type(container) in _SEQUENCES and type(index) is int and -len(container) <= index < len(container):
            slot = self.storage(container)
            return slot and slot.child(index % len(container))
        return None

    def member(self, container: Any, key: Any, *, on_the_way: bool = False) -> Slot | None:
        """Reads whether a set or dict has `key`, and gives the slot that says so."""
        if type(container) is not set and type(container) not in MAPPINGS:
            return None
        slot, atom = self.storage(container), self.atoms.number(key)
        if slot is None or atom is None:
            return None
        try:
            member = slot.member(self.atoms.values[atom])
        except TypeError:  # unhashable
            return None
        self.reads.setdefault(member, on_the_way)
        return member

    def entries(self, container: Any) -> Slot | None:
        """Reads the length of a tracked OrderedDict, and gives the slot that lists each key and then its value."""
        slot = self.places.get(id(container))
        if slot is None or type(container) is not OrderedDict or vars(container):
            return None
        self.reads.setdefault(slot.child(0), True)
        return slot.child(0)

    def find(self, container: Any, key: Any, *, with_value: bool) -> bool:
        """Reads an OrderedDict's keys as far as `key`. False where that would not be the whole story."""
        if not (slot := self.entries(container)) or self.atoms.number(key) is None:
            return False
        for at, (held, value) in enumerate(container.items()):
            if id(held) in self.places:
                return False
            self.reads.setdefault(slot.child(2 * at), False)
            try:
                is_found = held is key or (hash(held) == hash(key) and bool(held == key))
            except Exception:
                return False
            if is_found:
                if with_value:
                    self.read(slot.child(2 * at + 1), value)
                break
        return True

    def rekey(self, member: Slot) -> None:
        """A key enters or leaves a dict."""
        assert member.parent
        if self.layout.snapshots.dict_order:
            self.reads.setdefault(member.parent.child(ORDER), False)
        self.write(member.child(VALUE))

    def matching(self, slot: Slot, identity: Hashable, make_test: Callable[[], Test]) -> Matching:
        """`identity` names the test: equal identities must mean equal tests."""
        if (read := self._tested.get((slot, identity))) is None:
            read = self._tested[slot, identity] = Matching(slot, make_test(), self.atoms.values)
        self.reads.setdefault(read, False)
        return read

    def count(self, container: Any, identity: Hashable, test: Test) -> bool:
        """Reads how many members pass the test. False where that would not be the whole story."""
        slot = self.storage(container)
        length = len(container) if type(container) in _SEQUENCES else None
        if slot is None or (length is not None and id(container) in self.altered):
            return False
        among = None if length is None else tuple(map(slot.child, range(length)))
        return self._counted(slot, among, identity, test, () if test is everything else container)

    def count_fields(self, slot: Slot, records: list[Any], field: str, identity: Hashable, test: Test) -> bool:
        """As `count`, over one plain attribute of each of the tracked `records` that `slot` holds."""
        among = tuple(self.places[id(record)].child(field) for record in records)
        if any(Whole(each) in self.writes for each in among):
            return False
        return self._counted(slot, among, identity, test, [getattr(record, field) for record in records])

    def _counted(self, slot: Slot, among: tuple[Slot, ...] | None, identity: Hashable, test: Test, held: Any) -> bool:
        if (read := self._tested.get((slot, identity, among))) is None:
            read = self._tested[slot, identity, among] = Count(slot, test, self.atoms.values, among=among)
            for each in among or ():
                each.counted = True
        self.reads.setdefault(read, False)
        numbers = self.atoms.numbers(held)
        return all(atom is not None and read.verdict(atom) is not None for atom in numbers)


def everything(member: object) -> bool:
    return True
