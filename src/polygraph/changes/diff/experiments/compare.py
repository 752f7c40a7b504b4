"""Where two observations of one input differ, and how much that matters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from polygraph.changes.diff.languages.contract import Step
from polygraph.core.change import Severity
from polygraph.core.values import canonical
from polygraph.functions.probe.outcome import Call

_MOST = 40
#: From the gravest.
_ASPECTS = ("hang", "exception", "result", "type", "arguments", "state", "order", "output", "warnings", "wording")
_ABSENT = {"$": "opaque", "text": "(missing)"}
_ZERO = {"$": "float", "value": "-0.0"}


@dataclass(frozen=True)
class Difference:
    aspect: str
    #: As in `Focus`.
    part: str
    name: str = ""
    steps: tuple[Step, ...] = ()
    before: Any = None
    after: Any = None

    @property
    def place(self) -> str:
        """That of a part is a prefix of those within it."""
        return f"{self.part}/{self.name}/" + "".join(f"{canonical(step)}/" for step in self.steps)

    @property
    def rank(self) -> int:
        return _ASPECTS.index(self.aspect)

    @property
    def is_slight(self) -> bool:
        both = type(self.before) is type(self.after) is float
        return both and math.isclose(self.before, self.after, rel_tol=1e-9, abs_tol=1e-12)


def severity(difference: Difference, before: Call, after: Call) -> Severity:
    """High for what breaks a caller that worked; low for what few can depend on."""
    if difference.is_slight or difference.aspect in ("wording", "warnings"):
        return "low"
    if difference.aspect == "exception" and before.status == "x":
        old, new = before.result["raised"], (after.result or {}).get("raised")
        is_still_caught = new is not None and old["class"] in new["bases"]
        return "low" if is_still_caught or not old["meant"] else "medium"
    return "medium" if difference.aspect in ("order", "output", "type") else "high"


class Comparer:
    def __init__(self, versions: list[tuple[str, str]]) -> None:
        """Text that differs only by one of `versions` is the same."""
        self._versions = [(old, new) for old, new in versions if old != new and len(old) > 2]

    def differences(self, before: Call, after: Call) -> list[Difference]:
        """The gravest first. None unless both calls ended."""
        if before.status not in "rx" or after.status not in "rx":
            return []
        a, b = before.result, after.result
        if a == b and canonical(a) == canonical(b):
            return []
        return sorted(islice(self._all(a, b), _MOST), key=lambda each: each.rank)

    def _all(self, a: dict[str, Any], b: dict[str, Any]) -> Iterator[Difference]:
        old, new = a.get("raised"), b.get("raised")
        if (old is None) != (new is None) or (old and new and old["class"] != new["class"]):
            yield Difference("exception", "raised", "", (), old and old["class"], new and new["class"])
            return
        if old and new:
            if not (old["meant"] and new["meant"]):  # what an accident leaves behind is an accident too
                return
            if not self._is_same_text(old["message"], new["message"]):
                yield Difference("wording", "raised", "message", (), old["message"], new["message"])
        else:
            for aspect, steps, x, y in self._within(a["result"], b["result"], ()):
                yield Difference(aspect, "result", "", steps, x, y)
        for name, value in a.get("arguments", {}).items():
            for _, steps, x, y in self._within(value, b.get("arguments", {}).get(name, value), ()):
                yield Difference("state" if name == "self" else "arguments", "arguments", name, steps, x, y)
        for part, aspect in (("stdout", "output"), ("stderr", "output"), ("warnings", "warnings")):
            if not self._is_same_text(str(a.get(part, "")), str(b.get(part, ""))):
                yield Difference(aspect, part, "", (), a.get(part, ""), b.get(part, ""))

    def _is_same_text(self, old: str, new: str) -> bool:
        return old == new or any(old.replace(first, second) == new for first, second in self._versions)

    def _within(self, a: Any, b: Any, steps: tuple[Step, ...]) -> Iterator[tuple[str, tuple[Step, ...], Any, Any]]:
        a, b = (0.0 if each == _ZERO else each for each in (a, b))
        kinds = _kind(a), _kind(b)
        if "unread" in kinds or canonical(a) == canonical(b):
            return
        if kinds[0] != kinds[1]:
            is_alike = a == b or "object" in kinds or _items(a) == _items(b) is not None
            yield "type" if is_alike else "result", steps, a, b
        elif kinds[0] == "object":
            yield from self._objects(a, b, steps)
        elif kinds[0] == "dict":
            old, new = ({canonical(key): (key, item) for key, item in side["items"]} for side in (a, b))
            if list(old) != list(new):
                yield "order" if old.keys() == new.keys() else "result", (*steps, ("keys", None)), list(old), list(new)
            for text, (key, item) in old.items():
                yield from self._within(item, new[text][1], (*steps, ("key", key))) if text in new else ()
        elif kinds[0] in ("list", "tuple", "deque", "lazy") and len(_items(a) or ()) == len(_items(b) or ()):
            for at, pair in enumerate(zip(_items(a) or (), _items(b) or (), strict=True)):
                yield from self._within(pair[0], pair[1], (*steps, ("item", at)))
        elif not (kinds[0] == "str" and isinstance(a, str) and isinstance(b, str) and self._is_same_text(a, b)):
            yield "result", steps, a, b

    def _objects(self, a: Any, b: Any, steps: tuple[Step, ...]) -> Iterator[tuple[str, tuple[Step, ...], Any, Any]]:
        """A new attribute, or the name of a private class, is no change."""
        if a["class"] != b["class"] and not (a["class"].startswith("_") or b["class"].startswith("_")):
            yield "type", steps, a, b
            return
        if "hashable()" in b["fields"].keys() - a["fields"].keys():
            yield "result", (*steps, ("field", "hashable()")), True, False
        if "content" in a:
            is_mapping = _kind(a["content"]) == "dict"
            yield from self._within(a["content"], b.get("content", _ABSENT), (*steps, ("content", is_mapping)))
        for name, item in a["fields"].items():
            if name in b["fields"] or not (name.endswith("()") or a["class"].startswith("_")):
                yield from self._within(item, b["fields"].get(name, _ABSENT), (*steps, ("field", name)))


def _kind(value: Any) -> str:
    return str(value.get("$", "dict")) if isinstance(value, dict) else type(value).__name__


def _items(value: Any) -> list[Any] | None:
    return value if isinstance(value, list) else value.get("items") if isinstance(value, dict) else None


def overlaps(place: str, others: set[str]) -> bool:
    """Whether a place lies within one of the others, or holds one. Whether a call raises bears on every place."""
    return "raised//" in others or any(place.startswith(other) or other.startswith(place) for other in others)
