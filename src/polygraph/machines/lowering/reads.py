"""The ways in which code can depend on a state. Each keeps its meaning as the layout grows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from polygraph.machines.lowering.layout import Slot
from polygraph.machines.state.atoms import Atoms

#: A test of one member: True, False, or None where it raises or the member is no atom.
Test = Callable[[Any], bool | None]
#: Weighs an undecidable member, so that a count which includes one differs from every count that does not.
UNDECIDED = 1 << 16
#: A mask, the pattern sought under it, and what a match adds to the count.
Term = tuple[int, int, int]


@dataclass(frozen=True)
class Whole:
    """A slot and everything under it."""

    slot: Slot

    @property
    def mask(self) -> int:
        return self.slot.span

    @property
    def name(self) -> str:
        return f"all of {self.slot.name or 'self'}"


@dataclass(eq=False)
class _Tested:
    slot: Slot
    test: Test
    atoms: list[Any]
    _verdicts: dict[int, bool | None] = field(default_factory=dict)

    def verdict(self, atom: int) -> bool | None:
        if atom not in self._verdicts:
            self._verdicts[atom] = self.test(self.atoms[atom])
        return self._verdicts[atom]


@dataclass(eq=False)
class Matching(_Tested):
    """The members of a set that pass a test, or make it raise."""

    _mask: int = 0
    _variants: int = 0
    #: By the id of an atom: its number plus one if it matches, and otherwise zero.
    _marks: dict[int, int] = field(default_factory=dict)

    def among(self, members: set[Any], atoms: Atoms) -> list[int] | None:
        """The numbers of those that match. None if some member is no atom."""
        marks = [*map(self._marks.get, map(id, members))]
        if None not in marks:
            return [mark - 1 for mark in marks if mark]
        numbers: list[Any] = atoms.numbers(members)
        if None in numbers:
            return None
        self._marks.update({id(self.atoms[n]): 0 if self.verdict(n) is False else n + 1 for n in numbers})
        return [number for number in numbers if self.verdict(number) is not False]

    @property
    def mask(self) -> int:
        if self._variants != len(self.slot.variants):
            self._variants = len(self.slot.variants)
            for member, atom in self.slot.variants:
                if self.verdict(atom) is not False:
                    self._mask |= member.mask
        return self._mask

    @property
    def name(self) -> str:
        return f"some members of {self.slot.name}"


@dataclass(eq=False)
class Count(_Tested):
    """How many members of a set or dict, or how many of some other slots, hold what passes a test."""

    #: The elements of a list, or one field of each record in a container.
    among: tuple[Slot, ...] | None = None
    mask = 0

    def terms(self) -> list[Term]:
        if self.among is None:
            places = list(self.slot.variants)
        else:
            places = [(slot, value) for slot in self.among for value in slot.patterns]  # type: ignore[misc]
        verdicts = ((slot, value, self.verdict(value) if type(value) is int else None) for slot, value in places)
        return [
            (s.mask, s.patterns[v], 1 if verdict else UNDECIDED) for s, v, verdict in verdicts if verdict is not False
        ]

    @property
    def name(self) -> str:
        return f"a count over {self.slot.name}"


Read = Slot | Whole | Matching | Count
