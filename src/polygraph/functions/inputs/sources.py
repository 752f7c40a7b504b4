"""The built-in sources of inputs. Each yields None when it has nothing for now, and ends when it has no more."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import Any

from polygraph.functions.inputs.containers import Sequence
from polygraph.functions.inputs.ground import Ground
from polygraph.functions.inputs.numbers import Number
from polygraph.functions.inputs.shape import MISFIT, Part, parts_of, replaced
from polygraph.functions.inputs.text import Text
from polygraph.functions.languages.contract import Arguments

Proposals = Iterator[Arguments | None]
_MOST_EDGES, _MOST_CONSTANTS, _REWEIGH_EVERY = 400, 600, 1000


@dataclass(frozen=True)
class InputSource:
    """Sources are asked in rising `order`."""

    propose: Callable[[Ground], Proposals]
    _: KW_ONLY
    order: int = 50


def _edges(ground: Ground) -> Proposals:
    listed = ground.shape.edges(_MOST_EDGES)
    yield from listed[:8]
    yield from ground.examples
    yield from listed[8:]


def _bases(ground: Ground) -> list[Arguments]:
    admitted = [entry.arguments for entry in ground.pioneers if entry.status == "r"]
    return [*admitted[-1:], *ground.examples[:1], *admitted[:1]] or ground.shape.edges(3)[-1:]


def _constants(ground: Ground) -> Proposals:
    """Each constant, and its neighbours, in each place where it fits."""
    dice, used, given = ground.dice, (0, 0), 0
    while not ground.calls:
        yield None
    while given < _MOST_CONSTANTS:
        numbers, texts = dice.numbers[used[0] :], dice.texts[used[1] :]
        used = len(dice.numbers), len(dice.texts)
        for base in _bases(ground)[:2] if numbers or texts else ():
            for path, shape, _ in list(parts_of(ground.shape, base))[:12]:
                values: list[Any] = []
                if isinstance(shape, Number):
                    values = [shape.write(number + step) for number in numbers[:30] for step in (0, -1, 1)]
                elif isinstance(shape, Text):
                    values = [value for text in texts[:60] if (value := shape.adopt(shape.write(text))) is not MISFIT]
                given += len(values)
                yield from (replaced(base, path, value) for value in values)
        yield None


def _favourites(ground: Ground) -> list[Arguments]:
    """Inputs to mutate, each as often as it deserves: for rare branches, and for passing close to unreached ones."""
    entries = [*ground.pioneers, *ground.entries[-150:]]
    if any(entry.status != "i" for entry in entries):
        entries = [entry for entry in entries if entry.status != "i"]
    else:
        furthest = max((sum(hit < 0 for hit in entry.hits) for entry in entries), default=0)
        entries = [entry for entry in entries if sum(hit < 0 for hit in entry.hits) == furthest]
    counts = Counter(hit for entry in entries for hit in entry.hits)
    frontier, last = set(), None
    for number, site in sorted(ground.sites.items(), key=lambda pair: (pair[1].file, pair[1].line, pair[0])):
        if number in ground.covered:
            last = number
        elif last is not None and ground.sites[last].function == site.function:
            frontier.add(last)
    chosen = [*ground.examples[:40], *ground.seeds[:40]]
    for entry in entries:
        rarest = min((counts[hit] for hit in entry.hits), default=1)
        near = min((counts[hit] for hit in entry.hits & frontier), default=0)
        weight = 1 + 4 // rarest + (8 // near + 1 if near else 0)
        chosen += [entry.arguments] * (weight if entry.status == "r" else 1 + weight // 4)
    return chosen


def _borrow(ground: Ground, value: Arguments) -> Arguments:
    """Put one part of an input, or its length, in another place: faults hide where arguments meet."""
    dice = ground.dice
    if len(parts := list(parts_of(ground.shape, value))[1:40]) < 2:
        return value
    giver, taker = dice.pick(parts), dice.pick(parts)
    new = taker.shape.adopt(giver.value)
    if new is MISFIT and isinstance(taker.shape, Number) and isinstance(giver.shape, Sequence | Text):
        new = taker.shape.write(len(giver.shape.read(giver.value)))
    if new is MISFIT:
        return value
    if (roll := dice.roll()) < 0.4:
        moved = taker.shape.nudged(new, dice.pick((1, -1))) if roll < 0.25 else taker.shape.mutate(new, dice)
        new = new if moved is MISFIT else moved
    return replaced(value, taker.path, new)  # type: ignore[no-any-return]


def _collide(ground: Ground, value: Arguments) -> Arguments:
    """Give several calls on an object the same argument: its faults need one key to come up again."""
    if (
        "other" in value
        and ground.dice.roll() < 0.4
        and ground.shape.fields["other"].adopt(value["self"]) is not MISFIT
    ):
        twin = value | {"other": value["self"]}
        return ground.shape.mutate(twin, ground.dice) if ground.dice.roll() < 0.7 else twin
    groups: dict[object, list[Part]] = {}
    for part in islice(parts_of(ground.shape, value), 80):
        if part.path and isinstance(part.shape, Text | Number):
            groups.setdefault(part.path[-1], []).append(part)
    group = ground.dice.pick([each for each in groups.values() if len(each) > 1] or [[]])
    shared = ground.dice.pick(group).value if group else None
    for part in group:
        if ground.dice.roll() < 0.8 and (new := part.shape.adopt(shared)) is not MISFIT:
            value = replaced(value, part.path, new)
    return value


def _mutations(ground: Ground) -> Proposals:
    dice, shape, recent = ground.dice, ground.shape, ground.recent
    roll = dice.roll
    while True:
        favourites, known = _favourites(ground), len(ground.pioneers)
        for _ in range(_REWEIGH_EVERY):
            if len(ground.pioneers) != known:
                break
            way = roll()
            if way < 0.2 or not favourites:
                value = shape.draw(dice)
            else:
                value = shape.mutate(dice.pick(recent if way < 0.5 and recent else favourites), dice)
            while (way := roll()) < 0.35:
                value = _borrow(ground, value) if way < 0.08 else shape.mutate(value, dice)
            yield _collide(ground, value) if "self" in value and roll() < 0.3 else value


edges = InputSource(_edges, order=10)
constants = InputSource(_constants, order=20)
mutations = InputSource(_mutations, order=100)
