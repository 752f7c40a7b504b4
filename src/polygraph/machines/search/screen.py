"""Asks the conditions at the top of each action of a real machine, so that a refusal costs no call and no exception.

The first refusal by each condition is left to the action itself, which records it for coverage. So is any trouble.
"""

import ast
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import groupby
from types import CodeType, FunctionType
from typing import Any

from polygraph.execution import board as cells
from polygraph.execution.entropy import entropy
from polygraph.execution.watchdog import Halt, guarded, watchdog
from polygraph.machines.model.spec import Call
from polygraph.machines.search.guards import guards_of

_LOOP = """
def screen({machine}, _pg_calls, _pg_refused, _pg_keep, _pg_board, _pg_callable):
    for _pg_move, _pg_board[{cell}], {parameters} in _pg_calls:
        pass
"""
_TEST = """
if not (_pg_holds := CONDITION):
    if not _pg_refused[{place}]:
        _pg_refused[{place}] = True
        _pg_keep(_pg_move)
    continue
if _pg_holds is not True and _pg_callable(_pg_holds):  # a mistake, which `require` reports
    _pg_keep(_pg_move)
    continue
"""
#: Code for one action; its calls, each with its number and arguments; and whether each condition has refused yet.
_Part = tuple[Callable[..., None] | None, list[Any], list[bool]]


class Screen:
    def __init__(self, cls: type, moves: Sequence[Call]) -> None:
        self._cls, self._moves = cls, moves

    @cached_property
    def _parts(self) -> list[_Part]:
        runs = groupby(self._moves, lambda move: (move.function, move.in_order is None))
        parts = [_part(self._cls, list(calls)) for _, calls in runs]
        return parts if any(code for code, _, _ in parts) else []

    @guarded
    def passed(self, machine: Any) -> Sequence[Call]:
        """The moves, in order, less those that are sure to be refused. The machine must be plain data."""
        if not self._parts:
            return self._moves
        kept: list[Call] = []
        keep, board, reads = kept.append, watchdog.board, entropy.reads
        try:
            for code, calls, refused in self._parts:
                code(machine, calls, refused, keep, board) if code else kept.extend(calls)
            if entropy.reads == reads and not watchdog.raised:
                return kept
        except Halt:
            raise
        except BaseException:
            pass
        self._parts, watchdog.raised = [], None
        return self._moves


def _part(cls: type, calls: list[Call]) -> _Part:
    function: Any = calls[0].function
    if calls[0].in_order is None or not (conditions := guards_of(cls, function).conditions):
        return None, calls, []
    machine, *parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    module: Any = ast.parse(_LOOP.format(machine=machine, cell=cells.CALL, parameters=", ".join(parameters)))
    body: list[ast.stmt] = []
    for place, condition in enumerate(conditions):
        test: Any = ast.parse(_TEST.format(place=place)).body
        test[0].test.operand.value = deepcopy(condition)
        body += test
    module.body[0].body[0].body = body + ast.parse("_pg_keep(_pg_move)").body
    code = next(each for each in compile(module, "<guards>", "exec").co_consts if isinstance(each, CodeType))
    listed = [(call, call.number, *(call.in_order or ())) for call in calls]
    return FunctionType(code, function.__globals__, None, (callable,)), listed, [False] * len(conditions)
