from typing import Annotated, Literal

from polygraph.commands.machine import (
    Constants,
    Contract,
    InitialStates,
    Invariants,
    MaxDepth,
    MaxMemory,
    MaxStates,
    Python,
    SandboxLevel,
    StepTimeout,
    Timeout,
    Traces,
    machines_named,
)
from polygraph.commands.registry import Help, command, folder_of
from polygraph.commands.spreading import ClusterAddress, on_cluster, refuse_local_options
from polygraph.core.errors import Refusal, suggest
from polygraph.core.evidence import Note, Report
from polygraph.core.files import shown
from polygraph.core.monitor import Monitor


@command(pins=True, records=True)
def check(
    monitor: Monitor,
    target: Annotated[str, Help("FILE, FILE::Class, a folder, or a reducer's module.")],
    *,
    contract: Contract = None,
    invariants: Invariants = None,
    traces: Traces = None,
    initial_states: InitialStates = None,
    constants: Constants = (),
    max_states: MaxStates = None,
    max_depth: MaxDepth = None,
    timeout: Timeout = None,
    step_timeout: StepTimeout = None,
    max_memory: MaxMemory = None,
    workers: Annotated[int | None, Help("Threads for the table engine.  [default: one for each core]", "N")] = None,
    cluster: ClusterAddress = None,
    keep_going: Annotated[bool, Help("Search everything, even after a finding.")] = False,
    engine: Annotated[
        Literal["auto", "reference", "tables"] | None, Help("With auto, tables for large machines.  [default: auto]")
    ] = None,
    validate: Annotated[
        Literal["sample", "all"] | None,
        Help("The states on which tables are compared with the reference engine.  [default: sample]"),
    ] = None,
    walk: Annotated[bool, Help("Take random walks in place of a search. It is never clean.")] = False,
    walks: Annotated[int | None, Help("How many walks to take.  [default: 1,000]", "N")] = None,
    seed: Annotated[int | None, Help("Chooses the walks.  [default: 0]", "N")] = None,
    checkpoint: Annotated[str | None, Help("Save the search here as it goes, and when it is stopped.", "FILE")] = None,
    resume: Annotated[bool, Help("Carry on from the checkpoint.")] = False,
    no_cache: Annotated[bool, Help("In a folder, also search the machines that have not changed.")] = False,
    widen: Annotated[bool, Help("Search again with the values that the domains are found to lack.")] = False,
    no_symmetry: Annotated[bool, Help("Search every state, as if no values were interchangeable.")] = False,
    tla: Annotated[bool, Help("Also run TLC on the machine's translation, and compare counts and verdicts.")] = False,
    profile: Annotated[bool, Help("Name the actions and rules that cost most, and what they read.")] = False,
    sandbox: Annotated[
        SandboxLevel | None,
        Help("Keep the machine from the network, other processes and your files."),
    ] = None,
    python: Python = None,
) -> Report:
    """Try every order of a machine's actions, and show the shortest run that breaks a rule."""
    from polygraph.commands.check_files import Extras, check_files
    from polygraph.commands.check_long import Manner
    from polygraph.core.settings import load_settings
    from polygraph.machines.check.targets import parse_constants, split_target
    from polygraph.memory.folder import project_of
    from polygraph.memory.past import pasts

    files, bounds = machines_named(
        target,
        constants=constants,
        python=python,
        sandbox=sandbox,
        contract=contract,
        invariants=invariants,
        traces=traces,
        initial_states=initial_states,
        max_states=max_states,
        max_depth=max_depth,
        timeout=timeout,
        step_timeout=step_timeout,
        max_memory=max_memory,
        workers=workers,
        keep_going=keep_going or None,
        engine=engine,
        validate=validate,
        widen=widen or None,
        symmetry=False if no_symmetry else None,
    )
    path, overrides = split_target(target)[0], parse_constants(list(constants))
    is_folder = path.is_dir()
    manner = Manner(walk, walks, seed, checkpoint, resume, may_cache=is_folder and not no_cache and cluster is None)
    others = {"max_states": max_states, "engine": engine, "validate": validate, "widen": widen, "tla": tla}
    manner.require_sense(is_folder=is_folder, profile=profile, cluster=cluster, **others)
    report, project = Report("check"), project_of(folder_of(target))
    # A folder's files are spread over the cluster. One file's machines each have all of it for their search.
    address = cluster if is_folder else None
    if address is not None:
        refuse_local_options(python=python)
    with on_cluster(address, load_settings(path), path, report.notes, sandbox) as executor:
        extras = Extras(profile, tla, cluster, manner)
        report.subjects, cut_short = check_files(files, bounds, extras, project, pasts(project), monitor, executor)
    report.notes += cut_short
    is_whole = not cut_short and all(note.code != "cluster-lost" for each in report.subjects for note in each.notes)
    known = {constant for subject in report.subjects for constant in subject.scope.get("constants", ())}
    for unknown in sorted(overrides.keys() - known) if is_folder and is_whole else ():
        remedy = suggest(unknown, known) or "Declare it with constant(name, default)."
        report.notes.append(
            Note.of(Refusal("unknown-constant", f"No machine has a constant `{unknown}`.", remedy, shown(path)))
        )
    return report
