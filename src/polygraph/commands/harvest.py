from pathlib import Path
from typing import Annotated, Unpack

from polygraph.commands.machine import (
    Invariants,
    MachineTarget,
)
from polygraph.commands.models import MaxTokens, ShowPrompts, open_gateway
from polygraph.commands.options import SearchOptions
from polygraph.commands.registry import Help, command, note_interruption
from polygraph.commands.traces import Control, GraphStates, machine_to_explore
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor

_MOST_RULES = 500


@command("rules harvest", writes=True, executes=True)
def harvest(
    monitor: Monitor,
    target: MachineTarget,
    *,
    traces: Annotated[str | None, Help("Also mine a trace file, or a folder of them.", "PATH")] = None,
    limit: Annotated[int | None, Help("Offer at most this many rules.  [default: 25]", "N")] = None,
    dry_run: Annotated[bool, Help("Show the rules, and add none to the ledger.")] = False,
    model: Annotated[str | None, Help("Also ask this model. `default` is the configured one.", "MODEL")] = None,
    max_tokens: MaxTokens = None,
    show_prompts: ShowPrompts = False,
    control: Control = None,
    invariants: Invariants = None,
    max_states: GraphStates = None,
    **options: Unpack[SearchOptions],
) -> Report:
    """Propose rules for a machine, ranked by the faults that they would catch, for a person to decide on."""
    import msgspec

    from polygraph.core.files import shown
    from polygraph.core.settings import load_settings
    from polygraph.execution.watchdog import Halt
    from polygraph.machines.rules.harvest import run
    from polygraph.machines.rules.ledger import Ledger, run_of

    if limit is not None and not 1 <= limit <= _MOST_RULES:
        raise Refusal("bad-option", "--limit is out of range.", f"Give a number from 1 to {_MOST_RULES}.")
    machine, bounds = machine_to_explore(target, max_states, invariants=invariants, **options)
    gateway = None
    if model or show_prompts:
        gateway = open_gateway(load_settings(machine.file), machine.file, monitor, model, max_tokens, show_prompts)
        gateway.require("`--model`", "plan")
    try:
        mined = Path(traces) if traces else None
        result = run.harvest(
            machine, bounds, monitor, traces=mined, gateway=gateway, control=control, limit=limit or run.DEFAULT_LIMIT
        )
    except (Halt, Refusal):
        if not monitor.cancelled:
            raise
        return note_interruption(Report("rules harvest"))
    ledger = Ledger(machine, result.machine)
    is_dry = dry_run or show_prompts or not result.candidates
    new = [] if is_dry else ledger.propose(result.candidates)
    candidates = [
        {"id": each.id, "run": run_of(each.precheck.witness) if each.precheck.witness else []}
        | msgspec.to_builtins(each)
        for each in result.candidates
    ]
    answer = {
        "machine": result.title,
        "states": result.states,
        "windows": result.windows,
        "mutants": result.mutants,
        "killed": result.killed,
        "killed_with_candidates": result.killed_with,
        "candidates": candidates,
        "left_out": dict(result.pruned),
        "ledger": None if is_dry else shown(ledger.file),
        "added": len(new),
    }
    return Report("rules harvest", notes=result.notes, answer=answer)
