"""One typed function for each command. Importing this package registers them all, and loads nothing heavy."""

from polygraph.commands import check, rerun
from polygraph.commands.registry import COMMANDS

__all__ = ["COMMANDS", "check", "rerun"]
