"""Drives the table engine: carries misses to the workers, checks their answers, and validates the result."""

from collections.abc import Callable, Sequence
from random import Random
from typing import TYPE_CHECKING, Any

from polygraph.core.display import plural
from polygraph.core.errors import describe
from polygraph.core.evidence import Finding
from polygraph.core.resources import cores
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import Worker, WorkerDied
from polygraph.machines.check.confirm import Confirmer, Suspicion
from polygraph.machines.check.explore import Exploration
from polygraph.machines.search.horizon import Tally

if TYPE_CHECKING:
    from polygraph.machines.check.cluster import ClusterUse
    from polygraph.machines.lowering.tabulator import Miss
    from polygraph.machines.tables.search import TableSearch

#: Filling an entry costs about this many executions in the reference engine; and a round trip, this many entries.
_ENTRY_COST, _ROUND_COST = 32, 4
#: An accepted step costs the reference engine this many more, if it must walk nested objects to see what changed.
_NESTED_STEP_COST = 12
_FIRST_REVIEW = 12_000
_SAMPLED_STATES, _MOST_PER_DEPTH = 192, 32
_CLAIMS_PER_REQUEST = 2048


class Abandoned(Exception):
    """The tables are discarded. `stage` is the stage at which that happened."""

    def __init__(self, stage: str, reason: str) -> None:
        super().__init__(reason)
        self.stage = stage
        self.reason = reason


class LoweredRun:
    """`run` raises Abandoned, after which the reference engine can carry on from where it paused."""

    search: "TableSearch"

    def __init__(self, exploration: Exploration, cluster: "ClusterUse | None" = None) -> None:
        self._exploration = exploration
        self._cluster = cluster
        self._session = exploration.session
        self._workers = [exploration.primary, exploration.twin]
        self.threads = self._session.settings.workers or cores()
        self.retired: set[int] = set()
        self.found = self.failed_past_depth = False
        self.tally = Tally()
        self.trees = self.executions = self.validated = 0
        self.findings: list[Finding] = []
        self.suspicions: list[Suspicion] = []
        self._known: dict[str, Any] = {"suspects": [], "reached": []}
        #: For each move, the states at which it was run and accepted.
        self._accepted: dict[int, list[int]] = {}
        #: For each rule that was split, a state in which the twin found it false.
        self._broken: dict[int, int] = {}
        self._rounds = 0
        self._reviewed = (0, 0)
        self._visited = 0

    def _send(self, worker: Worker, request: str, *, grace: bool = False, **arguments: object) -> None:
        worker.send("tables", self._session.limits(0.5, grace=grace), request=request, arguments=arguments)

    def _answers(self, stage: str, workers: list[Worker]) -> list[dict[str, Any]]:
        """Hears every worker out before raising, so that none is left with an answer unread."""
        answers, errors = [], list[BaseException]()
        for worker in workers:
            try:
                answers.append(worker.receive())
            except (Halt, WorkerDied) as error:
                errors.append(error)
        if errors:
            raise errors[0]
        for answer in answers:
            if "obstacle" in answer:
                raise Abandoned(stage, answer["obstacle"])
        return answers

    def run(self) -> None:
        session = self._session
        if self._exploration.twin_trouble:
            raise Abandoned("lower", "no second worker is at hand to check its entries")
        for worker in self._workers:
            self._send(worker, "lower", grace=True)
        plan, twin_plan = self._answers("lower", self._workers)
        if plan != twin_plan:
            raise Abandoned("lower", "its states differ under another hash seed")
        self._calls, self.trees = plan["calls"], len(plan["roles"])
        self._is_nested = plan["nested"]
        session.activity = "loading the kernel (the first time, compiling it)"
        session.tick()
        self._exploration.start_a_seed()
        horizon, cluster = self._exploration.horizon, self._cluster
        try:
            engine = self._engine()
            search = cluster.search(self, horizon, plan) if cluster else engine(self, horizon, plan, self.threads)
        except (ImportError, OSError, MemoryError) as error:
            self.trees = 0
            raise Abandoned("lower", f"the kernel could not be loaded ({describe(error)})") from None
        self.search = search
        self.tally = search.tally
        try:
            self._search_and_validate()
        except WorkerDied as death:
            self._note_death(death)
        finally:
            session.own_progress = None
            search.close()

    def _engine(self) -> "Callable[..., TableSearch]":
        from polygraph.machines.tables.search import TableSearch

        return TableSearch

    def _search_and_validate(self) -> None:
        search, tally = self.search, self.tally
        try:
            search.run()
        except Halt as halt:
            tally.end = halt.args[0]
        except MemoryError:
            tally.end = "memory"
        if tally.end in ("interrupted", "stopped"):
            return
        self._session.activity = "validating"
        everything = self._session.settings.validate == "all"
        try:
            self._validate_parts()
            self._validate_visited()
            self._validate(
                range(self._visited, search.expanded) if everything else self._sample(), grace=not everything
            )
        except Halt as halt:
            tally.end = halt.args[0]

    def _note_death(self, death: WorkerDied) -> None:
        if death.call < 0:
            raise Halt("memory")
        name, is_move = self._session.call_of(death.call)[0], death.call < self._session.description["moves"]
        path = self.search.path_to(death.item) + [death.call] * is_move
        self.suspicions.append(Suspicion("hang" if death.hung else "crash", name, path))
        self.tally.end = "died"

    def fill(self, level: int, misses: "list[Miss]") -> dict[str, Any]:
        self._send(self._workers[0], "fill", level=level, misses=misses)
        self._send(self._workers[1], "repeat", misses=misses)
        self._exploration.start_a_seed()
        filled, repeated = self._answers("search", self._workers)
        self.executions += len(misses)
        self._rounds += 1
        self._absorb(filled)
        for miss, ours, theirs in zip(misses, filled["answers"], repeated["answers"], strict=True):
            if theirs == "broken":  # the whole rule is, though this part of it may hold
                self._broken.setdefault(self._calls[miss[2]][1], miss[0])
            if ours == "unexplained" or theirs not in (None, "broken", ours):
                self._disagree(miss[0], *self._calls[miss[2]])
            if isinstance(ours, list):
                self._accepted.setdefault(miss[2], []).append(miss[0])
        return filled["additions"]  # type: ignore[no-any-return]

    def _absorb(self, status: dict[str, Any]) -> None:
        self._known, self.retired = status["known"], set(status["retired"])
        self.found, self.failed_past_depth = bool(self._known["suspects"]), status["failed_past_depth"]
        if any(kind in ("hang", "nondeterminism") for kind, _, _ in self._known["suspects"]):
            raise Halt("stopped")

    def _investigate(self, state: int, move: int | None, rule: int | None) -> None:
        """Ends the search if the user's code, and not its lowering, is what varies."""
        path = self.search.path_to(state) + ([] if move is None else [move])
        found = Confirmer(self._session).confirm(Suspicion("nondeterminism", "", path, rule))
        if isinstance(found, Finding):
            self.findings.append(found)
            raise Halt("stopped")

    def _disagree(self, state: int, move: int | None, rule: int | None) -> None:
        self._investigate(state, move, rule)
        call = rule if rule is not None else move
        what = "" if call is None else f" on `{self._session.call_of(call)[0]}`"
        raise Abandoned(
            "validate", f"they disagreed with the reference engine{what} at depth {self.search.level_of(state)}"
        )

    def stuck(self, level: int, state: int, bits: int) -> None:
        self._send(self._workers[0], "stuck", level=level, state=state, bits=bits)
        self._absorb(self._answers("search", self._workers[:1])[0])
        if not any(kind == "deadlock" for kind, _, _ in self._known["suspects"]):
            self._disagree(state, None, None)

    def checkpoint(self, search: "TableSearch", bytes_needed: int) -> None:
        session = self._session
        session.activity, session.own_progress = "searching", (search.tally.states, search.tally.depth)
        session.keep_bounds(bytes_needed, session.settings.timeout)
        if search.expanded >= self._exploration.result["expanded"]:
            self._validate_visited()
        if session.settings.engine == "auto":
            self._review(search)

    def _review(self, search: "TableSearch") -> None:
        """Each time that the work of filling has doubled, ask whether the latest half of it paid."""
        work, (earlier_work, earlier_states) = self.executions + _ROUND_COST * self._rounds, self._reviewed
        if work < max(2 * earlier_work, _FIRST_REVIEW // 2):
            return
        self._reviewed = work, search.expanded
        calls = len(self._session.description["labels"]) + _ENTRY_COST // 4
        if self._is_nested:
            reference = self._exploration.result
            calls += _NESTED_STEP_COST * reference["transitions"] // max(reference["expanded"], 1)
        if (
            earlier_work
            and (work - earlier_work) * _ENTRY_COST > (search.expanded - earlier_states + search.in_hand) * calls
        ):
            costliest = self.profile()[0]
            reads = f", and reads {', '.join(costliest['reads'][:3])}" if costliest["reads"] else ""
            reason = f"they do not pay: `{costliest['name']}` ran {plural(costliest['executions'], 'time')}{reads}"
            raise Abandoned("search", reason)

    def _validate_parts(self) -> None:
        """Where a rule is false, some part of it must have been."""
        suspected = {name for _, name, _ in self._known["suspects"]}
        for rule, state in self._broken.items() if self.tally.end in ("complete", "findings") else ():
            if self._session.call_of(rule)[0] not in suspected and not self.failed_past_depth:
                self._disagree(state, None, rule)

    def _validate_visited(self) -> None:
        if not self._visited:
            self._visited = min(self._exploration.result["expanded"], self.search.expanded)
            self._validate(range(self._visited), grace=True)

    def _sample(self) -> list[int]:
        search, random = self.search, Random(0)
        edges = [min(max(edge, self._visited), search.expanded) for edge in (*search.levels, search.expanded)]
        levels = [level for level in map(range, edges, edges[1:]) if level]
        each = min(max(_SAMPLED_STATES // max(len(levels), 1), 1), _MOST_PER_DEPTH)
        return [state for level in levels for state in sorted(random.sample(level, min(each, len(level))))]

    def _validate(self, states: Sequence[int], *, grace: bool) -> None:
        for at in range(0, len(states), _CLAIMS_PER_REQUEST):
            claims = self.search.claims(states[at : at + _CLAIMS_PER_REQUEST])
            for half, worker in enumerate(self._workers):
                self._send(worker, "validate", grace=grace, claims=claims[half::2], known=self._known)
            for answer in self._answers("validate", self._workers):
                if answer["difference"]:
                    state, call = answer["difference"]
                    is_move = call is None or call < self._session.description["moves"]
                    self._disagree(state, *((call, None) if is_move else (None, call)))
            self.validated += len(claims)

    def edges(self, each: int) -> list[list[int]]:
        """Paths whose last step made a table entry: so many for each action."""
        taken: dict[str, list[tuple[int, int]]] = {}
        for move, states in self._accepted.items():
            taken.setdefault(self._session.call_of(move)[0], []).extend((state, move) for state in states)
        chosen = [edge for edges in taken.values() for edge in Random(0).sample(edges, min(each, len(edges)))]
        paths = self.search.paths_to([state for state, _ in chosen])
        return [[*path, move] for path, (_, move) in zip(paths, chosen, strict=True)]

    def landmarks(self) -> dict[str, int]:
        """The first state in which each action was accepted."""
        firsts = sorted(((min(states), move) for move, states in self._accepted.items()), reverse=True)
        return {self._session.call_of(move)[0]: state for state, move in firsts}

    def profile(self) -> list[dict[str, Any]]:
        self._send(self._workers[0], "profile", grace=True)
        return self._workers[0].receive()["rows"]  # type: ignore[no-any-return]
