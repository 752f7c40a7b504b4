"""Runs a witness again, from scratch and on the user's own code, before it may become a finding."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from polygraph.core.evidence import Certificate
from polygraph.functions.languages.contract import Arguments
from polygraph.functions.probe.oracles import Oracles
from polygraph.functions.probe.outcome import Call, Failure
from polygraph.functions.probe.runner import Context, Manner, Runner
from polygraph.functions.spec.specification import Specification

REPEATS, ENOUGH = 3, 2


@dataclass
class Proof:
    arguments: Arguments
    failure: Failure
    certificate: Certificate = field(default_factory=Certificate)
    #: For a result that depends on the hash seed.
    seeds: list[int] = field(default_factory=list)
    #: Other inputs that fail alike.
    kin: list[Arguments] = field(default_factory=list)

    @property
    def holds(self) -> bool:
        return self.certificate.admissible and self.certificate.sound and self.certificate.reproducible


def certificate(admissible: bool, first: bool, further: list[bool]) -> Certificate:
    return Certificate(admissible, first, sum(further) >= ENOUGH, sum(further), len(further))


def certify(
    context: Context,
    spec: Specification,
    oracles: Oracles,
    arguments: Arguments,
    failure: Failure,
    sources: Mapping[str, str] | None = None,
) -> Proof:
    manner = Manner(twice=int(failure.kind == "determinism"), detail=True)

    def is_alike(call: Call) -> bool:
        return (again := oracles.failure(call)) is not None and again.key == failure.key

    with ExitStack() as stack:

        def fresh() -> Runner:
            return stack.enter_context(Runner(context)).load(
                spec.function, spec.conditions, sources or {}, traced=False
            )

        runner = fresh()
        if failure.kind == "timeout":  # side by side, since each takes the whole time limit
            runners = [runner, *(fresh() for _ in range(REPEATS))]
            for each in runners:
                each.start([arguments], manner)
            first, *further = (each.finish().calls[0] for each in runners)
        else:
            (first,) = runner.calls([arguments], manner)
            further = [runner.reload().calls([arguments], manner)[0] for _ in range(REPEATS * is_alike(first))]
    issued = certificate(first.status != "i", is_alike(first), list(map(is_alike, further)))
    seen = oracles.failure(first) if issued.sound else None
    return Proof(arguments, seen if seen and (seen.frames or not failure.frames) else failure, issued)
