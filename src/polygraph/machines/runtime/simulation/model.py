"""The machine as a check sees it, and how its instances and moves answer to those of a runtime."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.core.errors import Refusal
from polygraph.core.values import attributes, canonical, encode_fields
from polygraph.machines.model.api import Machine
from polygraph.machines.model.attach import with_written_rules
from polygraph.machines.model.history import is_counter
from polygraph.machines.model.spec import Call
from polygraph.machines.model.step import construct
from polygraph.machines.runtime.catalog import Catalog
from polygraph.machines.runtime.rows import EntryRow, InstanceRow, TaskRow
from polygraph.machines.runtime.snapshots import Codec
from polygraph.machines.service.composition import plan_of, spec_of
from polygraph.machines.state.ignore import Ignored
from polygraph.machines.systems.layout import SENDER, WHICH
from polygraph.machines.systems.ledgers import Entry, held_as
from polygraph.machines.systems.lowered.effects import is_followed
from polygraph.machines.systems.lowered.instances import instance_at
from polygraph.machines.systems.lowered.network import SPENT
from polygraph.machines.systems.outside import OUTSIDE
from polygraph.machines.systems.plan import Post

#: The id of a machine that is no member of a configuration.
ROOT = "it"
#: The fields of each instance by its id, and under PENDING the effects, timers and messages that are under way.
View = dict[str, Any]
PENDING = "(pending)"


@dataclass(frozen=True)
class Step:
    """A move of the model, in the runtime's terms."""

    call: Call
    instance: str
    #: As in `layout.Move`.
    origin: str
    action: str | None
    args: dict[str, Any]
    effect: str | None = None

    def could_be(self, entry: EntryRow) -> bool:
        """`entry` is as `plainly` gives it."""
        if entry.origin == "ruling" and entry.action in ("done", "withdraw"):  # an end of which no reaction hears
            return self.origin == "result"
        if entry.origin == "ruling":
            return self.call.name.startswith(f"a person {entry.action}s ")
        if (self.origin, self.action) != (entry.origin, entry.action):
            return False
        given, own = (json.loads(text) for text in (entry.args, Entry.of("", self.args).text))
        return all(canonical(given[key]) == canonical(own[key]) for key in given.keys() & own.keys())


def plainly(entry: EntryRow, codec: Codec) -> EntryRow:
    """With its values written as the model writes them, which spells out what two of them share."""

    def text_of(stored: str) -> str:
        return Entry.of("", codec.read(stored)).text

    effects = [[each["kind"], text_of(canonical(each["data"]))] for each in json.loads(entry.effects)]
    return replace(entry, args=text_of(entry.args), effects=json.dumps(effects))


class Model:
    def __init__(self, cls: type[Machine]) -> None:
        with_written_rules(cls)
        self.spec = spec = spec_of(cls, {})
        self.plan = plan = plan_of(spec)
        posts = plan.posts if plan else []
        for post in (post for post in posts if post.is_collapsed):
            message = f"`{post.blueprint.name}` is collapsed, so the model has no state of it to compare."
            raise Refusal("cannot-simulate", message, "Simulate a subclass that declares the child without `collapse`.")
        self._posts = {_id_of(post): post for post in posts[1 if plan and plan.members else 0 :]}
        self._compares_messages = bool(plan and plan.members and "duplicating" not in plan.network)
        #: What the runtime begins with: each one's class and fields, by id.
        self.founders: dict[str, tuple[type[Machine], dict[str, Any]]] = {ROOT: (cls, {})}
        if plan and plan.members:
            first = construct(spec)
            self.founders = {_id_of(post): _founder(instance_at(first, post)) for post in plan.members.values()}
        self.steps: dict[str, list[Step]] = {}
        for step in self._steps():
            self.steps.setdefault(step.instance, []).append(step)
        #: Those of a configuration, which no runtime enforces.
        self.joint_rules = [r for r in spec.with_role("invariant") if plan and plan.members and "@" not in r.args]
        #: They change nothing that a runtime has, and come before a renewed timer or effect can end.
        self.pauses = [call for call in spec.moves if plan and call.name.startswith("time passes")]

    def _steps(self) -> Iterator[Step]:
        for call in self.spec.moves:
            if not self.plan:
                yield Step(call, ROOT, "input", call.name, call.args)
                continue
            move = self.spec.origins[call.name]  # type: ignore[attr-defined]
            args = {key: value for key, value in call.args.items() if key not in (WHICH, SENDER)}
            if move.origin != "fault" and self._posts.get(id := _id_of(move.post)) is move.post:
                yield Step(call, id, move.origin, move.action, args, move.effect and move.effect.kind)

    def view(self, root: Any) -> View:
        if not self.plan:
            return {ROOT: _fields(root), PENDING: []}
        machines = {id: instance_at(root, post) for id, post in self._posts.items()}
        view: View = {id: _fields(machine) for id, machine in machines.items() if machine is not None}
        return view | {PENDING: sorted(self._pending(getattr(root, OUTSIDE)))}

    def _pending(self, outside: Any) -> Iterator[str]:
        assert self.plan
        for id, post in self._posts.items():
            for entry in outside.flights[post.number] if hasattr(outside, "flights") else ():
                declared = post.blueprint.effects.get(entry.name)
                if not declared or is_followed(post, declared):
                    yield f"{id}: effect {_told(entry)}"
            for entry in outside.timers[post.number] if hasattr(outside, "timers") else ():
                yield f"{id}: timer {_told(entry)}"
        if self._compares_messages:
            numbers = [number for number, copy in getattr(outside, "network", ()) if copy != SPENT]
            for number in (*numbers, *(each for queue in getattr(outside, "channels", ()) for each in queue)):
                receiver, entry = self.plan.messages[number]
                yield f"{_id_of(receiver)}: message {_told(entry)}"

    def view_of_rows(self, catalog: Catalog, instances: dict[str, InstanceRow], tasks: list[TaskRow]) -> View:
        view: View = {id: _fields(catalog[row.machine].codec.load(row.state)) for id, row in instances.items()}
        pending = []
        for task in tasks:
            if not (post := self._posts.get(task.instance)) or task.instance not in instances:
                continue
            name, data = task.name, catalog[instances[task.instance].machine].codec.read(task.data)
            if task.type == "timer":
                pending.append(f"{task.instance}: timer {_told(Entry.of(name, data))}")
            elif task.type == "message":
                entry = Entry.of(name, post.defaults.get(name, {}) | data)
                pending += [f"{task.instance}: message {_told(entry)}"] * self._compares_messages
            elif (
                task.status != "told"
                and name in post.blueprint.effects
                and is_followed(post, post.blueprint.effects[name])
            ):
                ruling = "escalate" if task.status == "escalated" else "deny" * (task.ending == "denied")
                pending.append(f"{task.instance}: effect {_told(Entry.of(held_as(name, ruling), data))}")
        return view | {PENDING: sorted(pending)}


def _told(entry: Entry) -> str:
    return f"{entry.name} {entry.text}".removesuffix(" {}")


def _id_of(post: Post) -> str:
    if post.parent:
        return f"{_id_of(post.parent)}/{post.key}"
    return str(getattr(post.address, "value", post.address)) if post.holder else ROOT


def _founder(member: Machine) -> tuple[type[Machine], dict[str, Any]]:
    """Its constructor is given the fields that it names. The lockstep then finds out whether that made the same."""
    wanted = signature_of(type(member)).parameters
    return type(member), {name: value for name, value in attributes(member).items() if name in wanted}


def _fields(machine: Any) -> dict[str, Any]:
    options = type(machine).__polygraph_options__
    hidden = Ignored(options["ignore"]).within(machine)
    hidden.setdefault(id(machine), set()).update([OUTSIDE, *filter(is_counter, attributes(machine))])
    return dict(sorted(encode_fields(machine, hidden).items()))
