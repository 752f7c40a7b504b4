"""Reads the claims that a description makes, by rules.

`blocks` takes Markdown apart and drops what the author did not say. `text` hides code from the rules for English,
which are the tables in `phrases`. `reader` walks one passage; `reading` weighs the passages against each other.
"""

from polygraph.changes.diff.ledger.reading import read_claims, snippets

__all__ = ["read_claims", "snippets"]
