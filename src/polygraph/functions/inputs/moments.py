"""Dates, times and durations."""

import calendar
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any

from polygraph.core.values import decode, encode
from polygraph.functions.inputs.numbers import Number, read_number
from polygraph.functions.inputs.shape import MISFIT, Dice, Shape

_SIMPLEST = datetime(2000, 1, 1)
_DAYS = ["2000-01-01", "2024-02-29", "2023-12-31", "2023-01-31", "2023-02-28", "2021-01-01", "2024-12-30"]
_DAYS += ["2023-03-31", "2023-06-15", "2024-03-10", "2024-11-03", "1970-01-01", "1969-12-31", "2038-01-19"]
_DAYS += ["2100-02-28", "1900-03-01"]
_TIMES = (time(), time(23, 59, 59), time(12), time(0, 30), time(9, 5, 7, 500_000), time(23, 59, 59, 999_000))
_ZONES = (UTC, UTC, *(timezone(timedelta(hours=hours)) for hours in (1, -8, 5.5, 14, -3.5)))
_STEPS = tuple(timedelta(seconds=n) for n in (1, 60, 1800, 3600, 86_400, 86_400, 2 * 86_400, 7 * 86_400, 30 * 86_400))
_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")
_DAY = 86_400


def measure(value: Any) -> int | float | None:
    """An encoded number, or a date or duration in seconds."""
    if (number := read_number(value)) is not None:
        return number if isinstance(number, int) else float(number)
    if not (isinstance(value, dict) and value.get("$") in ("date", "datetime", "time", "timedelta")):
        return None
    with suppress(ValueError, KeyError):
        span = decode(value) if value["$"] == "timedelta" else _read(value).replace(tzinfo=None) - _SIMPLEST
        return float(span.total_seconds())
    return None


def _read(value: dict[str, Any]) -> datetime:
    text = value["value"]
    return datetime.fromisoformat(f"2000-01-01 {text}" if value["$"] == "time" else text)


class Moment(Shape):
    """Years stay between 1900 and 2200, unless a bound asks for others: the calendar's ends are merely huge."""

    def __init__(self, kind: str, limits: dict[str, Any]) -> None:
        self.kind = kind
        self.zoned: bool | None = limits.get("zoned")
        self.only_utc = bool(limits.get("utc"))
        years = limits.get("year", {})
        self.first = int(max(1, years.get("min", years.get("above", min(1900, years.get("max", 1900))))))
        self.last = int(min(9999, years.get("max", years.get("below", max(2200, self.first)))))

    def write(self, moment: datetime) -> Any:
        if not self.first <= moment.year <= self.last:
            moment = _with(moment, "year", min(max(moment.year, self.first), self.last))
        if self.only_utc:
            moment = moment.replace(tzinfo=UTC, microsecond=moment.microsecond // 1000 * 1000)
        elif self.zoned is not None:
            moment = moment.replace(tzinfo=moment.tzinfo or UTC if self.zoned else None)
        shown: date | time = moment.date() if self.kind == "date" else moment.time() if self.kind == "time" else moment
        return {"$": self.kind, "value": shown.isoformat() if self.only_utc else str(shown)}

    def edges(self) -> list[Any]:
        moments = [datetime.fromisoformat(day) for day in _DAYS] if self.kind != "time" else []
        late = [datetime.combine(date(2023, 12, 31), each) for each in _TIMES] if self.kind != "date" else []
        return list(map(self.write, moments[:4] + late + moments[4:]))

    def draw(self, dice: Dice) -> Any:
        roll = dice.roll()
        if roll < 0.1 and (known := [each for each in dice.others if each["$"] == self.kind]):
            return self.mutate(self.write(_read(dice.pick(known))), dice)
        if roll < 0.25:
            moment = datetime.fromisoformat(dice.pick(_DAYS))
        else:
            year = 2019 + dice.below(8) if roll < 0.75 else self.first + dice.below(self.last - self.first + 1)
            day = dice.pick((1, 28, 29, 30, 31)) if dice.roll() < 0.4 else 1 + dice.below(31)
            moment = _with(datetime(year, 1 + dice.below(12), 1), "day", day)
        clock = dice.pick(_TIMES) if dice.roll() < 0.4 else time(dice.below(24), dice.below(60), dice.pick((0, 0, 30)))
        zone = dice.pick(_ZONES) if self.zoned or dice.roll() < 0.1 else None
        return self.write(datetime.combine(moment, clock, zone))

    def mutate(self, value: Any, dice: Dice) -> Any:
        moment, roll = _read(value), dice.roll()
        with suppress(ValueError, OverflowError):
            if roll < 0.35:
                return self.write(moment + dice.pick(_STEPS) * dice.pick((1, -1)))
            if roll < 0.8:
                field = dice.pick(_FIELDS[3:6] if self.kind == "time" else _FIELDS[: 3 if self.kind == "date" else 6])
                known = int(dice.pick(dice.numbers)) if dice.numbers else 0
                own = getattr(moment, field)
                return self.write(_with(moment, field, dice.pick((known, own + 1, own - 1, 0, 12, dice.below(32)))))
        return self.draw(dice)

    def simpler(self, value: Any) -> Iterator[Any]:
        moment = _read(value)
        candidates = [_SIMPLEST, moment.replace(tzinfo=None), datetime.combine(moment, time(), moment.tzinfo)]
        candidates += [moment.replace(tzinfo=UTC)] * bool(moment.tzinfo)
        for field in _FIELDS:
            own, least = getattr(moment, field), getattr(_SIMPLEST, field)
            nearer = range(least, least + min(abs(own - least), 31 if field != "microsecond" else 1))
            candidates += [_with(moment, field, number) for number in nearer]
        return (each for each in map(self.write, candidates) if each != value)

    def adopt(self, value: Any) -> Any:
        if not (isinstance(value, dict) and value.get("$") == self.kind):
            return MISFIT
        moment = _read(value)
        fits = self.first <= moment.year <= self.last and self.zoned in (None, moment.tzinfo is not None)
        return self.write(moment) if fits or self.kind == "time" else MISFIT

    def nudged(self, value: Any, amount: int | float) -> Any:
        with suppress(OverflowError, ValueError):
            return self.write(_read(value) + timedelta(seconds=round(amount * (60 if self.kind == "time" else _DAY))))
        return MISFIT


def _with(moment: datetime, field: str, number: int) -> datetime:
    """With one field changed, and the day brought within its month."""
    fields: dict[str, Any] = {"year": moment.year, "month": moment.month, "day": moment.day, field: number}
    fields["day"] = min(fields["day"], calendar.monthrange(fields["year"], fields["month"])[1])
    return moment.replace(**fields)


class Duration(Shape):
    _SECONDS = Number("float", {"min": -3650 * _DAY, "max": 36_500 * _DAY, "places": 3})

    def _write(self, seconds: float) -> Any:
        return encode(timedelta(seconds=self._SECONDS.write(seconds)))

    def _seconds(self, value: Any) -> float:
        return timedelta(*value["items"]).total_seconds()

    def edges(self) -> list[Any]:
        return list(map(self._write, (0, 1, -1, 60, 3600, _DAY, _DAY - 1, _DAY + 1, 0.5, 59.9, -_DAY, 365 * _DAY)))

    def draw(self, dice: Dice) -> Any:
        unit = dice.pick((1, 1, 60, 3600, _DAY))
        return self._write(self._SECONDS.draw(dice) if unit == 1 else unit * (dice.below(70) - 5) + dice.below(3) - 1)

    def mutate(self, value: Any, dice: Dice) -> Any:
        return self._write(self._SECONDS.mutate(self._seconds(value), dice)) if dice.roll() < 0.6 else self.draw(dice)

    def simpler(self, value: Any) -> Iterator[Any]:
        return map(self._write, self._SECONDS.simpler(self._seconds(value)))

    def adopt(self, value: Any) -> Any:
        return value if isinstance(value, dict) and value.get("$") == "timedelta" else MISFIT

    def nudged(self, value: Any, amount: int | float) -> Any:
        return self._write(self._seconds(value) + amount) if abs(amount) < 1e12 else MISFIT
