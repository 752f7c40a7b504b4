"""Which files may import which, from their text alone. It errs towards too many."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath

from polygraph.functions.source.files import searchable_bytes

_LARGEST_FILE = 2**21
_IMPORT = re.compile(
    r"^[ \t]*(?:from\b.*\bimport *\([^)]*|(?:from|import)\b(?:.*\\\n)*.*)"
    r"|(?:\bfrom|\brequire\(|\bimport(?:_module)?\()\s*f?['\"`].*",
    re.M,
)
_OWN_FOLDER = re.compile(r"""from \.+ import|['"][./]+['"]""")


class Imports:
    def __init__(self, tree: Path, files: list[str]) -> None:
        self.files = files
        self.text = cache(lambda file: searchable_bytes(tree / file, _LARGEST_FILE).decode(errors="replace"))
        self.importers = cache(self._importers)
        self._named: dict[str, list[str]] = {}
        for file in files:
            path = PurePosixPath(file)
            for name in {path.stem, path.parent.name} if path.stem in ("__init__", "index") else {path.stem}:
                self._named.setdefault(name.partition(".")[0], []).append(file)
        self._direct = cache(self._imported_by)
        self._reverse: dict[str, set[str]] | None = None

    def _imported_by(self, file: str) -> set[str]:
        written = " ".join(_IMPORT.findall(self.text(file)))
        words = set(re.findall(r"[\w$-]+", written))
        if _OWN_FOLDER.search(written):
            words |= {folder.name for folder in PurePosixPath(file).parents}
        return {other for word in words for other in self._named.get(word, ())}

    def needed_by(self, files: Iterable[str]) -> set[str]:
        """These files, and all that they import."""
        found = set(pending := list(files))
        for file in pending:
            pending += self._direct(file) - found
            found |= self._direct(file)
        return found

    def _importers(self, file: str) -> list[str]:
        """The file, and all that import it."""
        if self._reverse is None:
            self._reverse = {}
            for importer in self.files:
                for other in self._direct(importer):
                    self._reverse.setdefault(other, set()).add(importer)
        found = dict.fromkeys(pending := [file])
        for each in pending:
            pending += (fresh := sorted(self._reverse.get(each, set()) - found.keys()))
            found |= dict.fromkeys(fresh)
        return list(found)
