"""Parsing, and one view of the expressions and statements that the three grammars share."""

import threading
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import PurePath

from tree_sitter import Language, Node, Parser, Tree

GRAMMARS = {
    ".py": "python",
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    ".tsx": "tsx",
}
FUNCTIONS = frozenset(
    {"function_definition", "lambda", "function_declaration", "generator_function_declaration"}
    | {"function_expression", "generator_function", "arrow_function", "method_definition"}
)
BLOCKS = frozenset({"block", "statement_block", "module", "program"})
LOOPS = frozenset({"for_statement", "for_in_statement", "while_statement", "do_statement"})
RAISES = frozenset({"raise_statement", "throw_statement"})
NUMBERS = frozenset({"integer", "float", "number"})
NAMES = frozenset({"identifier", "this", "shorthand_property_identifier"})
COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
_BINARY = ("binary_operator", "boolean_operator", "comparison_operator", "binary_expression")
_WRAPPERS = ("parenthesized_expression", "as_expression", "non_null_expression", "satisfies_expression")
_SPELLINGS = {"===": "==", "!==": "!=", "&&": "and", "||": "or", "!": "not"}


def parser(grammar: str) -> Parser:
    """One for each thread, since a parser can do one thing at a time."""
    return _parser(grammar, threading.get_ident())


@cache
def _parser(grammar: str, thread: int) -> Parser:
    if grammar in ("typescript", "tsx"):
        return Parser(Language(getattr(import_module("tree_sitter_typescript"), f"language_{grammar}")()))
    return Parser(Language(import_module(f"tree_sitter_{grammar}").language()))


def grammar_of(path: str | PurePath) -> str | None:
    return GRAMMARS.get(PurePath(path).suffix.lower())


def parse(source: str, grammar: str) -> Tree:
    return parser(grammar).parse(source.encode(errors="replace"))


def expression(source: str, grammar: str) -> Node | None:
    """The node of one expression, or None if the text is anything else."""
    root = parse(f"({source}\n)", grammar).root_node
    if root.has_error or root.named_child_count != 1:
        return None
    inner = root.named_children[0]
    inner = inner.named_children[0] if inner.type == "expression_statement" else inner
    return bare(inner) if inner.type in ("parenthesized_expression", "tuple") else None


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node is not None and node.text else ""


def line(node: Node) -> int:
    return node.start_point[0] + 1


def last_line(node: Node) -> int:
    return node.end_point[0] + 1


def parts(node: Node | None) -> list[Node]:
    """Named children, less comments."""
    return [child for child in node.named_children if child.type != "comment"] if node is not None else []


def walk(node: Node, *, into_functions: bool = True) -> Iterator[Node]:
    """Named nodes in source order, `node` first."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        if into_functions or current is node or current.type not in FUNCTIONS:
            pending += reversed(current.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent is not None:
        yield (node := node.parent)


def bare(node: Node) -> Node:
    """Without parentheses and type assertions."""
    while node.type in _WRAPPERS and parts(node):
        node = parts(node)[0]
    return node


def operators(node: Node) -> list[Node]:
    """The operator tokens of a binary expression or a chain of comparisons."""
    if node.type == "comparison_operator":
        return node.children_by_field_name("operators")
    return node.children_by_field_name("operator") if node.type in _BINARY else []


def links(node: Node) -> list[tuple[Node, str, Node]]:
    """Each `left operator right` of a binary expression or chain, with operators as Python spells them."""
    signs, sides = [_SPELLINGS.get(text(sign), text(sign)) for sign in operators(node)], parts(node)
    return [(bare(a), sign, bare(b)) for a, sign, b in zip(sides, signs, sides[1:], strict=False)]


def unary(node: Node) -> tuple[str, Node] | None:
    if node.type not in ("not_operator", "unary_operator", "unary_expression") or not parts(node):
        return None
    sign = text(node.children[0])
    return _SPELLINGS.get(sign, sign), bare(parts(node)[-1])


def call(node: Node) -> tuple[Node, list[Node]] | None:
    """What is called, and the arguments."""
    if node.type not in ("call", "call_expression", "new_expression"):
        return None
    callee = node.child_by_field_name("function") or node.child_by_field_name("constructor")
    given = node.child_by_field_name("arguments")
    arguments = [given] if given is not None and given.type == "generator_expression" else parts(given)
    return None if callee is None else (bare(callee), arguments)


def member(node: Node) -> tuple[Node, str] | None:
    owner = node.child_by_field_name("object") if node.type in ("attribute", "member_expression") else None
    name = node.child_by_field_name("attribute") or node.child_by_field_name("property")
    return None if owner is None else (bare(owner), text(name))


def last_name(node: Node) -> str:
    """`b` of both `b` and `a.b`."""
    return found[1] if (found := member(node)) else text(node)


def subscript(node: Node) -> tuple[Node, Node] | None:
    sides = [side for side in parts(node) if side.type != "optional_chain"]
    indexed = node.type in ("subscript", "subscript_expression") and len(sides) > 1
    return (bare(sides[0]), bare(sides[1])) if indexed else None


def assignment(node: Node) -> tuple[Node, str, Node] | None:
    """The target, the operator (`=`, `+=`, ...) and the value."""
    if node.type in ("variable_declarator", "named_expression"):
        target, value = node.child_by_field_name("name"), node.child_by_field_name("value")
    elif node.type.removeprefix("augmented_") in ("assignment", "assignment_expression"):
        target, value = node.child_by_field_name("left"), node.child_by_field_name("right")
    else:
        return None
    sign = text(node.child_by_field_name("operator")) or "="
    return None if target is None or value is None else (target, sign, value)


def choice(node: Node) -> tuple[Node, Node, Node] | None:
    """The condition of a conditional expression, and its two values."""
    sides = parts(node)
    if node.type not in ("conditional_expression", "ternary_expression") or len(sides) != 3:
        return None
    return (sides[1], sides[0], sides[2]) if node.type == "conditional_expression" else (sides[0], sides[1], sides[2])


def statements(node: Node | None) -> list[Node]:
    """Those of a block, or the one statement that stands in its place."""
    return [] if node is None else parts(node) if node.type in BLOCKS else [node]


def names(node: Node) -> set[str]:
    """The variables that appear in it."""
    found = set()
    for each in walk(node):
        parent = each.parent
        label = parent and (parent.child_by_field_name("attribute") or None)
        if parent is not None and parent.type == "keyword_argument":
            label = parent.child_by_field_name("name")
        if (each.type in NAMES or each.type == "shorthand_property_identifier_pattern") and each != label:
            found.add(text(each))
    return found
