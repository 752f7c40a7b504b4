"""Calls and attributes. A helper that only reads becomes an operator; any other is written out where it is called."""

import ast
import dataclasses
import inspect
from dataclasses import dataclass, replace
from enum import Enum, EnumMeta
from types import FunctionType, ModuleType
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.machines.model.source import definition_of, is_users, syntax_of
from polygraph.machines.service.translation import containers, functions, places, scalars
from polygraph.machines.service.translation import syntax as tla
from polygraph.machines.service.translation.comprehensions import Generator
from polygraph.machines.service.translation.flow import Frame, Opaque, PathEnds, Run, Static, Value
from polygraph.machines.service.translation.library import Helper, Instance, Library
from polygraph.machines.service.translation.methods import call_method
from polygraph.machines.service.translation.shapes import class_of, field_names
from polygraph.machines.service.translation.sources import Source
from polygraph.machines.service.translation.syntax import FALSE, Untranslatable
from polygraph.machines.service.translation.terms import PRIVATE, Term

_ABSENT: Any = object()


@dataclass(frozen=True)
class Method:
    function: Any
    receiver: Value


@dataclass(frozen=True)
class Local:
    """A lambda or a nested function, with the frame whose variables it sees."""

    node: ast.Lambda | ast.FunctionDef
    frame: Frame


@dataclass(frozen=True)
class Attributes:
    """An object with these attributes, and nothing else."""

    values: dict[str, Value]


@dataclass(frozen=True)
class Super:
    receiver: Value
    after: type


class Calls(Run):
    library: Library
    awaiting = False
    #: The local variables that a pattern has assigned.
    captured: frozenset[str] = frozenset()

    def keepable(self, value: Value) -> Value:
        """An iterator is consumed as it is read, and so can be used only where it is made."""
        it = value.it if isinstance(value, Static) else None
        if isinstance(it, Generator) or (isinstance(it, Source) and it.form != "range"):
            return Opaque("A generator, iterator or dict view that is kept for later", "Make a list of it.")
        return value

    def set_local(self, name: str, value: Value) -> None:
        if isinstance(value, Term) and not value.is_known and value.items is None:
            value = self.named(value, name)
        if isinstance(value, Term) and value.shared_tags:
            value = replace(value, born=len(self.writes) if value.born is None else value.born)
            value = places.checked(self, value)
        self.store[f"{self.frame.prefix}:{name}"] = places.hold(self, self.keepable(value), name)

    def attribute(self, holder: Value, name: str) -> Value:
        if not isinstance(holder, Static):
            term = scalars.present(self, self.term(holder), AttributeError)
            return scalars.by_shape(self, term, lambda bare: self._attribute_of(holder, bare, name))
        it = holder.it
        if isinstance(it, Instance):
            if name in self.library.spec.ignore:
                return Opaque(f"Reading `{name}`, which `ignore` leaves out of the state,")
            if name in self.library.fields:
                return places.at_root(self, f"{it.prefix}.{name}")
            return self._from_class(holder, self.library.spec.cls, name)
        if isinstance(it, Super):
            return self._from_class(it.receiver, self.library.spec.cls, name, after=it.after)
        if isinstance(it, Attributes) and name in it.values:
            return it.values[name]
        if isinstance(it, EnumMeta) and name in it.__members__:
            return self.encoder.constant(it.__members__[name])
        if it is dict and name == "fromkeys":
            return Static(functions.from_keys)
        if isinstance(it, type):
            return self._from_class(None, it, name)
        if isinstance(it, ModuleType) and name in vars(it):
            return self.library.lift(self, name, vars(it)[name])
        raise Untranslatable(f"The attribute `{name}`")

    def _attribute_of(self, holder: Value, term: Term, name: str) -> Value:
        shape = term.shape
        if shape.kind == "record" and name in field_names(shape.detail):
            return places.inside(self, holder, term, field_names(shape.detail).index(name))
        if shape.kind == "enum" and (name in ("name", "value") or name in vars(next(iter(shape.detail)))):
            return scalars.tabulate(self, f"`.{name}`", lambda member: getattr(member, name), term)
        if not hasattr(class_of(shape), name):
            self.crash(AttributeError)
        return self._from_class(term if isinstance(holder, Term) else holder, class_of(shape), name)

    def _from_class(self, receiver: Value | None, cls: type, name: str, after: type | None = None) -> Value:
        bases = cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]
        member = next((vars(base)[name] for base in bases if name in vars(base)), _ABSENT)
        if isinstance(member, staticmethod):
            return Static(member.__func__)
        if isinstance(member, classmethod):
            return Static(Method(member.__func__, Static(cls)))
        if receiver and type(member) is property:
            return self.invoke(Static(member.fget), [receiver], {})
        if receiver and isinstance(member, FunctionType):
            return Static(Method(member, receiver))
        if member is _ABSENT or (hasattr(member, "__get__") and not isinstance(member, FunctionType)):
            raise Untranslatable(f"The attribute `{name}`, which is no field of the first state, method or property,")
        return self.library.lift(self, name, member)

    def call_on(self, holder: Value, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        awaiting = self.awaiting

        def on(term: Term) -> Value:
            self.awaiting, shape = awaiting, term.shape
            if shape.is_named_tuple and name == "_replace":
                return functions.replaced(self, term, **keywords)
            if not hasattr(class_of(shape), name):
                self.crash(AttributeError)
            if shape.kind in ("record", "enum") and not (shape.is_named_tuple and name in ("count", "index")):
                return self.invoke(self._attribute_of(holder, term, name), arguments, keywords)
            return call_method(self, holder, term, name, arguments, keywords)

        if isinstance(holder, Static):
            if isinstance(holder.it, Source) and holder.it.form == "keys" and name == "isdisjoint":
                return self.call_on(functions.operand(self, holder), name, arguments, keywords)
            return self.invoke(self.attribute(holder, name), arguments, keywords)
        return scalars.by_shape(self, scalars.present(self, self.term(holder), AttributeError), on)

    def invoke(self, function: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        awaited, self.awaiting = self.awaiting, False
        if not isinstance(function, Static):
            self.term(function)
            raise Untranslatable("Calling a value")
        it = function.it
        if isinstance(it, Method):
            it, arguments = it.function, [it.receiver, *arguments]
        if isinstance(it, Local):
            return self._call_local(it, arguments, keywords)
        if isinstance(it, FunctionType) and is_users(it.__code__.co_filename):
            if inspect.iscoroutinefunction(it) != awaited:
                raise Untranslatable(f"A call of `{it.__name__}` where `async` and `await` do not match")
            bound = self.bound(signature_of(it, follow_wrapped=False), it.__name__, arguments, keywords)
            return self._call_operator(it, bound) or self.inline(it, bound)
        if isinstance(it, type) and issubclass(it, BaseException):
            return Static(it)
        if isinstance(it, type) and (dataclasses.is_dataclass(it) or hasattr(it, "_fields")):
            return self._construct(it, arguments, keywords)
        name = getattr(it, "__name__", type(it).__name__)
        if not keywords and (
            any(it is f for f in functions.TABULATED) or (isinstance(it, type) and issubclass(it, Enum))
        ):
            return scalars.tabulate(self, f"`{name}`", it, *map(self.term, arguments))
        if it is super and not arguments and (found := self._super()):
            return found
        if it is getattr and len(arguments) == 2 and (attribute := self.term(arguments[1])).is_known:
            return self.attribute(arguments[0], attribute.known)
        if (handler := next((h for f, h in functions.FUNCTIONS.items() if f is it), None)) is None:
            owner = getattr(it, "__module__", None) or "builtins"
            raise Untranslatable(f"A call of `{name if owner == 'builtins' else owner.lstrip('_') + '.' + name}`")
        try:
            signature_of(handler).bind(self, *arguments, **keywords)
        except TypeError:
            raise Untranslatable(f"This form of `{name}`") from None
        return handler(self, *arguments, **keywords)  # type: ignore[no-any-return]

    def _super(self) -> Value | None:
        """Only in a method of the machine."""
        function = self.frame.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        receiver = self.store.get(f"{self.frame.prefix}:{function.__code__.co_varnames[0]}")
        if "__class__" in cells and isinstance(receiver, Static) and isinstance(receiver.it, Instance):
            return Static(Super(receiver, cells["__class__"].cell_contents))
        return None

    def bound(
        self, signature: inspect.Signature, name: str, arguments: list[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values()):
            raise Untranslatable(f"`{name}`, which takes *args or **kwargs,")
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError:
            self.crash(TypeError)
        return {n: given.get(n) or self._default(p.default) for n, p in signature.parameters.items()}

    def _default(self, value: Any) -> Value:
        return Static(value) if isinstance(value, type | FunctionType) else self.encoder.constant(value)

    def _construct(self, cls: Any, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        names = field_names(cls)
        try:
            given = signature_of(cls).bind(*arguments, **keywords).arguments
        except TypeError:
            self.crash(TypeError)

        def default(name: str) -> Value:
            if issubclass(cls, tuple):
                return self._default(cls._field_defaults[name])
            field = cls.__dataclass_fields__[name]
            if field.default_factory is dataclasses.MISSING:
                return self._default(field.default)
            return self.invoke(Static(field.default_factory), [], {})

        return containers.display(self, "record", [given.get(name) or default(name) for name in names], cls)

    def inline(self, function: Any, arguments: dict[str, Value]) -> Value:
        code = function.__code__
        node = definition_of(code) or lambda_of(code)
        if node is None or code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
            raise Untranslatable(f"`{function.__name__}`, which is a generator or has no source,")
        self.counter += 1
        frame = Frame(function, str(self.counter), frozenset((*code.co_varnames, *code.co_cellvars)))
        return self._enter(code, frame, node, arguments)

    def _call_local(self, local: Local, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        declared = local.node.args
        if declared.defaults or declared.vararg or declared.kwarg or declared.kwonlyargs or declared.posonlyargs:
            raise Untranslatable("A nested function with anything but plain parameters")
        plain = [inspect.Parameter(each.arg, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in declared.args]
        bound = self.bound(inspect.Signature(plain), "", arguments, keywords)
        stored = [n.id for n in ast.walk(local.node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        self.counter += 1
        frame = Frame(local.frame.function, str(self.counter), frozenset((*bound, *stored)), local.frame)
        return self._enter(local.node, frame, local.node, bound)

    def _enter(self, identity: Any, frame: Frame, node: Any, arguments: dict[str, Value]) -> Value:
        library, first_cell = self.library, self.counter
        if any(each is identity for each in library.calling):
            raise Untranslatable("A recursive call", "Write it as a loop.")
        body = [ast.copy_location(ast.Return(node.body), node)] if isinstance(node, ast.Lambda) else node.body
        outer, where, self.frame = getattr(self, "frame", frame), library.where, frame

        def run_body() -> None:
            for name, value in arguments.items():
                self.set_local(name, value)
            self.block(body)

        library.calling.append(identity)
        self.first_cells.append(first_cell)
        try:
            result = self.until("return", run_body)
        finally:
            self.frame = outer
            library.calling.pop()
            self.first_cells.pop()
        library.where = where
        if not isinstance(result, Static):  # which may be a function that sees these variables
            self.store = {key: value for key, value in self.store.items() if not key.startswith(f"{frame.prefix}:")}
        return result

    def _call_operator(self, function: Any, arguments: dict[str, Value]) -> Value | None:
        terms, fields = {}, self.library.fields
        for name, value in arguments.items():
            if isinstance(value, Static) and isinstance(value.it, Instance):
                if any(self.store[f"{value.it.prefix}.{field}"] is not term for field, term in fields.items()):
                    return None
            elif isinstance(value, Static | Opaque):
                return None
            else:
                terms[name] = self.term(value)
        key = function, tuple((name, terms[name].type if name in terms else None) for name in arguments)
        if key not in self.library.helpers:
            self.library.helpers[key] = self._as_operator(function, dict(key[1]))
        if (helper := self.library.helpers[key]) is None:
            return None
        given = [term.expr for term in terms.values()]
        for name, error in helper.errors:
            self.insist(tla.negate(tla.call(name, *given)), error)
        return Term(tla.call(helper.name, *given), helper.type, owned=helper.owned)

    def _as_operator(self, function: Any, types: dict[str, Any]) -> Helper | None:
        library = self.library
        bound, where = library.names.bound, library.where
        run: Any = library.run()
        run.trying = 1  # a caller may tell one exception from another
        before, parameters = dict(run.store), {name: run.fresh_name(name) for name, of in types.items() if of}
        given = {n: Term(parameters[n], of) if of else Static(Instance("self")) for n, of in types.items()}
        try:
            result = run.inline(function, given)
            result = result if isinstance(result, Term) else None
        except (Untranslatable, PathEnds):
            return None
        finally:
            library.names.bound, library.where = bound, where
        changes = run.emits or any(write.root in before for write in run.writes)
        if result is None or result.shared_tags or changes or any(each.kind != "crash" for each in run.exits):
            return None
        wish, local, listed = function.__name__.strip("_<>"), run.scopes[0].definitions, list(parameters.values())
        errors = []
        for error in dict.fromkeys(each.value.it for each in run.exits):
            raised = FALSE
            for each in reversed(run.exits):
                raised = tla.choice(each.condition, tla.TRUE if each.value.it is error else FALSE, raised)
            errors.append((library.define(f"{wish}_raises_{error.__name__}", listed, local, raised), error))
        return Helper(library.define(wish, listed, local, result.expr), result.type, PRIVATE, tuple(errors))


def lambda_of(code: Any) -> ast.Lambda | None:
    """Only if it is the one lambda that starts on its line."""
    nodes = ast.walk(syntax_of(code.co_filename)) if code.co_name == "<lambda>" else ()
    found = [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno]
    return found[0] if len(found) == 1 else None
