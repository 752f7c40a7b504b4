"""Which files are a project's source, and their text."""

import codecs
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from polygraph.core.errors import Refusal
from polygraph.core.files import MAX_TEXT_BYTES, decode_text, shown
from polygraph.core.walk import project_folders
from polygraph.functions.source.syntax import GRAMMARS, grammar_of

_GENERATED = re.compile(r"\.d\.[cm]?ts$|[.-](min|bundle)\.[cm]?js$", re.I)
_TEST_NAME = re.compile(r"(test_.*|.*_test|tests?|conftest)\.py|(.*[._-](test|spec)|test(-.*)?)\.[cm]?[jt]sx?", re.I)
_COOKIE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_SAMPLE_BYTES, _MINIFIED_LINE = 8192, 500


def source_files(folder: Path) -> list[Path]:
    return sorted(path for path in named_like_source(folder) if not _looks_minified(path))


def named_like_source(folder: Path, most_folders: int | None = None) -> Iterator[Path]:
    """As `source_files`, but unsorted and without opening any."""
    ignored = _ignored_by_git(folder)
    for parent, names in islice(project_folders(folder, ignored), most_folders):
        for name in names:
            if os.path.splitext(name)[1].lower() in GRAMMARS and name[0] != "." and not _GENERATED.search(name):
                path = parent / name
                if path not in ignored and os.path.isfile(path):
                    yield path


def language_of(path: Path) -> str:
    """`python`, `javascript` or `typescript`; or nothing."""
    return (grammar_of(path) or "").replace("tsx", "typescript")


def is_test_file(path: Path) -> bool:
    return bool(_TEST_NAME.fullmatch(path.name)) or path.parent.name in ("tests", "test", "__tests__")


def is_minified(path: Path, data: bytes) -> bool:
    """Whether most of a script's opening is in very long lines of statements."""
    if not path.suffix.lower().endswith("js"):
        return False
    sample = data[:_SAMPLE_BYTES]
    dense = (line for line in sample.splitlines() if len(line) > _MINIFIED_LINE and line.count(b" ") < len(line) / 12)
    return sum(len(line) for line in dense if b"(" in line) > len(sample) / 2


def read_source(path: Path) -> str:
    """The text with `\\n` line endings, whatever its encoding. Refuses what cannot be read."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        message = f"The file cannot be read: {error.strerror}."
        raise Refusal("unreadable-file", message, "Check the path and its permissions.", shown(path)) from None
    cookie = _COOKIE.match(data) if path.suffix.lower() == ".py" else None
    if cookie and len(data) <= MAX_TEXT_BYTES:
        name = cookie[1].decode()
        try:
            data = data.decode(re.sub(r"-(unix|dos|mac)$", "", name)).encode()
        except (LookupError, ValueError):
            message = f"The file is not in `{name}`, the encoding that it declares."
            raise Refusal("unreadable-file", message, "Mend the `coding` comment.", shown(path), 1) from None
    try:
        return decode_text(data, "")
    except Refusal as error:
        raise Refusal(error.slug, error.message, error.remedy, shown(path), error.line) from None


def searchable_bytes(path: Path, most: int) -> bytes:
    """The file as UTF-8, cheaply, for looking for a name. Empty if it is unreadable or longer than `most`."""
    try:
        with open(path, "rb") as file:
            data = file.read() if os.fstat(file.fileno()).st_size <= most else b""
        recoded = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _COOKIE.match(data)
        return read_source(path).encode() if recoded else data
    except (OSError, Refusal):
        return b""


def _looks_minified(path: Path) -> bool:
    if not path.suffix.lower().endswith("js"):
        return False
    try:
        with path.open("rb") as file:
            return is_minified(path, file.read(_SAMPLE_BYTES))
    except OSError:
        return False  # so that it is refused by name, and not passed over


def _ignored_by_git(folder: Path) -> set[Path]:
    """Nothing if git is missing, or ignores the folder itself: whoever names that means it."""
    absolute = Path(os.path.abspath(folder))
    if not any(os.path.exists(parent / ".git") for parent in (absolute, *absolute.parents)):
        return set()
    import subprocess

    # A repository's fsmonitor setting is a command, which must not run.
    words = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "-oi", "--exclude-standard", "--directory"]
    try:
        listed = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return set()
    ignored = {folder / os.fsdecode(name) for name in listed.split(b"\0") if name}
    return set() if folder in ignored else ignored
