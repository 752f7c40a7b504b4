"""Types for parameters that declare none: from examples, defaults, documentation, use, and last of all the name."""

import re
from typing import Any

from tree_sitter import Node

from polygraph.core.values import UNDEFINED, canonical, decode, encode
from polygraph.functions.languages.contract import Function, Parameter, Signature, Type
from polygraph.functions.source.document import Document
from polygraph.functions.spec.usage import Usage

_VAGUE = ("unknown", "any")
_WORDS = {
    "str": "str",
    "string": "str",
    "unicode": "str",
    "text": "str",
    "int": "int",
    "integer": "int",
    "bool": "bool",
}
_WORDS |= {
    "float": "float",
    "number": "number",
    "numeric": "number",
    "boolean": "bool",
    "bytes": "bytes",
    "date": "date",
}
_WORDS |= {"datetime": "datetime", "timedelta": "timedelta", "decimal": "decimal", "callable": "function"}
_BY_NAME = (
    (r"^(is|has|use|allow|with|include)_|^(strict|verbose|reverse|flag)$", "bool"),
    (r"(^|_)(n|k|i|count|size|length|index|width|limit|offset|digits|precision|base|step|year|month|day|id)$", "int"),
    (r"(^|_)(s|text|string|name|word|line|path|url|key|prefix|suffix|sep|pattern|label|title|message|code)\d?$", "str"),
    (r"(^|_)(x|y|rate|ratio|price|amount|total|weight|value|num|number)\d?$", "number"),
    (r"(^|_)(func|fn|callback|predicate|pred)$", "function"),
)
_NUMBER, _TEXT = {"type": "number"}, {"type": "str"}
_ANYTHING: list[Type] = [_NUMBER, _TEXT, {"type": "list", "of": _NUMBER}, {"type": "list", "of": _TEXT}]


def type_of(value: Any) -> Type:
    if value is None or value is UNDEFINED:
        return {"type": "const", "values": [encode(value)]}
    if isinstance(value, dict):
        if (
            value
            and all(isinstance(key, str) and key.isidentifier() for key in value)
            and len({type(v) for v in value.values()}) > 1
        ):
            return {"type": "record", "fields": {key: type_of(item) for key, item in value.items()}}
        return {"type": "dict", "key": _merged(list(value)), "of": _merged(list(value.values()))}
    if isinstance(value, tuple) and (len(value) == 2 or len(set(map(type, value))) > 1):
        return {"type": "fixed", "as": "tuple", "items": list(map(type_of, value))}
    if isinstance(value, list | tuple | set | frozenset):
        return {"type": type(value).__name__, "of": _merged(list(value))}
    kind = type(value).__name__.lower()
    return {"type": kind if kind in _WORDS.values() else "unknown"}


def _merged(values: list[Any]) -> Type:
    return _union(list(map(type_of, values))) if values else {"type": "unknown"}


def _union(types: list[Type]) -> Type:
    distinct = list({canonical(each): each for each in types}.values())
    # An empty list says less than one with items.
    filled = {each["type"] for each in distinct if not _has_vague_items(each)}
    distinct = [each for each in distinct if not (_has_vague_items(each) and each["type"] in filled)]
    distinct.sort(key=lambda each: each["type"] == "const")
    return distinct[0] if len(distinct) == 1 else {"type": "union", "of": distinct[:8]}


def _has_vague_items(described: Type) -> bool:
    return isinstance(described.get("of"), dict) and described["of"]["type"] in _VAGUE


def _documented(name: str, doc: str) -> list[Type]:
    name = re.escape(name)
    forms = (
        rf":type {name}:(.*)",
        rf":param ([^:\n]+) {name}:",
        rf"^\s*\*?{name} \(([^)\n]*)\):",
        rf"^\s*{name} : (.*)",
    )
    written = next((match[1] for form in forms if (match := re.search(form, doc, re.M))), "").lower()
    scalars = [
        {"type": _WORDS[word]}
        for word in re.findall(r"[a-z]+?(?=s?\b)", written.replace("bytes", "bytess"))
        if word in _WORDS
    ]
    if re.search(r"\b(dict|mapping)", written):
        return [{"type": "dict", "key": _TEXT, "of": scalars[-1] if scalars else {"type": "unknown"}}]
    if re.search(r"\b(list|sequence|iterable|array)", written):
        return [{"type": "list", "of": _union(scalars) if scalars else {"type": "unknown"}}]
    return scalars


class Inference:
    def __init__(self, function: Function, *, javascript: bool) -> None:
        self._signature = function.signature
        self._classes = function.extra.get("attributes", {})
        self._javascript = javascript
        self._own = function.owner and (function.extra.get("self") or {"type": "made", "class": function.owner})

    def complete(
        self, signature: Signature, document: Document, node: Node | None, examples: list[dict[str, Any]]
    ) -> dict[str, str]:
        """Replace what is vague in a signature's types. Gives the evidence for each parameter that it changed."""
        usage, reasons = Usage(document, self._classes), {}
        for parameter in signature.parameters:
            if parameter.kind == "keywords":
                continue
            if parameter.type["type"] in _VAGUE:
                types, reasons[parameter.name] = self._guess(parameter, signature.doc, usage, node, examples)
                if parameter.name in ("iterable", "iterator"):
                    types += [each | {"type": "iterator"} for each in types if each["type"] == "list"][:2]
                if (
                    parameter.name == "other" and self._own and signature is self._signature
                ):  # as in `__eq__` and `__add__`
                    types = [self._own, *types * (reasons[parameter.name] != "nothing")]
                parameter.type = _union(types) | {"guessed": True}
            inner = parameter.type["of"] if parameter.type["type"] == "union" else [parameter.type]
            for container in filter(_has_vague_items, inner):
                items = usage.elements_of(parameter.name, node) if node and "key" not in container else []
                used = [
                    each["of"] for each in (usage.types(parameter.name, node) if node else []) if each["type"] == "list"
                ]
                container["of"] = _union(items or used or [_NUMBER, _TEXT]) | {"guessed": True}
                reasons.setdefault(parameter.name, "use")
            if parameter.name in reasons:
                parameter.type = self._in_language(parameter.type)
        return reasons

    def _guess(
        self, parameter: Parameter, doc: str, usage: Usage, node: Node | None, examples: list[dict[str, Any]]
    ) -> tuple[list[Type], str]:
        name, is_rest = parameter.name, parameter.kind == "rest"
        values = [value for each in examples if name in each for value in (each[name] if is_rest else [each[name]])]
        defaults = [value for each in parameter.default if (value := decode(each)) not in (None, UNDEFINED)]
        used = usage.types(name, node) if node and not is_rest else []
        documented = _documented(name, doc)
        # Tests also pass wrong types, to see them refused. What the author says, or a default shows, comes first.
        firm = documented or [type_of(value) for value in defaults]
        seen = [type_of(value) for value in values]
        if documented:
            seen = [each for each in seen if each["type"] in {own["type"] for own in documented}]
        if firm or any(each["type"] != "const" for each in seen):
            reason = "documentation" if documented else "examples" if seen else "default"
            return [*firm, *seen], reason
        if used and not (used == [{"type": "bool"}] and not defaults and not re.search(_BY_NAME[0][0], name)):
            return used, "use"
        named = [
            {"type": kind}
            for form, kind in _BY_NAME
            if re.search(form, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
        ]
        return (named[:1], "name") if named else (_ANYTHING, "nothing")

    def _in_language(self, described: Any) -> Any:
        if isinstance(described, list):
            return list(map(self._in_language, described))
        if not isinstance(described, dict) or described.get("type") == "const":
            return described
        found = {key: self._in_language(item) for key, item in described.items()}
        if self._javascript and found.get("type") in ("int", "float"):
            return found | {"type": "number", "whole": found["type"] == "int"}
        if not self._javascript and found.get("type") == "number":
            return found | {"type": "union", "of": [{"type": "int", "weight": 3}, {"type": "float", "weight": 1}]}
        return found


def describe_type(described: Type) -> str:
    kind = described["type"]
    if kind == "union":
        return " | ".join(dict.fromkeys(map(describe_type, described["of"])))
    if kind == "const":
        return " | ".join(
            repr(decode(value)).removeprefix("<_Undefined.UNDEFINED: '").removesuffix("'>")
            for value in described["values"][:5]
        )
    inner = [described[key] for key in ("key", "of") if key in described] or described.get("items", [])
    if kind == "record":
        return "{" + ", ".join(described["fields"]) + "}"
    name = described.get("class") or described.get("name") or described.get("as") or kind
    return f"{name}[{', '.join(map(describe_type, inner))}]" if inner else str(name)
