import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from polygraph.commands.machine import Python, SandboxLevel
from polygraph.commands.models import MaxTokens, ModelName, NoModel, ShowPrompts, optional_gateway
from polygraph.commands.registry import Help, command, folder_of
from polygraph.commands.spreading import ClusterAddress, on_cluster, refuse_local_options
from polygraph.core.display import plural
from polygraph.core.errors import Fault, Refusal
from polygraph.core.evidence import FunctionSubject, Note, Report, Verdict
from polygraph.core.files import read_text
from polygraph.core.monitor import Monitor, Progress, Tally

if TYPE_CHECKING:
    from polygraph.core.settings import DiffSettings, ProbeSettings, Settings
    from polygraph.execution.executor import Executor
    from polygraph.functions.languages.contract import Setup
    from polygraph.functions.run import Task
    from polygraph.llm.gateway import Gateway

WorkerMemory = Annotated[str | None, Help("The most memory for each worker, as in 4G.  [default: 2G]", "SIZE")]
Level = Annotated[
    SandboxLevel | None,
    Help("How the code is confined.  [default: strongest]"),
]
AllowNetwork = Annotated[bool, Help("Let the code use the network.")]
AllowWrite = Annotated[tuple[str, ...], Help("Let the code write in this folder or file. Repeatable.", "PATH")]
AllowSubprocess = Annotated[bool, Help("Let the code start processes.")]


@command(pins=True, records=True)
def probe(
    monitor: Monitor,
    target: Annotated[str, Help("FILE::function, FILE::Class.method, module:dotted.name, a file or a folder.")],
    *,
    pre: Annotated[tuple[str, ...], Help("What must be true of the arguments. Repeatable.", "CONDITION")] = (),
    post: Annotated[tuple[str, ...], Help("What must be true of `result`. Repeatable.", "CONDITION")] = (),
    budget: Annotated[float | None, Help("Search time for each function.  [default: 5]", "SECONDS")] = None,
    calls: Annotated[int | None, Help("Search by count instead, for the same result on any machine.", "N")] = None,
    seed: Annotated[int | None, Help("Where the search's choices start.  [default: 0]", "N")] = None,
    call_timeout: Annotated[float | None, Help("A call that takes longer has hung.  [default: 2]", "SECONDS")] = None,
    repair_budget: Annotated[
        float | None, Help("Time for patches, for each function; 0 for none.  [default: 20]", "SECONDS")
    ] = None,
    patch: Annotated[str | None, Help("Check this unified diff, or this replacement for the file.", "FILE")] = None,
    apply: Annotated[bool, Help("Write each function's first approved patch.")] = False,
    workers: Annotated[int | None, Help("Functions probed at once.  [default: one for each core]", "N")] = None,
    cluster: ClusterAddress = None,
    max_memory: WorkerMemory = None,
    sandbox: Level = None,
    allow_network: AllowNetwork = False,
    allow_write: AllowWrite = (),
    allow_subprocess: AllowSubprocess = False,
    python: Python = None,
    model: ModelName = None,
    max_tokens: MaxTokens = None,
    show_prompts: ShowPrompts = False,
    no_model: NoModel = False,
) -> Report:
    """Find the input that breaks a function, prove it, and offer a patch that was checked by running it.

    TARGET is FILE::function, FILE::Class.method, module:dotted.name, a file or a folder, in Python, JavaScript or
    TypeScript.
    """
    from polygraph.core.resources import cores
    from polygraph.core.settings import DEFAULT_BUDGET, load_settings, overridden
    from polygraph.execution.executor import LocalExecutor
    from polygraph.functions.languages.contract import Conditions
    from polygraph.functions.run import Task, with_past
    from polygraph.functions.targets import find_targets, split_target
    from polygraph.memory.folder import project_of

    path, module, name = split_target(target)
    settings = load_settings(path or Path.cwd())
    bounds = overridden(
        settings.probe,
        budget=budget,
        calls=calls,
        seed=seed,
        call_timeout=call_timeout,
        repair_budget=repair_budget,
        workers=workers,
        max_memory=max_memory,
    )
    if bounds.budget is None and bounds.calls is None:
        bounds = overridden(bounds, budget=DEFAULT_BUDGET)
    elif calls is not None and budget is None:
        bounds.budget = None
    if name is None and (pre or post or patch):
        flag = "--patch" if patch else "--pre" if pre else "--post"
        raise Refusal("usage", f"{flag} is about one function.", "Name it, as in FILE::function.")
    if patch:
        read_text(Path(patch))  # so that a wrong path is refused before the search
    if cluster is not None:
        refuse_local_options(python=python, allow_write=allow_write, model=model, show_prompts=show_prompts)
    setup = worker_setup(settings, bounds, python, sandbox, allow_network, allow_write, allow_subprocess)
    is_keyless = no_model or cluster is not None
    gateway = optional_gateway(settings, path or Path.cwd(), monitor, model, max_tokens, show_prompts, is_keyless)
    targets, notes = find_targets(path, module, name, bounds.exclude)
    given = Path(os.path.abspath(patch)) if patch else None
    tasks = [
        Task(language, each, setup, bounds, Conditions(pre=tuple(pre), post=tuple(post)), given)
        for language, each in targets
    ]
    tasks = with_past(tasks, project_of(folder_of(target)))
    with on_cluster(cluster, settings, path or Path.cwd(), notes, sandbox) as executor:
        subjects = _probe_all(tasks, executor or LocalExecutor(bounds.workers or cores()), monitor, gateway)
    if executor and settings.models and not no_model:
        notes.append(Note("cluster", "No model was asked, since API keys never go to a cluster."))
    if len(subjects) < len(tasks):
        message = f"The probe was halted before {plural(len(tasks) - len(subjects), 'function')} had started."
        notes.append(Note("interrupted", message, verdict=Verdict.INCONCLUSIVE))
    if apply and not monitor.cancelled:
        from polygraph.functions.repair.apply import apply_patches

        apply_patches(subjects)
    return Report("probe", [*subjects], notes)


def worker_setup(
    settings: "Settings",
    bounds: "ProbeSettings | DiffSettings",
    python: str | None,
    level: str | None,
    network: bool,
    writable: tuple[str, ...],
    subprocesses: bool,
) -> "Setup":
    from polygraph.core.resources import parse_size
    from polygraph.execution.interpreter import environment_without_keys
    from polygraph.execution.sandbox import Sandbox, require_level, strongest_level
    from polygraph.functions.languages.contract import Setup

    folders = tuple(os.path.realpath(os.path.expanduser(each)) for each in writable)
    sandbox = Sandbox(require_level(level) if level else strongest_level(), network, subprocesses, folders)
    environment = environment_without_keys(settings.secret_names)
    return Setup(environment, sandbox, parse_size(bounds.max_memory), python or settings.python)


def _results(
    tasks: list["Task"], executor: "Executor", monitor: Monitor, gateway: "Gateway | None"
) -> Iterator[tuple[int, FunctionSubject | Fault]]:
    from polygraph.functions.run import probe_function

    if gateway is None:
        return executor.map(probe_function, tasks, monitor)
    from polygraph.functions.advice.spread import probe_with_model

    return probe_with_model(executor, tasks, gateway, monitor)


def _probe_all(
    tasks: list["Task"], executor: "Executor", monitor: Monitor, gateway: "Gateway | None"
) -> list[FunctionSubject]:
    from polygraph.execution.executor import note_of

    done: dict[int, FunctionSubject] = {}
    show = monitor.show

    def show_with_count(progress: Progress | Tally) -> None:
        show(replace(progress, done=len(done), total=len(tasks)) if isinstance(progress, Tally) else progress)

    monitor.show = show_with_count
    try:
        for at, result in _results(tasks, executor, monitor, gateway):
            done[at] = (
                FunctionSubject(tasks[at].title, notes=[note_of(result)]) if isinstance(result, Fault) else result
            )
    finally:
        monitor.show = show
    return [done[at] for at in sorted(done)]
