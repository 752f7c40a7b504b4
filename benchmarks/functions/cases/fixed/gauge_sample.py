import math
import re

SAMPLE = re.compile(r"([a-z_]+) (-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)")


def gauge_sample(line: str) -> float:
    """The finite value on a metrics line such as `queue_depth 1.5e3`."""
    match = SAMPLE.fullmatch(line)
    if not match:
        raise ValueError(f"not a sample: {line!r}")
    value = float(match[2])
    if not math.isfinite(value):
        raise ValueError(f"value out of range: {line!r}")
    return value
