"""Reads the claims that a description makes."""

import re
from collections.abc import Collection

from polygraph.changes.diff.contract import Entry, Example, Passage
from polygraph.core.change import Claim


def read_claims(passages: list[Passage], known: Collection[str]) -> list[Entry]:
    entries = []
    for passage in passages:
        if passage.source == "releases":
            entries.append(Entry(Claim("kept", "Behaviour is kept.", "releases", implied=True), is_relative=True))
        for text in re.split(r"(?<=[.;])\s+|\n\n", passage.text):
            names = [word for word in re.findall(r"\w+", text) if word in known]
            if re.search(r"(?i)no (other )?\w+ change|nothing else|same results|is the same|unaffected|preserving", text):
                is_relative = "other" in text or "else" in text
                entries.append(Entry(Claim("kept", text, passage.source), is_relative=is_relative))
            elif speed := re.search(r"(\d+)x faster", text):
                entries.append(Entry(Claim("faster", text, passage.source), names, factor=float(speed[1]), sizes=[3000]))
            elif "tests pass" in text:
                entries.append(Entry(Claim("tests", text, passage.source)))
            elif re.search(r"^Fix|\bnow\b|returned", text):
                entry = Entry(Claim("changed", text, passage.source), names)
                entry.examples = [Example(code) for code in snippets([Passage(passage.source, text)])]
                entry.inputs |= {"negative"} if "negative" in text else set()
                entries.append(entry)
    return entries


def snippets(passages: list[Passage]) -> list[str]:
    return [code for passage in passages for code in re.findall(r"`([\w.]+\([^`]*\))`", passage.text)]
