"""Makes one call, or runs one example, and records all that a caller could notice."""

from __future__ import annotations

import ast
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from polygraph.changes.diff.service.views import MOST_ITEMS, Viewer
from polygraph.core.errors import describe
from polygraph.core.values import scrub
from polygraph.execution.entropy import entropy, stopwatch
from polygraph.execution.guard import Blocked, guard
from polygraph.execution.watchdog import Halt, Hang, guarded
from polygraph.functions.service.arguments import spread
from polygraph.functions.service.blame import Blame
from polygraph.functions.service.conditions import compile_condition
from polygraph.functions.service.subject import Subject
from polygraph.functions.service.tracer import TooLong, Tracer
from polygraph.functions.service.values import SIMPLE, Values

Event = dict[str, Any]
#: An input with this key is a list of statements, of which the last is observed.
SCRIPT = "$script"
_LONGEST_OUTPUT = 20_000


class Observer:
    """`parameters` and `makers` are the old side's on both, so that the new code is called as old callers call it."""

    def __init__(
        self,
        subject: Subject,
        tracer: Tracer,
        viewer: Viewer,
        clean: Callable[[str], str],
        described: dict[str, Any],
    ) -> None:
        self._subject, self._tracer, self._viewer, self._clean = subject, tracer, viewer, clean
        self._parameters, self._makers = described["parameters"], described["makers"]
        self._blame, self._values = Blame(subject.project), Values(self._find)
        self._classes: dict[str, Any] = {}
        self._pre = []
        for text in described["pre"]:
            with suppress(Exception):
                self._pre.append(compile_condition(text, [n for n, _ in self._parameters], vars(subject.module), None))

    def _find(self, name: str) -> tuple[Any, dict[str, Any]]:
        if name not in self._classes:
            self._classes[name] = next(self._candidates(name))
        return self._classes[name], self._makers[name]

    def _candidates(self, name: str) -> Iterator[Any]:
        """A class may have moved to another of the project's modules."""
        homes = [self._subject.module]
        with suppress(ImportError, ValueError):
            homes.insert(0, import_module(self._makers[name]["module"]))
        owns = self._subject.project.owns
        for found in (*homes, *(m for m in list(sys.modules.values()) if owns(getattr(m, "__file__", None) or ""))):
            with suppress(AttributeError):
                for step in name.split("."):
                    found = getattr(found, step)
                yield found

    def _prepared(self, given: dict[str, Any]) -> tuple[Callable[[], Any], dict[str, Any]]:
        """The call, and the arguments that it may change."""
        if SCRIPT in given:
            return self._script(given[SCRIPT]), {}
        passed = self._values.build(given)
        for holds in self._pre if len(given) == len(self._parameters) else ():
            if not holds(**self._values.build(given)):
                raise ValueError("a precondition is false")
        positional, keywords = spread(self._parameters, passed)
        return partial(self._subject.callee, *positional, **keywords), passed

    def _script(self, statements: list[str]) -> Callable[[], Any]:
        module = self._subject.module
        top = module.__name__.partition(".")[0]
        owned = [
            m for m in list(sys.modules.values()) if self._subject.project.owns(getattr(m, "__file__", None) or "")
        ]
        scope = {name: item for each in owned for name, item in vars(each).items()}
        scope |= {
            each.__name__.rpartition(".")[2]: each for each in owned if each.__name__.rpartition(".")[2] not in scope
        }
        scope = {top: sys.modules[top], **scope, **vars(module), "__name__": "example"}
        *earlier, last = [node for text in statements for node in ast.parse(text).body]
        for node in earlier:
            with suppress(Exception):
                exec(compile(ast.Module([node], []), "<example>", "exec"), scope)
        if isinstance(last, ast.Expr):
            return partial(eval, compile(ast.Expression(last.value), "<example>", "eval"), scope)
        return partial(exec, compile(ast.Module([last], []), "<example>", "exec"), scope)

    @guarded
    def observe(self, given: dict[str, Any], steps: float) -> tuple[str, Event]:
        fuel = self._tracer.fuel
        guard.blocked, fuel[0], entropy.slept = None, steps, 0.0
        reads, is_built = entropy.reads + guard.reads, False
        try:
            call, passed = self._prepared(given)
            is_built = True
            seen = self._watched(call)
            if fuel[0] < 0:
                raise TooLong
            fuel[0] = steps * 5
            if "raised" not in seen or seen["raised"]["meant"]:
                changeable = {n: v for n, v in passed.items() if type(v) not in SIMPLE and not isinstance(v, Iterator)}
                seen["arguments"] = {name: self._viewer.view(value) for name, value in changeable.items()}
        except Halt:
            raise
        except (TooLong, Hang) as error:
            failure = {"kind": "timeout", "message": "It did not return.", "clock": isinstance(error, Hang)}
            return "f", {"failure": failure | {"foreign": not is_built or fuel[0] >= 0}}
        except BaseException as error:
            if not guard.blocked:
                return "i", {"why": scrub(describe(error))}
        if guard.blocked:
            return "b", {"why": guard.blocked[0], "flag": guard.blocked[1]}
        if SCRIPT in given and seen.get("raised", {}).get("is_unknown"):
            return "i", {"why": seen["raised"]["message"]}
        return "x" if "raised" in seen else "r", {"result": seen, "varies": reads != entropy.reads + guard.reads}

    def _watched(self, call: Callable[[], Any]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        streams, out, err = (sys.stdout, sys.stderr), io.StringIO(), io.StringIO()
        sys.stdout, sys.stderr = out, err
        try:
            with warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always")
                try:
                    result = self._values.awaited(call())
                    if is_lazy := isinstance(result, Iterator) and not hasattr(result, "read"):
                        result = self._drained(result)
                except (Halt, Hang, TooLong, Blocked):
                    raise
                except BaseException as error:
                    seen["raised"] = self._raised(error)
        finally:
            sys.stdout, sys.stderr = streams
        if "raised" not in seen:
            seen["result"] = result if is_lazy else self._viewer.view(result)
        for name, stream in (("stdout", out), ("stderr", err)):
            if not stream.closed and (text := stream.getvalue()):
                seen[name] = self._viewer.view(scrub(text[:_LONGEST_OUTPUT]))
        if told := [each for each in warned if each.category not in (ResourceWarning, ImportWarning)]:
            seen["warnings"] = list(
                dict.fromkeys(self._clean(f"{each.category.__name__}: {each.message}") for each in told)
            )
        return seen

    def _drained(self, items: Iterator[Any]) -> dict[str, Any]:
        """One that fails before its first item counts as a call that fails."""
        found = []
        try:
            for item in items:
                found.append(self._viewer.view(item))
                if len(found) == MOST_ITEMS:
                    break
        except Exception as error:
            if not found:
                raise
            found.append(self._viewer.raised(error))
        return {"$": "lazy", "items": found}

    def _raised(self, error: BaseException) -> dict[str, Any]:
        if isinstance(error, OSError):
            guard.blocked = guard.blocked or guard.explain(error)
        origin = self._blame.origin(error)
        is_own = origin is not None and self._subject.project.owns(origin.tb_frame.f_code.co_filename)
        is_assertion = isinstance(error, AssertionError)
        return {
            "class": type(error).__name__,
            "bases": [cls.__name__ for cls in type(error).__mro__[1:-1]],
            "message": self._clean(scrub(describe(error))).encode(errors="replace").decode(),
            "is_unknown": isinstance(error, (NameError, ImportError)) and not is_own,
            "meant": is_own and (is_assertion or self._blame.is_refusal(error)) and not isinstance(error, OSError),
        }

    @guarded
    def seconds(self, given: dict[str, Any], repeats: int) -> float:
        """The mean time of a call, less that of building its arguments."""
        total = 0.0
        for _ in range(repeats):
            call, _ = self._prepared(given)
            entropy.slept, started = 0.0, stopwatch()
            self._values.finish(call())
            total += stopwatch() - started + entropy.slept
        return total / repeats
