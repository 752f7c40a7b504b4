"""Walking every transition of a machine on the real system."""

import pytest
from helpers import codes, found, note
from machines.reproducing import COUNTER, reproduce, save, variant


@pytest.fixture
def counter(write):
    return write(COUNTER)


def test_conformance_tries_every_move_in_every_state_with_few_restarts(counter):
    subject = reproduce(counter, variant(), conformance=True)
    assert (subject.verdict, subject.stats["states"], subject.stats["agreed"]) == ("clean", 10, 30)
    # No tour has fewer: each of the five closed states ends a run, and there are two ways into n=3.
    assert (subject.stats["refusals"], subject.stats["starts"]) == (19, 6)
    for bound in ({"max_states": 4}, {"max_depth": 1}):
        bounded = reproduce(counter, variant(), conformance=True, **bound)
        assert (bounded.verdict, codes(bounded)) == ("inconclusive", ["cut-short"])


def test_conformance_gives_the_shortest_parting_of_each_action(counter):
    lax = variant(('not state["open"] or (action == "add" and state["n"] >= 3)', 'action == "add" and state["n"] >= 2'))
    subject = reproduce(counter, lax, conformance=True)
    assert found(subject) == {("divergence", "add"): 2, ("divergence", "close"): 2}
    assert all("the machine" in finding.message for finding in subject.findings)

    broken = reproduce(counter, variant(('state["open"] = False', "1 / 0")), conformance=True)
    assert (broken.verdict, note(broken, "driver-failed").location.source) == ("inconclusive", "1 / 0")
    wrong = reproduce(counter, variant(("n=0", "n=1")), conformance=True)
    assert found(wrong) == {("divergence", "start"): 0}


def test_conformance_shortens_a_parting_that_depends_on_what_came_before(write):
    machine = write("""
        @dataclass
        class Lamp(Machine):
            on: bool = False

            @action(n=range(4))
            def wait(self, n): ...

            @action
            def press(self):
                self.on = not self.on
    """)
    driver = """
        class Driver:
            on = worn = False
            def start(self): ...
            def observe(self): return {"on": self.on}
            def apply(self, action, data):
                self.worn |= data == {"n": 2}
                self.on ^= action == "press" and not self.worn
    """
    (finding,) = reproduce(machine, save("driver.py", driver), conformance=True).findings
    assert [(step.action, step.args) for step in finding.witness.steps] == [("wait", {"n": 2}), ("press", {})]
