from typing import Literal


def worker_limit(setting: int | Literal["auto"] | None, cpus: int) -> int:
    """How many processes to start. Leaving the setting out means the same as "auto"."""
    if setting == "auto":
        return cpus
    return max(1, min(setting, 4 * cpus))
