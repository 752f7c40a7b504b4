"""Crashes that only show a caller's mistake: the function hands nonsense to an operation, which refuses it aptly.

This applies only while nobody has said what valid input is. Once a condition is stated, every input that meets the
preconditions counts.
"""

import re
from collections.abc import Callable

from polygraph.core.values import canonical
from polygraph.functions.inputs.ground import Ground
from polygraph.functions.inputs.numbers import Number, read_number
from polygraph.functions.inputs.shape import MISFIT, Part, Union, parts_of, replaced
from polygraph.functions.inputs.text import Text
from polygraph.functions.languages.contract import Arguments
from polygraph.functions.probe.oracles import CONVERSION
from polygraph.functions.probe.outcome import Call, Excuse, Failure
from polygraph.functions.spec.specification import Specification

_BAD_OPTION = Excuse("misuse", "it needs an option that means nothing to the function")
_BAD_TEXT = Excuse("misuse", "the function rejects any malformed text in this way")
_BAD_VALUE = Excuse("misuse", "an operation refuses the value, and says why")
_STATED_RULE = re.compile(
    r"must be|non-?negative|negative \w+|empty (sequence|range)$|empty range|larger than population"
)
_MISFITTING_CALL = re.compile(r"\(\) (missing \d+ required|got an unexpected keyword|takes .* positional)")
_NONSENSE = ("zq", "q z?", "zq-qz.q/z,q:z=q")
_OUT_OF_RANGE = re.compile(r"must (not )?be|not in range|out of range")


def misuse(
    spec: Specification,
    ground: Ground,
    arguments: Arguments,
    failure: Failure,
    run: Callable[[list[Arguments]], list[Call]],
) -> Excuse | None:
    """`arguments` are shrunk, so any optional one among them is needed for the failure."""
    if failure.kind != "crash" or spec.is_stated:
        return None
    if _refuses_an_argument_as_given(spec, failure):
        return _BAD_VALUE
    options = {each.name for each in spec.function.signature.parameters[1:] if each.optional and each.kind != "rest"}
    is_known = any(_has_a_format(spec, ground, name) for name in arguments)
    if is_known and (_is_spread_badly(spec, failure) or (failure.foreign and _STATED_RULE.search(failure.message))):
        return _BAD_VALUE
    for part in parts_of(ground.shape, arguments):
        if not part.path or not isinstance(part.shape, Number | Text):
            continue
        is_setting = part.path[0] == "self" and part.path[1:2] == ("args",) and _is_optional(spec, part)
        if (part.path[0] in options or is_setting) and _is_meaningless(spec, ground, part, failure):
            return _BAD_OPTION
        if not _has_a_format(spec, ground, str(part.path[0])):
            continue
        if isinstance(part.shape, Number) and read_number(part.value) < 0 and _STATED_RULE.search(failure.message):
            return _BAD_VALUE
        if isinstance(part.shape, Text) and part.shape.read(part.value).isascii():
            tries = [part.shape.adopt(part.shape.write(text)) for text in _NONSENSE]
            calls = run([replaced(arguments, part.path, each) for each in tries if each is not MISFIT])
            if calls and all(_rejects_alike(call, failure) for call in calls):
                return _BAD_TEXT
    return None


def _refuses_an_argument_as_given(spec: Specification, failure: Failure) -> bool:
    """As in `items[at]` and `data.decode(encoding)`, where the caller chose every operand."""
    file, number = failure.frames[-1] if failure.frames else ("", 0)
    codec = r"\.decode\(" if failure.exception == "UnicodeDecodeError" else r"\.encode\([\w.]*(encoding|charset)"
    if "UnicodeError" in failure.bases and re.search(codec, spec.documents[file].line(number)):
        return True
    if spec.node is None or spec.documents[file].function_holding(number) != spec.node:
        return False
    line, names = spec.documents[file].line(number), [each.name for each in spec.function.signature.parameters]
    given = "(?:" + "|".join(names) + ")"
    if failure.exception == "IndexError":
        return line.count("[") == 1 and bool(re.search(rf"\b{given}\[{given}\]", line))
    if failure.exception in ("error", "PatternError"):
        return any(re.search(r"format|fmt|pattern|regex", name) and name in line for name in names)
    return False


def _is_spread_badly(spec: Specification, failure: Failure) -> bool:
    """As in `cls(**fields)`, where the caller chooses the fields."""
    file, line = failure.frames[-1] if failure.frames else ("", 0)
    return bool(_MISFITTING_CALL.search(failure.message) and re.search(r"[(,] ?\*", spec.documents[file].line(line)))


def _is_optional(spec: Specification, part: Part) -> bool:
    maker = spec.function.makers.get(spec.function.owner or "")
    listed = maker.constructor.parameters[1:] if maker else []
    return any(each.optional and each.name == part.path[2] for each in listed)


def _is_meaningless(spec: Specification, ground: Ground, part: Part, failure: Failure) -> bool:
    if isinstance(part.shape, Text):
        text = part.shape.read(part.value)
        is_named = len(text) > 2 and text.isidentifier() and text in ground.dice.texts
        is_quoted = bool(text) and re.search(rf"""["'`]{re.escape(text)}["'`]""", spec.function.signature.doc)
        shown = (canonical(each.get(str(part.path[0]))) for each in ground.examples)
        return not (is_named or is_quoted or any(canonical(part.value) in each for each in shown))
    is_rejected = failure.exception in ("ValueError", "RangeError") or "ValueError" in failure.bases
    return is_rejected and (read_number(part.value) < 0 or bool(_OUT_OF_RANGE.search(failure.message)))


def _has_a_format(spec: Specification, ground: Ground, name: str) -> bool:
    """Whether a parameter's type is not all that is known of it: there are examples, a guess, or a choice of types."""
    return name in spec.inferred or isinstance(ground.shape.fields[name], Union) or name in spec.exemplified


def _rejects_alike(call: Call, failure: Failure) -> bool:
    family = {failure.exception, *failure.bases}
    if call.status == "x":
        return call.why.partition(":")[0] == failure.exception and bool(CONVERSION.search(failure.message))
    if call.failure is None or call.failure.exception != failure.exception:
        return False
    return bool(
        family & {"ValueError", "KeyError", "SyntaxError", "InvalidOperation"} or CONVERSION.search(failure.message)
    )
