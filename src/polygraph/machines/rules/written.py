"""Edits `<stem>.rules.py`, the file of confirmed rules beside a machine. Nothing here runs it.

The file is never generated afresh. A rule is added at the end of its class, and is taken out only if it is still as it
was written, so whatever a person has put there stays. `machine` is a class's name, or for a reducer its export's, or
None for a reducer that is checked with no name: `machine_of` tells which.
"""

import ast
import codecs
import os
import re
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from keyword import iskeyword
from pathlib import Path

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.evidence import finding_id
from polygraph.core.files import read_text, shown
from polygraph.core.rules import Candidate, rules_file
from polygraph.machines.check.session import Target
from polygraph.machines.model.attach import DEFAULT, FORMAT
from polygraph.machines.model.expressions import HELPERS, heading, outer_names, parsed
from polygraph.machines.model.spec import FINDING_KINDS
from polygraph.machines.rules.layout import WIDTH, comment, docstring, quoted, returning

__all__ = ["Edit", "WrittenRule", "machine_of", "remove_rule", "rules_file", "rules_in", "write_rule"]

_HEADER = f'''"""Confirmed rules. `polygraph check` loads them with the machine beside this file.

You may edit them and add your own. Polygraph changes only what is still as it wrote it.
"""

FORMAT = {FORMAT}
'''
#: Projects differ in which of the two imports they would sort first.
_SPLIT = "# isort: split"
_MARKER = re.compile(r"\s*# Rule ([0-9a-f]+), seal ([0-9a-f]+)\s*")


@dataclass(frozen=True)
class WrittenRule:
    name: str
    role: str
    #: None unless its body is one `return`.
    expression: str | None
    #: The candidate's. None for a rule that a person added.
    id: str | None
    #: Whether a person wrote or changed it. Layout does not count.
    is_by_hand: bool
    #: Its first and last lines, comments included.
    line: int
    end_line: int


@dataclass
class Edit:
    """A change to a file of rules, which is already made."""

    file: Path
    before: bytes | None
    after: bytes | None
    #: The name that the rule was written under.
    name: str = ""
    #: Sentences for the user: what was kept because a person wrote it.
    clashes: list[str] = field(default_factory=list)

    def undo(self) -> None:
        if _bytes_of(self.file) != self.after:
            message = "The file has changed since the rule was written, so that was not undone."
            raise Refusal("rule-clash", message, "Take the rule out by hand.", shown(self.file))
        _store(self.file, self.before)


def machine_of(target: Target, name: str) -> str | None:
    """`name` is the machine's as a check gives it, in `scope["machine"]`."""
    return None if target.reducer and name == target.file.stem else name


def rules_in(machine_file: Path, machine: str | None) -> list[WrittenRule]:
    return list(_Document(machine_file, machine).rules())


def write_rule(
    machine_file: Path, machine: str | None, candidate: Candidate, author: str, *, replacing: str | None = None
) -> Edit:
    """Add a confirmed rule, unless it is there. `replacing` is the id of one to take out in the same edit.

    If its name is taken, in the file or in the machine, it gets another. Raises Refusal with nothing changed.
    """
    try:
        expression = parsed(candidate.role, candidate.name, candidate.expression)
    except ValueError as error:
        raise Refusal("bad-rule", f"The rule cannot be written: {error}.", "Mend it, and confirm it again.") from None
    document = _Document(machine_file, machine)
    clashes = document.remove(replacing) if replacing and replacing != candidate.id else []
    if known := next((rule for rule in document.rules() if rule.id == candidate.id), None):
        clashes += [f"`{known.name}` was edited by hand, and is kept as it is."] * known.is_by_hand
        return document.save(known.name, clashes)
    name, taken, count = candidate.name, document.names_taken(), 1
    while name in taken:
        name = f"{candidate.name}_{(count := count + 1)}"
    if name != candidate.name:
        clashes.append(f"`{candidate.name}` is taken, and is kept. This rule is written as `{name}`.")
    document.add(candidate, name, expression, author)
    return document.save(name, clashes)


def remove_rule(machine_file: Path, machine: str | None, rule_id: str) -> Edit:
    """Take a rule out, unless a person has changed it: then it stays, and `clashes` says so."""
    document = _Document(machine_file, machine)
    return document.save("", document.remove(rule_id))


class _Document:
    def __init__(self, machine_file: Path, machine: str | None) -> None:
        self.machine_file, self.machine = machine_file, machine or DEFAULT
        self.file = rules_file(machine_file)
        self.original = _bytes_of(self.file)
        self.first_text = _HEADER if self.original is None else read_text(self.file)
        self.lines = self.first_text.removesuffix("\n").split("\n")
        if type(version := _assigned(self._tree().body, "FORMAT")) is int and version > FORMAT:
            raise newer_format("file of rules", version, shown(self.file))
        if version != FORMAT:
            message = f"The file does not say `FORMAT = {FORMAT}`, which is the format that this version writes."
            raise Refusal("bad-rules", message, "Add that line.", shown(self.file), 1)

    def _tree(self) -> ast.Module:
        try:
            return ast.parse("\n".join(self.lines))
        except (SyntaxError, ValueError, RecursionError) as error:
            message = f"The file is not valid Python: {getattr(error, 'msg', error)}."
            line = getattr(error, "lineno", None)
            raise Refusal("syntax-error", message, "Mend the syntax.", shown(self.file), line) from None

    def _classes(self) -> list[ast.ClassDef]:
        classes = (node for node in self._tree().body if isinstance(node, ast.ClassDef))
        return [node for node in classes if _assigned(node.body, "machine") == self.machine]

    def rules(self) -> Iterator[WrittenRule]:
        for node in (node for each in self._classes() for node in each.body):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                marks = (ast.unparse(getattr(each, "func", each)).rpartition(".")[2] for each in node.decorator_list)
                if role := next((mark for mark in marks if mark in FINDING_KINDS), None):
                    yield self._rule(node, role)

    def _rule(self, node: ast.FunctionDef | ast.AsyncFunctionDef, role: str) -> WrittenRule:
        start, end, marker = node.decorator_list[0].lineno - 1, node.end_lineno or 0, None
        while not marker and self.lines[start - 1].lstrip().startswith("#"):
            marker = _MARKER.fullmatch(self.lines[(start := start - 1)])
        body = node.body[ast.get_docstring(node) is not None :]
        answer = body[0].value if len(body) == 1 and isinstance(body[0], ast.Return) else None
        is_sealed = marker and marker[2] == _seal(self.lines[start + 1 : end])
        text = ast.unparse(answer) if answer else None
        return WrittenRule(node.name, role, text, marker[1] if marker else None, not is_sealed, start + 1, end)

    def names_taken(self) -> set[str]:
        """Here, and by the machine's class and those of its bases that its file defines."""
        scopes: list[ast.AST] = [*self._classes()]
        if self.machine_file.suffix == ".py" and self.machine != DEFAULT:
            with suppress(SyntaxError, ValueError, RecursionError, OSError):
                classes = {n.name: n for n in ast.parse(self.machine_file.read_bytes()).body if type(n) is ast.ClassDef}
                family = [self.machine]
                for name in (name for name in family if name in classes):
                    family += [base for base in map(ast.unparse, classes[name].bases) if base not in family]
                    scopes.append(classes[name])
        members = [node for scope in scopes for node in ast.iter_child_nodes(scope)]
        targets = [t for n in members for t in getattr(n, "targets", [getattr(n, "target", n)])]
        # A method named like a decorator would hide it from the methods below.
        return {"machine", *FINDING_KINDS, *(getattr(n, "name", None) or getattr(n, "id", "") for n in targets)}

    def add(self, candidate: Candidate, name: str, expression: ast.expr, author: str) -> None:
        if not self._classes():
            self._add_class()
        owner = self._classes()[-1]
        indent = self.lines[owner.body[-1].lineno - 1][: owner.body[-1].col_offset]
        block = comment("Confirmed by", author, indent)
        block += [line for each in candidate.evidence for line in comment("Cites", each, indent)]
        block += [f"{indent}@{candidate.role}", indent + heading(candidate.role, name)]
        block += [*docstring(candidate.words, indent * 2), *returning(expression, indent * 2)]
        method = _method(block)
        assert ast.dump(method.body[-1]) == ast.dump(ast.Return(ast.parse(ast.unparse(expression), mode="eval").body))
        end = owner.end_lineno or 0
        while end < len(self.lines) and re.match(r"\s+#", self.lines[end]):
            end += 1
        self.lines[end:end] = ["", f"{indent}# Rule {candidate.id}, seal {_seal(block)}", *block]
        self._import([candidate.role, *outer_names(candidate.role, expression)])

    def _add_class(self) -> None:
        name = "Rules" if self.machine == DEFAULT or not self.machine.isidentifier() else f"{self.machine}Rules"
        name = name[0].upper() + name[1:]
        while any(getattr(node, "name", "") == name for node in self._tree().body):
            name += "Too"
        while not self.lines[-1].strip():
            self.lines.pop()
        self.lines += ["", "", f"class {name}:", f"    machine = {quoted(self.machine)}"]

    def remove(self, rule_id: str) -> list[str]:
        for rule in (rule for rule in self.rules() if rule.id == rule_id):
            if rule.is_by_hand:
                return [f"`{rule.name}` was edited by hand, so it stays in {shown(self.file)} at line {rule.line}."]
            used = self._names_used()
            del self.lines[rule.line - 1 - (not self.lines[rule.line - 2].strip()) : rule.end_line]
            for module in ("polygraph", self.machine_file.stem):
                self._change_import(module, set(), used - self._names_used())
            break
        return []

    def _names_used(self) -> set[str]:
        return {node.id for node in ast.walk(self._tree()) if isinstance(node, ast.Name)}

    def _import(self, names: Sequence[str]) -> None:
        imports = (node for node in self._tree().body if isinstance(node, ast.Import | ast.ImportFrom))
        bound = {alias.asname or alias.name for node in imports for alias in node.names}
        ours = {name for name in names if name in (*HELPERS, *FINDING_KINDS)}
        self._change_import("polygraph", ours - bound, set())
        stem, others = self.machine_file.stem, set(names) - ours - bound
        if stem.isidentifier() and not iskeyword(stem) and stem != "polygraph":
            self._change_import(stem, others, set())
        elif others and (excuse := "# ruff: noqa: F821") not in self.lines:  # no import can name that file
            self.lines.insert(self._import_place(), excuse)

    def _import_place(self) -> int:
        body = self._tree().body
        leading = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
        first = next(node for node in body if not isinstance(node, ast.Import | ast.ImportFrom | ast.Expr))
        leading = [node for node in leading if node.lineno < first.lineno]
        return (leading[-1].end_lineno or 0) if leading else first.lineno - 1

    def _change_import(self, module: str, adding: set[str], dropping: set[str]) -> None:
        """Only a statement with no comment and no `as` is rewritten."""
        for node in self._tree().body:
            if isinstance(node, ast.ImportFrom) and (node.module, node.level) == (module, 0):
                start, end, names = node.lineno - 1, node.end_lineno or 0, {alias.name for alias in node.names}
                if not re.search(r"[#*;]|\bas\b", "\n".join(self.lines[start:end])):
                    if (wanted := (names | adding) - dropping) != names:
                        statement = _import_statement(module, wanted)
                        if not statement and self.lines[start - 1] == _SPLIT:
                            start -= 1 + (not self.lines[start - 2].strip())
                        elif not statement and not self.lines[start - 1].strip() and not self.lines[end].strip():
                            end += 1
                        self.lines[start:end] = statement
                    return
        if adding:
            at, statement = self._import_place(), _import_statement(module, adding)
            is_first = not self.lines[at - 1].strip()
            self.lines[at:at] = [*statement, ""] if is_first else ["", _SPLIT, *statement]

    def save(self, name: str, clashes: list[str]) -> Edit:
        text, original = "\n".join(self.lines) + "\n", self.original
        if text.rstrip("\n") == self.first_text.rstrip("\n"):
            return Edit(self.file, original, original, name, clashes)
        self._tree()
        data = text.replace("\n", "\r\n" if b"\r\n" in (original or b"") else "\n").encode()
        data = codecs.BOM_UTF8 * (original or b"").startswith(codecs.BOM_UTF8) + data
        _store(self.file, data)
        return Edit(self.file, original, data, name, clashes)


def _import_statement(module: str, names: set[str]) -> list[str]:
    ordered = sorted(names, key=lambda name: (not (name.isupper() and len(name) > 1), name[0].islower(), name.lower()))
    if len(line := f"from {module} import {', '.join(ordered)}") <= WIDTH:
        return [line] * bool(names)
    return [f"from {module} import (", *(f"    {name}," for name in ordered), ")"]


def _assigned(body: list[ast.stmt], name: str) -> object:
    for node in body:
        targets = getattr(node, "targets", [getattr(node, "target", None)])
        if any(getattr(target, "id", "") == name for target in targets):
            return getattr(getattr(node, "value", None), "value", None)
    return None


def _method(block: list[str]) -> ast.FunctionDef:
    return ast.parse("\n".join(["class _:", *block])).body[0].body[0]  # type: ignore[attr-defined, no-any-return]


def _seal(block: list[str]) -> str:
    """Of a rule's code and comments. A formatter does not change it."""
    tokens = tokenize.generate_tokens(iter(f"{line}\n" for line in block).__next__)
    comments = [token.string.strip() for token in tokens if token.type == tokenize.COMMENT]
    method = _method(block)
    parts = [type(node).__name__ for node in ast.walk(method)]
    for node in ast.walk(method):  # not `ast.dump`, which differs between versions of Python
        parts += [repr(value) for _, value in ast.iter_fields(node) if isinstance(value, str | bytes | int | float)]
    return finding_id(*parts, *comments)


def _bytes_of(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError:
        return read_text(file).encode()  # which refuses, with the cause


def _store(file: Path, data: bytes | None) -> None:
    """Whole or not at all."""
    real = Path(os.path.realpath(file))
    draft = real.with_name(f".{real.name}.{os.getpid()}")
    try:
        if data is None:
            real.unlink(missing_ok=True)
            return
        draft.write_bytes(data)
        if real.exists():
            draft.chmod(real.stat().st_mode)
        draft.replace(real)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        message = f"The file cannot be written: {error.strerror}."
        raise Refusal("unwritable-file", message, "Check the folder's permissions.", shown(file)) from None
