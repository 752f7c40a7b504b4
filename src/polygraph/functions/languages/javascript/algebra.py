"""TypeScript's operations on types, over type descriptions."""

from collections.abc import Iterable
from typing import Any

from polygraph.core.values import canonical
from polygraph.functions.languages.contract import Type
from polygraph.functions.languages.javascript.literals import UNDEFINED

ANY: Type = {"type": "any"}
UNKNOWN: Type = {"type": "unknown"}
STRING: Type = {"type": "str"}
NUMBER: Type = {"type": "number"}
NEVER: Type = {"type": "unbuildable", "name": "never"}
NOTHING = (None, UNDEFINED)


def unbuildable(name: str) -> Type:
    return {"type": "unbuildable", "name": " ".join(name.split())[:80]}


def const(*values: Any) -> Type:
    return {"type": "const", "values": list(values)} if values else NEVER


def record(fields: dict[str, Type], optional: Iterable[str] = ()) -> Type:
    named = set(optional)
    kept = {name: each for name, each in fields.items() if name not in named or each["type"] != "unbuildable"}
    return {"type": "record", "fields": kept, "optional": [name for name in kept if name in named]}


def alternatives(of: Type) -> list[Type]:
    """With one constant in each."""
    if of["type"] == "union":
        return [each for member in of["of"] for each in alternatives(member)]
    return [const(value) for value in of["values"]] if of["type"] == "const" else [of]


def union(members: Iterable[Type]) -> Type:
    """Less what cannot be built, if anything else is left."""
    flat = list({canonical(each): each for member in members for each in alternatives(member)}.values())
    values = [each["values"][0] for each in flat if each["type"] == "const"]
    kept = [each for each in flat if each["type"] not in ("const", "unbuildable")]
    lost = [each for each in flat if each["type"] == "unbuildable" and each != NEVER]
    if lost and not kept and all(value in NOTHING for value in values):
        return lost[0]  # trying only `null` would look like a search and be none
    kept += [const(*values)] if values else []
    return {"type": "union", "of": kept} if len(kept) > 1 else kept[0] if kept else NEVER


def intersection(a: Type, b: Type) -> Type:
    if a == b or b in (ANY, record({})):
        return a
    if a in (ANY, record({})):
        return b
    if a["type"] in ("union", "const") and len(members := alternatives(a)) > 1:
        return union(intersection(member, b) for member in members)
    if b["type"] in ("union", "const") and len(members := alternatives(b)) > 1:
        return union(intersection(a, member) for member in members)
    if a["type"] == b["type"] == "record":
        shared = {
            name: intersection(each, b["fields"][name]) for name, each in a["fields"].items() if name in b["fields"]
        }
        required = {name for side in (a, b) for name in side["fields"] if name not in side["optional"]}
        fields = a["fields"] | b["fields"] | shared
        return record(fields, fields.keys() - required)
    if {a["type"], b["type"]} == {"record", "dict"}:
        return a if a["type"] == "record" else b
    if assignable(a, b) or assignable(b, a):
        return a if assignable(a, b) else b
    return next((side for side in (a, b) if side["type"] == "unbuildable"), unbuildable("an intersection"))


def widened(value: Any) -> Type:
    """The type that TypeScript gives a variable with this initial value."""
    if isinstance(value, list):
        return {"type": "list", "of": union(map(widened, value)) if value else UNKNOWN}
    if isinstance(value, dict):
        tagged = {"float": NUMBER, "bigint": {"type": "bigint"}, "str": STRING, "undefined": const(UNDEFINED)}
        return (
            tagged.get(value["$"], UNKNOWN)
            if "$" in value
            else record({name: widened(item) for name, item in value.items()})
        )
    return {bool: {"type": "bool"}, str: STRING, int: NUMBER, float: NUMBER}.get(type(value), const(None))


def exact(value: Any) -> Type:
    """The type of a value `as const`."""
    if isinstance(value, list):
        return {"type": "fixed", "items": list(map(exact, value)), "as": "list"}
    plain = isinstance(value, dict) and "$" not in value
    return record({name: exact(item) for name, item in value.items()}) if plain else const(value)


def assignable(a: Type, b: Type) -> bool:
    """Whether one alternative surely fits a type."""
    for wider in alternatives(b):
        if wider in (a, ANY) or (a["type"] == "const" and widened(a["values"][0]) == wider):
            return True
        if a["type"] == wider["type"] == "record" and all(
            name in a["fields"] and all(assignable(each, wanted) for each in alternatives(a["fields"][name]))
            for name, wanted in wider["fields"].items()
        ):
            return True
    return False


def key_names(keys: Type) -> list[str] | None:
    listed = keys["type"] == "const" and all(type(value) in (str, int) for value in keys["values"])
    return list(map(str, keys["values"])) if listed else [] if keys == NEVER else None


def keys_of(of: Type) -> Type:
    if of["type"] == "record":
        return const(*of["fields"])
    return of["key"] if of["type"] == "dict" else STRING if of == ANY else unbuildable("keyof")


def lookup(of: Type, index: Type) -> Type:
    if of["type"] == "union":
        return union(lookup(member, index) for member in of["of"])
    if of["type"] in ("list", "dict", "any"):
        return dict(of.get("of", ANY))
    items = {str(at): item for at, item in enumerate(of["items"])} if of["type"] == "fixed" else of.get("fields", {})
    names = list(items) if index == NUMBER else key_names(index)
    return union(items[name] for name in names) if names and items.keys() >= set(names) else unbuildable("a lookup")


def keyed(keys: Type, of: Type, *, optional: bool = False) -> Type:
    """`Record<keys, of>`."""
    if (names := key_names(keys)) is not None:
        return record(dict.fromkeys(names, of), names if optional else ())
    if keys["type"] == "unbuildable":
        return keys
    return {"type": "dict", "key": keys if keys["type"] in ("str", "number") else STRING, "of": of}


def reshaped(name: str, of: Type, keys: Type) -> Type:
    """`Partial`, `Required`, `Pick` or `Omit`."""
    if of["type"] == "union":
        return union(reshaped(name, member, keys) for member in of["of"])
    if of["type"] != "record":
        return unbuildable(name) if of["type"] == "ref" else of
    if name in ("Partial", "Required"):
        return record(of["fields"], of["fields"] if name == "Partial" else ())
    if (names := key_names(keys)) is None:
        return unbuildable(name)
    return record({n: each for n, each in of["fields"].items() if (n in names) == (name == "Pick")}, of["optional"])


def filtered(name: str, of: Type, by: Type) -> Type:
    """`Exclude` or `Extract`."""
    if by["type"] == "unbuildable":
        return by
    return union(each for each in alternatives(of) if assignable(each, by) == (name == "Extract"))
