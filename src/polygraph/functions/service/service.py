"""The requests that a Python worker answers for a probe. docs/extending.md describes them."""

from __future__ import annotations

import math
import os
import sys
import warnings
from typing import Any

from polygraph.execution import board as cells
from polygraph.execution.entropy import entropy
from polygraph.execution.guard import guard
from polygraph.execution.watchdog import Halt, Hang, watchdog
from polygraph.functions.service.caller import Caller, Event
from polygraph.functions.service.reflect import Reflection, origin_of
from polygraph.functions.service.results import snapshot
from polygraph.functions.service.subject import Project, Subject
from polygraph.functions.service.tracer import Tracer

_MOST_PATHS = 3000
#: Watching for functions that are not traced yet is slow, so only the first calls and a few later ones are watched.
_WATCHED_FIRST, _WATCHED_EVERY = 8, 128


class FunctionService:
    def __init__(self) -> None:
        entropy.install()
        entropy.skip_sleeps()
        self._home = os.getcwd()
        self._project = Project()
        self._described: tuple[Any, Subject] | None = None

    def _import(self, name: str, file: str | None, module: str | None, sources: dict[str, str]) -> Subject:
        os.chdir(self._home)
        Tracer(self._project)  # so that code traced earlier has steps to take
        try:
            return Subject(self._project, name, file, module, sources)
        finally:
            warnings.simplefilter("ignore")

    def describe(self, name: str, file: str | None, module: str | None) -> dict[str, Any]:
        self._described = (name, file, module, {}), self._import(name, file, module, {})
        return Reflection(self._described[1]).description()

    def load(
        self,
        name: str,
        file: str | None,
        module: str | None,
        sources: dict[str, str],
        pre: list[str],
        post: list[str],
        traced: bool,
    ) -> None:
        described, self._described = self._described, None
        is_fresh = described is not None and described[0] == (name, file, module, sources)
        subject = described[1] if described and is_fresh else self._import(name, file, module, sources)
        self._tracer, self._traced = Tracer(self._project), traced
        self._caller = Caller(subject, self._tracer, pre, post, traced)
        self._paths: set[int] = set()
        self._seen: set[int] = set()
        self._calls = 0
        if traced:
            self._tracer.reach(origin_of(subject.callee))
            self._tracer.trace_reached()
        os.chdir(guard.scratch)

    def admit(self, inputs: list[dict[str, Any]]) -> list[bool]:
        return list(map(self._caller.admit, inputs))

    def judge(self, inputs: list[dict[str, Any]], results: list[Any]) -> list[bool]:
        return list(map(self._caller.judge, inputs, results))

    def run(self, inputs: list[dict[str, Any]], steps: int, twice: int, detail: bool, compare: bool) -> dict[str, Any]:
        tracer, caller, board, me = self._tracer, self._caller, watchdog.board, os.getpid()
        hits, paths, seen = tracer.hits, self._paths, self._seen
        limit = steps if self._traced else math.inf
        tracer.record_comparisons(compare)
        statuses, events = [], []
        for index, given in enumerate(inputs):
            if watchdog.halt:
                raise Halt(watchdog.halt)
            board[cells.ITEM] = index
            self._calls = count = self._calls + 1
            hits.clear()
            repeat = twice != 0 and index % twice == 0
            try:
                if self._traced and (compare or count <= _WATCHED_FIRST or not count % _WATCHED_EVERY):
                    status, event = self._watched_call(given, limit, repeat)
                else:
                    status, event = caller.call(given, limit, repeat)
            except Hang:  # the limit fell between two of its steps
                status, event = "i", {"why": "the time limit"}
            statuses.append(status)
            path = hash((status, frozenset(hits), int(limit - tracer.fuel[0]).bit_length() if self._traced else 0))
            is_new = path not in paths and (len(paths) < _MOST_PATHS or not hits <= seen)
            if is_new:
                paths.add(path)
                seen |= hits
            if is_new or detail or status in "fb":
                events.append((index, self._event(status, event or {}, is_new or detail, detail, compare)))
                if status == "f" and event and event["failure"].get("clock") and not detail:
                    break  # the rest may be as slow, and the parent may no longer want them
        board[cells.ITEM] = -1
        if os.getpid() != me:
            os._exit(0)
        sites, constants, tracer.sites, tracer.constants = tracer.sites, tracer.constants, [], []
        return {
            "statuses": "".join(statuses).ljust(len(inputs), "-"),
            "events": events,
            "sites": sites,
            "constants": constants,
        }

    def _watched_call(self, given: dict[str, Any], steps: float, repeat: bool) -> tuple[str, Event | None]:
        self._tracer.take_comparisons()
        sys.setprofile(self._tracer.notice)
        try:
            return self._caller.call(given, steps, repeat)
        finally:
            sys.setprofile(None)
            self._tracer.trace_reached()

    def _event(self, status: str, event: Event, with_hits: bool, detail: bool, compare: bool) -> Event:
        if with_hits:
            event["hits"] = list(self._tracer.hits)
        if self._caller.varies:
            event["varies"] = True
        if compare:
            event["comparisons"] = self._tracer.take_comparisons()
        if detail and status == "r":
            self._tracer.fuel[0] = 10**5  # for a `__repr__` that is traced
            event["result"] = snapshot(self._caller.result)
            event["effects"] = None if compare else self._caller.effects()
        return event
