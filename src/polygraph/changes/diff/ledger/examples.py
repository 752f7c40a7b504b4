"""Calls in sentences and in code blocks, and what they are said to give before and after."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from polygraph.changes.diff.ledger.names import without_strings
from polygraph.changes.diff.ledger.phrases import either
from polygraph.changes.diff.ledger.text import Text

#: When an outcome holds. With "", the text does not say.
Tense = Literal["before", "after", "same", ""]
EXCEPTION = r"\b(?:[A-Z]\w{0,60}(?:Error|Exception|Warning)|StopIteration|InvalidOperation|SystemExit)\b"
_LONGEST_CODE = 1000
_WORDS = frozenset({"True", "False", "None", "true", "false", "null", "undefined", "NaN", "Infinity"})
_KEYWORDS = _WORDS | {"new", "await", "not", "and", "or", "in", "is", "int", "str", "float", "len", "list"}
_TENSES: dict[Tense, re.Pattern[str]] = {
    "same": either(r"\b(?:still|unchanged|continues? to|as before|same|both before and after)\b"),
    "before": either(
        r"\b(?:before|previous(?:ly)?|was|were|old|used to|currently|today|formerly|originally|actual"
        r"|got|no longer|would)\b",
        r"\b(?:on (?:main|master)|without th\w+|returned|gave|raised|threw|crashed|produced|yielded"
        r"|failed|repro\w*|the bug|problem)\b",
    ),
    "after": either(
        r"\b(?:after|now|new|expected|should|with th\w+ (?:pr|change|fix|patch)|this (?:pr|branch)|fixed|becomes)\b"
    ),
}
_ARROW = r"(?:-+>|=>|\u2192|\u21d2|===?)"
_VALUE = re.compile(
    rf"§+|¤+|(?<![\w.])-?\d+(?:\.\d+)?(?!\w)|\b(?:{'|'.join(sorted(_WORDS))})\b|{EXCEPTION}|\[\]|\{{\}}"
)
#: What may stand just before an outcome, and just after it.
_GIVES = either(
    rf"(?:\b(?:return(?:s|ed|ing)?|gives?|gave|produce[sd]?|is|was|be|becomes|evaluates to|equals"
    rf"|(?:rais|throw)\w+|throw|threw"
    rf"|(?:crash|fail)\w* with|now|before|after|previously|expected|got|actual|instead of|rather than"
    rf"|not|from|to)|{_ARROW}):? ?(?:an? )?$",
    r"^:? $",
)
_ENDS = either(
    rf"$|[.,;:)]| (?:\(|{_ARROW}|instead|rather|and\b|but\b|now|before|after|again|as\b|to\b"
    rf"|because|which|like|[-\u2014\u2013] )"
)
#: A block with such a line is the implementation or a shell session, not a use of the project.
_DEFINITION = re.compile(
    r"(?m)^[ \t]*(?:(?:export |async )*(?:def|class|function|return|for|while|if|elif|with) |[$@] ?\w)"
)
_CONDITION = either(r"\b(?:for|when|if|unless|with (?!th)|on (?!main|master))\b")


@dataclass
class Shown:
    """A call, and its outcomes by tense."""

    code: str
    outcomes: dict[Tense, str]
    #: Where it stands in its sentence.
    at: int = 0


def parsed(source: str) -> ast.expr | None:
    if len(source) > _LONGEST_CODE:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def tense(words: str) -> Tense:
    found = [name for name, pattern in _TENSES.items() if pattern.search(words)]
    return found[0] if len(found) == 1 or "same" in found else ""


def outcome(source: str) -> str:
    """As source text or `raises Name`, or empty if it is neither."""
    source = source.strip().strip("`").strip().removesuffix(";")
    if found := re.match(
        rf"(?:(?:[Rr]aise[sd]|[Tt]hrows|threw|Uncaught) `?)?(?:\w+\.)*({EXCEPTION}|Error\b)(?:$|[:(`])", source
    ):
        return "" if found[1].endswith("Warning") else f"raises {found[1]}"
    if not (tree := parsed(source)):
        return ""
    nodes = list(ast.walk(tree))
    callees = [each for node in nodes if isinstance(node, ast.Call) for each in ast.walk(node.func)]
    keys = [key for node in nodes if isinstance(node, ast.Dict) for key in node.keys]
    for node in nodes:
        if isinstance(node, ast.Name) and not (
            node.id in _WORDS or node in keys or (node in callees and _is_type(tree))
        ):
            return ""
        if isinstance(node, ast.BinOp | ast.Compare) or (isinstance(node, ast.Constant) and node.value is ...):
            return ""
    return "" if (isinstance(tree, ast.Tuple) and source[0] != "(") or "#" in without_strings(source) else source


def _is_type(tree: ast.expr) -> bool:
    """`Decimal('1')` is a value. `other(1)` and `O(1)` are not."""
    calls = [ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return all(
        re.fullmatch(r"(?:\w+\.)*(?:[A-Z]\w+|set|frozenset|float|date|datetime|timedelta)", each) for each in calls
    )


def is_call(code: str, known: Collection[str] | None, bound: Collection[str] = ()) -> bool:
    """Whether it is a call that could be run: `f(x)` and `f(...)` only describe one."""
    bare = without_strings(code)
    if len(code) > _LONGEST_CODE or not re.match(r"(?:new |await |[\[(])*[\w$.]+(?:\(|\[)", bare) or "(" not in bare:
        return False
    if re.search(r"\.\.\.|\u2026|->|^O\(", bare) or sum(map(bare.count, "([{")) != sum(map(bare.count, ")]}")):
        return False
    if re.search(r"\blambda\b|=>|\bfor\b", bare):
        return True
    free = re.findall(r"(?<![\w.$])[^\W\d][\w$]*+(?![(.]| ?[=:])", re.sub(r"\b[rbfu]0", "00", bare))
    return all(word in _KEYWORDS or word in bound or word in (known or ()) or word.isupper() for word in free)


def _equation(code: str) -> tuple[str, str]:
    """The two sides of `f(1) == 2`, `f(1) -> 2` or `expect(f(1)).toBe(2)`."""
    if found := re.fullmatch(r"expect\((.*)\)\.to(?:Be|Equal|StrictEqual)\((.*)\)", code):
        return found[1], found[2]
    code, mark = code.removeprefix("assert "), rf"{_ARROW}| is (?!not)"
    if found := re.fullmatch(r"(?:self\.assertEqual|assert\.\w*[eE]qual)\((.*)\)", code):
        code, mark = found[1], ","
    depth = 0
    for found in re.finditer(rf"[(\[{{]|[)\]}}]|({mark})", without_strings(code)):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if found[1] and not depth:
            return code[: found.start()].strip(), code[found.end() :].strip()
    return code, ""


def _outcomes(text: Text, default: Tense) -> dict[Tense, str]:
    """From the words that follow a call."""
    outcomes: dict[Tense, str] = {}
    last, start = None, 0
    for found in _VALUE.finditer(text.words):
        gap, rest, start = text.words[start : found.start()], text.words[found.end() :], found.end()
        if _CONDITION.search(re.sub(r"(?:crash|fail)\w* with", "", gap)) or not _GIVES.search(gap):
            break
        near = re.split(r"[;.,] |\b(?:and|but)\b", gap)[-1]
        value = outcome(text.raw[found.start() : found.end()]) if _ENDS.match(rest) else ""
        suffix = re.match(r" \(?(?:before|after|now|as before|unchanged)(?:$|[.,;)]| and| but| this)", rest)
        when = (tense(suffix[0]) if suffix and not tense(near) else "") or tense(near) or tense(gap)
        start += len(suffix[0]) if suffix and not tense(near) else 0
        if last is not None and re.search(r"(?:instead of|rather than|not)\b", near):
            if last == "":
                outcomes["after"] = outcomes.pop("")
            when = "after" if last == "before" else "before"
        elif last is not None and re.fullmatch(rf" ?(?:{_ARROW}|to) ?", gap):
            outcomes, when = {"before": outcomes[last]}, "after"
        elif re.search(r"(?:\bnot|n't|\bnever)\b", near) or (last is not None and not when):
            break
        elif not when:
            when = default
        outcomes.setdefault(when, value)
        last = when
    if "" in outcomes and "before" in outcomes:
        outcomes.setdefault("after", outcomes.pop(""))
    return outcomes


def in_sentence(sentence: Text, known: Collection[str] | None, default: Tense = "") -> Iterator[Shown]:
    spans = [(start, end, *_equation(code)) for start, end, code in sentence.code()]
    # In prose, `f()` is how a function is named.
    calls = [
        span
        for span in spans
        if is_call(span[2], known)
        and (span[3] or not re.fullmatch(r"[\w.$]+\(\)", span[2]))
        and not (outcome(span[2]) and span is not spans[0] and _GIVES.search(sentence.words[: span[0]]))
    ]
    for at, (start, end, code, value) in enumerate(calls):
        lead = sentence.words[calls[at - 1][1] if at else 0 : start]
        when = tense(re.split(r"[;.] ", lead)[-1]) if not at or re.search(r"[;.] ", lead) else ""
        rest = sentence.cut(end, calls[at + 1][0] if at + 1 < len(calls) else None)
        if at and re.fullmatch(r",? ?(?:and |or )?", lead):
            yield Shown(code, {}, start)  # which outcome is whose?
        elif value:
            yield Shown(code, {when or tense(rest.words[:20]) or default: outcome(value)}, start)
        else:
            yield Shown(code, _outcomes(rest, when or default), start)


def _in_comment(comment: str, default: Tense) -> dict[Tense, str]:
    bare = re.sub(rf"^(?:{_ARROW}|returns) ?", "", comment)
    if value := outcome(bare):
        return {default: value}
    # Set each value as code, and it reads as a sentence does.
    value = r"""(?<![\w`])(\[[^\[\]`]*\]|\{[^{}`]*\})"""
    return _outcomes(Text.of("`f` " + re.sub(value, r"`\1`", comment)).cut(3), default)


def _statements(text: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each statement on one line, with its comment, and its output if it was typed at a prompt."""
    lines = text.split("\n")
    has_prompts = any(line.lstrip().startswith((">>> ", "> ")) for line in lines)
    code, comment = "", ""
    output: list[str] = []
    for line in map(str.strip, lines):
        bare = without_strings(code)
        is_open = sum(map(bare.count, "([{")) > sum(map(bare.count, ")]}")) and len(code) < _LONGEST_CODE
        is_comment = line.startswith(("#", "//"))
        if not line or (has_prompts and not is_open and not is_comment and not line.startswith((">>> ", "> "))):
            output += [line] * bool(line)
            continue
        line = re.sub(r"^(?:>>>|>|\.\.\.) " if has_prompts else "^$", "", line)
        mark = re.search(r"(?:^|\s)(?:#|//(?! ?\d+\)))", without_strings(line))
        source, remark = (line[: mark.start()].strip(), line[mark.end() :].strip()) if mark else (line, "")
        if is_open or (code and not source and not comment and re.match(_ARROW, remark)):
            code, comment = f"{code} {source}".strip(), remark
            continue
        if code or comment:
            yield code.removesuffix(";"), comment, output
        code, comment, output = source, remark, []
    if code:
        yield code.removesuffix(";"), comment, output


def in_code(text: str, language: str, known: Collection[str] | None, default: Tense = "") -> Iterator[Shown]:
    if language == "diff":
        sides: tuple[tuple[str, Tense], ...] = (("+", "before"), ("-", "after"))
        for other, side in sides:
            lines = [line[1:] for line in text.split("\n") if not line.startswith(other)]
            yield from in_code("\n".join(lines), "", known, side)
        return
    if _DEFINITION.search(text) and ">>> " not in text:
        return
    imports: list[str] = []
    setup: list[str] = []
    bound: set[str] = set()
    is_fresh = False
    for code, comment, output in _statements(text):
        if not code or re.fullmatch(r"(?i)(?:before|after|now|previously):?", code):
            if when := tense(code or comment):
                default, is_fresh = when, True
        elif re.match(r"import |from \S+ import |(?:const|let|var) .*\brequire\(", code):
            imports = [*imports, code][:10]
        elif assigned := re.match(r"(?:(?:const|let|var) )?([\w$]+(?:, ?\w+)*)[\w.\[\]'\"]* = ", code):
            setup, is_fresh = [*([] if is_fresh else setup), code][:30], False
            bound |= set(re.findall(r"[\w$]+", assigned[1]))
        else:
            printed = re.fullmatch(r"(?:print|console\.log)\((.*)\)", code)
            call, value = _equation(printed[1] if printed else code)
            is_state = call.partition(".")[0] in bound and re.fullmatch(r"[\w.]+", call)
            if not (is_state or is_call(call, known, bound)):
                continue
            outcomes: dict[Tense, str] = {}
            if value and not output:
                is_asserted = code.startswith(("assert", "expect(", "self.assert"))
                when = tense(comment) or default or ("after" if is_asserted else "")
                outcomes = {when: outcome(value)}
                if comment.startswith("fail") or (not is_asserted and re.search(_ARROW, without_strings(value))):
                    outcomes = _in_comment(value, "") if not is_asserted else {}
            elif output and not value:
                is_raised = output[0].startswith("Traceback")
                outcomes = {tense(comment) or default: outcome(output[-1] if is_raised else " ".join(output))}
            elif comment:
                outcomes = _in_comment(comment, default)
            if printed:
                outcomes = dict.fromkeys(outcomes, "")  # `print` shows "1" and 1 alike
            uses_setup = bound & set(re.findall(r"[\w$]+", without_strings(call)))
            yield Shown("\n".join([*imports, *(setup if uses_setup else []), call]), outcomes)
            if uses_setup and not is_state and not any(each.startswith("raises") for each in outcomes.values()):
                setup = [*setup, call][:30]
