"""Whether one clause says that behaviour is kept, or declares a change."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import IntEnum

from polygraph.changes.diff.ledger import phrases
from polygraph.changes.diff.ledger.examples import EXCEPTION
from polygraph.changes.diff.ledger.names import is_private, names_in
from polygraph.changes.diff.ledger.text import Text


class Force(IntEnum):
    #: "Skip the sort" tells how a refactor works, but in any other description it declares.
    WEAK = 1
    STRONG = 2


@dataclass
class Declaration:
    force: Force
    names: list[str]
    #: Whether, if it names nothing, it goes on about what was named before.
    is_sequel: bool = True
    aspects: set[str] = field(default_factory=set)


@dataclass
class Keeping:
    #: Where its phrase begins.
    at: int
    names: list[str]
    is_relative: bool


def keeping(clause: Text, known: Collection[str]) -> Keeping | None:
    words = clause.words
    found = phrases.KEPT.search(words) or phrases.SAME.search(words)
    if not found or phrases.DENIED.search(words[: found.start()]) or words.rstrip().endswith("?"):
        return None
    subject, rest = clause.cut(0, found.start()), clause.cut(found.end())
    if phrases.OTHER_STANDARD.match(rest.words):
        return None
    is_partial = False
    names = names_in(rest, known) if re.match(r" ?(?:in|to|for|of) (?:callers of )?[§\w]", rest.words) else []
    names = names or names_in(clause.cut(found.start(), found.end()), known)
    if found.re is phrases.SAME:
        # In "Simplify `f`, output is unchanged", only the last part is the subject.
        if subject.words.endswith(" and "):  # "`f` now rounds and is otherwise unchanged"
            subject = subject.cut(len(subject.words))
        joints = [each.end() for each in re.finditer(r"(?<!§)(?:, | and )|: | \(|\bso |, (?!§)", subject.words)]
        subject = subject.cut(joints[-1] if joints and subject.words[joints[-1] :].strip() else 0)
        names = names or names_in(Text(subject.raw + "is unchanged", subject.words + "is unchanged"), known)
        is_behaviour = phrases.SAME_SUBJECT.search(subject.words)
        is_acting = re.match(r"behav|work|act|function|return|give|produce", found[0])
        is_named = names and re.search(r"(?:§|\w[_.]\w+|^\w+|function|method|class|itself)\W*$", subject.words)
        is_partial = not (is_behaviour or is_named)
        if phrases.PARTIAL.search(subject.words) and not names:
            return None
        if not (is_behaviour or is_named or is_acting) or ("§" in subject.words and not names):
            return None
        if phrases.NOT_BEHAVIOUR.search(subject.words) and not re.search(r"(?i)behavio|result|output", subject.words):
            return None
    elif re.search(r"(?:^\W*|, | and )§+ (?:\w+ ){0,2}$", subject.words) and not phrases.WHOLE.search(words):
        names = names or names_in(subject, known)
    scope = words[found.start() :] if found.re is phrases.KEPT else subject.words + words[found.start() :]
    is_relative = phrases.RELATIVE.search(re.sub(r"(?:covered|verified|checked) by.*|for §+\W*$", "", scope))
    is_relative = is_relative or re.match(
        r"(?i)\W*(?:otherwise|apart|aside|other than|beyond|besides|except|for)\b", words
    )
    if re.search(r"(?i)\b(?:other than|except|else|other)\b", subject.words):
        names = []
    return Keeping(found.start(), names, bool(is_relative) or is_partial)


def is_chore(text: str, names: Collection[str] = ()) -> bool:
    found = phrases.CHORE.search(text)
    return found is not None and not (
        phrases.NOT_CHORE.search(text) or (names and phrases.MAY_BE_CHORE.search(found[0]))
    )


def _main_names(text: Text, known: Collection[str]) -> list[str]:
    aside = phrases.ASIDE.search(text.words, 1)
    return names_in(text.cut(0, aside.start() if aside else None), known)


def _removal(clause: Text, verb: re.Match[str], known: Collection[str]) -> Declaration | None:
    target = clause.words[verb.end() :]
    names = _main_names(clause, known)
    if re.match(r"(?:\S+ ){0,4}(?:parameter|param|argument|option|kwarg|keyword|flag)s?\b", target):
        return Declaration(Force.STRONG, names, aspects={"parameters"})
    if not verb["moves"] and re.match(r"(?:\S+ ){0,3}(?:print|log(?:ging)?|warning)s?\b", target):
        return Declaration(Force.STRONG, names)
    place = re.search(r" (?:from|in|inside|into|out of|of) ", target)
    own = names_in(clause.cut(0, verb.end() + place.start() if place else None), known)
    is_direct = phrases.NAMED_OBJECT.match(target)
    if is_direct and own and not is_private(own[0]) and not re.search(r"§ (?:call|check|loop|branch|import)", target):
        is_inner_move = verb[0].lower().startswith("mov") and not re.search(r" (?:to|into) ", target)
        return None if is_inner_move else Declaration(Force.STRONG, own, aspects={"removed"})
    if verb["moves"] or is_direct or is_chore(target) or phrases.INNER.search(target):
        return None
    if re.search(
        r"§|\b(?:checks?|guards?|code|branch|calls?|copy|wrapper|dependency)\b",
        target[: place.start() if place else None],
    ):
        return None
    return Declaration(Force.WEAK, names, is_sequel=False)


def _command(clause: Text, known: Collection[str]) -> Declaration | None:
    """Of a clause that begins with its verb."""
    words = clause.words
    start = lead.end() if (lead := phrases.LEAD.match(words)) else 0
    if (verb := phrases.REMOVES.match(words, start)) and not phrases.DECLARES.match(words, start):
        return _removal(clause, verb, known)
    verb = phrases.FIXES.match(words, start) or phrases.DECLARES.match(words, start)
    if not verb and (phrases.MENDS.search(words) or re.search(EXCEPTION, clause.raw)):
        verb = phrases.AVOIDS.match(words, start)
    force = Force.STRONG if verb else Force.WEAK
    if not (verb := verb or phrases.MAY_DECLARE.match(words, start)):
        return None
    target, names = words[verb.end() :].strip(), _main_names(clause, known)
    if is_chore(target, names) or re.fullmatch(r"(?:issue )?[\W\d]*", target.replace("§", "x")):
        return None
    if force is Force.WEAK:
        is_adding = verb[0].lower().startswith(("add", "introduc", "implement", "expos"))
        if is_adding and re.match(r"(?:\S+ ){0,4}(?:parameter|param|argument|option|kwarg|keyword|flag)s?\b", target):
            return Declaration(Force.STRONG, names)
        if phrases.INNER.search(target) or (names and all(map(is_private, names))):
            return None
        if is_adding and re.match(r"(?:(?:an?|the|new) )*§+(?! to| in)", target):
            return Declaration(Force.STRONG, names[:1], is_sequel=False) if names and not is_private(names[0]) else None
        how = re.sub(r"^(?:§+|\S+_\S+|it) ", "", target)
        if not is_adding and phrases.HOW.match(how) and not re.match(r"§", how) and not phrases.WHAT.search(target):
            return None
        if re.search(
            r"\b(?:faster|pythonic|idiomatic|concise|readab\w+|simpler|clearer|sure)\b|\bto (?:use|call)\b", target
        ):
            return None
    return Declaration(force, names, is_sequel=bool(re.match(r"(?:it|this|that)\b", target)) or force is Force.WEAK)


def _statement(clause: Text, known: Collection[str]) -> Declaration | None:
    """Of a clause that has a subject."""
    words = clause.words
    if found := phrases.REMOVED.search(words):
        names = names_in(clause.cut(0, found.end()), known)
        if re.search(r"(?i)\b(?:parameter|argument|option)s?\b", words[: found.start()]):
            return Declaration(Force.STRONG, names, aspects={"parameters"})
        if (
            not names
            or is_private(names[0])
            or not re.search(r"(?:§|_\w+|function|method|class)$", words[: found.start()])
        ):
            return None
        return Declaration(Force.STRONG, names, aspects=set() if "deprecated" in found[0] else {"removed"})
    for found in phrases.NOW.finditer(words):
        own = names_in(clause.cut(0, found.end()), known)
        rest = words[found.end() :]
        if not own:  # "Now `f` returns"
            rest = re.sub(r"^§+ (?=\w)", "", rest)
        rest = rest.strip(" .") or words[: found.start()].lstrip("§ ")
        names = own or _main_names(clause, known)
        is_seen = phrases.VISIBLE.match(rest)
        is_outcome = is_seen and re.search(r"\b(?:rais|throw|crash|reject|warn|print)", is_seen[0])
        if phrases.HOW.match(rest) and not (is_outcome or phrases.WHAT.search(rest)):
            continue
        if phrases.SAME.match(rest):
            continue
        if not is_seen and names and all(map(is_private, names)):
            continue
        if also := phrases.AFFECTS.search(words, found.end()):
            names = [*names, *names_in(clause.cut(also.end()), known)]
        return Declaration(Force.STRONG if is_seen and not phrases.MEANS.search(rest) else Force.WEAK, names)
    if phrases.NOW.search(words):
        return None
    is_told = phrases.CHANGES.search(words) or phrases.ONLY_CHANGE.search(words) or phrases.WRONG.search(words)
    if is_told and not re.search(
        r"(?i)\b(?:no|not|never|nothing|without|may|only the)\b|n't", words.partition(":")[0][:40]
    ):
        return Declaration(Force.STRONG, _main_names(clause, known))
    if found := phrases.INSTEAD.search(words):
        is_how = phrases.HOW.match(found[0]) or phrases.HOW.match(words[found.end() :].strip().replace("§", "x"))
        return None if is_how else Declaration(Force.STRONG, names_in(clause.cut(0, found.end()), known))
    if (found := phrases.PAST.search(words)) and (names := names_in(clause.cut(0, found.end()), known)):
        return None if phrases.HOW.match(words[found.start() + 2 :]) else Declaration(Force.WEAK, names)
    return None


def declaration(clause: Text, known: Collection[str]) -> Declaration | None:
    words = clause.words
    if phrases.UNDONE.search(words) or words.rstrip().endswith("?"):
        return None
    command = _command(clause, known)
    if command and command.force is Force.STRONG:
        return command
    is_chore_told = phrases.ABOUT_CHORES.match(words) or re.match(
        r"(?i)\W*(?:add|updat)\w* (?:\w+ ){0,3}(?:tests?|docs)\b", words
    )
    return None if is_chore_told else _statement(clause, known) or command
