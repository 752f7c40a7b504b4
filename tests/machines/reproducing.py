"""A counter, its real twin, and ways to play one against the other."""

import textwrap
from pathlib import Path

from polygraph.commands import COMMANDS
from polygraph.commands.machine import machine_named
from polygraph.core.monitor import Monitor
from polygraph.machines.check.session import Session
from polygraph.machines.reproduce.driver import Driver, RealSystem
from polygraph.machines.reproduce.model import Model
from polygraph.machines.reproduce.witnesses import reproduce_finding

COUNTER = """
    @dataclass
    class Counter(Machine):
        n: int = 0
        open: bool = True

        @action(by=[1, 2])
        def add(self, by):
            require(self.open and self.n < 3, "full")
            self.n += by

        @action
        def close(self):
            require(self.open)
            self.open = False

        @invariant
        def small(self):
            return self.n <= 3

        @terminal
        def done(self):
            return not self.open
"""
REAL_COUNTER = """
    state = {}

    def start():
        state.update(n=0, open=True)

    def apply(action, data):
        print("noise")
        if not state["open"] or (action == "add" and state["n"] >= 3):
            return False
        if action == "add":
            state["n"] += data["by"]
        else:
            state["open"] = False
        return True

    def observe():
        return state
"""


def save(name, text):
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
    return name


def reproduce(target, driver, **options):
    report = COMMANDS["reproduce"].run(Monitor(), target=target, driver=driver, **options)
    assert not report.notes
    return report.subjects[0]


def findings_of(target, **options):
    return COMMANDS["check"].run(Monitor(), target=target, **options).subjects[0].findings


def play(target, findings, driver, **options):
    machine, settings = machine_named(target)
    with Session(machine, settings, Monitor()) as session, RealSystem(Driver(Path(driver), **options), session) as real:
        model = Model(session)
        real.load()
        return {finding.name: reproduce_finding(model, real, finding) for finding in findings}


def variant(*edits, name="driver.py"):
    text = REAL_COUNTER
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return save(name, text)
