"""An audit's folder. What is in it is used again, so a second run needs no model."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.files import project_root, read_text, shown, write_text
from polygraph.machines.audit.source import Source
from polygraph.machines.corpus.windows import TRACE_FORMAT, Window
from polygraph.memory.folder import state_folder

AUDIT_FORMAT = 1
_ELSEWHERE = "Give --output a new or empty folder."


class StandIn(msgspec.Struct):
    replaces: str
    behaviour: str = ""


class Manifest(msgspec.Struct):
    format: int
    source: str
    #: A digest of each file as a model wrote it. One that differs is the user's now, and is never replaced.
    drafts: dict[str, str] = {}
    stand_ins: list[StandIn] = []
    outside_actions: list[str] = []
    scenarios: list[list[tuple[str, Any]]] = []


class Saved:
    """Nothing is written until there is something to keep."""

    def __init__(self, source: Source, folder: str | None) -> None:
        self.folder = Path(os.path.abspath(folder)) if folder else _default_folder(source)
        self._suffix = ".py" if source.language == "python" else ".mjs"
        self.contract, self.rules = self.folder / "contract.json", self.folder / f"invariants{self._suffix}"
        self.harness, self.traces = self.folder / f"harness{self._suffix}", self.folder / "traces"
        self.tabulated, self._index = self.folder / "tabulated.py", self.folder / "audit.json"
        self.manifest = self._read(source.name)

    def _read(self, name: str) -> Manifest:
        if not os.path.isfile(self._index):
            if os.path.exists(self.folder) and (not self.folder.is_dir() or any(self.folder.iterdir())):
                raise Refusal("bad-audit", "It holds something other than an audit.", _ELSEWHERE, shown(self.folder))
            return Manifest(AUDIT_FORMAT, name)
        where = shown(self._index)
        try:
            given = json.loads(read_text(self._index))
            if given["format"] > AUDIT_FORMAT:
                raise newer_format("audit", given["format"], where)
            manifest = msgspec.convert(given, Manifest)
        except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError) as error:
            raise Refusal(
                "bad-audit", f"The file is damaged ({error}).", f"Restore it. Or: {_ELSEWHERE}", where
            ) from None
        if manifest.source != name:
            raise Refusal("bad-audit", f"This is the audit of {manifest.source}.", _ELSEWHERE, where)
        return manifest

    @property
    def exists(self) -> bool:
        return os.path.isfile(self._index)

    def specification(self, number: int) -> Path:
        return self.folder / "specifications" / f"specification_{number}{self._suffix}"

    def is_draft(self, file: Path) -> bool:
        """Whether it is just as a model wrote it."""
        digest = self.manifest.drafts.get(self._name(file)) if file.is_relative_to(self.folder) else None
        return digest is not None and file.is_file() and digest == _digest(read_text(file))

    def keep(self, file: Path, text: str, *, is_draft: bool = True) -> None:
        if is_draft:
            self.manifest.drafts[self._name(file)] = _digest(text)
        write_text(self._index, msgspec.json.format(msgspec.json.encode(self.manifest)).decode() + "\n")
        write_text(file, text)

    def keep_traces(self, recorded: Iterable[list[Window]], given: list[Path]) -> None:
        """In place of the last run's. Each of `recorded` is one life of the real code."""
        lines = (_line(window, life) for life, windows in enumerate(recorded, 1) for window in windows)
        self.keep(self.traces / "recorded.ndjson", "".join(lines), is_draft=False)
        try:
            for old in self.traces.glob("given-*"):
                old.unlink()
            for number, file in enumerate(given, 1):
                shutil.copyfile(file, self.traces / f"given-{number}-{file.stem}.ndjson")
        except OSError as error:
            message = f"The traces cannot be copied here: {error.strerror}."
            raise Refusal("unwritable-file", message, _ELSEWHERE, shown(self.traces)) from None

    def _name(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()


def _default_folder(source: Source) -> Path:
    try:
        return state_folder(project_root(source.path)) / "audits" / source.name
    except OSError as error:
        raise Refusal("unwritable-file", f"The audit cannot be saved: {error.strerror}.", _ELSEWHERE) from None


def _digest(text: str) -> str:
    return hashlib.sha256(text.replace("\r\n", "\n").encode(errors="backslashreplace")).hexdigest()[:16]


def _line(window: Window, life: int) -> str:
    step = {"pre": window.pre, "action": window.action, "data": window.data, "post": window.post}
    rejected = {} if window.rejected is None else {"rejected": window.rejected}
    return json.dumps({"format": TRACE_FORMAT, "instance": life, **step, **rejected}) + "\n"
