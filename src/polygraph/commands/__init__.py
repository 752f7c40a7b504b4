"""One typed function for each command. The registry imports each when it is first asked for."""

from polygraph.commands.registry import COMMANDS

__all__ = ["COMMANDS"]
