"""What the reference engine concludes from an action's source must never hide what the action does."""

import pytest
from helpers import codes, counts, found, note

from polygraph.commands import COMMANDS
from polygraph.core.monitor import Monitor

#: The first states are examined with no shortcut, so everything of interest happens at n == 90.
LATE = """
    import enum, time
    from polygraph.machines.search import recheck
    recheck.sample_states = lambda search: [0]  # or so small a machine would all be run again with no shortcut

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


def with_members(source, *lines):
    return source + "".join(f"        {line}\n" for line in lines)


def test_a_refusal_in_a_coroutine_that_an_action_returns_is_not_taken_for_a_guards(check):
    work = "async def work(self): self.n == 90 and self.marks.add(1); reject('no')"
    source = with_members(late("require(self.n > 80)", "return self.work()"), work)
    source = "\n    pass" + "\n" * 200 + source  # past the lines of Polygraph's own frames
    assert found(check(source, engine="reference")) == {("dirty-reject", "late"): 91}


def test_a_refusal_in_a_coroutine_that_a_reaction_returns_is_not_taken_for_a_guards(check):
    source = """
        from polygraph.systems import Configuration, reaction, send
        class Client(Machine):
            asked = False
            @action
            def ask(self): require(not self.asked); self.asked = True; send("server", "ping")
            @terminal
            def done(self): return self.asked
        class Server(Machine):
            n = 0
            async def work(self): self.n = 1; reject("no")
            @reaction
            def ping(self):
                require(self.n >= 0)
                return self.work()
        class Pair(Configuration, network="lossy", in_transit=2):
            def __init__(self): self.client, self.server = Client(), Server()
    """
    assert found(check(source)).keys() == {("dirty-reject", "Server.ping")}


@pytest.mark.parametrize("engine", ["reference", "tables"])
def test_what_a_descriptor_with_only_a_setter_writes_is_seen(check, early_tables, engine):
    setter = "class Logged:", "    def __set__(self, owner, value): owner.log.append(value)", "level = Logged()"
    source = late("require(self.n == 90 and len(self.log) == 0)", "self.level = 1")
    source = with_members(source.replace("self.same = self.items", "self.log = []"), *setter)
    subject = check(source.replace("not self.items", "not self.log"), engine=engine)
    assert (found(subject), subject.stats["engine"]) == ({("invariant", "empty"): 91}, engine)


def check_opening(write, *members):
    """The machine can become an `Opened`, which has these members."""
    source = with_members(late("require(self.n == 90)", "self.handle and self.handle()"), "handle = None")
    source = with_members(source, "@action", "def open(self): self.__class__ = Opened")
    target = write(with_members(source + "    class Opened(M):\n", *members)) + "::M"
    return COMMANDS["check"].run(Monitor(), target=target, engine="reference").subjects[0]


def test_what_a_method_of_a_newly_assigned_class_writes_is_seen(write):
    assert found(check_opening(write, "def handle(self): self.items[:] = [1]")) == {("invariant", "empty"): 92}


def test_an_action_that_a_newly_assigned_class_overrides_is_not_taken_to_have_run(write):
    subject = check_opening(write, "def up(self): self.items[:] = [1]")
    assert subject.verdict == "inconclusive" and "whose `up` differs" in note(subject, "changed-class").message
