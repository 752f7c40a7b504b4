"""Whether a difference is of the kind that a sentence describes, as far as its words can be tested."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from polygraph.changes.diff.contract import Entry
from polygraph.changes.diff.judge.facts import Item
from polygraph.changes.diff.languages.contract import SCRIPT
from polygraph.core.values import canonical
from polygraph.functions.inputs.numbers import read_number
from polygraph.functions.languages.contract import Arguments

_COMMON = {"with", "when", "from", "that", "this", "return", "value", "error", "init", "handl", "handle", "self"}


def _size(value: Any) -> int | None:
    items = value.get("items", value.get("hex")) if isinstance(value, dict) and "$" in value else value
    return len(items) if isinstance(items, str | list | dict) else None


def _has_repeats(value: Any) -> bool:
    items = value.get("items", []) if isinstance(value, dict) else value.split() if isinstance(value, str) else value
    return isinstance(items, list) and len({canonical(each).lower() for each in items}) < len(items)


_TESTS: dict[str, Callable[[Any], object]] = {
    "negative": lambda v: re.search(r"-\d", v) if isinstance(v, str) else (read_number(v) or 0) < 0,
    "zero": lambda v: re.search(r"\b0", v) if isinstance(v, str) else read_number(v) == 0,
    "empty": lambda v: _size(v) == 0,
    "none": lambda v: v is None or v == {"$": "undefined"},
    "blank": lambda v: isinstance(v, str) and (not v or re.search(r"\s", v)),
    "non-ascii": lambda v: isinstance(v, str) and not v.isascii(),
    "duplicate": _has_repeats,
    "upper": lambda v: isinstance(v, str) and v != v.lower(),
    "single": lambda v: _size(v) == 1,
}


def _values(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict) and value.get("$") == "call":
        yield {"$": "list", "items": value["then"]}  # an object on which nothing has been called is an empty one
        value = [*value["args"].values(), *(each for _, given in value["then"] for each in given.values())]
    elif isinstance(value, dict):
        value = value.get("items", []) if "$" in value else list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _values(item)


def has_inputs(entry: Entry, arguments: Arguments) -> bool:
    values = [each for given in arguments.values() for each in _values(given)]
    return any(_TESTS[name](value) for name in entry.inputs for value in values)


def fits(entry: Entry, item: Item) -> bool | None:
    """None if the sentence has nothing to test."""
    witness, sample = item.finding.witness, item.cluster.sample if item.cluster else None
    if sample is None:
        return True if witness.aspect in entry.aspects else None
    shown = f"{witness.before} {witness.after}"
    if entry.claim.kind == "mended" and not entry.aspects - {"exception", "hang"} and sample.before.status == "r":
        return False
    if entry.inputs and SCRIPT not in sample.arguments:
        return has_inputs(entry, sample.arguments)
    if (
        any(name in shown for name in entry.exceptions)
        or witness.aspect in entry.aspects
        or entry.claim.kind == "mended"
    ):
        return True
    quoted = [re.escape(str(each)) for each in entry.literals if str(each) not in ("", "0", "1")]
    if any(re.search(rf"(?<![\w.]){each}(?!\w)", f"{witness.call} {shown}") for each in quoted):
        return True
    # A sentence about results does not speak of what is printed, warned of or changed in passing, nor the reverse.
    beside = {"output", "warnings", "arguments"}
    return False if witness.aspect in beside or (entry.aspects and entry.aspects <= beside) else None


def _stems(text: str) -> set[str]:
    words = re.findall(r"[a-z]{4,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {word[:4] for word in words if word not in _COMMON}


def hints_at(entry: Entry, item: Item) -> bool:
    """Whether a sentence that names nothing has a word in common with the function, as "pagination" has with `page`."""
    own = " ".join(name.rpartition(".")[2] for name in item.names)
    return bool({each[:3] for each in _stems(entry.claim.text)} & {each[:3] for each in _stems(own)})
