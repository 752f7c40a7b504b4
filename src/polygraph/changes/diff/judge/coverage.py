"""How much of a change the experiments ran."""

from dataclasses import dataclass, field

from polygraph.changes.diff.edits.hunks import Hunk
from polygraph.changes.diff.edits.reach import Cause, Lines
from polygraph.changes.diff.edits.survey import Edits
from polygraph.changes.diff.experiments.campaign import Campaign
from polygraph.core.evidence import Location

_LEAST_SHARE = 0.6


@dataclass
class Coverage:
    """A line is the start of a statement: a changed one, or one that uses a changed value, file or package."""

    lines: int = 0
    run: int = 0
    missed: list[Location] = field(default_factory=list)
    #: The functions, values and packages of whose changes nothing ran.
    untouched: list[str] = field(default_factory=list)

    parts: int = 0
    #: The share of all such parts that may go untouched.
    tolerance: float = 0

    @property
    def has_gaps(self) -> bool:
        return len(self.untouched) > self.tolerance * self.parts

    @property
    def is_thorough(self) -> bool:
        return not self.has_gaps and self.run >= _LEAST_SHARE * self.lines


def measure(edits: Edits, campaigns: list[Campaign], *, is_scoped: bool) -> Coverage:
    ran = [{line for each in campaigns for line in each.bench.ran[side]} for side in (0, 1)]
    for side in (0, 1):
        early = {line for each in campaigns for line in each.bench.ran_on_import[side]}
        ran[side] |= early & {line for hunk in edits.hunks if hunk.owner for line in hunk.watched[side]}
    reached = {cause for each in campaigns for aim in each.aims for cause in aim.exposure.causes}
    counted: set[tuple[int, str, int]] = set()
    touched: dict[str, bool] = {}
    for cause in edits.causes:
        has_run = any(cause.watched[side] & ran[side] for side in (0, 1))
        is_new_or_gone = isinstance(cause, Hunk) and cause.is_whole
        if any(cause.watched) and (has_run or not is_new_or_gone) and (cause in reached or not is_scoped):
            side = int(bool(cause.watched[1]))
            counted |= {(side, *line) for line in _own_lines(cause, side, ran[side])}
            touched[_label(cause, edits)] = touched.get(_label(cause, edits), False) or has_run
    missed = sorted((file, line, side) for side, file, line in counted if (file, line) not in ran[side])
    places = [
        Location(file, line, edits.documents[str(edits.trees[side] / file)].line(line).strip())
        for file, line, side in missed
    ]
    return Coverage(
        len(counted),
        len(counted) - len(missed),
        places,
        [name for name, has_run in touched.items() if not has_run],
        len(touched),
    )


def _own_lines(cause: Cause, side: int, ran: Lines) -> Lines:
    """A value that is used in many places has been tried once any of them has run."""
    lines = cause.watched[side]
    return lines if isinstance(cause, Hunk) and cause.owner else (lines & ran) or set(sorted(lines)[:1])


def _label(cause: Cause, edits: Edits) -> str:
    return f"{cause.file}::{cause.owner}" if isinstance(cause, Hunk) and cause.owner else str(edits.location(cause))
