"""Spreads a folder's files over processes, on this computer or on a cluster."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from polygraph.commands.check_files import Checked, Extras, check_one
from polygraph.core.errors import Fault
from polygraph.core.evidence import Subject
from polygraph.core.files import shown
from polygraph.core.monitor import Monitor
from polygraph.core.resources import parse_size
from polygraph.core.settings import CheckSettings, overridden
from polygraph.execution.executor import Executor, LocalExecutor, note_of
from polygraph.machines.check.parcel import Parcel, parts_of, shared
from polygraph.machines.check.session import Target
from polygraph.memory.past import Past

#: A file, and what earlier runs learnt of its machines, by class.
File = tuple[Target, dict[str, Past]]


@dataclass
class FileTask(Parcel):
    extras: Extras
    pasts: dict[str, Past]


def check_file(task: FileTask, monitor: Monitor) -> Checked:
    return check_one(task.target, task.bounds, task.extras, task.pasts, monitor)


def spread(
    executor: Executor, files: list[File], bounds: CheckSettings, extras: Extras, monitor: Monitor
) -> Iterator[tuple[int, Checked]]:
    tasks = [FileTask(parts_of(target), bounds, replace(extras, cluster=None), pasts) for target, pasts in files]
    for at, result in executor.map(check_file, tasks, monitor):
        if isinstance(result, Fault):
            yield at, Checked([Subject(shown(files[at][0].file), notes=[note_of(result)])], True)
        else:
            yield at, result


def spread_here(
    at_once: int, threads: int, files: list[File], bounds: CheckSettings, extras: Extras, monitor: Monitor
) -> dict[int, Checked]:
    memory = bounds.max_memory and max(parse_size(bounds.max_memory) // at_once // 2**20, 1)
    part = shared(overridden(bounds, workers=threads // at_once, max_memory=memory), at_once)
    done = dict(spread(LocalExecutor(at_once), files, part, extras, monitor))
    # Sharing the computer must not cost a verdict.
    for at in sorted(at for at, checked in done.items() if _ran_short(checked)):
        if not monitor.cancelled:
            done[at] = check_one(files[at][0], bounds, extras, files[at][1], monitor)
    return done


def _ran_short(checked: Checked) -> bool:
    notes = (note for subject in checked.subjects for note in subject.notes)
    return any(note.code == "bound-hit" and "--max-memory" in note.remedy for note in notes)
