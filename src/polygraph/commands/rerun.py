import json
import os
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from polygraph.commands.machine import Python, StepTimeout
from polygraph.commands.probe import AllowNetwork, AllowSubprocess, AllowWrite, worker_setup
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal, newer_format, suggest
from polygraph.core.evidence import REPORT_FORMAT, CallFinding, Finding, Report, Subject
from polygraph.core.files import MAX_TEXT_BYTES, decode_text, read_text
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.core.settings import ProbeSettings, Settings
    from polygraph.functions.languages.contract import Setup
    from polygraph.machines.check.session import Target

_REMEDY = "Give what `polygraph check`, `replay` or `probe` wrote with --json."
#: By `scope.kind`.
_NOT_RERUN = {"audit": "audit", "reproduce": "reproduce", "traces": "traces validate", "controls": "traces controls"}


@dataclass
class _Files:
    """A reducer's."""

    contract: str | None = None
    invariants: str | None = None
    traces: str | None = None
    initial_states: str | None = None


@dataclass
class _Machine:
    file: str
    name: str | None = None
    reducer: _Files | None = None


@dataclass
class _Replayed:
    machines: list[_Machine]
    traces: str


@dataclass
class Saved:
    """What running a subject's witnesses needs of it."""

    name: str
    scope: dict[str, Any]
    findings: list[Any]
    #: What `--widen` added to the domains, and the ids of the findings that it led to.
    added: dict[str, dict[str, list[Any]]]
    widened: list[str]
    reducer: _Files | None
    replayed: _Replayed | None


@command(examines=True)
def rerun(
    monitor: Monitor,
    target: Annotated[str, Help("A report in JSON, or - for standard input.")],
    *,
    finding: Annotated[str | None, Help("Run only the finding with this id.", "ID")] = None,
    step_timeout: StepTimeout = None,
    allow_network: AllowNetwork = False,
    allow_write: AllowWrite = (),
    allow_subprocess: AllowSubprocess = False,
    python: Python = None,
) -> Report:
    """Run the witnesses in a saved report against the code as it is now.

    TARGET is what `check`, `replay` or `probe` wrote with --json, or - for standard input. Run it from the same folder.
    """
    from polygraph.core.settings import load_settings, overridden

    text = decode_text(sys.stdin.buffer.read(MAX_TEXT_BYTES + 1), target) if target == "-" else read_text(Path(target))
    report, subjects = Report("rerun"), saved_subjects(text, target)
    for saved in subjects:
        if maker := _NOT_RERUN.get(str(saved.scope.get("kind"))):
            message = f"The report is of `{maker}`, whose findings need more than a witness to be shown again."
            raise Refusal("bad-report", message, f"Run that command again: `polygraph {maker}`.", target)
        if not (findings := [each for each in saved.findings if finding in (None, each.id)]):
            continue
        if saved.scope.get("kind") == "evolve":
            report.subjects.append(_evolution(saved, findings, target, python, step_timeout, monitor))
            continue
        if saved.replayed:
            report.subjects.append(_replay(saved, saved.replayed, findings, target, python, step_timeout, monitor))
            continue
        path, marked, name = saved.name.rpartition("::")
        is_function = isinstance(findings[0], CallFinding)
        if marked or not is_function:
            _require_file(path, saved.name, target)
        settings = load_settings(Path(path))
        if is_function:
            bounds = overridden(settings.probe, call_timeout=step_timeout or saved.scope.get("call_timeout"))
            setup = worker_setup(settings, bounds, python, None, allow_network, allow_write, allow_subprocess)
            report.subjects.append(_function(saved, findings, bounds, setup, monitor))
        else:
            from polygraph.machines.check.reducers import DEFAULT_MAX_STATES
            from polygraph.machines.check.rerun import rerun_findings

            machine = _target(_Machine(path, name, saved.reducer), saved, settings, python)
            most = settings.check.max_states or (DEFAULT_MAX_STATES if saved.reducer else None)
            limits = overridden(settings.check, step_timeout=step_timeout, widen=False, max_states=most)
            # A value that `--widen` added could mend a deadlock or an unreachable goal that was found without it.
            wide = [each for each in findings if each.id in saved.widened]
            runs = [
                (machine, [each for each in findings if each not in wide]),
                (replace(machine, added=saved.added), wide),
            ]
            subject, *others = [rerun_findings(*run, limits, monitor) for run in runs if run[1]]
            for other in others:
                subject.findings += other.findings
                subject.notes += other.notes
                subject.stats["witnesses"] = len(findings)
            report.subjects.append(subject)
    if not report.subjects:
        message = f"The report has no finding {finding}." if finding else "The report has no findings to run."
        ids = [each.id for saved in subjects for each in saved.findings]
        raise Refusal("bad-report", message, suggest(finding or "", ids) or _REMEDY, target)
    return report


def _require_file(path: str, name: str, report: str) -> None:
    if not os.path.isfile(path):
        message = f"The report is about {name}, and that file is not here."
        raise Refusal("missing-file", message, "Run this from the folder where the report was made.", report)


def _target(machine: _Machine, saved: Saved, settings: "Settings", python: str | None) -> "Target":
    from polygraph.execution.interpreter import environment_without_keys, find_interpreter
    from polygraph.execution.sandbox import Sandbox, require_level
    from polygraph.machines.check.reducers import ReducerFiles
    from polygraph.machines.check.session import Target

    file, files = Path(machine.file), ReducerFiles(**asdict(machine.reducer)) if machine.reducer else None
    interpreter = find_interpreter(file, python or settings.python)
    environment = environment_without_keys(settings.secret_names)
    sandbox = Sandbox(require_level(str(level))) if (level := saved.scope.get("sandbox")) else None
    constants = saved.scope.get("set", {})
    return Target(file, machine.name, constants, interpreter, environment, False, reducer=files, sandbox=sandbox)


def _replay(
    saved: Saved,
    replayed: _Replayed,
    findings: list[Finding],
    report: str,
    python: str | None,
    step_timeout: float | None,
    monitor: Monitor,
) -> Subject:
    from polygraph.core.settings import load_settings, overridden
    from polygraph.machines.replay.rerun import rerun_replay

    for machine in replayed.machines:
        _require_file(machine.file, machine.file, report)
    settings = load_settings(Path(replayed.machines[0].file))
    targets = [_target(machine, saved, settings, python) for machine in replayed.machines]
    limits = overridden(settings.check, step_timeout=step_timeout)
    return rerun_replay(saved.name, targets, Path(replayed.traces), findings, limits, monitor)


def _evolution(
    saved: Saved, findings: list[Finding], report: str, python: str | None, step_timeout: float | None, monitor: Monitor
) -> Subject:
    import msgspec

    from polygraph.core.settings import load_settings, overridden
    from polygraph.machines.evolve.rerun import Evolved, rerun_evolution

    try:
        evolved = msgspec.convert(saved.scope, Evolved)
    except msgspec.ValidationError as error:
        remedy = "Run `polygraph evolve` again."
        raise Refusal("bad-report", f"The report does not say what was compared ({error}).", remedy, report) from None
    _require_file(file := evolved.sides[1].file, saved.name, report)
    settings = load_settings(Path(file))
    like, limits = (
        _target(_Machine(file), saved, settings, python),
        overridden(settings.check, step_timeout=step_timeout),
    )
    return rerun_evolution(evolved, findings, like, limits, monitor)


def _function(
    saved: Saved, findings: list[CallFinding], bounds: "ProbeSettings", setup: "Setup", monitor: Monitor
) -> Subject:
    from polygraph.functions.languages.contract import Conditions
    from polygraph.functions.run import Task, rerun_function
    from polygraph.functions.targets import find_targets, split_target

    ((language, target), *_), _ = find_targets(*split_target(saved.name), [])
    conditions = Conditions(pre=tuple(saved.scope.get("pre", ())), post=tuple(saved.scope.get("post", ())))
    return rerun_function(Task(language, target, setup, bounds, conditions), findings, monitor)


def saved_subjects(text: str, file: str) -> list[Saved]:
    import msgspec

    try:
        report = json.loads(text)
        if report["format"] > REPORT_FORMAT:
            raise newer_format("report", report["format"], file)
        if report.get("command") == "diff":
            remedy = "Run a witness's `code`, or write tests with `polygraph diff --pin FILE`."
            raise Refusal(
                "bad-report", "A diff's witnesses need both sides, which its report does not hold.", remedy, file
            )
        found = []
        for subject in report["subjects"]:
            scope = subject.get("scope", {})
            name, *_ = msgspec.convert(
                (subject["name"], scope.get("set", {}), scope.get("pre", []), scope.get("post", [])),
                tuple[str, dict[str, str], list[str], list[str]],
            )
            kind: Any = list[CallFinding] if "patches" in subject else list[Finding]
            widened = scope.get("widened", {"values": {}, "findings": []})
            added = msgspec.convert(widened["values"], dict[str, dict[str, list[Any]]])
            ids = msgspec.convert(widened["findings"], list[str])
            reducer = msgspec.convert(scope.get("reducer"), _Files | None)
            replayed = msgspec.convert(scope, _Replayed) if scope.get("kind") == "replay" else None
            if replayed and not replayed.machines:
                raise ValueError("a replay has no machine")
            found.append(Saved(name, scope, msgspec.convert(subject["findings"], kind), added, ids, reducer, replayed))
        return found
    except json.JSONDecodeError as error:
        raise Refusal("bad-report", f"The file is not JSON: {error.msg}.", _REMEDY, file, error.lineno) from None
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Refusal("bad-report", f"The file is not a Polygraph report ({error}).", _REMEDY, file) from None
