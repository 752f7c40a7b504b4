"""Cuts the entries between two versions out of a changelog in Markdown, reStructuredText or plain text."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

MOST_CHARACTERS = 4000
_RULE = re.compile(r"([=~^+*#\"'`_.-])\1{2,}\s*")
_NUMBER = re.compile(
    r"(?<![\d.])(?<![<>=])\d{1,9}(?:\.\d{1,9})+(?:[-.]?(?:a|alpha|b|beta|rc|dev|post)\.?\d{0,9}(?![a-z]))?"
)
_LABEL = re.compile(
    r"(\*\*|\[|(?i:version|release) |v)*\d+(\.\d+)+\S*(\s+[-(/\u2013\u2014].{0,40}|\s+\d{4}-\d\d-\d\d)?\s*"
)


class _Heading(NamedTuple):
    line: int
    #: Its count of `#`, its underline, or nothing for a version alone on a line.
    style: str
    version: Version | None


def _version(text: str) -> Version | None:
    try:
        return Version(match[0]) if (match := _NUMBER.search(text[:200])) else None
    except InvalidVersion:
        return None


def _headings(lines: list[str]) -> Iterator[_Heading]:
    is_code = False
    for at, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=False)):
        is_underline = at and lines[at - 1].strip() and len(line.strip()) > 3 and _RULE.fullmatch(line)
        if line.startswith("```") and not is_underline:
            is_code = not is_code
        elif is_code or not line.strip() or _RULE.fullmatch(line):
            continue
        elif marks := re.match(r"#{1,6}(?=\s)", line):
            yield _Heading(at, marks[0], _version(re.sub(r"\]\(\S*\)", "", line[:400])))
        elif _RULE.fullmatch(below) and below.strip() != "```" and not line.startswith((" ", "- ", "* ")):
            yield _Heading(at, below[0], _version(line))
        elif _LABEL.fullmatch(line[:200]):
            yield _Heading(at, "", _version(line))


def entries_between(text: str, old: str, new: str) -> str:
    """Those after the lower version, up to the higher: for a downgrade, what is lost. The newest come first."""
    if not (first := _version(old + ".0" * old.isdigit())) or not (second := _version(new + ".0" * new.isdigit())):
        return ""
    low, high = sorted([first, second])
    lines = text.splitlines()
    headings = list(_headings(lines))
    # Styles rank in the order of their first use, as in reStructuredText, unless they count `#`.
    styles = list(dict.fromkeys(heading.style for heading in headings))
    rank = {style: len(style) if style[:1] == "#" else at + 1 if style else 99 for at, style in enumerate(styles)}
    entries = []
    for at, heading in enumerate(headings):
        if heading.version and low < heading.version <= high:
            later = (headings[each] for each in range(at + 1, len(headings)))
            ends = (each.line for each in later if each.version or rank[each.style] <= rank[heading.style])
            body = lines[heading.line : next(ends, len(lines))]
            while body and (not body[-1].strip() or (len(body) > 2 and _RULE.fullmatch(body[-1]) and not body[-2])):
                body.pop()
            entries.append((heading.version, "\n".join(body)))
    found = "\n\n".join(body for _, body in sorted(entries, key=lambda entry: entry[0], reverse=True))
    if len(found) > MOST_CHARACTERS:
        return found[: MOST_CHARACTERS - 6].rsplit("\n", 1)[0].rstrip() + "\n[...]"
    return found


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._hidden = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden += tag in ("script", "style", "nav", "footer")
        if re.fullmatch(r"h[1-6]", tag):
            self.pieces.append(f"\n{'#' * int(tag[1])} ")
        elif tag == "li":
            self.pieces.append("\n- ")
        elif tag in ("p", "br") and "".join(self.pieces[-2:]).strip() != "-":
            self.pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        self._hidden -= bool(self._hidden) and tag in ("script", "style", "nav", "footer")
        if re.fullmatch(r"h[1-6]", tag):
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.pieces.append(re.sub(r"\s+", " ", data.replace("¶", "")))


def as_markdown(text: str) -> str:
    """A web page's headings and lists. Any other text is left as it is."""
    if not re.match(r"\s*<(!doctype|html)", text, re.IGNORECASE):
        return text
    (page := _Page()).feed(text)
    return "\n".join(line.strip() for line in "".join(page.pieces).splitlines() if line.strip())
