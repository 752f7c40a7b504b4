"""Which of the project's names a piece of text speaks of."""

import re
from collections.abc import Collection

from polygraph.changes.diff.ledger.text import Text

_NAME = r"[^\W\d][\w$]*(?:(?:\.|#|::)[^\W\d][\w$]*)*"
_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
#: What comes before a name that is only used, or compared with.
_USED = re.compile(
    r"(?i)\b(?:us(?:es?|ing)|via|call(?:s|ing)?(?: to)?|(?:un)?like|as|than|through|instead of|match(?:es|ing)?"
    r"|(?:delegat|rel|depend|buil|bas)\w+ (?:to|on)|(?<!crash )(?<!crashes )with|by|in favou?r of)(?: the| an?)? $"
)
_AND = re.compile(r"(?:,|,? and|,? or| ?/) ?")
_ARTICLE = re.compile(r"(?i)\b(?:the|an?|its|their|this|that|each|every|any|no|of|in) $")
_NOUN = re.compile(r"(?i) (?:function|method|class|helper|constant|property)\b")
_VERB = re.compile(
    r"(?i)(?::|'s\b| (?:now|no longer|still|used to|(?:is|was) (?:now|un\w+|\w+ing|(?:\w+ ){0,3}[\d.]+x)|would|behaves"
    r"|(?:return|rais|crash|throw|accept|ignor|reject|fail|hang|drop|giv|yield)(?:e?s|ed))\b)"
)
_GOVERNOR = re.compile(
    r"(?i)(?:^|\b)(in|from|fix(?:e[sd])?|make|makes|let|teach|remove|deprecate|rename|up|simplify) $"
)
_AFTER = re.compile(r"(?i)$|[.,;:]| (?:for|on|when|with|if|to|so|and|by|that|\w+ing)\b| \(")
_IDIOM = re.compile(r"(?i)in (?:order|place|total|time|range|general|parallel|full|turn|use|sync|line|reverse)\b")


def without_strings(code: str) -> str:
    """As long as `code`."""
    return _STRING.sub(lambda found: "0" * len(found[0]), code)


def resolve(name: str, known: Collection[str]) -> str | None:
    """`pkg.Board.add` may be known as `Board.add`, and `board.add` as `add`."""
    parts = re.split(r"\.prototype\.|\.|#|::", name)
    if len(parts) > 1 and parts[-1] in ("py", "js", "ts", "md", "json", "toml", "txt") and name not in known:
        return None
    return next((tail for at in range(len(parts)) if (tail := ".".join(parts[at:])) in known), None)


def called(code: str, known: Collection[str]) -> str | None:
    """The project's function that gives an expression its value: the last of the outermost."""
    best, depth, least = None, 0, 1000
    for found in re.finditer(rf"{_NAME}(?=\()|(?<=\)\.){_NAME}|[(\[]|[)\]]", without_strings(code.rpartition("\n")[2])):
        depth += (found[0] in "([") - (found[0] in ")]")
        if depth <= least and (name := resolve(found[0], known)):
            is_member = best and depth == least and f"{best}.{name}" in known
            best, least = f"{best}.{name}" if is_member else name, depth
    return best


def _is_plainly_a_name(word: str, before: str, after: str) -> bool:
    if re.search(r"[_.#\d]|.[A-Z]", word) or _NOUN.match(after):
        return True
    if word[0].isupper() and before.strip():
        return True
    if _VERB.match(after) and not _ARTICLE.search(before):
        return True
    governor = _GOVERNOR.search(before)
    if not governor or _IDIOM.match(f"{governor[1]} {word}"):
        return False
    return governor[1].lower() in ("make", "makes", "let", "teach") or bool(_AFTER.match(after))


def names_in(text: Text, known: Collection[str]) -> list[str]:
    """In order, and without those that are merely used."""
    places = []
    for start, end, code in text.code():
        whole = re.fullmatch(rf"(?:new |\.)?({_NAME})(?:\(\))?", code)
        places.append((start, end, resolve(whole[1], known) if whole else called(code, known)))
    for found in re.finditer(_NAME, text.words):
        before, after = text.words[max(found.start() - 30, 0) : found.start()], text.words[found.end() :]
        if (name := resolve(found[0], known)) and _is_plainly_a_name(found[0], before, after):
            places.append((found.start(), found.end(), name))
    names, last, is_used = [], 0, False
    for start, end, name in sorted(places, key=lambda place: place[0]):
        gap = text.words[last:start]
        is_used = bool(_USED.search(gap[-40:])) or (is_used and bool(_AND.fullmatch(gap)))
        names += [name] if name and not is_used else []
        last = end
    return _qualified(list(dict.fromkeys(names))[:20], known)


def _qualified(names: list[str], known: Collection[str]) -> list[str]:
    """In "`add` in `Board`", one thing is named."""
    owners = {name: owner for owner in names for name in names if f"{owner}.{name}" in known}
    return [f"{owners[name]}.{name}" if name in owners else name for name in names if name not in owners.values()]


def is_private(name: str) -> bool:
    last = name.rpartition(".")[2]
    return last.startswith("_") and not last.endswith("__")
