"""Times both sides on inputs on which they agree."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from time import monotonic
from typing import Any

from polygraph.changes.diff.experiments.bench import Bench
from polygraph.changes.diff.experiments.experiment import Experiment
from polygraph.core.values import canonical
from polygraph.functions.inputs.containers import Sequence
from polygraph.functions.inputs.numbers import Number
from polygraph.functions.inputs.shape import MISFIT, Dice, Shape, Union, parts_of, replaced
from polygraph.functions.inputs.text import Text
from polygraph.functions.languages.contract import Arguments
from polygraph.functions.probe.runner import Manner, Runner

_USUAL_SIZES = (20, 300, 3000)
_ROUNDS, _LEAST_SECONDS, _LONGEST_CALL, _LARGEST = 9, 0.004, 2.0, 200_000


@dataclass
class Timing:
    """Ratios are the old time over the new."""

    experiment: Experiment
    arguments: Arguments
    size: int
    before: float
    after: float
    #: Every round but the most extreme on either hand lay between these.
    low: float
    high: float


def _grown(shape: Shape, value: Any, size: int, style: int) -> Any:
    """Style 0 has distinct items, 1 has few that repeat, and 2 repeats what it was given."""
    dice = Dice(style)
    if isinstance(shape, Number):
        return shape.write(size)
    if isinstance(shape, Text):
        words = (f"w{dice.below(size if style == 0 else 9)} " for _ in range(size))
        text = ((shape.read(value) or "a") * size if style == 2 else "".join(words))[:size]
        return shape.adopt(text if shape.kind == "str" else {"$": shape.kind, "hex": text.encode().hex()})
    assert isinstance(shape, Sequence)
    own = shape.read(value) or shape.item.edges()[1:2]
    numbers = sorted(range(size), key=lambda _: dice.roll())
    items = [
        _varied(shape.item, own[n % len(own)], n if style == 0 else n % 9) if style < 2 else own[n % len(own)]
        for n in numbers
    ]
    return shape.write(items) if size <= shape.longest else MISFIT


def _varied(shape: Shape, item: Any, number: int) -> Any:
    for part in list(parts_of(shape, item)):
        if isinstance(part.shape, Number | Text):
            new = (
                part.shape.write(number)
                if isinstance(part.shape, Number)
                else part.shape.write(f"{part.shape.read(part.value)}{number}")
            )
            item = replaced(item, part.path, new)
    return item


def _inputs(experiment: Experiment, size: int) -> Iterator[Arguments]:
    ground = experiment.ground
    passing = sorted(experiment.passing(30), key=lambda each: -len(list(parts_of(ground.shape, each))))
    for base in [*ground.examples[:1], *passing[:1]]:
        outer = [
            p for p in parts_of(ground.shape, base) if p.path and not any(isinstance(step, int) for step in p.path)
        ]
        sized = [p for p in outer if isinstance(p.shape, Sequence | Text | Number) and not isinstance(p.shape, Union)]
        lists = [part for part in sized if isinstance(part.shape, Sequence)]
        for group in [lists, *([part] for part in sized[:4])]:
            for style in range(3) if group else ():
                grown = base
                for part in group:
                    new = _grown(part.shape, part.value, size, style)
                    grown = grown if new is MISFIT else replaced(grown, part.path, new)
                yield from [grown] * (grown is not base)


def timings(bench: Bench, experiment: Experiment, sizes: list[int], until: float) -> list[Timing]:
    """For each size, the input that favours the new code most."""
    found = []
    with ExitStack() as stack:
        pairing = experiment.pairing
        runners = [stack.enter_context(bench.start(side, pairing.functions[side].target, 1)) for side in (0, 1)]
        for side, runner in enumerate(runners):
            bench.load(runner, side, pairing, {}, traced=False)
        for size in sorted(each for each in sizes or _USUAL_SIZES if each <= _LARGEST):
            rough = []
            for given in {canonical(each): each for each in _inputs(experiment, size)}.values():
                if monotonic() < until and _agree(bench, runners, given) and (times := _round(runners, given, [1, 1])):
                    rough.append((times, given))
            if rough and monotonic() < until:
                # Where a call is very short, one timing says little, so the slowest is taken.
                times, given = max(rough, key=lambda pair: (pair[0][0] + 2e-4) / (pair[0][1] + 2e-4) + pair[0][0] * 1e2)
                found += _measured(experiment, runners, given, size, times)
    return found


def _agree(bench: Bench, runners: list[Runner], given: Arguments) -> bool:
    old, new = (runner.calls([given], Manner(detail=True, seconds=_LONGEST_CALL))[0] for runner in runners)
    return old.status == new.status == "r" and not bench.comparer.differences(old, new)


def _round(runners: list[Runner], given: Arguments, repeats: list[int]) -> list[float] | None:
    times = [
        runner.request("time", 2 * _LONGEST_CALL, given=given, repeats=n)
        for runner, n in zip(runners, repeats, strict=True)
    ]
    return None if None in times else [max(each, 1e-9) for each in times]


def _measured(
    experiment: Experiment, runners: list[Runner], given: Arguments, size: int, rough: list[float]
) -> list[Timing]:
    repeats = [max(1, min(int(_LEAST_SECONDS / each), 200, 100_000 // size)) for each in rough]
    rounds = []
    for turn in range(_ROUNDS if max(rough) < 0.2 else 5):
        order = -1 if turn % 2 else 1
        if not (times := _round(runners[::order], given, repeats[::order])):
            return []
        rounds.append(times[::order])
    ratios = sorted(old / new for old, new in rounds)
    before, after = (statistics.median(each[side] for each in rounds) for side in (0, 1))
    return [Timing(experiment, given, size, before, after, ratios[1], ratios[-2])]
