from dataclasses import dataclass, field
from pathlib import Path

from polygraph.changes.diff.contract import Passage, Side
from polygraph.changes.diff.github.address import Pull
from polygraph.core.evidence import Note


@dataclass
class Change:
    #: Such as `main..working tree`.
    name: str
    old: Side
    new: Side
    passages: list[Passage] = field(default_factory=list)
    #: The user's own folder that corresponds to the trees, if there is one.
    project: Path | None = None
    #: The trees' path within their repository, with no slash at either end. Empty at its top.
    prefix: str = ""
    pull: Pull | None = None
    notes: list[Note] = field(default_factory=list)
