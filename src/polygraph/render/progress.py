"""A live line on standard error for long searches. Nothing is shown unless that is a terminal."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from polygraph.core.monitor import Progress
from polygraph.core.resources import show_size

_QUIET_SECONDS = 0.5


def progress_line(progress: Progress) -> str:
    rate = progress.states / max(progress.seconds, 1e-9)
    figures = f"{progress.states:,} states, {rate:,.0f}/s, depth {progress.depth}, {show_size(progress.memory)}"
    return f"{figures}, {progress.seconds:.0f} s: {progress.activity} {progress.subject}"


@contextmanager
def live_progress() -> Iterator[Callable[[Progress], None]]:
    live: Any = None

    def show(progress: Progress) -> None:
        nonlocal live
        if live is None and progress.seconds < _QUIET_SECONDS:
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if live is None:
            live = Live(console=Console(stderr=True), transient=True, refresh_per_second=5, redirect_stdout=False)
            live.start()
        live.update(Text(progress_line(progress), no_wrap=True, overflow="ellipsis"))

    try:
        yield show if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else lambda progress: None
    finally:
        if live is not None:
            live.stop()
