"""Saves a table search as it goes, and carries one on.

The states are saved, and the tables are not: the misses that made them are. They are run again on resuming, which
rebuilds what the workers knew, and shows that the code still gives the same answers.
"""

import glob
import json
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from polygraph.core.display import plural
from polygraph.core.errors import Fault, Refusal
from polygraph.core.evidence import Note, Verdict
from polygraph.core.files import shown
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import WorkerDied
from polygraph.machines.check.checkpoint_file import Sections, damaged, refuse, stale, write_sections
from polygraph.machines.check.explore import Exploration
from polygraph.machines.check.inputs import HOME, WATCHED_SERVICE, Inputs, digest_of, request_of, tool_print
from polygraph.machines.check.lowered import LoweredRun
from polygraph.machines.check.run import Check
from polygraph.machines.check.session import Session
from polygraph.machines.search.mark import Mark

if TYPE_CHECKING:
    from polygraph.machines.lowering.tabulator import Miss
    from polygraph.machines.tables.resumable import ResumableSearch
    from polygraph.machines.tables.search import TableSearch

#: Between two saves the search runs this long, and at least so many times as long as the last save took.
SECONDS_BETWEEN_SAVES, _SEARCHING_PER_SAVING = 30.0, 20
#: The settings that decide which states are searched. Time, memory and threads may differ from run to run.
_FIXED = ("max_states", "max_depth", "keep_going", "engine", "symmetry")
#: Of memory, for each byte saved: the states, and their hash tables at the lowest load.
_MEMORY_PER_BYTE = 3
#: With these notes, a search that ended is still worth keeping.
_CUT_SHORT = {"liveness-undecided", "interrupted"}


@dataclass
class _Header:
    #: A digest of each thing that must not change, under the words that name it.
    request: dict[str, str]
    inputs: Inputs
    mark: Mark
    levels: list[int]
    words: int
    reviewed: tuple[int, int]
    tool: str


@dataclass
class _Call:
    """What the workers were asked: to fill `misses`, or else to examine a `stuck` state."""

    level: int
    misses: list[tuple[int, int, int, int]] = field(default_factory=list)
    stuck: tuple[int, int] | None = None
    answer: str = ""


class CheckpointedCheck(Check):
    def __init__(self, session: Session, *, path: Path, resume: bool, profile: bool) -> None:
        super().__init__(session, profile)
        session.service = WATCHED_SERVICE
        self.path, self._resume = path, resume
        self.since = time.time_ns()
        self.earlier: tuple[_Header, list[_Call], Sections] | None = None
        self._run: _KeptRun | None = None

    def run(self) -> None:
        session = self.session
        fixed = {f"--{name.replace('_', '-')}": getattr(session.settings, name) for name in _FIXED}
        fixed["--no-symmetry"] = fixed.pop("--symmetry")
        asked = request_of(session.target) | fixed
        self.request = {name: digest_of(value) for name, value in asked.items()}
        self._require_a_place()
        with ExitStack() as closing:
            if self._resume:
                self.earlier = self._open(closing)
            try:
                super().run()
            except Halt:
                self._conclude()
                raise
        self._conclude()

    def _require_a_place(self) -> None:
        if self.path.exists() and not self._resume:
            remedy = "Add --resume to carry on from it, or delete it, or name another file."
            raise refuse(self.path, "The checkpoint's file exists already.", remedy)
        try:
            tempfile.TemporaryFile(dir=self.path.parent).close()
            for draft in self.path.parent.glob(f".{glob.escape(self.path.name)}.[0-9]*.tmp"):
                draft.unlink()  # of a save that was killed
        except OSError as error:
            message = f"The file cannot be written: {error.strerror}."
            raise Refusal("unwritable-file", message, "Choose another path.", shown(self.path)) from None

    def _open(self, closing: ExitStack) -> tuple[_Header, list[_Call], Sections]:
        try:
            sections = Sections(self.path, closing.enter_context(self.path.open("rb")))
            header = msgspec.convert(json.loads(sections.read()), _Header)
            for name, digest in self.request.items():
                if header.request.get(name) != digest:
                    message = f"The checkpoint was saved with something else for {name}."
                    raise stale(self.path, message)
            if changed := header.inputs.changed():
                message = f"`{shown(changed)}` has changed since the checkpoint's search began."
                raise stale(self.path, message)
            calls = msgspec.convert(json.loads(zlib.decompress(sections.read())), list[_Call])
            if sections.lengths_left() != [header.mark.states * header.words * 8, header.mark.states * 4]:
                raise damaged(self.path)
        except OSError as error:
            message = f"The checkpoint cannot be read: {error.strerror}."
            raise refuse(self.path, message, "Check the path, or leave out --resume to begin the search.") from None
        except (ValueError, RecursionError, msgspec.ValidationError, zlib.error):
            raise damaged(self.path) from None
        return header, calls, sections

    def _search(self) -> dict[str, Any]:
        if len(names := self.session.description["machines"]) > 1:
            self.session.description["machines"] = names[:1]
            message, remedy = "A checkpoint is of one machine, and the file has several.", f"Give FILE::{names[0]}."
            raise Refusal("bad-option", message, remedy, shown(self.session.target.file))
        return super()._search()

    def _lowered_run(self) -> LoweredRun:
        self._run = _KeptRun(self.exploration, self)
        return self._run

    def _conclude(self) -> None:
        run, subject, name = self._run, self.subject, shown(self.path)
        if run and run.resumed is not None:
            subject.stats["resumed"] = run.resumed
            subject.notes.append(Note("resumed", f"The search carried on from {plural(run.resumed, 'state')}."))
        codes = {note.code for note in subject.notes if note.verdict is Verdict.INCONCLUSIVE}
        end = (self.lowered.tally.end if self.lowered else self.exploration.result.get("end")) if self.stages else ""
        if end in ("complete", "findings") and subject.stats["states"] and not codes & _CUT_SHORT:
            with suppress(OSError):
                self.path.unlink(missing_ok=True)
            return
        if run and self.lowered:
            run.save()
        if run and run.trouble:
            message = f"The checkpoint could not be written: {run.trouble}."
            subject.notes.append(Note("no-checkpoint", message, remedy="Make room, or name another file."))
        if states := (run and run.saved and run.saved.states) or (self.earlier and self.earlier[0].mark.states):
            message = f"{name} holds the search as far as {plural(states, 'state')}."
            remedy = "Run the same command with --resume to carry on."
            if end in ("max-states", "max-depth"):
                remedy = f"It cannot be resumed with a higher --{end}. To go further, delete it and begin again."
            subject.notes.append(Note("checkpoint", message, remedy=remedy))
        elif not (run and run.trouble):
            why = self.stages["search"].detail if "search" in self.stages else "the check was cut short"
            message = f"Nothing was saved, since only the table engine's search can be ({why})."
            subject.notes.append(Note("no-checkpoint", message))


class _KeptRun(LoweredRun):
    search: "ResumableSearch"

    def __init__(self, exploration: Exploration, check: CheckpointedCheck) -> None:
        super().__init__(exploration)
        self._check = check
        self._inputs = Inputs()
        self._log: list[_Call] = []
        #: The latest mark, with the length of the log and the review of the tables as they then were.
        self._latest: tuple[Mark, int, tuple[int, int]] | None = None
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES
        self.saved: Mark | None = None
        self.resumed: int | None = None
        self.trouble = ""

    def _engine(self) -> "Callable[..., TableSearch]":
        from polygraph.machines.tables.resumable import ResumableSearch

        return ResumableSearch

    def fill(self, level: int, misses: "list[Miss]") -> dict[str, Any]:
        additions = super().fill(level, misses)
        self._log.append(_Call(level, misses, answer=digest_of(additions)))
        return additions

    def stuck(self, level: int, state: int, bits: int) -> None:
        super().stuck(level, state, bits)
        self._log.append(_Call(level, stuck=(state, bits)))

    def checkpoint(self, search: "TableSearch", bytes_needed: int) -> None:
        try:
            super().checkpoint(search, bytes_needed)
        except Halt:
            self.save()  # at once: whoever stopped the search may not wait for the report
            raise

    def passed(self, mark: Mark) -> None:
        self._latest = mark, len(self._log), self._reviewed
        if time.monotonic() >= self._due:
            self.save()

    def _note_inputs(self) -> None:
        self._inputs.gather(self._exploration, self._check.since)
        # Installing another package, or compiling a module, changes nothing that the search ran. A change to
        # Polygraph itself matters only if it shows in the answers.
        self._inputs.prints.pop("packages", None)
        for prints in self._inputs.prints.values():
            for path in [path for path in prints if "__pycache__" in path or Path(path).is_relative_to(HOME)]:
                del prints[path]

    def save(self) -> None:
        if not self._latest or self._latest[0] == self.saved or self.tally.end in ("stopped", "died"):
            return
        (mark, calls, reviewed), search, start = self._latest, self.search, time.monotonic()
        with suppress(Halt, WorkerDied):
            self._note_inputs()
        levels = search.levels[: mark.level + 1]
        header = _Header(self._check.request, self._inputs, mark, levels, search.store.size, reviewed, tool_print())
        texts = [json.dumps(each, default=vars).encode() for each in (header, self._log[:calls])]
        try:
            write_sections(self._check.path, [texts[0], zlib.compress(texts[1], 1), *search.arrays(mark)])
            self.saved, self.trouble = mark, ""
        except OSError as error:  # the search is still worth finishing
            self.trouble = str(error.strerror)
        now = time.monotonic()
        self._due = now + max(SECONDS_BETWEEN_SAVES, _SEARCHING_PER_SAVING * (now - start))

    def carry_on(self, search: "ResumableSearch") -> bool:
        self._note_inputs()
        if changed := self._inputs.changed():  # better now than after hours of saving what cannot be resumed
            message, remedy = f"`{shown(changed)}` changed as the check began.", "Check again, once it is at rest."
            raise stale(self._check.path, message, remedy)
        if not self._check.earlier:
            return False
        (header, calls, sections), session = self._check.earlier, self._session
        session.activity = "resuming"
        session.keep_bounds(_MEMORY_PER_BYTE * sum(sections.lengths_left()), session.settings.timeout)
        search.load(header.mark, header.words, sections.read_into)
        for call in calls:
            session.keep_bounds(0, session.settings.timeout)
            if call.stuck:
                self.stuck(call.level, *call.stuck)
            else:
                search.forest.add(self._fill_again(call, is_upgraded=header.tool != tool_print()))
        search.go_to(header.mark, header.levels)
        self._reviewed, self.saved, self.resumed = header.reviewed, header.mark, header.mark.states
        return True

    def _fill_again(self, call: _Call, *, is_upgraded: bool) -> dict[str, Any]:
        with suppress(*[Fault] * is_upgraded):
            additions = self.fill(call.level, call.misses)
            if self._log[-1].answer == call.answer:
                return additions
        message = "The machine's code no longer does what it did when the checkpoint was saved."
        remedy = "Look for something outside the project's files that it reads, such as the environment."
        if is_upgraded:
            remedy += " Another version of Polygraph saved it, so try that one too."
        raise stale(self._check.path, message, remedy)
