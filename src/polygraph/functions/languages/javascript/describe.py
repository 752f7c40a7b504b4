"""A function's parameters and the makers of the classes that it needs, from the source alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from tree_sitter import Node

from polygraph.core.errors import Refusal, suggest
from polygraph.core.files import shown
from polygraph.core.values import canonical
from polygraph.functions.languages.contract import Function, Maker, Parameter, Signature, Target, Type
from polygraph.functions.languages.javascript import algebra, jsdoc
from polygraph.functions.languages.javascript.algebra import ANY, STRING, UNKNOWN, const, unbuildable
from polygraph.functions.languages.javascript.annotations import Annotations, Scope
from polygraph.functions.languages.javascript.definitions import (
    Definition,
    class_node,
    common_exports,
    definitions,
    exported_as,
    is_public,
    members,
)
from polygraph.functions.languages.javascript.literals import literal
from polygraph.functions.languages.javascript.modules import CLASSES, Module, Project, bound, field, has, key
from polygraph.functions.source import syntax
from polygraph.functions.source.syntax import parts, text

#: Classes of JavaScript's own, and what their constructors are given.
_BUILTINS = {
    **dict.fromkeys(("Error", "TypeError", "RangeError"), STRING),
    "RegExp": const("a", "^$", r"\s+", r"\d", "(.)", "[a-z]+"),
    "URL": const("https://example.com/", "http://user@example.com:8080/a/b.txt?q=1&q=#top", "file:///a"),
    "URLSearchParams": {"type": "dict", "key": STRING, "of": STRING},
}
_MOST_MAKERS = 40


@dataclass(frozen=True)
class Formal:
    """A parameter as it is written."""

    name: str
    pattern: Node
    annotation: Node | None
    default: Node | None
    optional: bool
    rest: bool


def formals(function: Node) -> list[Formal]:
    listed = field(function, "parameters")
    taken, found = {"self", *bound(listed)}, []
    for node in parts(listed) if listed else filter(None, [field(function, "parameter")]):
        pattern, default = field(node, "pattern", "left") or node, field(node, "value", "right")
        if pattern.type in ("this", "decorator"):
            continue
        pattern = parts(pattern)[0] if (rest := pattern.type == "rest_pattern") else pattern
        name = text(pattern)
        if pattern.type != "identifier":
            stem = "options" if pattern.type == "object_pattern" else "items"
            taken.add(name := next(n for n in (f"{stem}{i if i > 1 else ''}" for i in count(1)) if n not in taken))
        optional = node.type == "optional_parameter" or default is not None
        found.append(Formal(name, pattern, field(node, "type"), default, optional, rest))
    return found


def find_definition(module: Module, name: str) -> Definition:
    known = definitions(module)
    local = module.exports.get(name)
    if found := known.get(name) or known.get(str(local)) or known.get(name.replace(".prototype.", ".")):
        return found
    file = shown(module.path)
    if module.broken and not suggest(name, known).startswith("Did"):
        message = f"The file does not parse, and no function `{name}` was found in it."
        raise Refusal("syntax-error", message, "Mend the syntax.", file, module.broken)
    remedy = suggest(name, known) or "Name a file that defines a function at its top level."
    if origin := module.imports.get(name) or (local if isinstance(local, tuple) else None):
        remedy = f"It comes from `{origin[0]}`. Name that file."
    raise Refusal("unknown-function", f"`{file}` defines no function `{name}`.", remedy, file)


def describe(target: Target, file: Path) -> Function:
    project = Project()
    return _Description(project, project.module(file)).function(target)


class _Description:
    def __init__(self, project: Project, home: Module) -> None:
        self._project = project
        self._home = home
        self._types = Annotations(project, self._instance, self._builtin)
        self._makers: dict[str, Maker] = {}
        self._keys: dict[str, str] = {}
        #: Where each maker's class is: `builtin`, or `file` and `path`.
        self._classes: dict[str, dict[str, Any]] = {}
        self._unfilled: list[tuple[Maker, Scope, Node, tuple[str, ...]]] = []

    def function(self, target: Target) -> Function:
        definition, scope, owner = find_definition(self._home, target.name), Scope(self._home), None
        if definition.owned:
            if (cls := class_node(self._home, definition.path[:-1])) is None:
                message = f"The class of `{target.name}` is not defined in this file."
                raise Refusal("unknown-function", message, "Probe a function that calls it.", shown(self._home.path))
            scope = self._types.bind(cls, scope)
            owner = self._maker(scope, definition.path[:-1], cls, [])
        signature, returns = self._signature(definition.node, scope)
        while self._unfilled:
            self._fill(*self._unfilled.pop(0))
        is_async = has(definition.node, "async")
        if returns["type"] == "made" and self._classes[returns["class"]].get("builtin") == "Promise":
            is_async, returns = True, self._makers[returns["class"]].constructor.parameters[0].type
        extra = {"classes": self._classes}
        return Function(
            target,
            signature,
            returns=returns,
            owner=owner,
            makers=self._makers,
            types=self._types.types,
            is_async=is_async,
            extra=extra,
        )

    def _signature(self, node: Node, scope: Scope) -> tuple[Signature, Type]:
        doc = jsdoc.comment_of(node)
        tags = jsdoc.tags(doc) if scope.module.grammar == "javascript" else []
        for tag in (tag for tag in tags if tag.tag == "template"):
            for name in tag.name.split(","):
                scope = scope.given(name.strip(), self._types.written(tag.type, scope) if tag.type else ANY)
        typed, typed_scope = self._declared_type(node, scope, tags)
        typed_scope = self._types.bind(typed, typed_scope)
        documented = [tag for tag in tags if tag.tag in ("param", "arg", "argument")]
        own, outer = formals(node), [tag for tag in documented if "." not in tag.name]
        parameters, declared = [], formals(typed)
        for at, formal in enumerate(own):
            stated = declared[at] if at < len(declared) and declared[at].rest == formal.rest else None
            by_place = outer[at : at + 1] if formal.pattern.type != "identifier" else []
            said = next((tag for tag in outer if tag.name == formal.name), next(iter(by_place), None))
            if stated and stated.annotation:
                described = self._types.of(stated.annotation, typed_scope)
            elif formal.annotation:
                described = self._types.of(formal.annotation, self._types.bind(node, scope))
            elif said and said.type:
                described = self._types.written(jsdoc.type_text(said, documented), scope)
                described = _shape(formal.pattern, described)
            else:
                described = _shape(formal.pattern, UNKNOWN)
            if formal.rest:
                described = described if said and described["type"] != "list" else _item(described)
            optional = formal.optional or bool(said and said.optional) or bool(stated and stated.optional)
            default = literal(formal.default) if formal.default else []
            kind: Any = "rest" if formal.rest else "positional"
            parameters.append(Parameter(formal.name, described, kind=kind, optional=optional, default=default))
        returned = next((tag for tag in tags if tag.tag in ("returns", "return") and tag.type), None)
        returns = self._types.written(jsdoc.type_text(returned, []), scope) if returned else UNKNOWN
        if annotation := field(typed, "return_type"):
            returns = self._types.of(annotation, typed_scope)
        return Signature(parameters, file=str(scope.module.path), line=syntax.line(node), doc=doc), returns

    def _declared_type(self, node: Node, scope: Scope, tags: list[jsdoc.Tag]) -> tuple[Node, Scope]:
        """What callers see: the first overload, or the type of the variable that holds it, or else the function."""
        name = text(field(node, "name"))
        siblings = parts(node.parent) if node.type == "method_definition" else scope.module.declared.get(name, [])
        for other in siblings if node in siblings else ():
            if other.type in ("function_signature", "method_signature") and text(field(other, "name")) == name:
                return other, scope
        annotation = field(node.parent, "type") if node.parent and node.parent.type == "variable_declarator" else None
        stated = next((jsdoc.type_node(jsdoc.type_text(tag, [])) for tag in tags if tag.tag == "type"), None)
        stated, given = parts(annotation)[0] if annotation else stated, []
        if stated and stated.type == "generic_type":
            given = [self._types.of(each, scope) for each in parts(field(stated, "type_arguments"))]
        if stated and (found := self._project.find(scope.module, text(field(stated, "name") or stated))):
            for alias in found[0].declared.get(found[1], []):
                if (value := field(alias, "value")) and value.type == "function_type":
                    return value, self._types.bind(alias, Scope(found[0]), given, use=True)
        return (stated if stated and stated.type == "function_type" else node), scope

    def _key(self, name: str, identity: object) -> tuple[str, bool]:
        """A maker's key, and whether it is new."""
        if new := (known := canonical(identity)) not in self._keys:
            self._keys[known] = f"{name}#{len(self._makers)}" if name in self._makers else name
        return self._keys[known], new

    def _builtin(self, name: str, argument: Type) -> Type | None:
        name = "Promise" if name == "PromiseLike" else name
        if not (given := argument if name == "Promise" else _BUILTINS.get(name)):
            return None
        label, _ = self._key(name, [name, given])
        self._makers[label] = Maker(Signature([Parameter("value", given, kind="positional")]))
        self._classes[label] = {"builtin": name}
        return {"type": "made", "class": label}

    def _instance(self, scope: Scope, name: str, cls: Node, given: Sequence[Type]) -> Type:
        module, path = scope.module, tuple(name.split("."))
        reachable = module is self._home or exported_as(module, path[0]) or path[0] in common_exports(module)
        if not reachable or module.path.name.endswith(".d.ts") or len(self._makers) > _MOST_MAKERS or _is_closed(cls):
            return unbuildable(name)
        return {"type": "made", "class": self._maker(self._types.bind(cls, scope, given, use=True), path, cls, given)}

    def _maker(self, scope: Scope, path: tuple[str, ...], cls: Node, given: Sequence[Type]) -> str:
        """Its signatures are filled in later, since they may mention the class itself."""
        name = text(field(cls, "name")) or path[-1].replace("module.exports", "default")
        generics = list(scope.generics.values())
        label, new = self._key(name, [str(scope.module.path), path, generics])
        if new:
            self._makers[label] = Maker(
                Signature(), module="" if scope.module is self._home else str(scope.module.path)
            )
            self._classes[label] = {"file": str(scope.module.path), "path": list(path)}
            self._unfilled.append((self._makers[label], scope, cls, path))
        return label

    def _fill(self, maker: Maker, scope: Scope, cls: Node, path: tuple[str, ...]) -> None:
        if cls.type not in CLASSES:  # a constructor function, with methods on its prototype
            maker.constructor = self._signature(cls, scope)[0]
            for each in definitions(scope.module).values():
                if each.owned and each.path[:-1] == path and not each.path[-1].startswith("_"):
                    maker.methods[each.path[-1]] = self._signature(each.node, scope)[0]
            return
        obstacle = "a class that is abstract, or whose constructor is private" if _is_closed(cls) else ""
        lineage: list[tuple[Node, Scope]] = [(cls, scope)]
        while len(lineage) < 8 and (base := self._base(*lineage[-1])):
            lineage.append(base)
        for ancestor, inherited in reversed(lineage):
            for name, member, function in members(ancestor):
                if name == "constructor":
                    maker.constructor = self._signature(function, inherited)[0]
                elif is_public(member) and not (has(member, "static") or has(function, "async") or has(function, "*")):
                    maker.methods[name] = self._signature(function, inherited)[0]
        unknown_base = text(_extended(lineage[-1][0]))
        if not maker.constructor.line and unknown_base not in ("", "Error", "Map", "Set", "Array", "EventEmitter"):
            obstacle = obstacle or f"the constructor of {unknown_base}"
        if obstacle:
            maker.constructor = Signature([Parameter("instance", unbuildable(obstacle), kind="positional")])

    def _base(self, cls: Node, scope: Scope) -> tuple[Node, Scope] | None:
        named = _extended(cls)
        found = self._project.find(scope.module, text(named)) if named else None
        if not named or not found or not (base := class_node(found[0], tuple(found[1].split(".")))):
            return None
        given = [self._types.of(each, scope) for each in parts(field(named.parent, "type_arguments"))]
        return (base, self._types.bind(base, Scope(found[0]), given, use=True)) if base.type in CLASSES else None


def _extended(cls: Node) -> Node | None:
    clauses = [clause for part in parts(cls) if part.type == "class_heritage" for clause in parts(part)]
    return next((field(clause, "value") or clause for clause in clauses if clause.type != "implements_clause"), None)


def _is_closed(cls: Node) -> bool:
    hidden = any(name == "constructor" and not is_public(member) for name, member, _ in members(cls))
    return hidden or cls.type == "abstract_class_declaration"


def _item(rest: Type) -> Type:
    item: Type = rest["of"] if rest["type"] == "list" else rest
    return item if rest["type"] in ("list", "any", "unknown", "unbuildable") else unbuildable("a tuple of parameters")


def _shape(pattern: Node, stated: Type) -> Type:
    """What a destructuring pattern says, where the type says next to nothing."""
    if stated != UNKNOWN and stated != {"type": "dict", "key": STRING, "of": ANY}:
        return stated

    def part_type(part: Node) -> Type:
        default = literal(given) if (given := field(part, "right")) else []
        shape = _shape(field(part, "left") or part, UNKNOWN)
        return algebra.widened(default[0]) if shape == UNKNOWN and default and default[0] is not None else shape

    inner = [part for part in parts(pattern) if part.type != "rest_pattern"]
    if pattern.type == "array_pattern":
        return {"type": "fixed", "items": list(map(part_type, inner)), "as": "list"}
    if pattern.type == "object_pattern":
        values = {key(field(part, "key", "left") or part): field(part, "value") or part for part in inner}
        optional = [name for name, part in values.items() if field(part, "right")]
        return algebra.record({name: part_type(part) for name, part in values.items()}, optional)
    # A bare `Object` rarely means that any object will do.
    return UNKNOWN
