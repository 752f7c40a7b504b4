"""Prose with its code and quotations hidden, so that the rules for English read only English."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

#: What stands for each character of code, and of a quotation.
CODE, QUOTED = "§", "¤"
_LONGEST_SENTENCE = 600
_SPAN = r"``(?:[^`]|`(?!`)){1,400}``|`[^`]{1,400}`"
_MARKUP = re.compile(
    rf"({_SPAN})|!\[[^\[\]]{{0,200}}\]\([^()\s]{{0,500}}\)|\[([^\[\]]{{1,200}})\]\([^()\s]{{0,500}}\)|~~[^~]{{1,400}}~~"
    r"|\*\*|(?<![\w*])\*(?=\w)|(?<=[\w.])\*(?![\w*])|</?(?:b|i|p|em|strong|br|summary|sub|li|ul|h\d) ?/?>"
    r"|^(?::\w+:|[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff ])+"
)
_HIDDEN = re.compile(
    rf"(?P<code>{_SPAN}|(?<![\w.])[A-Za-z_$][\w.$]*+(?:\((?!s\))(?:[^()`]|\([^()`]{{0,80}}\)){{0,160}}+\)(?:\.\w+)?)+)"
    r"|\"[^\"`]{0,200}\"|\u201c[^\u201c\u201d]{0,200}\u201d|(?<!\w)'[^'`]{0,80}'(?!\w)"
)
_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\bapprox)(?<!\.\.)[.!?]\)?( +)")
#: The second half of "`f(1)` returned 2. It now returns 3."
_SEQUEL = re.compile(r"(?i)(?:(?:after|with) th\w+ \w+,? )?(?:it |now,? (?:it |returns|raises|throws|gives))")


@dataclass(frozen=True)
class Text:
    raw: str
    #: As long as `raw`, character for character.
    words: str

    @classmethod
    def of(cls, markdown: str) -> "Text":
        raw = _MARKUP.sub(lambda found: found[1] or found[2] or "", re.sub("</?code>", "`", markdown)).strip()
        words = raw.replace(CODE, "?").replace(QUOTED, "?").replace("\u2019", "'")
        return cls(raw, _HIDDEN.sub(lambda found: (CODE if found["code"] else QUOTED) * len(found[0]), words))

    def cut(self, start: int, end: int | None = None) -> "Text":
        return Text(self.raw[start:end], self.words[start:end])

    def code(self) -> Iterator[tuple[int, int, str]]:
        for found in re.finditer(CODE + "+", self.words):
            yield found.start(), found.end(), self.raw[found.start() : found.end()].strip("`").strip()

    def split(self, pattern: re.Pattern[str]) -> list[tuple[int, "Text"]]:
        edges = [0, *(edge for found in pattern.finditer(self.words) for edge in found.span()), len(self.words)]
        return [
            (start, self.cut(start, end)) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end
        ]

    def sentences(self) -> Iterator["Text"]:
        start = 0
        for end in _END.finditer(self.words):
            if not (_SEQUEL.match(self.words, end.end()) and re.search(r"\w\([^)]", self.raw[start : end.start()])):
                yield self.cut(start, min(end.start(1), start + _LONGEST_SENTENCE))
                start = end.end()
        if start < len(self.raw):
            yield self.cut(start, start + _LONGEST_SENTENCE)
