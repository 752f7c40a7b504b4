import json
from pathlib import Path
from typing import Annotated, Any, Literal

from polygraph.commands.machine import Python, Timeout
from polygraph.commands.models import MaxTokens, ModelName, ShowPrompts, open_gateway
from polygraph.commands.registry import Help, command, note_interruption
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.files import read_text, shown
from polygraph.core.monitor import Monitor

_MOST_ROUNDS, _LONGEST_SENTENCE = 20, 20_000
#: A draft often has a counter that grows for ever.
_DEFAULT_MAX_STATES = 20_000


@command(examines=True, writes=True)
def author(
    monitor: Monitor,
    sentence: Annotated[str, Help("What the machine is for, and what must never happen.")],
    *,
    output: Annotated[str, Help("The folder for the machine, its contract, rules, traces and report.", "DIR")],
    rounds: Annotated[int, Help("Send a failing draft back at most this often.  [default: 3]", "N")] = 3,
    language: Annotated[
        Literal["python", "javascript"] | None, Help("A Python class, or a JavaScript reducer.  [default: python]")
    ] = None,
    contract: Annotated[str | None, Help("Use this contract.json, and draft none.", "FILE")] = None,
    overwrite: Annotated[bool, Help("Replace the files of an earlier run.")] = False,
    max_states: Annotated[int | None, Help("Stop at this many states.  [default: 20,000]", "N")] = None,
    timeout: Timeout = None,
    model: ModelName = None,
    max_tokens: MaxTokens = None,
    show_prompts: ShowPrompts = False,
    python: Python = None,
) -> Report:
    """Have a language model write a machine and its rules, and repair it until the check is clean."""
    from tempfile import TemporaryDirectory

    from polygraph.core.settings import load_settings, overridden
    from polygraph.execution.interpreter import environment_without_keys, find_interpreter
    from polygraph.execution.javascript import find_node
    from polygraph.execution.sandbox import Sandbox, strongest_level
    from polygraph.machines.author.draft import Bench
    from polygraph.machines.author.drafter import Drafter
    from polygraph.machines.author.folder import claim
    from polygraph.machines.author.run import Authoring
    from polygraph.machines.check.session import Target

    rounds = 3 if rounds is None else rounds
    _check_usage(sentence, output, rounds)
    folder, language = Path(output), language or "python"
    settings = load_settings(folder)
    most = (settings.check.max_states or _DEFAULT_MAX_STATES) if max_states is None else max_states
    bounds = overridden(
        settings.check, max_states=most, timeout=timeout, widen=False, symmetry=False, engine="reference"
    )
    gateway = open_gateway(settings, folder, monitor, model, max_tokens, show_prompts)
    gateway.require("`author`", "write", "write" if contract else "plan", "repair" if rounds else "write")

    # All that can be refused is refused before anything is spent.
    given = _contract(Path(contract)) if contract else None
    claim(folder, language, overwrite=overwrite)
    environment, sandbox = environment_without_keys(settings.secret_names), Sandbox(strongest_level())
    interpreter = find_interpreter(folder / "machine.py", python or settings.python)
    if language == "javascript":
        find_node(environment)

    def target_for(file: Path) -> Target:
        return Target(file, None, {}, interpreter, environment, strict=True, sandbox=sandbox)

    drafter = Drafter(gateway, sentence.strip(), language, Path(contract).absolute() if contract else None)
    with TemporaryDirectory(prefix="polygraph-author-") as scratch:
        bench = Bench(Path(scratch), target_for, bounds, monitor)
        report = Report("author", [Authoring(bench, drafter, folder, rounds, overwrite).run(given)])
    return note_interruption(report) if monitor.cancelled else report


def _check_usage(sentence: str, output: str, rounds: int) -> None:
    if not sentence.strip():
        raise Refusal("bad-option", "The sentence is empty.", "Say what the machine is for, and what must not happen.")
    if len(sentence) > _LONGEST_SENTENCE:
        message = f"The sentence is longer than {_LONGEST_SENTENCE:,} characters."
        raise Refusal("bad-option", message, "Describe one machine at a time.")
    if not output.strip():
        raise Refusal("bad-option", "--output is empty.", "Name a folder.")
    if not 0 <= rounds <= _MOST_ROUNDS:
        raise Refusal("bad-option", "--rounds is out of range.", f"Give a number from 0 to {_MOST_ROUNDS}.")


def _contract(path: Path) -> dict[str, Any]:
    from polygraph.machines.corpus.contract import listed_values, read_contract

    contract = read_contract(path)
    for action, kinds in contract.actions.items():
        for name, kind in kinds.items():
            if not (contract.domains.get(action, {}).get(name) or listed_values(kind)):
                line, message = contract.locate("actions", action).line, f"`{action}.{name}` has no values to try."
                raise Refusal("bad-contract", message, "List them under `dataDomain`.", shown(path), line)
    return {key: value for key, value in json.loads(read_text(path)).items() if key != "invariants"}
