"""Checks all the machines of a file, or of each file in a folder."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from polygraph.commands.check_long import Manner
from polygraph.core.evidence import Note, Subject, Verdict
from polygraph.core.files import shown
from polygraph.core.monitor import Monitor
from polygraph.core.resources import cores
from polygraph.core.settings import CheckSettings
from polygraph.machines.check.session import Target
from polygraph.memory.lesson import subject_in
from polygraph.memory.past import Past

if TYPE_CHECKING:
    from polygraph.execution.executor import Executor

#: A check keeps its primary and its twin busy. With fewer files, starting more processes does not pay.
_CORES_FOR_A_CHECK, _LEAST_FILES = 2, 4


@dataclass
class Extras:
    profile: bool
    tla: bool
    #: For one machine's search, which is then spread itself.
    cluster: str | None = None
    manner: Manner = field(default_factory=Manner)


@dataclass
class Checked:
    subjects: list[Subject] = field(default_factory=list)
    #: False if it was interrupted before one of the file's machines.
    is_whole: bool = False


def check_files(
    targets: list[Target],
    bounds: CheckSettings,
    extras: Extras,
    project: Path,
    known: dict[str, Past],
    monitor: Monitor,
    executor: "Executor | None",
) -> tuple[list[Subject], list[Note]]:
    def pasts_of(target: Target) -> dict[str, Past]:
        file = subject_in(project, f"{shown(target.file)}::Machine").rpartition("::")[0]
        return {name.rpartition("::")[2]: past for name, past in known.items() if name.rpartition("::")[0] == file}

    files = [(target, pasts_of(target)) for target in targets]
    threads = bounds.workers or cores()
    at_once = min(threads // _CORES_FOR_A_CHECK, len(targets))
    if executor:
        from polygraph.commands.check_folder import spread

        done = dict(spread(executor, files, bounds, extras, monitor))
    elif at_once > 1 and len(targets) >= _LEAST_FILES and not monitor.unsaved:
        from polygraph.commands.check_folder import spread_here

        done = spread_here(at_once, threads, files, bounds, extras, monitor)
    else:
        pending = (each for each in enumerate(files) if not monitor.cancelled)
        done = {at: check_one(target, bounds, extras, pasts, monitor) for at, (target, pasts) in pending}

    subjects = [subject for at in sorted(done) for subject in done[at].subjects]
    unfinished = [target for at, target in enumerate(targets) if not done.get(at, Checked()).is_whole]
    messages = [f"The check was interrupted before {shown(target.file)}." for target in unfinished[:1]]
    # In a folder, a file that only looked as if it defined a machine is no error.
    subjects = [each for each in subjects if not _is_no_machine(each)] or subjects[-1:] * (not unfinished)
    return subjects, [Note("interrupted", message, verdict=Verdict.INCONCLUSIVE) for message in messages]


def check_one(
    target: Target, bounds: CheckSettings, extras: Extras, pasts: dict[str, Past], monitor: Monitor
) -> Checked:
    pending, subjects = [target], []
    while pending and not monitor.cancelled:
        current = pending.pop(0)
        subject, machines = extras.manner.check(
            current, bounds, monitor, profile=extras.profile, cluster=extras.cluster
        )
        if past := pasts.get(subject.name.rpartition("::")[2]):
            from polygraph.machines.check.retrial import retry

            retry(subject, past, current, bounds, monitor)
        if extras.tla:
            from polygraph.machines.export.second_opinion import add_second_opinion

            added = subject.scope.get("widened", {}).get("values", {})
            add_second_opinion(subject, replace(current, added=added), bounds, monitor)
        subjects.append(subject)
        if not _is_no_machine(subject):
            monitor.keep(subject)
        pending[:0] = [replace(current, name=other) for other in machines[1:]]
    return Checked(subjects, not pending)


def _is_no_machine(subject: Subject) -> bool:
    return any(note.code == "no-machine" for note in subject.notes)
