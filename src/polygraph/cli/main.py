"""The entry point. A hook runs after each edit that an agent makes, so nothing is imported before it is told apart."""

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

#: Python's own figure has it look for garbage a hundred times while it imports, and find none.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def run(words: list[str]) -> int:
    if words[:1] == ["hook"] and words[1:] not in (["--help"], ["-h"]):
        from polygraph.changes.watch.hook import handle_standard_input

        handle_standard_input()
        return 0  # 2 would erase the user's prompt, or keep the agent from stopping
    if words == ["--version"]:
        from polygraph import __version__

        print(f"polygraph, version {__version__}")
        return 0
    from polygraph.cli.line import run_command

    return run_command(words)


def main() -> "NoReturn":
    if sys.argv[1:2] == ["hook"]:
        gc.disable()  # it is over in a moment, a tenth of which would go on collections
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:  # noqa: SIM105
            stream.flush()
        except OSError:
            pass
    os._exit(status)  # everything is closed by now, and unloading LLVM takes longer than a small check
