"""Objects, as the constructor call and the earlier method calls that make them; and the rarer standard values."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from polygraph.functions.inputs.containers import Record
from polygraph.functions.inputs.shape import MISFIT, Dice, Path, Shape

_MOST_CALLS = 12


class Made(Shape):
    def __init__(self, name: str, constructor: Record) -> None:
        self.name, self.constructor = name, constructor
        self.methods: dict[str, Record] = {}

    def _write(self, arguments: dict[str, Any], calls: list[Any]) -> Any:
        return {"$": "call", "class": self.name, "args": arguments, "then": calls[:_MOST_CALLS]}

    def _call(self, dice: Dice) -> list[Any]:
        name = dice.pick(list(self.methods))
        return [name, self.methods[name].draw(dice)]

    def edges(self) -> list[Any]:
        return self._edges

    @cached_property
    def _edges(self) -> list[Any]:
        bare = self.constructor.edges()
        used = [
            self._write(arguments, [[name, given]] * times)
            for times in (1, 2)
            for name, method in list(self.methods.items())[:6]
            for given in method.edges(2)
            for arguments in bare[1:2] or bare
        ]
        return [self._write(arguments, []) for arguments in bare[:12]] + used

    def draw(self, dice: Dice) -> Any:
        count = dice.pick((0, 0, 1, 1, 2, 3, 5)) if self.methods and dice.depth < 2 else 0
        dice.depth += 1
        made = self._write(self.constructor.draw(dice), [self._call(dice) for _ in range(count)])
        dice.depth -= 1
        return made

    def mutate(self, value: Any, dice: Dice) -> Any:
        arguments, calls, roll = value["args"], list(value["then"]), dice.roll()
        if roll < 0.05:
            return self.draw(dice)
        at = dice.below(len(calls))
        dice.depth += 1
        if not self.methods or (roll < 0.35 and self.constructor.fields):
            arguments = self.constructor.mutate(arguments, dice)
        elif roll < 0.6 or not calls:
            calls.insert(dice.pick((len(calls), at)), self._call(dice))
        elif roll < 0.8:
            calls[at] = [calls[at][0], self.methods[calls[at][0]].mutate(calls[at][1], dice)]
        elif roll < 0.9:
            calls.append(calls[at])
        else:
            del calls[at]
        dice.depth -= 1
        return self._write(arguments, calls)

    def simpler(self, value: Any) -> Iterator[Any]:
        calls = value["then"]
        for size in (len(calls), 2, 1) if calls else ():
            yield from (self._write(value["args"], calls[:at] + calls[at + size :]) for at in range(len(calls)))

    def adopt(self, value: Any) -> Any:
        if not (isinstance(value, dict) and value.get("$") == "call" and value["class"] == self.name):
            return MISFIT
        if any(name not in self.methods for name, _ in value["then"]):
            return MISFIT
        arguments = self.constructor.adopt(value["args"])
        calls = [[name, self.methods[name].adopt(given)] for name, given in value["then"]]
        fits = arguments is not MISFIT and all(given is not MISFIT for _, given in calls)
        return self._write(arguments, calls) if fits else MISFIT

    def children(self, value: Any) -> Iterable[tuple[Path, Shape, Any]]:
        yield ("args",), self.constructor, value["args"]
        for at, (name, given) in enumerate(value["then"]):
            yield ("then", at, 1), self.methods[name], given


class Function(Shape):
    """One that returns a fixed value; or its argument, where no result type is declared."""

    def __init__(self, returns: Shape | None) -> None:
        self.returns = returns

    def edges(self) -> list[Any]:
        if self.returns is None:
            return [{"$": "function"}]
        return [{"$": "function", "returns": value} for value in self.returns.edges()[:5]]

    def draw(self, dice: Dice) -> Any:
        return {"$": "function", "returns": self.returns.draw(dice)} if self.returns else {"$": "function"}

    def adopt(self, value: Any) -> Any:
        return value if isinstance(value, dict) and value.get("$") == "function" else MISFIT

    def children(self, value: Any) -> Iterable[tuple[Path, Shape, Any]]:
        return [(("returns",), self.returns, value["returns"])] if self.returns and "returns" in value else ()


class Textual(Shape):
    """A value that its tag and text determine, such as a UUID."""

    def __init__(self, tag: str, listed: Iterable[str], drawn: Callable[[Dice], str]) -> None:
        self._tag, self._drawn = tag, drawn
        self._edges = [{"$": tag, "value": text} for text in listed]

    def edges(self) -> list[Any]:
        return self._edges

    def draw(self, dice: Dice) -> Any:
        return {"$": self._tag, "value": self._drawn(dice)}

    def simpler(self, value: Any) -> Iterable[Any]:
        return self._edges[: self._edges.index(value)] if value in self._edges else self._edges

    def adopt(self, value: Any) -> Any:
        return value if isinstance(value, dict) and value.get("$") == self._tag else MISFIT
