import shutil
from pathlib import Path

from polygraph.changes.diff.contract import Passage, Side
from polygraph.changes.diff.sides.change import Change
from polygraph.core.files import read_text


def open_change(
    target: str | None, old: str | None, new: str | None, description: str | None, scratch: Path, python: str | None
) -> Change:
    assert old and new
    sides = []
    for name, text in (("old", old), ("new", new)):
        if "==" in text:
            from importlib import import_module

            module = import_module("polygraph.changes.diff.universes.releases")
            sides.append(module.fetch_release(text, scratch / name, python))
            continue
        shutil.copytree(text, scratch / name, ignore=shutil.ignore_patterns(".git", "__pycache__", "node_modules"))
        sides.append(Side(text, scratch / name))
    passages = [Passage("releases", "")] if "==" in old else []
    if description:
        title, _, body = read_text(Path(description)).partition("\n")
        passages = [Passage("title", title), Passage("description", body)]
    return Change(f"{old}..{new}", sides[0], sides[1], passages, Path(new).absolute() if "==" not in new else None)
