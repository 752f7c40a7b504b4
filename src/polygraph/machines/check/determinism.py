"""Compares the search's edges with those of other processes, which have other hash seeds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import Worker, WorkerDied
from polygraph.machines.check.confirm import Suspicion
from polygraph.machines.check.explore import Exploration

_SURVEYED_STATES = 24


@dataclass
class Comparison:
    #: States whose every edge was compared with the twin's.
    states: int = 0
    seeds: int = 1
    suspicions: list[Suspicion] = field(default_factory=list)
    trouble: str = ""


def compare_seeds(exploration: Exploration, outcome: dict[str, Any]) -> Comparison:
    session = exploration.session
    comparison = Comparison(trouble=exploration.twin_trouble)
    extra = exploration.start_more_seeds()
    try:
        paths: list[list[int]] = []
        if not exploration.twin_trouble:
            count = min(exploration.twinned, exploration.result["expanded"])
            ours, theirs = (exploration.ask("prints", w, count=count) for w in (exploration.primary, exploration.twin))
            comparison.states = next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b), count)
            comparison.seeds += 1
            paths = exploration.ask("paths", states=[comparison.states] if comparison.states < count else [])
        behind = not exploration.twin_trouble and comparison.states < exploration.result["expanded"]
        if extra or behind:
            paths += exploration.ask("sample", most=_SURVEYED_STATES if not behind else None)
            workers = [exploration.primary, *([exploration.twin] if behind else []), *map(session.ready, extra)]
            comparison.suspicions = list(_survey(exploration, workers, paths, outcome["spared"]))
            comparison.seeds += len(extra)
    except WorkerDied as death:
        comparison.trouble = death.cause
    except Halt as halt:
        comparison.trouble = f"the comparison was cut short ({halt.args[0]})"
    for worker in extra:
        worker.close()
    return comparison


def _survey(
    exploration: Exploration, workers: list[Worker], paths: list[list[int]], spared: list[str]
) -> Iterator[Suspicion]:
    session = exploration.session
    paths = sorted(paths, key=len)
    for worker in workers:
        worker.send("survey", session.limits(grace=True), paths=paths, spared=spared)
    ours, *others = (worker.receive() for worker in workers)
    blamed = set()
    for at, path in enumerate(paths):
        for worker, rows in zip(workers[1:], others, strict=True):
            differing = sorted(int(call) for call in ours[at] | rows[at] if ours[at].get(call) != rows[at].get(call))
            # Where the path itself led elsewhere, replay will find the step to blame.
            for call in differing[:1] if -1 in differing else differing:
                name = session.call_of(call)[0] if call >= 0 else "__init__"
                if name not in blamed:
                    blamed.add(name)
                    is_move = 0 <= call < session.description["moves"]
                    rule = None if is_move or call < 0 else call
                    yield Suspicion(
                        "nondeterminism", name, [*path, call] if is_move else path, rule, (worker.hash_seed,)
                    )
