"""The archive's format: a header, one line for each instance with its journal, and a line that counts them.

Rows are kept as the database had them, so states and arguments are JSON texts in the value codec's form.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.files import shown
from polygraph.machines.runtime.rows import EntryRow, InstanceRow

ARCHIVE_FORMAT = 1
_KIND = "polygraph-archive"
_LONGEST_HEADER, _LONGEST_LINE = 1000, 2**30


@dataclass
class Archived:
    """`views.instance_of` and `views.entry_of` parse its texts."""

    instance: InstanceRow
    journal: list[EntryRow]


def archive_lines(records: Iterable[Archived]) -> Iterator[bytes]:
    yield msgspec.json.encode({"kind": _KIND, "format": ARCHIVE_FORMAT}) + b"\n"
    count = 0
    for record in records:
        if len(line := msgspec.json.encode(record) + b"\n") >= _LONGEST_LINE:
            message = f"`{record.instance.id}` and its journal are over 1 GiB, which no archive can hold."
            raise Refusal("bad-archive", message, "Leave that instance in the database.")
        yield line
        count += 1
    yield msgspec.json.encode({"instances": count}) + b"\n"


def is_archive(path: Path) -> bool:
    """By its first line. False too if it cannot be read."""
    try:
        with path.open("rb") as file:
            return _header(file.readline(_LONGEST_HEADER)) is not None
    except OSError:
        return False


def read_archive(path: Path) -> Iterator[Archived]:
    """One instance at a time. It refuses at a damaged line, and at the end of a file that was cut short."""
    count, is_whole = 0, False
    try:
        with path.open("rb") as file:
            if (header := _header(file.readline(_LONGEST_HEADER))) is None:
                raise _damaged("The file is no archive.", path, 1)
            if header["format"] > ARCHIVE_FORMAT:
                raise newer_format("archive", header["format"], shown(path), 1)
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 2):
                if len(line) == _LONGEST_LINE:
                    raise _damaged("The line is longer than 1 GiB.", path, number)
                if not line.strip():
                    continue
                try:
                    found = msgspec.json.decode(line)
                    is_whole = found == {"instances": count}
                    record = None if is_whole else msgspec.convert(found, Archived)
                except (ValueError, RecursionError, msgspec.MsgspecError) as error:
                    raise _damaged(f"The line is damaged, or one before it is lost: {error}.", path, number) from None
                if record:
                    count += 1
                    yield record
    except OSError as error:
        message = f"The file cannot be read: {error.strerror}."
        raise Refusal("unreadable-file", message, "Check the path and its permissions.", shown(path)) from None
    if not is_whole:
        raise _damaged("The archive is cut short.", path, None)


def _header(line: bytes) -> dict[str, Any] | None:
    try:
        found = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return found if type(found) is dict and found.get("kind") == _KIND and type(found.get("format")) is int else None


def _damaged(message: str, path: Path, line: int | None) -> Refusal:
    return Refusal("bad-archive", message, "Give a whole file that `polygraph run archive` wrote.", shown(path), line)
