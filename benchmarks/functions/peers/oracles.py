"""Polygraph's five oracles and their excuses, for the peers."""

import dis
import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from types import FrameType
from typing import Any

from corpus import CASES

from peers.subject import Inputs, Subject

CALL_SECONDS = 0.5
#: Above every bound that a case states.
HUGE = 10**11
_FOLDER = str(CASES)


class Hang(BaseException):
    pass


def _interrupt(_: int, frame: FrameType | None) -> None:
    """Only in a case's own code, so that a peer's state stays whole."""
    if frame and frame.f_code.co_filename.startswith(_FOLDER):
        raise Hang


# Once, and not for each call: CrossHair would trace it, and lose its place.
signal.signal(signal.SIGVTALRM, _interrupt)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """In processor time."""
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.001)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, int | float):
        yield value
    elif isinstance(value, dict):
        yield from _numbers(list(value.values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _numbers(item)
    elif is_dataclass(value):
        yield from _numbers(vars(value))


def _unless_huge_or_nan(kind: str, inputs: Inputs) -> str:
    return kind if all(abs(number) <= HUGE for number in _numbers(inputs)) else ""


def _is_deliberate(error: Exception, subject: Subject) -> bool:
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    raised_here = code.co_filename == subject.file and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return raised_here or type(error).__name__ in subject.doc


def differ(first: Any, second: Any) -> bool:
    return first != second and repr(first) != repr(second)  # NaN is the same as NaN


def judge_call(subject: Subject, inputs: Inputs) -> tuple[str, list[Any]]:
    """The oracle that fails on one call, or nothing; and the result, as the only item, if there is one."""
    try:
        result = subject.call(inputs)
    except (OverflowError, MemoryError, RecursionError):
        return _unless_huge_or_nan("crash", inputs), []
    except Exception as error:
        return "" if _is_deliberate(error, subject) else "crash", []
    if isinstance(result, float) and not math.isfinite(result):  # no case returns floats in a container
        return _unless_huge_or_nan("nan", inputs), [result]
    return "postcondition" if subject.post and not _holds(subject, inputs, result) else "", [result]


def examine(subject: Subject, inputs: Inputs) -> tuple[str, list[Any]]:
    """As `judge_call`, with a time limit and a second call."""
    try:
        with time_limit(CALL_SECONDS):
            kind, results = judge_call(subject, inputs)
            if results and not kind and not subject.varies and differ(results[0], subject.call(inputs)):
                kind = "determinism"
    except Hang:
        return _unless_huge_or_nan("timeout", inputs), []
    return kind, results


def _holds(subject: Subject, inputs: Inputs, result: Any) -> bool:
    try:
        return bool(subject.satisfies(result, *subject.arguments(inputs)))
    except Exception:
        return False
