from typing import Annotated

from polygraph.commands.machine import (
    Constants,
    Contract,
    InitialStates,
    Invariants,
    MachineTarget,
    MaxMemory,
    Python,
    StepTimeout,
    Traces,
)
from polygraph.commands.registry import Help, command
from polygraph.commands.spreading import ClusterAddress, on_cluster
from polygraph.commands.traces import Control, GraphStates, machine_to_explore
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor


@command("rules grade", examines=True)
def grade(
    monitor: Monitor,
    target: MachineTarget,
    *,
    min_grade: Annotated[float | None, Help("Fail below this grade: 0.9, or 90, for 90%.", "GRADE")] = None,
    max_mutants: Annotated[int | None, Help("Try only a sample of this size.  [default: all]", "N")] = None,
    control: Control = None,
    contract: Contract = None,
    invariants: Invariants = None,
    traces: Traces = None,
    initial_states: InitialStates = None,
    constants: Constants = (),
    max_states: GraphStates = None,
    max_memory: MaxMemory = None,
    timeout: Annotated[float | None, Help("End with a partial grade by then.  [default: 120]", "SECONDS")] = None,
    step_timeout: StepTimeout = None,
    workers: Annotated[int | None, Help("Mutants searched at once.  [default: one for each core]", "N")] = None,
    cluster: ClusterAddress = None,
    python: Python = None,
) -> Report:
    """Grade a machine's rules by how many faulty copies of it they catch, and show those that get through."""
    from polygraph.core.settings import load_settings
    from polygraph.machines.rules.grade.subject import grade_subject

    if min_grade is not None and not 0 <= min_grade <= 100:
        raise Refusal("bad-option", f"--min-grade is {min_grade:g}.", "Give a fraction up to 1, or a percentage.")
    if max_mutants is not None and max_mutants < 1:
        raise Refusal("bad-option", f"--max-mutants is {max_mutants}.", "Give 1 or more.")
    machine, bounds = machine_to_explore(
        target,
        max_states,
        constants=constants,
        python=python,
        contract=contract,
        invariants=invariants,
        traces=traces,
        initial_states=initial_states,
        max_memory=max_memory,
        timeout=timeout,
        step_timeout=step_timeout,
        workers=workers,
    )
    least = min_grade / 100 if min_grade and min_grade > 1 else min_grade
    report = Report("rules grade")
    try:
        with on_cluster(cluster, load_settings(machine.file), machine.file, report.notes) as executor:
            report.subjects.append(
                grade_subject(
                    machine, bounds, monitor, control=control, most=max_mutants, min_grade=least, executor=executor
                )
            )
    except Refusal:
        if monitor.cancelled:
            return Report("rules grade")
        raise
    return report
