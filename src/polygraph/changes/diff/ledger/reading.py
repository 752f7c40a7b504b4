"""Reads every passage, then settles what only the whole can: what is implied, and what is said twice."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from polygraph.changes.diff.contract import Entry, Passage
from polygraph.changes.diff.ledger import examples
from polygraph.changes.diff.ledger.blocks import Block, blocks
from polygraph.changes.diff.ledger.clauses import Force
from polygraph.changes.diff.ledger.reader import Reader, Said, absorb
from polygraph.changes.diff.ledger.text import Text
from polygraph.core.change import Claim

_MOST_CLAIMS, _MOST_SNIPPETS, _MOST_PASSAGES = 200, 200, 300
#: Of what is left when pasted notes are dropped. GitHub allows a description 65,536.
_MOST_CHARACTERS = 150_000
_BOT = re.compile(
    r"(?m)^(?:Bumps (?:\[|the \S+ group)|Updates the requirements on \[|This PR contains the following updates)"
)
_CONDITIONAL = re.compile(r"\b(?:when|unless) \S+ \S")
_ORDER = ("releases", "title", "description", "commit", "issue")


def _passages(passages: list[Passage]) -> Iterator[tuple[Passage, str, list[Block]]]:
    """Each with its title, if it has one, and its other blocks."""
    room = _MOST_CHARACTERS
    has_title = any(each.source == "title" and each.text.strip() for each in passages)
    for passage in sorted(passages, key=lambda each: _ORDER.index(each.source))[:_MOST_PASSAGES]:
        taken = []
        for block in blocks(passage.text):
            room -= sum(map(len, block.lines)) + 20
            if room < 0:
                break
            taken.append(block)
        title = ""
        if taken and taken[0].kind in ("paragraph", "heading"):
            first = taken[0]
            is_line = len(first.lines) == 1 and len(first.text) < 120 and not re.search(r"\. |:$", first.text)
            is_generic = first.kind == "heading" and len(first.text.split()) < 2
            if passage.source != "description" or (is_line and not has_title and not is_generic):
                title = " ".join(first.lines[0].split())
                title, *more = re.split(r"(?<=[a-z`)]{2}\.) (?=[A-Z])", title, maxsplit=1)
                lines = [*more, *first.lines[1:]]
                taken[:1] = [replace(first, kind="paragraph" if more else first.kind, lines=lines)] * bool(lines)
        yield passage, title, taken


def read_claims(passages: list[Passage], known: Collection[str]) -> list[Entry]:
    known = frozenset(known)
    readers: list[Reader] = []
    for passage, title, rest in _passages(passages):
        head = next((each for each in readers if each.source == "title" and passage.source == "description"), None)
        reader = Reader(passage.source, known, head.subject if head else [], bool(_BOT.search(passage.text)))
        if passage.source == "releases":
            claim = Claim("kept", "A new release keeps the behaviour of the old.", "releases", implied=True)
            reader.said.append(Said(Entry(claim, is_relative=True)))
        if title:
            reader.title(title)
        for block in rest:
            reader.read(block)
        reader.finish(head.said if head else [], passage.text)
        readers.append(reader)
    entries = _merged(_settled(readers))
    # If there are too many, it is not the claim that behaviour is kept that goes.
    chosen = sorted(range(len(entries)), key=lambda at: entries[at].claim.kind != "kept" or bool(entries[at].names))
    return [entries[at] for at in sorted(chosen[:_MOST_CLAIMS])]


def _drop_weak(said: list[Said]) -> list[Said]:
    """Beside a claim that behaviour is kept, "Skip the sort" tells how the code works."""
    whole = [each.entry for each in said if each.entry.claim.kind == "kept" and not each.entry.names]
    is_stated = any(not each.is_relative for each in whole)
    is_implied = bool(whole) and all(each.claim.implied for each in whole)
    titles = [each.entry for each in said if each.declares and each.is_title and each.force is Force.STRONG]
    if any(each.names or not is_stated or not re.match(r"(?i)chore|drop|remove", each.claim.text) for each in titles):
        # Under "Fix the crash", "no behaviour change" can only mean no other.
        is_stated = is_implied = False
        for entry in whole:
            entry.is_relative = True

    def stands(each: Said) -> bool:
        is_specific = each.entry.inputs or each.entry.literals or (each.entry.aspects and each.entry.names)
        return each.force is Force.STRONG or not (is_stated or (is_implied and not is_specific))

    return list(filter(stands, said))


def _name_title(said: list[Said]) -> None:
    """A title that names nothing sums up the body, and so declares no more than the body does."""
    body = [each.entry for each in said if each.declares and each.entry.names and not each.is_title]
    for entry in (each.entry for each in said if each.is_title and not each.entry.names and body):
        entry.names = list(dict.fromkeys(name for each in body for name in each.names))[:20]
        for each in body[:20]:
            absorb(entry, replace(each, examples=[replace(one, before="", after="") for one in each.examples]))


def _message(readers: list[Reader]) -> list[Said]:
    """What a title and its body say together."""
    said = _drop_weak([each for reader in readers for each in reader.said])
    kept = [each.entry for each in said if each.entry.claim.kind == "kept" and not each.entry.names]
    has_others = any(re.search(r"(?i)\b(?:other\w*|else|rest|only)\b", each.claim.text) for each in kept)
    if (
        has_others
        and all(each.is_relative and not each.claim.implied for each in kept)
        and not any(each.declares for each in said)
    ):
        said = [*(reader.unread_title for reader in readers if reader.unread_title), *said]
    elif not any(each.declares or each.entry.claim.kind in ("kept", "faster") for each in said):
        # Whatever its verb, "Carry `metric` to the next prefix when it rounds up" tells of behaviour.
        unread = (reader.unread_title for reader in readers if reader.unread_title)
        said = [*(each for each in unread if each.entry.names and _CONDITIONAL.search(each.entry.claim.text)), *said]
    _name_title(said)
    return said


def _settled(readers: list[Reader]) -> Iterator[Entry]:
    own = [each for each in readers if each.source in ("releases", "title", "description")]
    messages = [_message(own), *(_message([each]) for each in readers if each.source in ("commit", "issue"))]
    said = [each for message in messages for each in message]
    # A commit's "Return early" or an issue's title must not undo what the description says of the whole.
    if any(each.entry.claim.kind == "kept" and not each.entry.names and each.item is None for each in messages[0]):
        said = [each for each in said if each.force is Force.STRONG or each.entry.claim.source != "commit"]
    declared = [each.entry for each in said if each.declares]
    changed = {name for entry in declared for name in entry.names}
    has_doubt = any(reader.has_doubt for reader in readers)
    has_unexplained_commit = any(
        not (reader.is_quiet or any(each.entry.claim.kind == "kept" for each in reader.said))
        for reader in readers
        if reader.source == "commit"
    )
    for each in said:
        entry, claim = each.entry, each.entry.claim
        if claim.implied and claim.source != "releases" and (has_doubt or claim.source == "issue"):
            continue
        if each.item is not None and (declared or (claim.source == "commit" and has_unexplained_commit)):
            # It is about one part of a change that has other parts.
            entry.names, entry.is_relative = [name for name in each.item if name not in changed], True
            if not entry.names and (claim.implied or (claim.source == "commit" and has_unexplained_commit)):
                continue
        yield entry


def _merged(entries: Iterator[Entry]) -> list[Entry]:
    merged: dict[object, Entry] = {}
    for entry in entries:
        claim = entry.claim
        key: object = (claim.kind, *entry.names, re.sub(r"\(#\d+\)|^\w+(?:\(.*?\))?: |\W", "", claim.text.lower()))
        if claim.kind == "kept" and not entry.examples:
            key = ("kept", claim.implied, entry.is_relative, *entry.names, *sorted(entry.inputs))
        elif claim.kind == "kept":
            key = (key, claim.implied, entry.is_relative)
        elif claim.kind == "tests":
            key = "tests"
        elif entry.bump:
            key = ("bumped", entry.bump[0].lower())
        first = merged.setdefault(key, entry)
        if first is entry:
            continue
        absorb(first, entry)
        if first.count is None and entry.count is not None:
            first.claim, first.count = claim, entry.count
        if first.bump and entry.bump and entry.bump[1] and not first.bump[1]:
            first.bump = entry.bump
    stated = [each for each in merged.values() if each.claim.kind == "kept" and not each.claim.implied]
    # What a sentence states, it need not imply as well.
    texts = {each.claim.text for each in stated if not each.names}
    return [each for each in merged.values() if not (each.claim.implied and each.claim.text in texts)]


def snippets(passages: list[Passage]) -> list[str]:
    """Every call or short program in the text, whether or not anything is claimed of it."""
    found: dict[str, None] = {}
    for _, title, rest in _passages(passages):
        for block in (Block("paragraph", [title]), *rest):
            if block.kind == "code":
                shown = list(examples.in_code(block.text, block.language, None))
            else:
                texts = [cell for row in block.rows for cell in row] if block.kind == "table" else [block.text]
                sentences = [sentence for text in texts for sentence in Text.of(text).sentences()]
                shown = [each for sentence in sentences for each in examples.in_sentence(sentence, None)]
            found |= dict.fromkeys(each.code for each in shown)
    return list(found)[:_MOST_SNIPPETS]
