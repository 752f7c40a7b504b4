"""What is done with a specification that passes every trace: its check, its witnesses, and the controls."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from polygraph.core.display import plural, show
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Finding, Location, Note, Subject, Verdict, Witness
from polygraph.core.files import shown
from polygraph.execution.worker import WorkerDied
from polygraph.machines.audit.bench import Bench
from polygraph.machines.audit.evidence import Evidence
from polygraph.machines.audit.harness import Move
from polygraph.machines.audit.intent import moves_of
from polygraph.machines.check.run import check_machine
from polygraph.machines.controls.run import run_controls
from polygraph.machines.corpus.equality import json_equal, json_key
from polygraph.machines.drafts.diagnostics import diagnostics, note_text
from polygraph.machines.model.spec import FINDING_KINDS
from polygraph.machines.reducers.payloads import as_arguments
from polygraph.machines.reproduce.model import Model
from polygraph.machines.reproduce.witnesses import reproduce_finding

_MOST_STATES_TO_MUTATE = 2000
#: Only the specification itself can have these, since a faulty step of the real code has no window.
_OWN_FAULTS = ("mutation", "dirty-reject", "nondeterminism", "type")


@dataclass
class Examination:
    #: What is wrong with the specification, in words for its repair.
    problem: str = ""
    checked: Subject | None = None
    #: The witnesses that could be neither reproduced nor refuted.
    undecided: list[Note] = field(default_factory=list)


class Examiner:
    def __init__(self, bench: Bench, moves: list[Move], first: dict[str, Any], evidence: Evidence | None) -> None:
        """Without `evidence`, the code cannot be run."""
        self._bench, self._moves, self._first, self._evidence = bench, moves, first, evidence
        self.witnesses = self.refuted = 0

    def examine(self, file: Path) -> Examination:
        bench, target = self._bench, self._bench.target(file)
        bench.begin(f"checking {file.name}")
        try:
            with bench.session(target) as session:
                if problem := self._framing(model := Model(session)):
                    return Examination(problem)
                checked = check_machine(target, bench.settings, bench.monitor)[0]
                if checked.verdict is Verdict.REFUSED or any(each.kind in _OWN_FAULTS for each in checked.findings):
                    return Examination(diagnostics(checked))
                result = Examination(checked=checked)
                for finding in checked.findings:
                    session.restart_clock()
                    self._reproduce(file, model, finding, result)
                return result
        except Refusal as refusal:
            return Examination(note_text(Note.of(refusal)))
        except WorkerDied as death:
            return Examination(f"While it ran, {death.cause}.")

    def _framing(self, model: Model) -> str:
        """No trace tests these, and either could hide a bug from the search."""
        if not json_equal(first := model.go_to(0, []), self._first):
            return f"Its first state is {show(first, 400)}, and the code's is {show(self._first, 400)}."
        if {json_key(list(move)) for move in moves_of(model)} != {json_key(list(move)) for move in self._moves}:
            return "It declares actions or domains other than the contract's."
        return ""

    def _path(self, witness: Witness) -> list[Move]:
        moves = {json_key([action, as_arguments(data)]): (action, data) for action, data in self._moves}
        return [moves.get(json_key([step.action, step.args]), (step.action, step.args)) for step in witness.steps]

    def _reproduce(self, file: Path, model: Model, finding: Finding, result: Examination) -> None:
        evidence, title = self._evidence, f"The witness of {file.name} for {finding.kind} `{finding.name}`"
        if evidence and evidence.has(finding.kind, finding.name, len(finding.witness.steps)):
            return
        self.witnesses += 1
        if not evidence:
            message = f"{title} could not be tried on the real code, so it is no finding."
            result.undecided.append(Note("unplayable", message, finding.location, verdict=Verdict.INCONCLUSIVE))
            return
        self._bench.begin("reproducing")
        outcome = reproduce_finding(model, evidence.real, finding)
        evidence.learn(self._path(finding.witness))
        if (real := outcome.real) and real.kind not in ("crash", "hang") and not _raises(real):
            evidence.add(real, self._path(real.witness))
        elif outcome.status == "not-reproduced":
            self.refuted += 1
            result.problem = f"A run of it that the real code does not follow: {outcome.message}."
            message = f"{title} is that specification's error, and no finding: {outcome.message}."
            self._bench.note(Note("not-reproduced", message, Location(shown(file))))
        elif not real:  # a crash, or a rule that raises, is judged from the recording, which now has this run
            message = f"{title} is undecided: {outcome.message}."
            result.undecided.append(Note("unplayable", message, outcome.location, verdict=Verdict.INCONCLUSIVE))

    def controls(self, reference: Path) -> Subject | Refusal:
        """Each mutant that the traces miss says which run would catch it, and that run is then recorded."""
        bench = self._bench
        bench.begin("running the controls")
        most = min(bench.settings.max_states or _MOST_STATES_TO_MUTATE, _MOST_STATES_TO_MUTATE)
        settings, target = (
            msgspec.structs.replace(bench.settings, max_states=most),
            bench.target(reference, with_rules=False),
        )
        try:
            controls = run_controls(target, settings, bench.monitor, bench.saved.traces)
        except Refusal as refusal:
            return refusal
        for blind_spot in controls.findings if self._evidence else ():
            assert self._evidence
            self._evidence.learn(self._path(blind_spot.witness))
        return controls


def _raises(finding: Finding) -> bool:
    return (
        finding.kind in FINDING_KINDS.values()
        and finding.kind != "liveness"
        and not finding.message.endswith(" is false")
    )


def report_controls(bench: Bench, controls: Subject | Refusal) -> None:
    if isinstance(controls, Refusal) or "mutants" not in controls.stats:
        why = controls.message if isinstance(controls, Refusal) else "The mutants were not all judged."
        bench.stage("controls", why, ran=False)
        bench.doubt("no-controls", f"Nothing shows that the traces can tell a wrong specification. {why}")
        return
    mutants, killed = controls.stats["mutants"], controls.stats["killed"]
    bench.subject.stats |= {"mutants": mutants, "killed": killed}
    bench.stage("controls", f"the traces catch {killed:,} of {plural(mutants, 'mutant')}")
    if killed < mutants or not mutants:
        message = (
            f"The traces catch only {killed:,} of {plural(mutants, 'mutant')}, so a wrong specification could pass."
        )
        remedy = "Raise --calls. `polygraph traces controls` lists the runs that are lacking."
        bench.note(Note("weak-traces", message, remedy=remedy, verdict=Verdict.UNDERPOWERED))
