"""The migration gate: every state must reach the new version, the same way each time, and come back if it can."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from polygraph.core.display import show
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Finding, Location, Note, Witness
from polygraph.core.files import shown
from polygraph.core.monitor import Monitor
from polygraph.core.rules import migrations_file
from polygraph.core.settings import CheckSettings
from polygraph.execution.worker import WorkerDied
from polygraph.machines.check.session import Target
from polygraph.machines.evolve.migration_sides import Sides, both_sides
from polygraph.machines.model.migrations import Fields
from polygraph.machines.model.stored import differing


@dataclass
class Fault:
    """Its finding is of the kind `migration`, and named missing, throws, differs, round-trip or rollback."""

    finding: Finding
    #: Of the states that show it. The first is the witness's.
    indices: list[int]


@dataclass
class Migrated:
    #: For each state given: as the new version holds it, or None if it does not get there.
    states: list[Fields | None]
    #: Whether a migration was added, edited or removed, or some state needed one.
    has_steps: bool
    added: list[str]
    removed: list[str]
    retyped: list[str]
    faults: list[Fault] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def migration_gate(
    old: Target,
    new: Target,
    states: Sequence[Fields],
    versions: Sequence[int | None] | None,
    bounds: CheckSettings,
    monitor: Monitor,
) -> Migrated:
    """`states` are distinct, in the codec's form or bare JSON. One with no version is in the old code's.

    It raises Refusal, and Halt at a bound.
    """
    with both_sides(old, new, bounds, monitor) as sides:
        try:
            return _Gate(sides, list(states), versions or [None] * len(states)).run()
        except WorkerDied as death:
            message, remedy = f"While migrating, {death.cause}.", "Have each migration only compute its result."
            raise Refusal("bad-migrations", message, remedy, shown(migrations_file(new.file))) from None


class _Gate:
    def __init__(self, sides: Sides, states: list[Fields], versions: Sequence[int | None]) -> None:
        self.sides, self.old, self.new, self.given = sides, sides.old, sides.new, states
        self.versions = [version or self.old.version for version in versions]
        has_steps = [s["text"] for s in self.old.steps] != [s["text"] for s in self.new.steps]
        self.result = Migrated([*states], has_steps, sides.added, sides.removed, sides.retyped)
        self._faults: dict[str, Fault] = {}

    def run(self) -> Migrated:
        self._require_history()
        by_old = [at for at, version in enumerate(self.versions) if version == self.old.version]
        behind = [at for at, version in enumerate(self.versions) if version < self.new.version]
        unmoved = by_old if self.old.version == self.new.version else []
        held, wrong_before = list(self.given), dict[int, list[str]]()
        wanted = sorted({*unmoved, *behind} & {*by_old})
        for at, (state, wrong) in zip(wanted, self.old.ask("typed", states=[held[at] for at in wanted]), strict=True):
            held[at], wrong_before[at] = state, wrong
        for at, misfits in zip(unmoved, self.new.ask("misfits", states=[held[at] for at in unmoved]), strict=True):
            self._require_no_need(at, held[at], {n: why for n, why in misfits.items() if n not in wrong_before[at]})
        for at in (at for at, version in enumerate(self.versions) if version > self.new.version):
            cause = f"It is in version {self.versions[at]}, and the new code knows only {self.new.version}."
            self._fault("missing", at, f"{cause} Keep every migration, or roll the instances back first.")
        if behind:
            self.result.has_steps = True
            self._migrate(behind, held)
        self.result.faults = list(self._faults.values())
        return self.result

    def _require_history(self) -> None:
        """States that have passed a step do not take it again, so an edit would reach only some."""
        for version, (was, now) in enumerate(zip(self.old.steps, self.new.steps, strict=False), 2):
            if was["text"] != now["text"]:
                message = f"`{now['name']}` was edited. States in version {version} or later do not take it again."
                remedy = "To change those, add a migration."
                self.result.notes.append(Note("migration-edited", message, Location(**now["location"]), remedy))

    def _require_no_need(self, at: int, state: Fields, misfits: dict[str, str]) -> None:
        causes = self._shape_faults(state) | misfits
        if self.new.session.target.reducer:  # only its first values tell its types
            for name in (name for name in self.result.retyped if name in state):
                if type(state[name]) is type(self.old.first[name]):
                    causes[name] = f"`{name}` has gone from {self.old.types[name]} to {self.new.types[name]}"
        if causes:
            message = f"No migration takes this state to the new version: {_listed(causes)}."
            self._fault("missing", at, f"{message} `polygraph migrate OLD NEW` drafts one.")

    def _shape_faults(self, state: Fields) -> dict[str, str]:
        lacking = {name: f"`{name}` is missing" for name in self.result.added if name not in state}
        return lacking | {name: f"`{name}` is no longer a field" for name in self.result.removed if name in state}

    def _migrate(self, behind: list[int], held: list[Fields]) -> None:
        taken = self.new.steps[min(self.versions[at] for at in behind) - 1 :]
        where, one_way = Location(**taken[-1]["location"]), [step for step in taken if not step["back"]]
        for step in one_way:
            message, remedy = f"`{step['name']}` has no way back.", "Give it one, if you may have to roll back."
            self.result.notes.append(Note("no-rollback", message, Location(**step["location"]), remedy))
        last_one_way = max((self.new.steps.index(step) + 1 for step in one_way), default=0)
        twin = self.new.twin()
        for back in (True, False):
            group = [at for at in behind if (self.versions[at] > last_one_way) is back]
            asked = [(held[at], self.versions[at]) for at in group]
            await_first = self.new.begin("migrate", states=asked, attempt=0, back=back)
            # Backwards, so that whatever one call leaves for the next shows too.
            await_second = twin.begin("migrate", states=asked[::-1], attempt=1, back=False)
            first, second = await_first(), await_second()
            others = dict(zip(reversed(group), second, strict=False))
            for at in group[len(first) :]:  # not tried after a hang, which is a finding already
                self.result.states[at] = None
            for at, answer in zip(group, first, strict=False):
                self._judge(at, held[at], answer, others.get(at, answer), where)

    def _judge(self, at: int, before: Fields, answer: dict[str, Any], other: dict[str, Any], where: Location) -> None:
        for each in (each for each in (answer, other) if "error" in each):
            return self._fault("throws", at, _sentence(each["error"]), _place(each, where))
        state = self.result.states[at] = answer["state"]
        for name in differing(state, other["state"]):
            message = f"Two runs of the migration differ in `{name}`. Have it read no clock, randomness or set order."
            return self._fault("differs", at, message, where)
        kept = [name for name in self.new.first if name in before and name not in state]
        if causes := {name: f"`{name}` is missing" for name in kept} | self._shape_faults(state) | answer["misfits"]:
            return self._fault("round-trip", at, f"The migrated state does not fit: {_listed(causes)}.", where)
        if "error" in (back := answer.get("back", {})):
            self._fault("rollback", at, _sentence(back["error"]), _place(back, where), is_fatal=False)
        for name in back.get("differing", ())[:1]:
            was, now = (show(each[name], 60) if name in each else "absent" for each in (before, back["state"]))
            message = f"Rolling back does not restore `{name}`: it was {was}, and comes back {now}."
            self._fault("rollback", at, message, where, is_fatal=False)
        return None

    def _fault(self, name: str, at: int, message: str, where: Location | None = None, is_fatal: bool = True) -> None:
        if name not in self._faults:
            where = where or self.new.session.location_of("")
            finding = Finding("", "migration", name, message, where, Witness(self.given[at]))
            self._faults[name] = Fault(self.new.session.identified(finding), [])
        self._faults[name].indices.append(at)
        if is_fatal:
            self.result.states[at] = None


def _listed(causes: dict[str, str]) -> str:
    return "; ".join(list(causes.values())[:4]) + f"; and {len(causes) - 4} more" * (len(causes) > 4)


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:].rstrip('.')}."


def _place(answer: dict[str, Any], otherwise: Location) -> Location:
    return Location(**answer["location"]) if answer["location"].get("file") else otherwise
