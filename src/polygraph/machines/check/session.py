"""The workers, the clock and the memory bound of one machine's check."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from polygraph.core.errors import Refusal, suggest
from polygraph.core.evidence import Finding, Location, finding_id
from polygraph.core.files import project_root, shown
from polygraph.core.monitor import Monitor, Progress
from polygraph.core.resources import available_memory, parse_size, resident_memory
from polygraph.core.rules import Candidate
from polygraph.core.settings import CheckSettings
from polygraph.execution import board as cells
from polygraph.execution.sandbox import Sandbox
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import Limits, Worker, WorkerDied
from polygraph.machines.check.growth import Growth, Outlook
from polygraph.machines.model.domains import Additions
from polygraph.machines.tables.compile_time import compile_time

if TYPE_CHECKING:
    from polygraph.machines.check.reducers import ReducerFiles

_SERVICE = "polygraph.machines.service.service:MachineService"
#: However short the timeout, an import gets this long.
_LEAST_IMPORT_SECONDS, _MOST_IMPORT_SECONDS = 5.0, 60.0
#: The time for each piece of work that follows a search: sampling it, describing it.
GRACE_SECONDS = 10.0


@dataclass(frozen=True)
class Target:
    file: Path
    #: None for the file's first machine.
    name: str | None
    #: The texts given to `--set`, by name.
    constants: dict[str, str]
    python: str
    environment: Mapping[str, str]
    #: Whether it must know every constant. In a folder, it is enough that some file does.
    strict: bool
    #: What `--widen` has added to the domains.
    added: Additions = field(default_factory=dict)
    #: The files that go with it, if it is a reducer.
    reducer: "ReducerFiles | None" = None
    #: For code that nobody has read, such as a model's.
    sandbox: Sandbox | None = None
    #: More rules. `description["proposed"]` has, for each in order, its `name` in the check (its own, unless the
    #: machine has that already) or the `error` that kept it out. One that gives no boolean counts as raising.
    rules: Sequence[Candidate] = ()
    #: False leaves out the rules of the class, of a reducer's file of invariants, and of `<stem>.rules.py`.
    own_rules: bool = True


class Session:
    def __init__(self, target: Target, settings: CheckSettings, monitor: Monitor) -> None:
        self.target = target
        self.settings = settings
        self.monitor = monitor
        self.name = target.name
        self.restart_clock()
        available = available_memory()
        asked = settings.max_memory
        self.memory_bound = available // 2 if asked is None else parse_size(asked)
        # The bound is polled. The ceiling is the system's own limit, for one allocation too large to be caught in time.
        self._ceiling = max(min(self.memory_bound * 3 // 2 + 2**31, available * 9 // 10), self.memory_bound)
        self.description: dict[str, Any] = {}
        self.workers: list[Worker] = []
        #: The workers that an interruption should stop. The first one's board shows progress.
        self.searchers: list[Worker] = []
        self.activity = "loading"
        #: States and depth, while this process does the searching.
        self.own_progress: tuple[int, int] | None = None
        self.growth: Growth | None = Growth()
        #: What a worker serves, unless it is started for something else.
        self.service = _SERVICE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.close()

    @property
    def title(self) -> str:
        return shown(self.target.file) + (f"::{self.name}" if self.name else "")

    @property
    def seconds(self) -> float:
        return monotonic() - compile_time.seconds - self._started

    def restart_clock(self) -> None:
        self._started = monotonic() - compile_time.seconds

    def limits(self, share: float = 1.0, *, grace: bool = False) -> Limits:
        """`share` is the worker's part of the memory bound."""
        left = max(self.settings.timeout - self.seconds, GRACE_SECONDS if grace else 0.0)
        return Limits(self.settings.step_timeout, left, None if grace else int(self.memory_bound * share))

    def memory(self) -> int:
        return resident_memory() + sum(worker.board[cells.MEMORY] for worker in self.workers)

    def tick(self) -> None:
        if self.monitor.cancelled:
            for worker in self.searchers:
                worker.board[cells.STOP] = 1
        board = self.searchers[0].board if self.searchers else None
        states, depth = self.own_progress or ((board[cells.COUNT], board[cells.DEPTH]) if board else (0, 0))
        is_growing = self.activity in ("exploring", "searching")
        outlook = self.growth.look(states, depth) if self.growth and is_growing else Outlook()
        self.monitor.show(Progress(self.title, self.activity, states, depth, self.memory(), self.seconds, *outlook))

    def keep_bounds(self, bytes_needed: int, seconds: float) -> None:
        """For work in this process. Raises Halt if it may not go on."""
        self.tick()
        if self.monitor.cancelled:
            raise Halt("interrupted")
        if self.seconds > seconds:
            raise Halt("timeout")
        if self.memory() + bytes_needed > self.memory_bound:
            raise Halt("memory")

    def stop_searching(self) -> None:
        for worker in self.searchers:
            worker.board[cells.STOP] = 0
        self.searchers = []

    @cached_property
    def _reducer(self) -> dict[str, Any] | None:
        if not (files := self.target.reducer):
            return None
        from polygraph.machines.check.reducers import reducer_request

        request = reducer_request(self.target.file, files, self.target.environment)
        for source in filter(None, (request["module"], request["rules"])):
            if "text" in source:
                source["text"] = self.monitor.unsaved.get(source["path"], source["text"])
        return request | {"sandbox": self.target.sandbox and asdict(self.target.sandbox)}

    @cached_property
    def _sandbox(self) -> Sandbox | None:
        """A worker that has a Node of its own must be able to start it."""
        if not (sandbox := self.target.sandbox):
            return None
        request = self._reducer or {}
        files = [self.target.file, *filter(None, (request.get("contract"), request.get("starts")))]
        for source in filter(None, (request.get("module"), request.get("rules"))):
            files += filter(None, (source["path"], source.get("esbuild"), *source.get("links", {}).values()))
        readable = (*sandbox.readable, *(str(Path(file).resolve().parent) for file in files))
        return replace(sandbox, readable=readable, subprocesses=sandbox.subprocesses or bool(request.get("node")))

    def start(self, hash_seed: int, service: str | None = None) -> Worker:
        """A new worker that is loading the machine. `ready` waits for it."""
        target, reducer = self.target, self._reducer
        worker = Worker(
            target.python,
            service or self.service,
            target.environment,
            hash_seed=hash_seed,
            memory_ceiling=self._ceiling,
            while_waiting=self.tick,
            sandbox=self._sandbox,
        )
        self.workers.append(worker)
        limits = Limits(min(max(self.settings.timeout, _LEAST_IMPORT_SECONDS), _MOST_IMPORT_SECONDS))
        order = self.description.get("labels")
        rules = [{"role": rule.role, "name": rule.name, "expression": rule.expression} for rule in target.rules]
        worker.send(
            "open",
            limits,
            file=str(target.file),
            name=self.name,
            settings=target.constants,
            order=order,
            added=target.added,
            reducer=reducer,
            **({"rules": rules, "own_rules": target.own_rules} if rules or not target.own_rules else {}),
            **({"unsaved": self.monitor.unsaved} if self.monitor.unsaved else {}),
        )
        return worker

    def ready(self, worker: Worker) -> Worker:
        try:
            description = worker.receive()
        except WorkerDied as death:
            remedy = 'Move code that should not run on import under `if __name__ == "__main__":`.'
            raise Refusal("import-error", f"While loading, {death.cause}.", remedy, shown(self.target.file)) from None
        if not self.description:
            self.description, self.name = description, description["machines"][0]
            if description["refusal"]:
                raise Refusal(*description["refusal"])
            for unknown in (
                sorted(self.target.constants.keys() - description["constants"].keys()) if self.target.strict else ()
            ):
                remedy = (
                    suggest(unknown, description["constants"]) or f'Declare it: {unknown} = constant("{unknown}", ...).'
                )
                message = f"--set names `{unknown}`, but there is no such constant."
                raise Refusal(
                    "unknown-constant", message, remedy, shown(self.target.file), description["constants_line"]
                )
        elif description["refusal"]:
            raise Refusal(*description["refusal"])
        labels = self.description["labels"]
        if description["labels"] != labels:
            if strays := set(labels) ^ set(description["labels"]):
                where = self.location_of(name := json.loads(min(strays))[0])
                remedy = "List the values to try, with nothing random and nothing that depends on the time."
                raise Refusal(
                    "bad-domain", f"The domain of `{name}` differs from run to run.", remedy, where.file, where.line
                )
            worker.call("arrange", self.limits(grace=True), order=labels)
        return worker

    def refuse_system(self, consequence: str, remedy: str) -> None:
        """For work that knows only of a machine's own fields and actions."""
        if system := self.description.get("system"):
            message = f"`{self.name}` is a system ({', '.join(system['parts']) or 'reactions'}), and {consequence}."
            raise Refusal("is-a-system", message, remedy, shown(self.target.file))

    def call_of(self, number: int) -> tuple[str, dict[str, Any]]:
        """The name and encoded arguments of a numbered call."""
        name, args = json.loads(self.description["labels"][number])
        return name, args

    def location_of(self, name: str) -> Location:
        """Of an action or rule; or else of the class."""
        locations = self.description["locations"]
        return Location(**locations.get(name, locations[""]))

    def identified(self, finding: Finding) -> Finding:
        file = self.target.file.resolve()
        finding.id = finding_id(
            file.relative_to(project_root(file)).as_posix(), self.name or "", finding.kind, finding.name
        )
        return finding
