"""A worker with the function loaded. It is replaced when a call ends it, so that the death costs that call alone."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Self

from polygraph.core.errors import Refusal
from polygraph.core.files import shown
from polygraph.core.monitor import Monitor
from polygraph.core.settings import ProbeSettings
from polygraph.execution import board as cells
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import Limits, Worker, WorkerDied
from polygraph.functions.inputs.ground import Site
from polygraph.functions.languages.contract import Arguments, Conditions, Function, Language, Setup, Target
from polygraph.functions.probe.outcome import Call, call_of

#: That of the search, and of the runs that confirm what it finds.
HASH_SEED = 1
_IMPORT_SECONDS = 60
_MOST_DEATHS_IN_A_BATCH = 4


@dataclass(frozen=True)
class Context:
    """What every part of one function's probe shares."""

    language: Language
    target: Target
    setup: Setup
    settings: ProbeSettings
    monitor: Monitor


@dataclass(frozen=True)
class Manner:
    steps: int = 10**9
    #: How long one call may take; by default, the setting.
    seconds: float | None = None
    twice: int = 0
    detail: bool = False
    compare: bool = False


@dataclass
class Batch:
    inputs: list[Arguments]
    statuses: str
    #: The calls that there is something to say about, by index.
    calls: dict[int, Call] = field(default_factory=dict)


class Runner:
    def __init__(self, context: Context, *, hash_seed: int = HASH_SEED) -> None:
        self._context, self.hash_seed = context, hash_seed
        self.sites: dict[int, Site] = {}
        self.constants: list[Any] = []
        #: When requests must end, by `monotonic`.
        self.deadline = math.inf
        self._request: dict[str, Any] = {}
        self._loading = False
        self._flying: tuple[list[Arguments], Manner] | None = None
        self._landed: Batch | Halt | None = None
        self._worker = self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()

    def _start(self) -> Worker:
        context = self._context
        return context.language.start(context.target, context.setup, self.hash_seed, self._heed_cancellation)

    def _heed_cancellation(self) -> None:
        if self._context.monitor.cancelled:
            self._worker.board[cells.STOP] = 1

    def describe(self, target: Target | None = None) -> Function:
        self.ready()
        try:
            return self._context.language.describe(target or self._context.target, self._worker)
        except WorkerDied as death:
            self._worker = self._start()
            raise self._unimportable(death) from None

    def load(self, function: Function, conditions: Conditions, sources: Mapping[str, str], *, traced: bool) -> Self:
        """Without waiting, so that several workers can import side by side."""
        self.settle()
        self._request = self._context.language.load_request(function, conditions, sources, traced=traced)
        self.sites.clear()
        return self.reload()

    def reload(self) -> Self:
        """Import the function again, which resets its module's state."""
        self.ready()
        self._worker.send("load", Limits(_IMPORT_SECONDS), **self._request)
        self._loading = True
        return self

    def ready(self) -> None:
        """Raises the refusal, if loading failed."""
        if self._loading:
            self._loading = False
            try:
                self._worker.receive()
            except WorkerDied as death:
                self._worker = self._start()
                raise self._unimportable(death) from None

    def _unimportable(self, death: WorkerDied) -> Refusal:
        target = self._context.target
        remedy = "Move what should not run on import into a function."
        return Refusal(
            "import-error",
            f"While the file was imported, {death.cause}.",
            remedy,
            target.module or shown(target.file or ""),
        )

    def _restart(self) -> None:
        self._worker.close()
        self._worker = self._start()
        if self._request:
            self.reload()

    def _send(self, method: str, call_seconds: float | None, **arguments: Any) -> None:
        if self._context.monitor.cancelled:
            raise Halt("interrupted")
        self.ready()
        if (remaining := self.deadline - monotonic()) <= 0:
            raise Halt("timeout")
        limits = Limits(
            call_seconds or self._context.settings.call_timeout, remaining if remaining < math.inf else None
        )
        self._worker.send(method, limits, **arguments)

    def start(self, inputs: list[Arguments], manner: Manner) -> None:
        options = {"steps": manner.steps, "twice": manner.twice, "detail": manner.detail, "compare": manner.compare}
        self._send("run", manner.seconds, inputs=inputs, **options)
        self._flying = inputs, manner

    def finish(self) -> Batch:
        """The batch that was started."""
        if self._flying:
            return self._receive(0)
        landed, self._landed = self._landed, None
        if not isinstance(landed, Batch):
            raise landed or Halt("timeout")
        return landed

    def settle(self) -> None:
        """Wait for a started batch and keep it, so that the worker can be asked something else."""
        if self._flying:
            try:
                self._landed = self._receive(0)
            except Halt as halt:
                self._landed = halt

    def run(self, inputs: list[Arguments], manner: Manner) -> Batch:
        self.settle()
        self.start(inputs, manner)
        return self._receive(0)

    def calls(self, inputs: list[Arguments], manner: Manner) -> list[Call]:
        batch = self.run(inputs, manner) if inputs else Batch([], "")
        return [batch.calls.get(at) or Call(given, batch.statuses[at]) for at, given in enumerate(inputs)]

    def ask(self, method: str, **arguments: Any) -> list[bool]:
        """`admit` or `judge`, neither of which calls the function."""
        return list(self.request(method, None, **arguments) or [False] * len(arguments["inputs"]))

    def request(self, method: str, seconds: float | None, **arguments: Any) -> Any:
        """Any other request of the service's. None if it ended the worker."""
        self.settle()
        self._send(method, seconds, **arguments)
        try:
            return self._worker.receive()
        except WorkerDied:
            self._restart()
            return None

    def _receive(self, deaths: int) -> Batch:
        assert self._flying
        (inputs, manner), self._flying = self._flying, None
        try:
            reply = self._worker.receive()
        except WorkerDied as death:
            return self._after_death(inputs, manner, death, deaths)
        self.sites |= {number: Site(*place) for number, *place in reply["sites"]}
        self.constants += reply["constants"]
        statuses = reply["statuses"]
        return Batch(inputs, statuses, {at: call_of(inputs[at], statuses[at], event) for at, event in reply["events"]})

    def _after_death(self, inputs: list[Arguments], manner: Manner, death: WorkerDied, deaths: int) -> Batch:
        self._restart()
        at = death.item if 0 <= death.item < len(inputs) else 0
        rest = inputs[:at] + inputs[at + 1 :]
        others = Batch(rest, "-" * len(rest))  # not run: they would only end more workers
        if rest and deaths < _MOST_DEATHS_IN_A_BATCH and (manner.detail or not death.hung):
            self.start(rest, manner)
            others = self._receive(deaths + 1)
        fatal = _fatal_call(inputs[at], death)
        calls = {index + (index >= at): call for index, call in others.calls.items()} | {at: fatal}
        return Batch(inputs, others.statuses[:at] + fatal.status + others.statuses[at:], dict(sorted(calls.items())))


def _fatal_call(arguments: Arguments, death: WorkerDied) -> Call:
    if death.blocked:
        return Call(arguments, "b", why=death.cause, hits=[])
    if death.hung:
        failure = {"kind": "timeout", "message": "It did not return.", "clock": True}
    elif signal := re.search(r"\bSIG[A-Z0-9]+", death.cause):
        failure = {
            "kind": "crash",
            "message": f"{death.cause.capitalize().replace(signal[0].lower(), signal[0])}.",
            "exception": signal[0],
        }
    else:
        return Call(arguments, "x", why=death.cause, hits=[])
    return call_of(arguments, "f", {"failure": failure, "hits": []})
