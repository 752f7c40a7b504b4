from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from polygraph.commands.machine import (
    Constants,
    Contract,
    InitialStates,
    Invariants,
    MachineTarget,
    MaxStates,
    Traces,
    machine_named,
)
from polygraph.commands.options import MachineOptions
from polygraph.commands.registry import Help, command
from polygraph.commands.traces import GraphStates, machine_to_explore
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor
from polygraph.core.rules import Candidate, Role

if TYPE_CHECKING:
    from polygraph.machines.rules.ledger_desk import Desk

RuleId = Annotated[str, Help("The rule's id or name.")]
Decider = Annotated[str | None, Help("The person who decides.  [default: git's user.name]", "NAME")]
Remark = Annotated[str | None, Help("Why, for the log.", "TEXT")]
Cites = Annotated[tuple[str, ...], Help("A commit, an issue or FILE:LINE. Repeatable.", "SOURCE", "cite")]
Assignee = Annotated[str | None, Help("Who should answer it.", "NAME", "assign")]
Assigned = Annotated[str | None, Help("Only those assigned to this person.", "NAME", "for")]


def stoppable(function: Callable[..., Report]) -> Callable[..., Report]:
    """An interruption records nothing, and is no fault."""

    @wraps(function)
    def run(monitor: Monitor, **arguments: Any) -> Report:
        from polygraph.execution.watchdog import Halt

        try:
            return function(monitor, **arguments)
        except (Halt, Refusal) as stop:
            if monitor.cancelled:
                return Report(f"rules {function.__name__}")
            if isinstance(stop, Halt):
                message = f"The machine cannot be explored: the search was stopped ({stop})."
                raise Refusal("no-graph", message, "`polygraph check` says more.") from None
            raise

    return run


def _desk(
    monitor: Monitor, target: str, by: str | None, max_states: int | None, *, decides: bool = True, **options: Any
) -> "Desk":
    from polygraph.machines.rules.ledger_desk import Desk, loaded_ledger
    from polygraph.machines.rules.ledger_people import person, proposer

    machine, bounds = machine_to_explore(target, max_states, **options)
    author = (person if decides else proposer)(by, machine.file)
    return Desk(loaded_ledger(machine, bounds, monitor), bounds, monitor, author)


def annotations(file: Path, note: str | None, cites: tuple[str, ...], assignee: str | None = None) -> dict[str, Any]:
    from polygraph.machines.rules.ledger_desk import citation, short_text
    from polygraph.machines.rules.ledger_people import plain_name

    return {
        "note": short_text(note, "--note"),
        "cites": [citation(each, file) for each in cites],
        "assignee": plain_name(assignee or "", "--assign"),
    }


@command("rules questions")
def questions(monitor: Monitor, target: MachineTarget, *, assignee: Assigned = None) -> Report:
    """List the proposed rules that wait for a decision, the most valuable first. It runs no code."""
    from polygraph.machines.rules.ledger_desk import stored_ledger
    from polygraph.machines.rules.ledger_report import heading
    from polygraph.machines.rules.questions import described, open_questions

    ledger = stored_ledger(machine_named(target)[0])
    answer = {"for": assignee, "proposed": len(ledger.entries), "open": len(open_questions(ledger))}
    found = list(map(described, open_questions(ledger, assignee)))
    return Report("rules questions", answer=heading(ledger) | answer | {"questions": found})


@command("rules add", writes=True, executes=True)
@stoppable
def add(
    monitor: Monitor,
    target: MachineTarget,
    *,
    name: Annotated[str, Help("A name for the rule's method.", "NAME")],
    expression: Annotated[str, Help("The rule, such as 'self.total >= 0'.", "PYTHON")],
    words: Annotated[str, Help("The same, for someone who does not read the code.", "TEXT")],
    role: Annotated[Role | None, Help("The kind of rule.  [default: invariant]")] = None,
    forbids: Annotated[str | None, Help("An example of what it rules out.  [default: one is sought]", "TEXT")] = None,
    by: Annotated[str | None, Help("Who proposes it.  [default: git's user.name]", "NAME")] = None,
    note: Remark = None,
    cites: Cites = (),
    assignee: Assignee = None,
    traces: Traces = None,
    max_states: GraphStates = None,
    **options: Unpack[MachineOptions],
) -> Report:
    """Propose a rule. It is tried on the machine, and waits in the ledger for a person to decide."""
    from polygraph.machines.rules.ledger_desk import short_text
    from polygraph.machines.rules.ledger_report import heading
    from polygraph.machines.rules.questions import described

    desk = _desk(monitor, target, by, max_states, decides=False, traces=traces, **options)
    candidate = Candidate(role or "invariant", name, expression, short_text(words, "--words"))
    candidate.forbids = short_text(forbids, "--forbids")
    entry, is_new = desk.propose(candidate, **annotations(desk.ledger.target.file, note, cites, assignee))
    return Report("rules add", answer=heading(desk.ledger) | {"added": is_new, "rule": described(entry)})


@command("rules record", writes=True, executes=True, audience="person")
@stoppable
def record(
    monitor: Monitor,
    target: MachineTarget,
    id: RuleId,
    decision: Annotated[Literal["confirm", "reject", "abandon", "defer", "modify"], Help("What was decided.")],
    *,
    by: Decider = None,
    note: Remark = None,
    cites: Cites = (),
    assignee: Assignee = None,
    expression: Annotated[str | None, Help("For modify: the new rule.", "PYTHON")] = None,
    words: Annotated[str | None, Help("For modify: the new rule in plain words.", "TEXT")] = None,
    role: Annotated[Role | None, Help("For modify: its kind, if that changes.")] = None,
    traces: Traces = None,
    max_states: GraphStates = None,
    **options: Unpack[MachineOptions],
) -> Report:
    """Record a person's decision on a proposed rule. A confirmed rule is written beside the machine."""
    from polygraph.machines.rules.ledger import checked_of
    from polygraph.machines.rules.ledger_desk import DECISIONS, short_text
    from polygraph.machines.rules.ledger_report import heading

    if decision not in DECISIONS:
        raise Refusal("bad-option", f"`{decision}` is no decision.", f"Choose from: {', '.join(DECISIONS)}.")
    if decision == "modify" and not expression:
        raise Refusal("bad-option", "`modify` needs the new rule.", "Give --expression, and --words.")
    if decision != "modify" and (expression or words or role):
        raise Refusal("bad-option", "--expression, --words and --role are for `modify`.", "Leave them out.")
    desk = _desk(monitor, target, by, max_states, traces=traces, **options)
    entry, parts = desk.ledger.find(id), annotations(desk.ledger.target.file, note, cites, assignee)
    if expression:
        revision = Candidate(role or entry.rule.role, entry.rule.name, expression, short_text(words, "--words"))
        outcome = desk.modify(entry, revision, **parts)
    else:
        # What the person decided on is kept, for `drift` to compare with.
        if decision != "defer":
            parts["checked"] = checked_of(desk.checked(entry.rule.candidate()))
        outcome = desk.decide(entry, decision, **parts)
    return Report("rules record", answer=heading(desk.ledger) | outcome.told())


@command("rules ask", writes=True, executes=True, audience="terminal")
@stoppable
def ask(
    monitor: Monitor,
    target: MachineTarget,
    *,
    by: Decider = None,
    assignee: Assigned = None,
    traces: Annotated[str | None, Help("First harvest, from these traces too.", "PATH")] = None,
    invariants: Invariants = None,
    max_states: GraphStates = None,
    **options: Unpack[MachineOptions],
) -> Report:
    """Go through the proposed rules in a terminal, and say which are meant. If none is waiting, harvest first."""
    from polygraph.machines.rules.interview import Interview

    if not monitor.can_ask:
        remedy = "Run it in a terminal, with no --json. A script can use `rules questions` and `rules record`."
        raise Refusal("no-terminal", "There is nobody to ask.", remedy)
    desk = _desk(monitor, target, by, max_states, invariants=invariants, **options)
    return Interview(desk, assignee).run(Path(traces) if traces else None)


@command("rules drift", examines=True)
@stoppable
def drift(
    monitor: Monitor,
    target: MachineTarget,
    *,
    apply: Annotated[bool, Help("Record the results, and bring the file of rules in step with the ledger.")] = False,
    reopen: Annotated[bool, Help("As --apply, and ask again about dismissed rules whose result changed.")] = False,
    invariants: Invariants = None,
    traces: Traces = None,
    max_states: MaxStates = None,
    **options: Unpack[MachineOptions],
) -> Report:
    """After a change, recheck every rule in the ledger. A confirmed rule that is now broken is a finding."""
    from polygraph.machines.rules import drift
    from polygraph.machines.rules.ledger_desk import loaded_ledger

    machine, bounds = machine_named(target, invariants=invariants, traces=traces, max_states=max_states, **options)
    return drift.drift(loaded_ledger(machine, bounds, monitor), bounds, monitor, write=apply, reopen=reopen)


@command("rules report")
def report(
    monitor: Monitor,
    target: MachineTarget,
    *,
    contract: Contract = None,
    invariants: Invariants = None,
    initial_states: InitialStates = None,
    constants: Constants = (),
) -> Report:
    """Say whether the search for a machine's rules has converged, and show its log. It runs no code."""
    from polygraph.machines.rules import ledger_report
    from polygraph.machines.rules.ledger_desk import stored_ledger

    files: dict[str, Any] = {"contract": contract, "invariants": invariants, "initial_states": initial_states}
    return ledger_report.report(stored_ledger(machine_named(target, constants=constants, **files)[0]))
