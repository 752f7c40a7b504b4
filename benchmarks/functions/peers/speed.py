"""Usage: python -m peers.speed SECONDS | python -m peers.speed

Plain Hypothesis tests, without the oracles. Prints the calls a second, or fails on the easy function.
"""

import sys
import time

from hypothesis import given, settings
from hypothesis import strategies as st
from samples import parking_fee, slices_each


def print_calls_a_second(seconds: float) -> None:
    calls, elapsed, start = 0, 0.0, time.perf_counter()

    @settings(max_examples=10**9, deadline=None, database=None)
    @given(st.integers(), st.integers())
    def test(minutes: int, hourly_cents: int) -> None:
        nonlocal calls, elapsed
        parking_fee(minutes, hourly_cents)
        calls += 1
        if (elapsed := time.perf_counter() - start) > seconds:
            raise KeyboardInterrupt  # Hypothesis would take an exit for a failure, and call again

    try:
        test()
    except KeyboardInterrupt:
        print(calls / elapsed)


@settings(database=None)
@given(st.integers(), st.integers())
def find_easy_crash(slices: int, guests: int) -> None:
    slices_each(slices, guests)


if __name__ == "__main__":
    if sys.argv[1:]:
        print_calls_a_second(float(sys.argv[1]))
    else:
        find_easy_crash()
