"""A machine's actions as operators, and the inference of its fields' types."""

import ast
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from types import FunctionType
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.machines.model.source import definition_of, is_users
from polygraph.machines.model.spec import Call, Spec
from polygraph.machines.service.translation import scalars
from polygraph.machines.service.translation import syntax as tla
from polygraph.machines.service.translation.flow import Exit, PathEnds, Static, Store, Value
from polygraph.machines.service.translation.layout import definition
from polygraph.machines.service.translation.library import Instance, Library
from polygraph.machines.service.translation.shapes import Type, grown, join, join_all, nested, type_of
from polygraph.machines.service.translation.statements import Interpreter
from polygraph.machines.service.translation.syntax import FALSE, TRUE, Expr, Untranslatable
from polygraph.machines.service.translation.terms import SHALLOW, SHARED, Term


class Method:
    """An action or a rule, with a name for each of its parameters. Several can share one run."""

    def __init__(self, library: Library, call: Call, run: Interpreter | None = None) -> None:
        self.library, self.call, self.name = library, call, library.operators[call.name]
        self.run: Any = run or library.run()
        self.arguments: dict[str, Term] = {}
        self.bounds: list[tuple[str, Expr]] = []
        #: What an action asks of the next state, besides what its code does.
        self.demand = TRUE
        self._declare()
        self.parameters = [term.expr for term in self.arguments.values()]

    def _declare(self) -> None:
        library, call, function = self.library, self.call, self.call.function
        self.node = definition_of(function.__code__) if isinstance(function, FunctionType) else None
        if self.node is None or not is_users(function.__code__.co_filename):
            library.where = None
            raise Untranslatable(f"`{call.name}`, which a library wraps or which has no source,")
        library.where = function.__code__.co_filename, self.node
        for name, values in library.spec.domains[call.name].items():
            self._add_parameter(name, values)

    def _add_parameter(self, name: str, values: list[Any]) -> None:
        of = join_all(type_of(value, self.library.spec.dict_order) for value in values)
        copied = all(type(value) in (list, set, dict) for value in values)
        self.arguments[name] = Term(self.run.fresh_name(name), of, owned=SHALLOW if copied else SHARED)
        self.bounds.append((self.arguments[name].expr.text, self._domain(name, values, of)))

    def _domain(self, parameter: str, values: list[Any], of: Type) -> Expr:
        keywords = [each for d in self.node.decorator_list for each in getattr(d, "keywords", ())] if self.node else []
        name = next((k.value.id for k in keywords if k.arg == parameter and isinstance(k.value, ast.Name)), "")
        declared = self.call.function.__globals__.get(name)
        if all(type(value) is int for value in values) and values == list(range(values[0], values[0] + len(values))):
            members = tla.infix(tla.number(values[0]), "..", tla.number(values[-1]))
        else:
            members = tla.set_of(self.library.encoder.literal(value, of) for value in values)
        members = Expr("BOOLEAN") if members.text == "{FALSE, TRUE}" else members
        if not name or declared is None:
            return members
        return Expr(
            self.library.define(
                name if isinstance(declared, range | set | frozenset) else f"{name}_set", [], {}, members
            )
        )

    def perform(self, *given: Value) -> Value | None:
        """What it returns, or None if it never does. `given` are the parameters that the checker passes."""
        try:
            signature = signature_of(self.call.function, follow_wrapped=False)
            passed = list(given) or [Static(Instance("self"))]
            bound = self.run.bound(signature, self.call.name, passed, dict(self.arguments))
            return self.run.inline(self.call.function, bound)  # type: ignore[no-any-return]
        except PathEnds:
            return None

    def point_at_definition(self) -> None:
        self.library.where = (self.call.function.__code__.co_filename, self.node) if self.node else None

    @property
    def origin(self) -> str:
        """Its role and place, and the first line of its docstring."""
        file, node = os.path.basename(self.call.function.__code__.co_filename), self.node
        summary = ((node and ast.get_docstring(node)) or "").partition("\n")[0]
        return f"@{self.call.role}, {file}:{node and node.lineno}. {summary}"

    @property
    def applied(self) -> Expr:
        return tla.call(self.name, *self.parameters)

    def define(self, name: str, body: Expr) -> str:
        return definition(name, self.parameters, self.run.scopes[0].definitions, body)

    def for_all(self, body: Expr) -> Expr:
        return tla.quantified("\\A", self.bounds, body)


def first_exit(exits: list[Exit], answer: Callable[[Exit], Expr], otherwise: Expr = TRUE) -> Expr:
    """The answer for the exit that is taken."""
    for each in reversed(exits):
        otherwise = tla.choice(each.condition, answer(each), otherwise)
    return otherwise


def _as_guard(condition: Expr, plain: set[str]) -> Expr:
    """In an action, TLC reads \\/ and \\E as choices, and tries each. Inside `= TRUE`, they stop as Python's do."""
    if condition.operator == "=>":
        return tla.implies(condition.operands[0], _as_guard(condition.operands[1], plain))
    if condition.operator == "/\\":
        return tla.both(*(_as_guard(part, plain) for part in condition.operands))
    is_value = condition.level in (tla.RELATION, tla.NEGATION) or condition.text in plain
    if is_value or condition in (TRUE, FALSE) or ("(" not in condition.text and condition.text.endswith("]")):
        return condition
    return tla.infix(condition, "=", TRUE)


def _required(each: Exit) -> Expr:
    if each.condition.operator == "/\\":
        *premises, last = each.condition.operands
        return tla.implies(tla.both(*premises), tla.negate(last))
    return tla.negate(each.condition)


@dataclass
class Action:
    method: Method
    #: The store once it is accepted, if it can be.
    after: Store | None

    def changed(self, store: Store) -> dict[str, Term]:
        fields, run = self.method.library.fields, self.method.run
        found = {n: run.term(store[f"self.{n}"]) for n, term in fields.items() if store[f"self.{n}"] is not term}
        if any(shape.kind == "bag" for term in found.values() for shape in nested(term.type)):
            raise Untranslatable(*scalars.SET_ORDER)
        return found

    def text(self) -> str:
        method, fields = self.method, self.method.library.fields
        plain = {term.expr.text for term in (*fields.values(), *method.arguments.values())}
        items = [_as_guard(_required(each), plain) for each in method.run.exits]
        changed = self.changed(self.after) if self.after else {}
        for name, term in changed.items():
            new = method.library.encoder.convert(term, fields[name].type)
            new = Expr(method.run.scopes[0].names.get(new.text, new.text), new.level)
            new = replace(new, level=tla.ATOM) if new.text.isidentifier() else new
            items.append(tla.infix(Expr(f"{fields[name].expr}'"), "=", new))
        if kept := [term.expr for name, term in fields.items() if name not in changed]:
            items.append(Expr(f"UNCHANGED {tla.sequence(kept) if len(kept) > 1 else kept[0]}"))
        return method.define(method.name, tla.both(*items, method.demand if self.after else FALSE))

    def never_crashes(self) -> Expr:
        return first_exit(self.method.run.exits, lambda each: FALSE if each.kind == "crash" else TRUE)

    def refuses_cleanly(self) -> Expr:
        fields, convert = self.method.library.fields, self.method.library.encoder.convert

        def untouched(each: Exit) -> Expr:
            changed = self.changed(each.store) if each.kind == "refuse" else {}
            pairs = [(term, fields[name], join(term.type, fields[name].type)) for name, term in changed.items()]
            return tla.both(*(tla.infix(convert(new, of), "=", convert(old, of)) for new, old, of in pairs))

        return first_exit(self.method.run.exits, untouched)


def distinct(spec: Spec, *roles: str) -> list[Call]:
    return list({call.name: call for call in spec.with_role(*roles)}.values())


def translate_actions(spec: Spec, types: dict[str, Type], begin: Callable[[dict[str, Type]], Library]) -> list[Action]:
    """From the first state's types, again and again, until no action gives a field a value outside its type."""
    for attempt in count():
        library, actions, wider = begin(types), [], dict(types)
        for call in distinct(spec, "action"):
            method = library.method(call)
            accepted = method.perform() is not None
            action = Action(method, method.run.store if accepted else None)
            method.point_at_definition()
            for name, term in action.changed(action.after).items() if action.after else ():
                wider[name] = grown(wider[name], term.type, attempt)
            actions.append(action)
        if wider == types:
            break
        types = wider
    return actions
