"""What every kind of value can do, and the chance and constants that it draws on."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any, NamedTuple, TypeVar

from polygraph.core.values import canonical

_Item = TypeVar("_Item")
#: Keys and indices that lead into an encoded value.
Path = tuple[str | int, ...]
#: What `adopt` gives for a value outside the shape.
MISFIT: Any = object()
_MOST_CONSTANTS = 600


class Dice:
    """Uses `random()` alone, the one method whose stream Python keeps the same in every version."""

    def __init__(self, seed: int) -> None:
        self.roll = Random(seed).random
        self.depth = 0
        self.numbers: list[int | float] = []
        self.texts: list[str] = []
        self.patterns: list[str] = []
        #: Dates, byte strings and the like, encoded.
        self.others: list[dict[str, Any]] = []
        self._known: set[str] = set()

    def below(self, limit: int) -> int:
        if limit <= 2**52:
            return int(self.roll() * limit)
        return (self.below(limit >> 32) << 32 | self.below(2**32)) % limit

    def pick(self, items: Sequence[_Item]) -> _Item:
        return items[int(self.roll() * len(items))]

    def learn(self, constants: Iterable[Any]) -> None:
        for value in constants:
            if len(self._known) >= _MOST_CONSTANTS or value is None or isinstance(value, bool | list):
                continue
            if (key := canonical(value)) in self._known:
                continue
            self._known.add(key)
            if isinstance(value, str):
                self.texts.append(value)
            elif not isinstance(value, dict):
                self.numbers.append(value)
            elif value.get("$") == "pattern":
                self.patterns.append("(?x)" * bool(value.get("verbose")) + value["text"])
            elif value.get("$") in ("int", "bigint"):
                self.numbers.append(int(value["value"], 0))
            elif value.get("$") == "decimal" and value["value"][-1].isdigit():
                self.numbers.append(float(value["value"]))
            elif "$" in value:
                self.others.append(value)


class Shape:
    """A set of values. They are encoded, and never changed in place."""

    #: Whether its type is a guess, so that a failure may only show that the guess was wrong.
    guessed = False

    def edges(self) -> list[Any]:
        """Values that often break code. The first is the simplest."""
        raise NotImplementedError

    def draw(self, dice: Dice) -> Any:
        return dice.pick(self.edges())

    def mutate(self, value: Any, dice: Dice) -> Any:
        return self.draw(dice)

    def simpler(self, value: Any) -> Iterable[Any]:
        """Simplest first. Changes inside `children` are left to them."""
        return ()

    def adopt(self, value: Any) -> Any:
        """The value in the form that this shape uses, or MISFIT."""
        raise NotImplementedError

    def children(self, value: Any) -> Iterable[tuple[Path, "Shape", Any]]:
        return ()

    def nudged(self, value: Any, amount: int | float) -> Any:
        """The value, or its length, moved by an amount; or MISFIT."""
        return MISFIT

    def every(self, limit: int) -> list[Any] | None:
        """All the values, if there are at most `limit`."""
        return None


class Part(NamedTuple):
    path: Path
    shape: Shape
    value: Any


def parts_of(shape: Shape, value: Any, path: Path = ()) -> Iterator[Part]:
    """The value and everything in it, outermost first."""
    yield Part(path, shape, value)
    for steps, inner, item in shape.children(value):
        yield from parts_of(inner, item, path + steps)


def replaced(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


class Choice(Shape):
    def __init__(self, values: list[Any]) -> None:
        self.values = values

    def edges(self) -> list[Any]:
        return self.values

    def simpler(self, value: Any) -> Iterable[Any]:
        return self.values[: self._place(value) or 0]

    def _place(self, value: Any) -> int | None:
        return next((at for at, own in enumerate(self.values) if own == value and type(own) is type(value)), None)

    def adopt(self, value: Any) -> Any:
        return MISFIT if self._place(value) is None else value

    def every(self, limit: int) -> list[Any] | None:
        return self.values if len(self.values) <= limit else None


class Union(Shape):
    def __init__(self, members: list[Shape], weights: list[int] | None = None) -> None:
        self.members = members
        weights = weights or [1 if isinstance(each, Choice) and len(each.values) == 1 else 4 for each in members]
        self._lots = [member for member, weight in zip(members, weights, strict=True) for _ in range(weight)]

    def member_for(self, value: Any) -> Shape | None:
        return next((member for member in self.members if member.adopt(value) is not MISFIT), None)

    def edges(self) -> list[Any]:
        lists = [member.edges() for member in self.members]
        return [each[at] for at in range(max(map(len, lists))) for each in lists if at < len(each)]

    def draw(self, dice: Dice) -> Any:
        if dice.depth > 4:  # the way out of a recursive type
            return next((m for m in self.members if isinstance(m, Choice)), self.members[0]).draw(dice)
        return dice.pick(self._lots).draw(dice)

    def mutate(self, value: Any, dice: Dice) -> Any:
        member = self.member_for(value)
        keep = member is not None and not isinstance(member, Choice) and dice.roll() < 0.85
        return member.mutate(value, dice) if member and keep else self.draw(dice)

    def simpler(self, value: Any) -> Iterable[Any]:
        member = self.member_for(value)
        return [each.edges()[0] for each in self.members[: self.members.index(member) if member else 0]]

    def adopt(self, value: Any) -> Any:
        member = self.member_for(value)
        return member.adopt(value) if member else MISFIT

    def children(self, value: Any) -> Iterable[tuple[Path, Shape, Any]]:
        return [((), member, value)] if (member := self.member_for(value)) else ()

    def every(self, limit: int) -> list[Any] | None:
        lists = [member.every(limit) for member in self.members]
        return None if None in lists else [value for each in lists for value in each or ()]
