"""Finds results that depend on Python's hash seed, such as the order of a list made from a set."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Self

from polygraph.functions.inputs.shape import Shape
from polygraph.functions.inputs.shrink import Shrinker, complexity
from polygraph.functions.languages.contract import Arguments
from polygraph.functions.probe.certify import REPEATS, Proof, certificate
from polygraph.functions.probe.outcome import Call, Failure
from polygraph.functions.probe.runner import HASH_SEED, Context, Manner, Runner
from polygraph.functions.service.results import observable
from polygraph.functions.spec.specification import Specification

SEEDS = (HASH_SEED, HASH_SEED + 1)
_MANNER = Manner(detail=True, seconds=0.5)


def differ(first: Call, second: Call) -> bool:
    if first.status != "r" or second.status != "r" or first.varies or second.varies or first.result == second.result:
        return False
    return _ordered(first) != _ordered(second)


def _ordered(call: Call) -> str:
    return json.dumps(observable(call.result), sort_keys=True)


class Pair(ExitStack):
    """Two fresh workers that are given the same calls, so that only their hash seeds set them apart."""

    def __init__(
        self, context: Context, spec: Specification, sources: Mapping[str, str], seeds: tuple[int, ...] = SEEDS
    ) -> None:
        super().__init__()
        self._runners = [self.enter_context(Runner(context, hash_seed=seed)) for seed in seeds]
        self.load(spec, sources)

    def load(self, spec: Specification, sources: Mapping[str, str]) -> Self:
        for runner in self._runners:
            runner.load(spec.function, spec.conditions, sources, traced=False)
        return self

    def calls(self, inputs: list[Arguments]) -> list[list[Call]]:
        """For each input, its call in each worker."""
        for runner in self._runners:
            runner.start(inputs, _MANNER)
        batches = [runner.finish() for runner in self._runners]
        return [[batch.calls.get(at) or Call(given, "-") for batch in batches] for at, given in enumerate(inputs)]

    def differing(self, inputs: list[Arguments]) -> list[Arguments]:
        return [calls[0].arguments for calls in self.calls(inputs) if differ(*calls[:2])] if inputs else []

    def first_differing(self, inputs: list[Arguments]) -> int | None:
        return next((at for at, calls in enumerate(self.calls(inputs)) if differ(*calls[:2])), None)


def seed_dependence(
    context: Context, spec: Specification, pair: Pair, shape: Shape, inputs: list[Arguments]
) -> Proof | None:
    if not (kin := pair.differing(inputs)):
        return None
    witness = Shrinker(shape, pair.first_differing, calls=1500, batch=40).shrink(min(kin, key=complexity))
    proof = certify_seeds(context, spec, witness)
    proof.kin = kin[:60]
    return proof if proof.holds else None


def certify_seeds(context: Context, spec: Specification, arguments: Arguments) -> Proof:
    # A third worker repeats the first seed. If it disagrees too, the cause is something else, such as a process id.
    with Pair(context, spec, {}, (*SEEDS, SEEDS[0])) as fresh:
        ((first, second, control),) = fresh.calls([arguments])
        sound = differ(first, second) and not differ(first, control)
        further = [bool(fresh.load(spec, {}).differing([arguments])) for _ in range(REPEATS * sound)]
    message = f"The result depends on the hash seed: it differs between PYTHONHASHSEED={SEEDS[0]} and {SEEDS[1]}."
    failure = Failure("determinism", message, result=first.result, other=second.result)
    return Proof(arguments, failure, certificate(first.status != "i", sound, further), list(SEEDS))
