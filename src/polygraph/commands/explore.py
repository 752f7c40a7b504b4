from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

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
from polygraph.commands.registry import Help, command
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.core.settings import CheckSettings
    from polygraph.machines.check.explorer import Explorers
    from polygraph.machines.check.session import Target


@command(executes=True)
def explore(
    monitor: Monitor,
    target: MachineTarget,
    *,
    step: Annotated[tuple[str, ...], Help("Take this action first, as it is listed. Repeatable.", "ACTION")] = (),
    start: Annotated[int | None, Help("Begin in this one of a reducer's further starting states.", "N")] = None,
    constants: Constants = (),
    contract: Contract = None,
    invariants: Invariants = None,
    traces: Traces = None,
    initial_states: InitialStates = None,
    python: Python = None,
) -> Report:
    """Show a machine's state after some steps, the rules broken there, and what each action would do next.

    It looks at one state, and gives no verdict on the machine.
    """
    from polygraph.machines.check.explorer import Explorers

    files = {"contract": contract, "invariants": invariants, "traces": traces, "initial_states": initial_states}
    with closing(Explorers(monitor)) as explorers:
        answer = explore_with(explorers, lambda: None, target, step, start, constants=constants, python=python, **files)
    return Report("explore", answer=answer)


def explore_with(
    explorers: "Explorers",
    before_loading: Callable[[], None],
    target: str,
    step: Sequence[str] = (),
    start: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The answer of `explore`. A server keeps its `explorers`, so that the next step needs no new process."""

    def load() -> tuple["Target", "CheckSettings"]:
        before_loading()
        return machine_named(target, **options)

    return explorers.look((target, frozenset(options.items())), load, step, start or 0)
