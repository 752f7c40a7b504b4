"""The requests that a check makes of a worker. Arguments and results are plain JSON."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Any

from polygraph.core.errors import Refusal
from polygraph.core.evidence import Finding, Note, Triage, Witness
from polygraph.core.values import canonical, encode
from polygraph.execution.entropy import entropy
from polygraph.execution.importing import use_unsaved
from polygraph.execution.watchdog import Halt
from polygraph.machines.model import api
from polygraph.machines.model.attach import Attached, attach_proposed, attach_written, drop_rules, loaded_machines
from polygraph.machines.model.clock import running
from polygraph.machines.model.domains import Additions
from polygraph.machines.model.history import uncounted
from polygraph.machines.model.loader import load_module, machines_in
from polygraph.machines.model.source import first_constant_line, locate, locate_answer, locate_class
from polygraph.machines.model.spec import FINDING_KINDS, Call, Spec
from polygraph.machines.model.step import construct, notice_unawaited_coroutines
from polygraph.machines.search.examine import Examiner
from polygraph.machines.search.horizon import Horizon
from polygraph.machines.search.ledger import Ledger
from polygraph.machines.search.recheck import UnfaithfulCopy, fresh_row, recheck, sample_states
from polygraph.machines.search.reference import BeginAgain, ReferenceSearch
from polygraph.machines.search.worlds import Diverged, calm_the_collector
from polygraph.machines.service.attached import history_notes, names_in, written_in
from polygraph.machines.service.composition import (
    bounds_hit,
    confirm_trap,
    description_of,
    of_policies,
    parts_of_others,
    rulings_of,
    spec_of,
    teller_for,
)
from polygraph.machines.service.hashing import may_depend_on_hashes, may_show_order
from polygraph.machines.service.lasso import confirm_lasso
from polygraph.machines.service.observations import (
    changed_class,
    growing_fields,
    has_a_crashing_step,
    hidden_state,
    never_changes,
    weak_evidence,
)
from polygraph.machines.service.symmetric import Symmetry
from polygraph.machines.service.triage import Aftermath
from polygraph.machines.state.ambient import Ambient
from polygraph.machines.state.outer import outer_print
from polygraph.machines.state.snapshot import Key, Snapshots
from polygraph.machines.state.world import World
from polygraph.machines.symmetry.shapes import Unreducible

if TYPE_CHECKING:
    from polygraph.machines.service.reducer import ReducerHost

_FIRST_RECHECK = 2500
_DEEPEST_EDGE = 500
_NO_LIMIT = 2**62
#: Each death costs a new worker and a new search, so an action that keeps causing them is given up.
_MOST_DEATHS = 4


def _label(call: Call) -> str:
    return canonical([call.name, call.encoded_args])


class MachineService:
    spec: Spec
    search: ReferenceSearch
    _tables: Any
    _coverage: Any = None
    #: For a reducer.
    host: "ReducerHost | None" = None
    #: Whether states have the counters that `happened` and `emitted` read. If not, rules that name them are left out.
    keeps_history = True

    def open(
        self,
        file: str,
        name: str | None,
        settings: dict[str, str],
        order: list[str] | None,
        added: Additions,
        reducer: dict[str, Any] | None = None,
        unsaved: dict[str, str] | None = None,
        rules: list[dict[str, str]] | None = None,
        own_rules: bool = True,
    ) -> dict[str, Any]:
        """Load the machine named, or the file's first. `order` is how another worker numbered its calls."""
        entropy.install()
        if unsaved:
            use_unsaved(unsaved)
        self.attached = attached = Attached()
        if reducer:
            from polygraph.machines.service.reducer import ReducerHost

            self.host = host = ReducerHost(name, settings, reducer, added, own_rules=own_rules)
            host.attach(rules or [], attached, keeps_history=self.keeps_history)
            self._module, self._names = host.module, [host.spec.cls.__name__]
        else:
            self._module = load_module(file, settings)
            machines = machines_in(self._module, name)
            parts = parts_of_others(machines.values())
            self._names = [each for each, cls in machines.items() if cls not in parts]
            attach_written(loaded_machines(), attached) if own_rules else drop_rules(loaded_machines())
            attach_proposed(machines[self._names[0]], self._module, rules or [], attached)
            if not self.keeps_history:
                dropped = drop_rules(loaded_machines(), only_of_history=True)
                attached.of_history = names_in(machines[self._names[0]], dropped)
        try:
            if self.host:
                self.spec = self.host.spec
            else:
                self.spec = spec_of(machines[self._names[0]], added, keeps_history=self.keeps_history)
            # Whatever the first construction creates once and for all, such as a singleton, is then ambient.
            construct(self.spec)
        except Refusal as refusal:  # of this machine alone: the file's others can still be checked
            return {"machines": self._names, "refusal": refusal.parts}
        self.snapshots = Snapshots(Ambient(), self.spec.ignore, self.spec.dict_order)
        self._globals = self.snapshots.atoms.ambient.globals
        calm_the_collector()
        notice_unawaited_coroutines()
        self.arrange(order)
        return self._description()

    def arrange(self, order: list[str] | None) -> None:
        """A domain made from a set comes in another order under another hash seed."""
        waiting: dict[str, list[Call]] = {}
        for call in self.spec.calls if order else ():
            waiting.setdefault(_label(call), []).append(call)
        if order and sorted(order) == sorted(label for label, calls in waiting.items() for _ in calls):
            self.spec.arrange([waiting[label].pop(0) for label in order])
        self._examiner = Examiner(self.spec, self.snapshots, Ledger(self.spec))
        self._teller = (self.host.teller if self.host else teller_for(self.spec))(self._examiner)

    def _description(self) -> dict[str, Any]:
        calls = {call.name: call for call in self.spec.calls}
        return {
            "machines": self._names,
            "refusal": None,
            "constants_line": first_constant_line(getattr(self._module, "__file__", ""))
            or locate_class(self.spec.cls).line,
            "labels": list(map(_label, self.spec.calls)),
            "moves": len(self.spec.moves),
            "roles": {name: "implicit" if name in self.spec.implicit else call.role for name, call in calls.items()},
            "system": description_of(self.spec),
            "locations": {name: locate(call.function) for name, call in calls.items()}
            | {"": locate_class(self.spec.cls)},
            "domains": {
                name: {key: list(map(encode, values)) for key, values in domains.items()}
                for name, domains in self.spec.domains.items()
            },
            "constants": {name: encode(value) for name, value in api.constants.items()},
            "written": written_in(self.attached, self.spec),
            "proposed": self.attached.proposed,
            "counters": self.spec.counters,
            "of_history": self.attached.of_history,
            "starts": len(self.spec.starts),
            "reducer": self.host and self.host.description,
            "fairness": self.spec.fairness,
            "ignore": self.spec.ignore,
            "dict_order": self.spec.dict_order,
        }

    def _probe(self) -> Any:
        """The first call puts probes in the code. A worker that confirms makes none."""
        if self.host:
            self._coverage = self._coverage or self.host.coverage()
        elif not self._coverage:
            from polygraph.machines.service.coverage import Coverage

            self._coverage = Coverage(self.spec)
        return self._coverage

    def begin(self, symmetry: bool = False, shortcut: bool = True, **start: Any) -> None:
        self._examiner_for = (
            partial(self.host.examiner, shortcut=shortcut) if self.host else partial(Examiner, self.spec)
        )
        self._probe()
        self._symmetry = Symmetry(self.spec, self.snapshots, wanted=symmetry)
        self._restart = partial(self._start, **start)
        try:
            self._restart()
        except Unreducible as obstacle:
            self._symmetry.give_up(str(obstacle))
            self._restart()

    def _start(self, horizon: dict[str, Any], fatal: list[tuple[int, int, str]], profile: bool, copying: bool) -> None:
        """`fatal` lists the state, call and kind of finding of each call that killed an earlier worker."""
        examiner = self._examiner_for(self.snapshots, Ledger(self.spec, horizon["max_depth"]))
        self._deadly = Counter[str]()
        for state, call, kind in fatal:
            examiner.fatal.setdefault(state, {})[call] = kind
            name = self.spec.calls[call].name
            self._deadly[name] += 1
            if kind == "hang" or self._deadly[name] >= _MOST_DEATHS:
                examiner.last_chance[name] = state
        examiner.seconds = {} if profile else None
        self.search = ReferenceSearch(examiner, Horizon(**horizon), copying=copying, reduction=self._symmetry.reducer)
        self.ledger = self.search.ledger
        self._rechecked = 0

    def explore(self, expanded: int | None, found: int | None, rechecking: bool) -> dict[str, Any]:
        """Search on, until either count of states is reached. It ends as "unfaithful" if copies must not be used."""
        while True:
            try:
                return self._explore(expanded, found, rechecking)
            except Unreducible as obstacle:
                self._symmetry.give_up(str(obstacle))
            except BeginAgain:
                pass
            self._restart()

    def _explore(self, expanded: int | None, found: int | None, rechecking: bool) -> dict[str, Any]:
        search, tally = self.search, self.search.tally
        try:
            while True:
                search.run(min(max(8 * search.expanded, _FIRST_RECHECK), expanded or _NO_LIMIT), found or _NO_LIMIT)
                if rechecking and tally.end not in ("interrupted", "timeout", "memory"):
                    self._rechecked += recheck(search, globals_change=bool(self._globals.changed()))
                if tally.end or search.expanded == expanded or tally.states >= (found or _NO_LIMIT):
                    break
        except UnfaithfulCopy:
            tally.end = "unfaithful"
        except Halt as halt:
            tally.end = halt.args[0]
        return asdict(tally) | {
            "expanded": search.expanded,
            "replayed": search.replayed,
            "rechecked": self._rechecked,
            "symmetry": self._symmetry.stats,
            "direct_steps": getattr(search.examiner, "direct_steps", 0),
            "repeats": search.examiner.repeats,
            "hashes": may_depend_on_hashes(self.spec, self._module, self.snapshots),
            "steady": all(kind != "nondeterminism" for kind, _ in search.ledger.suspects),
        }

    def prints(self, count: int) -> list[int]:
        return self.search.prints[:count].tolist()

    def paths(self, states: list[int]) -> list[list[int]]:
        return list(map(self.search.path_to, states))

    def suspect_paths(self) -> list[list[int]]:
        return self.paths([suspect.state for suspect in self.search.ledger.suspects.values()])

    def sample(self) -> list[list[int]]:
        return self.paths(sample_states(self.search))

    def edges(self, each: int) -> list[list[int]]:
        """Paths whose last step is accepted: so many for each action, spread over the search."""
        search, taken = self.search, dict[str, list[tuple[int, int]]]()
        for state, row in search.rows.items():
            for move in (call for call, entry in row.items() if isinstance(entry, tuple)):
                if search.depth_of(state) <= _DEEPEST_EDGE:
                    taken.setdefault(self.spec.moves[move].name, []).append((state, move))
        chosen = (edge for edges in taken.values() for edge in Random(0).sample(edges, min(each, len(edges))))
        return [[*search.path_to(state), move] for state, move in chosen]

    def ends(self, paths: list[list[int]]) -> list[int]:
        """For each path, by replay: a hash of how its last step ends."""
        self._probe()  # as the primary has: a state that holds a generator shows which code it runs
        ends = []
        for *path, move in paths:
            try:
                world = World(self.snapshots, self._teller.worlds.replay(path))
                ends.append(self._print(self._examiner.outcome_of(world, (), self.spec.moves[move])))
            except Diverged:
                ends.append(0)
        return ends

    def _print(self, entry: tuple[Key, int] | str | None) -> int:
        return hash((outer_print(self.snapshots, entry[0]), entry[1])) if isinstance(entry, tuple) else len(entry or "")

    def survey(self, paths: list[list[int]], spared: list[str]) -> list[dict[int, int]]:
        """For each path, by replay: a hash of where it leads (under -1), and of what each call does there."""
        if self.host and (quickly := self.host.survey(self.search.examiner, paths)) is not None:
            return quickly
        rows = []
        for path in paths:
            replays = self._teller.worlds.by_replay(path)
            try:
                key = self.snapshots.identity(replays().machine)
                row = fresh_row(self._examiner, set(spared), -1, key, replays)
            except Diverged:
                rows.append({-1: 0})
                continue
            rows.append(
                {call: self._print(entry) for call, entry in row.items()} | {-1: outer_print(self.snapshots, key)}
            )
        return rows

    def outcome(self, complete: bool) -> dict[str, Any]:
        """What the search that ran last has to report."""
        ledger, changed = self.ledger, self._globals.changed()
        complete = complete and not ledger.abandoned & {move.name for move in self.spec.moves}
        bounds, (stepless, remarks) = bounds_hit(self.spec, ledger), of_policies(self.spec)
        complete = complete and not bounds
        goals = [goal for goal in self.spec.with_role("reachable") if ("crash", goal.name) not in ledger.suspects]
        unreached = {goal.name: goal for goal in reversed(goals) if not ledger.decided(goal)}
        landmarks = [(state, call) for call, state in self.search.landmarks.items() if call < len(self.spec.moves)]
        is_still = complete and len(self.search.keys) == 1 and not self.search.unreadable
        standstill = never_changes(self.spec) if is_still and not has_a_crashing_step(ledger) else []
        return {
            "complete": complete,
            "suspects": [(kind, name, *asdict(suspect).values()) for (kind, name), suspect in ledger.suspects.items()]
            + stepless,
            "unreached": [self._unreached(goal) for goal in unreached.values() if goal.name not in uncounted],
            "ran_out": running.ran_out,
            "bounded": bool(bounds),
            "rulings": rulings_of(self.spec),
            "notes": [
                *bounds,
                *remarks,
                *self.attached.notes,
                *history_notes(ledger, complete=complete),
                *weak_evidence(ledger, complete=complete),
                *hidden_state(self.search, changed),
                *changed_class(self.search, self._tabled_states),
                *standstill,
                *(self._set_order_notes() if complete else ()),
                *self._symmetry.notes,
                *(self.host.notes() if self.host else ()),
            ],
            "globals": [f"{owner.__name__}.{name}" for owner, name in changed],
            "others": [[*self.search.path_to(state), call] for state, call in landmarks[:200]] if changed else [],
            "hashes": may_depend_on_hashes(self.spec, self._module, self.snapshots),
            "spared": sorted(ledger.abandoned | set(ledger.hangs) | set(self._deadly)),
            "emits": self.spec.can_emit and (ledger.saw_an_effect or not complete),
            "seconds": self.search.examiner.seconds or {},
        }

    def _set_order_notes(self) -> list[Note]:
        if self.host or self.ledger.suspects or not may_show_order(self.spec, self._module, self.snapshots):
            return []
        from polygraph.machines.service.set_order import set_order_notes

        tabled = self._tables.tabulator.origins if self.ledger is not self.search.ledger else {}
        return list(set_order_notes(self.search, tabled))

    def _unreached(self, goal: Call) -> Finding:
        witness = Witness(self._teller.fields(construct(self.spec)))
        message = f"{goal} is true in no reachable state"
        return Finding("", FINDING_KINDS[goal.role], goal.name, message, locate_answer(goal.function), witness)

    def growth(self, eras: list[list[int]], lowered: bool) -> list[tuple[str, str]]:
        """`eras` holds numbers of states or, if `lowered`, their bits."""

        def fields(state: int) -> dict[str, Any]:
            if lowered:
                key: Key = self._tables.tabulator.layout.decode(state)[0]
                return self._teller.fields(self._tables.tabulator.world(key).machine)
            return self._teller.fields(self.search.source(state)().machine)

        try:
            return growing_fields([list(map(fields, era)) for era in eras])
        except Diverged:
            return []

    def tell(self, path: list[int], rule: int | None) -> dict[str, Any]:
        told = self._teller.tell(path, rule, outer=True)
        return {"witness": told.witness, "prints": told.prints}

    def confirm(self, kind: str, name: str, path: list[int], rule: int | None, loop: int | None) -> Finding | str:
        if kind in ("stuck", "endless-effect"):
            return confirm_trap(self._teller, kind, name, path, rule, loop)
        if loop is not None:
            return confirm_lasso(self._teller, name, path, loop, rule)
        return self._teller.confirm(kind, name, path)

    def triage(self, name: str, path: list[int], rule: int | None, emits: bool, copying: bool) -> Triage | None:
        try:
            return Aftermath(self._teller, path, copying=copying).triage(name, rule, emits=emits)
        except Diverged:
            return None

    def graph(self) -> dict[str, Any]:
        return self.search.graph.packed()

    def vary(self, path: list[int], rule: int | None, others: list[list[int]]) -> dict[str, Any] | None:
        varied = self._teller.vary(path, rule, others)
        return varied and {"runs": [{"witness": t.witness, "prints": t.prints} for t in varied[:2]], "cause": varied[2]}

    def coverage(self, request: str, arguments: dict[str, Any]) -> Any:
        """A request about what the search left untried."""
        return self._probe().answer(request, arguments, self.search, self.ledger, self._tabled_states)

    @property
    def _tabled_states(self) -> Iterable[Key]:
        """The states that the tables' executions led to."""
        return self._tables.tabulator.successors if self.ledger is not self.search.ledger else ()

    def tables(self, request: str, arguments: dict[str, Any]) -> Any:
        """A request of the table engine. Most checks make none, and never import it."""
        from polygraph.machines.service.tables import TableService

        if request == "lower":
            self._tables = TableService(self.search, self._probe().quantifiers)
        elif request == "adopt":
            self.ledger = self._tables.tabulator.ledger
        return self._tables.answer(request, arguments)
