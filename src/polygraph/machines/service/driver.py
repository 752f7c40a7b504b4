"""What a worker does with a driver in Python. reproduce/node/driver.mjs gives the same answers for JavaScript."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

from polygraph.core.annotations import signature_of
from polygraph.core.errors import Refusal, describe, suggest
from polygraph.core.files import shown
from polygraph.core.values import decode, encode, scrub
from polygraph.execution import board as cells
from polygraph.execution.guard import guard
from polygraph.execution.watchdog import Halt, Hang, guarded, watchdog
from polygraph.machines.model.api import Rejected
from polygraph.machines.model.loader import load_module
from polygraph.machines.model.source import locate_error

#: The board says which is running, by its place here.
CALLS = ("start", "apply", "observe", "stop")
INTERFACE = "A driver has start(), apply(action, data) and observe(), and may have stop(); see docs/reproduce.md."


class _Failed(Exception):
    """Its argument is the answer."""


class DriverService:
    def open(self, file: str, name: str | None) -> dict[str, Any]:
        """The driver is the module itself, or an object or class in it. Gives the calls that it has."""
        module = load_module(file, {})
        names = vars(module)
        if name and name not in names:
            classes = [key for key, value in names.items() if hasattr(value, "observe")]
            message = f"The file has no driver named `{name}`."
            raise Refusal("bad-driver", message, suggest(name, classes) or INTERFACE, shown(file))
        self._source = names[name] if name else module if "observe" in names else names.get("Driver", module)
        self._driver: Any = None
        return {"calls": [call for call in CALLS if callable(getattr(self._source, call, None))]}

    def start(self, state: dict[str, Any]) -> dict[str, Any]:
        def begin() -> Any:
            self._driver = self._source() if isinstance(self._source, type) else self._source
            wants_state = bool(signature_of(self._driver.start).parameters)
            return self._driver.start(*[decode(state)] * wants_state)

        return self._then_observe("start", begin)

    def apply(self, action: str, data: Any) -> dict[str, Any]:
        return self._then_observe("apply", lambda: self._driver.apply(action, decode(data)))

    def stop(self) -> dict[str, Any]:
        try:
            if hasattr(self._driver, "stop"):
                self._run("stop", lambda: self._driver.stop())
        except _Failed as failed:
            return failed.args[0]  # type: ignore[no-any-return]
        return {}

    def _then_observe(self, call: str, work: Callable[[], Any]) -> dict[str, Any]:
        try:
            answer = self._run(call, work)
            state = self._run("observe", lambda: self._driver.observe())
        except _Failed as failed:
            return failed.args[0]  # type: ignore[no-any-return]
        return {"answer": encode(answer) if isinstance(answer, bool | dict) else None, "state": encode(state)}

    @cached_property
    def _loop(self) -> Any:
        """One for the worker's life, so that connections and tasks last from call to call."""
        import asyncio

        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        return loop

    @guarded
    def _run(self, call: str, work: Callable[[], Any]) -> Any:
        watchdog.board[cells.ITEM], guard.blocked = CALLS.index(call), None
        result, error = None, None
        try:
            result = work()
            result = self._loop.run_until_complete(result) if inspect.isawaitable(result) else result
        except BaseException as raised:
            error = raised
        interruption, watchdog.raised = watchdog.raised, None
        if isinstance(interruption, Halt):
            raise interruption
        # Even if the driver caught it: what it says afterwards is not what the real system would do.
        if blocked := guard.blocked or (error and guard.explain(error)):
            raise _Failed({"failed": call, "blocked": blocked})
        if isinstance(error, Rejected) and call == "apply" and not interruption:
            return {"accepted": False, "reason": error.reason}
        if error := interruption or error:
            where = locate_error(error, own_code=True)
            failure = {"hung": True} if isinstance(error, Hang) else {"error": scrub(describe(error))}
            raise _Failed({"failed": call, "place": where.file and [where.file, where.line], **failure})
        return result
