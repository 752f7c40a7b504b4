"""The names that a package needs to add to `probe` through entry points. See docs/extending.md."""

from polygraph.execution.worker import Worker
from polygraph.functions.inputs.ground import Ground
from polygraph.functions.inputs.sources import InputSource
from polygraph.functions.languages.contract import (
    Conditions,
    Function,
    Language,
    Maker,
    Parameter,
    Setup,
    Signature,
    Target,
    TestRun,
)
from polygraph.functions.probe.oracles import Oracle
from polygraph.functions.probe.outcome import Call, Failure
from polygraph.functions.repair.situation import Candidate, RepairStrategy, Situation
from polygraph.functions.spec.specification import Specification

__all__ = [
    "Call",
    "Candidate",
    "Conditions",
    "Failure",
    "Function",
    "Ground",
    "InputSource",
    "Language",
    "Maker",
    "Oracle",
    "Parameter",
    "RepairStrategy",
    "Setup",
    "Signature",
    "Situation",
    "Specification",
    "Target",
    "TestRun",
    "Worker",
]
