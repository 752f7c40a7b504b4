from pathlib import Path
from typing import Annotated, Unpack

from polygraph.commands.machine import (
    MachineTarget,
)
from polygraph.commands.options import SearchOptions
from polygraph.commands.registry import Help, command
from polygraph.commands.traces import Control, GraphStates, machine_to_explore
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor


@command("traces controls", examines=True)
def controls(
    monitor: Monitor,
    target: MachineTarget,
    *,
    traces: Annotated[str, Help("A trace file, or a folder of them.", "PATH")],
    control: Control = None,
    max_states: GraphStates = None,
    **options: Unpack[SearchOptions],
) -> Report:
    """Find the faults that traces would miss: a machine must pass them, and its mutants must not."""
    from polygraph.machines.check.reducers import SCRIPTS
    from polygraph.machines.check.targets import split_target
    from polygraph.machines.controls.run import run_controls

    is_reducer = options.get("contract") or split_target(target)[0].suffix.lower() in SCRIPTS
    machine, bounds = machine_to_explore(target, max_states, traces=traces if is_reducer else None, **options)
    try:
        return Report("traces controls", [run_controls(machine, bounds, monitor, Path(traces), control=control)])
    except Refusal:
        if monitor.cancelled:
            return Report("traces controls")
        raise
