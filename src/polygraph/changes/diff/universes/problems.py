"""How trouble with an environment is reported."""

from polygraph.changes.diff.contract import Universe
from polygraph.changes.diff.universes.secrets import without_logins
from polygraph.core.evidence import Note, Verdict

_REMEDY = "Check that the project installs on this machine, and that the package index can be reached."


def problem(universe: Universe, message: str, remedy: str = _REMEDY, *, is_grave: bool = False) -> None:
    """It is grave if the comparison may miss what the change is about."""
    text = without_logins(f"In {universe.side.label}, {message}.")
    verdict = Verdict.INCONCLUSIVE if is_grave else Verdict.CLEAN
    universe.problems.append(Note("environment", text, remedy=remedy, verdict=verdict))
