"""Syntax errors, and a text without them whose other lines are where they were.

After an unclosed bracket, tree-sitter's own recovery can swallow or nest all that follows. Indentation still shows
where each definition starts, so the file is cut there and only the pieces that fail are set aside.
"""

import re
import warnings
from itertools import pairwise

from tree_sitter import Node

from polygraph.functions.source.facts import SyntaxProblem
from polygraph.functions.source.syntax import parse, text, walk

_CONTINUES = re.compile(r"[)\]}{.,?:|&>`'\"]|#\s|#$|/[/*]|\*[\s/]|\*$|(else|elif|except|finally|catch)\b")
_CLASS = re.compile(r"((export|default|abstract|declare)\s+)*(class|namespace)\b")
_QUOTES = re.compile(r"\"\"\"|'''|`|/\*|\*/")
_DEFINES = re.compile(r"(async|class|const|def|export|function)\s|@")
#: Valid words that the grammar lacks: `in` and `out` before a type parameter, and `type` in `export type *`.
_NEWER_TYPESCRIPT = re.compile(r"(?P<kept>[<,\n][ \t]*|\bexport )(?P<gap>(?:in out|in|out)(?= [A-Z])|type(?= \*))")
_NEWER_PYTHON = re.compile(r"f-string|exception types|\b(def|class) \w+\[|^\s*type \w|\br?[ft]r?['\"]", re.M | re.I)
_MOST_TRIES, _MOST_DEPTH, _MOST_PROBLEMS = 40, 4, 20
#: All the text that may be parsed while mending one file, beyond a few passes over it.
_SPARE_BYTES = 2_000_000


def recover(source: str, grammar: str, root: Node) -> tuple[str, list[SyntaxProblem]]:
    """The text to read facts from, and the errors of `source`, whose tree is `root`."""
    lines = source.split("\n")
    complaint = _python_complaint(source) if grammar == "python" else None
    errors: list[tuple[int, str]] = []
    if root.has_error and grammar in ("typescript", "tsx"):
        source = _NEWER_TYPESCRIPT.sub(lambda match: match["kept"] + " " * len(match["gap"]), source)
        root = parse(source, grammar).root_node
    if root.has_error and (complaint or grammar != "python"):
        mender = _Mender(source.split("\n"), grammar, 8 * len(source) + _SPARE_BYTES, _quoted_rows(root))
        mender.mend(0, len(lines), "", "", 0)
        errors = mender.errors or [_first_error(root)]
        source = "\n".join(mender.lines)
    if complaint:
        row = min(complaint.lineno or 1, len(lines)) - 1
        said = f"{complaint.msg[:1].upper()}{complaint.msg[1:]}" + "." * (not complaint.msg.endswith((".", "?")))
        errors = [(at, said if at == row else message) for at, message in errors]
        # The grammar accepts much that Python does not, and also what only a newer Python does.
        if not errors and not _NEWER_PYTHON.search(f"{complaint.msg}\n{lines[row]}"):
            errors = [(row, said)]
    rows = [(min(row, len(lines) - 1), message) for row, message in errors[:_MOST_PROBLEMS]]
    return source, [SyntaxProblem(row + 1, message, lines[row].strip()[:120]) for row, message in rows]


def _python_complaint(source: str) -> SyntaxError | None:
    import ast

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.parse(source)
        except SyntaxError as error:
            return error
        except ValueError as error:
            return SyntaxError(str(error))
        except (RecursionError, MemoryError):
            pass
    return None


def _first_error(node: Node) -> tuple[int, str]:
    while not node.is_missing and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    if node.is_missing:
        return node.start_point[0], f"`{node.type}` is missing." if not node.is_named else "Something is missing."
    return node.start_point[0], "This does not parse." if text(node) else "Something is missing."


def _quoted_rows(root: Node) -> set[int]:
    """Rows that begin inside a string or a comment, as far as the broken tree can tell."""
    quoted = (node for node in walk(root) if node.type in ("string", "template_string", "comment"))
    return {
        row for node in quoted if not node.has_error for row in range(node.start_point[0] + 1, node.end_point[0] + 1)
    }


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


class _Mender:
    """A piece is a range of `lines`. It is parsed between `before` and `after`, the text of what encloses it."""

    def __init__(self, lines: list[str], grammar: str, allowance: int, quoted: set[int]) -> None:
        self.lines, self._grammar, self._allowance = lines, grammar, allowance
        self._python = grammar == "python"
        # One stray quote turns all the code after it into a string, so a line that looks like a definition is one.
        self._quoted = {row for row in quoted if row < len(lines) and not _DEFINES.match(lines[row].lstrip())}
        self.errors: list[tuple[int, str]] = []

    def mend(self, start: int, end: int, before: str, after: str, depth: int) -> None:
        cuts = self._cuts(start, end, top=not depth)
        pieces = list(pairwise([*cuts, end]))
        while pieces:
            first, last = pieces.pop(0)
            root = self._parse(self.lines[first:last], before, after)
            if not root.has_error:
                continue
            # A cut may have fallen inside a string, a comment or unindented code.
            quoted = _QUOTES.search("\n".join(self.lines[first:last]))
            for count, (_, further) in enumerate(pieces[: 10 * _MOST_TRIES if quoted else 3], 1):
                closes = count <= 3 or _QUOTES.search("\n".join(self.lines[pieces[count - 1][0] : further]))
                if closes and self._parses(self.lines[first:further], before, after):
                    del pieces[:count]
                    break
            else:
                self._mend_piece(first, last, before, after, depth, root)

    def _mend_piece(self, first: int, last: int, before: str, after: str, depth: int, root: Node) -> None:
        piece = self.lines[first:last]
        row, message = _first_error(root)
        filled = [at for at, line in enumerate(piece) if line.strip()]
        row = max(0, min(row - before.count("\n"), filled[-1] if filled else 0))
        body, closing = self._body(piece, before, after), "" if self._python else "}\n"
        if body and depth < _MOST_DEPTH and any(_CLASS.match(line.strip()) for line in piece[:body]):
            closer = f"{_indent(piece[0])}}}"
            end = next((at for at in reversed(filled) if not self._python and piece[at].startswith(closer)), len(piece))
            known = len(self.errors)
            header = "\n".join(piece[:body]) + "\n"
            self.mend(first + body, first + end, before + header, closing + after, depth + 1)
            if end == len(piece) and not self._python:
                self.lines[last - 1] += "}"
            if self._parses(self.lines[first:last], before, after):
                self.errors += [(first + row, message)] * (known == len(self.errors))
                return
            del self.errors[known:]
        for at, attempt in self._attempts(piece, row, body):
            if self._parses(attempt, before, after):
                self.lines[first:last] = attempt
                self.errors.append((first + at, message if at == row else "This does not parse."))
                return
        self.errors.append((first + row, message))
        # What tree-sitter makes of an error that it contains is better than nothing.
        if self._python or not self._is_contained(piece, before, after):
            self.lines[first:last] = self._stub(piece, body) if body else [""] * len(piece)

    def _attempts(self, piece: list[str], row: int, body: int) -> list[tuple[int, list[str]]]:
        """The piece with its last brace supplied, then with each line near the error blanked in turn."""
        attempts = [] if self._python else [(row, [*piece[:-1], piece[-1] + "}"])]
        rows = sorted((at for at in range(body or 1, len(piece)) if piece[at].strip()), key=lambda at: abs(at - row))
        for at in rows[:_MOST_TRIES]:
            for filler in ("pass", "if 1:") if self._python else ("", "{"):
                attempts.append((at, [*piece[:at], _indent(piece[at]) + filler, *piece[at + 1 :]]))
        return attempts

    def _stub(self, piece: list[str], body: int) -> list[str]:
        """The header, with an empty body that ends where the piece does."""
        stub = piece[:body] + [""] * (len(piece) - body)
        end = max(at for at, line in enumerate(piece) if line.strip())
        stub[end] += f"{_indent(piece[0])} pass" if self._python else "}"
        return stub

    def _body(self, piece: list[str], before: str, after: str) -> int:
        """How many lines the piece's header has, or 0 if it has no sound one."""
        for at, line in enumerate(piece[:_MOST_TRIES], 1):
            if re.search(r":\s*(#.*)?$" if self._python else r"\{\s*(//.*)?$", line):
                empty = f"{_indent(piece[0])} pass" if self._python else "}"
                if self._parses([*piece[:at], empty], before, after):
                    return at
        return 0

    def _is_contained(self, piece: list[str], before: str, after: str) -> bool:
        """Whether a definition that followed the piece would still be read as its neighbour."""
        follower = "next() {}" if before else "function next() {}"
        root = self._parse([*piece, follower], before, after)
        at = before.count("\n") + len(piece)
        node = root.named_descendant_for_point_range((at, 0), (at, len(follower)))
        if node is None or node.type not in ("function_declaration", "method_definition") or node.parent is None:
            return False
        return node.parent.type == ("class_body" if before else "program") and root.child_count <= 2

    def _cuts(self, start: int, end: int, *, top: bool) -> list[int]:
        rows = [at for at in range(start, end) if (line := self.lines[at].strip()) and not _CONTINUES.match(line)]
        rows = [at for at in rows if at not in self._quoted]
        margin = "" if top or not rows else _indent(self.lines[rows[0]])
        rows = [at for at in rows if _indent(self.lines[at]) == margin]
        # A decorator belongs with what follows it.
        return [start] + [at for earlier, at in pairwise(rows) if not self.lines[earlier].lstrip().startswith("@")]

    def _parse(self, piece: list[str], before: str, after: str) -> Node:
        source = before + "\n".join(piece) + "\n" + after
        self._allowance -= len(source)
        return parse(source, self._grammar).root_node

    def _parses(self, piece: list[str], before: str, after: str) -> bool:
        return self._allowance > 0 and not self._parse(piece, before, after).has_error
