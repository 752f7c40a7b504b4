"""`reproduce` for one machine, from its findings or its graph to its part of the report."""

from collections.abc import Callable
from dataclasses import asdict, replace

from polygraph.core.display import plural
from polygraph.core.errors import PolygraphError, Refusal, suggest
from polygraph.core.evidence import Finding, Note, Stage, Subject, Verdict
from polygraph.core.monitor import Monitor
from polygraph.core.settings import CheckSettings
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import WorkerDied
from polygraph.machines.check.atlas import MOST_STATES, survey
from polygraph.machines.check.rerun import rerun_findings
from polygraph.machines.check.run import check_machine
from polygraph.machines.check.scope import scope_of
from polygraph.machines.check.session import Session, Target
from polygraph.machines.reproduce.conformance import Conformance
from polygraph.machines.reproduce.driver import Driver, DriverFailed, RealSystem
from polygraph.machines.reproduce.model import Model
from polygraph.machines.reproduce.witnesses import Reproduction, reproduce_finding

_UNSURE = Verdict.INCONCLUSIVE
_SEE_CHECK = "`polygraph check` says more."
_TRY_CONFORMANCE = "--conformance compares every transition with the real system."


class Reproducer:
    def __init__(self, target: Target, driver: Driver, settings: CheckSettings, monitor: Monitor) -> None:
        self._target, self._driver, self._settings, self._monitor = target, driver, settings, monitor

    def witnesses(self, saved: list[Finding] | None, wanted: str | None) -> Subject:
        """Of the `saved` findings, or else of a new check. `wanted` is the id of one."""
        return self._examine(lambda subject, model, real: self._witnesses(subject, model, real, saved, wanted))

    def conformance(self) -> Subject:
        return self._examine(self._conformance)

    def _examine(self, work: Callable[[Subject, Model, RealSystem], None]) -> Subject:
        driver = self._driver
        with Session(self._target, self._settings, self._monitor) as session:
            subject, real = Subject(session.title, stats={"complete": False}), RealSystem(driver, session)
            try:
                with real:
                    model = Model(session)
                    real.load()
                    subject.name, subject.stages = session.title, [Stage("load", "ran")]
                    subject.scope = scope_of(session) | {"kind": "reproduce", "driver": str(driver)}
                    subject.scope |= {
                        "sandbox": driver.sandbox and driver.sandbox.level,
                        "driver_timeout": driver.seconds,
                    }
                    try:
                        work(subject, model, real)
                    finally:
                        fields = model.fields
                        subject.scope["observed"] = [name for name in fields if name in real.observed]
                        subject.scope["ignored"] = sorted(real.observed - fields.keys())
                        subject.scope["unobserved"] = [n for n in fields if real.observed and n not in real.observed]
            except PolygraphError as error:
                subject.notes.append(Note.of(error))
            except DriverFailed as failure:
                message = f"The driver failed: {failure.message}."
                subject.notes.append(Note("driver-failed", message, failure.location, failure.remedy, _UNSURE))
            except Halt as halt:
                subject.notes.append(self._cut_short(halt.args[0]))
            except WorkerDied as death:
                message = f"The machine's own code failed: {death.cause}."
                subject.notes.append(Note("unplayable", message, remedy=_SEE_CHECK, verdict=_UNSURE))
            if failure_to_stop := real.failed_stop:
                message = f"The driver's {failure_to_stop.message}. The processes that it started were ended."
                subject.notes.append(Note("driver-failed", message, failure_to_stop.location, failure_to_stop.remedy))
            subject.stats |= {"starts": real.starts, "steps": real.steps, "seconds": round(session.seconds, 3)}
            return subject

    def _cut_short(self, cause: str) -> Note:
        if cause == "interrupted":
            return Note("interrupted", "The run was interrupted.", verdict=_UNSURE)
        if cause == "timeout":
            message = f"The run stopped at its limit of {self._settings.timeout:g} s."
            return Note("cut-short", message, remedy="Raise --timeout, or make the machine smaller.", verdict=_UNSURE)
        return Note("cut-short", "The run stopped at its memory bound.", verdict=_UNSURE)

    def _witnesses(
        self, subject: Subject, model: Model, real: RealSystem, saved: list[Finding] | None, wanted: str | None
    ) -> None:
        session, target = model.session, replace(self._target, name=model.session.name)
        if saved is None:
            checked = check_machine(target, self._settings, self._monitor)[0]
        else:  # the machine may have changed since
            checked = rerun_findings(target, chosen(saved, wanted), self._settings, self._monitor)
        subject.notes += [note for note in checked.notes if note.verdict is not Verdict.CLEAN or note.code == "mended"]
        subject.stages.append(Stage("check", "ran", "" if saved is None else "only the report's witnesses were run"))
        if checked.verdict in (Verdict.REFUSED, Verdict.ERROR):
            return
        findings = chosen(checked.findings, wanted) if saved is None else checked.findings
        session.restart_clock()  # the search had a time limit of its own
        results = [reproduce_finding(model, real, finding) for finding in findings]
        subject.stages.append(Stage("reproduce", "ran") if results else Stage("reproduce", "not-run", "no witness"))
        subject.findings = [result.real for result in results if result.real]
        subject.notes += filter(None, map(_note, results))
        if not results:
            message = "The machine has no finding, so there is no witness to play."
            subject.notes.append(Note("no-witness", message, remedy=_TRY_CONFORMANCE, verdict=_UNSURE))
        decided = [result for result in results if result.status in ("reproduced", "not-reproduced")]
        subject.stats |= {"witnesses": len(results), "reproduced": len(subject.findings)}
        subject.stats["complete"] = 0 < len(decided) == len(results)
        subject.scope["witnesses"] = [
            {
                "id": result.finding.id,
                "kind": result.finding.kind,
                "name": result.finding.name,
                "status": result.status,
                "parting": result.parting and asdict(result.parting),
                "unobserved": result.unobserved,
            }
            for result in results
        ]

    def _conformance(self, subject: Subject, model: Model, real: RealSystem) -> None:
        target = replace(self._target, name=model.session.name)
        try:
            atlas = survey(target, self._settings, self._monitor, lambda _: True)
        except Refusal as refusal:
            if refusal.slug != "no-graph":
                raise
            cause = self._cut_short("interrupted") if self._monitor.cancelled else None
            subject.notes.append(cause or Note("cut-short", refusal.message, remedy=_SEE_CHECK, verdict=_UNSURE))
            return
        assert atlas
        subject.stages += [Stage("explore", "ran"), Stage("conform", "ran")]
        model.session.restart_clock()
        walk = Conformance(model, real, atlas)
        try:
            walk.walk()
        finally:
            subject.findings, subject.notes = walk.findings, walk.notes
            subject.stats |= {"states": len(atlas.states), "transitions": walk.tour.total, "agreed": walk.agreed}
            subject.stats |= {"refusals": walk.refusals, "unsaid": walk.unsaid}
            subject.scope["partings"] = [asdict(run.parting) for run in walk.partings.values() if run.parting]
        subject.stats["complete"] = atlas.complete and not walk.strayed and walk.agreed == walk.tour.total
        if not atlas.complete or walk.strayed:
            message = f"Only {plural(len(atlas.states), 'state')} of the machine were mapped, and it has more."
            remedy = f"Raise the bound that was hit, or make the machine smaller; a walk takes {MOST_STATES:,} at most."
            subject.notes.append(Note("cut-short", message, remedy=remedy, verdict=_UNSURE))
        subject.notes += model.notes()
        if subject.stats["complete"] and not walk.moved:
            message = "No step changed a field that the driver observes, so the walk compared next to nothing."
            remedy = "Have observe() give more of the machine's fields."
            subject.notes.append(Note("unobserved", message, remedy=remedy, verdict=Verdict.UNDERPOWERED))


def chosen(findings: list[Finding], wanted: str | None) -> list[Finding]:
    if wanted is not None and wanted not in (ids := [finding.id for finding in findings]):
        remedy = suggest(wanted, ids) or "Leave out --finding."
        raise Refusal("bad-option", f"The machine has no finding {wanted}.", remedy)
    return [finding for finding in findings if wanted in (None, finding.id)]


def _note(result: Reproduction) -> Note | None:
    finding, where, remedy = result.finding, result.location, result.remedy
    name = finding.kind if finding.kind == finding.name else f"{finding.kind} `{finding.name}`"
    title = f"{name} [{finding.id}]"
    undecided = f"{title} is undecided: {result.message}."
    match result.status:
        case "reproduced":
            message = (
                f"{title} reproduces, though the machine is not exact: {result.parting and result.parting.message}."
            )
            return Note("inexact-machine", message) if result.parting else None
        case "not-reproduced":
            message = f"{title} is an error in the machine, and no finding about the code: {result.message}."
            return Note("not-reproduced", message, where, remedy, _UNSURE)
        case "unobserved":
            return Note("unobserved", undecided, finding.location, remedy, _UNSURE)
        case "varies":
            return Note("driver-varies", undecided, where, remedy, _UNSURE)
        case "driver-failed":
            return Note("driver-failed", undecided, where, remedy, _UNSURE)
        case "unplayable":
            return Note("unplayable", undecided, where, remedy, _UNSURE)
        case "cut-short":
            return Note("cut-short", undecided, where, remedy, _UNSURE)
