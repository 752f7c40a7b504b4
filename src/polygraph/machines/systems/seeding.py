"""Puts a composed machine in the state of a live family, and reads a family back out of one.

A family is plain JSON: its eldest's `machine`, `key`, `state`, `status`, `tally` and `pending`, and its `children`,
which are families too. For a configuration they are the members, each with its address as its `key`.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

from polygraph.core.values import decode, encode_fields
from polygraph.machines.systems.history import Tally
from polygraph.machines.systems.ledgers import Entry, adding, count_of, held_as, including
from polygraph.machines.systems.lowered.effects import is_followed
from polygraph.machines.systems.lowered.instances import instance_at, is_finished
from polygraph.machines.systems.lowered.network import SPENT
from polygraph.machines.systems.lowered.timers import MOST_TIMERS
from polygraph.machines.systems.outside import FINISHED, OUTSIDE, RUNNING
from polygraph.machines.systems.plan import Plan, Post

Family = dict[str, Any]
#: Gives a fresh instance its fields, which are in the codec's form, and returns it.
Loader = Callable[[Any, dict[str, Any]], Any]


class Unheld(Exception):
    """The check's bounds or keys leave no room for a family. Its arguments are the cause and the remedy."""


def seed(root: Any, plan: Plan, family: Family, load: Loader) -> None:
    """`root` is a fresh composed machine that has been given the eldest's own fields. Raises Unheld."""
    _seed(root, plan.posts[0], family, load)


def _seed(root: Any, post: Post, family: Family, load: Loader) -> None:
    _count(root, post, family.get("tally") or {})
    pending = family.get("pending", ())
    if not post.holder and sum(each[0] == "message" for each in pending) > 1:
        remedy = "Give the Configuration that holds it, or let them be delivered first."
        raise Unheld("several messages wait for it, and only a configuration can keep their order", remedy)
    for type, name, data, status, ending, _ in pending:
        if type in ("effect", "result"):
            _put_in_flight(root, post, name, data, "deny" if ending == "denied" else status.removesuffix("d"))
        elif name in post.blueprint.steps and post.blueprint.marks[name].role == "reaction":
            (_post if type == "message" and post.holder else _set_timer)(root, post, _entry(post, name, data))
    for each in family.get("children", ()):
        child = _place_of(post, each)
        if child.is_collapsed:
            root._outside.children[child.number] = FINISHED if each.get("status") == "terminal" else RUNNING
            continue
        machine = load(_fresh(child.blueprint.cls), each["state"])
        child.blueprint.complete(machine)
        _put(root, child, machine)
        _seed(root, child, each, load)


def _fresh(cls: type) -> Any:
    """One whose constructor needs arguments begins blank, as a runtime loads it."""
    try:
        return cls()
    except TypeError:
        return object.__new__(cls)


def _place_of(post: Post, family: Family) -> Post:
    key, name = family["key"], family["machine"]
    if not post.number and post.plan.members:
        members = {address_of(each): each for each in post.plan.members.values()}
        if (child := members.get(key)) is None or child.blueprint.name != name:
            raise Unheld(f"the configuration has no `{name}` at the address {key!r}", "Add that member to it.")
    elif (child := post.children.get(key)) is None or child.blueprint.name != name:
        cause = f"`{post.blueprint.name}` has a `{name}` under the key {key!r}, which a check does not follow"
        raise Unheld(cause, "Add it to the child's `keys`, or raise `depth`.")
    return child


def address_of(member: Post) -> str:
    """As the runtime writes it."""
    return str(getattr(member.address, "value", member.address))


def _put(root: Any, post: Post, machine: Any) -> None:
    if post.parent:
        root._outside.children[post.number] = machine
    elif not post.is_keyed:
        object.__setattr__(root, post.holder, machine)
    elif isinstance(held := getattr(root, post.holder), tuple):
        placed = tuple(machine if at == post.address else each for at, each in enumerate(held))
        object.__setattr__(root, post.holder, placed)
    else:
        held[post.address] = machine


def _count(root: Any, post: Post, tally: dict[str, list[int]]) -> None:
    counts = Tally()
    for kind, (emitted, performed, *_) in tally.items():
        if (declared := post.blueprint.effects.get(kind)) and post.plan.counts(kind):
            counts = counts.plus(kind, emitted, performed * post.plan.watches(kind), declared.most)
    if counts.counts:
        root._outside.tallies[post.number] = counts


def _entry(post: Post, name: str, data: dict[str, Any]) -> Entry:
    classes = [cls for each in (*post.plan.posts, post) for cls in each.blueprint.classes] if data else []
    return post.plan.store(name, decode(data, classes))


def _put_in_flight(root: Any, post: Post, kind: str, data: dict[str, Any], ruling: str) -> None:
    """One of a kind that is no longer declared reaches no reaction. The gate on pending work says so."""
    if not (declared := post.blueprint.effects.get(kind)) or not is_followed(post, declared):
        return
    obligations = (each for book in post.blueprint.policies if book.effect == kind for each in book.obligations)
    if ruling == "escalate" and not any("escalate" in (each.otherwise, each.unknown) for each in obligations):
        ruling = "allow"  # no move stands for the person, who may still approve it
    if ruling == "deny" and not declared.denied:
        return
    flights = adding(root._outside.flights[post.number], entry := _entry(post, held_as(kind, ruling), data))
    if count_of(flights, entry.name) > declared.most:
        raise Unheld(f"more than {declared.most} of `{kind}` are in flight", "Raise its `most`.")
    root._outside.flights[post.number] = flights


def _set_timer(root: Any, post: Post, entry: Entry) -> None:
    if entry.name not in post.timed:
        raise Unheld(f"the check has no timer for `{entry.name}`", "Let it fire before this version goes live.")
    timers = including(root._outside.timers[post.number], entry)
    if count_of(timers, entry.name) > (most := MOST_TIMERS if post.blueprint.parameters(entry.name) else 1):
        raise Unheld(f"`{entry.name}` has more timers than the {most} that a check follows", "Let some fire first.")
    root._outside.timers[post.number] = timers


def _post(root: Any, post: Post, entry: Entry) -> None:
    plan, outside = post.plan, root._outside
    entry = Entry.of(entry.name, post.defaults.get(entry.name, {}) | plan.load(entry))
    if (number := post.mail.get(entry)) is None:
        raise Unheld(f"the check has no message {entry}", "Add its values to the reaction's domains.")
    if "ordered" in plan.network:
        # Its sender is not stored. The runtime delivers an instance's messages in one order, as one channel does.
        channel = post.number * len(plan.posts) + post.number
        outside.channels[channel] = (*outside.channels[channel], number)
        outside.queued = count = outside.queued + 1
    else:
        copies = 0 if "duplicating" in plan.network else sum(each == number for each, _ in outside.network)
        outside.network.add((number, copies))
        count = len(outside.network)
    if count > plan.in_transit:
        raise Unheld(f"more than {plan.in_transit} messages are in transit", "Raise `in_transit`.")


def family_of(root: Any, plan: Plan) -> Family:
    """As a runtime would have stored it: with no stale timer and no repeat, since a runtime delivers each once."""
    return _family(root, plan.posts[0])


def _family(root: Any, post: Post) -> Family:
    machine, outside, plan = instance_at(root, post), vars(root._outside), post.plan
    relatives = [*post.children.values(), *(() if post.number else plan.members.values())]
    state = {} if post.is_collapsed else encode_fields(machine, {id(root): {OUTSIDE, *(p.holder for p in relatives)}})
    counts = outside["tallies"][post.number].counts if "tallies" in outside else ()
    return {
        "machine": post.blueprint.name,
        "key": address_of(post) if post.holder else post.key,
        "state": state,
        "status": "terminal" if is_finished(machine, post) else "active",
        "tally": {kind: [emitted, performed, 0] for kind, emitted, performed in counts},
        "pending": list(_pending(outside, post)),
        "children": [_family(root, each) for each in relatives if instance_at(root, each) is not None],
    }


def _pending(outside: dict[str, Any], post: Post) -> Iterator[list[Any]]:
    plan = post.plan
    for entry in outside["flights"][post.number] if "flights" in outside else ():
        data = json.loads(entry.text)
        for kind, declared in post.blueprint.effects.items():
            if entry.name == held_as(kind, "deny"):
                yield ["result", kind, data, "waiting", "denied", None]
            elif entry.name in (kind, held_as(kind, "escalate")) and is_followed(post, declared):
                yield ["effect", kind, data, "waiting" if entry.name == kind else "escalated", "", None]
    for entry in outside["timers"][post.number] if "timers" in outside else ():
        yield ["timer", entry.name, json.loads(entry.text), "waiting", "", None]
    queued = [number for channel in outside.get("channels", ()) for number in channel]
    for number in queued or [number for number, copy in sorted(outside.get("network", ())) if copy != SPENT]:
        receiver, entry = plan.messages[number]
        if receiver is post:
            yield ["message", entry.name, json.loads(entry.text), "waiting", "", None]
