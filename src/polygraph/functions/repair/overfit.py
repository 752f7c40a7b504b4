"""How much an edit's shape is like that of patches which mend only their witness.

A logistic model over 66 features. benchmarks/functions/fit_overfit.py fits it, and docs/repair.md gives its accuracy.
"""

import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from polygraph.functions.repair.shapes import FEATURES

LIMIT = 0.5
WEIGHTS = Path(__file__).with_name("overfit.json")


@dataclass(frozen=True)
class Model:
    intercept: float
    #: For each feature: its weight, its usual value, and the largest seen. Past that, the model knows nothing.
    features: dict[str, list[float]]

    def score(self, values: list[float]) -> tuple[float, list[str]]:
        """From 0 to 1, and the three features that raise it most."""
        terms = {}
        for name, value in zip(FEATURES, values, strict=True):
            weight, usual, largest = self.features[name]
            terms[name] = weight * (min(value, largest) - usual)
        heaviest = sorted(terms, key=lambda name: -terms[name])[:3]
        return 1 / (1 + math.exp(-self.intercept - sum(terms.values()))), heaviest


@cache
def fitted() -> Model:
    stored = json.loads(WEIGHTS.read_text())
    return Model(stored["intercept"], stored["features"])
