"""Which of a project's files have a word in them. Bytes are searched, so that nothing need be parsed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from polygraph.core.files import MAX_TEXT_BYTES
from polygraph.functions.source.files import is_minified, is_test_file, named_like_source, searchable_bytes

_MOST_FOLDERS, _MOST_FILES, _MOST_BYTES, _LARGEST_FILE = 5_000, 10_000, 64 * 2**20, 2**20
#: For more words than this, splitting each file into its words is quicker than a search for each.
_FEW_WORDS = 24
_WORD = re.compile(rb"[\w$\x80-\xff]+")


class Mentions:
    def __init__(self, root: Path, unsaved: Mapping[Path, str], also: Iterable[Path], *, bounded: bool) -> None:
        self._root, self._unsaved, self._also, self._bounded = root, unsaved, list(also), bounded
        self._data: dict[Path, bytes] = {}
        self._orders: dict[tuple[Path, bool], list[Path]] = {}
        self._bytes_read = 0

    def update(self, file: Path) -> None:
        self._bytes_read -= len(self._data.pop(file, b""))
        if file not in self._also:
            self._also.append(file)
            self._orders = {}

    def files(self, words: set[str], near: Path) -> Iterator[Path]:
        """Those in the language of `near`: the nearest first, and tests before their neighbours."""
        wanted = {word.lstrip("#").encode(errors="replace") for word in words}
        plain = {word for word in wanted if _WORD.fullmatch(word)} if len(wanted) > _FEW_WORDS else set()
        searched = [(word, _as_whole_word(word)) for word in wanted - plain]
        for path in self._ordered(near) if wanted else ():
            data = self._bytes(path)
            if any(word in data and pattern.search(data) for word, pattern in searched) or (
                plain and not plain.isdisjoint(_WORD.findall(data))
            ):
                yield path

    @cached_property
    def _walked(self) -> list[Path]:
        return list(named_like_source(self._root, _MOST_FOLDERS if self._bounded else None))

    def _ordered(self, near: Path) -> list[Path]:
        python, home = near.suffix == ".py", near.parent.parts

        def distance(path: Path) -> tuple[int, bool, tuple[str, ...]]:
            shared = sum(takewhile(bool, map(str.__eq__, home, path.parts)))
            return -shared, not is_test_file(path), path.parts

        if (asked := (near.parent, python)) not in self._orders:
            files = sorted((f for f in {*self._walked, *self._also} if (f.suffix == ".py") == python), key=distance)
            self._orders[asked] = list(islice(files, _MOST_FILES if self._bounded else None))
        return self._orders[asked]

    def _bytes(self, path: Path) -> bytes:
        if path in self._unsaved:
            return self._unsaved[path].encode(errors="replace")
        if path not in self._data and not (self._bounded and self._bytes_read > _MOST_BYTES):
            data = searchable_bytes(path, _LARGEST_FILE if self._bounded else MAX_TEXT_BYTES)
            self._data[path] = b"" if is_minified(path, data) else data
            self._bytes_read += len(self._data[path])
        return self._data.get(path, b"")


def _as_whole_word(word: bytes) -> re.Pattern[bytes]:
    """The word comes first and its left edge is checked afterwards, which lets the search skip ahead."""
    escaped = re.escape(word)
    return re.compile(escaped + rb"(?!\w)(?<!\w" + escaped + rb")" if _WORD.fullmatch(word) else escaped)
