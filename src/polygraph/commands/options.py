"""Lists of options that several commands take, as `**options: Unpack[...]`, and pass on to `machine_named`."""

from typing import TypedDict

from polygraph.commands.machine import (
    Constants,
    Contract,
    InitialStates,
    Invariants,
    MaxDepth,
    MaxStates,
    Python,
    StepTimeout,
    Timeout,
    Traces,
)


class MachineOptions(TypedDict, total=False):
    constants: Constants
    contract: Contract
    initial_states: InitialStates
    python: Python
    timeout: Timeout


class SearchOptions(MachineOptions, total=False):
    step_timeout: StepTimeout
    max_depth: MaxDepth


class CheckOptions(SearchOptions, total=False):
    max_states: MaxStates
    invariants: Invariants
    traces: Traces
