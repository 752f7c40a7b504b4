"""Between JavaScript's literals and encoded values."""

import json
import re
from collections.abc import Callable
from typing import Any

from tree_sitter import Node

from polygraph.core.values import encode
from polygraph.functions.source import literals, syntax
from polygraph.functions.source.syntax import text

UNDEFINED = {"$": "undefined"}
IDENTIFIER = re.compile(r"(?:[^\W\d]|\$)[\w$]*")
_FLOATS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity", "-0.0": "-0"}


def literal(node: Node) -> list[Any]:
    """The encoded value as the only item, if the node is plain data."""
    source = text(syntax.bare(node))
    if re.fullmatch(r"-?\d+n", source):
        return [{"$": "bigint", "value": source[:-1]}]
    value = float(source) if source in ("NaN", "Infinity", "-Infinity") else literals.literal(node)
    return [] if value is literals.NOT_LITERAL else [encode(value)]


def quoted(string: str) -> str:
    """Letters stay readable, and what is invisible is escaped."""
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in json.dumps(string, ensure_ascii=False))


def access(name: str) -> str:
    return f".{name}" if IDENTIFIER.fullmatch(name) else f"[{quoted(name)}]"


def show(value: Any, made: Callable[[dict[str, Any]], str]) -> str:
    """An encoded value as source code. `made` writes a `call` recipe."""

    def one(item: Any) -> str:
        return show(item, made)

    def record(pairs: Any) -> str:
        def label(name: Any) -> str:
            if not isinstance(name, str) or name == "__proto__":
                return f"[{one(name)}]"
            return name if IDENTIFIER.fullmatch(name) else quoted(name)

        inside = ", ".join(f"{label(name)}: {one(item)}" for name, item in pairs)
        return f"{{ {inside} }}" if inside else "{}"

    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, list):
        return f"[{', '.join(map(one, value))}]"
    if not isinstance(value, dict):
        return json.dumps(value).removesuffix(".0")
    match value.get("$"):
        case None:
            return record(value.items())
        case "dict":
            return record(value["items"])
        case "undefined":
            return "undefined"
        case "float" | "int":
            return str(_FLOATS.get(value["value"], value["value"]))
        case "bigint":
            return f"{value['value']}n"
        case "str":
            return quoted("".join(map(chr, value["points"])))
        case "bytes" | "bytearray":
            return f'Buffer.from("{value["hex"]}", "hex")'
        case "date" | "datetime":
            moment = re.sub(r"(T[\d:.]+)(\+00:00)?$", r"\1Z", value["value"].replace(" ", "T"))
            return f"new Date({quoted(moment)})"
        case "tuple" | "deque":
            return one(value["items"])
        case "set" | "frozenset" | "map":
            return f"new {'Map' if value['$'] == 'map' else 'Set'}({one(value['items']) if value['items'] else ''})"
        case "iterator":
            return f"(function* () {{ yield* {one(value['items'])}; }})()"
        case "function":
            result = one(value["returns"]) if "returns" in value else None
            return "(x) => x" if result is None else f"() => ({result})" if result[0] == "{" else f"() => {result}"
        case "call":
            return made(value)
        case "object" if value["class"] == "Date":
            return f"new Date({one(value['fields']['time'])})"
        case "object" if "content" in value:
            return f"new {value['class']}({one(value['content'])})"
        case "object":
            return f"/* {value['class']} */ {one(value['fields'])}"
        case _:
            return str(value.get("text", "<cycle>"))
