"""Decides what a failure is worth: shrinks it, doubts it, and has it certified."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic
from typing import Any

from polygraph.execution.watchdog import Halt
from polygraph.functions.inputs.ground import Ground
from polygraph.functions.inputs.shape import MISFIT, Part, parts_of
from polygraph.functions.inputs.shrink import Shrinker, complexity
from polygraph.functions.languages.contract import Arguments
from polygraph.functions.probe import doubts
from polygraph.functions.probe.certify import Proof
from polygraph.functions.probe.misuse import misuse
from polygraph.functions.probe.oracles import Oracles
from polygraph.functions.probe.outcome import Call, Excuse, Failure
from polygraph.functions.probe.runner import Manner, Runner

FIRST_STEPS, _MOST_STEPS, _PATIENCE = 20_000, 2_000_000, 40
#: A call that the count of steps does not stop, such as a regular expression's, gets this long in the search.
_FIRST_SECONDS = 0.25
_MOST_KIN, _MOST_ATTEMPTS, _CALLS_BETWEEN_ATTEMPTS = 60, 14, 1500
Key = tuple[Any, ...]


@dataclass
class _File:
    """What is known of failures that are alike, and not yet a finding."""

    waiting: list[Call] = field(default_factory=list)
    attempts: int = 0
    #: The count of calls at the last attempt, and the scale of the smallest input that was examined.
    tried_at: int = 0
    smallest: float = float("inf")


class Triage:
    def __init__(
        self, runner: Runner, ground: Ground, oracles: Oracles, prove: Callable[[Arguments, Failure], Proof]
    ) -> None:
        self._runner, self._ground, self._oracles, self._certify = runner, ground, oracles, prove
        #: Spent in other workers, and so not part of the search's budget.
        self.proving_seconds = 0.0
        self.manner = Manner(FIRST_STEPS, _FIRST_SECONDS, detail=oracles.need_results)
        self.proofs: dict[Key, Proof] = {}
        #: Failures that did not happen again in a fresh worker.
        self.unconfirmed: dict[Key, Proof] = {}
        #: The simplest call for each excuse that the report mentions.
        self.excused: dict[Excuse, Call] = {}
        #: Failures that are not worth a look, because the caller knows of them.
        self.is_known: Callable[[Call, Failure], bool] = lambda call, failure: False
        self._files: dict[Key, _File] = {}
        self._long_runs = 0

    def _prove(self, arguments: Arguments, failure: Failure) -> Proof:
        started = monotonic()
        try:
            return self._certify(arguments, failure)
        finally:
            self.proving_seconds += monotonic() - started

    def receive(self, call: Call) -> None:
        ruling = self._oracles.rule(call)
        if isinstance(ruling, Excuse):
            self._excuse(ruling, call)
        elif ruling is not None and not self.is_known(call, ruling):
            call.failure = ruling
            if (proof := self.proofs.get(ruling.key)) is None:
                waiting = self._files.setdefault(ruling.key, _File()).waiting
                waiting[len(waiting) - (len(waiting) >= _MOST_KIN) :] = [call]
            elif len(proof.kin) < _MOST_KIN:
                proof.kin.append(call.arguments)

    def _excuse(self, excuse: Excuse, call: Call) -> None:
        if excuse.code and call.failure:
            self.excused.setdefault(excuse, call)

    def examine_waiting(self, *, is_last_chance: bool = False) -> None:
        ground = self._ground
        for key, file in list(self._files.items()):
            if not file.waiting or key in self.proofs:
                continue
            waiting, file.waiting = file.waiting, []
            size, _, at = min(
                (doubts.scale(ground.shape, c.arguments), len(str(c.arguments)), at) for at, c in enumerate(waiting)
            )
            is_due = ground.calls - file.tried_at >= _CALLS_BETWEEN_ATTEMPTS * file.attempts**2
            if not (size < file.smallest / 1.5 or is_due or (is_last_chance and size <= file.smallest)):
                file.waiting = [waiting[at]] * (size <= file.smallest)
                continue
            if file.attempts >= _MOST_ATTEMPTS and size >= file.smallest / 1.5:
                continue
            file.attempts, file.tried_at, file.smallest = file.attempts + 1, ground.calls, min(size, file.smallest)
            # When a failure has been doubted before, the smallest case of it would only be doubted again.
            call = waiting[at] if size <= file.smallest or is_last_chance else ground.dice.pick(waiting)
            if proof := self._examine(call, file):
                proof.kin = [each.arguments for each in waiting]
                (self.proofs if proof.holds else self.unconfirmed)[key] = proof
                if proof.holds:
                    self.unconfirmed.pop(key, None)
                    ground.last_news = ground.calls
                else:
                    file.attempts += 4

    def _rerun(self, inputs: list[Arguments], failure: Failure, manner: Manner | None = None) -> list[Call | None]:
        """Each input's call, if it fails alike."""
        manner = replace(manner or self.manner, twice=int(failure.kind == "determinism"))
        found: list[Call | None] = []
        for call in self._runner.calls(inputs, manner):
            call.failure = self._oracles.failure(call)
            found.append(call if call.failure and call.failure.key == failure.key else None)
        return found

    def _shrunk(self, call: Call, failure: Failure) -> Call:
        is_costly = failure.clock or (failure.exception or "").startswith(("SIG", "Memory"))
        calls, batch = (14, 1) if is_costly else (250, 1) if failure.kind == "timeout" else (4000, 40)
        best = [call]

        def first_failing(inputs: list[Arguments]) -> int | None:
            for at, again in enumerate(self._rerun(inputs, failure)):
                if again and self._ground.shape.adopt(again.arguments) is not MISFIT:
                    best.append(again)
                    return at
            return None

        try:
            Shrinker(self._ground.shape, first_failing, calls=calls, batch=batch).shrink(call.arguments)
        except Halt as halt:
            if halt.args[0] != "timeout":
                raise
        return best[-1]

    def _huge_parts(self, call: Call, failure: Failure) -> list[Part]:
        return doubts.huge_parts(
            self._ground,
            call.arguments,
            failure,
            lambda inputs: self._runner.ask("admit", inputs=inputs),
            lambda inputs: [each is not None for each in self._rerun(inputs, failure)],
        )

    def _examine(self, call: Call, file: _File) -> Proof | None:
        assert call.failure
        failure, ground = call.failure, self._ground
        if ground.shape.adopt(call.arguments) is MISFIT:
            return None
        is_costly = failure.clock or failure.exception in ("MemoryError", "SIGKILL", "SIGABRT")
        if is_costly and (huge := self._huge_parts(call, failure)):  # each step of shrinking it would cost seconds
            doubts.slow_down(huge)
            self._excuse(doubts.HUGE, call)
            return None
        small = self._shrunk(call, failure)
        failure = small.failure or failure
        if doubts.may_be_a_wrong_guess(ground, small.arguments, failure):
            file.waiting = [small] * (failure.exception not in ("TypeError", "AttributeError"))
            return None
        if excuse := misuse(
            self._oracles.specification,
            ground,
            small.arguments,
            failure,
            partial(self._runner.calls, manner=replace(self.manner, detail=True)),
        ):
            self._excuse(excuse, small)
            return None
        if failure.kind == "timeout":
            return self._examine_timeout(call, small, failure)
        if huge := self._huge_parts(small, failure):
            file.smallest = min(file.smallest, doubts.scale(ground.shape, small.arguments))
            doubts.slow_down(huge if failure.is_recursion else [])
            if doubts.HUGE not in self.excused or complexity(small.arguments) < complexity(
                self.excused[doubts.HUGE].arguments
            ):
                self.excused[doubts.HUGE] = small
            return None
        return self._prove(small.arguments, failure)

    def _examine_timeout(self, original: Call, small: Call, failure: Failure) -> Proof | None:
        """Shrinking stops at the edge of the limit. What is only slow ends soon after that edge; a hang does not."""
        patient = replace(self.manner, steps=self.manner.steps * _PATIENCE, seconds=None if failure.clock else 1.0)
        huge = self._huge_parts(small, failure)
        if self._rerun([small.arguments], failure, patient)[0] and not huge:
            proof = self._prove(small.arguments, failure)
            if proof.holds:
                return proof
        doubts.slow_down(huge or list(parts_of(self._ground.shape, small.arguments)))
        if huge or self._huge_parts(original, failure):
            self._excuse(doubts.HUGE, original)
            return None
        if failure.clock:
            self.manner = replace(self.manner, seconds=None)
        else:
            self.manner = replace(self.manner, steps=min(self.manner.steps * 10, _MOST_STEPS))
        self._long_runs += 1
        if original.arguments != small.arguments and self._long_runs <= 3:
            proof = self._prove(original.arguments, failure)
            return proof if proof.holds else None
        return None
