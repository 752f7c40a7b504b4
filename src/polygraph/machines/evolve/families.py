"""Gathers a fleet's instances into the families that a system's search starts from."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from polygraph.core.display import plural
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Note, Verdict
from polygraph.machines.check.session import Target
from polygraph.machines.evolve.fleet import Fleet, Identity, Snapshot
from polygraph.machines.systems.plan import BESIDES

#: As `systems.seeding` takes it.
Family = dict[str, Any]
_DEEPEST = 50


@dataclass(slots=True)
class Kin:
    """Families that no gate could tell apart."""

    family: Family
    #: Of each one's eldest.
    ids: list[str]
    #: False if the source gave a bare state, and so told nothing of children, effects or timers.
    is_whole: bool = True


def families_of(fleet: Fleet, machine: str, members: Collection[str] = ()) -> list[Kin]:
    """`fleet` has every class. For a configuration, `members` names its members' classes, which make one family."""
    children: dict[str, list[Snapshot]] = {}
    for each in (*fleet.snapshots, *fleet.quarantined):  # a child is there again once it is resumed
        if each.parent is not None:
            children.setdefault(each.parent, []).append(each)
    identity = Identity()

    def descendants(snapshot: Snapshot, depth: int = 0) -> Iterator[tuple[int, Snapshot]]:
        if depth > _DEEPEST:
            message = f"`{snapshot.id[:200]}` is its own ancestor, or has more than {_DEEPEST}."
            raise Refusal("bad-snapshot", message, "Mend its `parent`.", snapshot.where)
        for child in sorted(children.get(snapshot.id, ()), key=_key):
            yield depth, child
            yield from descendants(child, depth + 1)

    def family(each: Snapshot, key: str) -> Family:
        own = [family(child, child.key) for child in sorted(children.get(each.id, ()), key=_key)]
        return _member(each, each.machine or machine, key, own)

    candidates = [each for each in fleet.snapshots if each.machine in (machine, "", *members)]
    below = {each.id: list(descendants(each)) for each in candidates if each.id in children}
    younger = {child.id for found in below.values() for _, child in found}
    groups: dict[Any, Kin] = {}
    joined = []
    for each in (each for each in candidates if each.id not in younger):
        if each.machine in members:
            joined += [each] * (each.status != "past")
            continue
        relatives = ((depth, c.key, c.status, identity(c)) for depth, c in below.get(each.id, ()))
        if (kin := groups.get(key := (identity(each), each.tally is None, *relatives))) is None:
            kin = groups[key] = Kin(family(each, ""), [], each.tally is not None)
        kin.ids.append(each.id)
    if joined:
        whole = _member(Snapshot("", machine, {}), machine, "", [family(each, each.id) for each in joined])
        groups[None] = Kin(whole, [each.id for each in joined], all(each.tally is not None for each in joined))
    return list(groups.values())


def gaps_among_members(fleet: Fleet, members: Collection[str], addresses: list[str]) -> Iterator[Note]:
    """Where a configuration's family is not what the fleet holds."""
    stored = [each for each in fleet.snapshots if each.machine in members]
    present = {each.id for each in (*stored, *fleet.quarantined)}
    if stored and (absent := [each for each in addresses if each not in present]):
        listed = ", ".join(f"`{each[:60]}`" for each in absent[:5]) + ", ..." * (len(absent) > 5)
        message = f"The fleet has no instance at {listed}. Each such member is taken to be in its first state."
        yield Note("absent-member", message, remedy="If one was archived, give --snapshots that hold every member.")
    if past := sum(each.status == "past" for each in stored):
        message = f"An archive does not tell which states the members were in together, so {plural(past, 'state')}"
        remedy = "Give --database. With no fleet, the old version's reachable states stand in."
        message += " on their way could not be examined."
        yield Note("not-searched", message, remedy=remedy, verdict=Verdict.INCONCLUSIVE)


def _key(snapshot: Snapshot) -> str:
    return snapshot.key


def _member(each: Snapshot, machine: str, key: str, children: list[Family]) -> Family:
    return {
        "machine": machine,
        "key": key,
        "state": each.state,
        "status": each.status,
        "version": each.version,
        "state_version": each.state_version,
        "tally": each.tally or {},
        "pending": list(map(list, each.pending)),
        "children": children,
    }


def members_of(family: Family) -> Iterator[Family]:
    yield family
    for child in family.get("children", ()):
        yield from members_of(child)


def with_states(family: Family, change: Callable[[Family], dict[str, Any]]) -> Family:
    """A copy in which each member has the state that `change` gives for it, as after a migration."""
    return family | {"state": change(family), "children": [with_states(c, change) for c in family.get("children", ())]}


def expecting(new: Target, families: Iterable[Family]) -> Target:
    """With a move for each timer that is pending, which the new code may take though it no longer sets one."""
    tasks = (task for family in families for member in members_of(family) for task in member.get("pending", ()))
    names = sorted({name for type, name, *_ in tasks if type in ("timer", "message")})
    return _besides(new, timers=names) if names else new


def counting(old: Target, system: dict[str, Any] | None) -> Target:
    """Its reachable states will tally all that the new version's rules ask. `system` describes the new version."""
    return _besides(old, counted=system["counted"], watched=system["watched"]) if system and system["counted"] else old


def _besides(target: Target, **more: list[str]) -> Target:
    return replace(target, added={**target.added, BESIDES: {**target.added.get(BESIDES, {}), **more}})
