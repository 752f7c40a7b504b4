"""Turns what the user named into two private trees, and what was said about the change."""

from polygraph.changes.diff.sides.change import Change, open_change

__all__ = ["Change", "open_change"]
