"""A description that the user supplies."""

import sys
from pathlib import Path

import msgspec

from polygraph.changes.diff.contract import Passage
from polygraph.core.errors import Refusal
from polygraph.core.files import MAX_TEXT_BYTES, decode_text, read_text


class Description(msgspec.Struct, forbid_unknown_fields=True):
    title: str = ""
    body: str = ""
    issues: list[str] = []

    def passages(self) -> list[Passage]:
        found = [Passage("title", self.title), Passage("description", self.body)]
        found += [Passage("issue", text) for text in self.issues]
        return [Passage(each.source, each.text.replace("\r\n", "\n").strip()) for each in found if each.text.strip()]


def read_description(name: str) -> Description:
    """Text whose first line is the title, from a file or `-`; or a `.json` file of the three fields."""
    if name == "-":
        text = decode_text(sys.stdin.buffer.read(MAX_TEXT_BYTES + 1) if sys.stdin else b"", "standard input")
    else:
        text = read_text(Path(name))
    if name.lower().endswith(".json"):
        try:
            return msgspec.json.decode(text, type=Description)
        except msgspec.DecodeError as error:
            remedy = "Give an object with `title`, `body` and a list of `issues`, all text."
            raise Refusal("unreadable-file", f"This is no description: {error}.", remedy, name) from None
    title, _, body = text.strip().partition("\n")
    if title.startswith(("<!--", "```", "- [", "* [")):  # the start of a template, which must stay whole
        return Description(body=text)
    return Description(title.lstrip("#").strip() if title.lstrip("#").startswith(" ") else title, body)
