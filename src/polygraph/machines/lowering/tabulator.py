"""Fills the tables: runs the user's code on each state where the kernel found no entry.

The state of a miss is the first, in breadth-first order, to reach its leaf. So whatever an execution shows is
recorded here, by the reference engine's own examiner, and the kernel has nothing to report but misses and dead ends.
"""

from collections import Counter
from typing import Any

from polygraph.core.errors import Refusal
from polygraph.execution import board as cells
from polygraph.execution.entropy import entropy, stopwatch
from polygraph.execution.watchdog import Halt, Hang, watchdog
from polygraph.machines.lowering.jobs import Job, plan_jobs
from polygraph.machines.lowering.layout import Inexpressible, Layout, Slot
from polygraph.machines.lowering.reads import Whole
from polygraph.machines.lowering.tracker import Tracker
from polygraph.machines.lowering.trees import QUIET, SELF_LOOP, STOPPED, Trees
from polygraph.machines.model.api import Step, current_premises
from polygraph.machines.model.clock import OutOfTime
from polygraph.machines.model.spec import Call
from polygraph.machines.model.step import ACCEPTED, HUNG, REFUSED, Standing, judge, perform
from polygraph.machines.search.examine import Examiner, Row
from polygraph.machines.search.graph import IDLE, LABELS, MET, OWED
from polygraph.machines.search.ledger import Ledger
from polygraph.machines.search.reference import ReferenceSearch
from polygraph.machines.state.copies import Copy
from polygraph.machines.state.flat import FlatCopy
from polygraph.machines.state.snapshot import Key

#: The number of a state, its bits, the tree that has no entry for it, and the node where the walk ended.
Miss = tuple[int, int, int, int]
#: What an execution came to, as two processes can compare it.
Answer = Any
_REHEARSALS = 8
#: Two processes that make the same calls see the same globals, so one of them makes each call twice. Rules, which
#: can need very many entries, only at first.
_RULES_RUN_TWICE = 200
#: The kernel counts these leaves apart, so they can stand for a liveness rule's labels.
_LABEL_LEAVES = {IDLE: QUIET, OWED: SELF_LOOP, MET: STOPPED}


class Tabulator:
    def __init__(self, search: ReferenceSearch) -> None:
        self.spec = spec = search.examiner.spec
        self.snapshots = search.snapshots
        self.ledger = Ledger(spec, search.horizon.max_depth)
        self.examiner = Examiner(spec, self.snapshots, self.ledger)
        self.examiner.changed_shared = search.examiner.changed_shared
        self._copier = search.worlds.copier
        self.layout = Layout(self.snapshots)
        self.first_states = [self.layout.encode(key) for key in search.keys[:1] + search.keys[-_REHEARSALS:]]
        self.tracker = Tracker(self.layout)
        self.footprint = self.tracker.footprint
        self.trees = Trees(self.layout)
        self.jobs = plan_jobs(spec, self.tracker, self._rehearse)
        self.executions = Counter[str]()
        self.seconds = Counter[str]()
        #: The states that executions led to. Every value that any step writes is in one of them.
        self.successors: set[Key] = set()
        #: The states at which an action was run and accepted, with the name of one such action.
        self.origins: dict[Key, str] = {}
        #: For each action or rule, the most that one of its executions read.
        self.widest: dict[str, tuple[int, list[str]]] = {}
        for tree, job in enumerate(self.jobs):
            if job.call.role == "terminal":  # judged only where nothing can happen
                self.trees.plant(tree)

    def fill(self, level: int, misses: list[Miss]) -> list[Answer]:
        self.ledger.enter(level)
        answers = []
        for index, bits, tree, node in misses:
            job, start = self._announce(index, tree), stopwatch()
            key, slots = self.layout.decode(bits)
            reads = entropy.reads
            answer, leaf, alarm = (self._judge if job.rule else self._move)(job, index, bits, key, slots)
            if self.footprint.trouble:
                raise Inexpressible(f"in `{job.call.name}`, {self.footprint.trouble}")
            self._account(job.call.name, start)
            self.trees.grow(tree, node, bits, self.footprint.reads, leaf)
            answers.append(answer)
            if alarm or entropy.reads != reads:
                self.examine(index, key, [job.move] if job.move else [])
            if alarm and not self._explained(job):
                answers[-1] = "unexplained"
        return answers

    def repeat(self, misses: list[Miss]) -> list[Answer]:
        """What `fill` should answer, from the code as it was written. Another process does this."""
        answers: list[Answer] = []
        for index, bits, tree, _ in misses:
            job, key = self._announce(index, tree), self.layout.decode(bits)[0]
            if job.call.name in self.ledger.abandoned or job.call.name in self.ledger.hangs:
                answers.append(None)
                continue
            first = self._run_plain(job, key)
            if first == HUNG:
                self.ledger.count_hang(job.call)
            elif (job.move or self.executions[job.call.name] < _RULES_RUN_TWICE) and self._run_plain(job, key) != first:
                first = "unsteady"
            self.executions[job.call.name] += 1
            if isinstance(first, tuple):
                first = [self.layout.encode(first[0]), first[1], self.layout.history]
            answers.append(None if first in (HUNG, "refusal") else "broken" if job.part and first is False else first)
        return answers

    def examine(self, index: int, key: Key, moves: list[Call] | None, examiner: Examiner | None = None) -> Row:
        """As the reference engine would."""
        examiner = examiner or self.examiner
        return examiner.examine(
            index,
            key,
            lambda: self._copier.proven(key),
            lambda k, after, move: examiner.check_types(after, k, index, move),
            moves,
        )

    def world(self, key: Key) -> Copy | FlatCopy:
        return self._copier.copy(key)

    def retired(self) -> list[int]:
        ledger = self.ledger
        if not (ledger.suspects or ledger.reached):
            return []
        rules = {tree: job.rule for tree, job in enumerate(self.jobs) if job.rule and job.rule.role != "terminal"}
        return [tree for tree, rule in rules.items() if ledger.decided(rule) or rule.name in ledger.abandoned]

    def _announce(self, index: int, tree: int) -> Job:
        if watchdog.halt:
            raise Halt(watchdog.halt)
        job = self.jobs[tree]
        watchdog.board[cells.ITEM], watchdog.board[cells.CALL] = index, job.call.number
        return job

    def _tracked(self, key: Key, slots: list[Slot]) -> Copy | FlatCopy:
        world = self.world(key)
        self.footprint.include(world.objects, slots)
        return world

    def _move(self, job: Job, index: int, bits: int, key: Key, slots: list[Slot]) -> tuple[Answer, int, bool]:
        move, footprint = job.call, self.footprint
        footprint.begin()
        world = self._tracked(key, slots)
        machine = world.machine
        outcome, detail = self.examiner.perform_carefully(index, machine, move, self.tracker.lowered(move.function))
        if outcome is not ACCEPTED and outcome is not REFUSED:
            return "hang" if outcome is HUNG else "crash", STOPPED, detail is not None
        after = world.identity(key)
        self.examiner.notice_shared(index, after, move)
        if outcome is REFUSED:
            self.ledger.saw_a_refusal = True
            footprint.reads.update(dict.fromkeys(footprint.writes, False))  # whether it wrote depends on what was there
            leaf = STOPPED if type(detail) is OutOfTime else QUIET
            return ("dirty-reject", leaf, True) if after != key else (REFUSED, leaf, False)

        self.ledger.accepted.add(move.name)
        self.successors.add(after)
        self.origins[key] = move.name
        successor = bits if after == key else self.layout.encode(after)
        known = 0
        for read in (*footprint.reads, *footprint.writes):
            known |= read.mask
        if (bits ^ successor) & ~known:
            footprint.trouble = "the state changed in a way that could not be followed"
        alarm = after != key and bool(self.examiner.ill_typed(machine, after))
        written = {write.slot.field for write in footprint.writes}
        for name, annotation in self.spec.types.items():
            slot = self.layout.root.child(name)
            if not annotation.elementwise and (slot in written or (bits ^ successor) & slot.span):
                footprint.reads[Whole(slot)] = False
        effects = self.examiner.effects_print(detail) if detail else 0
        return [successor, effects, self.layout.history], self.trees.change(footprint.writes, bits, successor), alarm

    def _judge(self, job: Job, index: int, bits: int, key: Key, slots: list[Slot]) -> tuple[Answer, int, bool]:
        rule = job.call
        self.footprint.begin()
        if rule.name in self.ledger.abandoned or (job.move and job.move.name in self.ledger.abandoned):
            return "hang", STOPPED, False
        current_premises.set(self.ledger.premises[rule.name])
        answer = self._run_rule(job, key, slots)
        current_premises.set(None)
        if type(answer) is Standing:
            self.ledger.standings[rule.name].add(answer)
            return answer, _LABEL_LEAVES[LABELS.get(answer, IDLE)], False
        if rule.role == "reachable" and answer is True:
            self.ledger.reached.add(rule.number)
        if rule.role in ("reachable", "terminal"):
            return answer, QUIET if answer is False else STOPPED, answer not in (True, False)
        return answer, QUIET, answer is not True

    def _run_rule(self, job: Job, key: Key, slots: list[Slot] | None) -> Answer:
        """Tracked if `slots` is given. True, False, or a word; for a rule that must hold, raising is False."""

        def world() -> Any:
            objects = self._copier.build(key)
            if slots:
                self.footprint.include(objects, slots)
            return objects[0]

        def code(call: Call) -> Any:
            return self.tracker.lowered(call.function) if slots else None

        rule, watched = job.call, self._tracked(key, slots) if slots and job.part else None
        machine = watched.machine if watched else world()
        subjects: tuple[Any, ...] = (machine,)
        if move := job.move:
            premises = current_premises.set(None)
            outcome, detail = perform(machine, move, code(move))
            current_premises.reset(premises)
            if outcome is not (ACCEPTED if rule.role == "step_rule" else REFUSED):
                return True
            if outcome is ACCEPTED:
                subjects = machine, world(), Step(move.name, dict(move.args), list(detail))
            else:
                subjects = world(), Step(move.name, dict(move.args), [], str(detail))
        self.tracker.loops.shares = job.shares
        try:
            result = judge(rule, *subjects, function=job.part if slots and job.part else code(rule))
        except Refusal:
            return "refusal"
        if watched and not (self.tracker.loops.guards_held() and watched.untouched()):
            self.footprint.trouble = "one part of the rule changes what another reads"
        if isinstance(result, BaseException):
            return HUNG if isinstance(result, Hang) else "crash" if rule.role in ("reachable", "terminal") else False
        return result

    def _run_plain(self, job: Job, key: Key) -> Answer:
        if job.rule:
            current_premises.set(self.ledger.premises[job.rule.name])
            judged = self._run_rule(job, key, None)
            current_premises.set(None)
            return judged
        answer = self.examiner.outcome_of(self.world(key), key, job.call)
        return REFUSED if answer is None else HUNG if answer == "hang" else answer

    def _rehearse(self, job: Job) -> bool:
        for bits in self.first_states:
            self.footprint.begin()
            self._run_rule(job, *self.layout.decode(bits))
            if self.footprint.trouble:
                return False
        return True

    def _explained(self, job: Job) -> bool:
        """Whether the code as it was written shows a fault where the lowered code did."""
        ledger = self.ledger
        return (
            ledger.failed_past_depth
            or job.call.name in ledger.breached
            or any(name == job.call.name or kind == "type" for kind, name in ledger.suspects)
        )

    def _account(self, name: str, start: float) -> None:
        self.executions[name] += 1
        self.seconds[name] += stopwatch() - start  # type: ignore[assignment]
        if (count := self.executions[name]) < 64 or not count % (16 if count < 1024 else 256):
            reads = [read for read, is_shape in self.footprint.reads.items() if not is_shape]
            width = sum(read.mask.bit_count() for read in reads)
            if width > self.widest.get(name, (-1, []))[0]:
                self.widest[name] = width, list(dict.fromkeys(read.name for read in reads))
