"""A file as functions and values, each with the names that it gives and those that it uses."""

from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from polygraph.changes.diff.edits import tokens
from polygraph.changes.diff.edits.hunks import name_of
from polygraph.functions.source import syntax
from polygraph.functions.source.definitions import CLASSES
from polygraph.functions.source.document import Document

_CALLED_BY_CLASS = ("__", "constructor")


@dataclass(eq=False)
class Unit:
    file: str
    #: A function's dotted name. Empty for a value: any other statement of a module or a class.
    name: str
    node: Node
    #: `<Name>` stands for the state that a class's methods share.
    gives: set[str]
    uses: set[str]

    def holds(self, node: Node) -> bool:
        own = self.node
        if not self.name and own.type in (*CLASSES, "decorated_definition"):  # only its header
            return node.start_byte <= own.start_byte < node.end_byte
        return own.start_byte < node.end_byte and node.start_byte < own.end_byte


def imported(statement: Node) -> dict[str, str]:
    """Where each name that a statement imports comes from."""
    found: dict[str, str] = {}
    for node in syntax.walk(statement, into_functions=False):
        if node.type in ("import_statement", "import_from_statement") and node.children_by_field_name("name"):
            module = syntax.text(node.child_by_field_name("module_name"))
            for each in node.children_by_field_name("name"):
                name, alias = syntax.text(each.child_by_field_name("name") or each), each.child_by_field_name("alias")
                found[syntax.text(alias) or name.partition(".")[0]] = f"{module}.{name}" if module else name
        elif (source := _specifier(node)) is not None:
            given = node.child_by_field_name("name") or node
            found |= dict.fromkeys(tokens.words(given), syntax.text(source).strip("'\""))
    return found


def _specifier(node: Node) -> Node | None:
    if node.type in ("import_statement", "export_statement"):
        return node.child_by_field_name("source")
    value = node.child_by_field_name("value") if node.type == "variable_declarator" else None
    called = syntax.call(value) if value is not None else None
    return called[1][0] if called and syntax.text(called[0]) == "require" and called[1] else None


def units_of(file: str, document: Document) -> list[Unit]:
    functions = []
    for definition, node in document.definitions:
        if definition.kind != "class" and not definition.nested:
            node = node.parent if node.parent and node.parent.type == "decorated_definition" else node
            owner, _, own = definition.name.rpartition(".")
            state = {f"<{owner}>"} if definition.kind == "method" else set()
            gives = {owner if owner and own.startswith(_CALLED_BY_CLASS) else own, *state}
            functions.append(Unit(file, definition.name, node, gives, tokens.words(node) - {own} | state))
    values = list(_values(file, document.root, "", {unit.node.start_byte for unit in functions}))
    variables = {name for unit in values for name in unit.gives}
    for unit in values:
        if not unit.gives:  # run for its effect, on the variables that it names or that what it calls names
            called = [each.uses for each in functions if each.name in unit.uses]
            unit.gives = variables & unit.uses.union(*called)
    return [*functions, *values]


def _values(file: str, body: Node, owner: str, functions: set[int]) -> Iterator[Unit]:
    state = {owner, f"<{owner}>"} if owner else set()
    for statement in tokens.statements(body):
        inner = [statement, *syntax.parts(statement)]
        if cls := next((each for each in inner if each.type in CLASSES), None):
            name, uses = name_of(cls), tokens.words(statement, into_bodies=False)
            yield Unit(
                file,
                "",
                statement if cls.type == "class_definition" else cls,
                {name, f"<{name}>"},
                {*uses, *(f"<{u}>" for u in uses)} - {name, f"<{name}>"},
            )
            yield from _values(file, tokens.bodies(cls)[-1], name, functions) if tokens.bodies(cls) else ()
        elif not any(each.start_byte in functions for each in syntax.walk(statement, into_functions=False)):
            if sources := imported(statement):
                for name, source in sources.items():
                    yield Unit(file, "", statement, {name}, {name, source.rpartition(".")[2], f"import {source}"})
            else:
                yield Unit(file, "", statement, _assigned(statement) | state, tokens.words(statement))


def _assigned(statement: Node) -> set[str]:
    found = {name_of(statement)} if name_of(statement).isidentifier() else set()
    for node in syntax.walk(statement, into_functions=False):
        if given := syntax.assignment(node):
            found |= tokens.words(given[0]) - {"module", "exports"}
    return found
