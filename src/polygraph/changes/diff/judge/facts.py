"""What the experiments leave for the judge."""

from dataclasses import dataclass, field

from polygraph.changes.diff.contract import Entry, Example
from polygraph.changes.diff.edits.hunks import Hunk, name_of
from polygraph.changes.diff.experiments.campaign import Campaign, Trial
from polygraph.changes.diff.experiments.clusters import Cluster
from polygraph.changes.diff.experiments.speed import Timing
from polygraph.changes.diff.experiments.suites import Outcomes
from polygraph.core.change import ChangeFinding


@dataclass(eq=False)
class Item:
    """A confirmed difference. One in the interface has no cluster."""

    finding: ChangeFinding
    cluster: Cluster | None = None
    is_module_gone: bool = False
    #: The claims that declare it.
    declared_by: list[Entry] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        """Those by which a description may speak of it: its function, its callers, and what holds its cause."""
        hunks = [each for each in self.cluster.causes if isinstance(each, Hunk)] if self.cluster else []
        held = [each.owner or name_of([*each.nodes[1], *each.nodes[0]][0]) for each in hunks]
        if self.finding.witness.aspect == "removed":  # and the module that went with it
            steps = self.finding.name.split(".")
            held = [".".join(steps[:count]) for count in range(1, len(steps))] if self.is_module_gone else []
            held += [self.finding.location.file or ""] * self.is_module_gone
        return {self.finding.name, *self.finding.also, *(each.replace("/", ".") for each in held if each)}


def is_named(names: list[str], dotted: set[str]) -> bool:
    """Whether one of a claim's names is one of these, or the class that holds it."""
    classes = {owner for each in dotted if (owner := each.rpartition(".")[0]).rpartition(".")[2][:1].isupper()}
    return any(f".{each}".endswith(f".{name}") for name in names for each in dotted | classes)


@dataclass
class Facts:
    campaigns: list[Campaign] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    trials: list[tuple[Entry, Example, Trial]] = field(default_factory=list)
    timings: list[tuple[Entry, Timing]] = field(default_factory=list)
    tests: Outcomes = field(default_factory=Outcomes)

    @property
    def compared(self) -> int:
        return sum(aim.experiment.compared for each in self.campaigns for aim in each.aims if aim.experiment)
