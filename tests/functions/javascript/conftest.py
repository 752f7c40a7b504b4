import os
import subprocess
import textwrap
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from polygraph.core.evidence import CallWitness
from polygraph.execution.sandbox import Sandbox, strongest_level
from polygraph.execution.worker import Limits
from polygraph.functions.languages.contract import Conditions, Setup, Target
from polygraph.functions.languages.javascript import JavaScript

LANGUAGE = JavaScript()


class Driver:
    """One worker, which each test loads its functions into."""

    def __init__(self, file, stack, **allowed):
        self.file = Path(file)
        sandbox = replace(Sandbox(strongest_level()), **allowed)
        self.setup = Setup(dict(os.environ), sandbox, 2**30)
        self.worker = stack.enter_context(LANGUAGE.start(Target("", file=self.file), self.setup, 0, lambda: None))

    def load(self, name, pre=(), post=(), traced=True, sources=None):
        self.function = LANGUAGE.describe(Target(name, file=self.file), self.worker)
        self.conditions = Conditions(pre=tuple(pre), post=tuple(post))
        request = LANGUAGE.load_request(self.function, self.conditions, sources or {}, traced=traced)
        self.worker.call("load", Limits(20), **request)
        return self

    def run(self, *inputs, seconds=10, **options):
        options = {"steps": 100_000, "twice": 0, "detail": True, "compare": False} | options
        return self.worker.call("run", Limits(seconds), inputs=list(inputs), **options)

    def one(self, arguments=None, **options):
        """The event of one input, with its status."""
        answer = self.run(arguments or {}, **options)
        return answer["events"][0][1] | {"status": answer["statuses"]}

    def witness(self, kind, arguments, **more):
        return LANGUAGE.witness_code(self.function, self.conditions, kind, CallWitness(arguments=arguments, **more))


@pytest.fixture
def files(tmp_path):
    def files(sources):
        for name, source in sources.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return tmp_path / next(iter(sources))

    return files


@pytest.fixture
def start(files):
    """Write files, and start a worker for the first."""
    with ExitStack() as stack:
        yield lambda sources, **allowed: Driver(files(sources), stack, **allowed)


@pytest.fixture
def node():
    return lambda code: subprocess.run(["node", "--input-type=module"], input=code, capture_output=True, text=True)
