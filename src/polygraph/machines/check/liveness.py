"""The liveness stage: gets the graph from the engine that searched, and looks in it for a lasso for each rule."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial

from polygraph.core.display import plural
from polygraph.core.evidence import Stage
from polygraph.execution.watchdog import Halt
from polygraph.machines.check.confirm import Suspicion
from polygraph.machines.check.explore import Exploration
from polygraph.machines.check.lowered import LoweredRun
from polygraph.machines.check.session import GRACE_SECONDS
from polygraph.machines.liveness.advice import DECORATORS, TABLE_ENTRIES, Fairness, advise
from polygraph.machines.liveness.lassos import BYTES_PER_STATE, LassoFinder, Runner, in_python
from polygraph.machines.liveness.walks import STRONG, UNFAIR, WEAK
from polygraph.machines.search.graph import Graph

#: Work is states and edges, times the rule's combinations of arguments. Below this, loading the kernel costs more.
NATIVE_WORK = 150_000
#: Advice tries other fairness, some twenty times. Past this much work for each try, it speaks only of the witness.
_MOST_ADVICE_WORK = 20_000_000


def search_for_lassos(search: "GraphSearch", rules: list[str], *, complete: bool) -> tuple[list[Suspicion], Stage]:
    found: list[Suspicion] = []
    try:
        for suspicion in search.suspicions(rules, complete=complete):
            found.append(suspicion)  # those found before a bound is hit are kept
    except (Halt, MemoryError) as error:
        cause = error.args[0] if isinstance(error, Halt) else "memory"
        reasons = {"timeout": "it needs more than --timeout", "memory": "it needs more than --max-memory"}
        reasons |= {"cluster-lost": "the cluster was lost", "cluster-memory": "a worker's memory was full"}
        return found, Stage("liveness", "not-run", reasons.get(cause, "the check was interrupted"))
    size = f"{plural(search.graph.states, 'state')} and {plural(len(search.graph.targets), 'step')} between them"
    return found, Stage("liveness", "ran", f"every fair run through {size}")


class GraphSearch:
    """The graph is fetched once, when it is first needed."""

    def __init__(self, exploration: Exploration, lowered: LoweredRun | None) -> None:
        self._exploration = exploration
        self._session = session = exploration.session
        self._deadline = max(session.settings.timeout, session.seconds + GRACE_SECONDS)
        self._names = [session.call_of(move)[0] for move in range(session.description["moves"])]
        levels = {None: UNFAIR, "weak": WEAK, "strong": STRONG}
        self._declared = {name: levels[session.description["fairness"].get(name)] for name in self._names}
        self._lowered = lowered

    @cached_property
    def graph(self) -> Graph:
        self._session.activity = "checking liveness"
        if self._lowered:
            from polygraph.machines.tables.edges import graph_of

            graph = graph_of(self._lowered.search, self._checkpoint)
        else:
            graph = Graph.unpacked(self._exploration.ask("graph"))
        self._checkpoint(BYTES_PER_STATE * graph.states)
        return graph

    @property
    def _size(self) -> int:
        return self.graph.states + len(self.graph.targets)

    @cached_property
    def _finder(self) -> LassoFinder:
        return LassoFinder(self.graph, len(self._names), self.run)

    @cached_property
    def run(self) -> Runner:
        run: Callable[..., int] = in_python
        if self._size * max(len(self.graph.labels), 1) >= NATIVE_WORK:
            with suppress(ImportError, OSError):  # then it is merely slow
                from polygraph.machines.tables.edges import natively as run

        def checked(*arguments: object) -> int:
            self._checkpoint(0)
            return run(*arguments)

        return checked

    def _checkpoint(self, bytes_needed: int) -> None:
        self._session.keep_bounds(bytes_needed, self._deadline)

    def suspicions(self, rules: list[str], *, complete: bool) -> Iterator[Suspicion]:
        """A lasso among the states that were expanded is real, even if the search did not finish."""
        for name in rules if self.graph.states else ():
            calls = [call for call in self.graph.labels if self._session.call_of(call)[0] == name]
            fairness = self._by_move(self._declared)
            if not (lassos := [(lasso, call) for call in calls if (lasso := self._finder.find(call, fairness))]):
                continue
            lasso, call = min(lassos, key=lambda found: len(found[0].path))
            can_try = complete and self._size * len(calls) <= _MOST_ADVICE_WORK
            holds = partial(self._holds, [call for _, call in lassos]) if can_try else None
            spelling = TABLE_ENTRIES if self._session.target.reducer else DECORATORS
            methods = (self._session.description.get("system") or {}).get("methods")
            try:
                advice = advise(lasso, self._names, self._declared, holds, spelling, methods)
            except Halt:
                advice = advise(lasso, self._names, self._declared, None, spelling, methods)
            head = self._exploration.ask("paths", states=[lasso.start])[0] if lasso.start else []
            yield Suspicion("liveness", name, head + lasso.path, call, loop=lasso.loop, advice=advice)

    def _by_move(self, fairness: Fairness) -> list[int]:
        return [fairness[name] for name in self._names]

    def _holds(self, calls: list[int], fairness: Fairness) -> bool:
        return not any(self._finder.fails(call, self._by_move(fairness)) for call in calls)
