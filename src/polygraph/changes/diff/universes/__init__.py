"""Gives each side of a diff the interpreter and the packages that it declares. See docs/environments.md."""

from collections.abc import Callable
from pathlib import Path

from polygraph.changes.diff.contract import Side, Universe
from polygraph.changes.diff.universes.installer import Installer
from polygraph.changes.diff.universes.node import build_node
from polygraph.changes.diff.universes.problems import problem
from polygraph.changes.diff.universes.python import PythonBuilder
from polygraph.changes.diff.universes.secrets import without_secrets
from polygraph.functions.languages.contract import Setup

__all__ = ["build_universe"]


def build_universe(
    side: Side,
    setup: Setup,
    languages: set[str],
    project: Path | None,
    with_tests: bool,
    cancelled: Callable[[], bool],
    other: Side | None = None,
) -> Universe:
    """`project` is the user's own folder. Generated files and `node_modules` are added to `side.tree`.

    Give the `other` side: without it, the two may get different Pythons, a raised lower bound runs the same version
    twice, and any failure to install is inconclusive, since the sides may declare different dependencies."""
    universe = Universe(side, environment=without_secrets(setup.environment), readable=(str(side.tree),))
    try:
        installer = Installer(setup.environment, setup.sandbox.level, cancelled)
        if "python" in languages:
            PythonBuilder(universe, installer, setup.python, project).build(other, with_tests)
        if "javascript" in languages:
            build_node(universe, installer, project, other, with_tests)
    except OSError as error:
        problem(universe, f"the environment could not be built: {error}", is_grave=True)
    return universe
