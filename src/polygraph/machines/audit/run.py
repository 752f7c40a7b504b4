"""One audit, from its drafts to its part of the report."""

import json
from contextlib import ExitStack
from time import monotonic
from typing import Any

from polygraph.core.display import plural
from polygraph.core.errors import PolygraphError, Refusal
from polygraph.core.evidence import Location, Note, Stage, Subject, Verdict
from polygraph.core.files import shown
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import WorkerDied
from polygraph.machines.audit.bench import Bench
from polygraph.machines.audit.capture import capture, real_code
from polygraph.machines.audit.evidence import Evidence, doubt_given_traces
from polygraph.machines.audit.examination import Examiner, report_controls
from polygraph.machines.audit.harness import Move
from polygraph.machines.audit.intent import NoDraft, contract_moves, draft_contract, draft_rules
from polygraph.machines.audit.panel import Member, Panel
from polygraph.machines.audit.recorder import Recording
from polygraph.machines.audit.tabulated import tabulate
from polygraph.machines.corpus.contract import read_contract
from polygraph.machines.corpus.windows import read_windows
from polygraph.machines.reproduce.driver import DriverFailed

STAGES = ("contract", "rules", "capture", "specify", "vote", "repair", "controls", "check", "reproduce", "tla")


def run_audit(bench: Bench) -> None:
    """Fills in the bench's subject, however far it gets."""
    subject, started = bench.subject, monotonic()
    subject.stages = [Stage(name, "not-run", "the audit did not get so far") for name in STAGES]
    subject.stats["complete"] = False
    subject.scope |= {"kind": "audit", "folder": shown(bench.saved.folder)}
    subject.scope["sandbox"] = bench.base.sandbox and bench.base.sandbox.level
    try:
        moves = _intent(bench)
        if bench.options.review:
            message = f"The audit has paused for you to read {shown(bench.contract)} and {shown(bench.rules)}."
            bench.doubt("awaiting-review", message, "Edit them as you see fit, and run again without --draft-only.")
        else:
            _investigate(bench, moves)
    except NoDraft as lack:
        what, problem = lack.args
        remedy = f"Try again or another model, or give --{'invariants' if what == 'rules' else what}."
        if not bench.gateway.choice.show_prompts:  # which has a note of its own
            bench.doubt("no-draft", f"The model gave no usable {what}. {problem}".strip(), remedy)
    except DriverFailed as failure:
        remedy = f"Mend {shown(bench.saved.harness)}."
        bench.doubt("cannot-run", f"The harness failed: {failure.message}.", remedy, failure.location)
    except WorkerDied as death:
        bench.doubt("cannot-run", f"A worker failed: {death.cause}.", "Look at the rules and the specifications.")
    except Halt as halt:
        code = "interrupted" if halt.args[0] == "interrupted" else "cut-short"
        bench.doubt(code, f"The audit was cut short ({halt.args[0]}).", "Run it again: what was drafted is saved.")
    except PolygraphError as error:
        bench.note(Note.of(error))
    subject.stats["seconds"] = round(monotonic() - started, 3)


def _intent(bench: Bench) -> list[Move]:
    if not bench.contract.is_file():
        draft_contract(bench)
    _credit(bench, "contract")
    moves = contract_moves(bench, with_rules=bench.rules.is_file())
    bench.subject.scope["actions"] = list(dict.fromkeys(action for action, _ in moves))
    if not bench.rules.is_file():
        draft_rules(bench, moves)
    _credit(bench, "rules")
    return moves


def _credit(bench: Bench, part: str) -> None:
    file = bench.contract if part == "contract" else bench.rules
    author = "model" if bench.saved.is_draft(file) else "user"
    bench.subject.scope.setdefault("files", {})[part] = {"file": shown(file), "author": author}
    bench.stage(part, "drafted by a model" if author == "model" else "yours")


def _investigate(bench: Bench, moves: list[Move]) -> None:
    recording, traces = capture(bench, moves), bench.options.traces
    if recording:
        first = recording.first
    elif traces:
        first = read_contract(bench.contract).first_state or next(read_windows(traces)).pre
    else:
        bench.stage("capture", "the code could not be run", ran=False)
        return
    with ExitStack() as workers:
        evidence = None
        if recording:
            watched, real = (workers.enter_context(real_code(bench, watched=each)) for each in (True, False))
            evidence = Evidence(bench, recording, watched, real)
            evidence.judge()
            _report_capture(bench, recording)
        examiner = Examiner(bench, moves, first, evidence)
        panel = Panel(bench, examiner, first, recording)
        panel.convene()
        written = list(panel.members)
        if recording and recording.is_complete and not panel.faithful:
            table = tabulate(bench, first, (window for run in recording.runs for window in run.windows()))
            panel.members.append(Member(0, table))
            panel.settle()
        if evidence:
            evidence.judge()
            _report_capture(bench, evidence.recording)
        if traces:
            doubt_given_traces(bench, first)
        _report_panel(bench, panel, written)
        bench.subject.stats |= {"witnesses": examiner.witnesses, "not_reproduced": examiner.refuted}
        _conclude(bench, panel, can_run=evidence is not None)


def _report_capture(bench: Bench, recording: Recording) -> None:
    manifest, subject = bench.saved.manifest, bench.subject
    stand_ins = [{"replaces": each.replaces, "behaviour": each.behaviour} for each in manifest.stand_ins]
    declared = " ".join(each.replaces for each in manifest.stand_ins)
    stand_ins += [{"replaces": name, "behaviour": ""} for name in recording.replaced if name not in declared]
    functions, spared = bench.source.functions, _out_of_scope(bench)
    idle = {line: name for line, name in sorted(functions.items()) if line not in recording.entered}
    subject.scope["files"]["harness"] = {
        "file": shown(bench.saved.harness),
        "author": "model" if bench.saved.is_draft(bench.saved.harness) else "user",
    }
    subject.scope |= {"stand_ins": stand_ins, "outside_actions": manifest.outside_actions}
    subject.scope |= {"kept_by_harness": recording.kept_by_harness, "never_ran": list(idle.values())}
    subject.stats |= {
        "steps": recording.steps,
        "real_states": len(recording.edges),
        "walked_all": recording.is_complete,
    }
    bench.stage("capture", f"{plural(recording.steps, 'step')} of the real code")
    if public := {line: name for line, name in idle.items() if name[0] not in "_#" and name not in spared}:
        message = f"No step ran {', '.join(f'`{name}`' for name in list(public.values())[:10])}."
        remedy = f'In {shown(bench.contract)}, add an action for each, or list it in "outOfScope".'
        bench.note(Note("never-ran", message, bench.source.at(min(public)), remedy, Verdict.UNDERPOWERED))
    if not recording.is_complete and not subject.findings:
        message = "The walk of the real code did not try every action in every state. The rest is a model's reading."
        remedy = "Raise --calls and --timeout, or leave out of the contract what grows for ever."
        bench.note(Note("partly-walked", message, remedy=remedy, verdict=Verdict.UNDERPOWERED))


def _out_of_scope(bench: Bench) -> list[Any]:
    contract = read_contract(bench.contract)
    if not isinstance(names := json.loads(contract.text).get("outOfScope", []), list):
        where, remedy = contract.locate("outOfScope"), 'Write it as in "outOfScope": ["to_json"].'
        raise Refusal("bad-contract", "`outOfScope` is not a list.", remedy, where.file, where.line)
    return names


def _report_panel(bench: Bench, panel: Panel, written: list[Member]) -> None:
    subject, repairs = bench.subject, sum(member.repairs for member in written)
    subject.scope["specifications"] = [
        {
            "file": shown(member.file),
            "status": member.status,
            "passed": member.passed,
            "repairs": member.repairs,
            "problem": member.problem.partition("\n")[0][:400],
        }
        for member in panel.members
    ]
    faithful = sum(member.status == "faithful" for member in written)
    subject.stats |= {"specifications": len(written), "faithful": faithful, "repairs": repairs}
    bench.stage("specify", f"{len(written)} of {bench.options.specifications} asked for", ran=bool(written))
    bench.stage("vote", f"{faithful} of {len(written)} follow the code", ran=bool(written))
    bench.stage("repair", plural(repairs, "repair") if repairs else "none was made", ran=bool(repairs))
    if panel.faithful and not faithful:
        message = "No model's specification follows the code, so a table of all its recorded steps was checked instead."
        bench.note(Note("tabulated", message, Location(shown(bench.saved.tabulated))))


def _conclude(bench: Bench, panel: Panel, *, can_run: bool) -> None:
    """Every faithful specification's doubts count, since the traces cannot say which of them is right."""
    subject = bench.subject
    examinations = [member.examination for member in panel.faithful if member.examination]
    if not (checks := [each.checked for each in examinations if each.checked]):
        remedy = (
            f"Raise --rounds or --specifications, choose a stronger model, or mend one in {shown(bench.saved.folder)}."
        )
        bench.doubt("none-faithful", "No specification follows the real code, so none was searched.", remedy)
        return
    if panel.controls:
        report_controls(bench, panel.controls)
    if bench.options.tla:
        from polygraph.machines.export.second_opinion import add_second_opinion

        add_second_opinion(checks[0], bench.target(panel.faithful[0].file), bench.settings, bench.monitor)
        bench.stage("tla", checks[0].stages[-1].detail, ran=checks[0].stages[-1].status == "ran")
    else:
        bench.stage("tla", "not asked for", ran=False)
    for note in [note for each in examinations for note in each.undecided] + _doubts(checks):
        bench.note(note)
    bench.stage("check", plural(len(checks), "specification"))
    is_tried = can_run and bool(subject.stats["witnesses"] or subject.findings)
    bench.stage("reproduce", "twice each" if is_tried else "no witness was played", ran=is_tried)
    subject.stats |= {name: max(check.stats[name] for check in checks) for name in ("states", "transitions")}
    subject.stats["complete"] = can_run and all(check.stats["complete"] for check in checks)
    subject.scope |= {"domains": checks[0].scope["domains"], "rules": _rules(subject, checks)}
    if not subject.findings and any(check.findings for check in checks):
        subject.stats["complete"] = False


def _doubts(checks: list[Subject]) -> list[Note]:
    """Of each sort, those of the first check that has any: the others would say the same of another file."""
    by_code: dict[str, list[Note]] = {}
    for check in checks:
        for code in dict.fromkeys(note.code for note in check.notes if note.verdict is not Verdict.CLEAN):
            by_code.setdefault(code, [note for note in check.notes if note.code == code])
    return [note for notes in by_code.values() for note in notes]


def _rules(subject: Subject, checks: list[Subject]) -> list[dict[str, str]]:
    broken, merged = {finding.name for finding in subject.findings}, []
    for rules in zip(*(check.scope["rules"] for check in checks), strict=True):
        said = {rule["status"] for rule in rules}
        status = said.pop() if said in ({"holds"}, {"vacuous"}) else "undecided"
        status = "undecided" if status == "holds" and not subject.stats["complete"] else status
        merged.append(rules[0] | {"status": "broken" if rules[0]["name"] in broken else status})
    return merged
