"""Reads the claims that a description makes, by rules.

`blocks` takes Markdown apart and drops what the author did not say. `text` hides code from the rules for English,
which are the tables in `phrases`. `reader` walks one passage; `reading` weighs the passages against each other.
"""

from collections.abc import Collection

from polygraph.changes.diff.contract import Entry, Passage


def read_claims(passages: list[Passage], known: Collection[str]) -> list[Entry]:
    """`known` has the project's bare and dotted names."""
    if not passages:  # the rules take a tenth of a second to compile
        return []
    from polygraph.changes.diff.ledger import reading

    return reading.read_claims(passages, known)


def snippets(passages: list[Passage]) -> list[str]:
    if not passages:
        return []
    from polygraph.changes.diff.ledger import reading

    return reading.snippets(passages)
