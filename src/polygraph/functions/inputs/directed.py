"""Inputs that turn a comparison, in the function or in a condition.

Each part of an input is nudged to see how the two sides of each comparison move. The part is then moved to where they
would meet. An input that brought two sides closer than any before is worked on again, which solves curves too.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from polygraph.functions.inputs.ground import Ground
from polygraph.functions.inputs.moments import measure
from polygraph.functions.inputs.numbers import Number, is_finite
from polygraph.functions.inputs.shape import MISFIT, Dice, Part, Union, parts_of, replaced
from polygraph.functions.inputs.sources import InputSource, Proposals
from polygraph.functions.inputs.text import Text
from polygraph.functions.languages.contract import Arguments

_MOST_PARTS, _MOST_PROPOSALS, _MOST_ROUNDS = 14, 150, 8
#: Once no input is waiting, one in this many calls starts another attempt.
_IDLE_CALLS = 600
_BYTE_ORDERS: tuple[Literal["big", "little"], ...] = ("big", "little")
Gaps = dict[tuple[int, int], int | float]


def _gaps(comparisons: list[Any]) -> Gaps:
    """The difference between the sides of each comparison, by site and turn."""
    gaps: Gaps = {}
    turns = Counter[int]()
    for site, left, right in comparisons:
        a, b = measure(left), measure(right)
        if a is not None and b is not None and is_finite(a) and is_finite(b) and max(abs(a), abs(b)) < 1e100:
            turns[site] += 1
            gaps[site, turns[site]] = a - b
    return gaps


def _texts(part: Part, comparisons: list[Any]) -> Iterator[Any]:
    shape = part.shape
    assert isinstance(shape, Text)
    own = shape.read(part.value)
    for _, *sides in comparisons:
        if not all(
            isinstance(side, str) if shape.kind == "str" else isinstance(side, dict) and "hex" in side for side in sides
        ):
            continue
        left, right = map(shape.read, sides)
        for seen, wanted in ((left, right), (right, left)) if left != right else ():
            at = own.lower().find(seen.lower())
            if at >= 0 and (seen or not own):
                before, after = own[:at], own[at + len(seen) :]
                tries = [wanted, wanted + seen, seen + wanted] if len(seen) > 1 or seen == own else [wanted]
                yield from (shape.write(before + each + after) for each in tries)


def _packed(part: Part, comparisons: list[Any]) -> Iterator[Any]:
    """Numbers that were read out of bytes, or out of digits, replaced by those that they were compared with."""
    shape = part.shape
    assert isinstance(shape, Text)
    own = shape.read(part.value)
    pairs = {
        (a, b): None
        for _, *sides in comparisons
        for a, b in (sides, sides[::-1])
        if type(a) is type(b) is int and a != b
    }
    for seen, wanted in list(pairs)[:40]:
        spellings = [(str(seen), str(wanted + step)) for step in (0, 1, -1)]
        for size in (1, 2, 4) if shape.kind != "str" else ():
            if min(seen, wanted) >= 0 and max(seen, wanted) < 256**size:
                spellings += [
                    (seen.to_bytes(size, order).decode("latin-1"), wanted.to_bytes(size, order).decode("latin-1"))
                    for order in _BYTE_ORDERS
                ]
        for old, new in spellings:
            places = [at for at in range(min(len(own), 64)) if own.startswith(old, at)][:8]
            yield from (shape.write(own[:at] + new + own[at + len(old) :]) for at in places)


class _Director:
    def __init__(self, ground: Ground) -> None:
        self._ground = ground
        self._closest: dict[int, float] = {}

    def proposals(self) -> Proposals:
        ground = self._ground
        pioneers = entries = idle_since = 0
        while True:
            if pioneers < len(ground.pioneers):
                start, pioneers = ground.pioneers[pioneers].arguments, pioneers + 1
            elif ground.calls - idle_since < _IDLE_CALLS or not ground.entries:
                yield None
                continue
            elif entries < len(ground.entries) and ground.dice.roll() < 0.6:
                start, entries = ground.entries[entries].arguments, entries + 1
            else:
                start = ground.dice.pick(ground.recent) if ground.recent else ground.shape.draw(ground.dice)
            yield from self._pursue(start)
            idle_since = ground.calls
            yield None

    def _pursue(self, start: Arguments) -> Iterator[Arguments]:
        for _ in range(_MOST_ROUNDS):
            aimed, others = self._solutions(start)
            yield from others
            closer = None
            for candidate, comparisons in zip(aimed, self._ground.compare(aimed), strict=True):
                closer = candidate if self._comes_closer(_gaps(comparisons)) else closer
            if closer is None:
                return
            start = closer

    def _comes_closer(self, gaps: Gaps) -> bool:
        closer = False
        for (site, _), gap in gaps.items():
            if abs(gap) < self._closest.get(site, float("inf")):
                self._closest[site], closer = abs(gap), closer or gap != 0
        return closer

    def _solutions(self, start: Arguments) -> tuple[list[Arguments], list[Arguments]]:
        """Inputs on which two numbers should meet; and their neighbours, and inputs on which two texts should."""
        ground, dice = self._ground, self._ground.dice
        parts = [part for part in parts_of(ground.shape, start) if not isinstance(part.shape, Union)]
        while len(parts) > _MOST_PARTS:
            del parts[dice.below(len(parts))]
        nudges = [(part, amount, moved) for part in parts for amount, moved in _nudges(part, dice)]
        base, *after = ground.compare([start, *(replaced(start, part.path, moved) for part, _, moved in nudges)])
        dice.learn(side for _, *sides in base for side in sides if isinstance(side, str) and len(side) < 20)
        self._comes_closer(gaps := _gaps(base))
        aimed, others = [], []
        for (part, amount, _), comparisons in zip(nudges, after, strict=True):
            moved = _gaps(comparisons)
            shifts = [(gap, shift) for key, gap in gaps.items() if (shift := moved.get(key, gap) - gap)]
            moves = [-gap * amount / shift for gap, shift in shifts]
            # Exact, where a float would lose the last digits of a large integer.
            moves += [-gap * amount // shift for gap, shift in shifts if abs(gap) > 2**50]
            for move in dict.fromkeys(moves):
                aimed += _placed(start, part, [part.shape.nudged(part.value, move)])
                others += _placed(start, part, [part.shape.nudged(part.value, move + step) for step in (1, -1)])
        for part in parts:
            if isinstance(part.shape, Text):
                others += _placed(start, part, list(map(part.shape.adopt, (*_texts(part, base), *_packed(part, base)))))
            elif isinstance(part.shape, Number):  # where the value itself is compared, or is a key
                wanted = [b for _, *sides in base for a, b in (sides, sides[::-1]) if a == part.value != b]
                others += _placed(start, part, list(map(part.shape.adopt, wanted)))
        for found in (aimed, others):
            while len(found) > _MOST_PROPOSALS:
                del found[dice.below(len(found))]
        return aimed, others


def _nudges(part: Part, dice: Dice) -> Iterator[tuple[int, Any]]:
    """A small step, and for a number longer ones that cross a rounding or a division."""
    for size in (
        (1, dice.pick((4, 16, 60)), dice.pick((1024, 3600, 2**16, 10**6, 2**24)))
        if isinstance(part.shape, Number)
        else (1,)
    ):
        for amount in (size, -size):
            moved = part.shape.nudged(part.value, amount)
            if moved is not MISFIT and moved != part.value:
                actual = (
                    (measure(moved) or 0) - (measure(part.value) or 0) if isinstance(part.shape, Number) else amount
                )
                yield actual, moved  # type: ignore[misc]
                break


def _placed(start: Arguments, part: Part, values: list[Any]) -> list[Arguments]:
    return [replaced(start, part.path, value) for value in values if value is not MISFIT and value != part.value]


comparisons = InputSource(lambda ground: _Director(ground).proposals(), order=30)
