"""Strings and byte strings. Lone surrogates are left out: no real input holds them."""

import math
import re
from collections.abc import Iterator
from typing import Any

from polygraph.functions.inputs.patterns import sample
from polygraph.functions.inputs.shape import MISFIT, Dice, Shape

_EDGES = ["", "a", " ", "0", "ab", "1", "A", "a b", "-1", "abc", "\n", "1.5", ".", "-", "é", "²", "a,b", " a ", "aa"]
_EDGES += ["ß", "😀", "İ", "\0", "a\n", "10", "/", "a=b", "1:2", "a.b", "a@b.c", "٣", "{}", "%", "\\", "a  b"]
_EDGES += ["2020-01-31"]
_PLAIN = "aabbcxyzeABZ0011259  "
_MARKS = " ,.-_:/=;@#+*?&%$!|\\'\"()[]{}<>^~\n\t\r\0"
#: Each defeats some assumption: that case keeps length, that a digit is a number, that a character is one unit.
_SURPRISES = "éßİıǅﬁÅ\u0301²½٣①Ⅷ\u00a0\u2028\u200b中😀\x7f\x80\x1c"
#: Where each starts, and its length: Latin, Greek, Cyrillic, punctuation, kana, Hangul and full-width forms.
_SCRIPTS = ((0xA1, 95), (0x100, 128), (0x386, 73), (0x400, 96), (0x2010, 40), (0x3041, 86), (0xAC00, 99), (0xFF01, 94))
_DIGITS = "²³٣①"
_NUMERALS = (*map(str, (0, 1, -1, 2, 9, 10, 12, 13, 24, 31, 59, 60, 99, 100, 256, 1.5)), "00", "01", "")
_WORDS = ("a", "b", "ab", "foo", "Bar", "the", "x1", "0", "1", "42", "API", "it's", "")
_JOINERS = (" ", " ", " ", "", ",", "-", ".", "/", ":", "_", "=", "\n", ", ")
_TOKEN = re.compile(r"\d+|[^\W\d]+|.", re.S)
_LONGEST = 400


class Text(Shape):
    def __init__(self, kind: str, limits: dict[str, Any]) -> None:
        self.kind = kind
        self.shortest: int = limits.get("min_len", 0)
        self.longest: float = limits.get("max_len", math.inf)
        #: What a value must match, and what it is only known to be like.
        self.pattern: str | None = limits.get("pattern")
        self.like: list[str] = [*limits.get("like", ()), *filter(None, [self.pattern])]

    def read(self, value: Any) -> str:
        return value if self.kind == "str" else bytes.fromhex(value["hex"]).decode("latin-1")

    def write(self, text: str) -> Any:
        if not self.shortest <= len(text) <= min(self.longest, _LONGEST):
            filler = text[-1:] or "a"
            text = text.ljust(self.shortest, filler)[: int(min(self.longest, max(self.shortest, 10 * _LONGEST)))]
        if self.kind == "str":
            return text
        if max(text, default="") > "\xff":
            return self.write(text.encode().decode("latin-1"))
        return {"$": self.kind, "hex": text.encode("latin-1").hex()}

    def _matching(self, text: str, dice: Dice) -> Any:
        for _ in range(20 * bool(self.pattern)):
            if self.adopt(self.write(text)) is not MISFIT:
                break
            text = sample(self.pattern or "", dice)
        return self.write(text)

    def edges(self) -> list[Any]:
        listed = [*_EDGES, *("\xff", "\0\0\0\0", "\xff\xff\xff\xff", "\x01\x02") * (self.kind != "str")]
        listed[1:1] = [sample(pattern, Dice(seed)) for pattern in self.like for seed in range(3)]
        listed.append("a" * int(min(self.longest, 300)))
        return [self._matching(text, Dice(0)) for text in listed]

    def _character(self, dice: Dice) -> str:
        roll = dice.roll()
        if self.kind != "str" and roll < 0.6:
            return chr(dice.pick((0, 1, 2, 127, 128, 255, dice.below(256), dice.below(16))))
        if roll > 0.97:
            first, count = dice.pick(_SCRIPTS)
            return chr(first + dice.below(count))
        return dice.pick(_PLAIN if roll < 0.6 else _MARKS if roll < 0.87 else _SURPRISES)

    def _word(self, dice: Dice) -> str:
        roll = dice.roll()
        if roll < 0.55 and dice.texts:
            return dice.pick(dice.texts)
        if roll < 0.6 and self.kind != "str" and (known := [each for each in dice.others if "hex" in each]):
            return self.read(dice.pick(known))
        if roll < 0.65 and dice.numbers:
            return str(dice.pick(dice.numbers) + dice.below(3) - 1)[:30]
        return dice.pick(_NUMERALS if roll < 0.8 else _WORDS) if roll < 0.95 else self._character(dice)

    def _fresh(self, dice: Dice) -> str:
        roll = dice.roll()
        if roll < 0.5 and self.like:
            return sample(dice.pick(self.like), dice)
        if roll < 0.2 and dice.patterns:
            return sample(dice.pick(dice.patterns), dice)
        if roll < 0.3:
            return dice.pick(_EDGES)
        if roll < 0.45:
            return self._word(dice)
        if roll < 0.75:
            joiner = dice.pick(dice.texts) if dice.texts and dice.roll() < 0.3 else dice.pick(_JOINERS)
            return joiner.join([self._word(dice) for _ in range(2 + int(dice.roll() ** 2 * 4))])
        length = int(dice.roll() ** 2 * 14)
        if roll < 0.81 and dice.numbers:
            length = int(min(abs(dice.pick(dice.numbers)), _LONGEST)) + dice.below(3) - 1
            if roll < 0.78:  # where text is cut, a character may be cut in two
                return "a" * (length - 1) + dice.pick("😀ßé 中") * dice.pick((1, 2))
        if roll < 0.87:
            alphabet = dice.pick(("0123456789", "ab", "abcdefghijklmnopqrstuvwxyz", "01", "0123456789abcdef", "ABZ"))
            return "".join([dice.pick(alphabet) for _ in range(length)])
        return "".join([self._character(dice) for _ in range(length)])

    def draw(self, dice: Dice) -> Any:
        return self._matching(self._fresh(dice), dice)

    def mutate(self, value: Any, dice: Dice) -> Any:
        text, roll = self.read(value), dice.roll()
        if roll < 0.15 or not text or len(text) > _LONGEST:
            return self.draw(dice)
        if roll < 0.5:
            return self._matching(self._by_token(_TOKEN.findall(text), dice), dice)
        if roll < 0.6 and self.kind != "str":  # a field of a binary format
            size, at = (
                dice.pick((1, 2, 4, 4, 8)),
                dice.pick((len(text), dice.below(len(text)), dice.below(len(text)) & ~3)),
            )
            number = int(dice.pick((0, 0, 1, -1, len(text), dice.pick(dice.numbers or [2])))) % 256**size
            field = number.to_bytes(size, "big" if dice.roll() < 0.5 else "little").decode("latin-1")
            return self.write(text[:at] + field + text[at + size :])
        at = dice.pick((0, len(text), dice.below(len(text)), dice.below(len(text))))
        if roll < 0.6:
            text = text[:at] + self._character(dice) + text[at:]
        elif roll < 0.7:
            text = text[:at] + self._word(dice) + text[at:]
        elif roll < 0.82:
            at = dice.below(len(text))
            like = dice.pick("0123456789" + _DIGITS * 2) if text[at].isdigit() and dice.roll() < 0.7 else ""
            text = text[:at] + (like or self._character(dice)) + text[at + 1 :]
        elif roll < 0.94:
            text = dice.pick((text[:at], text[at:], text[:at] + text[at + 1 :], text[:-1]))
        else:
            stretched = text[:at] + text[at - 1] * dice.pick((2, 8, 32)) + text[at:]
            text = dice.pick((text.upper(), text.lower(), text.title(), text * 2, text[::-1], f" {text} ", stretched))
        return self._matching(text, dice)

    def _by_token(self, tokens: list[str], dice: Dice) -> str:
        at, roll = dice.below(len(tokens)), dice.roll()
        if roll < 0.45:
            tokens[at] = dice.pick(_NUMERALS) if tokens[at].isdigit() and roll < 0.3 else self._word(dice)
        elif roll < 0.65:
            del tokens[at : at + 1 + dice.below(2)]
        elif roll < 0.8:
            tokens[at:at] = tokens[at : at + 1 + dice.below(4)]
        elif roll < 0.9:
            other = dice.below(len(tokens))
            tokens[at], tokens[other] = tokens[other], tokens[at]
        else:
            tokens += dice.pick(_JOINERS), self._word(dice)
        return "".join(tokens)

    def simpler(self, value: Any) -> Iterator[Any]:
        for text in _simpler(self.read(value), "a0" if self.kind == "str" else "\0a"):
            if (candidate := self.write(text)) != value and self.adopt(candidate) is not MISFIT:
                yield candidate

    def adopt(self, value: Any) -> Any:
        if not (
            isinstance(value, str) if self.kind == "str" else isinstance(value, dict) and value.get("$") == self.kind
        ):
            return MISFIT
        text = self.read(value)
        fits = self.shortest <= len(text) <= self.longest and (not self.pattern or _matches(self.pattern, text))
        return value if fits else MISFIT

    def nudged(self, value: Any, amount: int | float) -> Any:
        text = self.read(value)
        length = len(text) + round(amount) if abs(amount) <= 10 * _LONGEST else -1
        return MISFIT if length < 0 else self.adopt(self.write(text[:length].ljust(length, text[-1:] or "a")))


def _matches(pattern: str, text: str) -> bool:
    try:
        return bool(re.search(re.sub(r"(?<!\\)\$$", r"\\Z", pattern), text))
    except re.error:
        return False


def _simpler(text: str, plainest: str) -> Iterator[str]:
    yield ""
    size = len(text) // 2
    while size > 3:
        yield from (text[:at] + text[at + size :] for at in range(0, len(text), size))
        size //= 2
    tokens = _TOKEN.findall(text)
    for span in (2, 1) if len(tokens) < 60 else ():
        yield from ("".join(tokens[:at] + tokens[at + span :]) for at in range(len(tokens)))
    for size in (2, 1) if len(text) < 120 else ():
        yield from (text[:at] + text[at + size :] for at in range(len(text)))
    if len(text) >= 120:
        yield from (text[:-1], text[1:], plainest[0] * len(text))
        return
    for letter in dict.fromkeys(text):
        yield from (text.replace(letter, plain) for plain in _plainer(letter, plainest))
    for at, letter in enumerate(text):
        yield from (text[:at] + plain + text[at + 1 :] for plain in _plainer(letter, plainest))


def _plainer(letter: str, plainest: str) -> str:
    order = plainest + "b1A "
    return order[: order.index(letter)] if letter in order else order
