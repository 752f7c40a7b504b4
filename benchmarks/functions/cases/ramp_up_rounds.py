from typing import Annotated

from annotated_types import Interval

Users = Annotated[int, Interval(ge=1, le=100_000)]


def ramp_up_rounds(users: Users, target: Users) -> int:
    """Rounds that a load test needs to reach its target, adding half as many users again each round."""
    rounds = 0
    while users < target:
        users += users // 2
        rounds += 1
    return rounds
