"""From type descriptions to shapes."""

import re
from fractions import Fraction
from typing import Any
from uuid import UUID

from polygraph.functions.inputs.containers import Fixed, Mapping, Record, Sequence
from polygraph.functions.inputs.moments import Duration, Moment
from polygraph.functions.inputs.numbers import Number
from polygraph.functions.inputs.objects import Function as FunctionShape
from polygraph.functions.inputs.objects import Made, Textual
from polygraph.functions.inputs.shape import Choice, Shape, Union
from polygraph.functions.inputs.text import Text
from polygraph.functions.languages.contract import Function, Parameter, Type

_TEXTUAL = {
    "uuid": Textual("uuid", (str(UUID(int=0)), str(UUID(int=2**128 - 1))), lambda d: str(UUID(int=d.below(2**128)))),
    "fraction": Textual(
        "fraction", ("0", "1", "-1", "1/2", "1/3"), lambda d: str(Fraction(d.below(60) - 15, 1 + d.below(12)))
    ),
    "complex": Textual("complex", ("0j", "(1+0j)", "1j"), lambda d: str(complex(d.below(20) - 10, d.below(20) - 10))),
}
#: How often a type may hold itself.
_RECURSION = 3
_MOST_SHAPES = 3000


class Unbuildable(Exception):
    """Its argument names the type that has no value."""


class Empty(Unbuildable):
    """Bounds contradict each other."""


class Builder:
    def __init__(self, function: Function, *, javascript: bool, fewest: int = 0) -> None:
        """`fewest` is how many values `*rest` gets at least."""
        self._function, self._javascript, self._fewest = function, javascript, fewest
        self._within: list[str] = []
        self._count = 0
        #: Optional parameters that are never given, with the reason.
        self.omitted: dict[str, str] = {}

    def arguments(self, parameters: list[Parameter]) -> Record:
        fields: dict[str, Shape] = {}
        for each in parameters:
            described = each.type
            if re.search(r"(^|_)(encoding|charset)$", each.name) and "'str'" in str(described):
                described = {"type": "const", "values": ["utf-8", "ascii", "latin-1", "utf-16"]}
            if each.kind == "rest":
                described = {
                    "type": "list",
                    "of": described,
                    "min_len": 0 if self._within else self._fewest,
                    "max_len": 4,
                }
            try:
                if each.kind != "keywords":
                    fields[each.name] = self.shape(described)
            except Unbuildable as error:
                if not each.optional:
                    raise type(error)(f"`{each.name}`, {error}") from None
                self.omitted |= {} if self._within else {each.name: str(error)}
        return Record(fields, [each.name for each in parameters if each.optional and each.kind != "rest"])

    def shape(self, described: Type) -> Shape:
        self._count += 1
        shape = self._shape(described)
        shape.guessed = shape.guessed or bool(described.get("guessed"))
        return shape

    def _shape(self, described: Type) -> Shape:
        kind = described["type"]
        if kind in ("int", "float", "decimal", "number", "bigint"):
            if (number := Number(kind, described)).is_empty:
                raise Empty("no number lies within its bounds")
            return number
        if kind in ("str", "bytes", "bytearray"):
            return Text(kind, described)
        if kind in ("date", "time", "datetime"):
            return Moment(kind, described | {"utc": self._javascript})
        if kind == "timedelta":
            return Duration()
        if kind in _TEXTUAL:
            return _TEXTUAL[kind]
        if kind == "bool" or (kind == "const" and described["values"]):
            return Choice(described.get("values", [False, True]))
        if kind in ("any", "unknown"):
            scalars = [{"type": "number" if self._javascript else "int"}, {"type": "str"}]
            return self.shape({"type": "union", "of": scalars, "guessed": True})
        if kind in ("ref", "made"):
            return self._named(described)
        return self._container(kind, described)

    def _container(self, kind: str, described: Type) -> Shape:
        if kind in ("list", "tuple", "set", "frozenset", "deque", "iterator", "dict", "map"):
            try:
                if kind in ("dict", "map"):
                    return Mapping(kind, self.shape(described["key"]), self.shape(described["of"]), described)
                return Sequence(kind, self.shape(described["of"]), described)
            except Unbuildable:
                if not self._within or described.get("min_len"):
                    raise
                return Choice([[] if kind == "list" else {"$": kind, "items": []}])
        if kind == "fixed":
            return Fixed(described.get("as", "tuple"), list(map(self.shape, described["items"])))
        if kind == "record":
            optional = described.get("optional", ())
            listed = [
                Parameter(name, each, kind="keyword", optional=name in optional)
                for name, each in described["fields"].items()
            ]
            omitted = dict(self.omitted)
            record, self.omitted = self.arguments(listed), omitted
            return record
        if kind == "function":
            returns = described.get("returns") or {"type": "any"}
            return FunctionShape(None if returns["type"] in ("any", "unknown") else self.shape(returns))
        if kind == "union":
            return self._union(described)
        raise Unbuildable(f"no value of `{described.get('name', kind)}` can be built")

    def _union(self, described: Type) -> Shape:
        members: list[Shape] = []
        weights: list[Any] = []
        problem = Unbuildable("it has no values")
        for each in described["of"]:
            try:
                members.append(self.shape(each))
                weights.append(each.get("weight"))
            except Unbuildable as error:
                problem = error
        if not members:
            raise problem
        return members[0] if len(members) == 1 else Union(members, weights if all(weights) else None)

    def _named(self, described: Type) -> Shape:
        name = described.get("class") or described["name"]
        if self._within.count(name) >= (_RECURSION if self._count < _MOST_SHAPES else 1) or len(self._within) > 8:
            raise Unbuildable(f"`{name}` holds itself")
        self._within.append(name)
        try:
            if described["type"] == "ref":
                return self.shape(self._function.types[name])
            maker = self._function.makers[name]
            bounded = described.get("parameters") or maker.constructor.parameters
            made = Made(name, self.arguments(bounded))
            for method, signature in maker.methods.items() if len(self._within) == 1 else ():
                try:
                    made.methods[method] = self.arguments(signature.parameters)
                except Unbuildable:
                    continue
            return made
        finally:
            self._within.pop()
