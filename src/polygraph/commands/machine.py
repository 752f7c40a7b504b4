"""The options that every command about a machine shares, and the machine that they name."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from polygraph.commands.registry import Help
from polygraph.core.errors import Refusal
from polygraph.core.files import shown

if TYPE_CHECKING:
    from polygraph.core.settings import CheckSettings
    from polygraph.execution.sandbox import Sandbox
    from polygraph.machines.check.session import Target

SandboxLevel = Literal["strongest", "bubblewrap", "landlock", "hook"]
MachineTarget = Annotated[str, Help("FILE, FILE::Class, or a reducer's module.")]
Python = Annotated[str | None, Help("The interpreter, or virtual environment, that runs your code.", "PATH")]
StepTimeout = Annotated[float | None, Help("How long one action or rule may run.  [default: 2]", "SECONDS")]
Constants = Annotated[tuple[str, ...], Help("Override a constant(...). Repeatable.", "NAME=LITERAL", "set")]
MaxStates = Annotated[int | None, Help("Stop at this many states.", "N")]
MaxMemory = Annotated[str | None, Help("Stop at this much memory, as in 4G.  [default: half of what is free]", "SIZE")]
MaxDepth = Annotated[int | None, Help("Follow no run past this many steps.", "N")]
Timeout = Annotated[float | None, Help("Stop each search after this long.  [default: 120]", "SECONDS")]
Contract = Annotated[str | None, Help("The contract.json of a reducer.  [default: the one beside it]", "FILE")]
Invariants = Annotated[str | None, Help("A reducer's rules, in JavaScript or Python.", "FILE")]
Traces = Annotated[str | None, Help("Traces, for the data of a reducer's actions that has no domain.", "PATH")]
InitialStates = Annotated[str | None, Help("A JSON array of more states for a reducer to start from.", "FILE")]


def confinement(level: str | None) -> "Sandbox | None":
    from polygraph.execution.sandbox import Sandbox, at_least_required, require_level

    confined = (level and Sandbox(require_level(level))) or None
    return at_least_required(confined)


def machines_named(
    target: str,
    *,
    constants: Sequence[str] = (),
    python: str | None = None,
    contract: str | None = None,
    invariants: str | None = None,
    traces: str | None = None,
    initial_states: str | None = None,
    sandbox: str | None = None,
    **limits: Any,
) -> tuple[list["Target"], "CheckSettings"]:
    """One for each file, and the project's settings under `limits`. `traces` is only for a reducer's domains."""
    from polygraph.core.settings import load_settings, overridden
    from polygraph.execution.interpreter import environment_without_keys, find_interpreter
    from polygraph.machines.check.reducers import DEFAULT_MAX_STATES, ReducerFiles, reducer_files
    from polygraph.machines.check.session import Target
    from polygraph.machines.check.targets import machine_files, parse_constants, split_target

    path, name = split_target(target)
    settings = load_settings(path)
    reducer = reducer_files(path, ReducerFiles(contract, invariants, traces, initial_states))
    if reducer and limits.get("max_states") is None:
        limits["max_states"] = settings.check.max_states or DEFAULT_MAX_STATES
    bounds = overridden(settings.check, **limits)
    overrides, environment = parse_constants(list(constants)), environment_without_keys(settings.secret_names)

    confined = confinement(sandbox)

    def machine_in(file: Path) -> Target:
        interpreter = find_interpreter(file, python or settings.python)
        return Target(file, name, overrides, interpreter, environment, file == path, reducer=reducer, sandbox=confined)

    return list(map(machine_in, machine_files(path) if path.is_dir() else [path])), bounds


def machine_named(target: str, **options: Any) -> tuple["Target", "CheckSettings"]:
    """As `machines_named`, for a command that takes no folder."""
    from polygraph.machines.check.targets import split_target

    if (path := split_target(target)[0]).is_dir():
        raise Refusal("no-machine", "This takes one machine, not a folder.", "Give FILE or FILE::Class.", shown(path))
    (machine,), bounds = machines_named(target, **options)
    return machine, bounds
