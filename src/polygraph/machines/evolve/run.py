"""One machine's change, from loading both versions to its part of the report."""

import json
import re
from contextlib import ExitStack
from dataclasses import replace
from time import monotonic
from typing import Any

from polygraph.core.display import plural
from polygraph.core.errors import Fault, PolygraphError
from polygraph.core.evidence import Finding, Note, Subject, Verdict
from polygraph.core.files import shown
from polygraph.core.monitor import Monitor
from polygraph.core.settings import CheckSettings, overridden
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import WorkerDied
from polygraph.machines.check.scope import bound_note, scope_of
from polygraph.machines.check.session import Target
from polygraph.machines.evolve import vocabulary
from polygraph.machines.evolve.crossing import Crossing
from polygraph.machines.evolve.families import Kin, counting, expecting, families_of, gaps_among_members
from polygraph.machines.evolve.families_pairings import pairings_gate
from polygraph.machines.evolve.fleet import Fleet
from polygraph.machines.evolve.harm import Hunt, Start, Tolerance
from polygraph.machines.evolve.intent import compare, grade_of, intent_gate
from polygraph.machines.evolve.lanes import LANES, change_id, lanes_between, text_of
from polygraph.machines.evolve.loaded import Version
from polygraph.machines.evolve.pending import Change, Ruling, in_rounds, pending_gate
from polygraph.machines.evolve.pending_bare import surrounded
from polygraph.machines.evolve.pending_effects import effects_gate
from polygraph.machines.evolve.record import Record
from polygraph.machines.search.horizon import Horizon

_OF_STATES = {"round-trip", "snapshot-rules", "search"}
_NEEDS = {
    "semantic": _OF_STATES,
    "shape": {"migration", *_OF_STATES},
    "migration": {"migration", *_OF_STATES},
    "vocabulary": {"vocabulary", "old-inputs", *_OF_STATES},
    "intent": {"rule-comparison", *_OF_STATES},
    "composition": _OF_STATES,
}
_MOST_REACHABLE = 100_000
_STRICT = Tolerance()


def evolve(
    old: Target,
    new: Target,
    fleet: Fleet | None,
    bounds: CheckSettings,
    monitor: Monitor,
    tolerance: Tolerance = _STRICT,
) -> Subject:
    """Never raises. With no fleet, the old version's reachable states stand in. docs/evolve.md describes the scope."""
    began = monotonic()
    with ExitStack() as sessions:
        change = _Change(sessions, fleet, bounds, monitor, tolerance)
        subject, cause = change.record.subject, "an earlier one failed or left nothing to examine"
        subject.name = shown(new.file) + f"::{new.name}" * bool(new.name)
        try:
            change.run(old, new)
        except Halt as halt:
            subject.notes.append(bound_note(change.new, halt.args[0], []))
            cause = "it was cut short"
        except WorkerDied as death:
            remedy = "`polygraph check` finds the step that does so, if a new instance can reach it."
            note = Note("stopped-early", f"While running the machine, {death.cause}.", remedy=remedy)
            subject.notes.append(replace(note, verdict=Verdict.INCONCLUSIVE))
            cause = "a worker ended"
        except PolygraphError as error:
            subject.notes.append(note := Note.of(error))
            cause = "of a fault" if isinstance(error, Fault) else f"it was refused ({note.code})"
        change.record.close(cause)
        subject.stats["seconds"] = round(monotonic() - began, 3)
        return subject


def _side(version: Version) -> dict[str, Any]:
    return {"file": shown(version.target.file), "name": version.target.name if version.target.reducer else version.name}


class _Change:
    def __init__(
        self, sessions: ExitStack, fleet: Fleet | None, bounds: CheckSettings, monitor: Monitor, tolerance: Tolerance
    ) -> None:
        self._sessions, self._bounds, self._monitor = sessions, bounds, monitor
        self.fleet, self.tolerance = fleet or Fleet("reachable"), tolerance
        stats = {"instances": 0, "distinct": 0, "affected": 0, "states": 0, "transitions": 0, "complete": False}
        source = {"origin": self.fleet.origin, "source": self.fleet.source, "synthesized": fleet is None}
        scope: dict[str, Any] = {"kind": "evolve", "lanes": [], "fleet": source | {"instances": 0, "distinct": 0}}
        scope |= {"steps": tolerance.steps, "new_harm_only": tolerance.new_harm_only}
        self.record = Record(Subject("", stats=stats, scope=scope))

    def _start(self, target: Target) -> Version:
        version = Version(target, self._bounds, self._monitor, is_plain=self.fleet.origin == "snapshots")
        return self._sessions.enter_context(version)

    def _reopened(self, version: Version, target: Target) -> Version:
        if target == version.target:
            return version
        version.__exit__()
        return self._start(replace(target, name=target.name or version.name)).load()

    def run(self, old: Target, new: Target) -> None:
        record, scope = self.record, self.record.subject.scope
        scope["old"] = shown(old.file)
        # A constant may be new, so only the new version must know each that is set.
        self.old, self.new = self._start(replace(old, strict=False)), self._start(new)
        self.old.load()
        scope["machines"] = self.old.description["machines"]
        self.new.load()
        is_paired = self._pair_by_name(is_named=bool(new.name))
        record.subject.name = self.new.title
        texts = text_of(old), text_of(new)
        scope |= scope_of(self.new) | {"old": self.old.title, "sides": [_side(self.old), _side(self.new)]}
        scope["change"] = change_id(
            *texts, *(str(each.name) for each in (self.old, self.new) if not each.target.reducer)
        )
        record.ran("load", f"both versions, under {new.python}")
        if not is_paired:
            return self._removed()
        self.crossing = Crossing(self.old, self.new, record, self.fleet)
        self._classify(lanes_between(*texts))
        scope["grade"] = grade_of(new, str(self.new.name))
        if self.tolerance.rules_only:
            return self._rules_alone()
        if not self.tolerance.trusts_sameness:
            record.needed |= _OF_STATES
        elif not scope["lanes"]:
            has_fleet = self.fleet.origin != "reachable"
            examined = "The fleet was examined all the same." if has_fleet else "Nothing needed to run."
            record.note(Note("no-change", f"The versions differ at most in comments and layout. {examined}"))
            if not has_fleet:
                return None
        return self._gates(texts[0].written + texts[1].written)

    def _rules_alone(self) -> None:
        self.record.needed &= {"load", "rule-comparison"}
        if "rule-comparison" in self.record.needed:
            migrate = self.crossing.migrated_alone if "migration" in self.record.subject.scope["lanes"] else None
            intent_gate(self.old, self.new, migrate, compare(self.old, self.new, migrate), (), self.record)

    def _pair_by_name(self, *, is_named: bool) -> bool:
        """A file's only machine may have been renamed."""
        was, now = (each.description["machines"] for each in (self.old, self.new))
        if is_named or self.new.target.reducer or was[0] == now[0]:
            return True
        if was[0] in now:
            self.new = self._reopened(self.new, replace(self.new.target, name=was[0]))
        return was[0] in now or (len(now) == len(was) == 1 and not self.old.target.name)

    def _removed(self) -> None:
        subject = self.record.subject
        subject.name = f"{shown(self.new.target.file)}::{self.old.name}"
        subject.scope |= {"machine": self.old.name, "lanes": ["vocabulary"]}
        subject.scope["sides"][1]["name"] = None
        self.new.name = self.old.name
        self._orphan(f"the new version has no machine `{self.old.name}`")
        self.record.ran("vocabulary", "the machines' names were compared")

    def _orphan(self, message: str) -> None:
        finding = self.new.identified(Finding("", "vocabulary", str(self.old.name), message, self.new.location_of("")))
        self.record.fail(finding, "vocabulary", origin=next(iter(families_of(self.fleet, str(self.old.name))), None))
        self.record.affect(finding, (each.id for each in self.fleet.of(str(self.old.name)).snapshots))

    def _classify(self, lanes: set[str]) -> None:
        old, new, record = self.old, self.new, self.record
        if old.name != new.name and not new.target.reducer:
            lanes |= {"semantic", "intent", "vocabulary"}
            if self.fleet.origin == "database" and self.fleet.of(str(old.name)).snapshots:
                self._orphan(f"instances are stored as `{old.name}`, and the class is now `{new.name}`")
        lanes |= {"shape"} if self.crossing.reshaped() else set()
        lanes |= {"vocabulary"} if vocabulary.differs(old, new) else set()
        # Text cannot show all: a library may differ between the interpreters, or a domain may come from a data file.
        lanes |= {"semantic"} if not lanes and old.description["constants"] != new.description["constants"] else set()
        is_system = bool(old.description["system"] or new.description["system"])
        lanes = lanes | {"composition"} if is_system and "semantic" in lanes else lanes
        record.subject.scope["lanes"] = [lane for lane in LANES if lane in lanes]
        record.needed |= {gate for lane in lanes for gate in _NEEDS[lane]}
        record.needed |= {"pending", "families"} if is_system and lanes - {"intent"} else set()
        record.needed |= {"effects"} if lanes - {"intent"} and not new.target.reducer else set()
        record.needed |= {"round-trip", "snapshot-rules"} if self.fleet.origin != "reachable" else set()

    def _gates(self, written: str) -> None:
        record, own = self.record, set(self.new.description["labels"])
        plain = [replace(each.target, name=each.name) for each in (self.old, self.new)]
        kins = self._kins(written)
        added = vocabulary.old_inputs(self.old, self.new)
        self.old, self.new = self.crossing.old, self.crossing.new = (
            self._expecting(self.old, self.old.target, kins),
            self._expecting(self.new, replace(self.new.target, added=added), kins),
        )
        old, new = self.old, self.new
        own |= {label for label in new.description["labels"] if json.loads(label)[0] not in added}
        if "vocabulary" in record.needed:
            vocabulary.vocabulary_gate(old, new, record)
        starts = self.crossing.migrated(kins) if kins else []
        starts = self.crossing.loaded(starts) if starts else []
        if starts and any(old.outline[key] != new.outline[key] for key in ("terminal", "endings")):
            self.crossing.still_terminal(starts)
        comparison = compare(old, new, self.crossing.migrate) if "rule-comparison" in record.needed or added else None
        former = {name: rule.name for rule in (comparison.rules if comparison else ()) for name in rule.successors}
        hunt = Hunt(old, new, record, self.tolerance, own, former, self.fleet.origin == "reachable")
        hunt.run(starts)
        if comparison:
            intent_gate(old, new, self.crossing.migrate, comparison, hunt.idle, record)
        if lost := sum(len(kin.ids) for kin in kins) - sum(len(start.kin.ids) for start in starts):
            message = f"No search began from the {plural(lost, 'instance')} that did not reach the new version."
            record.note(Note("not-searched", message, verdict=Verdict.INCONCLUSIVE), "snapshot-rules", "search")
        if "effects" in record.needed:
            self._surroundings(plain, kins, starts, written, can_search=not hunt.was_cut_short)

    def _expecting(self, version: Version, target: Target, kins: list[Kin]) -> Version:
        is_system = bool(version.description["system"])
        return self._reopened(version, expecting(target, (kin.family for kin in kins)) if is_system else target)

    def _surroundings(
        self, targets: list[Target], kins: list[Kin], starts: list[Start], written: str, *, can_search: bool
    ) -> None:
        """The gates on what lies outside the fields."""
        arrived = {id(start.kin): start.family for start in starts}
        change = Change(
            replace(targets[0], strict=False),
            targets[1],
            [kin.family for kin in kins],
            [arrived.get(id(kin)) for kin in kins],
            self.new.is_plain,
            self.crossing.carried,
            self._bounds,
            self._monitor,
            self.tolerance.steps,
        )
        self._take("pending", pending_gate(change), kins)
        if self.new.target.reducer or not re.search(r"\b(emit|effects|children)\b", written):
            self.record.needed -= {"effects", "families"}
        elif can_search:
            self._take("effects", in_rounds(effects_gate, change), kins)
            self._take("families", in_rounds(lambda each: pairings_gate(each, self.old, self.new), change), kins)

    def _take(self, gate: str, ruling: Ruling, kins: list[Kin]) -> None:
        record = self.record
        if not ruling.is_needed:
            record.needed.discard(gate)
            return
        record.ran(gate, ruling.detail)
        for note in ruling.notes:
            record.note(note, gate)
        for finding in ruling.findings:
            ways = sorted(ruling.affected.get(finding.id, {}).items(), key=lambda each: len(each[1]))
            record.fail(finding, gate, origin=kins[ways[0][0]] if ways else None)
            for at, steps in ways:
                record.affect(finding, kins[at].ids, steps, len(steps))

    def _kins(self, written: str) -> list[Kin]:
        fleet, record, name = self.fleet, self.record, str(self.old.name)
        if fleet.origin == "reachable":
            kins = self._reachable()
        else:
            kins = families_of(fleet, name, self.old.outline["members"])
            for note in gaps_among_members(fleet, self.old.outline["members"], self.old.outline["addresses"]):
                record.note(note, "search")
            if fleet.origin == "snapshots":
                self.crossing.require_known_fields(kins, written)
        if quarantined := fleet.of(name).quarantined:
            ids = ", ".join(each.id[:60] for each in quarantined[:3]) + ", ..." * (len(quarantined) > 3)
            record.subject.scope["fleet"]["quarantined"] = [{"id": q.id, "cause": q.cause} for q in quarantined]
            message = f"{plural(len(quarantined), 'instance')} in quarantine ({ids}) were not examined."
            record.note(Note("quarantined", message, remedy="Repair them, and run this again."))
        if not kins and not record.subject.scope["lanes"] and fleet.snapshots:
            record.needed = {"load"}
        elif not kins:
            others = f" It holds {', '.join(fleet.machines)}." if fleet.machines else ""
            remedy = "Check the source. With none, the old version's reachable states stand in."
            note = Note("empty-fleet", f"The fleet has no instance of `{name}`.{others}", remedy=remedy)
            record.note(replace(note, verdict=Verdict.INCONCLUSIVE), "snapshot-rules")
        counts = {"instances": sum(len(kin.ids) for kin in kins), "distinct": len(kins)}
        record.subject.stats |= counts
        record.subject.scope["fleet"] |= counts
        if self.old.description["system"] and not all(kin.is_whole for kin in kins):
            return surrounded(kins, self._reachable(), record)
        return kins

    def _reachable(self) -> list[Kin]:
        old = self.old
        if (target := counting(old.target, self.new.description["system"])) is not old.target:
            old = self._start(replace(target, name=old.name)).load()
        most = self._bounds.max_states or _MOST_REACHABLE
        tally = old.hunt(Horizon(most, self._bounds.max_depth, keep_going=True))
        if tally["end"] != "complete":
            # The new version's states are likely to be as endless.
            self._bounds = self.new.settings = overridden(self._bounds, max_states=most)
            message = f"Only the first {plural(tally['states'], 'state')} of the old version stood in for a fleet."
            remedy = "Give --snapshots, or raise --max-states and --timeout."
            self.record.note(Note("bound-hit", message, remedy=remedy, verdict=Verdict.INCONCLUSIVE), "search")
        bare: dict[str, Any] = {
            "machine": old.name,
            "key": "",
            "status": "active",
            "tally": {},
            "pending": [],
            "children": [],
        }
        return [Kin(bare | seed, [f"state {at}"]) for at, seed in enumerate(old.ask("reachable"), 1)]
