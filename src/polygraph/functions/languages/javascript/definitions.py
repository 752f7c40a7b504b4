"""The functions that a module defines, and how code at its end reaches each."""

from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from polygraph.functions.languages.javascript.modules import CLASSES, Module, field, has, key
from polygraph.functions.source import syntax
from polygraph.functions.source.syntax import FUNCTIONS, parts, text

#: Roots that are no variable: an ES module's unnamed default export, and what a CommonJS module exports.
DEFAULT, EXPORTS = "default", "module.exports"
MEMBERS = ("method_definition", "public_field_definition", "field_definition")


@dataclass(frozen=True)
class Definition:
    node: Node
    #: A root, then property names.
    path: tuple[str, ...]
    #: Whether the last name belongs to an instance of what the others lead to.
    owned: bool = False
    public: bool = True

    @property
    def name(self) -> str:
        steps = self.path[1:] if self.path[0] in (DEFAULT, EXPORTS) else self.path
        return ".".join(steps) or text(field(self.node, "name")) or DEFAULT


def is_public(member: Node) -> bool:
    hidden = any(child.type == "accessibility_modifier" and text(child) != "public" for child in member.children)
    return not hidden and not key(field(member, "name", "property")).startswith("_")


def members(cls: Node) -> Iterator[tuple[str, Node, Node]]:
    """The name, declaration and function of each method that can be called from outside."""
    for member in parts(field(cls, "body")):
        named = field(member, "name", "property", "key")
        function = member if member.type == "method_definition" else field(member, "value")
        if member.type not in MEMBERS or not named or named.type not in ("property_identifier", "string"):
            continue
        if function and syntax.bare(function).type in FUNCTIONS and not (has(member, "get") or has(member, "set")):
            yield key(named), member, syntax.bare(function)


def _within(value: Node | None, path: tuple[str, ...]) -> Iterator[Definition]:
    if value is None or len(path) > 4:
        return
    value = syntax.bare(value)
    owned = len(path) > 2 and path[-2] == "prototype"
    if value.type in FUNCTIONS:
        yield Definition(value, (*path[:-2], path[-1]) if owned else path, owned)
    elif value.type in CLASSES:
        for name, member, function in members(value):
            if name != "constructor":
                yield Definition(function, (*path, name), not has(member, "static"), is_public(member))
    elif value.type == "object":
        for part in parts(value):
            named = field(part, "key", "name")
            if named and named.type != "computed_property_name" and not (has(part, "get") or has(part, "set")):
                yield from _within(field(part, "value") or part, (*path, key(named)))
    elif value.type == "internal_module":
        for statement in parts(field(value, "body")):
            yield from _declared(field(statement, "declaration"), path)
    elif value.type == "assignment_expression":
        yield from _within(field(value, "right"), path)
    elif (called := syntax.call(value)) and text(called[0]) == "Object.freeze" and called[1]:
        yield from _within(called[1][0], path)


def _declared(node: Node | None, path: tuple[str, ...]) -> Iterator[Definition]:
    if node is not None and node.type in ("lexical_declaration", "variable_declaration"):
        for declarator in parts(node):
            if (named := field(declarator, "name")) and named.type == "identifier":
                yield from _within(field(declarator, "value"), (*path, text(named)))
    elif named := field(node, "name"):
        yield from _within(node, (*path, text(named)))


def _assigned(node: Node) -> Iterator[Definition]:
    left = text(field(node, "left")) if node.type == "assignment_expression" else ""
    steps = left.removeprefix("module.").split(".")
    if all(step.replace("$", "_").isidentifier() for step in steps):
        yield from _within(field(node, "right"), (EXPORTS if steps[0] == "exports" else steps[0], *steps[1:]))


def definitions(module: Module) -> dict[str, Definition]:
    found: list[Definition] = []
    for statement in parts(module.root):
        if statement.type == "export_statement":
            found += _declared(field(statement, "declaration"), ())
            found += _within(field(statement, "value"), (DEFAULT,))
        elif statement.type == "expression_statement" and parts(statement):
            inner = parts(statement)[0]
            found += _declared(inner, ()) if inner.type == "internal_module" else _assigned(inner)
        else:
            found += _declared(statement, ())
    return {each.name: each for each in found}


def class_node(module: Module, path: tuple[str, ...]) -> Node | None:
    """The class, or the constructor function, that a path leads to."""
    for each in definitions(module).values():
        if each.path == path:
            return each.node
        if each.path[:-1] == path and (
            body := next((a for a in syntax.ancestors(each.node) if a.type in CLASSES), None)
        ):
            return body
    for node in module.declared.get(path[0], []) if len(path) == 1 else ():
        if (value := syntax.bare(field(node, "value") or node)).type in CLASSES:
            return value
    return None


def exported_as(module: Module, root: str) -> str | None:
    """The name that an ES module exports a root under."""
    if root == DEFAULT:
        return DEFAULT
    return next((name for name, local in module.exports.items() if local == root), None)


def common_exports(module: Module) -> dict[str, tuple[str, ...]]:
    """The property path under `module.exports` of each variable that a CommonJS module exports."""
    found: dict[str, tuple[str, ...]] = {EXPORTS: ()}
    for statement in parts(module.root):
        assigned = syntax.assignment(parts(statement)[0]) if statement.type == "expression_statement" else None
        steps = text(assigned[0]).removeprefix("module.").split(".") if assigned else [""]
        if assigned and steps[0] == "exports":
            if assigned[2].type == "identifier":
                found[text(assigned[2])] = tuple(steps[1:])
            for part in parts(assigned[2]) if assigned[2].type == "object" else ():
                value = field(part, "value") or part
                if value.type in ("identifier", "shorthand_property_identifier"):
                    found[text(value)] = (*steps[1:], key(field(part, "key") or part))
    return found


def _constructs(definition: Definition) -> bool:
    """Whether it is written to be called with `new`."""
    inside = syntax.walk(definition.node, into_functions=False)
    return len(definition.path) == 1 and definition.name[0].isupper() and any(node.type == "this" for node in inside)


def public_names(module: Module) -> list[str]:
    """What the module exports; everything, if it exports no function."""
    found = definitions(module).values()
    usable = [each for each in found if each.public and not each.path[-1].startswith("_") and not _constructs(each)]
    reachable = {DEFAULT, *common_exports(module), *module.exports.values()}
    return [each.name for each in [each for each in usable if each.path[0] in reachable] or usable]
