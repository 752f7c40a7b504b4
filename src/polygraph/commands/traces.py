from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from polygraph.commands.machine import (
    Constants,
    MachineTarget,
    Python,
    Timeout,
    Traces,
    machine_named,
)
from polygraph.commands.options import SearchOptions
from polygraph.commands.registry import Help, command, note_interruption
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.core.settings import CheckSettings
    from polygraph.machines.check.behaviour import Explored
    from polygraph.machines.check.session import Target

_DEFAULT_MAX_STATES = 10_000
Control = Annotated[str | None, Help("The field that names the mode.  [default: the contract's, or a guess]", "FIELD")]
GraphStates = Annotated[int | None, Help("Stop at this many states.  [default: 10,000]", "N")]


def machine_to_explore(target: str, max_states: int | None, **options: Any) -> tuple["Target", "CheckSettings"]:
    """The whole graph is kept, so the default bound is lower than a check's."""
    return machine_named(target, max_states=_DEFAULT_MAX_STATES if max_states is None else max_states, **options)


@command("traces validate", examines=True)
def validate(
    monitor: Monitor,
    target: Annotated[str, Help("A trace file, or a folder of them.")],
    *,
    contract: Annotated[str | None, Help("The contract.json.  [default: the one beside the traces]", "FILE")] = None,
    machine: Annotated[str | None, Help("List only the pairs that this machine can reach.", "FILE[::Name]")] = None,
    control: Control = None,
    allow_unfinished: Annotated[bool, Help("Let a scenario end in any state.")] = False,
    constants: Constants = (),
    max_states: GraphStates = None,
    timeout: Timeout = None,
    python: Python = None,
) -> Report:
    """Check the shape, chaining and endings of traces, and show what they cover."""
    from dataclasses import replace

    from polygraph.core.evidence import Verdict
    from polygraph.machines.corpus.contract import read_contract
    from polygraph.machines.corpus.windows import corpus_files
    from polygraph.machines.traces.validate import contract_beside, validate_corpus

    corpus_files(path := Path(target))
    found = Path(contract) if contract else contract_beside(path)
    declared, explored = read_contract(found) if found else None, None
    if machine:
        limits = {"max_states": max_states, "timeout": timeout}
        explored = _explore(monitor, machine, target, found, control, constants=constants, python=python, **limits)
        declared = declared or explored.contract
    behaviour = explored.behaviour if explored else None
    subject = validate_corpus(path, monitor, declared, behaviour, control=control, allow_unfinished=allow_unfinished)
    if explored:  # the graph only serves to list pairs, so its bounds leave the verdict alone
        subject.notes += [replace(note, verdict=Verdict.CLEAN) for note in explored.notes]
        subject.scope["machine"] = machine
    return Report("traces validate", [subject])


def _explore(
    monitor: Monitor, target: str, traces: str, contract: Path | None, control: str | None, **options: Any
) -> "Explored":
    """A contract here is first of all the corpus's. It makes a reducer of a Python file only if that has no Machine."""
    from polygraph.machines.check.behaviour import explore_behaviour
    from polygraph.machines.check.reducers import SCRIPTS
    from polygraph.machines.check.session import Session
    from polygraph.machines.check.targets import split_target
    from polygraph.machines.corpus.contract import read_contract
    from polygraph.machines.traces.player import UNTRACEABLE

    def explore(control: str | None, **files: Any) -> "Explored":
        with Session(*machine_to_explore(target, **options, **files), monitor) as session:
            explored = explore_behaviour(session, control)
        session.refuse_system(*UNTRACEABLE)
        return explored

    if split_target(target)[0].suffix.lower() in SCRIPTS:
        return explore(control, contract=contract and str(contract), traces=traces)
    try:
        explored = explore(control)
    except Refusal as refusal:
        if refusal.slug != "no-machine" or not contract:
            raise
        try:
            return explore(control, contract=str(contract), traces=traces)
        except Refusal as other:
            raise (refusal if other.slug == "no-machine" else other) from None
    if contract and not control:
        explored.behaviour.control = read_contract(contract).control
    return explored


@command("traces generate", writes=True, executes=True)
def generate(
    monitor: Monitor,
    target: MachineTarget,
    *,
    output: Annotated[str, Help("The folder for the traces.", "DIR")],
    overwrite: Annotated[bool, Help("Replace the generated-*.ndjson files that are there.")] = False,
    control: Control = None,
    traces: Traces = None,
    max_states: GraphStates = None,
    **options: Unpack[SearchOptions],
) -> Report:
    """Write a small corpus that has every reachable pair of control state and action."""
    from polygraph.machines.traces.generate import generate_corpus

    machine, bounds = machine_to_explore(target, max_states, traces=traces, **options)
    try:
        corpus = generate_corpus(machine, bounds, monitor, control=control)
    except Refusal:
        if not monitor.cancelled:
            raise
    if monitor.cancelled:
        return note_interruption(Report("traces generate"))
    return Report("traces generate", notes=corpus.notes, answer=corpus.write(Path(output), overwrite=overwrite))
