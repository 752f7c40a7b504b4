import os
import shutil
import subprocess
from functools import cache
from pathlib import Path


@cache
def old_python():
    """CPython 3.9, the oldest that can run a probed function."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    named = os.environ.get("POLYGRAPH_OLD_PYTHON")
    for candidate in filter(None, (named, *pyenv.glob("versions/3.9*/bin/python"), shutil.which("python3.9"))):
        if subprocess.run([candidate, "-V"], capture_output=True, text=True).stdout.startswith("Python 3.9."):
            return str(candidate)
    raise AssertionError("The tests need CPython 3.9. Put python3.9 on PATH, or name it in POLYGRAPH_OLD_PYTHON.")
