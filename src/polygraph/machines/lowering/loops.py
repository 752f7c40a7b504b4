"""Iteration over the state, reading no more of it than the loop needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

from polygraph.execution.entropy import entropy
from polygraph.machines.lowering.footprint import MAPPINGS, Footprint, everything
from polygraph.machines.lowering.layout import ORDER, VALUE, Slot
from polygraph.machines.lowering.reads import Test
from polygraph.machines.model.api import Rejected
from polygraph.machines.model.source import CallSite
from polygraph.machines.model.timekeeping import timekeeper
from polygraph.machines.state.snapshot import Key

#: A test of an element, and a function that gives the test's other arguments.
Condition = tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]
#: A test of an element, and the values of its other arguments.
BoundTest = tuple[Callable[..., Any], list[Any]]
#: Into how many shares a loop over a set is split, since its size says little about what it may come to hold.
_SET_SHARES = 16


class Loop(NamedTuple):
    number: int
    #: "items", "values", "keys", "enumerate", or nothing.
    view: str
    #: Whether each element goes straight into a local variable.
    by_reference: bool
    #: Whether the outcome depends only on how many elements meet the conditions.
    counted: bool
    #: For the loop of an `all(...)`: where that is, and how many of the conditions are the loop's own filters.
    quantifier: tuple[CallSite, int] | None
    #: For a counted loop: the one attribute of an element that it looks at, if there is one.
    field: str


class Quantifiers(Protocol):
    inhabited: dict[Any, bool]

    def awaited(self, site: CallSite) -> Any:
        """The key in `inhabited`, if the rule being judged has yet to see an element in this `all(...)`."""


class Loops:
    def __init__(
        self, footprint: Footprint, invoke: Callable[[Any, str], Any], has_field: Callable[[Any, str], bool]
    ) -> None:
        self.footprint = footprint
        self._invoke, self._has_field = invoke, has_field
        #: For the part of a rule being run: which share of how many it takes, by loop.
        self.shares: dict[int, tuple[int, int]] = {}
        #: The most elements seen in each loop that has shares.
        self.sizes: dict[int, int] = {}
        self.quantifiers: Quantifiers | None = None
        self._guarded: list[tuple[Any, Key]] = []

    def guard(self, value: Any) -> Any:
        """One part of a rule must not change a value that the other parts would have seen."""
        footprint = self.footprint
        if id(value) not in footprint.places and footprint.atoms.number(value) is None:
            self._guarded.append((value, footprint.layout.snapshots.image([value])))
        return value

    def guards_held(self) -> bool:
        guarded, self._guarded = self._guarded, []
        return all(self.footprint.layout.snapshots.image([value]) == image for value, image in guarded)

    def elements(self, source: Any, shape: tuple[Any, ...], conditions: Sequence[Condition]) -> Iterable[Any]:
        footprint, loop, cls = self.footprint, Loop(*shape), type(source)
        share, shares = self.shares.get(loop.number, (0, 1))
        slot = footprint.storage(source)
        views = ("", "keys", "values", "items") if cls in MAPPINGS else ("",) if cls is set else ("", "enumerate")
        if slot is None or loop.view not in views:
            return self._foreign(source, loop)
        if loop.number in self.shares:
            self.sizes[loop.number] = max(self.sizes.get(loop.number, 1), _SET_SHARES if cls is set else len(source))
        if loop.field and shares == 1 and (fields := self._counted_fields(source, slot, loop, conditions)):
            return fields
        if cls in MAPPINGS:
            return self._entries(source, slot, loop, iter(source.items()))

        inputs = self._inputs(conditions) if not loop.view and (cls is set or loop.counted) else []
        identity = (loop.number, share, shares, *inputs)
        if loop.quantifier and len(inputs) > (filters := loop.quantifier[1]):
            tests = self._tests(conditions, inputs[:filters])
            self._await_element(source, loop.quantifier[0], (loop.number, *inputs[:filters]), tests)
        complete = loop.counted and len(inputs) == len(conditions) and not loop.view and shares == 1
        if complete and footprint.count(source, identity, _conjunction(self._tests(conditions, inputs))):
            return source  # type: ignore[no-any-return]
        if cls is not set:
            return self._sequence(iter(source), slot, loop)
        if not inputs and shares == 1:
            return footprint.use(source)  # type: ignore[no-any-return]
        read = footprint.matching(slot, identity, lambda: self._in_share(conditions, inputs, share, shares))
        if (numbers := read.among(source, footprint.atoms)) is None:
            return self._foreign(source, loop)
        # In an order that depends on these members alone, and not on the others.
        chosen = set(map(footprint.atoms.values.__getitem__, sorted(numbers)))
        return self._while_unchanged(chosen, source, len(source), conditions, inputs)

    def _counted_fields(self, source: Any, slot: Slot, loop: Loop, conditions: Sequence[Condition]) -> list[Any]:
        """Stand-ins for the records of a list or dict, if all that matters is how many have a field that passes."""
        footprint, field, is_mapping = self.footprint, loop.field, type(source) in MAPPINGS
        # Whether an `all` with filters had any element is more than one count can tell.
        if loop.quantifier and loop.quantifier[1]:
            return []
        if type(source) is set or loop.view != ("values" if is_mapping else ""):
            return []
        if not all(self._has_field(record, field) for record in (source.values() if is_mapping else source)):
            return []
        if len(inputs := self._inputs(conditions)) < len(conditions):
            return []
        passes, identity = _conjunction(self._tests(conditions, inputs)), (field, loop.number, *inputs)
        if is_mapping:
            records = list(self._entries(source, slot, loop, iter(source.items())))
        else:
            records = list(self._sequence(iter(source), slot, loop))

        def stand_in(value: Any) -> SimpleNamespace:
            return SimpleNamespace(**{field: value})

        if not footprint.count_fields(slot, records, field, identity, lambda value: passes(stand_in(value))):
            return []
        return [stand_in(getattr(record, field)) for record in records]

    def _await_element(self, source: Any, site: CallSite, identity: tuple[Any, ...], filters: list[BoundTest]) -> None:
        """An `all` reads only the members that fail it. Until it has had any member, their count is read too."""
        if self.quantifiers and (key := self.quantifiers.awaited(site)):
            passes = _conjunction(filters)
            # Where members cannot be counted, the loop goes on to read each one that the filters might pass.
            if self.footprint.count(source, ("passing", *identity), passes) and any(map(passes, source)):
                self.quantifiers.inhabited[key] = True

    def _foreign(self, source: Any, loop: Loop) -> Iterable[Any]:
        elements = self._invoke(source, loop.view) if loop.view not in ("", "enumerate") else source
        self.footprint.use(elements)
        if loop.number not in self.shares:
            return enumerate(elements) if loop.view == "enumerate" else elements
        if isinstance(elements, set | frozenset) and None in map(self.footprint.atoms.number, elements):
            self.footprint.trouble = "a rule loops over a set of mutable objects"
        return self._shared(enumerate(elements) if loop.view == "enumerate" else iter(elements), loop, self.guard)

    def _shared(self, elements: Iterator[Any], loop: Loop, passed: Callable[[Any], Any]) -> Iterator[Any]:
        """The first share takes the state's own objects. They are read whole, and may come in order of address."""
        (share, shares), dealt = self.shares[loop.number], 0
        for element in elements:
            is_dealt = not self._holds_state(element)
            if share == (dealt % shares if is_dealt else 0):
                self.sizes[loop.number] = max(self.sizes.get(loop.number, 1), dealt + is_dealt)
                yield passed(element)
            dealt += is_dealt

    def _holds_state(self, value: Any) -> bool:
        return id(value) in self.footprint.places or (type(value) is tuple and any(map(self._holds_state, value)))

    def _hand_over(self, slot: Slot, value: Any, loop: Loop) -> Any:
        self.footprint.read(slot, value)
        return value if loop.by_reference else self.footprint.use(value)

    def _sequence(self, elements: Iterator[Any], slot: Slot, loop: Loop) -> Iterator[Any]:
        share, shares = self.shares.get(loop.number, (0, 1))
        for index, value in islice(enumerate(elements), share, None, shares):
            self._hand_over(slot.child(index), value, loop)
            yield (index, value) if loop.view else value

    def _entries(self, source: Any, slot: Slot, loop: Loop, entries: Iterator[Any]) -> Iterator[Any]:
        footprint = self.footprint
        share, shares = self.shares.get(loop.number, (0, 1))
        if footprint.layout.snapshots.dict_order:
            footprint.reads.setdefault(slot.child(ORDER), True)
        else:
            footprint.matching(slot, "all", lambda: everything)
        for key, value in islice(entries, share, None, shares):
            if loop.view in ("", "keys"):
                yield key
                continue
            if member := footprint.member(source, key, on_the_way=True):
                self._hand_over(member.child(VALUE), value, loop)
            else:
                footprint.use(source)
            yield value if loop.view == "values" else (key, value)

    def _inputs(self, conditions: Sequence[Condition]) -> list[tuple[int, ...]]:
        """The atoms that each condition takes, for as many conditions from the first as take only atoms."""
        found: list[Any] = []
        for _, inputs in conditions:
            self.footprint.is_peeking = True
            try:
                numbers = tuple(map(self.footprint.atoms.number, inputs()))
            except (Exception, Rejected):
                break
            finally:
                self.footprint.is_peeking = False
            if None in numbers:
                break
            found.append(numbers)
        return found

    def _tests(self, conditions: Sequence[Condition], inputs: list[tuple[int, ...]]) -> list[BoundTest]:
        values = self.footprint.atoms.values
        return [(test, [values[n] for n in atoms]) for (test, _), atoms in zip(conditions, inputs, strict=False)]

    def _in_share(self, conditions: Sequence[Condition], inputs: list[Any], share: int, shares: int) -> Test:
        atoms, test = self.footprint.atoms, _conjunction(self._tests(conditions, inputs))
        return lambda member: atoms.prints[atoms.known[id(member)]] % shares == share and test(member)

    def _while_unchanged(
        self, chosen: set[Any], source: Any, size: int, conditions: Sequence[Condition], inputs: list[Any]
    ) -> Iterator[Any]:
        for member in chosen:
            yield member
            if len(source) != size or (any(inputs) and self._inputs(conditions[: len(inputs)]) != inputs):
                self.footprint.trouble = "a loop changes the set that it runs over, or what its condition reads"


def _conjunction(tests: list[BoundTest]) -> Test:
    def test(member: Any) -> bool | None:
        """An answer is kept, so one that came from a clock or from randomness is none."""
        before = entropy.reads + timekeeper.reads
        try:
            passes = all(condition(member, *inputs) for condition, inputs in tests)
        except (Exception, Rejected):
            return None
        return passes if entropy.reads + timekeeper.reads == before else None

    return test
