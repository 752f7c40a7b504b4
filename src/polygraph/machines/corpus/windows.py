"""Streams a corpus of traces: NDJSON files in which each line is one step, with the state before and after it."""

import codecs
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.files import shown
from polygraph.core.parsing import finite, require_shallow

#: A window may say which format it is in. One that does not is in the first.
TRACE_FORMAT = 1
SUFFIXES = (".ndjson", ".jsonl")
MAX_LINE = 16 * 2**20
_SHAPE = 'Write each step as {"pre": {...}, "action": "NAME", "data": {...}, "post": {...}} on one line.'


@dataclass(slots=True)
class Window:
    """`pre`, `data` and `post` are in the value codec's form, of which plain JSON is a part."""

    file: str
    line: int
    pre: dict[str, Any]
    action: str
    data: Any
    post: dict[str, Any]
    #: The reason, if the system said that it refused the step.
    rejected: Any = None
    #: Tells apart the objects whose steps one file interleaves. A scenario is a file's windows for one instance.
    instance: str | None = None
    #: Whether its scenario is known to stop here, short of a terminal state.
    unfinished: bool = False


def corpus_files(path: Path) -> list[Path]:
    """One file, or those directly in a folder, by name."""
    if not os.path.exists(path):
        raise Refusal("missing-file", "There is no such file or folder.", "Give a trace file or folder.", shown(path))
    if not path.is_dir():
        return [path]
    try:
        files = sorted(p for p in path.iterdir() if p.suffix.lower() in SUFFIXES and p.name[0] != "." and p.is_file())
    except OSError as error:
        raise _unreadable(path, error) from None
    if not files:
        remedy = "Give the folder that holds them, or one file. Folders within it are not read."
        raise Refusal("no-traces", "The folder has no .ndjson or .jsonl file.", remedy, shown(path))
    return files


def read_windows(path: Path) -> Iterator[Window]:
    """Every window of a corpus. Refuses at the first line that is not one."""
    for file in corpus_files(path):
        for window in scan(file):
            if isinstance(window, Refusal):
                raise window
            yield window


def scan(file: Path) -> Iterator[Window | Refusal]:
    """For each line that is not blank: its window, or what is wrong with it."""
    name = shown(file)
    try:
        with file.open("rb") as data:
            is_wide = data.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8", "surrogateescape")
            with open(data.fileno(), encoding=encoding, errors=errors, closefd=False) as text:
                if data.seekable():
                    text.seek(0)
                number = 0
                while line := text.readline(MAX_LINE):
                    number += 1
                    if len(line) == MAX_LINE:
                        raise Refusal("bad-trace", "The line is longer than 16 MiB.", _SHAPE, name, number)
                    if stripped := line.strip("\ufeff \t\n\x1a"):  # files that were joined keep their marks
                        yield _window(stripped, name, number, is_torn=line[-1] != "\n")
    except OSError as error:
        raise _unreadable(file, error) from None


def _unreadable(path: Path, error: OSError) -> Refusal:
    message = f"It cannot be read: {error.strerror}."
    return Refusal("unreadable-file", message, "Check the path and its permissions.", shown(path))


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_parse = json.JSONDecoder(parse_constant=_no_constant, parse_float=finite).decode


def _window(text: str, file: str, line: int, *, is_torn: bool) -> Window | Refusal:
    try:
        require_shallow(record := _parse(text), text)
        if not text.isascii():
            text.encode()
    except UnicodeError:
        return Refusal("unreadable-file", "The line is not UTF-8 text.", "Save the file as UTF-8.", file, line)
    except (ValueError, RecursionError) as error:
        if is_torn and text[0] == "{" and text[-1] != "}":
            remedy = "Its writer was probably stopped half way. Delete the line."
            return Refusal("bad-trace", "The last line is cut off.", remedy, file, line)
        cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        cause = "it is nested too deep" if isinstance(error, RecursionError) else cause
        return Refusal("bad-trace", f"The line is not valid JSON: {cause}.", _SHAPE, file, line)
    if type(record) is not dict:
        return Refusal("bad-trace", "The line is not a JSON object.", _SHAPE, file, line)
    if type(version := record.get("format")) is int and version > TRACE_FORMAT:
        return newer_format("trace", version, file, line)
    for key, kind, noun in (("pre", dict, "an object"), ("action", str, "a string"), ("post", dict, "an object")):
        if type(record.get(key)) is not kind:
            problem = f"is not {noun}" if key in record else "is missing"
            return Refusal("bad-trace", f"`{key}` {problem}.", _SHAPE, file, line)
    data, instance = record.get("data"), record.get("instance")
    return Window(
        file,
        line,
        record["pre"],
        record["action"],
        {} if data is None else data,
        record["post"],
        record.get("rejected"),
        None if instance is None else str(instance),
        record.get("unfinished") is True,
    )
