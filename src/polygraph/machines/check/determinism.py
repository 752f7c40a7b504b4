"""Compares the search's edges with those of other processes, which have other hash seeds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import Worker, WorkerDied
from polygraph.machines.check.confirm import Suspicion
from polygraph.machines.check.explore import Exploration
from polygraph.machines.check.lowered import LoweredRun

_EDGES_PER_ACTION = 24


@dataclass
class Comparison:
    #: States whose every edge was compared with the twin's.
    states: int = 0
    seeds: int = 1
    suspicions: list[Suspicion] = field(default_factory=list)
    trouble: str = ""


def compare_seeds(exploration: Exploration, lowered: LoweredRun | None, outcome: dict[str, Any]) -> Comparison:
    comparison = Comparison(trouble=exploration.twin_trouble)
    extra = exploration.start_more_seeds(needed=outcome["hashes"])
    try:
        if not exploration.twin_trouble:
            count = min(exploration.twinned, exploration.result["expanded"])
            ours, theirs = (exploration.ask("prints", w, count=count) for w in (exploration.primary, exploration.twin))
            comparison.states = next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b), count)
            comparison.seeds += 1
            if comparison.states < exploration.result["expanded"]:
                paths = exploration.ask("paths", states=[comparison.states]) + exploration.ask("sample")
                paths += exploration.ask("suspect_paths", exploration.twin)
                comparison.suspicions += _survey(exploration, sorted(paths, key=len), outcome["spared"])
        if extra:
            paths = exploration.ask("edges", each=_EDGES_PER_ACTION) + (
                lowered.edges(_EDGES_PER_ACTION) if lowered else []
            )
            comparison.suspicions += _compare_ends(exploration, extra, sorted(paths, key=len))
            comparison.seeds += len(extra)
    except WorkerDied as death:
        comparison.trouble = death.cause
    except Halt as halt:
        comparison.trouble = f"the comparison was cut short ({halt.args[0]})"
    for worker in extra:
        worker.close()
    return comparison


def _ask_all(exploration: Exploration, others: list[Worker], method: str, **arguments: object) -> list[Any]:
    workers = [exploration.primary, *others]
    for worker in workers:
        worker.send(method, exploration.session.limits(grace=True), **arguments)
    return [worker.receive() for worker in workers]


def _survey(exploration: Exploration, paths: list[list[int]], spared: list[str]) -> Iterable[Suspicion]:
    """Every call at the end of each path, in the primary and the twin."""
    session, blamed = exploration.session, dict[str, Suspicion]()
    rows = _ask_all(exploration, [exploration.twin], "survey", paths=paths, spared=spared)
    for path, ours, theirs in zip(paths, *rows, strict=True):
        differing = sorted(int(call) for call in ours | theirs if ours.get(call) != theirs.get(call))
        # Where the path itself led elsewhere, replay will find the step to blame.
        for call in differing[:1] if -1 in differing else differing:
            name = session.call_of(call)[0] if call >= 0 else "__init__"
            is_move = 0 <= call < session.description["moves"]
            rule = None if is_move or call < 0 else call
            blamed.setdefault(name, Suspicion("nondeterminism", name, [*path, call] if is_move else path, rule))
    return blamed.values()


def _compare_ends(exploration: Exploration, extra: list[Worker], paths: list[list[int]]) -> Iterable[Suspicion]:
    """The last step of each path, under each further seed."""
    session, blamed = exploration.session, dict[str, Suspicion]()
    ends = _ask_all(exploration, list(map(session.ready, extra)), "ends", paths=paths)
    for path, ours, *theirs in zip(paths, *ends, strict=True):
        if seeds := tuple(worker.hash_seed for worker, end in zip(extra, theirs, strict=True) if end != ours):
            name = session.call_of(path[-1])[0]
            blamed.setdefault(name, Suspicion("nondeterminism", name, path, seeds=seeds[:1]))
    return blamed.values()
