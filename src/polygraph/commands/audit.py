import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from polygraph.commands.machine import MaxStates, Python, StepTimeout, Timeout
from polygraph.commands.models import MaxTokens, ModelName, ShowPrompts, open_gateway
from polygraph.commands.probe import Level
from polygraph.commands.ranges import within
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report, Subject
from polygraph.core.files import shown, write_text
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.llm.privacy import Privacy
    from polygraph.machines.audit.saved import Saved


@command(records=True, examines=True, writes=True)
def audit(
    monitor: Monitor,
    target: Annotated[str, Help("A Python, JavaScript or TypeScript file.")],
    *,
    contract: Annotated[str | None, Help("Your own contract.json, in place of a draft.", "FILE")] = None,
    invariants: Annotated[str | None, Help("Your own rules, in place of a draft.", "FILE")] = None,
    traces: Annotated[str | None, Help("Your own traces, in place of drafted scenarios.", "PATH")] = None,
    specifications: Annotated[int | None, Help("How many specifications are written.  [default: 3]", "N")] = None,
    rounds: Annotated[int | None, Help("Send a failing draft back at most this often.  [default: 2]", "N")] = None,
    calls: Annotated[
        int | None, Help("How many calls the walk of the real code makes.  [default: 10,000]", "N")
    ] = None,
    draft_only: Annotated[bool, Help("Stop once the contract and rules are drafted, for you to read them.")] = False,
    output: Annotated[
        str | None, Help("The folder where all is saved.  [default: .polygraph/audits/TARGET]", "DIR")
    ] = None,
    tla: Annotated[bool, Help("Also run TLC on a faithful specification.")] = False,
    max_states: MaxStates = None,
    timeout: Timeout = None,
    step_timeout: StepTimeout = None,
    sandbox: Level = None,
    python: Python = None,
    model: ModelName = None,
    max_tokens: MaxTokens = None,
    show_prompts: ShowPrompts = False,
) -> Report:
    """Have a model describe existing code, search the description, and prove each bug on the real code."""
    from tempfile import TemporaryDirectory

    from polygraph.core.settings import load_settings, overridden
    from polygraph.execution.interpreter import environment_without_keys, find_interpreter
    from polygraph.execution.javascript import find_node
    from polygraph.execution.sandbox import Sandbox, require_level, strongest_level
    from polygraph.machines.audit.bench import Bench, Options
    from polygraph.machines.audit.run import run_audit
    from polygraph.machines.audit.saved import Saved
    from polygraph.machines.audit.source import read_source
    from polygraph.machines.check.reducers import DEFAULT_MAX_STATES
    from polygraph.machines.check.session import Target

    counts = (
        within("--specifications", specifications, 3, 1, 16),
        within("--rounds", rounds, 2, 0, 20),
        within("--calls", calls, 10**4, 1, 10**6),
    )
    options = Options(*counts, draft_only, tla, Path(traces) if traces else None)
    settings = load_settings(Path(target))
    most_states = (settings.check.max_states or DEFAULT_MAX_STATES) if max_states is None else max_states
    bounds = overridden(settings.check, max_states=most_states, timeout=timeout, step_timeout=step_timeout, widen=False)
    gateway = open_gateway(settings, Path(target), monitor, model, max_tokens, show_prompts)
    source = read_source(target, gateway.privacy)
    saved = Saved(source, output)
    files = _contract_and_rules(saved, contract, invariants, gateway.privacy)
    if options.traces:
        _require_traces(options.traces, saved, gateway.privacy)
    if not all(file.is_file() for file in (*files, *[saved.harness] * (not draft_only))):
        gateway.require("`audit`", "plan", "write")
    environment = environment_without_keys(settings.secret_names)
    if source.language == "javascript":
        find_node(environment)  # before anything is paid for
    confined = Sandbox(require_level(sandbox) if sandbox else strongest_level())
    interpreter = find_interpreter(source.path, python or settings.python)
    base = Target(source.path, None, {}, interpreter, environment, True, sandbox=confined)
    subject = Subject(shown(source.path))
    with TemporaryDirectory(prefix="polygraph-audit-") as scratch:
        run_audit(Bench(source, saved, options, gateway, base, bounds, monitor, subject, *files, Path(scratch)))
    monitor.keep(subject)
    monitor.closing.insert(0, lambda report: _save(report, saved))  # last, so that it has the cost
    return Report("audit", [subject])


def _contract_and_rules(
    saved: "Saved", contract: str | None, rules: str | None, privacy: "Privacy"
) -> tuple[Path, Path]:
    """The user's, which are read now so that a mistake costs nothing; or else where the drafts go."""
    from polygraph.machines.audit.source import require_sendable
    from polygraph.machines.corpus.contract import read_contract

    given = [Path(os.path.abspath(name)) if name else None for name in (contract, rules)]
    for file in filter(None, given):
        require_sendable(file, privacy)
    chosen = given[0] or saved.contract
    if chosen.is_file() and (named := read_contract(chosen).invariants) and not given[1]:
        require_sendable(named, privacy)
        return chosen, named
    return chosen, given[1] or saved.rules


def _require_traces(traces: Path, saved: "Saved", privacy: "Privacy") -> None:
    from polygraph.machines.audit.source import require_sendable
    from polygraph.machines.corpus.windows import corpus_files, read_windows

    if traces.resolve().is_relative_to(saved.traces.resolve()):
        message = "These are the audit's own traces, which every run replaces."
        raise Refusal("bad-option", message, "Leave out --traces, or copy them elsewhere.", shown(traces))
    for file in corpus_files(traces):
        require_sendable(file, privacy)
    if not sum(1 for _ in read_windows(traces)):
        raise Refusal("no-traces", "The corpus has no windows.", "Record some steps first.", shown(traces))


def _save(report: Report, saved: "Saved") -> Report:
    if saved.exists and not report.cost.prompts:
        with suppress(Refusal):
            write_text(saved.folder / "report.json", json.dumps(report.to_json(), indent=2) + "\n")
    return report
