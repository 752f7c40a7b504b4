"""Integers, floats, decimals and JavaScript's numbers."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from polygraph.core.values import encode
from polygraph.functions.inputs.shape import MISFIT, Dice, Shape

_LARGEST = 1.7e308
_WHOLE = (0, 1, -1, 2, 3, 10, 100, -2, 7, 255, 256, 1000, 60, 1024, -100, 65536, 10**6)
_FRACTIONAL = (0.5, -0.5, 0.1, 1.5, 2.5, 0.01, 0.3, 0.005, 1.005, 999.5, 0.999, 1e-9, 1e9, 1e16)
_NON_FINITE = (math.nan, math.inf, -math.inf)


def read_number(value: Any) -> Any:
    """The number that an encoded value stands for, or None."""
    if type(value) in (int, float):
        return value
    tag = value.get("$") if isinstance(value, dict) else None
    if tag in ("int", "bigint"):
        return int(value["value"], 0)
    return float(value["value"]) if tag == "float" else Decimal(value["value"]) if tag == "decimal" else None


def is_finite(number: Any) -> bool:
    return isinstance(number, int) or math.isfinite(number)


class Number(Shape):
    def __init__(self, kind: str, limits: dict[str, Any]) -> None:
        self.kind = kind
        self.multiple = limits.get("multiple")
        self.whole = kind in ("int", "bigint") or bool(limits.get("whole"))
        self.places: int | None = limits.get("places")
        self.low = self._end(limits.get("min", -math.inf), limits.get("above"), +1)
        self.high = self._end(limits.get("max", math.inf), limits.get("below"), -1)
        self.finite = self.whole or bool(limits.get("finite")) or self.low > -math.inf or self.high < math.inf
        self.origin = min(max(0, self.low), self.high)
        #: Larger values have proved slow, and are seldom drawn.
        self.ceiling: float = math.inf
        self._edges = self._find_edges()

    def _end(self, closed: Any, opened: Any, inwards: int) -> Any:
        tighter = max if inwards > 0 else min
        if opened is not None and is_finite(opened):
            if self.whole:
                closed = tighter(closed, math.floor(opened) + 1 if inwards > 0 else math.ceil(opened) - 1)
            else:
                closed = tighter(closed, opened + inwards * max(abs(opened) * 1e-12, 1e-9))
        if self.whole and is_finite(closed):
            return math.ceil(closed) if inwards > 0 else math.floor(closed)
        return closed

    @property
    def is_empty(self) -> bool:
        return bool(self.low > self.high)

    def write(self, number: Any) -> Any:
        """Encoded, after it is brought within the bounds."""
        kind = self.kind
        if type(number) is int and kind == "int" and self.low <= number <= self.high and not self.multiple:
            return number if -(2**53) < number < 2**53 else encode(number)
        if not is_finite(number):
            if not self.finite:
                return encode(Decimal(number) if kind == "decimal" else float(number))
            number = self.origin
        number = min(max(number, self.low), self.high)
        if self.multiple:
            step = type(number)(str(self.multiple)) if isinstance(number, Decimal) else self.multiple
            number = number // step * step
            number += step if number < self.low else 0
        if kind in ("int", "bigint"):
            return encode(int(number)) if kind == "int" else {"$": "bigint", "value": str(int(number))}
        if not isinstance(number, float):
            number = min(max(number, -_LARGEST), _LARGEST)
        if self.whole or self.places is not None:
            number = round(float(number), self.places or 0)
        if kind == "decimal":
            exact = f"{number:.15g}" if isinstance(number, float) else str(number)
            return {"$": "decimal", "value": str(Decimal(exact) + 0)}
        number = float(number) + 0.0
        return int(number) if kind == "number" and number.is_integer() and abs(number) < 2**53 else number

    def _find_edges(self) -> list[Any]:
        near = [end + step for end in (self.low, self.high) if is_finite(end) for step in (0, 1, -1)]
        mixed = [each for pair in zip(_WHOLE[4:], _FRACTIONAL, strict=False) for each in pair]
        listed = [self.origin, *_WHOLE[:4], *near, *(_WHOLE[4:] if self.whole else mixed)]
        if not self.whole and self.origin != round(self.origin):  # after an open bound, start from a round value
            listed.insert(0, math.ceil(self.origin) if self.origin > 0 else math.floor(self.origin))
        found = [self.write(n) for n in listed if self.low <= n <= self.high] or [self.write(self.origin)]
        found += () if self.finite else map(self.write, _NON_FINITE)
        return [each for at, each in enumerate(found) if each not in found[:at]]

    def edges(self) -> list[Any]:
        return self._edges

    def _whole_number(self, dice: Dice) -> Any:
        roll, low, high = dice.roll(), self.low, self.high
        if roll < 0.4:
            return self.origin + int(dice.roll() * 16) - 3
        if roll < 0.55 and dice.numbers:
            return dice.pick(dice.numbers) + int(dice.roll() * 3) - 1
        if roll < 0.7:
            return self.origin + int(dice.roll() * 130) - 10
        if roll < 0.8:
            power = 2 ** int(dice.roll() ** 2 * 65) if roll < 0.75 else 10 ** int(dice.roll() ** 2 * 19)
            return (power + int(dice.roll() * 3) - 1) * (-1 if dice.roll() < 0.15 else 1)
        if roll < 0.9 and low > -math.inf and high < math.inf:
            return int(low) + dice.below(int(high - low) + 1)
        return self.origin + int(2 ** (dice.roll() ** 1.5 * 34)) * (-1 if dice.roll() < 0.2 else 1)

    def _within(self, number: Any, dice: Dice) -> Any:
        if (number > self.ceiling or -number > self.ceiling) and dice.roll() < 0.98:
            number = self.origin + int(dice.roll() * min(self.ceiling, 100))
        low, high = self.low, self.high
        if number < low or number > high:  # folded back, or the bounds would get all the draws
            if low > -math.inf and high < math.inf:
                span = high - low
                return self.write(low + (dice.below(span + 1) if self.whole else span * dice.roll()))
            end = low if number < low else high
            number = end + (end - number)
        return self.write(number)

    def draw(self, dice: Dice) -> Any:
        roll = dice.roll()
        if roll < 0.1 and self.ceiling == math.inf:
            return dice.pick(self._edges)
        number = self._whole_number(dice)
        if not self.whole and roll > (0.7 if self.kind == "number" else 0.4):
            style = dice.roll()
            if style < 0.7:
                number = round(number * dice.pick((1, 1, 1, 0)) + dice.roll(), dice.pick((1, 2, 2, 2, 3)))
            elif style < 0.85 or self.kind == "decimal":
                number = number / dice.pick((2, 4, 10, 100, 1000))
            else:
                number = (dice.roll() - 0.2) * 10.0 ** (dice.below(20) - 8)
        return self._within(number, dice)

    def mutate(self, value: Any, dice: Dice) -> Any:
        number, roll = read_number(value), dice.roll()
        if roll < 0.4 or not is_finite(number):
            return self.draw(dice)
        number = float(number) if self.kind == "decimal" else number
        if roll < 0.7:
            number += dice.pick((1, -1, 1, -1, 2, -2, 10, -10)) if roll < 0.6 else dice.below(71) - 35
        elif roll < 0.85:
            number = dice.pick((number * 2, number // 2, -number, number * 10, number // 10, number * 3))
        elif roll < 0.92 and dice.numbers:
            other = dice.pick(dice.numbers)
            number = dice.pick((number + other, number - other, other * (1 + dice.below(12)), -other))
        elif self.whole:
            number = int(number) ^ 1 << int(dice.roll() ** 2 * 33)
        else:
            number = round(number + dice.pick((0.5, 0.1, -0.1, 0.01, -0.01, 0.005, 0)), dice.pick((0, 1, 2, 3)))
        return self._within(number, dice) if abs(number) < 1e100 else self.draw(dice)

    def simpler(self, value: Any) -> Iterator[Any]:
        number, seen = read_number(value), [value]
        for candidate in self._smaller(float(number) if self.kind == "decimal" else number):
            if self.low <= candidate <= self.high and (encoded := self.write(candidate)) not in seen:
                seen.append(encoded)
                yield encoded

    def _smaller(self, number: Any) -> Iterator[Any]:
        origin = read_number(self._edges[0])
        origin = int(origin) if origin == int(origin) else float(origin)
        if not is_finite(number):
            yield from (origin, 1, -1, 1e9, -1e9)
            return
        if number != int(number):
            yield from (origin, 1, -1, int(number), int(number) + 1, 0.5)
            yield from (round(number, places) for places in range(1, 12))
            places = next((n for n in range(1, 7) if round(number, n) == number), 0)
            scaled = round(number * 10**places)
            yield from (each / 10**places for each in _ladder(0, scaled) if places)
            return
        yield from _ladder(int(origin), int(number))

    def adopt(self, value: Any) -> Any:
        number = read_number(value)
        if number is None or (isinstance(number, Decimal) and self.kind != "decimal"):
            return MISFIT
        tag = value["$"] if isinstance(value, dict) else ""
        if (self.kind == "decimal" and tag != "decimal") or (self.kind == "bigint") != (tag == "bigint"):
            return MISFIT
        if not is_finite(number):
            return MISFIT if self.finite else value
        if self.kind == "int" and not isinstance(number, int):
            return MISFIT
        measured = float(number) if isinstance(number, Decimal) else number  # as the bounds are
        if not self.low <= measured <= self.high or (self.whole and number != int(number)):
            return MISFIT
        written = self.write(number)
        return written if not self.multiple or read_number(written) == number else MISFIT

    def nudged(self, value: Any, amount: int | float) -> Any:
        number = read_number(value)
        if not (is_finite(number) and is_finite(amount)) or max(abs(number), abs(amount)) > 1e100:
            return MISFIT
        moved = (float(number) if self.kind == "decimal" else number) + (round(amount) if self.whole else amount)
        return self.write(moved)

    def every(self, limit: int) -> list[Any] | None:
        if not (self.whole and self.high - self.low < limit) or self.multiple:
            return None
        return list(map(self.write, sorted(range(self.low, self.high + 1), key=abs)))


def _ladder(origin: int, number: int) -> Iterator[int]:
    """Values from `origin` towards `number`, in ever smaller steps."""
    distance, sign = abs(number - origin), 1 if number > origin else -1
    for near in range(min(distance, 12)):
        yield from (origin + near, origin - near)
    if number < 0:
        yield -number
    # A fault at round numbers, or at multiples, has passing values all the way between its cases.
    rounder = [sign * 10**power for power in range(2, 20)] + [number // part for part in (100, 10, 7, 5, 3, 2)]
    yield from (each for each in rounder if abs(each - origin) < distance)
    for shift in range(1, min(distance.bit_length(), 70)):
        yield number - sign * (distance >> shift)
