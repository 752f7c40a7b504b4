from pathlib import Path
from typing import Annotated, Unpack

from polygraph.commands.machine import (
    Constants,
    Contract,
    Invariants,
    MachineTarget,
    MaxStates,
    Python,
    Timeout,
    Traces,
    machine_named,
)
from polygraph.commands.options import MachineOptions
from polygraph.commands.registry import Help, command
from polygraph.commands.rules import Cites, Decider, Remark, RuleId, annotations, stoppable
from polygraph.commands.traces import GraphStates, machine_to_explore
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor


@command("rules export", writes=True, executes=True)
@stoppable
def export(
    monitor: Monitor,
    target: MachineTarget,
    *,
    traces: Annotated[str, Help("A trace file of the running system, or a folder of them.", "PATH")],
    output: Annotated[str, Help("The .ndjson file to write.", "FILE")],
    overwrite: Annotated[bool, Help("Replace that file if it is there.")] = False,
    keep: Annotated[tuple[str, ...], Help("Leave this field or argument as it is. Repeatable.", "NAME")] = (),
    contract: Contract = None,
    constants: Constants = (),
    max_states: GraphStates = None,
    timeout: Timeout = None,
    python: Python = None,
) -> Report:
    """Copy traces, with each value that the machine does not declare replaced by a salted token."""
    from polygraph.machines.rules import feedback

    machine, bounds = machine_to_explore(
        target, max_states, constants=constants, python=python, contract=contract, timeout=timeout
    )
    return feedback.export(machine, bounds, monitor, Path(traces), Path(output), keep=keep, overwrite=overwrite)


@command("rules promote", examines=True, writes=True, audience="person")
@stoppable
def promote(
    monitor: Monitor,
    target: MachineTarget,
    id: RuleId,
    *,
    by: Decider = None,
    note: Remark = None,
    cites: Cites = (),
    invariants: Invariants = None,
    traces: Traces = None,
    max_states: MaxStates = None,
    **options: Unpack[MachineOptions],
) -> Report:
    """Confirm a rule and check the machine with it. If the check then refuses, undo that."""
    from polygraph.machines.rules import promotion
    from polygraph.machines.rules.ledger_desk import Desk, loaded_ledger
    from polygraph.machines.rules.ledger_people import person
    from polygraph.machines.rules.ledger_report import heading

    machine, bounds = machine_named(target, invariants=invariants, traces=traces, max_states=max_states, **options)
    author = person(by, machine.file)
    desk = Desk(loaded_ledger(machine, bounds, monitor), bounds, monitor, author)
    report = promotion.promote(desk, desk.ledger.find(id), **annotations(machine.file, note, cites))
    report.answer = heading(desk.ledger) | (report.answer or {})
    return report
