from pathlib import Path
from typing import Annotated, Literal

from polygraph.commands.registry import Help, command
from polygraph.core.evidence import Report
from polygraph.core.files import project_root
from polygraph.core.monitor import Monitor


@command(writes=True)
def dashboard(
    monitor: Monitor,
    *,
    output: Annotated[str | None, Help("Where to write it, in place of .polygraph/dashboard.html.", "FILE")] = None,
    theme: Annotated[
        Literal["auto", "light", "dark"] | None,
        Help("light, dark, or auto to follow the system.  [default: auto]", "THEME"),
    ] = None,
    density: Annotated[
        Literal["comfortable", "compact"] | None, Help("How much room each row takes.  [default: comfortable]")
    ] = None,
    accent: Annotated[str | None, Help("A name such as teal, or #RRGGBB.", "COLOUR")] = None,
) -> Report:
    """Write one HTML page of what is running, what waits on you, recent reviews and the last 14 days.

    Every review rewrites the file, and the page reloads itself. Delete the file to stop that.
    """
    from polygraph.changes.watch.board import make

    options = {"theme": theme, "density": density, "accent": accent}
    return Report("dashboard", answer=make(project_root(Path.cwd()), output, options))
