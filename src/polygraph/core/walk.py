"""Walking a project's folders, past those that hold none of its own source."""

import os
from collections.abc import Container, Iterator
from pathlib import Path

INSTALLED = ("node_modules", "site-packages", "dist-packages")
_BUILT = ("__pycache__", "build", "dist")


def project_folders(folder: Path, ignored: Container[Path] = ()) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with the names of its files, both in order. Links to folders are not followed."""
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        folders[:] = sorted(name for name in folders if here / name not in ignored and _is_own(here / name))
        yield here, sorted(files)


def _is_own(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in INSTALLED:
        return False
    if folder.name in _BUILT:
        return os.path.exists(folder / "__init__.py")
    return not os.path.exists(folder / "pyvenv.cfg")
