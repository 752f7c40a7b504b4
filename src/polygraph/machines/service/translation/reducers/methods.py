"""A reducer's actions and rules, each as a call of the user's function with what the checker would give it."""

import ast
import inspect
import math
import os
import re
from dataclasses import dataclass, replace
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.core.values import decode, encode
from polygraph.machines.corpus.equality import json_key
from polygraph.machines.model.api import MARKS
from polygraph.machines.model.source import is_users, locate
from polygraph.machines.service.translation import objects, scalars
from polygraph.machines.service.translation import syntax as tla
from polygraph.machines.service.translation.actions import Method
from polygraph.machines.service.translation.calls import Attributes
from polygraph.machines.service.translation.flow import PathEnds, Static, Value
from polygraph.machines.service.translation.reducers import primitives, sam
from polygraph.machines.service.translation.reducers.javascript import Scripts
from polygraph.machines.service.translation.reducers.modules import Closure
from polygraph.machines.service.translation.reducers.python import ReducerLibrary, Table, is_object, with_objects
from polygraph.machines.service.translation.shapes import Fields, join, nested
from polygraph.machines.service.translation.syntax import Expr, Untranslatable
from polygraph.machines.service.translation.terms import SHARED, Term, boolean

#: The one field of a state that is no object.
WHOLE = ""
_LISTS = {"invariant": "stateInvariants", "step_rule": "transitionInvariants", "reject_rule": "rejectionInvariants"}


class MoreFields(Exception):
    """The translation must begin again with these fields too; or, given WHOLE, with that alone."""


@dataclass(frozen=True)
class Asked:
    """The step that a rule is asked about."""

    action: "ReducerMethod"
    is_refused: bool
    reason: Term


class ReducerMethod(Method):
    library: ReducerLibrary
    run: Scripts

    @property
    def spec(self) -> Any:
        return self.library.spec

    def _declare(self) -> None:
        self.node, self._place = None, locate(self.call.function)
        self.point_at_definition()
        calls = [each for each in self.spec.calls if each.name == self.call.name]
        if self.call.role != "action":
            for name in self.call.args:
                self._add_parameter(name, _distinct([each.args[name] for each in calls]))
            return
        classes = getattr(self.spec.reducer, "classes", ())
        self._payloads = payloads = [with_objects(decode(self.spec.step_of(each)[1], classes)) for each in calls]
        if self.spec.reducer.style != "sam":
            self.demand = Expr("vars' # vars", tla.RELATION)
        is_regular = all(type(each) is Fields and each.keys() == payloads[0].keys() for each in payloads)
        columns = {key: _distinct([each[key] for each in payloads]) for key in payloads[0]} if is_regular else {}
        self._by_field = is_regular and math.prod(map(len, columns.values())) == len(payloads)
        for name, values in (columns if self._by_field else {"data": payloads}).items():
            if len(values) > 1:
                self._add_parameter(name, values)
                self.arguments[name] = replace(self.arguments[name], owned=SHARED)

    def point_at_definition(self) -> None:
        self.library.where = self._place.file or "", ast.Pass(lineno=self._place.line or 1, col_offset=0)

    @property
    def origin(self) -> str:
        return f"{self.call.name}, {os.path.basename(self._place.file or '')}:{self._place.line}."

    @property
    def data(self) -> Term:
        first, constant = self._payloads[0], self.run.encoder.constant
        if not self._by_field:
            return self.arguments.get("data") or constant(first)
        fields = {key: self.arguments.get(key) or constant(value) for key, value in first.items()}
        return replace(objects.made_of(fields), owned=SHARED)

    def _state(self, prefix: str) -> Term:
        fields = {name: self.run.term(self.run.store[f"{prefix}.{name}"]) for name in self.library.fields}
        return replace(fields[WHOLE] if WHOLE in fields else objects.made_of(fields), owned=SHARED)

    def perform(self, *given: Any) -> Value | None:
        self.point_at_definition()
        try:
            if self.call.role == "action":
                return self._take_step()
            return self._judge(given[0].it if given else None) if "rule" in vars(self.call.function) else self._ends()
        except PathEnds:
            return None
        finally:
            self.run.outermost = ""

    def _call(self, function: Any, outermost: str, arguments: list[Value], keywords: dict[str, Term]) -> Value:
        """The function is JavaScript's, as a value, or Python's own."""
        run, run.outermost = self.run, outermost
        if isinstance(getattr(function, "it", None), Closure) or not callable(function):
            return run.invoke(function, arguments, {})
        if not inspect.isfunction(function) or not is_users(function.__code__.co_filename):
            raise Untranslatable(f"`{self.call.name}`, whose function a library wraps,")
        signature = signature_of(function, follow_wrapped=False)
        return run.inline(function, run.bound(signature, function.__name__, arguments, dict(keywords)))

    def _reducer(self) -> Any:
        run, reducer, scripts = self.run, self.spec.reducer, self.library.scripts
        if scripts["module"] not in scripts["trees"]:
            return reducer.function
        exports = run.exports(scripts["module"])
        names = (
            exports.it.entries
            if isinstance(exports, Static) and isinstance(exports.it, Table)
            else {"default": exports}
        )
        likely = [name for name in names if re.search("(reducer|slice)$", name, re.I)]
        for name in ["next"] if reducer.style == "bare" else [scripts["name"], "default", "reducer", *likely]:
            found = names.get(name)
            if isinstance(found, Static) and isinstance(found.it, Table):
                found = found.it.entries.get("reducer")
            if found and not isinstance(found, Term):
                return found
        raise Untranslatable("A reducer that is not exported by name at the top of its file")

    def _take_step(self) -> Value:
        run, style, state, data = self.run, self.spec.reducer.style, self._state("self"), self.data
        action = run.encoder.constant(self.call.name)
        if style == "sam":
            after = sam.step(run, self.library.scripts["module"], state, self.call.name, data)
        else:
            if style == "redux":
                data = data if is_object(data) else objects.made_of({"payload": data})
                data = objects.made_of(objects.members(run, data) | {"type": action})
            result = self._call(
                self._reducer(), "reducer", [state, action, data] if style == "bare" else [state, data], {}
            )
            is_script = self.library.scripts["module"] in self.library.scripts["trees"]
            nothing = primitives.undefined(run) if is_script else run.none
            if nothing.shape in run.term(result).type:
                run.insist(tla.negate(run.encoder.has_shape(run.term(result), nothing.shape)), TypeError)
            after = run.term(result)
        self._become(after)
        return after

    def _become(self, after: Term) -> None:
        run, fields = self.run, self.library.fields
        if WHOLE not in fields and not is_object(after):
            raise MoreFields(WHOLE)
        members = {WHOLE: after} if WHOLE in fields else objects.members(run, after)
        if more := [name for name in members if name not in fields]:
            raise MoreFields(*more)
        for name, old in fields.items():
            new = members.get(name) or objects.absent(run)
            # Both would be refused later, but without a line.
            join(old.type, new.type)
            if any(shape.kind == "bag" for shape in nested(new.type)):
                raise Untranslatable(*scalars.SET_ORDER)
            run.store[f"self.{name}"] = old if new.expr == old.expr else run.named(new, f"new_{name}")

    def _ends(self) -> Value:
        run, contract = self.run, self.spec.contract
        fields = self.library.fields
        control = fields.get(contract.control) or fields.get(WHOLE)
        if control and contract.control not in fields and contract.control != "state":
            control = run.term(run.attribute(control, contract.control))
        if control is None:
            return boolean(tla.FALSE)
        endings = (run.encoder.constant(with_objects(each)) for each in contract.endings)
        if any(
            shape.kind == "enum" and shape.detail.__module__.partition(".")[0] != "polygraph" for shape in control.type
        ):
            return scalars.tabulate(
                run, "`terminalStates`", lambda one: self.spec.ends(contract, {contract.control: encode(one)}), control
            )
        return boolean(tla.either(*(primitives.strictly_equal(run, control, ending) for ending in endings)))

    def _judge(self, asked: Asked | None) -> Value:
        run, rules, number = self.run, self.spec.rules.rules, vars(self.call.function)["rule"]
        rule, after = rules[number], self._state("self")
        if (
            len(
                {
                    vars(each.function)["rule"]
                    for each in self.spec.calls
                    if each.name == self.call.name and not each.args
                }
            )
            > 1
        ):
            raise Untranslatable("A rule that shares its name with another", "Give each its own.")
        given: list[Value] = [after]
        if asked:
            before, data = self._state("before"), asked.action.data
            action = run.encoder.constant(asked.action.call.name)
            verdict = objects.made_of({"rejected": run.encoder.constant(asked.is_refused), "reason": asked.reason})
            given = [before, action, data, *[after] * (rule.role == "step_rule"), verdict]
        if rule.function is None:
            listed = run.get(run.exports(self.library.scripts["rules"]), run.encoder.constant(_LISTS[rule.role]))
            place = run.encoder.constant(sum(each.role == rule.role for each in rules[:number]))
            return self._call(run.get(run.get(listed, place), run.encoder.constant("pred")), "rule", given, {})
        if not getattr(rule.function, MARKS, None):
            return self._call(rule.function, "rule", given[: rule.function.__code__.co_argcount], {})
        if asked:
            args = data if is_object(data) else objects.made_of({"data": data})
            silent = tla.infix(asked.reason.expr, "=", run.none.expr) if asked.is_refused else tla.FALSE
            reason = run.branch(silent, lambda: run.encoder.constant(""), lambda: asked.reason)
            step = Attributes({"action": action, "args": args, "effects": run.encoder.constant([]), "reason": reason})
            given = [*[after] * (rule.role == "step_rule"), before, Static(step)]
        return self._call(rule.function, "", given, self.arguments)


def _distinct(values: list[Any]) -> list[Any]:
    return list({json_key(encode(value)): value for value in values}.values())
