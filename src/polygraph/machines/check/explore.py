"""Runs the reference engine in one worker, and the same search in a twin under another hash seed."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from polygraph.core.errors import Fault
from polygraph.execution import board as cells
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import Worker, WorkerDied
from polygraph.machines.check.session import Session
from polygraph.machines.search.horizon import Horizon

#: The twin repeats this many states at most, which bounds its memory. Later ones are compared by sample.
TWIN_STATES = 100_000
#: JavaScript has no hash seed, and each worker keeps a core busy with a Node of its own.
_TWIN_STATES_IN_NODE = 500
#: Two seeds put two strings in the same order half of the time, so code that may show that order is tried under more.
_MORE_SEEDS = (2, 3, 4, 5)
_PRIMARY_SHARE, _TWIN_SHARE = 0.75, 0.25


class Exploration:
    def __init__(self, session: Session, *, profile: bool) -> None:
        self.session = session
        self._profile = profile
        self._fatal: list[tuple[int, int, str]] = []
        self.copying = True
        self.result: dict[str, Any] = {}
        #: The number of states that the twin has expanded too, and why it stopped short if it did.
        self.twinned = 0
        self.twin_trouble = ""
        self._more_seeds: list[Worker] = []
        self._start()

    @property
    def horizon(self) -> Horizon:
        settings = self.session.settings
        return Horizon(settings.max_states, settings.max_depth, settings.keep_going)

    @property
    def _twin_states(self) -> int:
        reducer = self.session.description["reducer"]
        return _TWIN_STATES_IN_NODE if reducer and reducer["language"] == "javascript" else TWIN_STATES

    def _start(self) -> None:
        session = self.session
        session.searchers = [session.start(0), session.start(1)]
        self.primary, self.twin = map(session.ready, session.searchers)
        self.twin_trouble = ""
        self._begun = False

    def run(self, states: int | None = None) -> None:
        """Search on, until so many states are found. A call that kills the worker is noted, and the search restarts."""
        session = self.session
        session.activity = "exploring"
        while True:
            try:
                self._advance(states)
            except WorkerDied as death:
                if death.call < 0 or (death.item, death.call) in (entry[:2] for entry in self._fatal):
                    raise (
                        Halt("memory") if "SIGKILL" in death.cause else Fault(f"A worker failed: {death.cause}.")
                    ) from None
                self._fatal.append((death.item, death.call, "hang" if death.hung else "crash"))
                self.twin.close()
                self._start()
                continue
            if self.result["end"] != "unfaithful":
                return
            self.copying = self._begun = False

    def _advance(self, states: int | None) -> None:
        session = self.session
        workers = [self.primary] if self.twin_trouble else [self.primary, self.twin]
        if not self._begun:
            start = {"horizon": asdict(self.horizon), "fatal": self._fatal, "copying": self.copying}
            start["shortcut"] = session.settings.validate != "all" and session.settings.engine != "reference"
            start["symmetry"] = session.settings.symmetry and session.settings.engine != "tables"
            for worker in workers:
                worker.send(
                    "begin", session.limits(grace=True), profile=self._profile and worker is self.primary, **start
                )
            for worker in workers:
                worker.receive()
            self._begun = True
        self.primary.send("explore", session.limits(_PRIMARY_SHARE), expanded=None, found=states, rechecking=True)
        if not self.twin_trouble:
            self.twin.send(
                "explore", session.limits(_TWIN_SHARE), expanded=self._twin_states, found=states, rechecking=False
            )
        self.result = self.primary.receive()
        if not self.twin_trouble:
            self._await_twin()

    def _await_twin(self) -> None:
        # A twin that has gone another way might never end.
        while self.result["end"] not in ("", "unfaithful") and self.result["steady"] and not self.twin.answered(0.002):
            astray = self.twin.board[cells.ITEM] > self.result["states"]
            if astray or self.session.monitor.cancelled or self.session.seconds > self.session.settings.timeout:
                break
        self.twin.board[cells.STOP] = bool(self.result["end"])
        try:
            with suppress(Halt):
                self.twinned = self.twin.receive()["expanded"]
        except WorkerDied as death:
            self.twinned, self.twin_trouble = 0, death.cause
        self.twin.board[cells.STOP] = 0

    def start_more_seeds(self, *, needed: bool) -> list[Worker]:
        """Workers under further hash seeds, started once they are needed. They are not yet `ready`."""
        if needed:
            self._more_seeds += map(self.session.start, _MORE_SEEDS[len(self._more_seeds) :])
        return self._more_seeds

    def start_a_seed(self) -> None:
        """One at a time, while the search leaves a core partly idle."""
        if self.result["hashes"] and all(worker.answered(0) for worker in self._more_seeds[-1:]):
            self._more_seeds += map(self.session.start, _MORE_SEEDS[len(self._more_seeds) :][:1])

    def ask(self, method: str, worker: Worker | None = None, /, **arguments: object) -> Any:
        """A request that follows the search, and so is not bound by what is left of its time."""
        return (worker or self.primary).call(method, self.session.limits(grace=True), **arguments)
