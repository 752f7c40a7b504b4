"""The requests that `evolve` makes of a worker. A seed is a family, as `systems.seeding` has it, or its `state`."""

import ast
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.core.display import show
from polygraph.core.errors import describe
from polygraph.core.evidence import finding_id
from polygraph.core.values import canonical, encode_fields
from polygraph.execution.watchdog import Halt, watchdog
from polygraph.machines.model import api
from polygraph.machines.model.counters import definitions_behind
from polygraph.machines.model.spec import FINDING_KINDS, Call
from polygraph.machines.model.step import construct, judge
from polygraph.machines.reducers.interface import fields_in
from polygraph.machines.search.examine import Examiner
from polygraph.machines.search.horizon import Horizon
from polygraph.machines.service.composition import plan_of
from polygraph.machines.service.evolving_search import HarmLedger, HarmSearch, Sites, Traps, Ways
from polygraph.machines.service.evolving_states import Fields, Loader, Unfit, declared_fields
from polygraph.machines.service.replay_equality import differing
from polygraph.machines.service.replay_fields import guarded_call
from polygraph.machines.service.service import MachineService
from polygraph.machines.service.symmetric import Symmetry

Seed = dict[str, Any]
#: A longer path is listed only so far. A witness is always whole.
MOST_LISTED_STEPS = 50
_BATCH = 256
_OF_THE_PAST = {"happened", "emitted", "history"}


class EvolutionService(MachineService):
    search: HarmSearch

    @cached_property
    def _loader(self) -> Loader:
        return Loader(construct(self.spec), self._module)

    def outline(self) -> dict[str, Any]:
        """What other code, and stored states, rely on."""
        spec, host, plan = self.spec, self.host, plan_of(self.spec)
        rules = [call for call in spec.calls if call.role in FINDING_KINDS]
        found = {
            "bounded": self._bounded,
            "of_the_past": sorted({call.name for call in rules if self._names_in(call) & _OF_THE_PAST}),
            "terminal": finding_id(*(ast.dump(d) for call in spec.with_role("terminal") for d in self._sources(call))),
            "endings": host.contract.endings if host and host.contract else [],
            "enums": [],
            "records": {},
            "addresses": _addresses(plan) if plan else [],
            "members": sorted({post.blueprint.name for post in plan.members.values()}) if plan else [],
        }
        if host:
            keys = [*host.first[0], *spec.order]  # type: ignore[attr-defined]
            first = self._teller.fields(construct(spec))
            return found | {
                "fields": {spec.cls.__name__: {key: _json_type(first.get(key)) for key in keys}},
                "actions": {name: dict.fromkeys(spec.domains[name], False) for name in host.spec.payloads.listed}
                | {name: {} for name in host.spec.payloads.skipped},
                "reasons": [rule.name for rule in host.contract.special_rules] if host.contract else [],
            }
        fields = {self._names[0]: declared_fields(construct(spec), spec.ignore)}
        for post in plan.posts[1:] if plan else ():
            with suppress(Exception):
                fields[post.blueprint.name] = declared_fields(guarded_call(None, post.blueprint.cls), ())
        actions = {move.name: move.function for move in spec.moves}
        if plan:
            own = ((post, name) for post in plan.posts if not post.is_collapsed for name in post.blueprint.steps)
            actions = {p.of_class(n): p.blueprint.functions[n] for p, n in own if p.blueprint.marks[n].role == "action"}
        enums = [(name, cls) for name, cls in self._loader.classes.items() if issubclass(cls, Enum)]
        return found | {
            "fields": fields,
            "actions": {name: _parameters(function) for name, function in actions.items()},
            "reasons": sorted({reason for move in spec.moves for reason in _reasons(self._sources(move))}),
            "enums": [f"{name}.{member}" for name, cls in enums for member in cls.__members__],
            "records": dict(_records(self._loader.classes)),
        }

    def _sources(self, call: Call) -> list[ast.AST]:
        if call.function not in self._definitions:
            self._definitions[call.function] = [each for _, each in definitions_behind(call.function, self.spec.cls)]
        return self._definitions[call.function]

    @cached_property
    def _definitions(self) -> dict[Any, list[ast.AST]]:
        return {}

    def _names_in(self, call: Call) -> set[str]:
        nodes = (node for definition in self._sources(call) for node in ast.walk(definition))
        return {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}

    @cached_property
    def _bounded(self) -> dict[str, float]:
        """The rules that read a size which `constant` sets, each with the least that it reads."""
        sizes = {name: abs(value) for name, value in api.constants.items() if type(value) in (int, float)}
        rules = {call.name: call for call in self.spec.calls if sizes and call.role != "action"}
        read = {name: sizes.keys() & self._names_in(call) for name, call in rules.items()}
        return {name: min(sizes[each] for each in names) for name, names in read.items() if names}

    def seed(self, seeds: list[Seed], is_plain: bool) -> list[tuple[int, str, str, str]]:
        """Make these the starting states after the first. Gives those that cannot be, which stand at the first.

        Each has its place, then `unfit` with a field and a clause, or `unheld` with a cause and a remedy.
        """
        spec, faults = self.spec, list[tuple[int, str, str, str]]()
        if self.host:
            spec.starts[1:] = self._texts(seeds, faults)
            return faults
        self._is_plain, self._checks = is_plain, True
        spec.starts[1:] = seeds
        vars(spec)["begin_at"] = self._begin_at
        for at, seed in enumerate(seeds):
            _keep_bounds()
            if fault := self._fault_of(seed):
                faults.append((at, *fault))
                spec.starts[at + 1] = None
        self._checks = False
        return faults

    def _fault_of(self, seed: Seed) -> tuple[str, str, str] | None:
        try:
            guarded_call(None, self._place, construct(self.spec), seed)
        except Unfit as unfit:
            return "unfit", unfit.args[0], unfit.args[1]
        except (Halt, MemoryError):
            raise
        except BaseException as error:
            if type(error).__name__ == "Unheld":
                return "unheld", error.args[0], error.args[1]
            return "unfit", "state", f"cannot be loaded: {describe(error)}"
        return None

    def _begin_at(self, machine: Any, start: int) -> None:
        if seed := self.spec.starts[start]:
            self._place(machine, seed)

    def _place(self, machine: Any, seed: Seed) -> None:
        fill = partial(self._loader.fill, is_plain=self._is_plain, checks=self._checks)
        fill(machine, seed["state"])
        if plan := plan_of(self.spec):
            from polygraph.machines.systems.seeding import seed as seed_family

            seed_family(machine, plan, seed, fill)

    def _texts(self, seeds: list[Seed], faults: list[tuple[int, str, str, str]]) -> list[str]:
        assert self.host
        host, first, texts = self.host, construct(self.spec).state, list[str]()
        enums = {name for name, value in fields_in(first).items() if _json_type(value) == "enum"}

        def load(states: list[Fields]) -> list[str | Exception]:
            try:
                return guarded_call(None, lambda: host.reducer.starts(list(map(host.typed, states))))  # type: ignore[no-any-return]
            except (Halt, MemoryError):
                raise
            except Exception as error:
                return [error] if len(states) == 1 else [text for state in states for text in load([state])]

        for begin in range(0, len(seeds), _BATCH):
            _keep_bounds()
            states = [
                {n: v for n, v in seed["state"].items() if n[:1] != "("} for seed in seeds[begin : begin + _BATCH]
            ]
            for at, (state, text) in enumerate(zip(states, load(states), strict=True), begin):
                count = len(faults)
                if isinstance(text, Exception):
                    faults.append((at, "unfit", "state", f"cannot be loaded: {describe(text)}"))
                else:
                    held = fields_in(text)
                    wrong = [*differing(held, state), *(name for name in enums if type(held.get(name)) is str)]
                    for name in wrong[:1]:
                        faults.append((at, "unfit", name, f"is {show(state.get(name), 60)}, which it cannot hold"))
                texts.append(first if len(faults) > count else str(text))
        return texts

    def resting(self) -> list[bool]:
        """For each seed: whether it is terminal."""
        rules, answers = self.spec.with_role("terminal"), []
        for start in range(1, len(self.spec.starts)):
            _keep_bounds()
            answers.append(any(judge(rule, construct(self.spec, start)) is True for rule in rules))
        return answers

    def hunt(self, horizon: dict[str, Any]) -> dict[str, Any]:
        """Search from the first state and every seed."""
        self._symmetry = Symmetry(self.spec, self.snapshots, wanted=False)
        self._examiner_for = partial(self.host.examiner, shortcut=True) if self.host else partial(Examiner, self.spec)
        for copying in (True, False):
            self._restart = partial(self._hunt, horizon, copying=copying)
            self._restart()
            if (tally := self.explore(None, None, rechecking=True))["end"] != "unfaithful":
                break
        if tally["end"] == "max-states" and self.search.stopped_early:
            tally["end"] = "findings"
        return tally

    def _hunt(self, horizon: dict[str, Any], *, copying: bool) -> None:
        examiner = self._examiner_for(self.snapshots, HarmLedger(self.spec, horizon["max_depth"]))
        self.search = HarmSearch(examiner, Horizon(**horizon), set(self._bounded), copying=copying)
        self.ledger, self._rechecked, self._deadly = self.search.ledger, 0, Counter()

    def harms(self, paths: bool, liveness: bool) -> list[dict[str, Any]]:
        """Each with `reached`: for every start that leads to it, its number and how many steps it takes.

        With `paths`, each of those has its moves too.
        """
        search, spec = self.search, self.spec
        sites = {harm: dict(found) for harm, found in search.ledger.sites.items()}
        for rule in spec.with_role("leads_to") if liveness else ():
            for state in search.never_met(rule) if rule.name not in spec.implicit else ():
                sites.setdefault(("liveness", rule.name), {}).setdefault(state, (None, rule.number))
        if liveness and plan_of(spec):
            from polygraph.machines.service.evolving_traps import traps_in

            traps, self._loops = traps_in(search.graph, spec, sites)
            sites |= traps
        self._ways: dict[tuple[str, str], tuple[Ways, Sites]] = {}
        found = []
        for harm, places in sites.items():
            _keep_bounds()
            at_once = [state for state, (move, _) in places.items() if move is None]
            ways = search.ways_to(at_once, [state for state, (move, _) in places.items() if move is not None])
            self._ways[harm] = ways, places
            reached = [
                (start, ways.lengths[root], ways.follow(root, places, MOST_LISTED_STEPS)[0] if paths else [])
                for start, root in enumerate(search.roots)
                if ways.lengths[root] >= 0
            ]
            found.append({"kind": harm[0], "name": harm[1], "reached": reached})
        return found

    def way(self, kind: str, name: str, start: int) -> dict[str, Any]:
        """The whole of one start's way to a harm."""
        ways, places = self._ways[kind, name]
        path, state = ways.follow(self.search.roots[start], places)
        rule, loop = places[state][1], None
        if kind == "liveness" and rule is not None:
            way_in, way_round = Traps(self.search.graph, self.spec, rule).lasso_from(state)
            path, loop = [*path, *way_in, *way_round], len(path) + len(way_in)
        elif kind == "endless-effect":
            path, loop = [*path, *self._loops[name, state]], len(path)
        return {"path": path, "rule": rule, "loop": loop}

    def moves_accepted(self) -> list[int]:
        return [move for move in self.search.landmarks if move < len(self.spec.moves)]

    def reachable(self) -> list[Seed]:
        """The states that the search found, as seeds."""
        plan, seeds = plan_of(self.spec), {}
        for state in range(len(self.search.keys)):
            _keep_bounds()
            machine = self.search.source(state)().machine
            if plan:
                from polygraph.machines.systems.seeding import family_of

                seed = family_of(machine, plan)
            else:
                hidden = self.snapshots.ignored.within(machine)
                seed = {"state": self._teller.fields(machine) if self.host else encode_fields(machine, hidden)}
            seeds[canonical(seed)] = seed
        return list(seeds.values())


def _keep_bounds() -> None:
    if watchdog.halt:
        raise Halt(watchdog.halt)


def _records(classes: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """The fields of each dataclass that a state could hold."""
    for name, cls in classes.items():
        if dataclasses.is_dataclass(cls) and not hasattr(cls, "__polygraph_options__"):
            yield name, sorted(each.name for each in dataclasses.fields(cls))


def _json_type(encoded: Any) -> str:
    if type(encoded) is dict and "$" in encoded:
        return str(encoded["$"])
    return "number" if type(encoded) in (int, float) else type(encoded).__name__


def _addresses(plan: Any) -> list[str]:
    from polygraph.machines.systems.seeding import address_of

    return list(map(address_of, plan.members.values()))


def _parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """Whether each must be given."""
    parameters = list(signature_of(function).parameters.values())[1:]
    return {
        each.name: each.default is each.empty
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _reasons(definitions: list[ast.AST]) -> Iterator[str]:
    for node in (node for definition in definitions for node in ast.walk(definition)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) in (
            "require",
            "reject",
        ):
            last = [*node.args, *(each.value for each in node.keywords)][-1:]
            yield from (each.value for each in last if isinstance(each, ast.Constant) and type(each.value) is str)
