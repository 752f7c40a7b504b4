from pathlib import Path
from typing import Annotated

from polygraph.commands.machine import (
    Constants,
    Contract,
    InitialStates,
    Invariants,
    MachineTarget,
    Python,
    Traces,
    machine_named,
)
from polygraph.commands.registry import Help, command, note_interruption
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.files import shown
from polygraph.core.monitor import Monitor


@command(writes=True, executes=True)
def tla(
    monitor: Monitor,
    target: MachineTarget,
    *,
    output: Annotated[str, Help("The folder for the .tla and .cfg files.", "DIR")],
    constants: Constants = (),
    max_depth: Annotated[int | None, Help("Have TLC follow no run past this many steps.", "N")] = None,
    contract: Contract = None,
    invariants: Invariants = None,
    traces: Traces = None,
    initial_states: InitialStates = None,
    python: Python = None,
) -> Report:
    """Translate a machine's or reducer's source to a TLA+ specification that TLC can check."""
    from polygraph.execution.watchdog import Halt
    from polygraph.machines.check.session import Session
    from polygraph.machines.export.specification import translate, write_files

    files = {"contract": contract, "invariants": invariants, "traces": traces, "initial_states": initial_states}
    machine, bounds = machine_named(target, constants=constants, python=python, max_depth=max_depth, **files)
    with Session(machine, bounds, monitor) as session:
        try:
            specification = translate(session, bounds.max_depth, alone=True)
        except Halt:
            if monitor.cancelled:
                return note_interruption(Report("tla"))
            message = "The translation ran out of time or memory."
            raise Refusal("untranslatable", message, "Make the machine smaller.", shown(machine.file)) from None
    answer = {
        "machine": session.title,
        "module": specification.module,
        "files": list(map(shown, write_files(specification, Path(output)))),
        "max_depth": bounds.max_depth,
        "unchecked": [*specification.goals, *(specification.liveness if bounds.max_depth is not None else ())],
        "untranslated": specification.untranslated,
    }
    return Report("tla", answer=answer)
