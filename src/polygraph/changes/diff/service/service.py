"""The requests that a Python worker answers for a diff. It starts in its side's tree, and serves all of it."""

from __future__ import annotations

import ast
import inspect
import math
import os
import sys
from pathlib import Path
from typing import Any

from polygraph.changes.diff.service.observer import Observer
from polygraph.changes.diff.service.operators import form_of
from polygraph.changes.diff.service.surface import surface
from polygraph.changes.diff.service.views import Viewer
from polygraph.execution import board as cells
from polygraph.execution.entropy import entropy, stopwatch
from polygraph.execution.guard import guard
from polygraph.execution.watchdog import Halt, Hang, watchdog
from polygraph.functions.service.reflect import Reflection, origin_of
from polygraph.functions.service.subject import Project, Subject
from polygraph.functions.service.tracer import Tracer

_WATCHED_FIRST, _WATCHED_EVERY = 12, 64
_SLOW_SECONDS = 0.03


class _Tree(Project):
    """Every file of the tree is the project's. Modules are imported again only when their sources change."""

    def __init__(self) -> None:
        super().__init__()
        self.root = os.path.join(os.getcwd(), "")
        self.is_stale = False

    def centre_on(self, file: Path, *, installed: bool) -> None:
        pass

    def owns(self, file: str) -> bool:
        return file.startswith(self.root)

    def forget_modules(self) -> None:
        if self.is_stale:
            super().forget_modules()
        self.is_stale = False


class ComparisonService:
    def __init__(self) -> None:
        entropy.install()
        entropy.skip_sleeps()
        self._project = _Tree()
        self._viewer = Viewer(self._project.owns_class, self._clean)
        self._tracer = Tracer(self._project)
        self._sources: dict[str, str] = {}
        self._is_watching = False

    def _clean(self, text: str) -> str:
        if os.sep not in text:
            return text
        return text.replace(self._project.root[:-1], "<project>").replace(guard.scratch, "<scratch>")

    def _import(self, name: str, module: str, sources: dict[str, str]) -> Subject:
        os.chdir(self._project.root)
        self._project.is_stale, self._sources = sources != self._sources, sources
        self._tracer.fuel[0], before = math.inf, len(sys.modules)
        try:
            return Subject(self._project, name, None, module, sources)
        finally:
            self._is_watching &= before == len(sys.modules)

    def survey(self, module: str, watched: dict[str, list[int]]) -> dict[str, Any]:
        """Also says which watched lines the import ran, since some run only then, as a decorator's do."""
        ran: set[tuple[str, int]] = set()

        def notice(frame: Any, event: str, _: Any) -> Any:
            code = frame.f_code
            if code.co_filename not in watched or not code.co_flags & inspect.CO_OPTIMIZED:
                return None
            ran.add((code.co_filename, frame.f_lineno))
            return notice

        sys.settrace(notice)
        try:
            found = self._import("__class__", module, {}).module
        finally:
            sys.settrace(None)
        top = self._project.tree(found.__file__ or "").body
        stored = [n for each in top if isinstance(each, (ast.Assign, ast.AnnAssign)) for n in ast.walk(each)]
        assigned = {node.id for node in stored if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        return surface(found, self._project, assigned) | {"file": found.__file__, "ran": sorted(ran)}

    def describe(self, name: str, file: None, module: str) -> dict[str, Any]:
        return Reflection(self._import(name, module, {})).description()

    def load(
        self,
        name: str,
        module: str,
        sources: dict[str, str],
        traced: bool,
        watched: dict[str, list[int]],
        described: dict[str, Any],
    ) -> None:
        form = form_of(name, len(described["parameters"]))
        subject = self._import(name.rpartition(".")[0] if form else name, module, sources)
        if form:
            subject.callee = eval(f"lambda a, b=None: {form.format('a', 'b')}")
        self._traced, self._calls, self._reported, self._told = traced, 0, 0, set[int]()
        if traced:
            if not self._is_watching:
                self._tracer.watch({file: set(lines) for file, lines in watched.items()})
                self._is_watching = True
            self._tracer.reach(origin_of(subject.callee))
            self._tracer.trace_reached()
        self._observer = Observer(subject, self._tracer, self._viewer, self._clean, described)
        os.chdir(guard.scratch)

    def run(self, inputs: list[dict[str, Any]], steps: int, twice: int, detail: bool, compare: bool) -> dict[str, Any]:
        tracer, me = self._tracer, os.getpid()
        tracer.record_comparisons(compare)
        statuses, events = "", []
        for index, given in enumerate(inputs):
            if watchdog.halt:
                raise Halt(watchdog.halt)
            watchdog.board[cells.ITEM] = index
            started = stopwatch()
            status, event = self._observe(given, steps if self._traced else math.inf)
            event |= {"flag": "slow"} if status in "rx" and stopwatch() - started > _SLOW_SECONDS else {}
            statuses += status
            events.append((index, event | {"hits": list(tracer.hits), "comparisons": tracer.take_comparisons()}))
            if status == "f" and event["failure"]["clock"]:
                break  # the rest may be as slow
        watchdog.board[cells.ITEM] = -1
        if os.getpid() != me:
            os._exit(0)
        sites, self._reported = tracer.sites[self._reported :], len(tracer.sites)
        return {
            "statuses": statuses.ljust(len(inputs), "-"),
            "events": events,
            "sites": sites,
            "constants": self._constants(events),
        }

    def _constants(self, events: list[tuple[int, dict[str, Any]]]) -> list[Any]:
        """Those of each function that these calls were the first to reach since the last load."""
        reached = {hit >> 14 for _, event in events for hit in event["hits"]} - self._told
        self._told |= reached
        return [each for function in sorted(reached) for each in self._tracer.harvests.get(function, ())]

    def _observe(self, given: dict[str, Any], steps: float) -> tuple[str, dict[str, Any]]:
        self._calls += 1
        self._tracer.hits.clear()
        is_watched = self._traced and (self._calls <= _WATCHED_FIRST or not self._calls % _WATCHED_EVERY)
        sys.setprofile(self._tracer.notice if is_watched else None)
        try:
            return self._observer.observe(given, steps)
        except Hang:  # the limit fell between two of its steps
            return "i", {"why": "the time limit"}
        finally:
            sys.setprofile(None)
            self._tracer.trace_reached()

    def time(self, given: dict[str, Any], repeats: int) -> float | None:
        try:
            return self._observer.seconds(given, repeats)
        except (Exception, Hang):
            return None
