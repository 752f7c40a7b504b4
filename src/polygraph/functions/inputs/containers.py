"""Lists, sets, tuples, mappings and records."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from polygraph.core.values import canonical
from polygraph.functions.inputs.moments import measure
from polygraph.functions.inputs.shape import MISFIT, Dice, Path, Shape

_LENGTHS = (0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8)
_LONGEST = 300


def _tag(value: Any) -> str | None:
    return "list" if isinstance(value, list) else value.get("$") if isinstance(value, dict) else None


def _order(value: Any) -> Any:
    """A key that sorts most values as their language would."""
    if isinstance(value, str):
        return 1, value
    if (number := measure(value)) is not None:
        return 0, number
    if isinstance(value, dict):
        inner = value.get("items", value.get("args", value)) if "$" in value else value
        value = list(inner.values()) if isinstance(inner, dict) else inner
    return (2, list(map(_order, value))) if isinstance(value, list) else (0, int(bool(value)))


class Sequence(Shape):
    def __init__(self, kind: str, item: Shape, limits: dict[str, Any]) -> None:
        self.kind, self.item = kind, item
        self.shortest: int = limits.get("min_len", 0)
        self.longest: float = limits.get("max_len", math.inf)
        self.sorted = bool(limits.get("sorted"))
        self.distinct = kind in ("set", "frozenset") or bool(limits.get("distinct"))
        #: Longer ones have proved slow, and are seldom drawn.
        self.ceiling: float = math.inf

    def read(self, value: Any) -> list[Any]:
        return value if self.kind == "list" else value["items"]  # type: ignore[no-any-return]

    def _identity(self, item: Any) -> Any:
        return item if isinstance(item, int | str) else canonical(item)

    def write(self, items: list[Any], dice: Dice | None = None) -> Any:
        if dice and len(items) > self.ceiling and dice.roll() < 0.98:
            items = items[: int(self.ceiling)]
        if self.distinct:
            items = list({self._identity(item): item for item in items}.values())
        if len(items) < self.shortest:
            dice = dice or Dice(0)
            for _ in range(4 * self.shortest):
                if len(items) < self.shortest:
                    item = self.item.draw(dice)
                    items = items + [item] * (not self.distinct or item not in items)
        elif len(items) > self.longest:
            items = items[: int(self.longest)]
        items = sorted(items, key=_order) if self.sorted else items
        return items if self.kind == "list" else {"$": self.kind, "items": items}

    def edges(self) -> list[Any]:
        values = self.item.edges()
        first, second, third = (values * 3)[:3]
        lists = [[first] * self.shortest, [first], [second], [first, second], [second, second], [second, first]]
        lists += [[third, first, second], [first] * 3, values[:8], *([value] for value in values[2:14])]
        lists += [[value] * int(min(self.longest, 100)) for value in values[:6] if len(canonical(value)) < 60]
        return [self.write(items) for items in lists]

    def draw(self, dice: Dice) -> Any:
        roll, length = dice.roll(), dice.pick(_LENGTHS)
        if dice.depth > 1:
            length = min(length, max(0, 5 - dice.depth))
        elif roll < 0.02:
            near = abs(dice.pick(dice.numbers)) + dice.below(3) - 1 if dice.numbers and roll < 0.01 else dice.below(40)
            length = int(min(near, _LONGEST if not dice.depth else 10))
        dice.depth += 1
        if roll > 0.85:  # few values, so that they repeat
            few = [self.item.draw(dice) for _ in range(1 + dice.below(2) if length else 0)]
            items = [dice.pick(few) for _ in range(length)]
        else:
            items = [self.item.draw(dice) for _ in range(length)]
        dice.depth -= 1
        return self.write(items, dice)

    def mutate(self, value: Any, dice: Dice) -> Any:
        items, roll = list(self.read(value)), dice.roll()
        if roll < 0.15 or not items:
            return self.draw(dice)
        at, other = dice.below(len(items)), dice.below(len(items))
        dice.depth += 1
        if roll < 0.5:
            items[at] = self.item.mutate(items[at], dice)
        elif roll < 0.62:
            items.insert(dice.below(len(items) + 1), self.item.draw(dice))
        elif roll < 0.7:
            items.insert(other, dice.pick((items[at], self.item.mutate(items[at], dice))))
        elif roll < 0.87:
            del items[at : at + 1 + len(items) // 8 * dice.below(8)]
        elif roll < 0.92:
            items[at], items[other] = items[other], items[at]
        elif roll < 0.97:
            items.sort(key=_order, reverse=roll > 0.96)
        elif len(items) < _LONGEST // 4 and dice.depth == 1:
            items = dice.pick((items * 2, [items[at]] * len(items), [items[at]] * (2 * len(items) + 8)))
        dice.depth -= 1
        return self.write(items, dice)

    def simpler(self, value: Any) -> Iterator[Any]:
        items = self.read(value)
        size = len(items)
        while size:
            if len(items) - size >= self.shortest:
                yield from (self.write(items[:at] + items[at + size :]) for at in range(0, len(items), size))
            size = size // 2 if size != 3 else 2
        if len(items) > 3 and not self.distinct:
            yield from (self.write([item] * len(items)) for item in (self.item.edges()[0], items[0]))
        yield self.write(sorted(items, key=_order))

    def adopt(self, value: Any) -> Any:
        if _tag(value) != self.kind or not self.shortest <= len(self.read(value)) <= self.longest:
            return MISFIT
        items = list(map(self.item.adopt, self.read(value)))
        return MISFIT if any(item is MISFIT for item in items) else self.write(items)

    def children(self, value: Any) -> Iterable[tuple[Path, Shape, Any]]:
        prefix: Path = () if self.kind == "list" else ("items",)
        return (((*prefix, at), self.item, item) for at, item in enumerate(self.read(value)))

    def nudged(self, value: Any, amount: int | float) -> Any:
        items = self.read(value)
        if not 0 <= len(items) + amount <= 5 * _LONGEST:
            return MISFIT
        length, dice = len(items) + round(amount), Dice(len(items))
        dice.depth = 3
        extra = [items[-1] if items and not self.distinct else self.item.draw(dice) for _ in range(length - len(items))]
        return self.write((items + extra)[:length])


class Fixed(Shape):
    """A tuple with a type for each place."""

    def __init__(self, kind: str, items: list[Shape]) -> None:
        self.kind, self.items = kind, items

    def _write(self, items: Iterable[Any]) -> Any:
        return list(items) if self.kind == "list" else {"$": "tuple", "items": list(items)}

    def _read(self, value: Any) -> list[Any]:
        return value if self.kind == "list" else value["items"]  # type: ignore[no-any-return]

    def edges(self) -> list[Any]:
        return list(map(self._write, combinations([item.edges() for item in self.items], 30)))

    def draw(self, dice: Dice) -> Any:
        return self._write([item.draw(dice) for item in self.items])

    def mutate(self, value: Any, dice: Dice) -> Any:
        items = list(self._read(value))
        if items:
            at = dice.below(len(items))
            items[at] = self.items[at].mutate(items[at], dice)
        return self._write(items)

    def adopt(self, value: Any) -> Any:
        if _tag(value) != self.kind or len(self._read(value)) != len(self.items):
            return MISFIT
        items = [shape.adopt(item) for shape, item in zip(self.items, self._read(value), strict=True)]
        return MISFIT if any(item is MISFIT for item in items) else self._write(items)

    def children(self, value: Any) -> Iterable[tuple[Path, Shape, Any]]:
        prefix: Path = () if self.kind == "list" else ("items",)
        return (((*prefix, at), self.items[at], item) for at, item in enumerate(self._read(value)))


class Mapping(Sequence):
    def __init__(self, kind: str, key: Shape, item: Shape, limits: dict[str, Any]) -> None:
        super().__init__(kind, Fixed("list", [key, item]), limits | {"distinct": True})

    def _identity(self, item: Any) -> Any:
        return super()._identity(item[0])

    def adopt(self, value: Any) -> Any:
        if self.kind == "dict" and isinstance(value, dict) and "$" not in value:
            value = {"$": "dict", "items": list(map(list, value.items()))}
        return super().adopt(value)


class Record(Shape):
    """Values by name, of which some may be absent. A call's arguments are one."""

    def __init__(self, fields: dict[str, Shape], optional: Iterable[str] = ()) -> None:
        self.fields = fields
        self.optional = frozenset(optional) & fields.keys()
        self._names = list(fields)
        # Of many options, a call gives few.
        self._presence = min(0.6, 2 / max(1, len(self.optional)))

    def _ordered(self, value: dict[str, Any]) -> dict[str, Any]:
        return {name: value[name] for name in self._names if value.get(name, MISFIT) is not MISFIT}

    def with_field(self, value: dict[str, Any], name: str, item: Any) -> dict[str, Any]:
        return {**value, name: item} if name in value and item is not MISFIT else self._ordered({**value, name: item})

    def edges(self, most: int = 30) -> list[Any]:
        lists = [[MISFIT] * (name in self.optional) + shape.edges() for name, shape in self.fields.items()]
        return [self._ordered(dict(zip(self._names, each, strict=True))) for each in combinations(lists, most)]

    def draw(self, dice: Dice) -> Any:
        optional, presence = self.optional, self._presence
        return {n: s.draw(dice) for n, s in self.fields.items() if n not in optional or dice.roll() < presence}

    def mutate(self, value: Any, dice: Dice) -> Any:
        if not self._names:
            return value
        name = dice.pick(self._names)
        if name not in value and value and dice.roll() > self._presence:
            name = dice.pick(list(value))
        if name not in value:
            return self.with_field(value, name, self.fields[name].draw(dice))
        if name in self.optional and dice.roll() < 0.15:
            return self.with_field(value, name, MISFIT)
        return {**value, name: self.fields[name].mutate(value[name], dice)}

    def simpler(self, value: Any) -> Iterator[Any]:
        return (self.with_field(value, name, MISFIT) for name in value if name in self.optional)

    def adopt(self, value: Any) -> Any:
        if not (isinstance(value, dict) and self.fields.keys() - self.optional <= value.keys() <= self.fields.keys()):
            return MISFIT
        adopted = {name: self.fields[name].adopt(item) for name, item in value.items()}
        return MISFIT if any(item is MISFIT for item in adopted.values()) else self._ordered(adopted)

    def children(self, value: Any) -> Iterable[tuple[Path, Shape, Any]]:
        return (((name,), self.fields[name], item) for name, item in value.items())

    def every(self, limit: int) -> list[Any] | None:
        lists = []
        for name, shape in self.fields.items():
            if (values := shape.every(limit)) is None:
                return None
            lists.append([MISFIT] * (name in self.optional) + values)
        if math.prod(map(len, lists)) > limit:
            return None
        return [self._ordered(dict(zip(self._names, each, strict=True))) for each in product(*lists)]


def combinations(lists: list[list[Any]], most: int) -> list[list[Any]]:
    """One item from each list, early items first: alone, all alike, and then in every mixture."""
    places: dict[tuple[int, ...], None] = {}
    for rank in range(max(map(len, lists), default=1)):
        alike = tuple(rank % len(each) for each in lists)
        places[alike] = None
        for base in (0, 1):
            for moved in range(len(lists)):
                places[tuple(alike[at] if at == moved else base % len(each) for at, each in enumerate(lists))] = None
        if (rank + 1) ** len(lists) <= most // 2:
            places |= dict.fromkeys(product(*(range(min(rank + 1, len(each))) for each in lists)))
        if len(places) >= most:
            break
    return [[each[at] for each, at in zip(lists, place, strict=True)] for place in list(places)[:most]]
