import os
import sys

# `python -m` puts the working folder first, where a queue.py of the user's would hide the standard library's.
sys.path[:] = [entry for at, entry in enumerate(sys.path) if at or entry != os.getcwd()]

from polygraph.cli.main import main  # noqa: E402

main()
