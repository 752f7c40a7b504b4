"""Usage: python -m peers.search Hypothesis|CrossHair|replay ID SECONDS

The last line of the output is the oracle that failed, or null, as JSON.
"""

import json
import math
import os
import pickle
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from corpus import read_cases

from peers.oracles import Hang, differ, examine, judge_call, time_limit
from peers.subject import Inputs, Subject

REPLAYED = 500
#: CrossHair looks for contracts in a source file.
CONTRACT = '''
from __main__ import search

def check({parameters}) -> bool:
    """
    pre: search.subject.is_admissible({inputs})
    post: __return__
    """
    return search.follow_path({inputs})
'''


class Finished(BaseException):
    pass


class Search:
    def __init__(self, subject: Subject, seconds: float) -> None:
        self.subject, self.seconds = subject, seconds
        self.failure = ""
        self.passed: list[tuple[Inputs, Any]] = []

    def attempt(self, inputs: Inputs) -> None:
        kind, results = examine(self.subject, inputs)
        self.failure = self.failure or kind
        if results and not self.subject.varies and len(self.passed) < REPLAYED:
            self.passed.append((inputs, results[0]))

    def with_hypothesis(self) -> None:
        from hypothesis import HealthCheck, Phase, assume, given, settings

        from peers.strategies import inputs_of

        deadline = None

        @settings(
            max_examples=10**9,
            phases=[Phase.generate],
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(inputs_of(self.subject))
        def test(inputs: Inputs) -> None:
            nonlocal deadline
            deadline = deadline or time.monotonic() + self.seconds
            if self.failure or time.monotonic() > deadline:
                raise Finished
            assume(self.subject.is_admissible(inputs))
            self.attempt(inputs)

        with suppress(Finished):
            test()

    def follow_path(self, symbols: Inputs) -> bool:
        """The oracles' branches steer the solver. Real values that take the same path then decide."""
        from crosshair.core import deep_realize
        from crosshair.statespace import context_statespace
        from crosshair.tracers import NoTracing, ResumedTracing
        from crosshair.util import PathTimeout

        with NoTracing():
            space, cut_short = context_statespace(), None
            try:
                with time_limit(math.sqrt(self.seconds)), ResumedTracing():  # CrossHair's own limit for a path
                    judge_call(self.subject, symbols)
            except (Hang, PathTimeout):
                cut_short = PathTimeout()
            with ResumedTracing():
                space.detach_path(cut_short)
            inputs = deep_realize(symbols)
            if self.subject.is_admissible(inputs):
                self.attempt(inputs)
            if cut_short and not self.failure:
                raise cut_short
            return not self.failure

    def with_crosshair(self) -> None:
        from crosshair.main import unwalled_main

        self.hints = list(self.subject.types.values())
        parameters = ", ".join(f"p{index}: search.hints[{index}]" for index in range(len(self.hints)))
        inputs = "{" + ", ".join(f"{name!r}: p{index}" for index, name in enumerate(self.subject.types)) + "}"
        Path("contract.py").write_text(CONTRACT.format(parameters=parameters, inputs=inputs))
        with redirect_stdout(sys.stderr):
            status = unwalled_main(["check", "contract.py", f"--per_condition_timeout={self.seconds}"])
        if status and not self.failure:
            sys.exit("CrossHair stopped with an error of its own")

    def under_another_hash_seed(self, case_id: str) -> None:
        if self.passed and not self.failure:
            Path("passed.pickle").write_bytes(pickle.dumps(self.passed))
            command = [sys.executable, "-m", "peers.search", "replay", case_id, "0"]
            output = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "2"})
            self.failure = json.loads(output.splitlines()[-1])

    def replay(self) -> None:
        for inputs, result in pickle.loads(Path("passed.pickle").read_bytes()):
            if differ(result, self.subject.call(inputs)):
                self.failure = "determinism"


if __name__ == "__main__":
    peer, case_id, seconds = sys.argv[1:]
    search = Search(Subject(read_cases()[case_id]), float(seconds))
    {"Hypothesis": search.with_hypothesis, "CrossHair": search.with_crosshair, "replay": search.replay}[peer]()
    search.under_another_hash_seed(case_id)
    print("\n" + json.dumps(search.failure or None))
