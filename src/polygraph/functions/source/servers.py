"""Asking the user's language servers about the calls that the resolver cannot follow."""

import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from polygraph.core.evidence import Note
from polygraph.core.walk import INSTALLED
from polygraph.functions.source.connection import Connection, Lost
from polygraph.functions.source.facts import Call
from polygraph.functions.source.files import language_of
from polygraph.functions.source.library import Library
from polygraph.functions.source.resolve import Outside, Place, Value
from polygraph.functions.source.syntax import FUNCTIONS, grammar_of, last_line, line, text

#: To start, to answer one question, and to answer them all.
START_SECONDS, ANSWER_SECONDS, TOTAL_SECONDS = 5.0, 10.0, 60.0
_BUILT_IN = re.compile(r"builtins\.pyi|lib\.[\w.]+\.d\.ts")
_DIALECTS = {".jsx": "javascriptreact", ".tsx": "typescriptreact"}


class LanguageServers:
    """Each starts at its first question. One that fails leaves a note, and is not asked again."""

    def __init__(
        self,
        commands: Mapping[Any, list[str]],
        root: Path,
        library: Library,
        environment: dict[str, str],
        cancelled: Callable[[], bool],
    ) -> None:
        self._commands = {language: words for language, words in commands.items() if words}
        self._root, self._library, self._environment, self._cancelled = root, library, environment, cancelled
        self._connections: dict[str, Connection] = {}
        self._seconds = dict.fromkeys(commands, 0.0)
        self.notes: list[Note] = []

    def resolve(self, file: Path, calls: list[Call]) -> list[Value]:
        """What each call runs. The list stops short if the server fails."""
        answers: list[Value] = []
        if (language := language_of(file)) not in self._commands:
            return answers
        source, document = self._library.text(file), {"uri": file.as_uri()}
        # Servers disagree on whether an emoji is one column or two, so each is sent as two plain characters.
        lines, plain = source.split("\n"), re.sub("[\U00010000-\U0010ffff]", "__", source)
        try:
            connection = self._connections.get(language) or self._start(language)
            opened = document | {"languageId": _DIALECTS.get(file.suffix, language), "version": 1, "text": plain}
            connection.notify("textDocument/didOpen", {"textDocument": opened})
            for call in calls:
                if self._seconds[language] > TOTAL_SECONDS:
                    raise Lost(f"used up its {TOTAL_SECONDS:g} s")
                before = lines[call.line - 1].encode(errors="replace")[: call.column].decode(errors="replace")
                position = {"line": call.line - 1, "character": len(before.encode("utf-16-le")) // 2}
                asked, started = {"textDocument": document, "position": position}, time.monotonic()
                # The result of another call has no name to ask about.
                named = call.text.rpartition(".")[2].lstrip("#").replace("$", "_").isidentifier()
                found = connection.ask("textDocument/definition", asked, ANSWER_SECONDS) if named else None
                self._seconds[language] += time.monotonic() - started
                values = {self._value(each, call) for each in (found if isinstance(found, list) else [found])}
                answers.append(values.pop() if len(values) == 1 else None)
            connection.notify("textDocument/didClose", {"textDocument": document})
        except Lost as lost:
            message = f"The {language} language server, `{self._commands.pop(language)[0]}`, {lost}."
            remedy = (
                "Some calls stay unresolved. Check that the command in `language_servers` runs and speaks on stdio."
            )
            self.notes.append(Note("language-server", message, remedy=remedy))
        return answers

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _start(self, language: str) -> Connection:
        program, *arguments = self._commands[language]
        program = str(self._root / os.path.expanduser(program)) if os.path.dirname(program) else program
        connection = self._connections[language] = Connection([program, *arguments], self._environment, self._cancelled)
        about = {
            "processId": os.getpid(),
            "rootUri": self._root.as_uri(),
            "workspaceFolders": [{"uri": self._root.as_uri(), "name": self._root.name}],
            "capabilities": {"textDocument": {"definition": {"linkSupport": True}}},
        }
        if connection.ask("initialize", about, START_SECONDS) is None:
            raise Lost("refused to start")
        connection.notify("initialized", {})
        return connection

    def _value(self, location: Any, call: Call) -> Value:
        with suppress(AttributeError, LookupError, TypeError, ValueError, OverflowError):  # any other shape of answer
            address = urlsplit(location.get("targetUri") or location["uri"])
            start = (location.get("targetSelectionRange") or location["range"])["start"]
            path = Path(url2pathname(address.path))
            for root in (self._root, self._root.resolve()):
                if path.is_relative_to(root) and set(INSTALLED).isdisjoint((inner := path.relative_to(root)).parts):
                    return self._definition(self._root / inner, start["line"], start["character"])
            return Outside("builtin" if _BUILT_IN.fullmatch(path.name) else "external", call.text)
        return None

    def _definition(self, file: Path, row: int, character: int) -> Place | None:
        """The definition that is named there. A variable or a parameter is none."""
        if grammar_of(file) is None or not file.is_file():
            return None
        written = self._library.text(file).split("\n")[row].encode("utf-16-le", "replace")
        point = (row, len(written[: 2 * character].decode("utf-16-le", "replace").encode()))
        node = self._library.root(file).named_descendant_for_point_range(point, point)
        if node is not None and node.type in FUNCTIONS:  # some servers point at the keyword
            node = node.child_by_field_name("name")
        if node is None or node.parent is None:
            return None
        lines = range(line(node.parent), last_line(node.parent) + 1)
        for at, scope in enumerate(self._library.facts(file).scopes):
            found = scope.definition
            if found and found.name.rpartition(".")[2] == text(node) and found.line in lines:
                return Place(file, at)
        return None
