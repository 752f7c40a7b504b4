"""Between JavaScript's literals and encoded values."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from tree_sitter import Node

from polygraph.core.values import encode
from polygraph.functions.source import syntax
from polygraph.functions.source.syntax import parts, text

UNDEFINED = {"$": "undefined"}
IDENTIFIER = re.compile(r"(?:[^\W\d]|\$)[\w$]*")
_WORDS: dict[str, Any] = {"true": True, "false": False, "null": None, "undefined": UNDEFINED}
_FLOATS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity", "-0.0": "-0"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(digits, 16)) if (digits := found[1][1:].strip("{}")) else _ESCAPES.get(found[1], found[1])


def number(source: str) -> Any:
    if (digits := source.replace("_", "")).endswith("n"):
        return {"$": "bigint", "value": str(int(digits[:-1], 0))}
    try:
        value = int(digits, 0)
    except ValueError:
        return encode(float(digits))
    return value if abs(value) < 2**53 else float(value)


def literal(node: Node) -> list[Any]:
    """The encoded value as the only item, if the node is plain data."""
    node = syntax.bare(node)
    source = text(node)
    try:
        if source in _WORDS:
            return [_WORDS[source]]
        if source.lstrip("-") in ("NaN", "Infinity"):
            return [encode(math.nan if "NaN" in source else float(source))]
        if node.type == "number" or (source[:1] == "-" and [part.type for part in parts(node)] == ["number"]):
            return [number(source.replace(" ", ""))]
        if node.type == "string" or (node.type == "template_string" and "${" not in source):
            units = re.sub(r"\\(u\{\w+\}|u\w{4}|x\w\w|[\s\S])", _unescaped, source[1:-1])
            return [encode(units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass"))]
    except (ValueError, OverflowError):
        return []
    if node.type == "array":
        items = list(map(literal, parts(node)))
        return [[item[0] for item in items]] if all(items) else []
    if node.type == "object" and all(part.type == "pair" for part in parts(node)):
        pairs = [(parts(pair)[0], literal(parts(pair)[-1])) for pair in parts(node)]
        if all(item and name.type != "computed_property_name" and text(name) != "$" for name, item in pairs):
            return [{text(name).strip("'\""): item[0] for name, item in pairs}]
    return []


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
