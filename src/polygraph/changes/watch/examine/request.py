"""What an informal request lets a turn change. In doubt, it lets anything change."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LONGEST = 4000
_VERBS = (
    "add|allow|also|cap|change|clean|convert|create|delete|drop|ensure|extract|fix|get|handle|have|implement|let|make"
    "|move|optimi[sz]e|refactor|remove|rename|replace|return|rewrite|run|set|simplify|speed|stop|support|tidy|update"
    "|use|write|commit|do|don't|keep|check"
)
_CLAUSE_END = re.compile(
    rf"[.!?;:](?:\s+|$)|\n+|(?:,\s*|\s+)(?:and|then|but|plus)\s+(?=(?:{_VERBS})\b)|,\s*(?=also\b)", re.I
)
_TOKEN = re.compile(r"[^\W\d][\w$']*(?:[./][\w$]+)*|\d+")
_BEHAVIOUR = r"(?:behaviou?r(?:al)?|functional(?:ity)?|results?|outputs?|semantics)"
_DENIAL = re.compile(
    rf"\b(?:no|without|not|don't|never)\s+(?:any\s+)?(?:(?:chang|alter)\w*\s+(?:(?:in|of|to|the|its|any)\s+)*"
    rf"(?:{_BEHAVIOUR}|what it does)|{_BEHAVIOUR} changes?)|\b(?:keep(?:ing)?|preserv\w+)\s+(?:(?:the|its)\s+)?"
    rf"(?:same\s+{_BEHAVIOUR}|{_BEHAVIOUR}(?:\s+(?:the same|identical|unchanged)|\s*$))|\bsame {_BEHAVIOUR}\s*$"
    rf"|\b{_BEHAVIOUR} (?:must|should) (?:not change|(?:stay|be|remain) (?:the same|identical|unchanged))",
    re.I,
)
#: These are never what a program does to its data.
_ABOUT_CODE = re.compile(
    r"\b(refactor\w*|type (hints?|annotations?)|docstrings?|dead code|unused imports?|lint(er|ing)?( errors| warnings)?"
    r"|more (readable|idiomatic|pythonic)|readability|easier to (read|follow|understand))\b",
    re.I,
)
#: A refactor that also says how it is to be done.
_HOW = re.compile(r"^refactor (it|this|that|the \w+( \w+)?) (to use|using|into|to avoid|to reduce|to share)\b")
#: These may be: a program can simplify a fraction, or clean up a name.
_MAYBE_ABOUT_CODE = re.compile(
    r"\b(rename|tidy|clean(?= (it )?up)|cleanup|cleaner|simplify|simpler|speed|faster|quicker|optimi[sz]e|slow"
    r"|efficient|inline|extract|split(?= it (into|up))|move|dedupe|deduplicate|duplication"
    r"|restructure|reorgani[sz]e|moderni[sz]e|performance)\b",
    re.I,
)
_ASKS_FOR_CHANGE = re.compile(
    r"\b(fix\w*|bugs?|wrong|broken|incorrect|correct\w*|should\w*|must|so|now|longer|support\w*|handl\w+|allow\w*"
    r"|accept\w*|reject\w*|rais\w+|throw\w*|(?<!early )return\w*|validat(e|ion)|add(s|ing)?|chang\w+|default\w*"
    r"|ignor\w+|skip\w*|includ\w+|exclud\w+|only|always|never|when|if|unless|take|takes|new|feature|instead|not"
    r"|to (?!use\b|be\b|avoid\b|reduce\b|share\b|improve\b|a\b|an\b|the\b|its\b|read\b)\w+"
    r"|and (?!tidy|simplify|clean)\w+ \w+)\b",
    re.I,
)
_NEUTRAL = re.compile(
    r"\W*((ok(ay)?|thanks?( you)?|please|great|good|now|then|and|also)\W*)*"
    r"((re-?)?run (the |all )*tests?|make sure (that )?(the |all )*tests (still )?pass|commit( it| that)?"
    r"|(add|write|update) (a |some |the )?(unit )?(tests?|docs|readme|changelog)( for \S+)?)?\W*",
    re.I,
)
_WIDE = re.compile(
    r"\b(all|every\w*|others?|else\w*|any\w*|similar\w*|like|same|rest|etc|wherever|related|callers?)\b", re.I
)
_MENDS = re.compile(r"\b(fix\w*|bugs?|wrong\w*|broken|incorrect\w*|correct|fails?|failing|crash\w*)\b", re.I)
_FILLER = _words(
    """a about an and are as at be bit by can could for from here i in into is it it's its let's little make me more
    my now of ok on our out own please so some than that the them then there these this those to too up us very we
    with would you just really quite s"""
)
_OF_CODE = _words(
    """body branches class classes code common conditionals duplicate duplicated file files function functions helper
    helpers implementation local locals logic loop loops method methods module modules nested private repeated
    separate missing shared smaller two variable variables run runs"""
)


@dataclass
class Request:
    text: str = ""
    #: Whether all that it asks for is a refactor, a rename, a tidy-up or a speed-up.
    keeps_behaviour: bool = False
    #: The functions and classes that it wants changed. Empty unless every wish for a change names one.
    targets: set[str] = field(default_factory=set)
    #: Its wishes for a change.
    wishes: list[str] = field(default_factory=list)

    @property
    def mends(self) -> bool:
        return any(map(_MENDS.search, self.wishes))

    def says(self, pattern: str) -> bool:
        return bool(re.search(rf"\b(?:{pattern})\b", self.text, re.I))


def read_request(text: str, functions: Collection[str], files: Collection[str] = ()) -> Request:
    """`functions` has the bare names of the functions and classes near the change."""
    text = text.replace("\u2019", "'").strip()
    if len(text) > _LONGEST or "```" in text:  # a specification, which may ask for anything
        return Request(text)
    known = {*functions, *(step for file in files for step in re.split(r"[/.]", file))}
    wishes, keeps = [], False
    for clause in filter(None, map(str.strip, _CLAUSE_END.split(text))):
        rest, denials = _DENIAL.subn("", clause)
        if _NEUTRAL.fullmatch(rest):
            keeps |= bool(denials)
        elif _keeps(rest, known, is_denied=bool(_DENIAL.search(text))):
            keeps = True
        else:
            wishes.append(clause)
    named = [_named(wish, functions) for wish in wishes]
    is_narrow = all(named) and not any(map(_WIDE.search, wishes))
    return Request(text, keeps and not wishes, set[str]().union(*named) if is_narrow else set(), wishes)


def _looks_like_code(word: str, clause: str) -> bool:
    return bool(re.search(r"_|[a-z][A-Z]|\w[./]\w", word)) or f"`{word}" in clause or f"{word}(" in clause


def _keeps(clause: str, known: Collection[str], *, is_denied: bool) -> bool:
    if re.search(r"""(?<!\w)['"]""", clause):  # it quotes data
        return False
    tokens = _TOKEN.findall(clause)
    plain = " ".join(
        "it" if _looks_like_code(each, clause) or (each in known and not _is_prose(tokens, at)) else each.lower()
        for at, each in enumerate(tokens)
    )
    plain = re.sub(r"^((please|now|ok|also|can|could|you|let's|just)\s+)+", "", plain)
    plain = re.sub(r"^(a )?(pure|only) (?=refactor)|(?:(?<=refactor)|(?<=refactoring)) only$", "", plain)
    plain = re.sub(r"^rename (the )?\w+ to \w+", "rename", plain)
    plain = re.sub(rf"^(add|fix|update|remove|improve)\b(?=( the| some| missing| a)? {_ABOUT_CODE.pattern})", "", plain)
    if is_denied or _HOW.search(plain):
        return not _ASKS_FOR_CHANGE.search(plain)
    rest, cues = re.subn(f"{_ABOUT_CODE.pattern}|{_MAYBE_ABOUT_CODE.pattern}", "", plain)
    rest = re.sub(r"\bthe \w+ (?=code|logic|function|module)", "", rest)
    return bool(cues) and set(rest.split()) <= _FILLER | _OF_CODE


def _is_prose(tokens: list[str], at: int) -> bool:
    """A function called `add` is not named by "add validation", nor one called `total` by "the total"."""
    word, before = tokens[at], tokens[at - 1].lower() if at else ""
    is_common = bool(re.fullmatch(_VERBS, word, re.I)) or word in _FILLER or before in ("the", "a", "an")
    return is_common and tokens[at + 1 : at + 2] not in (["function"], ["method"], ["class"], ["module"])


def _named(clause: str, functions: Collection[str]) -> set[str]:
    tokens = [each.removesuffix("'s") for each in _TOKEN.findall(clause)]
    meant = (each for at, each in enumerate(tokens) if _looks_like_code(each, clause) or not _is_prose(tokens, at))
    return {name for each in meant if (name := each.rpartition(".")[2]) in functions}


def stems(text: str) -> set[str]:
    words = re.findall(r"[a-z]{3,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {word[:4].rstrip("s") for word in words if word not in _FILLER and word not in _OF_CODE}
