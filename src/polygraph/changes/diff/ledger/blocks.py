"""Markdown as a flat run of blocks, without comments, quotations, trailers, unticked boxes and pasted notes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import dedent
from typing import Literal

_LONGEST_LINE, _MOST_LINES, _MOST_LINES_IN_ALL = 4000, 200, 20_000
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([^`]*)$")
_HEADING = re.compile(r" {0,3}#{1,6}\s+(.*)|\*\*([^*]{1,80})\*\*:?$")
_BULLET = re.compile(r"(\s*)(?:[-*+\u2022]|\d{1,3}[.)])\s+(?:\[([ xX]?)\](?:\s+|$))?(.*)")
_RULE = re.compile(r"[-=*_|: ]{3,}$")
_LABELLED = re.compile(r"\**[A-Z][\w -]{1,24}\**:\**(?: |$)")
_TRAILER = re.compile(
    r"(?i)\s*(?:[\w-]+-(?:by|id|to|on):|(?:cc|refs?|see-also|link):|\W*generated (?:with|by) |\(cherry picked from"
    r"|merge (?:branch|pull request|remote)|\[[^\]]+\]: |(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?):?"
    r"(?:[ ,]+(?:issue )?(?:[\w./-]*#\d+|[A-Z]+-\d+|https?:\S+))+\.?$)"
)
_HIDING = re.compile(r"(?i)`[^`\n]{1,200}`|<!--|</?(?:details|blockquote)\b[^<>]{0,80}>")
_PASTED = re.compile(
    r"(?i)\s{0,20}<summary>(?:<\w+>)?[^<]{0,80}?"
    r"(?:release notes|change ?log|commits|dependabot|sourced from|original (?:prompt|issue)|\w/[\w.-]+ \()"
)


@dataclass
class Block:
    kind: Literal["heading", "paragraph", "bullet", "ticked", "code", "table"]
    lines: list[str] = field(default_factory=list)
    indent: int = 0
    language: str = ""

    @property
    def text(self) -> str:
        if self.kind == "code":
            return dedent("\n".join(self.lines))
        return " ".join(" ".join(self.lines).split())[:_LONGEST_LINE]

    @property
    def rows(self) -> list[list[str]]:
        cells = (re.split(r"(?<!\\)\|", line.strip().strip("|")) for line in self.lines)
        return [[cell.strip().replace("\\|", "|") for cell in row[:12]] for row in cells]


def _visible(text: str) -> str:
    kept, start, depth, at = [], 0, 0, 0
    while found := _HIDING.search(text, at):
        tag, at = found[0].lower(), found.end()
        if tag[0] == "`":
            continue
        if not depth:
            kept.append(text[start : found.start()])
        if tag == "<!--":
            end = text.find("-->", at)
            at = len(text) if end < 0 else end + 3
        elif tag[1] == "/":
            depth = max(depth - 1, 0)
        elif depth or "blockquote" in tag or _PASTED.match(text, at):
            depth += 1
        start = at
    return "".join(kept) + text[start:] * (not depth)


def blocks(text: str) -> Iterator[Block]:
    lines = (
        line[:_LONGEST_LINE].rstrip() for line in _visible(text.lstrip("\ufeff")).splitlines()[:_MOST_LINES_IN_ALL]
    )
    current: Block | None = None
    is_skipping = is_in_list = False
    for line in lines:
        new, bare = None, line.strip()
        if fence := _FENCE.match(line):
            new = Block("code", language=fence[2].lower())
            for inner in lines:
                if inner.strip().startswith(fence[1]):
                    break
                new.lines += [inner] * (len(new.lines) < _MOST_LINES)
        elif current and current.kind == "code" and bare and (current.indent == 0 or line.startswith("    ")):
            current.lines += [line] * (len(current.lines) < _MOST_LINES)
            continue
        elif bare.startswith(">>> "):
            new = Block("code", [line])
        elif _RULE.match(bare) and current and current.kind == "table":
            continue
        elif not bare or _RULE.match(bare) or _TRAILER.match(line):
            is_skipping = False
        elif bare.startswith(">") and not bare.startswith("> [!"):
            is_skipping = True
        elif heading := _HEADING.match(line):
            new = Block("heading", [heading[1] or heading[2] or ""])
        elif bullet := _BULLET.match(line):
            is_skipping = bullet[2] in ("", " ")
            new = None if is_skipping else Block("ticked" if bullet[2] else "bullet", [bullet[3]], len(bullet[1]))
        elif is_skipping:
            continue
        elif bare.startswith("|") and not (current and current.kind == "table"):
            new = Block("table", [line])
        elif current and not _LABELLED.match(line) and (current.kind != "table" or "|" in line):
            current.lines += [line] * (len(current.lines) < _MOST_LINES)
            continue
        elif line.startswith(("    ", "\t")) and not is_in_list:
            new = Block("code", [line], 4)
        else:
            new = Block("paragraph", [line])
        if current:
            yield current
        current = new
        if new:
            is_skipping = False
            is_in_list = new.kind in ("bullet", "ticked") or (is_in_list and line.startswith(" "))
            if fence or new.kind == "heading":
                yield new
                current = None
    if current:
        yield current
