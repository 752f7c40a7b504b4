"""The evidence about a change: what was claimed, what differs, and the ruling."""

from dataclasses import dataclass, field
from typing import Any, Literal

from polygraph.core.evidence import Finding, Location, Subject, Verdict, fold

Ruling = Literal["consistent", "inconsistent", "review", "inconclusive"]
ClaimKind = Literal["kept", "changed", "mended", "faster", "tests", "bumped"]
Source = Literal["title", "description", "commit", "issue", "releases"]
Severity = Literal["high", "medium", "low"]


@dataclass
class Claim:
    kind: ClaimKind
    #: The sentence, as it was written.
    text: str
    source: Source = "description"
    #: Whether it is only implied, as a refactor implies that behaviour is kept.
    implied: bool = False
    status: Literal["confirmed", "contradicted", "unverified"] = "unverified"
    evidence: str = ""


@dataclass
class ChangeWitness:
    #: A program that prints `before` in the old tree and `after` in the new, run from the project's root.
    code: str = ""
    call: str = ""
    before: str = ""
    after: str = ""
    language: str = "python"
    #: What differs: `result`, `type`, `order`, `exception`, `wording`, `arguments`, `state`, `output`, `warnings`,
    #: `hang`, `removed`, `parameters` or `constant`. For a contradicted claim:
    #: `claim`, `speed`, `tests` or `version`.
    aspect: str = "result"


@dataclass
class ChangeFinding(Finding):
    witness: ChangeWitness = field(default_factory=ChangeWitness)  # type: ignore[assignment]
    severity: Severity = "medium"
    standing: Literal["undeclared", "declared", "unclear"] = "undeclared"
    #: The changed lines that cause it.
    cause: list[Location] = field(default_factory=list)
    #: Other public functions in which it shows.
    also: list[str] = field(default_factory=list)


@dataclass
class Bump:
    package: str
    old: str
    new: str
    #: The entries after `old`, up to `new`, as their authors wrote them.
    changelog: str = ""
    #: Where they were found, or else where to read them.
    link: str = ""


@dataclass
class ChangeSubject(Subject):
    findings: list[ChangeFinding] = field(default_factory=list)  # type: ignore[assignment]
    ruling: Ruling = "inconclusive"
    #: Why, in a sentence.
    reason: str = ""
    claims: list[Claim] = field(default_factory=list)
    #: Confirmed differences that are no finding: they are declared, or may be.
    changes: list[ChangeFinding] = field(default_factory=list)
    bumps: list[Bump] = field(default_factory=list)
    #: Each has a `name`, of a file or a function, and the `reason`.
    unexamined: list[dict[str, Any]] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return fold([super().verdict, Verdict.CLEAN if self.ruling == "consistent" else Verdict.INCONCLUSIVE])
