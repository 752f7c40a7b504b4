"""From TypeScript's types, and JSDoc's, to type descriptions."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from functools import partial, reduce

from tree_sitter import Node

from polygraph.core.values import canonical
from polygraph.functions.languages.contract import Type
from polygraph.functions.languages.javascript import algebra, jsdoc
from polygraph.functions.languages.javascript.algebra import ANY, NEVER, NUMBER, STRING, const, unbuildable, union
from polygraph.functions.languages.javascript.literals import UNDEFINED, literal
from polygraph.functions.languages.javascript.modules import CLASSES, TYPES, Module, Project, field, has, key
from polygraph.functions.source import syntax
from polygraph.functions.source.syntax import parts, text

_MOST_NESTING = 16
_BYTES, _OBJECT = {"type": "bytes"}, {"type": "dict", "key": STRING, "of": ANY}
_BOOL, _BIGINT = {"type": "bool"}, {"type": "bigint"}
_SIMPLE: dict[str, Type] = {
    **dict.fromkeys(("string", "String"), STRING),
    **dict.fromkeys(("number", "Number"), NUMBER),
    **dict.fromkeys(("boolean", "Boolean", "bool"), _BOOL),
    **dict.fromkeys(("bigint", "BigInt"), _BIGINT),
    **dict.fromkeys(("int", "integer", "Integer"), NUMBER | {"whole": True}),
    **dict.fromkeys(("any", "unknown"), ANY),
    **dict.fromkeys(("void", "undefined"), const(UNDEFINED)),
    **dict.fromkeys(("object", "Object"), _OBJECT),
    **dict.fromkeys(("Uint8Array", "Buffer"), _BYTES),
    "never": NEVER,
    "Date": {"type": "datetime"},
    "Function": {"type": "function"},
    "PropertyKey": union([STRING, NUMBER]),
}
_CONTAINERS = {
    **dict.fromkeys(("Array", "ReadonlyArray", "Iterable", "ArrayLike"), "list"),
    **dict.fromkeys(("Set", "ReadonlySet"), "set"),
    **dict.fromkeys(("Iterator", "IterableIterator", "Generator"), "iterator"),
}
_TRANSPARENT = (
    *("type_annotation", "parenthesized_type", "readonly_type", "constraint", "default_type", "optional_type"),
    *("opting_type_annotation", "omitting_type_annotation", "adding_type_annotation", "rest_type"),
)
_PATTERNS = {"str": ".*", "number": r"\d+", "bigint": r"\d+", "bool": "(?:true|false)"}


@dataclass(frozen=True)
class Scope:
    module: Module
    #: What each type parameter stands for.
    generics: dict[str, Type] = attribute(default_factory=dict)

    def given(self, name: str, value: Type) -> "Scope":
        return replace(self, generics=self.generics | {name: value})


class Annotations:
    """`instance(scope, name, node, arguments)` describes a class, and `builtin(name, argument)` one of JavaScript's."""

    def __init__(
        self,
        project: Project,
        instance: Callable[[Scope, str, Node, Sequence[Type]], Type],
        builtin: Callable[[str, Type], Type | None],
    ) -> None:
        self._project = project
        self._instance = instance
        self._builtin = builtin
        #: What each `ref` stands for.
        self.types: dict[str, Type] = {}
        self._known: dict[str, Type] = {}
        self._open: list[str] = []
        self._labels: dict[str, str] = {}
        self._typedefs: dict[Module, dict[str, str]] = {}

    def written(self, source: str, scope: Scope) -> Type:
        node = jsdoc.type_node(source)
        return self.of(node, scope) if node else unbuildable(source)

    def bind(self, declaration: Node, scope: Scope, arguments: Sequence[Type] = (), *, use: bool = False) -> Scope:
        """With a declaration's type parameters. In a `use` of a type its defaults come before its constraints."""
        for at, each in enumerate(parts(field(declaration, "type_parameters"))):
            name = text(field(each, "name"))
            stated = field(each, "value", "constraint") if use else field(each, "constraint", "value")
            value = arguments[at] if at < len(arguments) else self.of(stated, scope.given(name, ANY)) if stated else ANY
            scope = scope.given(name, value)
        return scope

    def of(self, node: Node | None, scope: Scope) -> Type:
        if node is None:
            return ANY
        inner = parts(node)
        if node.type in _TRANSPARENT and inner:
            return self.of(inner[-1], scope)
        match node.type:
            case "predefined_type" | "type_identifier" | "nested_type_identifier" | "identifier" | "member_expression":
                return self._named(text(node), [], scope)
            case "generic_type":
                given = [self.of(each, scope) for each in parts(field(node, "type_arguments"))]
                return self._named(text(field(node, "name")), given, scope)
            case "literal_type":
                return const(*literal(inner[0]))
            case "union_type":
                return union(self.of(each, scope) for each in _flattened(node))
            case "intersection_type":
                return reduce(algebra.intersection, (self._opened(each, scope) for each in inner))
            case "array_type":
                return {"type": "list", "of": self.of(inner[0], scope)}
            case "tuple_type":
                return self._tuple(inner, scope)
            case "object_type" | "interface_body":
                return self._object(inner, scope)
            case "function_type" | "method_signature" | "call_signature":
                returns = self.of(field(node, "return_type"), self.bind(node, scope))
                return {"type": "function", "returns": returns}
            case "type_predicate" | "type_predicate_annotation":
                return _BOOL
            case "asserts" | "asserts_annotation":
                return const(UNDEFINED)
            case "index_type_query":
                return algebra.keys_of(self._opened(inner[0], scope))
            case "lookup_type":
                return algebra.lookup(self._opened(inner[0], scope), self.of(inner[1], scope))
            case "type_query":
                return self._value_type(text(inner[0]), scope)
            case "template_literal_type":
                return self._template(node, scope)
        return unbuildable(text(node))

    def _opened(self, node: Node, scope: Scope) -> Type:
        found = self.of(node, scope)
        return self.types.get(found["name"], found) if found["type"] == "ref" else found

    def _tuple(self, members: list[Node], scope: Scope) -> Type:
        shapes: list[list[Type]] = []
        items: list[Type] = []
        for member in members:
            item = self.of(field(member, "type") or member, scope)
            if text(member).startswith("..."):
                items += item["items"] if item["type"] == "fixed" else []
                if item["type"] == "list" and all(each == item["of"] for each in items) and member == members[-1]:
                    return item | {"min_len": len(items)}
                continue
            shapes += [list(items)] if member.type.startswith("optional") else []
            items.append(item)
        return union({"type": "fixed", "items": shape, "as": "list"} for shape in (*shapes, items))

    def _object(self, members: list[Node], scope: Scope) -> Type:
        fields, optional, other = {}, [], None
        for member in members:
            annotation = field(member, "type")
            if clause := next((part for part in parts(member) if part.type == "mapped_type_clause"), None):
                return self._mapped(clause, annotation, scope)
            if member.type == "index_signature":
                other = algebra.keyed(self.of(field(member, "index_type"), scope), self.of(annotation, scope))
            elif member.type == "call_signature" and len(members) == 1:
                return self.of(member, scope)
            elif not (named := field(member, "name")) or named.type == "computed_property_name":
                if not has(member, "?"):
                    return unbuildable(text(member))
            else:
                method = member.type == "method_signature"
                fields[key(named)] = self.of(member if method else annotation, scope)
                optional += [key(named)] * has(member, "?")
        return other if other and not fields else algebra.record(fields, optional)

    def _mapped(self, clause: Node, annotation: Node | None, scope: Scope) -> Type:
        name, source = text(field(clause, "name")), field(clause, "type")
        if field(clause, "alias") or source is None or annotation is None:
            return unbuildable(text(clause))
        keys = self.of(source, scope)
        if (names := algebra.key_names(keys)) is None:
            return algebra.keyed(keys, self.of(annotation, scope.given(name, keys)))
        fields = {each: self.of(annotation, scope.given(name, const(each))) for each in names}
        kept = self._opened(parts(source)[0], scope).get("optional", []) if source.type == "index_type_query" else []
        optional = kept if annotation.type == "type_annotation" else [] if "omitting" in annotation.type else names
        return algebra.record(fields, optional)

    def _template(self, node: Node, scope: Scope) -> Type:
        pattern = ""
        for part in parts(node):
            inner = self.of(parts(part)[0], scope) if part.type == "template_type" else const(text(part))
            names = algebra.key_names(inner)
            if not (piece := f"(?:{'|'.join(map(re.escape, names))})" if names else _PATTERNS.get(inner["type"])):
                return unbuildable(text(node))
            pattern += piece
        return STRING | {"pattern": f"^{pattern}$"}

    def _value_type(self, name: str, scope: Scope) -> Type:
        """`typeof name`."""
        module, found = self._project.find(scope.module, name) or (scope.module, name)
        first, *steps = found.split(".")
        described = unbuildable(f"typeof {name}")
        for node in module.declared.get(first, []):
            if node.type == "enum_declaration":
                described = algebra.record({label: const(value) for label, value in _enum(node).items()})
            elif node.type == "variable_declarator" and (annotation := field(node, "type")):
                described = self._once(f"typeof {first}", module, [], partial(self.of, annotation, Scope(module)))
            elif node.type == "variable_declarator" and (value := field(node, "value")):
                described = _initial(value, frozen=value.type in ("string", "number"))
        return reduce(algebra.lookup, map(const, steps), described)

    def _named(self, name: str, given: list[Type], scope: Scope) -> Type:
        if name in scope.generics:
            return scope.generics[name]
        if imported := re.fullmatch(r"import\(['\"](.+)['\"]\)\.(.+)", name):
            other = self._project.follow(scope.module, imported[1])
            found = self._project.exported(other, imported[2]) if other else None
        else:
            found = self._project.find(scope.module, name)
        if found is None:  # from a package
            return _BYTES if name == "Buffer" else unbuildable(name)
        module, local = found
        if declarations := _declarations(module, local):
            return self._once(local, module, given, lambda: self._declared(local, declarations, given, Scope(module)))
        if module.grammar == "javascript":
            if module not in self._typedefs:
                self._typedefs[module] = jsdoc.typedefs(module.root)
            if source := self._typedefs[module].get(local):
                return self._once(local, module, given, lambda: self.written(source, Scope(module)))
        enum, _, label = local.rpartition(".")
        for node in _declarations(module, enum):
            if node.type == "enum_declaration" and label in (values := _enum(node)):
                return const(values[label])
        return self._standard(name, given)

    def _once(self, name: str, module: Module, given: list[Type], describe: Callable[[], Type]) -> Type:
        """A type that is met again while it is being described becomes a `ref`."""
        identity = canonical([str(module.path), name, given])
        if identity in self._open:
            label = name if name not in self._labels.values() else f"{name}#{len(self._labels)}"
            return {"type": "ref", "name": self._labels.setdefault(identity, label)}
        if identity not in self._known:
            if len(self._open) > _MOST_NESTING or len(identity) > 100_000:
                return unbuildable(name)
            self._open.append(identity)
            described = describe()
            self._open.pop()
            if identity in self._labels:
                endless = described == {"type": "ref", "name": self._labels[identity]}
                described = self.types[self._labels[identity]] = unbuildable(name) if endless else described
            self._known[identity] = described
        return self._known[identity]

    def _declared(self, name: str, declarations: list[Node], given: list[Type], scope: Scope) -> Type:
        node = declarations[0]
        if cls := next((each for each in declarations if each.type in CLASSES), None):
            return self._instance(scope, name, cls, given)
        if node.type == "enum_declaration":
            return union(map(const, _enum(node).values()))
        scope = self.bind(node, scope, given, use=True)
        if node.type == "type_alias_declaration":
            return self.of(field(node, "value"), scope)
        clauses = [part for each in declarations for part in parts(each) if part.type == "extends_type_clause"]
        bases = [self._opened(base, scope) for clause in clauses for base in parts(clause)]
        own = self._object([member for each in declarations for member in parts(field(each, "body"))], scope)
        overridden = const(*own.get("fields", ()))
        return reduce(algebra.intersection, [*(algebra.reshaped("Omit", base, overridden) for base in bases), own])

    def _standard(self, name: str, given: list[Type]) -> Type:
        first, second = [self.types.get(t["name"], t) if t["type"] == "ref" else t for t in [*given, ANY, ANY][:2]]
        item, value = [*given, ANY, ANY][:2]
        if name in _SIMPLE:
            return _SIMPLE[name]
        if name in _CONTAINERS:
            return {"type": _CONTAINERS[name], "of": item}
        match name:
            case "Map" | "ReadonlyMap":
                return {"type": "map", "key": item, "of": value}
            case "Record":
                return algebra.keyed(first, value)
            case "Partial" | "Required" | "Pick" | "Omit":
                return algebra.reshaped(name, first, second)
            case "Exclude" | "Extract":
                return algebra.filtered(name, first, second)
            case "NonNullable":
                return algebra.filtered("Exclude", first, const(*algebra.NOTHING))
            case "Readonly" | "NoInfer":
                return item
        return self._builtin(name, item) or unbuildable(name)


def _flattened(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        if (each := pending.pop()).type == "union_type":
            pending += reversed(parts(each))
        else:
            yield each


def _declarations(module: Module, name: str) -> list[Node]:
    first, *steps = name.split(".")
    found = module.declared.get(first, [])
    for step in steps:
        inside = (part for node in found if node.type == "internal_module" for part in parts(field(node, "body")))
        declared = (field(part, "declaration") or part for part in inside)
        found = [node for node in declared if text(field(node, "name")) == step]
    return [node for node in found if node.type in (*TYPES, *CLASSES, "enum_declaration")]


def _initial(value: Node, *, frozen: bool) -> Type:
    """The type of a variable with this initial value."""
    frozen = frozen or bool(re.search(r"\bas\s+const\b[^})\]]*$", text(value)))
    value = syntax.bare(value)
    if (called := syntax.call(value)) and text(called[0]) == "Object.freeze" and called[1]:
        return _initial(called[1][0], frozen=True)
    if found := literal(value):
        return algebra.exact(found[0]) if frozen else algebra.widened(found[0])
    if value.type == "object" and all(part.type != "spread_element" for part in parts(value)):
        items = {key(field(part, "key", "name") or part): field(part, "value") or part for part in parts(value)}
        return algebra.record({name: _initial(item, frozen=frozen) for name, item in items.items()})
    return unbuildable(text(value))


def _enum(node: Node) -> dict[str, object]:
    """Its members whose values can be read without running anything."""
    values: dict[str, object] = {}
    last: object = -1
    for member in parts(field(node, "body")):
        given = field(member, "value")
        if given is None:
            last = last + 1 if isinstance(last, int | float) else None
        else:
            last = next(iter(literal(given)), values.get(text(given)))
        if last is not None:
            values[key(field(member, "name") or member)] = last
    return values
