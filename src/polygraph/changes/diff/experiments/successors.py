"""What each public name of the old side is to be compared with."""

from polygraph.changes.diff.languages.contract import Public, Surface
from polygraph.changes.diff.service.operators import form_of


def successors(old: Surface, new: Surface) -> dict[str, Public]:
    """By the old name: its namesake; or what it was plainly renamed or moved to; or an operator's stand-in."""
    found = new.borrowed | new.public
    lost = [each for name, each in old.public.items() if name not in found and each.kind != "constant"]
    added = [each for name, each in new.public.items() if name not in old.public and name not in old.borrowed]
    for each in lost:
        owner, _, last = each.name.rpartition(".")
        alike = [other for other in added if (other.kind, other.parameters) == (each.kind, each.parameters)]
        moved = [other for other in alike if other.target.name == each.target.name]
        renamed = [other for other in alike if other.name.rpartition(".")[0] == owner]
        rivals = [o for o in lost if o.name.rpartition(".")[0] == owner and o.parameters == each.parameters]
        if form_of(each.name) and owner in found:
            found[each.name] = each
        elif len(moved) == 1 or (len(renamed) == len(rivals) == 1 and not last.startswith("_")):
            found[each.name] = (moved or renamed)[0]
    return found
