"""A statement's tokens, less what cannot change behaviour: comments, docstrings, annotations, quotes and layout."""

from collections.abc import Iterator
from functools import lru_cache

from tree_sitter import Node

from polygraph.functions.source import syntax

BODIES = frozenset({"block", "statement_block", "class_body", "switch_body"})
_TYPES = frozenset(
    {"type", "type_parameter", "type_annotation", "type_parameters", "type_arguments", "type_predicate_annotation"}
    | {"asserts_annotation", "implements_clause", "accessibility_modifier", "override_modifier"}
)
_UNRUN = frozenset(
    {"comment", "line_continuation", "interface_declaration", "type_alias_declaration", "type_alias_statement"}
    | {"function_signature", "method_signature", "abstract_method_signature", "ambient_declaration", "empty_statement"}
    | {"future_import_statement", "pass_statement", "hash_bang_line", "index_signature"}
)
_KEEPS_LAST_COMMA = ("tuple", "subscript", "expression_list", "pattern_list", "tuple_pattern")


def is_inert(statement: Node) -> bool:
    """Whether running it does nothing."""
    kind, inner = statement.type, syntax.parts(statement)
    if kind == "expression_statement":
        is_text = len(inner) == 1 and inner[0].type in ("string", "concatenated_string", "ellipsis")
        return is_text and not any(each.type == "interpolation" for each in inner[0].children)
    if kind in ("export_statement", "import_statement"):
        is_type = any(each.type == "type" and not each.is_named for each in statement.children)
        return is_type or any(each.type in _UNRUN for each in inner)
    if kind == "if_statement":
        is_typing = syntax.last_name(inner[0]) == "TYPE_CHECKING"
        return is_typing and not statement.child_by_field_name("alternative")
    if kind == "decorated_definition":
        return any(syntax.text(each).endswith("overload") for each in inner[:-1])
    return kind in _UNRUN


def statements(body: Node) -> list[Node]:
    return [each for each in body.named_children if not is_inert(each)]


def leaves(node: Node, *, into_bodies: bool = True) -> Iterator[Node]:
    """Its tokens that matter. A body stands for its own start and end."""
    pending: list[tuple[Node, bool]] = [(node, False)]
    while pending:
        current, is_done = pending.pop()
        if is_done or not current.child_count or current.type == "string_content":
            yield current
        elif current.type in BODIES and current != node:
            yield current
            if into_bodies:
                pending += [(current, True), *((each, False) for each in reversed(statements(current)))]
        else:
            pending += [(child, False) for child in reversed(_telling(current))]


def _telling(node: Node) -> list[Node]:
    children = node.children
    if node.type in ("as_expression", "satisfies_expression", "non_null_expression"):
        return children[:1]
    kept = []
    for at, child in enumerate(children):
        following = children[at + 1].type if at + 1 < len(children) else ""
        is_noise = (
            (child.is_named and child.type in _TYPES)
            or child.type in ("comment", "line_continuation", "string_end")
            or (child.type in (":", "->") and following == "type")
            or (child.type == ";" and node.type != "for_statement")
            or (child.type == "," and following in (")", "]", "}", "comment") and node.type not in _KEEPS_LAST_COMMA)
            or (child.type == "?" and node.type == "optional_parameter")
        )
        kept += [] if is_noise else [child]
    return kept


def spelling(leaf: Node) -> str:
    if leaf.type in BODIES:
        return "\0"
    text = syntax.text(leaf)
    return text.rstrip("'\"").lower().replace("u", "") + '"' if leaf.type in ("string_start", "'") else text


@lru_cache(maxsize=50_000)
def fingerprint(node: Node, *, into_bodies: bool = True) -> tuple[str, ...]:
    return tuple(map(spelling, leaves(node, into_bodies=into_bodies)))


def bodies(node: Node) -> list[Node]:
    """The outermost that it holds."""
    return [leaf for leaf in leaves(node, into_bodies=False) if leaf.type in BODIES]


def words(node: Node, *, into_bodies: bool = True) -> set[str]:
    """The names that it mentions."""
    return {syntax.text(leaf) for leaf in leaves(node, into_bodies=into_bodies) if "identifier" in leaf.type}
