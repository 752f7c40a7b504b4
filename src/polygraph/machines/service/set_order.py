"""Finds code that depends on the order of a set of numbers, which no hash seed changes and no state records.

That order comes from the set's past: which of two colliding members came first, and how large it once was.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from random import Random
from typing import Any

from polygraph.core.evidence import Note, Verdict
from polygraph.core.values import attributes
from polygraph.machines.model.source import locate
from polygraph.machines.search.examine import Row
from polygraph.machines.search.recheck import fresh_row
from polygraph.machines.search.reference import ReferenceSearch
from polygraph.machines.search.worlds import Diverged
from polygraph.machines.state.kinds import SET, NotCopyable
from polygraph.machines.state.snapshot import Key, Snapshots
from polygraph.machines.state.world import World

#: Fills an empty set with these members.
Filling = Callable[[set[Any], list[Any]], None]
#: The calls made under each filling, and the fewest states whatever that takes.
_MOST_CALLS, _FEWEST_STATES = 2000, 16
_PASSING_MEMBERS = [number + 0.25 for number in range(24)]


def _forwards(made: set[Any], members: list[Any]) -> None:
    made.update(members)


def _backwards(made: set[Any], members: list[Any]) -> None:
    made.update(members[::-1])


def _once_larger(made: set[Any], members: list[Any]) -> None:
    made.update(members)
    passing = [each for each in _PASSING_MEMBERS if each not in made]
    made.update(passing)
    for each in passing:  # one at a time, or the table would shrink again
        made.discard(each)


def _order(filling: Filling, members: list[Any]) -> list[int]:
    filling(made := set[Any](), members)
    return list(map(id, made))


def _holds_text(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return any(map(_holds_text, value))
    if hasattr(type(value), "__dataclass_fields__"):
        return any(map(_holds_text, attributes(value).values()))
    return isinstance(value, str | bytes)


def _unsettled_sets(snapshots: Snapshots) -> dict[int, list[Any]]:
    """The members of each set that can come in another order, by node. Those with text are tried under hash seeds."""
    found, values = {}, snapshots.atoms.values
    for number, (kind, _, references) in enumerate(snapshots.nodes.listed):
        if kind is SET and len(references) > 1 and min(references) >= 0 and not _holds_text(values[references[0]]):
            members = [values[reference] for reference in references]
            if not _order(_forwards, members) == _order(_backwards, members) == _order(_once_larger, members):
                found[number] = members
    return found


class _Trial:
    def __init__(self, search: ReferenceSearch, unsettled: dict[int, list[Any]]) -> None:
        self._search, self._unsettled = search, unsettled

    def _world(self, image: Key, state: int | None, filling: Filling) -> World:
        search, objects = self._search, list[Any]()
        if search.copying or state is None:
            objects = search.worlds.copier.build(image)
        else:
            image = search.snapshots.image(search.worlds.replay(search.path_to(state)), objects)
        for number, made in zip(image, objects, strict=False):
            if number in self._unsettled:
                made.clear()
                filling(made, self._unsettled[number])
        return World(search.snapshots, objects[0])

    def _row(self, image: Key, state: int | None, filling: Filling) -> Row:
        key = image if state is None else self._search.keys[state]
        return fresh_row(self._search.examiner, set(), -1, key, partial(self._world, image, state, filling))

    def swayed(self, image: Key, state: int | None) -> list[int]:
        """The calls whose outcome changes with the order, and with nothing else."""
        try:
            usual, *others = (self._row(image, state, filling) for filling in (_forwards, _backwards, _once_larger))
        except (NotCopyable, Diverged):
            return []
        differing = sorted({call for row in others for call in usual | row if usual.get(call) != row.get(call)})
        return differing if differing and self._row(image, state, _forwards) == usual else []


def _candidates(search: ReferenceSearch, tabled: dict[Key, str], sets: Iterable[int]) -> dict[Key, int | None]:
    """States with such a set, and their numbers. The first for each action lead, and the others follow at random."""
    is_settled, calls = set(sets).isdisjoint, search.examiner.spec.calls
    states: dict[Key, int | None] = {key: None for key in tabled if not is_settled(key)}
    states |= {image: state for state, image in enumerate(search.images[: search.expanded]) if not is_settled(image)}
    firsts: dict[str, Key] = {}
    for image, state in states.items():
        names = [tabled[image]] if state is None else [calls[call].name for call in search.rows.get(state, ())]
        for name in names:
            firsts.setdefault(name, image)
    shuffled = Random(0).sample(list(states), len(states))
    return {image: states[image] for image in (*firsts.values(), *shuffled)}


def set_order_notes(search: ReferenceSearch, tabled: dict[Key, str]) -> Iterator[Note]:
    """`tabled` has the states at which an action made a table entry, with its name."""
    if not (unsettled := _unsettled_sets(search.snapshots)):
        return
    trial, calls = _Trial(search, unsettled), search.examiner.spec.calls
    most = max(_MOST_CALLS // len(calls), _FEWEST_STATES)
    for image, state in islice(_candidates(search, tabled, unsettled).items(), most):
        if swayed := trial.swayed(image, state):
            call, paths = calls[swayed[0]], search.snapshots.paths(image)[0]
            where = " or ".join(f"`{path}`" for at, path in enumerate(paths) if image[at] in unsettled)
            message = (
                f"`{call.name}` depends on the order of the set {where}. That order comes from how the set was filled, "
                "which a state does not record, so some runs may not have been searched."
            )
            remedy = "Take members with `min` or `sorted`, or keep them in a list or dict."
            yield Note("set-order", message, locate(call.function), remedy, Verdict.INCONCLUSIVE)
            return
