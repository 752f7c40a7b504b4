"""The built-in oracles. A worker says what happened; these say whether it is a bug. In doubt, it is not."""

import re
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

from tree_sitter import Node

from polygraph.functions import plugins
from polygraph.functions.languages.contract import Arguments
from polygraph.functions.probe.outcome import Call, Excuse, Failure
from polygraph.functions.service.results import promises_one_result
from polygraph.functions.source import syntax
from polygraph.functions.spec.specification import Specification

Ruling = Failure | Excuse | None
_NON_FINITE = Excuse("non-finite-input", "it needs NaN or an infinity as input")
CONVERSION = re.compile(
    r"invalid literal|could not convert string|Invalid isoformat|does not match format|unconverted data|is not a valid"
    r"|ConversionSyntax|badly formed|does not appear to be|non-hexadecimal|codec can't|Invalid literal for|JSON"
    r"|Incorrect padding|Invalid base64|Invalid URL|URI malformed|Cannot convert .* to a BigInt|Expecting |Extra data"
)
_NAMES_NON_FINITE = re.compile(r"\b(nan|inf|infinity|infinite)\b", re.I)
_NON_FINITE_LITERAL = re.compile(
    r"""-?(\w+\.)?_?(inf|nan|\w*infinity|(float|decimal)\(["'][-+]?(inf|nan)\w*["']\))""", re.I
)
_HOLDING_RESULTS = ("return_statement", "parenthesized_expression", "tuple", "expression_list", "list", "array")
_MEANT_TO_VARY = re.compile(
    r"\b(next|unique|fresh|counter|generate|allocate|register|increment|sequence number|uuid"
    r"|random\w*|shuffle\w*|rng|jitter\w*|nonce)\b"
)


@dataclass(frozen=True)
class Oracle:
    """`judge` is given each call that failed; with `needs_results`, also each that returned, which is slower."""

    judge: Callable[[Specification, Call], Ruling]
    _: KW_ONLY
    needs_results: bool = False


class Oracles:
    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self._all: list[Oracle] = list(plugins.load_all("oracles").values())
        self.need_results = any(oracle.needs_results for oracle in self._all)

    def rule(self, call: Call) -> Ruling:
        excuse = None
        for oracle in self._all:
            if call.failure or (oracle.needs_results and call.status == "r"):
                if isinstance(ruling := oracle.judge(self.specification, call), Failure):
                    return ruling
                excuse = excuse or ruling
        return excuse

    def failure(self, call: Call) -> Failure | None:
        return ruling if isinstance(ruling := self.rule(call), Failure) else None


def _non_finite(value: Any) -> Iterator[str]:
    """`nan` or `inf`, for each that an encoded value holds or spells."""
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _non_finite(item)
    elif isinstance(value, str) and (word := value.strip(" +-").lower()) in ("nan", "inf", "infinity"):
        yield word[:3]


def _kinds_of_non_finite(arguments: Arguments) -> set[str]:
    return set(_non_finite(arguments))


@lru_cache(maxsize=256)
def _documents(doc: str, name: str) -> bool:
    return bool(re.search(rf"\b(rais|throw|Rais|Throw|except)\w*\b[^\0]*\b{name}\b|^\s*{name}:", doc, re.M))


def _is_documented(spec: Specification, failure: Failure) -> bool:
    """A documented exception is the function's way to refuse, unless its own `raise` is what the text describes."""
    named = [
        name for name in (failure.exception, *failure.bases) if name and _documents(spec.function.signature.doc, name)
    ]
    raised = any(re.search(rf"\b(raise|throw new) {name}\b", spec.source) for name in named)
    return bool(named) and (not raised or bool(CONVERSION.search(failure.message)))


def _crash(spec: Specification, call: Call) -> Ruling:
    failure = call.failure
    if failure is None or failure.kind != "crash":
        return None
    if _is_documented(spec, failure):
        return Excuse("", "its documentation names that exception")
    if re.search(r"zip\(\) argument \d+ is (short|long)er", failure.message):
        return Excuse("", "`strict=True` asks for that refusal")
    if (kinds := _kinds_of_non_finite(call.arguments)) and ("inf" in kinds or not spec.is_stated):
        return Excuse("", "a finite number would show it too") if failure.exception == "TypeError" else _NON_FINITE
    if "offset-naive" in failure.message and not any("tzinfo" in text for text in spec.conditions.pre):
        return Excuse("mixed-time-zones", "it mixes times with and without a zone")
    return failure


def _timeout(spec: Specification, call: Call) -> Ruling:
    if call.failure is None or call.failure.kind != "timeout":
        return None
    return _NON_FINITE if _kinds_of_non_finite(call.arguments) and not spec.is_stated else call.failure


@lru_cache(maxsize=16)
def _returns_non_finite(function: Node | None) -> bool:
    """Whether one is written as a result, and does not merely start a minimum."""
    pending = [node for node in (syntax.walk(function) if function else ()) if node.type == "return_statement"]
    while pending:
        node = pending.pop()
        if _NON_FINITE_LITERAL.fullmatch(syntax.text(node)):
            return True
        if chosen := syntax.choice(node):
            pending += chosen[1:]
        elif node.type in _HOLDING_RESULTS:
            pending += syntax.parts(node)
    return False


def _nan(spec: Specification, call: Call) -> Ruling:
    if call.failure is None or call.failure.kind != "nan":
        return None
    defaults = {p.name: p.default for p in spec.function.signature.parameters if p.name not in call.arguments}
    if _kinds_of_non_finite(call.arguments | defaults):
        return Excuse("", "NaN in, NaN out")
    if _NAMES_NON_FINITE.search(spec.function.signature.doc) or _returns_non_finite(spec.node):
        return Excuse("", "the function means to return it")
    if any(
        re.search(r"\b(isnan|isinf|isNaN|inf|Infinity)\b", text) and "not " not in text and "!" not in text
        for text in spec.conditions.post
    ):
        return Excuse("", "a postcondition allows it")
    return call.failure


def _postcondition(spec: Specification, call: Call) -> Ruling:
    if call.failure is None or call.failure.kind != "postcondition":
        return None
    text = spec.conditions.post[call.failure.condition or 0]
    for name, value in call.arguments.items():
        kinds = set(_non_finite(value))
        if "inf" in kinds or (kinds and re.search(rf"\b{re.escape(name)}\b", text)):  # no comparison with NaN is true
            return _NON_FINITE
    return call.failure


def _determinism(spec: Specification, call: Call) -> Ruling:
    if call.failure is None or call.failure.kind != "determinism":
        return None
    signature, name = spec.function.signature, spec.function.target.name
    if promises_one_result(signature.doc, call.arguments):
        return call.failure
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower() + " " + signature.doc.lower().partition("\n\n")[0]
    draws = re.search(
        r"\b(np|numpy|torch|jax)\.(random|rand)|_?(rng|RNG|random)\w*\.|\bnext\(|\bos\.getpid|\bid\(", spec.source
    )
    counts = re.search(r"\b(global|nonlocal)\b|\+\+|\+= 1\b|\.(choice|sample|shuffle|uniform|rand\w+)\(", spec.source)
    if draws or not signature.parameters or (_MEANT_TO_VARY.search(words) and (counts or "regist" in words)):
        return Excuse("", "the function means to give something new each time")
    return call.failure


crash, timeout, nan = Oracle(_crash), Oracle(_timeout), Oracle(_nan)
postcondition, determinism = Oracle(_postcondition), Oracle(_determinism)
