"""Each file's facts on disk, under a hash of its text. Whatever goes wrong here only costs a parse."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import msgspec

from polygraph.core.errors import Refusal
from polygraph.functions.source.facts import Facts
from polygraph.functions.source.syntax import parser

CACHE_FORMAT = 1
_MOST_ENTRIES = 20_000
_DIGEST_BYTES = 16
_MAKERS = ("definitions", "facts", "python_reader", "reader", "recovery", "script_reader", "syntax")


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()[:_DIGEST_BYTES]


@cache
def _version(grammar: str) -> bytes:
    """Changes with the grammar, with Python's own, and with the code that makes facts."""
    language = parser(grammar).language
    shape = (grammar, sys.version_info[:2], language and language.parse_state_count)
    makers = [Path(__file__).with_name(f"{name}.py") for name in _MAKERS]
    return _digest(repr(shape).encode(), *(path.read_bytes() for path in makers if path.is_file()))


class FactCache:
    def __init__(self, root: Path) -> None:
        self._root, self._pruned = root, False

    @staticmethod
    def key(data: bytes, grammar: str) -> str:
        return _digest(_version(grammar), data).hex()

    def get(self, key: str) -> Facts | None:
        with suppress(OSError, msgspec.DecodeError):
            stored = (self._folder / key).read_bytes() if self._folder and (self._folder / key).is_file() else b""
            check, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if check == _digest(key.encode(), body):
                return msgspec.msgpack.decode(body, type=Facts)
        return None

    def put(self, key: str, facts: Facts) -> None:
        if self._folder is None:
            return
        body, draft = msgspec.msgpack.encode(facts), self._folder / f"{key}.{os.getpid()}"
        with suppress(OSError):
            with draft.open("xb") as file:
                file.write(_digest(key.encode(), body) + body)
            draft.replace(self._folder / key)
            if not self._pruned:
                self._pruned = True
                _prune(self._folder)

    @cached_property
    def _folder(self) -> Path | None:
        from polygraph.memory.folder import state_folder

        try:
            (folder := state_folder(self._root) / f"source-{CACHE_FORMAT}").mkdir(exist_ok=True)
        except (OSError, Refusal):
            return None
        return None if folder.is_symlink() else folder  # pruning must not reach anyone else's files


def _prune(folder: Path) -> None:
    entries = list(os.scandir(folder))
    if len(entries) > _MOST_ENTRIES:
        for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: -_MOST_ENTRIES // 2]:
            os.unlink(entry)
