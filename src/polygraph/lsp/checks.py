"""When machines are checked unasked: quickly after an edit, and in full when a file is opened or saved."""

import asyncio
import json
import os
import re
from pathlib import Path

from lsprotocol import types

from polygraph.core.errors import Fault, describe
from polygraph.core.files import project_root
from polygraph.core.rules import RULES_SUFFIX, rules_file
from polygraph.functions.source.files import is_test_file
from polygraph.lsp.editor import saved_text
from polygraph.lsp.outline import is_checked
from polygraph.lsp.runs import Request, run
from polygraph.lsp.session import Session
from polygraph.lsp.trust import distrust
from polygraph.machines.check.reducers import SCRIPTS
from polygraph.machines.project.discovery import reducer_at

_PAUSE_SECONDS = 0.4
#: Full checks at once. Quick ones have as many places of their own, so that they never wait for a long search.
_MOST_AT_ONCE = 2


class Checks:
    def __init__(self, session: Session) -> None:
        self._session, self._editor = session, session.editor
        self._tasks: dict[Path, asyncio.Task[None]] = {}
        self._places = {name: asyncio.Semaphore(_MOST_AT_ONCE) for name in ("check", "glance")}
        self._told: set[str] = set()

    def opened(self, file: Path) -> None:
        for each in (file, *self._closed_owner(file)):
            self._begin(each, is_quick=False)

    def edited(self, file: Path) -> None:
        for machine in self._affected(file, only_nearest=True):
            self._begin(machine, is_quick=True)

    def saved(self, file: Path) -> None:
        for machine in self._affected(file, only_nearest=False):
            self._begin(machine, is_quick=False)

    def closed(self, file: Path, *, was_unsaved: bool) -> None:
        self.cancel(file)
        for machine in self._closed_owner(file):
            self.cancel(machine)
            self._session.results.forget(machine)
            self._session.results.publish()
        if was_unsaved:  # the machines that import it were checked with a text that is now gone
            self.saved(file)

    def cancel(self, file: Path | None = None) -> None:
        for each in list(self._tasks) if file is None else [file]:
            if task := self._tasks.pop(each, None):
                task.cancel()
            self._session.pending.discard(each)

    def _affected(self, file: Path, *, only_nearest: bool) -> list[Path]:
        """An import may be indirect, so saving a module that is no machine affects all of its project's."""
        editor, root = self._editor, project_root(file)
        is_shared = not (only_nearest or is_test_file(file) or is_checked(file, editor.text(file)))
        mention = re.compile(rf"\b{re.escape(file.parent.name if file.stem == '__init__' else file.stem)}\b")
        quoted = self._session.results.speaking_of(file)

        def uses(machine: Path) -> bool:
            reducer = reducer_at(machine)
            return (
                machine in quoted
                or file == rules_file(machine)
                or bool(mention.search(editor.text(machine)) or (reducer and file in reducer.companions))
            )

        near = (each for each in editor.opened if each != file and each.is_relative_to(root))
        others = [each for each in near if is_checked(each, editor.text(each)) and (is_shared or uses(each))]
        return [*([file, *self._closed_owner(file)] if file in editor.opened else []), *others]

    def _closed_owner(self, file: Path) -> list[Path]:
        """The machine whose written rules these are, unless it is open too."""
        if not file.name.endswith(RULES_SUFFIX):
            return []
        beside = (file.with_name(file.name.removesuffix(RULES_SUFFIX) + end) for end in (".py", *SCRIPTS))
        return [each for each in beside if os.path.isfile(each) and each not in self._editor.opened]

    def _begin(self, file: Path, *, is_quick: bool) -> None:
        self.cancel(file)
        self._session.pending.add(file)
        self._tasks[file] = task = asyncio.ensure_future(self._check(file, is_quick))
        task.add_done_callback(self._report_fault)

    def _report_fault(self, task: asyncio.Task[None]) -> None:
        """Silence would read as clean."""
        if not task.cancelled() and (error := task.exception()):
            fault = Fault(f"A check was lost: {describe(error)}.")
            self._editor.say(f"{fault.message} {fault.remedy}", types.MessageType.Error)

    async def _check(self, file: Path, is_quick: bool) -> None:
        session, editor = self._session, self._editor
        await asyncio.sleep(_PAUSE_SECONDS * is_quick)
        if not (os.path.isfile(file) and is_checked(file, editor.text(file)) and self._is_trusted(file)):
            session.pending.discard(file)
            session.results.forget(file, "check")
            session.results.publish()
            return
        session.refresh_lenses()
        root = project_root(file)
        command = "glance" if is_quick or editor.is_unsaved(file) else "check"
        async with self._places[command]:
            arguments = session.defaults.get(command, {}) | {"target": str(file)}
            if command == "glance":
                unsaved = (each for each in editor.opened if each.is_relative_to(root) and editor.is_unsaved(each))
                texts = {each: editor.text(each) for each in (file, *unsaved)}
                given = json.dumps({str(each): text for each, text in texts.items()})
                request = Request(command, arguments | {"unsaved": "-"}, root, given)
            else:
                texts = {file: saved_text(file) or ""}
                request = Request(command, arguments, root, title=f"Polygraph: check {file.name}")
            report = await run(editor, request)
        # A file that only looked as if it defined a machine, such as one of mixins, is no error.
        report.subjects = [each for each in report.subjects if all(note.code != "no-machine" for note in each.notes)]
        session.pending.discard(file)
        session.results.take(report, str(file), root, texts)
        session.ran()

    def _is_trusted(self, file: Path) -> bool:
        if (refusal := distrust(file)) and refusal.message not in self._told:
            self._told.add(refusal.message)
            self._editor.say(f"{refusal.message} {refusal.remedy}", types.MessageType.Warning)
        return not refusal
