"""The functions, methods and classes that a tree defines, and their names."""

import re
from dataclasses import dataclass
from typing import Literal

from tree_sitter import Node

from polygraph.functions.source.syntax import FUNCTIONS, bare, last_line, last_name, line, parts, text, walk

CLASSES = frozenset({"class_definition", "class_declaration", "abstract_class_declaration", "class"})
FIELDS = frozenset({"field_definition", "public_field_definition"})
_NAMED_BY_PLACE = frozenset({"lambda", "function_expression", "generator_function", "arrow_function", "class"})
_HOLDERS = FUNCTIONS | CLASSES | {"object", "internal_module"}
#: In Python, only these can hold a definition, so that expressions need no visit.
_PYTHON_HOLDERS = ("_statement", "_clause", "_definition", "block", "assignment", "lambda", "ERROR")
_EXPORTS = re.compile(r"(?:module\.)?exports(?:\.|$)")
_DOTTED = re.compile(r"[\w$#]+(\.[\w$#]+)*")


@dataclass(frozen=True)
class Definition:
    #: Dotted, such as `Class.method`. An unnamed default export is `default`.
    name: str
    kind: Literal["function", "method", "class"]
    line: int
    end_line: int
    signature: str
    #: Bare names in order, with Python's `self`. A destructured parameter is its text.
    parameters: tuple[str, ...]
    is_async: bool
    #: Inside a function, so that it cannot be reached by its name.
    nested: bool
    #: In Python, no part of the name starts with `_`. In JavaScript, it is also exported, if anything is.
    public: bool


@dataclass(frozen=True)
class _Within:
    prefix: str = ""
    is_class: bool = False
    nested: bool = False
    hidden: bool = False
    #: The object that a module exports, whose members are named as if they were the module's own.
    is_exports: bool = False


def definitions(root: Node) -> list[tuple[Definition, Node]]:
    """In source order. Callbacks without a name, and `@overload` stubs, are left out."""
    python = root.type == "module"
    exported = None if python else _exported(root)
    found: list[tuple[Definition, Node]] = []
    pending = [(child, _Within()) for child in reversed(root.named_children)]
    while pending:
        node, within = pending.pop()
        if node.type in _HOLDERS:
            definition, within = _enter(node, within, exported)
            found += [(definition, node)] if definition else []
        children = reversed(node.named_children)
        pending += [(child, within) for child in children if not python or child.type.endswith(_PYTHON_HOLDERS)]
    return found


def parameter_nodes(function: Node) -> list[Node]:
    single = function.child_by_field_name("parameter")
    listed = [single] if single else parts(function.child_by_field_name("parameters"))
    return [node for node in listed if not node.type.endswith("_separator") and pattern(node).type != "this"]


def pattern(parameter: Node) -> Node:
    """What a parameter binds, without its type, default or star."""
    while parameter.type.endswith(("_parameter", "splat_pattern", "rest_pattern", "assignment_pattern")):
        inner = parameter.child_by_field_name("pattern") or next(iter(parts(parameter)), None)
        if inner is None:
            break
        parameter = inner
    return parameter


def decorators(node: Node) -> list[str]:
    """The last name of each of a Python definition's decorators that take no arguments."""
    parent = node.parent
    written = parts(parent)[:-1] if parent is not None and parent.type == "decorated_definition" else []
    return [last_name(inner) for decorator in written for inner in parts(decorator)]


def key(node: Node) -> str:
    """The name of a member of a class or an object, or nothing if it is computed."""
    name = node.child_by_field_name("name") or node.child_by_field_name("key") or node.child_by_field_name("property")
    return "" if name is None or name.type == "computed_property_name" else text(name).strip("'\"")


def _enter(node: Node, within: _Within, exported: set[str] | None) -> tuple[Definition | None, _Within]:
    own, holder = _name(node)
    is_class, is_function = node.type in CLASSES, node.type in FUNCTIONS
    attached = holder.type == "assignment_expression" and (".prototype" in own or own.startswith("this."))
    own = own.replace(".prototype", "").removeprefix("this.")
    name = f"{within.prefix}.{own}".strip(".")
    hidden = within.hidden or any(part.startswith(("_", "#")) for part in own.split("."))
    hidden |= any(c.type == "accessibility_modifier" and text(c) != "public" for c in holder.children)
    if exported is not None and own and not (within.prefix or within.is_exports):
        hidden |= own.partition(".")[0] not in exported and not _is_exported(holder)
    is_exports = not own and node.type == "object" and _is_exported(holder)
    nested = within.nested or is_function or not (own or is_exports)
    inner = _Within(name, is_class or (attached and not is_function), nested, hidden, is_exports)
    body = node.child_by_field_name("body")
    if not own or body is None or not (is_class or is_function):
        return None, inner
    if node.type == "function_definition" and "overload" in decorators(node):
        return None, inner
    return Definition(
        name,
        "class" if is_class else "method" if within.is_class or attached else "function",
        line(node),
        last_line(node),
        _signature(node, body, own.rpartition(".")[2]),
        tuple(" ".join(text(pattern(each)).split()) for each in parameter_nodes(node)),
        any(child.type == "async" for child in node.children),
        within.nested,
        not (hidden or within.nested),
    ), inner


def _name(node: Node) -> tuple[str, Node]:
    """Its name within what encloses it, and the node that gives it that name."""
    if node.type not in _NAMED_BY_PLACE and node.type != "object":
        return key(node), node
    own, holder = text(node.child_by_field_name("name")), node.parent
    while holder is not None and bare(holder) == node:
        holder = holder.parent
    if holder is None:
        return own, node
    default = "" if node.type == "object" else own or "default"
    if holder.type == "export_statement":
        return default, holder
    if holder.type in FIELDS or holder.type == "pair":
        return key(holder) or own, holder
    if holder.type in ("variable_declarator", "assignment", "assignment_expression"):
        target = text(holder.child_by_field_name("name") or holder.child_by_field_name("left"))
        if holder.type == "assignment":
            return target if target.isidentifier() else "", holder
        if holder.type == "assignment_expression" and _EXPORTS.match(target):
            return _EXPORTS.sub("", target, count=1) or _also_named(holder) or default, holder
        if _DOTTED.fullmatch(target):
            return target, holder
    return own, node


def _also_named(assignment: Node) -> str:
    """`app`, of `var app = exports = module.exports = {}`."""
    outer = assignment.parent
    while outer is not None and outer.type == "assignment_expression":
        outer = outer.parent
    return key(outer) if outer is not None and outer.type == "variable_declarator" else ""


def _is_exported(holder: Node) -> bool:
    if holder.type == "assignment_expression":
        return bool(_EXPORTS.match(text(holder.child_by_field_name("left"))))
    statement = holder.parent if holder.type == "variable_declarator" else holder
    outer = statement.parent if statement is not None else None
    return holder.type == "export_statement" or (outer is not None and outer.type == "export_statement")


def _exported(root: Node) -> set[str] | None:
    """The top-level names that exports mention. None for a script that exports nothing."""
    names: set[str] | None = None
    for statement in root.named_children:
        values = []
        if statement.type == "export_statement":
            names = names or set()
            if not (statement.child_by_field_name("declaration") or statement.child_by_field_name("source")):
                values = [statement]
        elif statement.type in ("expression_statement", "variable_declaration", "lexical_declaration"):
            opening = text(statement)[:200]
            if re.match(r"((var|let|const) )?([\w$.]+\s*=\s*|Object\.\w+\()*(module\.)?exports\b", opening):
                values = [statement]
        for value in values:
            mentioned = (n for n in walk(value, into_functions=False) if n.type.endswith("identifier"))
            names = (names or set()) | {text(n) for n in mentioned if n.type != "property_identifier"}
    return names


def _signature(node: Node, body: Node, name: str) -> str:
    """The header as written, on one line, with its name in place of the keywords."""
    start = node.child_by_field_name("type_parameters") or node.child_by_field_name("parameters")
    named, single = node.child_by_field_name("name"), node.child_by_field_name("parameter")
    if single is not None or node.type == "lambda":
        return f"{name}({text(single or start)})"
    begin = start.start_byte if start else (named or node.children[0]).end_byte
    data = bytearray((node.text or b"")[: body.start_byte - node.start_byte])
    for child in node.named_children:
        for comment in walk(child) if child.end_byte <= body.start_byte else ():
            if comment.type == "comment":
                span = slice(comment.start_byte - node.start_byte, comment.end_byte - node.start_byte)
                data[span] = b" " * (span.stop - span.start)
    header = data[begin - node.start_byte :].decode(errors="replace")
    header = re.sub(r",?\s*\n\s*(?=[)\]])|(?<=[(\[])\s*\n\s*", "", header)
    return name + re.sub(r"\s*\n\s*", " ", header).rstrip().removesuffix("=>").removesuffix(":").rstrip()
