"""JSDoc comments: their text, their tags, and their types as TypeScript."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tree_sitter import Node

from polygraph.functions.source import syntax
from polygraph.functions.source.syntax import text

_HOLDERS = (
    *("export_statement", "lexical_declaration", "variable_declaration", "variable_declarator", "pair"),
    *("expression_statement", "assignment_expression", "public_field_definition", "field_definition"),
    *("parenthesized_expression", "as_expression", "satisfies_expression"),
)
_OVERLOADS = ("function_signature", "method_signature")
_CLOSURE = (
    (r"\.<", "<"),
    (r"\*", "any"),
    (r"\b(?:Object|object)<", "Record<"),
    (r"\bfunction\s*\((?:[^()]|\([^()]*\))*\)\s*:", "() =>"),
    (r"\bfunction\b(?:\s*\((?:[^()]|\([^()]*\))*\))?", "Function"),
    (r"(^|[<(|,:]\s*)!", r"\1"),
    (r"(^|[<(|,:]\s*)\?(?=[\w{(])", r"\1null | "),
    (r"^\?$", "any"),
    (r"\?$", " | null"),
    (r"\barray\b(?!\s*\??:)", "Array"),
)


@dataclass(frozen=True)
class Tag:
    tag: str
    type: str
    name: str
    optional: bool


def unstarred(comment: str) -> str:
    lines = comment.removeprefix("/*").removesuffix("*/").split("\n")
    return "\n".join(re.sub(r"^\s*\*+ ?|^\s+", "", line).rstrip() for line in lines).strip()


def comment_of(function: Node) -> str:
    node: Node | None = function
    while node is not None:
        before = node.prev_sibling
        while before is not None and _stands_between(before, function):
            before = before.prev_sibling
        if before is not None and before.type == "comment":
            return unstarred(text(before))
        node = node.parent if node.parent is not None and node.parent.type in _HOLDERS else None
    return ""


def _stands_between(node: Node, function: Node) -> bool:
    inner = node.child_by_field_name("declaration") or node
    if inner.type in _OVERLOADS:
        return text(inner.child_by_field_name("name")) == text(function.child_by_field_name("name"))
    return node.type in ("decorator", ";") or (node.type == "comment" and not text(node).startswith("/**"))


def tags(doc: str) -> list[Tag]:
    found = []
    for match in re.finditer(r"(?:^|(?<=\s))@(\w+)[ \t]*", doc):
        rest, written, depth = doc[match.end() :], "", 0
        for at, character in enumerate(rest if rest.startswith("{") else ""):
            if not (depth := depth + (character == "{") - (character == "}")):
                written, rest = rest[1:at].strip(), rest[at + 1 :]
                break
        named = re.match(r"\s*(\[)?\s*(?:\.\.\.)?((?:[\w$.]|\[\]|, *(?=[A-Z]\w*\b))*)", rest)
        assert named
        found.append(Tag(match[1], written.removesuffix("="), named[2], bool(named[1]) or written.endswith("=")))
    return found


def nested(fields: list[Tag], prefix: str) -> str:
    """The object type that tags such as `options.size` give to `options.`, or nothing."""
    own = [tag for tag in fields if tag.name.startswith(prefix) and "." not in tag.name[len(prefix) :]]
    written = [f'"{tag.name[len(prefix) :]}"{"?" * tag.optional}: {type_text(tag, fields)}' for tag in own]
    return f"{{ {'; '.join(written)} }}" if written else ""


def type_text(tag: Tag, fields: list[Tag]) -> str:
    if items := nested(fields, f"{tag.name}[]."):
        return f"{items}[]"
    written = f"({tag.type[3:]})[]" if tag.type.startswith("...") else tag.type or "any"
    for pattern, replacement in _CLOSURE:
        written = re.sub(pattern, replacement, written)
    return nested(fields, f"{tag.name}.") or written


def typedefs(root: Node) -> dict[str, str]:
    """The text of each `@typedef`, `@callback` and `@import`, by name."""
    found = {}
    for comment in (unstarred(text(node)) for node in syntax.walk(root) if node.type == "comment"):
        for block in re.split(r"(?=@typedef|@callback)", comment)[1:]:
            first, *rest = tags(block) or [Tag("", "", "", False)]
            if first.tag == "callback":
                returned = next((type_text(tag, []) for tag in rest if tag.tag.startswith("return")), "void")
                found[first.name] = f"() => {returned}"
            else:
                found[first.name] = nested([t for t in rest if t.tag.startswith("prop")], "") or type_text(first, [])
        for names, specifier in re.findall(r"@import\s*\{([^}]*)\}\s*from\s*(\S+?['\"])", comment):
            found |= {
                words[-1]: f"import({specifier}).{words[0]}" for words in map(str.split, names.split(",")) if words
            }
    return found


@lru_cache(maxsize=1024)
def type_node(written: str) -> Node | None:
    root = syntax.parse(f"type T = {written};", "typescript").root_node
    return None if root.has_error else root.named_children[0].child_by_field_name("value")
