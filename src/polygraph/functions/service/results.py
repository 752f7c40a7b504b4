"""What a call gave, as the oracles look at it."""

from __future__ import annotations

import json
import re
from itertools import islice
from typing import Any

from polygraph.core.values import attributes, encode

PLAIN = frozenset({int, str, bool, type(None), bytes})
MOST_ITEMS = 1000
_LONGEST_TEXT = 100_000
_PROMISE = re.compile(r"(?<!non-)(?<!not )\b(deterministic|reproducibl)|\balways (gets|gives|returns) the same", re.I)


def promises_one_result(doc: str, arguments: dict[str, Any]) -> bool:
    """Whether randomness in a function would be a mistake: it was given a seed, or says that it always agrees."""
    has_seed = any(
        "seed" in name.lower() and value not in (None, {"$": "undefined"}) for name, value in arguments.items()
    )
    return has_seed or (
        not any("seed" in name.lower() for name in arguments) and "seed" not in doc and bool(_PROMISE.search(doc))
    )


def non_finite(value: Any, depth: int = 0) -> bool:
    cls = type(value)
    if cls in PLAIN or depth > 4:
        return False
    if isinstance(value, (float, complex)):
        return bool(value - value != 0)
    if cls.__name__ == "Decimal":
        return not value.is_finite()
    if isinstance(value, dict):
        value = dict.values(value)
    elif hasattr(cls, "__dataclass_fields__"):
        value = attributes(value).values()
    elif not isinstance(value, (list, tuple, set, frozenset)):
        return False
    return any(non_finite(item, depth + 1) for item in islice(value, MOST_ITEMS) if type(item) not in PLAIN)


def snapshot(value: Any) -> Any:
    """The encoded value; or, for one too large to send, its size and its start."""
    if type(value) in (list, tuple, str, bytes) and len(value) > (
        _LONGEST_TEXT if type(value) in PLAIN else MOST_ITEMS
    ):
        return {"$": "opaque", "text": f"{len(value)} items, from {json.dumps(encode(value[:20]))[:200]}"}
    if type(value) in (dict, set, frozenset) and len(value) > MOST_ITEMS:
        return {"$": "opaque", "text": f"{len(value)} items"}
    try:
        return encode(value)
    except Exception as error:  # such as a datetime whose zone is broken
        return {"$": "opaque", "text": f"<{type(value).__name__} that raises {type(error).__name__} when read>"}


def observable(encoded: Any, digits: int = 11) -> Any:
    """What a caller can rely on in a result: not the order of keys, private fields, or the last digits of a float."""
    if isinstance(encoded, list):
        return [observable(item, digits) for item in encoded]
    if isinstance(encoded, float):
        return float(f"{encoded:.{digits}e}") + 0.0
    if not isinstance(encoded, dict):
        return encoded
    tag = encoded.get("$")
    if tag == "float" and encoded["value"] == "-0.0":
        return 0.0
    if tag == "object":
        encoded = encoded | {"fields": {k: v for k, v in encoded["fields"].items() if not k.startswith("_")}}
    found = {key: observable(item, digits) for key, item in encoded.items()}
    if tag in ("dict", "set", "frozenset"):
        found["items"].sort(key=lambda item: json.dumps(item, sort_keys=True))
    return found
