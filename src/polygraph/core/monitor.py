"""The line between a running command and whoever waits for it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    subject: str
    activity: str
    states: int
    depth: int
    memory: int
    seconds: float


@dataclass
class Monitor:
    """A surface sets `cancelled`; the command then ends soon, with what it has."""

    show: Callable[[Progress], None] = lambda progress: None
    cancelled: bool = False
