"""Code that can tell more of a set than its members: their order, or which came last in a loop."""

import pytest
from helpers import codes, counts, found, note

POOL = """
    @dataclass
    class M(Machine):
        dials: list = field(default_factory=lambda: [0] * {dials})
        ids: set = field(default_factory=set)
        last: object = None
        @action(i=range({dials}))
        def turn(self, i):
            self.dials[i] = min(self.dials[i] + 1, 3)
        @action(x={members})
        def add(self, x):
            require(all(dial == 3 for dial in self.dials), "not yet")
            self.ids.add(x)
        @action
        def scan(self):
            {body}
        @invariant
        def rule(self): return {rule}
"""


def pool(body, members="[1, 2]", rule="True", dials=1):
    return POOL.format(body=body.replace("\n", "\n" + " " * 12), members=members, rule=rule, dials=dials)


OUTLIVING = {
    "after the loop": "x = 0\nfor x in self.ids:\n    if x == 7: self.dials[0] = 0\nself.last = x",
    "in its else": "x = 0\nfor x in self.ids:\n    if x == 7: break\nelse: self.last = x",
    "added to": "x = 0\nfor x in self.ids:\n    if x != 7: continue\n    return\nx += 0\nself.last = x",
    "in an outer loop": "for x in [0]:\n    for x in self.ids:\n        if x == 7: return\n    self.last = x",
    "in a closure": "x = 0\nread = lambda: x\nfor x in self.ids:\n    if x == 7: return\nself.last = read()",
    "in a comprehension's closure": "for read in [lambda: x for x in self.ids if x == 1]: self.last = read()",
}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("case", OUTLIVING)
def test_a_loop_whose_variable_is_read_later_meets_every_member(check, case):
    source = pool(OUTLIVING[case], rule="self.last != 2")
    tables, reference = check(source, engine="tables"), check(source, engine="reference")
    assert found(tables).keys() == {("invariant", "rule")}
    assert (tables.stats["engine"], counts(tables), found(tables)) == ("tables", counts(reference), found(reference))


def test_loops_that_only_share_a_variables_name_still_read_few_members(check):
    loop = "for x in self.ids:\n    if x == {0}: self.last = any(x == y for y in (1, 2))\n"
    subject = check(pool(loop.format(1) + loop.format(3), members="range(7)"), engine="tables", profile=True)
    (scan,) = (row for row in subject.profile if row["name"] == "scan")
    assert subject.verdict == "clean" and scan["executions"] < 10


FIRST = "require(len(self.ids) == 2)\nself.last = next(iter(self.ids))"


@pytest.mark.parametrize(
    ("source", "culprit", "engine"),
    [
        pytest.param(pool(FIRST, "[0, 8]"), "scan", "reference", id="colliding"),
        pytest.param(pool(FIRST, "[0, 8]", dials=4), "scan", "tables", id="deep in tables"),
        pytest.param(pool(FIRST, "[1, 8]"), "scan", "reference", id="once larger"),
        pytest.param(pool("pass", "[0, 8]", "list(self.ids) != [8, 0]"), "rule", "reference", id="rule"),
    ],
)
def test_code_that_depends_on_the_order_of_a_set_of_numbers_is_not_clean(check, early_tables, source, culprit, engine):
    subject = check(source)
    assert (subject.verdict, subject.stats["engine"]) == ("inconclusive", engine)
    assert f"`{culprit}` depends on the order of the set `ids`" in note(subject, "set-order").message


@pytest.mark.parametrize(
    ("body", "members"),
    [("self.last = min(self.ids, default=0) + sum(x for x in self.ids)", "[0, 8, 16]"), (FIRST, "[1, 2, 3]")],
)
def test_an_order_that_cannot_matter_or_cannot_vary_is_clean(check, body, members):
    subject = check(pool(body, members))
    assert subject.verdict == "clean" and "set-order" not in codes(subject)
