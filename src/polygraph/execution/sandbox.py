"""What a worker may touch."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["bubblewrap", "landlock", "hook"]


@dataclass(frozen=True)
class Sandbox:
    level: Level
    network: bool = False
    subprocesses: bool = False
    #: Absolute paths that may be written, besides the scratch folder.
    writable: tuple[str, ...] = ()
    #: Absolute paths that must stay readable, wherever they lie.
    readable: tuple[str, ...] = ()
