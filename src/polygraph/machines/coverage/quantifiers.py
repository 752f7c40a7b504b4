"""Finds each `all(...)` of a rule that never had anything to judge."""

import ast
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from polygraph.core.evidence import Note, Verdict
from polygraph.execution import board as cells
from polygraph.execution.watchdog import watchdog
from polygraph.machines.coverage.recompile import BodyTransformer, Definition, local_names, probe
from polygraph.machines.model.api import current_premises
from polygraph.machines.model.source import CallSite, at, call_at, quote
from polygraph.machines.model.spec import Spec

#: An empty `all` makes no such rule hold: it is a way for a @terminal or a @reachable to be true.
_ROLES = ("invariant", "step_rule", "reject_rule", "leads_to")


class Quantifiers:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.sites: list[CallSite] = []
        #: By rule and site: whether it has ever had an element, with any of the rule's arguments.
        self.inhabited: dict[tuple[str, CallSite], bool] = {}
        #: Sites and calls, by number, of which nothing more can be learnt.
        self._settled: set[tuple[int, int]] = set()

    def awaited(self, site: CallSite) -> tuple[str, CallSite] | None:
        """The key in `inhabited`, if a rule is being judged and has yet to see an element here."""
        if current_premises.get() is None:
            return None
        rule = self._spec.calls[watchdog.board[cells.CALL]]
        key = rule.name, site
        return key if rule.role in _ROLES and not self.inhabited.get(key) else None

    def watch(self, number: int, elements: Iterable[Any]) -> Iterable[Any]:
        if (place := (number, watchdog.board[cells.CALL])) in self._settled:
            return elements
        if key := self.awaited(self.sites[number]):
            return self._watched(key, elements)
        if current_premises.get() is not None:
            self._settled.add(place)
        return elements

    def _watched(self, key: tuple[str, CallSite], elements: Iterable[Any]) -> Iterator[Any]:
        self.inhabited.setdefault(key, False)
        for element in elements:
            self.inhabited[key] = True
            yield element

    def notes(self, spared: set[str]) -> Iterator[Note]:
        order = {call.name: call.number for call in self._spec.calls}
        empty = [key for key, ever in self.inhabited.items() if not ever and key[0] not in spared]
        for name, site in sorted(empty, key=lambda key: (order[key[0]], key[1])):
            if call := call_at(*site):
                message = f"`{name}` holds for the wrong reason: {_emptiness(site[0], call.args[0])}, so `all` is true."
                remedy = "Check it for a typo, or add the action that gives it an element."
                yield Note("vacuous", message, at(site[0], call.lineno), remedy, Verdict.INCONCLUSIVE)


def _emptiness(file: str, argument: ast.expr) -> str:
    if not isinstance(argument, ast.GeneratorExp | ast.ListComp | ast.SetComp):
        return f"`{quote(file, argument)}` is always empty"
    first, *others = argument.generators
    if others:
        return f"`{''.join(map(ast.unparse, argument.generators)).strip()}` never gives an element"
    if not first.ifs:
        return f"`{quote(file, first.iter)}` is always empty"
    return f"nothing in `{quote(file, first.iter)}` ever passes `{' and '.join(quote(file, t) for t in first.ifs)}`"


class QuantifierProber(BodyTransformer):
    """What each `all` is given passes through `_pg_watch`, with its place in `sites`."""

    def __init__(self, definition: Definition, function: FunctionType, sites: list[CallSite]) -> None:
        self._file = function.__code__.co_filename
        self._is_built_in = "all" not in function.__globals__ and "all" not in local_names(definition)
        self._sites = sites

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        is_all = self._is_built_in and getattr(node.func, "id", "") == "all" and len(node.args) == 1
        if is_all and not isinstance(node.args[0], ast.Starred):
            self._sites.append((self._file, node.end_lineno or 0, node.end_col_offset or 0))
            node.args = [probe("_pg_watch", node.args[0], len(self._sites) - 1, node.args[0])]
        return node
