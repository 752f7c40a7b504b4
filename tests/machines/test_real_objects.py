"""States that hold more than plain data."""

import pytest
from helpers import codes, counts, found, note

PRELUDE = """
import collections, datetime, decimal, functools, itertools, logging, queue, random, threading, types, weakref
MISSING = object()

class Box:
    def __init__(self): self.n = 0
    def bump(self): self.n = (self.n + 1) % 3

class Slotted:
    __slots__ = ("n", "__hidden", "unset")
    def __init__(self): self.n, self.__hidden = 0, 0

class Bunch(dict):
    def __init__(self): self.__dict__ = self; self.n = 0

class Key:
    def __init__(self, n): self.n = n
    def __hash__(self): return self.n
    def __eq__(self, other): return self.n == other.n

class Even: pass
class Odd: pass

def closure():
    n = 0
    def bump():
        nonlocal n
        n = (n + 1) % 3
    return bump

def generator():
    while True:
        for _ in range(3):
            yield
"""

# How the state is made, a step, and how many states that gives.
SHAPES = {
    "closure": ("self.f = closure()", "self.f()", 3),
    "bound method": ("self.box = Box(); self.f = self.box.bump", "self.f()", 3),
    "lambda over self": ("self.n = 0; self.f = lambda: self.n", "self.n = (self.f() + 1) % 3", 3),
    "built-in method": (
        "self.l = []; self.add = self.l.append",
        "self.add(1) if len(self.l) < 2 else self.l.clear()",
        3,
    ),
    "partial": ("self.box = Box(); self.f = functools.partial(Box.bump, self.box)", "self.f()", 3),
    "generator": ("self.g = generator()", "next(self.g)", 4),
    "iterator": ("self.i = iter([1, 2])", "next(self.i, None)", 4),
    "cycle": ("self.box = Box(); self.box.me = self.box; self.box.owner = self", "self.box.me.owner.box.bump()", 3),
    "lock": ("self.l = threading.Lock()", "self.l.release() if self.l.locked() else self.l.acquire()", 2),
    "reentrant lock": (
        "self.l = threading.RLock(); self.n = 0",
        "self.n < 2 and self.l.acquire(); self.n = min(self.n + 1, 2)",
        3,
    ),
    "queue": ("self.q = queue.Queue(2)", "self.q.full() or self.q.put(1)", 3),
    "module sentinel": ("self.v = MISSING", "self.v = 1 if self.v is MISSING else MISSING", 2),
    "own sentinel": ("self.v = self.none = object()", "self.v = 1 if self.v is self.none else self.none", 2),
    "slots": ("self.s = Slotted()", "self.s._Slotted__hidden = (self.s._Slotted__hidden + 1) % 3", 3),
    "attribute dict": ("self.b = Bunch()", "self.b.n = (self.b['n'] + 1) % 3", 3),
    "held __dict__": ("self.box = Box(); self.d = vars(self.box)", "self.d['n'] = (self.box.n + 1) % 3", 3),
    "namespace": ("self.s = types.SimpleNamespace(n=0)", "self.s.n = (self.s.n + 1) % 3", 3),
    "ordered dict": ("self.d = collections.OrderedDict(a=1, b=2, c=3)", "self.d.move_to_end(next(iter(self.d)))", 3),
    "deque": ("self.d = collections.deque([1, 2, 3], 3)", "self.d.append(self.d[0])", 3),
    "weak reference": ("self.box = Box(); self.r = weakref.ref(self.box)", "self.r().bump()", 3),
    "dying referent": (
        "self.box = Box(); self.d = weakref.WeakValueDictionary(a=self.box); self.n = 1",
        "self.box = None; self.n = len(self.d)",
        2,
    ),
    "address as key": ("self.box = Box(); self.d = {id(self.box): self.box}", "self.d[id(self.box)].bump()", 3),
    "set of objects": ("self.s = {Box() for _ in range(9)}", "min(self.s, key=lambda b: b.n).n = 1", 10),
    "changing class": ("self.o = Even()", "self.o.__class__ = Odd if type(self.o) is Even else Even", 2),
    "local class": ("self.o = type('Local', (Box,), {})()", "self.o.bump()", 3),
    "exception": ("self.e = None", "self.e = KeyError(1 if self.e is None else 2)", 3),
    "logger": ("self.log = logging.getLogger('x'); self.n = 0", "self.log.warning('n'); self.n = 1", 2),
    "seeded generator": (
        "self.r = random.Random(1); self.n = 0",
        "self.n < 2 and self.r.random(); self.n = min(self.n + 1, 2)",
        3,
    ),
    "bytearray": ("self.b = bytearray(1)", "self.b[0] = (self.b[0] + 1) % 3", 3),
    "nan": ("self.v = 0.0", "self.v = float('nan')", 2),
    "two nans in a set": ("self.s = set()", "len(self.s) < 2 and self.s.add(float('nan'))", 3),
    "equal but not the same": ("self.v = 1", "self.v = {int: True, bool: 1.0, float: 1}[type(self.v)]", 3),
    "decimal scale": ("self.v = decimal.Decimal('1')", "self.v = decimal.Decimal('1.0')", 2),
    "dict order": ("self.d = {'a': 0, 'b': 0}", "k = next(iter(self.d)); self.d[k] = self.d.pop(k)", 2),
    "sharing": ("self.a, self.b = [], []", "self.b = self.a", 2),
    "equal tuples": ("self.a = self.b = (1, 2)", "self.b = tuple([1, 2])", 1),
    "deep chain": ("self.c = functools.reduce(lambda c, _: [c], range(3000), []); self.n = 0", "self.n = 1", 2),
    "lazy import": (
        "self.v = None",
        "import configparser; self.v = 1 if self.v is configparser._UNSET else configparser._UNSET",
        3,
    ),
}


def machine(first, step, rule="True", options=""):
    return f"""{PRELUDE}
class M(Machine{options}):
    def __init__(self): {first}
    @action
    def step(self): {step}
    @invariant
    def rule(self): return {rule}
"""


@pytest.mark.sampled(2)
@pytest.mark.parametrize("shape", SHAPES)
def test_states_are_told_apart_exactly(check, shape):
    first, step, states = SHAPES[shape]
    subject = check(machine(first, step), max_states=50)
    assert (subject.verdict, counts(subject)) == ("clean", (states, states)), subject.notes or subject.findings


@pytest.mark.sampled(3)
@pytest.mark.parametrize("shape", SHAPES)
def test_tables_give_the_same_count_or_say_why_not(check, shape):
    first, step, states = SHAPES[shape]
    subject = check(machine(first, step), max_states=50, engine="tables")
    assert (subject.verdict, counts(subject)) == ("clean", (states, states)), subject.notes or subject.findings
    assert (subject.stats["engine"] == "reference") == ("reference-engine" in codes(subject))


def test_a_copy_does_not_repair_what_reduce_would(check):
    subject = check("""
        class Index(dict):
            def __init__(self, items=()):
                super().__init__(items)
                self.size = len(self)
            def __reduce__(self): return Index, (dict(self),)
        class M(Machine):
            def __init__(self): self.index, self.seen = Index(), 0
            @action
            def put(self): self.index["a"] = 1
            @action
            def look(self): self.seen = len(self.index) - self.index.size
            @invariant
            def counted(self): return self.seen == 0
    """)
    assert found(subject) == {("invariant", "counted"): 2}


def test_a_key_whose_hash_has_changed_stays_lost(check):
    step = "self.lost = self.k not in self.d; self.k.n = 1"
    subject = check(machine("self.k = Key(0); self.d = {self.k: 1}; self.lost = False", step, "not self.lost"))
    assert found(subject) == {("invariant", "rule"): 2}


def test_an_unfaithful_copy_is_noticed_and_replay_takes_over(check):
    subject = check("""
        import weakref
        BORN = weakref.WeakSet()
        class Part:
            def __init__(self): BORN.add(self)
        class M(Machine):
            def __init__(self): self.part, self.n = Part(), 0
            @action
            def step(self): self.n = 1 if self.part in BORN else 2
            @invariant
            def real(self): return self.n != 2
    """)
    assert (subject.verdict, counts(subject)) == ("clean", (2, 2))
    assert "by replay" in subject.stages[1].detail


def test_unreadable_state_is_named_and_never_clean_unless_ignored(check):
    first, step = "import zlib; self.box = Box(); self.box.stream = zlib.compressobj()", "self.box.bump()"
    subject = check(machine(first, step))
    assert subject.verdict == "inconclusive"
    assert "`box.stream` is a zlib.Compress" in note(subject, "unreadable-state").message
    assert check(machine(first, step, options=", ignore=['box.stream']")).verdict == "clean"


@pytest.mark.parametrize("path", ["boxes.*.n", "boxes.a.n", "boxes.a", "boxes"])
def test_an_ignored_path_is_no_part_of_identity_but_still_there(check, path):
    source = machine(
        "self.boxes = {'a': Box()}; self.on = False",
        "self.boxes['a'].n += 1; self.on = not self.on",
        options=f", ignore=[{path!r}]",
    )
    subject = check(source, max_states=20)
    assert (subject.verdict, counts(subject), codes(subject)) == ("clean", (2, 2), [])


def test_an_ignored_path_that_matches_nothing_is_pointed_out(check):
    assert codes(check(machine("self.n = 0", "self.n = 1", options=", ignore=['m']"))) == ["ignore-unmatched"]


@pytest.mark.parametrize("engine", ["reference", "tables"])
def test_dict_order_can_be_ignored(check, engine):
    source = """
        @dataclass(slots=True)
        class M(Machine, dict_order=False):
            d: dict = field(default_factory=dict)
            @action(k="abc")
            def put(self, k): self.d[k] = 0
    """
    subject = check(source, engine=engine)
    assert (subject.stats["engine"], counts(subject)) == (engine, (8, 24))


@pytest.mark.parametrize(
    ("items", "name"), [("self.items", "M.items"), ("ITEMS", "machine.ITEMS"), ("self.cart.all()", "Cart.held")]
)
def test_state_kept_outside_the_instance_is_never_clean_even_if_it_is_put_back(check, items, name):
    subject = check(f"""
        ITEMS = []
        class Cart:
            held = []
            def all(self): return self.held
        class M(Machine):
            items = []
            def __init__(self): self.cart = Cart()
            @action
            def push(self): {items}.append(1)
            @action
            def pop(self): {items}.clear()
            @invariant
            def few(self): return len({items}) < 3
    """)
    assert subject.verdict == "inconclusive"
    assert f"`{name}`" in note(subject, "shared-state").message


@pytest.mark.parametrize("statement", ["asyncio.create_task(asyncio.sleep(9))", "asyncio.sleep(0)"])
def test_work_that_is_never_awaited_is_never_clean(check, statement):
    subject = check(f"""
        import asyncio
        class M(Machine):
            @action
            async def start(self): {statement}
            @invariant
            def fine(self): return True
    """)
    assert "`sleep`" in note(subject, "abandoned-task").message


def test_a_numpy_view_is_not_taken_for_a_copy(check):
    subject = check("""
        import numpy
        class M(Machine):
            def __init__(self): self.live, self.saved = numpy.zeros(2), numpy.zeros(2)
            @action
            def save(self):
                require(not self.live[0], "unfinished")
                self.saved = self.live[:]
            @action
            def write(self): self.live[0] = 1
            @invariant
            def untouched(self): return self.saved[0] == 0
    """)
    assert found(subject) == {("invariant", "untouched"): 2}


def test_writing_to_a_frozen_value_is_never_clean(check):
    subject = check("""
        @dataclass(frozen=True)
        class Size:
            n: int
        class M(Machine):
            def __init__(self): self.size = Size(0)
            @action
            def grow(self): object.__setattr__(self.size, "n", self.size.n + 1)
            @invariant
            def small(self): return self.size.n < 1000
    """)
    assert subject.verdict == "inconclusive"
    assert "`Size`" in note(subject, "shared-state").message
