"""Runs a sample of the search again, on replayed machines, to catch unfaithful copies and changing globals."""

from random import Random

from polygraph.machines.search.examine import REPEATS, Examiner, Row
from polygraph.machines.search.ledger import Ledger
from polygraph.machines.search.reference import ReferenceSearch
from polygraph.machines.search.worlds import Diverged, Source
from polygraph.machines.state.snapshot import Key

_ALL_UP_TO, _FIRST, _SAMPLED = 256, 48, 96
#: Replays in one pass take at most about this many steps.
_STEP_BUDGET = 150_000


class UnfaithfulCopy(Exception):
    """A copy behaved unlike the real thing, though nothing readable told them apart."""


def sample_states(search: ReferenceSearch) -> list[int]:
    """The first states, the first at which each call did something, and a seeded choice of the others."""
    kept = list(search.rows)
    if len(kept) > _ALL_UP_TO:
        kept = [*kept[:_FIRST], *search.landmarks.values(), *Random(len(kept)).sample(kept, _SAMPLED)]
    chosen, steps = [], 0
    for state in dict.fromkeys(kept):
        cost = (search.depth_of(state) + 1) * len(search.examiner.spec.calls)
        if steps + cost <= _STEP_BUDGET or not chosen:
            chosen.append(state)
            steps += cost
    return sorted(chosen)


def fresh_row(search: ReferenceSearch, state: int, key: Key, source: Source) -> Row:
    """A state's row with every rule judged, leaving no trace in the search's ledger."""
    examiner = Examiner(search.examiner.spec, search.snapshots, Ledger(search.examiner.spec))
    examiner.ledger.abandoned = search.ledger.abandoned | set(search.ledger.hangs)
    examiner.fatal = search.examiner.fatal
    row = examiner.examine(state, key, source, lambda *_: None)
    return {call: entry for call, entry in row.items() if examiner.spec.calls[call].name not in examiner.ledger.abandoned}


def recheck(search: ReferenceSearch, *, globals_change: bool) -> int:
    """Record any nondeterminism in the ledger, and return how many states were run again. Raises UnfaithfulCopy."""
    ledger, snapshots = search.ledger, search.snapshots
    states = sample_states(search)
    for state in states + (states[:_FIRST] * REPEATS if globals_change else []):
        # One cause would otherwise be blamed on every action that comes after it.
        if any(kind == "nondeterminism" for kind, _ in ledger.suspects):
            break
        replays = search.worlds.by_replay(search.path_to(state))
        try:
            if snapshots.identity(replays()[0]) == search.keys[state]:
                _compare(search, state, replays)
                continue
        except Diverged:
            pass
        _blame_the_path(search, state)
    return len(states)


def _differing(search: ReferenceSearch, first: Row, second: Row) -> list[int]:
    calls, ledger = search.examiner.spec.calls, search.ledger
    differing = sorted(number for number in first.keys() | second.keys() if first.get(number) != second.get(number))
    return [n for n in differing if calls[n].name not in ledger.hangs and calls[n].name not in ledger.abandoned]


def _compare(search: ReferenceSearch, state: int, replays: Source) -> None:
    ledger, key, calls = search.ledger, search.keys[state], search.examiner.spec.calls
    again = fresh_row(search, state, key, replays)
    # A rule that has retired is missing from later rows.
    differing = [n for n in _differing(search, search.rows[state], again) if not ledger.decided(calls[n]) or n in search.rows[state]]
    if not differing:
        return
    if search.copying and (copies := search.worlds.by_copy(search.images[state])):
        as_before = [fresh_row(search, state, key, copies) for _ in range(3)]
        as_replayed = [fresh_row(search, state, key, replays) for _ in range(3)]
        steady = all(row.get(n) == search.rows[state].get(n) for row in as_before for n in differing)
        if steady and all(row == again for row in as_replayed):
            raise UnfaithfulCopy
    for call in (calls[number] for number in differing):
        move, rule = (call, None) if call.role == "action" else (None, call)
        ledger.suspect("nondeterminism", call.name, state, move, rule)


def _blame_the_path(search: ReferenceSearch, state: int) -> None:
    """The state could not be reached again. Find the step that went another way."""
    if state == 0:
        search.ledger.suspect("nondeterminism", "__init__", 0)
        return
    parent = search.parents[state]
    try:
        arrives = search.snapshots.identity(search.worlds.replay(search.path_to(parent))) == search.keys[parent]
    except Diverged:
        arrives = False
    if not arrives:
        return _blame_the_path(search, parent)
    move = search.examiner.spec.moves[search.moves[state]]
    if search.copying and (copies := search.worlds.by_copy(search.images[parent])):
        outcomes = [search.examiner.outcome_of(copies()[0], search.keys[parent], move) for _ in range(REPEATS)]
        if all(isinstance(outcome, tuple) and outcome[0] == search.keys[state] for outcome in outcomes):
            raise UnfaithfulCopy
    search.ledger.suspect("nondeterminism", move.name, parent, move)
    return None
