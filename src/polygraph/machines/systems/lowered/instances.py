"""Finds an instance in a system's state, and runs one of its actions."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from polygraph.core.values import canonical, encode_fields
from polygraph.machines.model.api import Breach, Effect, Rejected, current_effects
from polygraph.machines.model.clock import OutOfTime, running
from polygraph.machines.model.domains import fresh
from polygraph.machines.model.history import count_step
from polygraph.machines.model.source import locate_class
from polygraph.machines.model.step import settle
from polygraph.machines.search.guards import guards_of
from polygraph.machines.systems.faults import idle
from polygraph.machines.systems.intents import Intent
from polygraph.machines.systems.lowered.gates import note_escapes, rehearsal_of, settle_doubts
from polygraph.machines.systems.outside import FINISHED, OUTSIDE
from polygraph.machines.systems.places import Place
from polygraph.machines.systems.plan import Post


@dataclass(frozen=True, slots=True)
class Taken(Effect):
    """One instance's part in a move. It travels with the move's effects to that instance's rules about steps."""

    post: Post
    #: Empty for its being spawned.
    action: str = ""
    args: Any = None
    effects: tuple[Effect, ...] = ()
    reason: str | None = None
    #: A copy of the system, if the move had already changed the instance.
    before: Any = None


def instance_at(root: Any, post: Post) -> Any:
    if post.parent:
        return root._outside.children[post.number]
    if not post.holder:
        return root
    held = getattr(root, post.holder)
    if post.is_keyed:
        return held[post.address]
    return held


def require_present(root: Any, post: Post) -> None:
    if post.parent and instance_at(root, post) is None:
        raise idle()
    if post.plan.crashes and root._outside.down[post.member.number]:
        raise idle()


def is_finished(machine: Any, post: Place) -> bool:
    if post.is_collapsed:
        return bool(machine == FINISHED)
    for rule in post.blueprint.terminals:  # noqa: SIM110 - a generator would hide what it reads
        if rule(machine):
            return True
    return False


def effects_so_far() -> list[Effect]:
    effects = current_effects.get()
    assert effects is not None
    return effects


def attempt(root: Any, post: Post, name: str, args: Mapping[str, Any]) -> list[Effect]:
    """Gives what the action asked for, which is yet to be carried out. A refusal is raised."""
    machine, effects = instance_at(root, post), effects_so_far()
    was_open = post.minds_its_end and not is_finished(machine, post)
    start, before = len(effects), None
    if post.blueprint.judges_steps and _has_acted(post, effects):
        before = deepcopy(root)
    rehearsal = rehearsal_of(root, machine, post, name, args) if post.blueprint.decisions else None
    function = post.blueprint.functions[name]
    try:
        result = function(machine, **fresh(args))
        if result is not None:
            settle(result, machine)
    except Rejected as refused:
        del effects[start:]
        if post.blueprint.judges_steps:
            effects.append(Taken("", {}, post, name, args, (), str(refused), before))
        raise
    asked = effects[start:]
    del effects[start:]
    post.plan.accepted.add((post.blueprint.name, name))
    if post.blueprint.judges_steps:
        effects.append(Taken("", {}, post, name, args, tuple(e for e in asked if type(e) is Effect), None, before))
    if rehearsal:
        settle_doubts(root, machine, post, name, rehearsal, asked)
    count_step(machine, name, asked)
    if post.parent:
        check_types(machine, post)
    if was_open and is_finished(machine, post):
        asked.append(Intent("finish", {}))
    if rehearsal:
        note_escapes(root._outside.doubts[post.number], post, asked)
    return asked


def offer(root: Any, post: Post, name: str, args: Mapping[str, Any]) -> list[Effect] | str:
    """For what is used up whether or not it is accepted. Gives what was asked for, or the reason for refusing."""
    before = print_of(post)
    try:
        return attempt(root, post, name, args)
    except OutOfTime:
        raise
    except Rejected as refused:
        if not _is_from_a_guard(refused, post, name) and print_now(instance_at(root, post), post) != before:
            message = f"{post.named(name)} changed the state and then refused"
            raise Breach("dirty-reject", post.of_class(name), message, post.blueprint.place_of(name)) from None
        return str(refused)


def check_types(machine: Any, post: Post) -> None:
    if post.blueprint.types and (name := post.blueprint.ill_typed(machine)):
        message = f"{post.named(name)} is outside {post.blueprint.types[name].text}"
        raise Breach("type", post.of_class(name), message, locate_class(post.blueprint.cls, name))


def _has_acted(post: Post, effects: list[Effect]) -> bool:
    return any(isinstance(each, Taken) and each.post is post for each in effects)


def print_now(machine: Any, post: Post) -> str:
    hidden = post.blueprint.ignored.within(machine)
    hidden.setdefault(id(machine), set()).add(OUTSIDE)
    return canonical(encode_fields(machine, hidden))


def print_of(post: Post) -> str:
    """It is passed no part of the state, so it counts as no read. Only a comparison with it does."""
    return print_now(instance_at(running.scope, post), post)


def _is_from_a_guard(refused: Rejected, post: Post, name: str) -> bool:
    function, trace = post.blueprint.functions[name], refused.__traceback__
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    while trace and trace.tb_frame.f_code.co_filename != file:
        trace = trace.tb_next
    return bool(trace and guards_of(post.blueprint.cls, function).hold(trace))
