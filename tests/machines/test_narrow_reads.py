"""Code for which a narrow read would be wrong, in states that share a table entry with one where it is right."""

import pytest
from helpers import counts, found

from polygraph.machines.check.lowered import LoweredRun

SOURCE = """
import collections, itertools, time

@dataclass(frozen=True)
class Lease:
    until: int
    @property
    def expired(self): return time.time() >= self.until

class Node:
    def __init__(self): self.leads = False

class M(Machine):
    def __init__(self): self.seen = (); {fields}
    @action
    def change(self): {change}
    @action
    def look(self): require(not self.seen); {look}
    @invariant
    def rule(self):
        {rule}
    @terminal
    def anywhere(self): return True
    @property
    def limit(self): require(self.limits); return self.limits[0]
    def visit(self, x): self.turn = 1 - self.turn; self.seen += (x,)
"""


def machine(fields, change, look="pass", rule="return self.seen != (1,)"):
    return SOURCE.format(fields=fields, change=change, look=look, rule=rule.replace("\n", "\n" + " " * 8))


CASES = {
    "a filter that fills a defaultdict": machine(
        "self.s = {0}; self.d = collections.defaultdict(int)",
        "self.s.discard(0)",
        "any(x > self.d['a'] for x in self.s); self.seen = (1 - len(self.d),)",
    ),
    "a filter that fills a local defaultdict": machine(
        "self.s = {0}",
        "self.s.discard(0)",
        "d = collections.defaultdict(int); any(x > d['a'] for x in self.s); self.seen = (1 - len(d),)",
    ),
    "a filter that refuses": machine(
        "self.s = {0}; self.limits = []", "self.s.clear()", "self.seen = (1 - any(x > self.limit for x in self.s),)"
    ),
    "members that read the clock": machine(
        "self.clock = Clock(start=0); self.s = {Lease(2)}",
        "require(time.time() < 3); time.sleep(1)",
        "self.seen = tuple(1 for lease in self.s if lease.expired)",
    ),
    "a filter whose input changes and changes back": machine(
        "self.s = {0, 2}; self.turn = 0",
        "self.s.add(1)",
        "[self.visit(x) for x in self.s if x % 2 == self.turn or x == 2]",
        "return 1 not in self.seen",
    ),
    "a count that unpacks": machine(
        "self.xs = [(0, 0)]", "self.xs[0] = (0, 0, 0)", "self.seen = (1 + sum(1 for a, b in self.xs),)"
    ),
    "a rule whose parts share a captured name": machine(
        "self.xs = [0, 1]",
        "self.xs[1] = 0",
        rule="match [[-1]]:\n    case [log]: pass\nreturn all(log.append(x) is None and log[-2] < x for x in self.xs)",
    ),
    "a rule over objects in order of address": machine(
        "self.nodes = [Node() for _ in range(5)]; self.n = 0",
        "require(self.n < 5); self.nodes[self.n].leads = True; self.n += 1",
        rule="return all(not (a.leads and b.leads) for a, b in itertools.combinations(set(self.nodes), 2))",
    ),
}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("case", CASES)
def test_tables_agree_with_the_reference_engine_or_stand_aside(check, case):
    tables, reference = check(CASES[case], engine="tables"), check(CASES[case], engine="reference")
    assert found(reference) and (counts(tables), found(tables)) == (counts(reference), found(reference))
    assert not any("disagreed" in note.message for note in tables.notes)


def test_a_rule_that_is_false_where_all_its_parts_hold_discards_the_tables(check, monkeypatch):
    answers = LoweredRun._answers

    def contradicted(run, stage, workers):
        heard = answers(run, stage, workers)
        if len(heard) == 2 and "additions" in heard[0]:
            heard[1]["answers"] = ["broken" if answer is True else answer for answer in heard[1]["answers"]]
        return heard

    monkeypatch.setattr(LoweredRun, "_answers", contradicted)
    subject = check(machine("self.n = 0", "self.n = 1", rule="return self.n >= 0 and self.n < 2"), engine="tables")
    assert subject.stats["engine"] == "reference"
    assert any("disagreed with the reference engine on `rule`" in note.message for note in subject.notes)
