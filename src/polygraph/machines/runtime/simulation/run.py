"""One seeded run: callers, workers, people, the clock and faults take turns, and the database is judged after each."""

import random
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from polygraph.core.errors import Refusal
from polygraph.core.evidence import Witness, WitnessStep
from polygraph.machines.model.domains import fresh
from polygraph.machines.runtime import deliveries, leases
from polygraph.machines.runtime.batch import Batch
from polygraph.machines.runtime.errors import Conflict, Failed, RuntimeRefusal, StoreUnavailable
from polygraph.machines.runtime.histories import Continuity, fields_in
from polygraph.machines.runtime.rows import EntryRow, InstanceRow, TaskRow
from polygraph.machines.runtime.simulation.lockstep import Lockstep, Stop
from polygraph.machines.runtime.simulation.model import PENDING, ROOT, Model, Step, View, plainly
from polygraph.machines.runtime.simulation.store import SimulatedRuntime
from polygraph.machines.runtime.steps import Result, result_of
from polygraph.machines.runtime.views import entry_of

_T = TypeVar("_T")
_LEASE = 15.0
#: A run ends so many turns after nothing more can be accepted.
_IDLE_TURNS = 5


@dataclass
class _Request:
    id: str
    step: Step
    #: None while its caller does not know what became of it.
    answer: Result | None = None


class Run:
    def __init__(self, runtime: SimulatedRuntime, model: Model, seed: int) -> None:
        self._runtime, self._model, self._chance = runtime, model, random.Random(seed)
        self._store, self._catalog = runtime.store, runtime.core.catalog
        self.lockstep, self.witness = Lockstep(model), Witness()
        #: Of turns, outcomes and faults.
        self.counts: Counter[str] = Counter()
        #: The machine and action of each step that was accepted.
        self.accepted: set[tuple[str, str]] = set()
        self._instances: dict[str, InstanceRow] = {}
        self._tasks: list[TaskRow] = []
        self._journal: list[EntryRow] = []
        self._requests: list[_Request] = []
        #: The numbers of the inputs that were refused since a step was last accepted.
        self._refused: set[int] = set()
        #: What workers hold, or believe that they hold: claims, and deliveries that they once saw were due.
        self._claims: list[TaskRow] = []
        self._sightings: list[TaskRow] = []
        #: Each run has a temper of its own, so that in some every retry fails and in others none is needed.
        self._trouble = self._chance.choice([0.0, 0.3, 0.9])
        self._eagerness = self._chance.choice([1, 3, 8])

    def play(self, turns: int, is_cancelled: Callable[[], bool]) -> None:
        """Raises Stop."""
        self._begin()
        idle = 0
        while self.counts["turns"] < turns and idle < _IDLE_TURNS and not is_cancelled():
            self.counts["turns"] += 1
            moves = self._possible()
            self._chance.choices(list(moves), list(moves.values()))[0]()
            is_over = not self._untried() and all(task.status == "told" for task in self._tasks)
            idle = idle + 1 if is_over else 0

    def _begin(self) -> None:
        self._store.wipe()
        for id, (cls, fields) in self._model.founders.items():
            self._runtime.create(cls, id, fields)
        self._read()
        if how := self.lockstep.differs(view := self._view()):
            message = f"An instance that is created does not begin as the model's does: {how}."
            raise Refusal("cannot-simulate", message, "Let each constructor take its fields, and use no chance there.")
        self.witness.initial = _shown(view)

    def _possible(self) -> dict[Callable[[], None], int]:
        waiting = [task for task in self._tasks if task.status == "waiting"]
        due = [task for task in waiting if task.due <= self._store.clock]
        weights = {
            self._dispatch: self._eagerness if self._untried() else bool(self._inputs()),
            self._repeat: bool(self._requests),
            self._claim: 6 * any(task.type == "effect" for task in due),
            self._settle: 6 * bool(self._claims),
            self._renew: bool(self._claims),
            self._deliver: 6 * any(task.type != "effect" for task in due),
            self._deliver_late: bool(self._sightings),
            self._decide: 3 * any(task.status in ("escalated", "dead") for task in self._tasks),
            self._wait: 1 if self._claims or due or not waiting else 6,
        }
        return {move: weight for move, weight in weights.items() if weight}

    def _inputs(self) -> list[Step]:
        return [step for id in self._instances for step in self._model.steps.get(id, ()) if step.origin == "input"]

    def _untried(self) -> list[Step]:
        return [step for step in self._inputs() if step.call.number not in self._refused]

    def _dispatch(self) -> None:
        inputs = self._untried() or self._inputs()
        name = self._chance.choice(list(dict.fromkeys(step.call.name for step in inputs)))
        step = self._chance.choice([step for step in inputs if step.call.name == name])
        self._requests.append(request := _Request(f"r{len(self._requests)}", step))
        self._send(request)
        if request.answer and not request.answer.accepted:
            self._refused.add(step.call.number)

    def _repeat(self) -> None:
        """A caller sends a request again, however long ago it was; or uses its id for another."""
        unanswered = [each for each in self._requests if each.answer is None]
        request = self._chance.choice(unanswered or self._requests)
        step = request.step
        rivals = [each for each in self._inputs() if each.instance == step.instance and each.action != step.action]
        if request.answer and rivals and self._chance.random() < 0.2:
            self.counts["reused ids"] += 1
            with suppress(Conflict):
                if self._transact(lambda: self._dispatched(request.id, self._chance.choice(rivals))):
                    raise Stop("broken-guarantee", "request id", f"{request.id} was taken for another action")
        else:
            self.counts["duplicates"] += 1
            self._send(request)

    def _send(self, request: _Request) -> None:
        step, count = request.step, len(self._journal)
        earlier = [e for e in self._journal if (e.instance, e.request_id) == (step.instance, request.id)]
        try:
            answer = self._transact(lambda: self._dispatched(request.id, step))
        except RuntimeRefusal as refusal:
            message = f"the runtime refuses {step.call}, which the model is offered: {refusal.message}"
            raise Stop("divergence", step.action or "", message) from None
        if earlier and len(self._journal) > count:
            raise Stop("broken-guarantee", "request id", f"{request.id} was applied twice")
        if answer:
            stored = earlier or [e for e in self._journal[count:] if e.request_id == request.id]
            if [result_of(entry, duplicate=bool(earlier)) for entry in stored] != [answer]:
                raise Stop("broken-guarantee", "acknowledgement", f"the answer to {request.id} is not in the journal")
            request.answer = answer

    def _dispatched(self, id: str, step: Step) -> Result:
        return self._runtime.dispatch(step.instance, step.action or "", fresh(step.args), request_id=id)

    def _claim(self) -> None:
        task = self._chance.choice([t for t in self._tasks if t.type == "effect" and t.status == "waiting"])
        claimed = self._commit(lambda batch: leases.claim(self._catalog, batch, [task.name], 1, _LEASE, task.instance))
        self._claims += claimed or []

    def _renew(self) -> None:
        claim = self._chance.choice(self._claims)
        self._commit(lambda batch: leases.renew(batch, {claim.id: claim.token}, _LEASE))

    def _settle(self) -> None:
        """A worker reports. It may report twice, and may not know that its claim has passed to another."""
        claim = self._chance.choice(self._claims)
        report, detail = self._report_on(claim)
        is_held = any((task.id, task.token) == (claim.id, claim.token) for task in self._tasks)
        self.counts["lost leases" if any(task.id == claim.id for task in self._tasks) else "duplicates"] += not is_held
        before = self._tasks
        settled = self._commit(lambda batch: leases.settle(self._catalog, batch, claim, report, detail))
        if not is_held and (settled or self._tasks != before):
            raise Stop("broken-guarantee", "lease", f"a worker settled {claim.id} after its claim had ended")
        if settled is not None and self._chance.random() < 0.8:
            self._claims.remove(claim)

    def _report_on(self, claim: TaskRow) -> tuple[leases.Report, object]:
        declared = self._catalog[claim.machine].blueprint.effects.get(claim.name)
        if self._chance.random() < self._trouble:
            self.counts["failed attempts"] += 1
            return ("error", "it broke") if self._chance.random() < 0.5 else ("silence", "no answer")
        fails = bool(declared and declared.failed and self._chance.random() < 0.25)
        reaction = declared and (declared.failed if fails else declared.ok)
        steps = self._model.steps.get(claim.instance, ())
        answers = [step.args for step in steps if (step.effect, step.action) == (claim.name, reaction)]
        answer = fresh(self._chance.choice(answers)) if answers else {}
        return ("failed", Failed("it was declined", **answer)) if fails else ("ok", answer)

    def _deliver(self) -> None:
        due = self._runtime.core.read(lambda d: deliveries.due(self._catalog, d, self._store.clock, 64))
        if due:
            self._sightings = [*self._sightings[-7:], self._chance.choice(due)]
            self._hand_over(self._chance.choice(due))

    def _deliver_late(self) -> None:
        """By now it may have been delivered, cancelled, or set again for later."""
        self.counts["late deliveries"] += 1
        self._hand_over(self._sightings.pop(self._chance.randrange(len(self._sightings))))

    def _hand_over(self, seen: TaskRow) -> None:
        is_early = any(task.id == seen.id and task.due > self._store.clock for task in self._tasks)
        count = len(self._journal)
        self._commit(lambda batch: deliveries.deliver_all(self._catalog, batch, [seen]))
        if is_early and len(self._journal) > count:
            raise Stop("broken-guarantee", "timer", f"{seen.name} of {seen.instance} came before it was due")

    def _decide(self) -> None:
        task = self._chance.choice([task for task in self._tasks if task.status in ("escalated", "dead")])
        verbs = [self._runtime.retry]
        if task.status == "escalated":  # as in a check, a person rejects only what the machine can be told of
            has_reaction = self._catalog[task.machine].blueprint.effects[task.name].denied
            verbs = [self._runtime.approve, *[self._runtime.reject] * bool(has_reaction)]
        verb = self._chance.choice(verbs)
        self._transact(lambda: verb(task.id, by="simulation"))

    def _wait(self) -> None:
        later = [task.due for task in self._tasks if task.status == "waiting" and task.due > self._store.clock]
        if later:
            self._store.clock = min(later) if self._chance.random() < 0.8 else self._chance.choice(later)

    def _commit(self, work: Callable[[Batch], _T]) -> _T | None:
        return self._transact(lambda: self._runtime.core.committer.submit(work))

    def _transact(self, work: Callable[[], _T]) -> _T | None:
        """None if its caller was told that the store failed."""
        fault = self._store.fault = self._chance.choices([None, "lost", "unanswered"], [18, 1, 1])[0]  # type: ignore[assignment]
        self.counts["commit faults"] += bool(fault)
        before, result = (self._instances, self._tasks, self._journal), None
        try:
            result = work()
            if fault:
                raise Stop("broken-guarantee", "acknowledgement", f"a commit that was {fault} was acknowledged")
        except StoreUnavailable:
            if not fault:
                raise
        finally:
            self._store.fault = None
        self._read()
        if fault == "lost" and before != (self._instances, self._tasks, self._journal):
            raise Stop("broken-guarantee", "atomicity", "a commit that was lost changed the database")
        if before != (self._instances, self._tasks, self._journal):
            self._judge(self._journal[len(before[2]) :])
        return result

    def _read(self) -> None:
        self._instances = {row.id: row for row in self._store.select(InstanceRow, "instances", "ORDER BY id")}
        self._tasks = self._store.select(TaskRow, "tasks", "ORDER BY position")
        self._journal = self._store.select(EntryRow, "journal", "ORDER BY position")

    def _view(self) -> View:
        return self._model.view_of_rows(self._catalog, self._instances, self._tasks)

    def _judge(self, entries: list[EntryRow]) -> None:
        view = self._view()
        if entries:
            self._tell(entries[0] if entries[0].action else entries[-1], view)
        for row in self._instances.values():
            continuity = Continuity(row)
            for entry in (entry for entry in self._journal if entry.instance == row.id):
                continuity.see(entry)
            for kind, message in continuity.flaws():
                raise Stop(kind, kind, message)
            if row.status == "quarantined":
                action = entries[-1].action
                blueprint = self._catalog[self._instances[entries[-1].instance].machine].blueprint
                place = blueprint.place_of(action) if action in blueprint.steps else None
                raise Stop("quarantine", action, f"{row.machine} is quarantined: {row.cause}", place)
        codecs = {id: self._catalog[row.machine].codec for id, row in self._instances.items()}
        self.lockstep.follow([plainly(entry, codecs[entry.instance]) for entry in entries], view)
        for entry in (entry for entry in entries if entry.origin not in ("create", "ruling")):
            self.counts[entry.outcome] += 1
            if entry.outcome == "accepted":
                self.accepted.add((self._instances[entry.instance].machine, entry.action))
                self._refused.clear()

    def _tell(self, entry: EntryRow, view: View) -> None:
        """A refused input is kept only while it is the last step, since it led nowhere."""
        steps = self.witness.steps
        if (
            steps
            and steps[-1].outcome == "refused"
            and steps[-1].state == [self.witness.initial, *(s.state for s in steps)][-2]
        ):
            steps.pop()
        name = entry.action if entry.instance == ROOT else f"{entry.instance.removeprefix(ROOT + '/')}.{entry.action}"
        name = name if entry.origin == "input" else f"{entry.origin}: {name}"
        outcome: Any = {"rejected": "refused", "quarantined": "crashed"}.get(entry.outcome, "accepted")
        detail = {"refused": entry.reason, "crashed": "is undone"}.get(outcome, "")
        steps.append(
            WitnessStep(name, fields_in(entry.args) or {}, _shown(view), outcome, detail, entry_of(entry).effects)
        )


def _shown(view: View) -> dict[str, Any]:
    """The fields of all instances, as those of one state."""
    return {
        name if id == ROOT else f"{id.removeprefix(ROOT + '/')}.{name}": value
        for id, fields in view.items()
        if id != PENDING
        for name, value in fields.items()
    }
