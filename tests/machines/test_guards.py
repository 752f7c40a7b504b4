"""What the reference engine concludes from an action's source must never hide what the action does."""

import pytest
from helpers import codes, counts, found, note

#: The first states are examined with no shortcut, so everything of interest happens at n == 90.
LATE = """
    import enum, time

    Level = enum.IntEnum("Level", {"LATE": 90})

    class Odd:
        def __contains__(self, n):
            while n == 90:
                pass

        def __getitem__(self, n):
            return n == 90 and time.time_ns() // 1000 % 2 == 0

    ODD, CHECKS, NAMES = Odd(), [True] * 90 + [lambda: 0] + [True] * 9, ["a"] * 90

    def fill(machine):
        machine.items.append(1)

    class M(Machine):
        def __init__(self):
            self.n, self.items, self.marks = 0, [], set()
            self.same = self.items

        @action
        def up(self):
            self.n = (self.n + 1) % 100

        @action(k=[0, 1])
        def late(self, k):
            BODY

        @invariant
        def empty(self):
            return not self.items
"""


def late(*lines):
    return LATE.replace("BODY", "\n            ".join(lines))


@pytest.mark.parametrize(
    ("guard", "kind"),
    [
        ("NAMES[self.n] == 'b'", "crash"),
        ("CHECKS[self.n]", "crash"),
        ("False, NAMES[self.n]", "crash"),
        ("self.n in ODD", "hang"),
        ("ODD[self.n]", "nondeterminism"),
    ],
)
def test_a_fault_within_a_guard_is_found(check, guard, kind):
    source = late(f"require({guard})", *["require(k == 2)"] * (kind != "nondeterminism"))
    subject = check(source, engine="reference", step_timeout=0.2)
    assert found(subject) == {(kind, "late"): 91}


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "change",
    [
        "self.same.append(1)",
        "fill(self)",
        "self.items += [1]",
        "self.items[:] = [1]",
        "[self.items][0].append(1)",
        "locals()['self'].items.append(1)",
        "(lambda: self.items)().append(1)",
        "self.__dict__['items'].append(1)",
    ],
)
def test_a_write_is_seen_however_it_reaches_the_field(check, change):
    subject = check(late("require(self.n == 90 and len(self.items) == 0)", change), engine="reference")
    assert found(subject) == {("invariant", "empty"): 91}
    assert subject.stats["states"] == 200


def test_a_refusal_that_first_happens_late_counts_as_seen(check):
    source = late("require(self.n != Level.LATE, 'seen')", "require(self.n != 100, 'unseen')", "self.marks.discard(k)")
    subject = check(source, engine="reference")
    assert counts(subject) == (100, 298)
    assert "unseen" in note(subject, "refusal-never-seen").message


def test_a_state_in_which_every_guard_refuses_is_a_deadlock(check):
    source = late("require(self.n < 5)").replace("self.n = (self.n + 1) % 100", "require(self.n < 90); self.n += 1")
    subject = check(source, engine="reference")
    assert found(subject) == {("deadlock", "deadlock"): 90}
    assert "unconfirmed" not in codes(subject)
