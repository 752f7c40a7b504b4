"""The parts of a probe that come from entry points: Polygraph's own, and other packages'."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal

from polygraph.core.errors import Refusal, describe

Group = Literal["languages", "inputs", "oracles", "repairs"]


@cache
def _all() -> EntryPoints:
    return entry_points()  # type: ignore[return-value, unused-ignore]


def names(group: Group) -> list[str]:
    found = sorted({point.name for point in _all().select(group=f"polygraph.{group}")})
    if not found:
        message = f"No entry point of `polygraph.{group}` is installed, not even Polygraph's own."
        raise Refusal("bad-plugin", message, "Install Polygraph with pip or uv; a copy of its source is not enough.")
    return found


@cache
def load(group: Group, name: str) -> Any:
    point = _all().select(group=f"polygraph.{group}")[name]
    try:
        return point.load()
    except Exception as error:
        message = f"The entry point `{name}` of `polygraph.{group}` cannot be loaded: {describe(error)}."
        raise Refusal("bad-plugin", message, f"Mend or uninstall the package that has {point.value}.") from None


def is_built_in(group: Group, name: str) -> bool:
    return _all().select(group=f"polygraph.{group}")[name].module.startswith("polygraph.")


def load_all(group: Group) -> dict[str, Any]:
    return {name: load(group, name) for name in names(group)}
