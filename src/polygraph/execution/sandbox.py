"""What a worker may touch, and which ways of enforcing it this computer has."""

from dataclasses import dataclass
from typing import Literal, get_args

from polygraph.core.errors import Refusal, suggest

Level = Literal["bubblewrap", "landlock", "hook"]
#: From the strongest.
LEVELS: tuple[Level, ...] = get_args(Level)


@dataclass(frozen=True)
class Sandbox:
    level: Level
    network: bool = False
    subprocesses: bool = False
    #: Absolute paths that may be written, besides the scratch folder.
    writable: tuple[str, ...] = ()
    #: Absolute paths that must stay readable, wherever they lie.
    readable: tuple[str, ...] = ()


def _obstacle(level: Level) -> str:
    from polygraph.execution import bubblewrap, kernel

    if level == "bubblewrap":
        return bubblewrap.trial().obstacle
    if level == "landlock" and not kernel.landlock_version():
        return "it needs Linux 5.13 or later, with Landlock turned on"
    return ""


def strongest_level() -> Level:
    return next(level for level in LEVELS if not _obstacle(level))


def require_level(level: str) -> Level:
    """The level of this name, if it works here."""
    if level not in LEVELS:
        raise Refusal("bad-option", f"There is no sandbox level `{level}`.", suggest(level, LEVELS))
    if obstacle := _obstacle(level):
        remedy = f"Leave out --sandbox to use the strongest level that works here, which is `{strongest_level()}`."
        raise Refusal("no-sandbox", f"The `{level}` sandbox is not available: {obstacle}.", remedy)
    return level
