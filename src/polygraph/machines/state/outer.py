"""The part of a state that the project's own code holds, leaving out the insides of libraries' objects.

A library's hash table is laid out differently under each hash seed, and no caller can tell. So processes are compared
on this part alone, and on what actions and rules do.
"""

from functools import cache
from pathlib import Path

from polygraph.core.files import project_root
from polygraph.machines.model.source import file_of, is_standard, is_users
from polygraph.machines.state.atoms import stable_hash
from polygraph.machines.state.snapshot import Key, Snapshots


@cache
def _is_from_a_library(cls: type, machine: type) -> bool:
    file = file_of(cls)
    if not file or is_standard(file):
        return False
    return not (is_users(file) and Path(file).is_relative_to(project_root(Path(file_of(machine) or "."))))


def outer_print(snapshots: Snapshots, key: Key) -> int:
    """A hash that is the same in every process."""
    nodes = snapshots.nodes.listed
    machine = nodes[key[0]][0].cls or object
    places, prints = {0: 0}, []
    for at in (order := [0]):
        kind, label, references = nodes[key[at]]
        if at and kind.cls and _is_from_a_library(kind.cls, machine):
            label, references = None, ()
        for reference in references:
            if reference < 0 and ~reference not in places:
                places[~reference] = len(order)
                order.append(~reference)
        parts = [snapshots.atoms.prints[r] if r >= 0 else ~places[~r] * 2 for r in references]
        prints.append(hash((stable_hash(kind.name), stable_hash(label), *(parts if kind.ordered else sorted(parts)))))
    return hash(tuple(prints))
