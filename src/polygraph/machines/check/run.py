"""One machine's check, from loading it to its part of the report."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import msgspec

from polygraph.core.display import plural
from polygraph.core.errors import Fault, PolygraphError
from polygraph.core.evidence import Finding, Note, Stage, Subject, Verdict
from polygraph.core.monitor import Monitor
from polygraph.core.settings import CheckSettings
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import WorkerDied
from polygraph.machines.check.confirm import Confirmer, Suspicion
from polygraph.machines.check.coverage import Missing, find_untried
from polygraph.machines.check.determinism import compare_seeds
from polygraph.machines.check.explore import Exploration
from polygraph.machines.check.lowered import Abandoned, LoweredRun
from polygraph.machines.check.scope import BOUNDS, bound_note, rule_statuses, scope_of
from polygraph.machines.check.session import Session, Target
from polygraph.machines.check.systems import STAGES as SYSTEM_STAGES
from polygraph.machines.check.systems import find_traps, stages_of
from polygraph.machines.check.widen import widened
from polygraph.machines.model.spec import FINDING_KINDS

if TYPE_CHECKING:
    from polygraph.machines.check.cluster import ClusterUse
    from polygraph.machines.check.liveness import GraphSearch

STAGES = (
    "load",
    "explore",
    "lower",
    "validate",
    "search",
    "determinism",
    "confirm",
    "deadlock",
    *SYSTEM_STAGES,
    "liveness",
    "vacuity",
    "coverage",
    "domain-gap",
)
#: A machine is lowered once the states already found hold this much work, counted in executions. Each state costs
#: one for each action and rule, and the second figure besides. Less is done before the kernel could be loaded.
_LOWERING_WORK, _WORK_PER_STATE = 90_000, 15
_LEAST_STATES = 200
_GROWTH_ERAS, _STATES_PER_ERA = 4, 12


def check_machine(
    target: Target,
    settings: CheckSettings,
    monitor: Monitor,
    *,
    profile: bool = False,
    brief: bool = False,
    cluster: str | None = None,
    variant: "Callable[[Session], Check] | None" = None,
) -> tuple[Subject, list[str]]:
    """The subject, and the names of all the machines that the target stands for. `brief` spares triage and coverage.

    `variant` makes another kind of check, such as a walk.
    """
    first = variant or partial(Check, profile=profile, brief=brief)
    subject, missing, machines = _check_once(target, settings, monitor, first, cluster)
    if settings.widen and missing:
        again = partial(Check, profile=profile)
        subject = widened(
            target, subject, missing, lambda wider: _check_once(wider, settings, monitor, again, cluster)[:2]
        )
    return subject, machines


def _check_once(
    target: Target, settings: CheckSettings, monitor: Monitor, make: "Callable[[Session], Check]", cluster: str | None
) -> tuple[Subject, list[Missing], list[str]]:
    with Session(target, settings, monitor) as session, ExitStack() as closing:
        check = make(session)
        subject = check.subject
        skipped = "not needed"
        try:
            if cluster is not None:
                from polygraph.machines.check.cluster import ClusterUse

                check.cluster = ClusterUse(cluster, session, closing)
            check.run()
        except Halt as halt:
            subject.notes.append(bound_note(session, halt.args[0], []))
            subject.stats["complete"], skipped = False, "the check was cut short"
        except (PolygraphError, WorkerDied) as error:
            note = Note.of(error if isinstance(error, PolygraphError) else Fault(f"A worker failed: {error}."))
            subject.notes.append(note)
            subject.stats["complete"], skipped = False, f"{note.verdict}: {note.code}"
        subject.name = session.title
        subject.stats["seconds"] = round(session.seconds, 3)
        subject.stages = [check.stages.get(name, Stage(name, "not-run", skipped)) for name in STAGES]
        if check.cluster:
            check.cluster.report(subject)
        return subject, check.missing, session.description.get("machines", [])


class Check:
    def __init__(self, session: Session, profile: bool, brief: bool = False) -> None:
        self.session = session
        self.brief = brief
        self.profile = profile
        stats = {"states": 0, "transitions": 0, "depth": 0, "complete": False, "engine": "reference"}
        self.subject = Subject(session.title, stats=stats)
        self.stages: dict[str, Stage] = {}
        self.lowered: LoweredRun | None = None
        self.cluster: ClusterUse | None = None
        self.missing: list[Missing] = []

    def _stage(self, name: str, detail: str, *, ran: bool = True) -> None:
        self.stages[name] = Stage(name, "ran" if ran else "not-run", detail)

    def run(self) -> None:
        session, subject = self.session, self.subject
        self.exploration = Exploration(session, profile=self.profile)
        subject.scope = scope_of(session)
        self._stage("load", f"{plural(session.description['moves'], 'move')}, under {session.target.python}")
        tally = self._search()
        session.stop_searching()
        session.activity = "confirming"
        subject.stats |= {name: tally[name] for name in ("states", "transitions", "depth")}

        outcome = self._outcome(tally["end"])
        subject.stats["complete"] = complete = outcome["complete"]
        subject.notes += msgspec.convert(outcome["notes"], list[Note])
        suspicions = [self._suspicion(*suspect) for suspect in outcome["suspects"]]
        if not complete and not (tally["end"] == "complete" and outcome.get("bounded") and not outcome["spared"]):
            growing = self._growth(tally["states"]) if tally["end"] in BOUNDS else []
            subject.notes.append(note := bound_note(session, tally["end"], growing))
            if tally["end"] == "timeout" and "symmetry" in subject.stats:
                note.remedy += " --no-symmetry lets the table engine search, which can be faster."
        self._profile(outcome["seconds"])
        suspicions += self._determinism(outcome, tally["end"])
        suspicions += self._liveness(suspicions, outcome, tally["end"])
        suspicions += self._system(suspicions, outcome, tally["end"])
        self._confirm(suspicions, outcome)
        if not self.brief:
            self._coverage(outcome, tally)
        subject.scope["rules"] = rule_statuses(session, subject, outcome["unreached"])

        self._stage("deadlock", "every state" if complete else "the states expanded")
        self._stage("vacuity", "" if complete else "the search is incomplete", ran=complete)

    def _search(self) -> dict[str, Any]:
        exploration, engine = self.exploration, self.session.settings.engine
        is_reducer = bool(self.session.target.reducer)
        engine = "reference" if is_reducer else engine
        states = _LOWERING_WORK // (len(self.session.description["labels"]) + _WORK_PER_STATE)
        exploration.run(None if engine == "reference" else max(states, _LEAST_STATES))
        if exploration.result["symmetry"] and not exploration.result["end"]:
            exploration.run()
        end = exploration.result["end"]
        skipped = "--engine reference" if engine == "reference" else "the reference engine ended the search"
        if is_reducer:
            skipped = "a reducer is given its whole state at every step"
        elif not exploration.result["steady"]:
            skipped = "tables cannot stand for steps that vary"
        elif engine != "reference" and (
            not end or (engine == "tables" and end not in ("timeout", "memory", "interrupted"))
        ):
            skipped = self._lower()
        if not self.lowered:
            for name in ("lower", "validate", "search"):
                self.stages.setdefault(name, Stage(name, "not-run", skipped))
            if not exploration.result["end"]:
                exploration.run()
        result = exploration.result
        replayed = f", {result['replayed']:,} of them reached by replay" if result["replayed"] else ""
        self._stage("explore", f"{plural(result['states'], 'state')} on real objects{replayed}")
        if result["direct_steps"]:
            self.subject.stats["direct_steps"] = result["direct_steps"]
        if result["symmetry"]:
            self.subject.stats["symmetry"] = result["symmetry"]
        return asdict(self.lowered.tally) if self.lowered else result

    def _lowered_run(self) -> LoweredRun:
        return LoweredRun(self.exploration, self.cluster)

    @property
    def copying(self) -> bool:
        return self.exploration.copying

    def _lower(self) -> str:
        """Search with tables. If they are not kept, says why."""
        run, subject = self._lowered_run(), self.subject
        try:
            run.run()
        except Abandoned as abandoned:
            reason = f"tables were {'discarded' if run.trees else 'not used'}: {abandoned.reason}"
            subject.notes.append(Note("reference-engine", f"The reference engine did the search, since {reason}."))
            self._stage(abandoned.stage, reason)
            if run.trees:
                self._stage("lower", plural(run.trees, "table"))
                subject.profile = run.profile() if self.profile else []
            return reason
        tally, reference = run.tally, self.exploration.result
        is_cut_short = tally.end in ("timeout", "memory", "interrupted", "cluster-memory", "cluster-lost")
        if is_cut_short and tally.states < reference["states"]:
            reference["end"] = reference["end"] or tally.end
            return "the check was cut short"
        self.lowered = run
        full = run.validated == run.search.expanded
        subject.stats |= {"engine": "tables", "executions": run.executions, "validated": run.validated}
        subject.stats["validation"] = "full" if full else "sampled"
        self._stage("lower", plural(run.trees, "table"))
        extent = (
            "all that were expanded"
            if full
            else "all that the reference engine expanded, and a sample of each later depth"
        )
        self._stage("validate", f"{plural(run.validated, 'state')} agree: {extent}", ran=bool(run.validated))
        work = f"{plural(run.executions, 'execution')}, on {plural(run.threads, 'thread')}"
        self._stage("search", f"{plural(tally.states, 'state')} from {work}")
        return ""

    def _outcome(self, end: str) -> dict[str, Any]:
        if end == "died":  # and took with it what it knew
            empty = ("suspects", "unreached", "notes", "others", "spared", "globals")
            return {"complete": False, "seconds": {}, "emits": True} | {name: [] for name in empty}
        if self.lowered:
            self.exploration.ask("tables", request="adopt", arguments={})
        return self.exploration.ask("outcome", complete=end == "complete")  # type: ignore[no-any-return]

    def _suspicion(self, kind: str, name: str, state: int, move: int | None, rule: int | None) -> Suspicion:
        path = self._path_to(state)
        return Suspicion(kind, name, path if move is None else [*path, move], rule)

    def _path_to(self, state: int) -> list[int]:
        return self.lowered.search.path_to(state) if self.lowered else self.exploration.ask("paths", states=[state])[0]

    @cached_property
    def _graphs(self) -> "GraphSearch":
        from polygraph.machines.check.liveness import GraphSearch

        return GraphSearch(self.exploration, self.lowered)

    def _system(self, others: list[Suspicion], outcome: dict[str, Any], end: str) -> list[Suspicion]:
        system = self.session.description["system"]
        self.stages |= {stage.name: stage for stage in stages_of(system, outcome)}
        is_unsound = end in ("interrupted", "died", "stopped", "diverged") or outcome["spared"] or self._is_blind()
        kinds = {each.kind for each in others}
        if not system or not (system["loops"] or system["finishing"]) or is_unsound or "nondeterminism" in kinds:
            return []
        # A step that crashes is missing from the graph, so what comes before it would seem stuck.
        complete = outcome["complete"] and "crash" not in kinds
        found, notes = find_traps(
            self.session, self._graphs, self._path_to, complete=complete, deadlocks="deadlock" in kinds
        )
        self.subject.notes += notes
        return found

    def _growth(self, states: int) -> list[tuple[str, str]]:
        ends = [max(states * era // _GROWTH_ERAS, 1) for era in range(1, _GROWTH_ERAS + 1)]
        eras = [
            list(range(end - 1, end // 2 - 1, -max(end // 8 // _STATES_PER_ERA, 1)))[:_STATES_PER_ERA] for end in ends
        ]
        if self.lowered:
            eras = list(map(self.lowered.search.bits_of, eras))
        try:
            return self.exploration.ask("growth", eras=eras, lowered=bool(self.lowered))  # type: ignore[no-any-return]
        except Halt:
            return []

    def _profile(self, seconds: dict[str, float]) -> None:
        if self.profile and self.lowered and self.lowered.tally.end != "died":
            self.subject.profile = self.lowered.profile()
        elif self.profile and not self.subject.profile:
            ranked = sorted(seconds, key=lambda name: -seconds[name])
            self.subject.profile = [{"name": name, "seconds": round(seconds[name], 3)} for name in ranked]

    def _determinism(self, outcome: dict[str, Any], end: str) -> list[Suspicion]:
        result = self.exploration.result
        if end in ("interrupted", "died"):
            self._stage("determinism", "the check was cut short", ran=False)
            return []
        if not result["steady"] or end == "stopped":
            self._stage("determinism", "ended at the first step that varied or hung")
            return []
        comparison = compare_seeds(self.exploration, self.lowered, outcome)
        if comparison.trouble:
            message = f"Under another hash seed, {comparison.trouble}, so determinism is not established."
            self.subject.notes.append(Note("unconfirmed", message, verdict=Verdict.INCONCLUSIVE))
        done = [f"the edges of {plural(comparison.states, 'state')} agree with a second process"]
        done.append(f"{plural(comparison.seeds, 'hash seed')} in all")
        done.append(f"{plural(result['rechecked'], 'state')} run again by replay")
        if self.lowered:
            done.append("each table entry run again in that process")
        if outcome["globals"]:
            done.append(f"changing globals: {', '.join(outcome['globals'][:5])}")
        self._stage("determinism", "; ".join(done))
        return comparison.suspicions

    def _liveness(self, others: list[Suspicion], outcome: dict[str, Any], end: str) -> list[Suspicion]:
        rules = [name for name, role in self.session.description["roles"].items() if role == "leads_to"]
        if not rules:
            self._stage("liveness", "no rule", ran=False)
            return []
        from polygraph.machines.check.liveness import search_for_lassos

        # A missing step would look like a place where a run may stop.
        found: list[Suspicion] = []
        if end == "diverged" or outcome["spared"] or any(each.kind == "nondeterminism" for each in others):
            stage = Stage("liveness", "not-run", "a step hangs, varies or ends the process")
        elif end in ("interrupted", "died", "stopped"):
            stage = Stage("liveness", "not-run", "the search was cut short")
        elif outcome.get("bounded"):
            # The note on that finding or bound has the remedy, and the rule is listed as undecided.
            self.stages["liveness"] = Stage("liveness", "not-run", "some steps were not followed")
            return found
        elif self._is_blind():
            stage = Stage("liveness", "not-run", "part of the state cannot be seen")
        else:
            rules = [name for name in rules if all(name != each.name for each in others)]
            found, stage = search_for_lassos(self._graphs, rules, complete=outcome["complete"])
        self.stages["liveness"] = stage
        if stage.status == "not-run":
            message, remedy = f"Liveness is undecided: {stage.detail}.", "Mend that, or raise the bound."
            self.subject.notes.append(Note("liveness-undecided", message, remedy=remedy, verdict=Verdict.INCONCLUSIVE))
        return found

    def _coverage(self, outcome: dict[str, Any], tally: dict[str, Any]) -> None:
        doubt = "" if outcome["complete"] else "the search is incomplete"
        if outcome["spared"] or any(finding.kind == "nondeterminism" for finding in self.subject.findings):
            doubt = "a step hangs, varies or ends the process"
        elif self._is_blind():
            doubt = "part of the state cannot be seen"
        faulty = [finding.name for finding in self.subject.findings]
        untried = find_untried(self.exploration, self.lowered, tally, doubt, faulty, outcome["spared"])
        self.subject.notes += untried.notes
        self.stages |= {stage.name: stage for stage in untried.stages}
        self.missing = untried.missing

    def _is_blind(self) -> bool:
        return any(note.verdict is Verdict.INCONCLUSIVE and note.code in _BLIND for note in self.subject.notes)

    def _confirm(self, suspicions: list[Suspicion], outcome: dict[str, Any]) -> None:
        session, subject = self.session, self.subject
        confirmer = Confirmer(session, outcome["others"])
        findings = list(self.lowered.findings) if self.lowered else []
        suspicions += self.lowered.suspicions if self.lowered else []
        broken: list[tuple[Finding, Suspicion]] = []
        for suspicion in suspicions:
            found = confirmer.confirm(suspicion)
            if isinstance(found, Finding):
                findings.append(found)
                broken += [(found, suspicion)] * (found.kind in FINDING_KINDS.values())
                continue
            remedy = "Look for state that is kept outside the instance."
            if suspicion.kind == "hang":
                remedy = "Raise --step-timeout."
            elif "clock's limit" in found:
                remedy = "Let the premise arise only while there is time left to meet the goal, or raise the limit."
            message = f"The search saw a {suspicion.kind} fault in `{suspicion.name}`, but on a fresh instance {found}."
            subject.notes.append(
                Note("unconfirmed", message, session.location_of(suspicion.name), remedy, Verdict.INCONCLUSIVE)
            )
        # Last, since it runs code that the search may never have reached.
        for found, suspicion in broken if not (outcome["spared"] or session.monitor.cancelled or self.brief) else ():
            found.triage = confirmer.triage(suspicion, emits=outcome["emits"], copying=self.copying)
        # That no state has a property is known only if no state was missed.
        if outcome["complete"] and not self._is_blind():
            unreached = msgspec.convert(outcome["unreached"], list[Finding])
            if outcome["ran_out"]:
                subject.notes += map(_beyond_the_clock, unreached)
            else:
                findings += map(session.identified, unreached)
        findings.sort(key=lambda finding: (len(finding.witness.steps), finding.kind, finding.name), reverse=True)
        subject.findings = list({finding.id: finding for finding in findings}.values())
        subject.findings.sort(key=lambda finding: (len(finding.witness.steps), finding.kind, finding.name))
        self._stage(
            "confirm",
            f"{plural(len(suspicions), 'path')} replayed in a fresh process" if suspicions else "nothing to confirm",
            ran=bool(suspicions),
        )


def _beyond_the_clock(unreached: Finding) -> Note:
    message = f"`{unreached.name}` is undecided: it is true in no state before the clock's limit, which refused a step."
    remedy = "Raise the Clock's limit, or look for what else keeps it false."
    return Note("goal-undecided", message, unreached.location, remedy, Verdict.INCONCLUSIVE)


_BLIND = ("unreadable-state", "shared-state", "set-order", "changed-class", "abandoned-task", "unconfirmed")
