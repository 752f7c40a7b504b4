"""What a finished search says besides its findings: the notes that keep a verdict from being clean."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from inspect import getattr_static
from itertools import chain
from types import CodeType, FunctionType
from typing import Any

from polygraph.core.display import parts, show
from polygraph.core.evidence import Note, Verdict
from polygraph.machines.model.source import (
    PLACE,
    call_site,
    code_of,
    file_of,
    first_argument,
    is_users,
    locate,
    locate_answer,
    locate_class,
)
from polygraph.machines.model.spec import FINDING_KINDS, Call, Spec, marked_methods
from polygraph.machines.model.step import Standing, abandoned_tasks
from polygraph.machines.search.ledger import Ledger
from polygraph.machines.search.reference import ReferenceSearch
from polygraph.machines.service.lasso import quoted_sides
from polygraph.machines.state.snapshot import Key

_INCONCLUSIVE, _UNDERPOWERED = Verdict.INCONCLUSIVE, Verdict.UNDERPOWERED
_CHECK_THE_PREMISE = "Check the premise for a typo, or add the action that makes it true."


def has_a_crashing_step(ledger: Ledger) -> bool:
    """What would have followed it is then missing, and for no other reason."""
    return any(("crash", move.name) in ledger.suspects for move in ledger.spec.moves)


def weak_evidence(ledger: Ledger, *, complete: bool) -> Iterator[Note]:
    for note in _weak_evidence(ledger, complete=complete):
        if note.remedy == _CHECK_THE_PREMISE and has_a_crashing_step(ledger):
            note.remedy = "Mend the crash first: nothing that would follow it was searched."
        yield note


def _weak_evidence(ledger: Ledger, *, complete: bool) -> Iterator[Note]:
    spec = ledger.spec
    calls = {call.name: call for call in spec.calls if call.name not in spec.implicit}
    has_policy = any(post.blueprint.policies for post in plan.posts) if (plan := getattr(spec, "plan", None)) else False
    if not has_policy and not any(call.role in FINDING_KINDS for call in calls.values()):
        message = "The machine has no rules, so only crashes, deadlocks and types were checked."
        remedy = "Give a file of rules with --invariants." if PLACE in vars(spec.cls) else "Add an @invariant."
        yield Note("no-rules", message, locate_class(spec.cls), remedy, _UNDERPOWERED)
    faulty = {name for _, name in ledger.suspects}
    if plan and complete and not has_a_crashing_step(ledger):
        from polygraph.machines.service.system import never_accepted

        yield from never_accepted(spec, faulty)  # type: ignore[arg-type]
    for name, call in calls.items():
        if not complete or name in faulty or (plan and call.role == "action"):
            continue
        if call.role == "action" and name not in ledger.accepted:
            message = f"`{name}` is refused in every state, so what it does was never checked."
            remedy = "Mend its guard, widen its domain, or remove it."
            yield Note("never-accepted", message, locate(call.function), remedy, _UNDERPOWERED)
        elif call.role == "reject_rule" and not call.every_step and not ledger.saw_a_refusal:
            message = f"`{name}` never applied: no action is ever refused."
            yield Note(
                "vacuous", message, locate(call.function), "Refuse with `require`, or remove the rule.", _INCONCLUSIVE
            )
        elif call.role != "reachable":
            yield from _vacuous_premises(name, ledger.premises[name])
        if call.role == "leads_to" and Standing.OWED not in ledger.standings[name]:
            yield _never_owed(call, premise_held=Standing.BOTH in ledger.standings[name])


def _never_owed(rule: Call, *, premise_held: bool) -> Note:
    (premise, goal), where = quoted_sides(rule), locate_answer(rule.function)
    if premise_held:
        message = f"`{rule.name}` never has to wait: wherever {premise} is true, {goal} already is."
        return Note("goal-at-once", message, where, "Check the goal, or state the rule as an @invariant.")
    premise = premise if premise == "its premise" else f"its premise {premise}"
    message = f"`{rule.name}` holds for the wrong reason: {premise} is never true."
    return Note("vacuous", message, where, _CHECK_THE_PREMISE, _INCONCLUSIVE)


def _vacuous_premises(name: str, premises: dict[tuple[CodeType, int], bool]) -> Iterator[Note]:
    held: dict[tuple[str, int, int], bool] = {}
    for (code, offset), ever in premises.items():
        site = call_site(code, offset)
        held[site] = ever or held.get(site, False)
    for site in sorted(site for site, ever in held.items() if not ever):
        premise, where = first_argument(*site)
        message = f"`{name}` holds for the wrong reason: its premise `{premise}` is never true."
        yield Note("vacuous", message, where, _CHECK_THE_PREMISE, _INCONCLUSIVE)


def changed_class(search: ReferenceSearch, written: Iterable[Key]) -> Iterator[Note]:
    """Calls are bound to the first state's class, so another's versions of them never ran."""
    roots = dict.fromkeys(key[0] for key in chain(search.keys, written))
    first, *others = dict.fromkeys(search.snapshots.nodes.listed[root][0].cls for root in roots)
    for cls in filter(None, others) if first else ():
        for name in marked_methods(search.examiner.spec.cls) | marked_methods(cls):
            if getattr_static(cls, name, None) is not getattr_static(first, name, None):
                message = f"A step makes the machine a `{cls.__name__}`, whose `{name}` differs and was not run."
                remedy = "Keep the mode in a field, or override a helper that the action calls."
                yield Note("changed-class", message, locate_class(cls), remedy, _INCONCLUSIVE)
                return


def hidden_state(search: ReferenceSearch, changed_globals: list[tuple[Any, str]]) -> Iterator[Note]:
    """State that the search could not see. Two states that it took for one may differ there."""
    spec = search.examiner.spec
    where = locate_class(spec.cls)
    for path, cls in search.unreadable.items():
        message = f"`{path}` is a {cls}, whose state cannot be read, so different states may have been taken for one."
        remedy = f'If other fields determine it, declare `class {spec.cls.__name__}(Machine, ignore=["{path}"])`.'
        yield Note("unreadable-state", message, where, remedy, _INCONCLUSIVE)
    for path in sorted(search.examiner.changed_shared):
        message = f"`{path}` is an object that every instance shares, and an action changed it."
        yield Note("shared-state", message, where, "Create it in `__init__`, or copy it there.", _INCONCLUSIVE)
    for name in sorted(search.snapshots.atoms.tampered()):
        message = f"A `{name}` looks immutable, so states share it, but its attributes were changed."
        yield Note(
            "shared-state", message, where, "Replace it with a new one, or do not make it frozen.", _INCONCLUSIVE
        )
    for owner, name in changed_globals:
        if _is_state_in_effect(spec, owner, name):
            message = (
                f"`{owner.__name__}.{name}` changes but is not part of the state, so its values were not explored."
            )
            yield Note("shared-state", message, where, "Make it an instance attribute.", _INCONCLUSIVE)
    for name in sorted(abandoned_tasks):
        message = f"An action started `{name}` but did not await it, so what it does was not checked."
        yield Note("abandoned-task", message, where, "Await it, or make what it does an action.", _INCONCLUSIVE)
    for path in sorted(search.snapshots.ignored.unmatched):
        yield Note("ignore-unmatched", f"The ignored path `{path}` is in no state.", where, "Check its spelling.")
    for name in spec.unresolved:
        message = f"The annotation of `{name}` cannot be evaluated, so its type was not checked."
        yield Note("unchecked-annotation", message, locate_class(spec.cls, name), "Import its names at run time.")


def _is_state_in_effect(spec: Spec, owner: Any, name: str) -> bool:
    """A changing global matters if a rule may read it. A log or a counter that no rule consults does not."""
    if owner in spec.cls.__mro__ and isinstance(vars(owner).get(name), list | dict | set | deque):
        return True
    # Calls are followed by name alone, among the functions and methods of the two modules concerned.
    modules = [sys.modules.get(getattr(each, "__module__", each.__name__)) for each in (spec.cls, owner)]
    scopes: list[Any] = [vars(module) for module in modules if module]
    scopes += [vars(v) for scope in scopes for v in scope.values() if isinstance(v, type) and is_users(file_of(v))]
    pending: list[Any] = [code_of(call.function) for call in spec.calls if call.role != "action"]
    names: set[str] = set()
    while pending:
        if isinstance(code := pending.pop(), CodeType):
            novel = set(code.co_names) - names
            names |= novel
            members = (scope.get(each) for scope in scopes for each in novel)
            pending += (*code.co_consts, *(code_of(m) for m in members if isinstance(m, FunctionType | property)))
    return name in names


def never_changes(spec: Spec) -> list[Note]:
    remedy = "Keep the state in instance attributes, and have actions change `self` in place."
    if PLACE in vars(spec.cls):
        remedy = "Spell the contract's actions and data as the reducer does, and have it return the next state."
    return [Note("one-state", "No action ever changes the state.", locate_class(spec.cls), remedy)]


def _measures(path: str, encoded: Any, depth: int = 0) -> Iterator[tuple[str, float, Any]]:
    if type(encoded) in (int, float):
        yield path, abs(encoded), encoded
        return
    members = (
        encoded.get("items") or encoded.get("hex") or encoded.get("value")
        if isinstance(encoded, dict) and "$" in encoded
        else encoded
    )
    if isinstance(members, list | dict | str):
        ordinal = isinstance(encoded, dict) and encoded.get("$") in ("datetime", "date", "decimal", "timedelta")
        yield path, _ordinal(encoded) if ordinal else len(members), encoded
    if depth < 8 and (inner := parts(encoded)):
        for selector, item in list(inner[1].items())[:64]:
            yield from _measures(path + selector, item, depth + 1)


def _ordinal(encoded: dict[str, Any]) -> float:
    if encoded["$"] == "timedelta":
        return abs(float(encoded["items"][0] * 86_400 + encoded["items"][1]))
    digits = "".join(c for c in encoded["value"] if c.isdigit())
    return abs(float(encoded["value"])) if encoded["$"] == "decimal" else float(digits[:14].ljust(14, "0"))


def growing_fields(eras: list[list[dict[str, Any]]]) -> list[tuple[str, str]]:
    """The fields that are larger in each era of the search than in the one before, each with its largest value."""
    peaks: list[dict[str, tuple[float, Any]]] = []
    for states in eras:
        peak: dict[str, tuple[float, Any]] = {}
        peaks.append(peak)
        for path, size, value in (m for state in states for name, item in state.items() for m in _measures(name, item)):
            if size > peak.get(path, (-1, None))[0]:
                peak[path] = size, value
    sizes = {path: [peak.get(path, (0, None))[0] for peak in peaks] for path in peaks[-1]}
    growing = [path for path, row in sizes.items() if all(map(float.__lt__, map(float, row), map(float, row[1:])))]
    return [(path, show(peaks[-1][path][1], 40)) for path in sorted(growing, key=lambda path: -sizes[path][-1])[:3]]
