"""The answer of `analyze` as text."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from polygraph.core.display import plural
from polygraph.render.lines import Line

_LABELS = {"project": "calls", "builtin": "built-in", "external": "external", "unresolved": "unresolved"}
_TOP_LEVEL = "(top level)"


def lines(command: str, answer: dict[str, Any]) -> Iterator[Line]:
    for listing in answer.get("files", ()):
        yield from (*_listing(listing), [])
    for direction in ("callers", "callees"):
        for query in answer.get(direction, ()):
            yield from (*_query(direction, query), [])
    yield from _totals(answer["stats"])


def _listing(listing: dict[str, Any]) -> Iterator[Line]:
    file, calls = listing["file"], defaultdict(list)
    for call in listing["calls"]:
        calls[call["caller"]].append(call)
    yield [(file, "bold cyan")]
    if symbols := dict.fromkeys(_symbol(symbol) for symbol in listing["symbols"]):
        yield _row("imports", ", ".join(symbols), indent=8)
    if calls[""]:
        yield from ([(" " * 8 + _TOP_LEVEL, "")], *_calls(calls[""], file))
    # Namesakes, such as a property's getter and setter, are told apart by where each call is.
    last = {definition["name"]: definition for definition in listing["definitions"]}
    for definition in listing["definitions"]:
        name, end = definition["name"], definition["end_line"]
        prefix = "class " if definition["kind"] == "class" else "async " * definition["is_async"]
        owner = "".join(name.rpartition(".")[:2])
        yield [(f"{definition['line']:>6}  ", "dim"), (prefix, ""), (owner + definition["signature"], "bold")]
        own = [call for call in calls[name] if call["line"] <= end or definition is last[name]]
        calls[name] = calls[name][len(own) :]
        yield from _calls(own, file)


def _symbol(symbol: dict[str, Any]) -> str:
    target = symbol.get("target", {})
    if "file" in target:
        return f"{symbol['name']} ({_located(target, symbol['name'])})"
    if not target:
        return f"{symbol['name']} (unresolved)"
    return str(symbol["name"]) if target["name"] == symbol["name"] else f"{symbol['name']} ({target['name']})"


def _located(target: dict[str, Any], known_as: str) -> str:
    return str(target["file"]) + (f"::{target['name']}" if target["name"] not in ("", known_as) else "")


def _calls(calls: list[dict[str, Any]], file: str) -> Iterator[Line]:
    for resolution, label in _LABELS.items():
        if names := dict.fromkeys(_callee(call, file) for call in calls if call["resolution"] == resolution):
            yield _row(label, ", ".join(names), indent=10)


def _callee(call: dict[str, Any], file: str) -> str:
    target = call.get("target", {"name": call["text"]})
    return str(target["name"]) if target.get("file", file) == file else f"{target['file']}::{target['name']}"


def _row(label: str, text: str, *, indent: int) -> Line:
    return [(f"{' ' * indent}{label:<11}", "dim"), (text, "")]


def _query(direction: str, query: dict[str, Any]) -> Iterator[Line]:
    where = f"{query['file']}:{query['line']}"
    yield [(f"{direction.capitalize()} of ", ""), (query["name"], "bold"), (f"  {where}", "cyan")]
    calls = query["calls"]
    deep = any(call["depth"] > 1 for call in calls)
    width = max((len(f"{call['file']}:{call['line']}") for call in calls), default=0)
    for call in calls:
        site, kind = f"{call['file']}:{call['line']}", call["resolution"]
        yield [
            (f"  {call['depth']}  " if deep else "  ", "dim"),
            (f"{site:<{width}}  ", "cyan"),
            (f"{call['caller'] or _TOP_LEVEL} -> {_callee(call, call['file'])}", ""),
            ("" if kind == "project" else f"  ({_LABELS[kind]})", "dim"),
        ]
    yield from [[("  none found", "dim")]] * (not calls)


def _totals(stats: dict[str, Any]) -> Iterator[Line]:
    reading = f"{stats['parsed']:,} parsed, {stats['reused']:,} reused"
    if "calls" not in stats:
        yield [(f"Files read: {reading}", "dim")]
        return
    classes = f"{stats['classes']:,} class{'es' * (stats['classes'] != 1)}"
    counts = stats["calls"]
    kinds = f"{counts['project']:,} in the project, " + ", ".join(
        f"{counts[kind]:,} {label}" for kind, label in _LABELS.items() if kind != "project"
    )
    yield [(f"{plural(stats['files'], 'file')}, {plural(stats['functions'], 'function')}, {classes}", "bold")]
    yield [(f"{plural(sum(counts.values()), 'call')}: {kinds}", "")]
    yield [(f"Files read: {reading}", "dim")]
